"""A claim with its assumptions, and what counts as a counterexample to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from idxverify.evidence.search import OpenPoint, satisfies
from idxverify.evidence.shrink import shrink
from idxverify.expr import Evaluator, Expr, Point, conjunction, defined, negate


@dataclass(frozen=True, eq=False)
class Query:
    """Do the assumptions, where they are defined and true, make the claim defined and true?"""

    claim: Expr
    assumptions: tuple[Expr, ...]

    @staticmethod
    def of_all(queries: Sequence["Query"]) -> "Query":
        if len(queries) == 1:
            return queries[0]
        if all(query.assumptions is queries[0].assumptions for query in queries):
            return Query(conjunction(query.claim for query in queries), queries[0].assumptions)
        failures = (conjunction(p for c in q.failure for p in (defined(c), c)) for q in queries)
        return Query(conjunction(map(negate, failures)), ())

    @cached_property
    def goal(self) -> Expr:
        """Always defined, and true exactly where the claim is defined and true."""
        return conjunction([defined(self.claim), self.claim])

    @property
    def failure(self) -> tuple[Expr, ...]:
        """The conditions that a counterexample meets."""
        return (*self.assumptions, negate(self.goal))

    def refuted_at(self, point: Point) -> bool:
        return satisfies(Evaluator(*self.failure), point)

    def smallest(self, point: Point) -> Point | None:
        """The counterexample shrunk and replayed, or None if the point is not one."""
        failure = Evaluator(*self.failure)

        def completed(values: Point) -> Point:
            return OpenPoint(values, lambda _: 0)

        if not satisfies(failure, completed(point)):
            return None
        small = shrink(point, lambda smaller: satisfies(failure, completed(smaller)))
        # Of an array, only the elements that are still read stay.
        scalars = {name: value for name, value in small.items() if "[" not in name}
        point = OpenPoint(scalars, lambda name: small.get(name, 0))
        return dict(point) if satisfies(failure, point) else None
