"""Checking the names and the transforms that a user brings to a domain."""

import keyword
import numbers
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from idxverify.domain.axis import Axis
from idxverify.domain.transforms import Lemma, Transform, parameter_names
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import Expr, as_integer, fold
from idxverify.expr.parse import FUNCTIONS

_BUILT_IN = re.compile(r"(thread|block)Idx\.[xyz]")
# What a new axis may be called, and what the readers of Python and C know.
_CONSTANTS = r"true|false|warpSize|nvfuser_zero|[A-Z\d]+_M(IN|AX)"
_RESERVED = re.compile("|".join([r"iS\d+", _CONSTANTS, *FUNCTIONS]))
_SOME_SIZE = 64


def named_twins(
    loops: Sequence[Axis], names: Sequence[str | None], taken: Collection[str]
) -> dict[Axis, Axis]:
    if isinstance(names, str) or not isinstance(names, Sequence) or len(names) != len(loops):
        raise ScheduleError(f"Give a list with a name or None for each of {list(loops)}.")
    changed = {a: name for a, name in zip(loops, names, strict=True) if name not in (None, a.name)}
    used = set(taken).difference(axis.name for axis in changed)
    twins = {}
    for axis, name in changed.items():
        if isinstance(name, str) and _BUILT_IN.fullmatch(name):
            name = f"i{name}0"  # as in a dump, where conditions know it by the built-in's name too
        elif not isinstance(name, str) or not _is_word(name):
            raise ScheduleError(f"A loop's name is a word that is not reserved, unlike {name!r}.")
        if name in used:
            raise ScheduleError(f"{name} names a size or another axis already.")
        used.add(name)
        twins[axis] = Axis(name, axis.extent)
    return twins


def _is_word(name: str) -> bool:
    is_word = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return is_word and not _RESERVED.fullmatch(name)


def drafted(kind: object, inputs: tuple[Axis, ...], parameters: Mapping[str, Any]) -> Transform:
    """Without outputs as yet."""
    if not isinstance(kind, type) or not issubclass(kind, Transform):
        raise InputError(f"apply takes a subclass of Transform itself, not {kind!r}.")
    if not inputs or len(set(inputs)) < len(inputs):
        raise ScheduleError(f"{kind.__name__} takes one or more different loops, not {inputs}.")
    known = list(parameter_names(kind))
    if unknown := [name for name in parameters if name not in known]:
        raise InputError(
            f"{kind.__name__} has no parameter {unknown[0]}, only {known}. To give it parameters, "
            "list them as fields under @dataclass(frozen=True)."
        )
    given: dict[str, Any] = {name: _as_parameter(value) for name, value in parameters.items()}
    return kind(inputs, (), **given)


def _as_parameter(value: Any) -> Any:
    if isinstance(value, list | np.ndarray):  # parameters are compared and hashed
        return tuple(map(_as_parameter, value))
    is_size = isinstance(value, numbers.Integral | str | Expr) and not isinstance(value, bool)
    return fold(as_integer(value)) if is_size else value


def check_on_numbers(step: Transform) -> None:
    """The planner and the simulator run its maps on numbers, and the proofs on expressions."""
    if not all(isinstance(size, Expr) for size in step.sizes()):
        raise InputError("size() takes an extent or a parameter. Use a number as it is.")
    for run, axes in ((step.to_inputs, step.outputs), (step.to_outputs, step.inputs)):
        with np.errstate(all="ignore"):
            mapped = run([np.int64(1)] * len(axes), lambda _: np.int64(_SOME_SIZE))
        if len(mapped) != len(step.inputs) + len(step.outputs) - len(axes):
            raise InputError(f"{type(step).__name__} does not take {len(step.inputs)} loops.")
        if any(isinstance(x, Expr) for x in mapped):
            raise InputError(
                f"{type(step).__name__}.{run.__name__} gives an expression for numbers. Take each "
                "extent and parameter through size(), and use arithmetic only."
            )
    lemmas = step.lemmas()
    if isinstance(lemmas, Lemma) or not all(isinstance(lemma, Lemma) for lemma in lemmas):
        raise InputError(f"{type(step).__name__}.lemmas must yield Lemma objects.")


@contextmanager
def own_code(kind: object) -> Iterator[None]:
    """For the first runs of a user's methods, where most mistakes in them show."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise InputError(
            f"{getattr(kind, '__name__', kind)} cannot be applied to these loops: {error}\n"
            "Its extents and maps return a tuple with an entry for each axis. A lemma's premises "
            "are a tuple of edges, and its formula takes a number for each premise and size."
        ) from error
