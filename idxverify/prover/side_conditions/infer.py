"""The loop: guess a condition from the samples, try to prove it, learn from a counterexample."""

from collections.abc import Sequence

from idxverify.evidence.query import Query
from idxverify.evidence.search import satisfies
from idxverify.evidence.solver import DEFAULT_BUDGET, check_budget
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    TRUE,
    Conditions,
    Evaluator,
    Expr,
    ExprLike,
    Point,
    as_condition,
    as_conditions,
    conjunction,
    conjuncts,
    defined,
    variables,
)
from idxverify.expr.walk import check_nesting
from idxverify.prover.prove import decide, unless_vacuous
from idxverify.prover.side_conditions.comparisons import comparisons, size
from idxverify.prover.side_conditions.conjunctions import Rows, conjunctions
from idxverify.prover.side_conditions.restating import Restatements
from idxverify.prover.side_conditions.samples import Table, neighbours, sample_points

_ATTEMPTS, _MOST_UNKNOWN, _MOST_FOUND = 30, 4, 4
_NEIGHBOURS = 30
_LEAST_NEWS = 0.05  # a further condition must admit new points: this share of those admitted so far


def side_conditions(
    claim: ExprLike, assume: Conditions = (), *, budget: int = DEFAULT_BUDGET
) -> list[Expr]:
    """Conditions that make a false claim true, weakest first. With any one of them, it is proved.

    None contradicts the assumptions or restates the claim. The list is empty if none is found, and
    is `[True]` for a claim that is proved as it stands. `budget` limits each call to Z3.
    """
    check_budget(budget)
    query = Query(as_condition(claim), as_conditions(assume))
    check_nesting(query.claim, *query.assumptions)
    verdict = _prove(query, budget)
    if verdict.counterexample is None:
        return [TRUE] if verdict.status == "proved" else []
    return find_side_conditions(query, verdict.counterexample, budget)


def find_side_conditions(
    query: Query, counterexample: Point, budget: int, attempts: int = _ATTEMPTS
) -> list[Expr]:
    """For a refuted query. Each attempt puts one condition to the prover."""
    guesses = _Guesses(query, counterexample)
    found: dict[Rows, Expr] = {}
    unknown = 0
    for _ in range(attempts):
        if (rows := guesses.next(list(found))) is None:
            break
        condition = _guarded(guesses.comparisons(rows), query.assumptions)
        # An alternative is worth less of a wait than the first answer.
        steps = budget // 20 if found or unknown else budget
        verdict = _prove(Query(query.claim, (*query.assumptions, condition)), steps)
        if verdict.status == "proved":
            found[rows] = condition
        elif verdict.counterexample is not None:
            guesses.learn(verdict.counterexample)
        else:
            unknown += 1
        if len(found) == _MOST_FOUND or unknown == _MOST_UNKNOWN:
            break
    # What a condition implies admits all of its points, and no two here admit the same ones.
    return [found[rows] for rows in sorted(found, key=guesses.count, reverse=True)]


def _prove(query: Query, budget: int) -> Verdict:
    return unless_vacuous(decide(query, budget=budget), budget)


def _guarded(parts: Sequence[Expr], facts: Sequence[Expr]) -> Expr:
    """The conjunction, with `d != 0` before `n % d == 0` unless that is known by then."""
    written: list[Expr] = []
    for part in parts:
        for guard in conjuncts(defined(part)):
            if decide(Query(guard, (*facts, *written)), budget=0).status != "proved":
                written.append(guard)
        written.append(part)
    return conjunction(written)


class _Guesses:
    """Conjunctions that no known counterexample meets, each given out once."""

    def __init__(self, query: Query, counterexample: Point) -> None:
        points = sample_points(query, counterexample)
        self._restatements = Restatements(_failing_parts(query, points))
        self._comparisons = list(
            filter(self._restatements.allows, comparisons(query, counterexample))
        )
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
        for rows in self._ranked:
            if rows in self._tried or (found and self._pins_a_variable(rows)):
                continue
            admitted = self._table.admitted(rows)
            if all((admitted & ~old).sum() > _LEAST_NEWS * old.sum() for old in covered):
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


def _failing_parts(query: Query, points: Sequence[Point]) -> list[Expr]:
    """The conjuncts of the claim that fail at one of the points."""
    parts = conjuncts(query.claim)
    if len(parts) == 1:
        return parts
    failures = {part: Evaluator(*Query(part, query.assumptions).failure) for part in parts}
    return [part for part in failures if any(satisfies(failures[part], p) for p in points)]
