"""Cutting each autotuner down to the one configuration most likely to have a fault."""

import math
import sys
from collections.abc import Iterator
from typing import Any

from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

GRID_LIMITS = (2**31 - 1, 65535, 65535)


def is_too_large(grid: tuple[int, ...]) -> bool:
    return any(extent > limit for extent, limit in zip(grid, GRID_LIMITS, strict=False))


def use_one_configuration(fault: dict[str, Any]) -> None:
    def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        named = tuner.nargs | kwargs
        configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        for config in sorted(configs, key=lambda config: _rank(config, named, fault)):
            if config.pre_hook:
                config.pre_hook(named | config.all_kwargs())
            try:
                return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            except OutOfResources:
                continue
        raise RuntimeError("no configuration fits this GPU")

    for tuner in _with_subclasses(Autotuner):
        tuner.run = run
    if cache := sys.modules.get("flag_gems.utils.libentry"):
        # It launches behind Triton's back, and under a lock that forked processes would share.
        cache.LibEntry.run = lambda entry, *args, **kwargs: entry.fn.run(*args, **kwargs)


def _with_subclasses(base: type) -> Iterator[Any]:
    yield base
    for subclass in base.__subclasses__():
        yield from _with_subclasses(subclass)


def _rank(config: Any, named: dict[str, Any], fault: dict[str, Any]) -> tuple[int, ...]:
    """The counterexample's program must be in the grid. Then the largest blocks come first."""
    block = math.prod(size for size in config.kwargs.values() if type(size) is int and size > 0)
    grid = named["grid"]
    try:
        grid = grid(named | config.all_kwargs()) if callable(grid) else grid
    except KeyError:  # it needs a heuristic that has yet to run
        grid = ()
    if fault["kind"] == "grid":
        return not is_too_large(grid), block, config.num_stages
    program = [fault["counterexample"].get(f"program.{axis}", 0) for axis in range(3)]
    is_outside = any(index >= extent for index, extent in zip(program, grid, strict=False))
    return is_outside, -block, config.num_stages, -config.num_warps
