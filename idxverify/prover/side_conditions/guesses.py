"""Which condition to try next."""

from collections.abc import Sequence

from idxverify.evidence.query import Query
from idxverify.expr import TRUE, Expr, Point, defined, variables
from idxverify.prover.side_conditions.comparisons import size
from idxverify.prover.side_conditions.conjunctions import Rows, conjunctions
from idxverify.prover.side_conditions.restating import Restatements
from idxverify.prover.side_conditions.samples import Table, neighbours

_NEIGHBOURS = 30
_LEAST_NEWS = 0.05  # of an alternative's points, the share that must be outside each earlier one


class Guesses:
    """Conjunctions that no known counterexample meets, each given out once."""

    def __init__(
        self,
        query: Query,
        vocabulary: Sequence[Expr],
        restatements: Restatements,
        points: Sequence[Point],
    ) -> None:
        self._comparisons, self._restatements = vocabulary, restatements
        self._sizes = list(map(size, self._comparisons))
        self._names = variables(query.claim)
        self._table = Table(query, self._comparisons)
        self._table.add(points)
        self._tried: set[Rows] = set()
        self._ranked = self._rank()

    def learn(self, counterexample: Point) -> None:
        self._table.add([counterexample, *neighbours([counterexample], _NEIGHBOURS)])
        self._ranked = self._rank()

    def next(self, found: Sequence[Rows]) -> Rows | None:
        """The best guess that adds enough to those found."""
        covered = [self._table.admitted(rows) for rows in found]
        general = not all(map(self._pins_a_variable, found))
        for rows in self._ranked:
            if rows in self._tried or (general and self._pins_a_variable(rows)):
                continue
            admitted = self._table.admitted(rows)
            if all((admitted & ~old).sum() > _LEAST_NEWS * admitted.sum() for old in covered):
                self._tried.add(rows)
                return rows
        return None

    def count(self, rows: Rows) -> int:
        return int(self._table.admitted(rows).sum())

    def comparisons(self, rows: Rows) -> list[Expr]:
        """In reading order: by the variable on the left, and those that divide last."""

        def place(part: Expr) -> tuple[bool, list[str]]:
            return defined(part) is not TRUE, variables(part)[:1]

        return sorted((self._comparisons[row] for row in rows), key=place)

    def _rank(self) -> list[Rows]:
        guesses = conjunctions(self._table, self._sizes)
        restates = self._restatements.cover_the_claim
        guesses = [rows for rows in guesses if not restates(self._comparisons[k] for k in rows)]
        # Such as n == 1: a last resort.
        return sorted(guesses, key=self._pins_a_variable)

    def _pins_a_variable(self, rows: Rows) -> bool:
        points = self._table.points
        admitted = [points[k] for k in self._table.admitted(rows).nonzero()[0]]

        def varies(name: str, among: Sequence[Point]) -> bool:
            return any(point[name] != among[0][name] for point in among)

        return any(varies(name, points) and not varies(name, admitted) for name in self._names)
