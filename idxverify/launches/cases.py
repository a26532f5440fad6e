"""Running something that branches on sizes, until its runs cover all sizes."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from idxverify.arith import Scope
from idxverify.evidence.query import Query
from idxverify.evidence.search import OpenPoint
from idxverify.expr import FALSE, Expr, Point, conjuncts, evaluate, fold, negate
from idxverify.prover import decide

MOST_CASES = 256

Result = TypeVar("Result")


class UncoveredError(Exception):
    """Some sizes are in no case."""


class Case:
    """The sizes that take the same branches as `point`."""

    def __init__(self, facts: Sequence[Expr], point: Point) -> None:
        self.facts, self.point = list(facts), OpenPoint(point, lambda _: 1)
        self.taken: list[Expr] = []
        self.scope = Scope(facts)

    def decide(self, condition: Expr) -> bool:
        outcome = bool(evaluate(condition, self.point))
        self.take(condition if outcome else negate(condition))
        return outcome

    def take(self, condition: Expr) -> None:
        """It holds at the point."""
        for part in conjuncts(fold(condition)):
            if not self.scope.holds(part):
                self.taken.append(part)
                self.facts.append(part)
                self.scope = self.scope.assuming(part)

    def define(self, name: str, value: int, definition: Sequence[Expr]) -> None:
        """A new size, which the others determine."""
        self.point[name] = value
        known = set(self.facts)
        self.facts += (new := [fact for fact in definition if fact not in known])
        self.scope = self.scope.assuming(*new)


def each_case(
    facts: Sequence[Expr], run: Callable[[Case], Result], budget: int
) -> Iterator[Result]:
    """A run's facts are those given and its own branches. Raises UncoveredError last, if at all."""
    regions, count, doubt = [list(facts)], 0, ""
    while regions:
        region = regions.pop()
        verdict = decide(Query(FALSE, tuple(region)), budget=budget)
        if verdict.status == "unknown":
            doubt = f"it is not known whether any sizes have {region[-1]}"
        if verdict.counterexample is None:
            continue
        if (count := count + 1) > MOST_CASES:
            last = textwrap.shorten(str(region[-1]), 80)
            raise UncoveredError(f"its branches make over {MOST_CASES} cases, such as {last}")
        yield run(case := Case(facts, verdict.counterexample))
        taken, known = set(case.taken), set(region)
        for fact in (fact for fact in case.facts if fact not in known):
            if fact in taken:
                regions.append([*region, negate(fact)])
            region = [*region, fact]
    if doubt:
        raise UncoveredError(doubt)
