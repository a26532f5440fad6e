"""The record of one run of a function, and what its operations need of the sizes.

Each axis of each argument starts with a size of its own. When an operation needs two to be equal,
one takes the other's place, and the operations so far are built again.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from cuda_backend.tracing.primitives import PRIMITIVES
from cuda_backend.tracing.scalars import Argument, Float, Size
from idxverify.errors import InputError
from idxverify.evidence.verdict import show_point
from idxverify.expr import (
    Expr,
    Op,
    Point,
    const,
    evaluate,
    fold,
    negate,
    substitute,
    var,
    variables,
)
from idxverify.fusion.tensor import tensor
from idxverify.ir import DType, Requirement

Dialect = Literal["torch", "numpy"]  # whose rules a function's types and methods follow


@dataclass(eq=False)
class Step:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    named: dict[str, Any]
    value: Any = None


class Origin(NamedTuple):
    """A size is this axis of this array, divided by the divisor."""

    array: int
    axis: int
    divisor: int = 1


class Trace:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.arrays: list[Step] = []
        self.floats: dict[tuple[Float, DType], Step] = {}
        self.origins: dict[str, Origin] = {}  # of the sizes that remain
        self.guards: list[Expr] = []
        self._example: Point = {}
        self._replaced: dict[str, Expr] = {}
        self._steps: list[Step] = []
        self._names: set[str] = set()

    def array(self, name: str, shape: Sequence[int], dtype: DType) -> Step:
        name, sizes = self._fresh(name), []
        for axis, extent in enumerate(shape):
            size = self._fresh(f"{name}_{axis}")
            self._example[size], self.origins[size] = extent, Origin(len(self.arrays), axis)
            sizes.append(Size(self, var(size)))
        self.arrays.append(self._record(tensor, name, sizes, dtype))
        return self.arrays[-1]

    def launch_argument(self, number: Float, dtype: DType) -> Step:
        passed = np.dtype("float32" if dtype == np.float32 else "float64")
        if (number, passed) not in self.floats:
            name = self._fresh(number.name if isinstance(number, Argument) else "factor")
            self.floats[number, passed] = self._record(tensor, name, [], passed)
        return self.apply("astype", self.floats[number, passed], dtype)

    def apply(self, primitive: str, *args: Any, **named: Any) -> Step:
        return self._record(PRIMITIVES[primitive].symbolic, *args, **named)

    def size(self, extent: Any) -> Any:
        return extent.value if extent.op is Op.CONST else Size(self, extent)

    def current(self, size: Expr) -> Expr:
        return fold(substitute(size, self._replaced))

    def decide(self, condition: Expr) -> bool:
        """As the example has it. The trace then serves only calls that have it so too."""
        outcome = bool(evaluate(condition, self._example))
        fact = condition if outcome else negate(condition)
        if variables(fact) and not self._unify(fact):
            self.guards.append(fact)
        return outcome

    def take_as_multiple(self, size: Expr, divisor: int) -> None:
        """`2*k` is a far better extent than `n`, where halves of `n` must match."""
        if size.op is Op.VAR and divisor > 1 and self._example[size.name] % divisor == 0:
            name, origin = self._fresh(f"{size.name}_over_{divisor}"), self.origins[size.name]
            self._example[name] = self._example[size.name] // divisor
            self.origins[name] = origin._replace(divisor=origin.divisor * divisor)
            self._replace({size.name: divisor * var(name)})

    def _fresh(self, wanted: str) -> str:
        name = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _record(self, function: Callable[..., Any], *args: Any, **named: Any) -> Step:
        step = Step(function, args, named)
        self._build(step)
        self._steps.append(step)
        while any(map(self._learn, step.value.requirements)):
            pass
        return step

    def _build(self, step: Step) -> None:
        named = {name: _resolved(value) for name, value in step.named.items()}
        step.value = step.function(*_resolved(step.args), **named)

    def _learn(self, need: Requirement) -> bool:
        """Whether it has changed the sizes."""
        if evaluate(need.condition, self._example):
            return self._unify(need.condition)
        for side in need.condition.args if need.condition.op is Op.EQ else ():
            if variables(side) and evaluate(side, self._example) == 1:  # so it may broadcast
                self._replace({name: const(self._example[name]) for name in variables(side)})
                return True
        sizes = show_point({name: self._example[name] for name in variables(need.condition)})
        raise InputError(f"{need.reason}, but {sizes}.")

    def _unify(self, fact: Expr) -> bool:
        """Of two sizes, the earlier argument's stays."""
        pairs = (fact.args, fact.args[::-1]) if fact.op is Op.EQ else ()
        solved = {a.name: b for a, b in pairs if a.op is Op.VAR and a.name not in variables(b)}
        if solved:
            name = max(solved, key=self.origins.__getitem__)
            self._replace({name: solved[name]})
        return bool(solved)

    def _replace(self, sizes: dict[str, Expr]) -> None:
        self._replaced = {x: substitute(by, sizes) for x, by in self._replaced.items()} | sizes
        self.origins = {name: origin for name, origin in self.origins.items() if name not in sizes}
        for step in self._steps:
            self._build(step)


class ConcreteTrace(Trace):
    """Computes at once with NumPy. It is for empty arrays, which no kernel takes."""

    def apply(self, primitive: str, *args: Any, **named: Any) -> Step:
        self._build(step := Step(PRIMITIVES[primitive].concrete, args, named))
        step.value = np.asarray(step.value)
        return step

    def size(self, extent: Any) -> Any:
        return extent


def _resolved(value: Any) -> Any:
    match value:
        case Step():
            return value.value
        case Size():
            return value.expr.value if value.expr.op is Op.CONST else value.expr
        case tuple() | list():
            return (tuple if isinstance(value, tuple) else list)(map(_resolved, value))
        case slice():
            return slice(*_resolved((value.start, value.stop, value.step)))
    return value
