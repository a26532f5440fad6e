"""A theorem, and how it is checked. Nothing here may use the normal form that it justifies."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from idxverify.evidence.proof import where_defined
from idxverify.evidence.query import Query
from idxverify.evidence.search import Search
from idxverify.evidence.solver import solve
from idxverify.evidence.verdict import show_point
from idxverify.expr import (
    Expr,
    ExprLike,
    as_condition,
    as_conditions,
    as_expr,
    conjunction,
    defined,
    disjunction,
    negate,
    substitute,
)

_BUDGET = 3_000_000


@dataclass(frozen=True, eq=False)
class Citation:
    """An earlier theorem with its variables filled in."""

    name: str
    instance: Expr


@dataclass(frozen=True, eq=False)
class Theorem:
    """Each step is a citation, or a claim that is proved from what stands before it."""

    name: str
    claim: Expr
    given: tuple[Expr, ...]
    steps: tuple[Citation | Expr, ...] = ()

    def at(self, **values: ExprLike) -> Citation:
        premises = conjunction(part for fact in self.given for part in (defined(fact), fact))
        statement = disjunction([negate(premises), self.claim])
        filled = substitute(statement, {name: as_expr(value) for name, value in values.items()})
        return Citation(self.name, where_defined(filled))

    def queries(self) -> Iterator[Query]:
        """What a solver has to show, one step at a time."""
        known = list(self.given)
        for step in (*self.steps, self.claim):
            if isinstance(step, Expr):
                yield Query(step, tuple(known))
            known.append(step if isinstance(step, Expr) else step.instance)


def theorem(
    name: str,
    claim: ExprLike,
    given: Sequence[ExprLike] = (),
    by: Sequence[Citation | ExprLike] = (),
) -> Theorem:
    steps = tuple(step if isinstance(step, Citation) else as_condition(step) for step in by)
    return Theorem(name, as_condition(claim), as_conditions(given), steps)


def check(theorem: Theorem, earlier: Container[str]) -> str:
    """What is wrong with the theorem, or "" if it is proved."""
    for step in theorem.steps:
        if isinstance(step, Citation) and step.name not in earlier:
            return f"it cites {step.name}, which is not proved before it"
    if Search(theorem.given).find(100) is None and solve(theorem.given, _BUDGET).point is None:
        return "no values are known to meet its hypotheses"
    for query in theorem.queries():
        # A false theorem should fail with its counterexample, not with a spent budget.
        point = Search(query.failure).find(20)
        if point is None and not (outcome := solve(query.failure, _BUDGET)).impossible:
            point = outcome.point
            if point is None:
                return f"{query.claim} is undecided: stopped by {outcome.stopped_by}"
        if point is not None:
            return f"{query.claim} is false at {show_point(query.smallest(point) or point)}"
    return ""
