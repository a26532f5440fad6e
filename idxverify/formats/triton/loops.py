"""A loop, and what the variables that it changes hold in each iteration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from idxverify.expr import (
    ONE,
    TRUE,
    ZERO,
    Expr,
    Op,
    apply,
    ceildiv,
    conjunction,
    const,
    fold,
    mentions,
    postorder,
    substitute,
    var,
)
from idxverify.expr.machine import IntType
from idxverify.formats.triton.arithmetic import as_integer, cast
from idxverify.formats.triton.builder import Builder
from idxverify.formats.triton.types import BOOL, promoted
from idxverify.formats.triton.values import (
    Integer,
    Need,
    Needs,
    NotModelledError,
    Step,
    are_alike,
    integers_in,
    joined,
    map_integers,
)
from idxverify.ir import For
from idxverify.simplifier import Simplifier

Variables = Mapping[str, Any]
ReadBody = Callable[[Variables], Variables]


def read_loop(
    builder: Builder, target: str, bounds: Sequence[Any], carried: Variables, read_body: ReadBody
) -> Variables:
    counter = var(f"{target}.trip{builder.depth}")
    index, trips, past = _range(builder, bounds, counter)
    # Its counter takes one more step before the loop ends, and goes on if that wraps.
    signed = IntType(index.type.bits, signed=True)
    step = Step(past, signed, f"{target} += step", builder.line)
    loop = _Loop(builder, counter, carried, lambda values: read_body({**values, target: index}))
    return loop.run(trips, {Need(past, step.type, trips >= 1): (step,)})


def read_while(
    builder: Builder,
    read_test: Callable[[Variables], Integer],
    carried: Variables,
    read_body: ReadBody,
) -> Variables:
    """Only for a comparison whose two sides close in on each other by a fixed amount."""
    counter = var(f"while.trip{builder.depth}")
    loop = _Loop(builder, counter, carried, read_body)
    with builder.block(TRUE, counter):
        test = read_test(loop.after(counter)).expr
    if test.op not in (Op.LT, Op.LE, Op.GT, Op.GE) or _is_guessed(builder, test):
        raise NotModelledError("a `while` loop does not count towards a bound")
    low, high = test.args if test.op in (Op.LT, Op.LE) else test.args[::-1]
    gap = high - low + 1 if test.op in (Op.LE, Op.GE) else high - low
    first, second = (fold(substitute(gap, {counter.name: const(k)})) for k in range(2))
    stride = Simplifier(builder.scope)(first - second)
    if not builder.scope.holds(conjunction([stride >= 1, gap == first - counter * stride])):
        raise NotModelledError("a `while` loop does not count towards a bound")
    trips = fold(ceildiv(first, stride))
    tests = fold(apply(Op.MAX, trips, 0) + 1)
    with builder.block(tests, counter) as body:
        read_test(loop.after(counter))
    builder.emit(For(counter.name, tests, tuple(body), line=loop.line))
    return loop.run(trips, {})


class _Loop:
    """The body is read twice: to learn what an iteration adds to each variable, and for good."""

    def __init__(
        self, builder: Builder, counter: Expr, carried: Variables, read_body: ReadBody
    ) -> None:
        self._builder, self._counter, self.line = builder, counter, builder.line
        self._carried, self._read_body = carried, read_body
        self._increments = _increments(builder, tuple(carried.values()), self._iteration, counter)

    def _iteration(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        after = self._read_body(dict(zip(self._carried, values, strict=True)))
        return tuple(after[name] for name in self._carried)

    def after(self, count: Expr) -> Variables:
        each, self._builder.line = iter(self._increments), self.line
        return {
            name: map_integers(value, lambda x: _after(self._builder, x, next(each), count))
            for name, value in self._carried.items()
        }

    def run(self, trips: Expr, needs_to_end: Needs) -> Variables:
        builder = self._builder
        with builder.block(trips, self._counter) as body:
            self._read_body(self.after(self._counter))
        builder.require(needs_to_end)
        if body:
            builder.emit(For(self._counter.name, trips, tuple(body), line=self.line))
        return self.after(trips if builder.scope.holds(trips >= 0) else apply(Op.MAX, trips, 0))


def _range(builder: Builder, bounds: Sequence[Any], counter: Expr) -> tuple[Integer, Expr, Expr]:
    """The loop's variable, its trips, which may be negative, and where its counter ends.

    Triton counts upwards, from `stop` if the step is a negative constant, and compares with signs.
    """
    given = [as_integer(builder, bound) for bound in bounds]
    type = promoted(promoted(given[0].type, given[1].type), given[2].type)
    if not type.machine.signed:
        raise NotModelledError("a loop has unsigned bounds")
    start, stop, step = (as_integer(builder, cast(builder, x, type)).exact for x in given)
    for bound in (start, stop, step):
        builder.require(bound.needs)
    if isinstance(bounds[2], int) and bounds[2] < 0:
        low, high, stride = stop.expr, start.expr, fold(-step.expr)
    elif builder.scope.holds(step.expr >= 1):
        low, high, stride = start.expr, stop.expr, fold(step.expr)
    else:
        raise NotModelledError("the step of a loop is not known to be positive")
    trips = fold(high - low if stride is ONE else ceildiv(high - low, stride))
    index = Integer(type, (), fold(start.expr + counter * step.expr))
    return index, trips, fold(low + trips * stride)


def _increments(
    builder: Builder,
    start: tuple[Any, ...],
    iteration: Callable[[tuple[Any, ...]], tuple[Any, ...]],
    counter: Expr,
) -> list[Integer | None]:
    """For each integer, what every iteration adds to it, if that is always the same."""
    if not integers_in(start):
        return []
    stand_ins: list[Expr] = []

    def stand_in(value: Integer) -> Integer:
        stand_ins.append(name := var(f"{counter.name}.carried{len(stand_ins)}"))
        return Integer(value.type, value.shape, name != 0 if value.type == BOOL else name)

    with builder.rehearsal(counter):
        end = iteration(map_integers(start, stand_in))
    if not are_alike(start, end):
        raise NotModelledError("a loop changes a variable's type, or the tensor that it points to")
    varying = [counter.name, *(name.name for name in stand_ins)]

    def increment(name: Expr, before: Integer, last: Integer) -> Integer | None:
        if last.type == BOOL or len(last.shape) != len(before.shape):
            return None
        added = fold(substitute(last.expr, {name.name: ZERO}))
        parts = [added, *(part for need in last.needs for part in (need.expr, need.when))]
        is_steady = not any(mentions(x, varying) or _is_guessed(builder, x) for x in parts)
        return (
            replace(last, expr=added)
            if is_steady and builder.scope.holds(last.expr == name + added)
            else None
        )

    return list(map(increment, stand_ins, integers_in(start), integers_in(end)))


def _is_guessed(builder: Builder, expr: Expr) -> bool:
    return any(x.op is Op.LOAD and x.name in builder.notes.guesses for x in postorder(expr))


def _after(builder: Builder, start: Integer, increment: Integer | None, count: Expr) -> Integer:
    if increment is None:
        return builder.guess(
            start.type, start.shape, "an integer that changes unevenly in the loop"
        )
    total = fold(start.expr + count * increment.expr)
    needs = joined(start.needs, increment.needs, count >= 1)
    steps = (*start.steps, *(step._replace(expr=total) for step in increment.steps[-1:]))
    return Integer(start.type, start.shape, total, needs, steps)
