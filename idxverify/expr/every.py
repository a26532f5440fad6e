"""Facts on all the elements of an array: `all(0 <= I[u] < m for u in range(k))`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from idxverify.expr.evaluate import evaluate
from idxverify.expr.node import ZERO, Expr, conjunction, const, disjunction, select, var
from idxverify.expr.parse import (
    Conditions,
    NotationReader,
    PlacedError,
    as_condition,
    as_integer,
    listed,
    read_tree,
)
from idxverify.expr.walk import negate, substitute, variables


class Span(NamedTuple):
    name: str
    start: Expr
    stop: Expr


@dataclass(frozen=True, eq=False, repr=False)
class Every:
    """The body is defined and true throughout the spans. A span may use those before it."""

    spans: tuple[Span, ...]
    body: Expr

    def __repr__(self) -> str:
        loops = (
            f"for {name} in range({'' if start is ZERO else f'{start}, '}{stop})"
            for name, start, stop in self.spans
        )
        return f"all({self.body} {' '.join(loops)})"

    @property
    def parts(self) -> list[Expr]:
        return [self.body, *(end for span in self.spans for end in span[1:])]

    def at(self, values: Sequence[Expr]) -> tuple[Expr, Expr]:
        """That these values lie in the spans, and the body there."""
        bound: dict[str, Expr] = {}
        inside = []
        for (name, start, stop), value in zip(self.spans, values, strict=True):
            inside += [substitute(start, bound) <= value, value < substitute(stop, bound)]
            bound[name] = value
        return conjunction(inside), substitute(self.body, bound)

    def instance(self, values: Sequence[Expr]) -> Expr:
        inside, body = self.at(values)
        return disjunction([negate(inside), body])

    @property
    def free_variables(self) -> list[str]:
        bound = {span.name for span in self.spans}
        return [name for name in variables(*self.parts) if name not in bound]

    def holds_at(self, point: Mapping[str, int], most_steps: int) -> bool:
        """In plain integers, element by element. False if that takes more steps."""
        steps = enumerate(self._values(self.spans, {}, point))
        return all(value and step < most_steps for step, value in steps)

    def _values(
        self, spans: Sequence[Span], bound: dict[str, Expr], point: Mapping[str, int]
    ) -> Iterator[bool | None]:
        if not spans:
            yield evaluate(substitute(self.body, bound), point)
            return
        start, stop = (evaluate(substitute(end, bound), point) for end in spans[0][1:])
        if start is None or stop is None:
            yield None
            return
        yield True  # so that an empty inner span counts as a step
        for value in range(start, stop):
            yield from self._values(spans[1:], bound | {spans[0].name: const(value)}, point)


Fact: TypeAlias = Expr | Every


def fresh_positions(fact: Every, *others: Expr) -> list[Expr]:
    """A variable for each span, under its own name unless that is in use outside the fact."""
    taken = {*variables(*others), *fact.free_variables}
    positions = []
    for name, _, _ in fact.spans:
        while name in taken:
            name += "_"
        taken.add(name)
        positions.append(var(name))
    return positions


def as_fact(value: object) -> Fact:
    if isinstance(value, Every):
        return value
    if isinstance(value, str) and re.search(r"\ball\s*\(", value):
        return read_tree(value, _read_fact)
    return as_condition(value)  # type: ignore[arg-type]


def as_facts(values: Conditions) -> tuple[Fact, ...]:
    return tuple(map(as_fact, listed(values)))


def _read_fact(tree: ast.expr) -> Fact:
    read = NotationReader().read
    match tree:
        case ast.Call(ast.Name("all"), [ast.GeneratorExp() | ast.ListComp() as loop], []):
            filters: list[Expr] = []
            spans: tuple[Span, ...] = ()
            for generator in loop.generators:
                name, start, stop = _span(generator)
                if filters:  # a range is not evaluated where an earlier test fails
                    start, stop = (select(conjunction(filters), end, 0) for end in (start, stop))
                spans += (Span(name, start, stop),)
                filters += map(_condition, generator.ifs)
            body = disjunction([*map(negate, filters), _condition(loop.elt)])
            for place, span in enumerate(spans):
                earlier = [end for each in spans[: place + 1] for end in each[1:]]
                if span.name in (*variables(*earlier), *(each.name for each in spans[:place])):
                    raise PlacedError(f"{span.name} has two meanings here. Rename one.", loop)
            return Every(spans, body)
    return as_condition(read(tree))


def _condition(node: ast.expr) -> Expr:
    return as_condition(NotationReader().read(node))


def _span(loop: ast.comprehension) -> Span:
    match loop:
        case ast.comprehension(ast.Name(name), ast.Call(ast.Name("range"), [*ends], [])):
            if len(ends) in (1, 2):
                values = [as_integer(NotationReader().read(end)) for end in ends]
                return Span(name, *([ZERO, *values][-2:]))
    raise PlacedError("Write `for u in range(stop)` or `for u in range(start, stop)`.", loop.iter)
