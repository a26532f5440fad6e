"""Tracing a function once, and telling which calls that trace serves."""

import builtins
import operator
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from cuda_backend.tracing.array import Array
from cuda_backend.tracing.dispatch import making_traced_arrays
from cuda_backend.tracing.indexing import as_assigned
from cuda_backend.tracing.scalars import Argument, Computed, Float, Size
from cuda_backend.tracing.trace import ConcreteTrace, Dialect, Origin, Step, Trace
from idxverify.errors import InputError
from idxverify.expr import Expr, Op, postorder, topological
from idxverify.fusion import Fusion
from idxverify.ir import DType

_OURS = tuple(str(Path(__file__).parents[2] / name) for name in ("cuda_backend", "idxverify"))
_IN_PYTHON: dict[Op, Callable[..., Any]] = {
    Op.NEG: operator.neg,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.floordiv,
    Op.MOD: operator.mod,
    Op.CEILDIV: lambda a, b: -(-a // b),
    Op.ABS: abs,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.GT: operator.gt,
    Op.GE: operator.ge,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.NOT: operator.not_,
    Op.AND: lambda a, b: a and b,
    Op.OR: lambda a, b: a or b,
    Op.SELECT: lambda condition, a, b: a if condition else b,
}


class Example(NamedTuple):
    """Stands for an array among a call's arguments."""

    shape: tuple[int, ...]
    dtype: DType


class Results(NamedTuple):
    """How a function's results are made from the outputs of its kernel, and its arrays."""

    container: type | None  # None for a single result
    places: tuple[int | None, ...]  # among the outputs, and then the arrays; None stays None
    updates: dict[int, int]  # the array that each of some outputs replaces

    def in_the_users_order(self, count: int) -> list[int]:
        """Of so many outputs: those that are returned, and then the other updates."""
        by_array = {count + array: output for output, array in self.updates.items()}
        returned = (by_array.get(place, place) for place in self.places if place is not None)
        return list(dict.fromkeys([*returned, *map(by_array.__getitem__, sorted(by_array))]))

    def arranged(self, outputs: Sequence[Any], arrays: Sequence[Any]) -> Any:
        every = (*outputs, *arrays)
        results = [None if place is None else every[place] for place in self.places]
        if self.container is None:
            return results[0]
        return getattr(self.container, "_make", self.container)(results)


@dataclass(frozen=True, eq=False)
class Traced:
    fusion: Fusion  # which takes the arrays, and then the floats
    floats: tuple[Float, ...]
    origins: dict[str, Origin]
    results: Results

    def sizes_for(self, shapes: Sequence[Sequence[Any]]) -> dict[str, Any] | None:
        """None unless it serves arrays of these shapes, which may be PyTorch's symbolic ones."""
        sizes = {name: shapes[x.array][x.axis] // x.divisor for name, x in self.origins.items()}
        inputs = zip(self.fusion.inputs, shapes, strict=False)
        pairs = (pair for tensor, shape in inputs for pair in zip(tensor.shape, shape, strict=True))
        try:
            fits = all(value_of(extent, sizes) == actual for extent, actual in pairs)
            is_met = fits and all(value_of(x.condition, sizes) for x in self.fusion.requirements)
        except ZeroDivisionError:
            return None
        return sizes if is_met else None


def value_of(size: Expr, sizes: dict[str, Any]) -> Any:
    found: dict[Expr, Any] = {}
    for node in postorder(size):
        if node.args:
            found[node] = _IN_PYTHON[node.op](*(found[arg] for arg in node.args))
        else:
            found[node] = sizes[node.name] if node.op is Op.VAR else node.value
    return found[size]


def trace_function(
    function: Callable[..., Any], names: Sequence[str], arguments: Sequence[Any], dialect: Dialect
) -> Traced:
    """Each array among the arguments is an `Example`."""
    trace = Trace(dialect)

    def stand_in(position: int, name: str, value: Any) -> Any:
        if isinstance(value, Example):
            return Array(trace, trace.array(name, *value))
        return Argument(name, position) if isinstance(value, float | np.floating) else value

    outputs, results = _run(function, list(map(stand_in, range(len(names)), names, arguments)))
    inputs = [step.value for step in (*trace.arrays, *trace.floats.values())]
    fusion = Fusion(inputs, [x.value for x in outputs], list(map(trace.current, trace.guards)))
    return Traced(fusion, tuple(number for number, _ in trace.floats), trace.origins, results)


def run_in_numpy(
    function: Callable[..., Any], arguments: Sequence[Any], dialect: Dialect
) -> tuple[list[NDArray[Any]], Results]:
    trace = ConcreteTrace(dialect)
    given = [
        Array(trace, Step(np.asarray, (), {}, x)) if isinstance(x, np.ndarray) else x
        for x in arguments
    ]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        outputs, results = _run(function, given)
    return [np.array(step.value) for step in outputs], results


def _run(function: Callable[..., Any], arguments: Sequence[Any]) -> tuple[list[Step], Results]:
    arrays = [x for x in arguments if isinstance(x, Array)]
    before = [array.step for array in arrays]
    try:
        with making_traced_arrays(arrays[0]), _passing_for_real(arrays[0].trace.dialect):
            returned = function(*arguments)
    except (ValueError, TypeError, IndexError) as error:
        raise _at_the_users_line(error) from None
    container = type(returned) if isinstance(returned, tuple | list) else None
    results = returned if container else [returned]
    if wrong := [x for x in results if x is not None and not isinstance(x, Array)]:
        raise InputError(f"A jitted function returns arrays, or a tuple of them, not {wrong[0]!r}.")
    changed = [k for k, array in enumerate(arrays) if array.step is not before[k]]
    # An update that reads other changed arrays goes first, so that they can be overwritten.
    old = {before[k] for k in changed}
    changed.sort(key=lambda k: -len(old.intersection(topological([arrays[k].step], _operands))))
    in_place = {id(arrays[k]): k for k in changed}
    new = [x for x in results if x is not None and id(x) not in in_place]
    # Each gets a last step of its own, since a kernel computes an output before those that use it.
    updates = (as_assigned(arrays[k], arrays[k]) for k in changed)
    outputs = [x.step for x in (*new, *updates)]
    if not outputs:
        raise InputError("The function returns no array, and changes none.")
    numbers = iter(range(len(new)))
    places = tuple(
        None
        if x is None
        else len(outputs) + in_place[id(x)]
        if id(x) in in_place
        else next(numbers)
        for x in results
    )
    return outputs, Results(container, places, dict(enumerate(changed, len(new))))


def _passing_for_real(dialect: Dialect) -> AbstractContextManager[Any]:
    """For the function's own `isinstance` and `torch.is_tensor`, or a branch would go astray."""
    true_isinstance = isinstance
    real = {
        Array: sys.modules["torch"].Tensor if dialect == "torch" else np.ndarray,
        Size: int,
        **dict.fromkeys((Argument, Computed), float),
    }

    def is_instance(value: Any, kind: Any) -> bool:
        if type(value) in real:
            caller = sys._getframe(1).f_code
            if caller.co_name == "is_tensor" or not _is_a_library(caller.co_filename):
                return issubclass(real[type(value)], kind)
        return true_isinstance(value, kind)

    return mock.patch.object(builtins, "isinstance", is_instance)


def _is_a_library(file: str) -> bool:
    homes = (sys.modules[name].__path__[0] for name in ("torch", "numpy") if name in sys.modules)
    return file.startswith((*_OURS, *homes))


def _operands(step: Step) -> list[Step]:
    items = (x for arg in step.args for x in (arg if isinstance(arg, list) else [arg]))
    return [item for item in items if isinstance(item, Step)]


def _at_the_users_line(error: Exception) -> Exception:
    """An error that the function raises itself stays as it is."""
    frames = traceback.extract_tb(error.__traceback__)
    last = ([x for x in frames if not _is_a_library(x.filename)] or frames)[-1]
    if last is frames[-1] and (last.line or "").startswith("raise"):
        return error
    quoted = f"\n    {last.line}" if last.line else ""
    return InputError(f"{last.filename}:{last.lineno}: {error}{quoted}")
