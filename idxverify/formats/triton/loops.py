"""A loop over a range, and what the variables that it changes hold in each iteration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from idxverify.expr import (
    ONE,
    ZERO,
    Expr,
    Op,
    apply,
    ceildiv,
    fold,
    mentions,
    postorder,
    substitute,
    var,
)
from idxverify.formats.triton.arithmetic import as_integer, cast
from idxverify.formats.triton.builder import Builder
from idxverify.formats.triton.types import BOOL, promoted
from idxverify.formats.triton.values import (
    Integer,
    NotModelledError,
    are_alike,
    integers_in,
    joined,
    map_integers,
)
from idxverify.ir import For

Variables = Mapping[str, Any]
ReadBody = Callable[[Variables], Variables]


def read_loop(
    builder: Builder, target: str, bounds: Sequence[Any], carried: Variables, read_body: ReadBody
) -> Variables:
    """The body is read twice: to learn what an iteration adds to each variable, and for good."""
    line, counter = builder.line, var(f"{target}.trip{builder.depth}")
    index, trips = _range(builder, bounds, counter)
    start = tuple(carried.values())

    def iteration(values: tuple[Any, ...]) -> tuple[Any, ...]:
        after = read_body({**dict(zip(carried, values, strict=True)), target: index})
        return tuple(after[name] for name in carried)

    increments = _increments(builder, start, iteration, counter)

    def after(count: Expr) -> tuple[Any, ...]:
        each, builder.line = iter(increments), line
        found: tuple[Any, ...] = map_integers(
            start, lambda x: _after(builder, x, next(each), count)
        )
        return found

    with builder.block(trips, counter) as body:
        iteration(after(counter))
    if body:
        builder.emit(For(counter.name, trips, tuple(body), line=line))
    is_natural = builder.scope.holds(trips >= 0)
    return dict(zip(carried, after(trips if is_natural else apply(Op.MAX, trips, 0)), strict=True))


def _range(builder: Builder, bounds: Sequence[Any], counter: Expr) -> tuple[Integer, Expr]:
    """The loop's variable, and the number of trips, which is negative for none too."""
    given = [as_integer(builder, bound) for bound in bounds]
    type = promoted(promoted(given[0].type, given[1].type), given[2].type)
    start, stop, step = (as_integer(builder, cast(builder, x, type)).exact for x in given)
    for bound in (start, stop, step):
        builder.require(bound.needs)
    if step.expr.op is Op.CONST and step.expr.value < 0:
        span, stride = start.expr - stop.expr, -step.expr
    elif builder.scope.holds(step.expr >= 1):
        span, stride = stop.expr - start.expr, step.expr
    else:
        raise NotModelledError("the step of a loop is not known to be positive")
    trips = fold(span if fold(stride) is ONE else ceildiv(span, stride))
    return Integer(type, (), fold(start.expr + counter * step.expr)), trips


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
