"""The launchers of the survey, and their arguments.

A line of launchers.jsonl is a case. Its `arguments` are a dict by keyword or a list by position:

    {"tensor": "x", "shape": ["m", 64], "dtype": "bfloat16"}    a contiguous tensor
        with "values": [0, "v"]                                 of integers in range(0, v)
        and "offsets": true                                     that rise from first to last
    {"integer": "2*m"}                                          an integer that varies
    {"dtype": "float32"}                                        one of PyTorch's types
    anything else                                               itself, or a list of these

With "backward": true, the gradient of the launcher's result is taken too.
"""

import importlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import torch

H100_MULTIPROCESSORS = 132


@dataclass(frozen=True)
class Case:
    id: str
    package: str
    version: str
    launcher: str
    arguments: dict[str, Any] | list[Any]
    assume: list[str]
    backward: bool = False


def read_cases() -> dict[str, Case]:
    lines = Path(__file__).with_name("launchers.jsonl").read_text().splitlines()
    return {case.id: case for case in (Case(**json.loads(line)) for line in lines)}


def use_wheels_in(folder: Path) -> None:
    """Each folder in it is a target of `pip install`."""
    sys.path[:0] = [str(path) for path in sorted(folder.resolve().iterdir()) if path.is_dir()]
    os.environ["GEMS_VENDOR"] = "nvidia"
    os.environ.setdefault("FLAGGEMS_CACHE_DIR", str(Path(tempfile.gettempdir(), "flag_gems")))


def import_without_a_gpu(cases: Iterable[Case]) -> None:
    """The libraries choose their code when imported, and must choose what an H100 runs."""
    from idxverify.launches.fake_gpu import pretending_to_have_a_gpu

    with pretending_to_have_a_gpu(lambda: H100_MULTIPROCESSORS):
        for case in cases:
            launcher_of(case)


def launcher_of(case: Case) -> Callable[..., Any]:
    module, name = case.launcher.split(":")
    launcher = reduce(getattr, name.split("."), importlib.import_module(module))
    return _with_backward(launcher) if case.backward else launcher


def _with_backward(forward: Callable[..., Any]) -> Callable[..., Any]:
    def forward_and_backward(*arguments: Any) -> Any:
        inputs = [x for x in arguments if torch.is_tensor(x) and x.is_floating_point()]
        for tensor in inputs:
            tensor.requires_grad_()
        result = forward(*arguments)
        return result, torch.autograd.grad(result, inputs, torch.ones_like(result))

    return forward_and_backward


def symbolic_arguments(case: Case) -> Any:
    import idxverify as iv

    def tensor(spec: dict[str, Any]) -> Any:
        values = tuple(spec["values"]) if "values" in spec else None
        return iv.tensor(spec["tensor"], spec["shape"], spec["dtype"], values=values)

    return _arguments(case, tensor, iv.parse)


def real_arguments(case: Case, point: Mapping[str, int], device: str) -> Any:
    """A size that the point leaves out is the least that the case allows."""
    sizes = _Sizes(point, case.assume)

    def integer(size: int | str) -> int:
        return eval(str(size), {"__builtins__": {}}, sizes)

    def tensor(spec: dict[str, Any]) -> torch.Tensor:
        shape, dtype = [integer(size) for size in spec["shape"]], getattr(torch, spec["dtype"])
        if "values" not in spec:
            return torch.full(
                shape, 0.5 if dtype.is_floating_point else 1, dtype=dtype, device=device
            )
        low, high = map(integer, spec["values"])
        named = _elements_named(spec["tensor"], point)
        if spec.get("offsets"):
            offsets = _rising(shape[0], {0: low, shape[0] - 1: high - 1} | named)
            return torch.tensor(offsets, dtype=dtype, device=device)
        indices = torch.full(shape, low, dtype=dtype, device=device)
        for position, value in named.items():
            if 0 <= position < indices.numel():
                indices.view(-1)[position] = value
        return indices

    return _arguments(case, tensor, integer)


class _Sizes(dict[str, int]):
    def __init__(self, point: Mapping[str, int], assume: list[str]) -> None:
        bounds = (fact.partition(" <= ") for fact in assume)
        least = {name: int(low) for low, _, name in bounds if low.isdigit()}
        super().__init__(least | dict(point))

    def __missing__(self, name: str) -> int:
        return 1


def _elements_named(tensor: str, point: Mapping[str, int]) -> dict[int, int]:
    prefix = f"{tensor}["
    return {int(name[len(prefix) : -1]): x for name, x in point.items() if name.startswith(prefix)}


def _rising(count: int, known: Mapping[int, int]) -> list[int]:
    """Evenly spread between those that are known, among which are the first and the last."""
    offsets = []
    for position in range(count):
        before = max(x for x in known if x <= position)
        after = min(x for x in known if x >= position)
        rise = (known[after] - known[before]) * (position - before) // max(after - before, 1)
        offsets.append(known[before] + rise)
    return offsets


def _arguments(case: Case, tensor: Callable[..., Any], integer: Callable[..., Any]) -> Any:
    def built(value: Any) -> Any:
        match value:
            case {"tensor": _}:
                return tensor(value)
            case {"integer": size}:
                return integer(size)
            case {"dtype": name}:
                return getattr(torch, name)
            case list():
                return [built(item) for item in value]
        return value

    if isinstance(case.arguments, list):
        return built(case.arguments)
    return {name: built(value) for name, value in case.arguments.items()}


def call(launcher: Callable[..., Any], arguments: Any) -> Any:
    return launcher(*arguments) if isinstance(arguments, list) else launcher(**arguments)
