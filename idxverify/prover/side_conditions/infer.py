"""The loop: guess a condition from the samples, try to prove it, learn from a counterexample."""

from collections.abc import Collection, Sequence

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
from idxverify.prover.side_conditions.comparisons import comparisons, is_plain
from idxverify.prover.side_conditions.conjunctions import Rows
from idxverify.prover.side_conditions.guesses import Guesses
from idxverify.prover.side_conditions.restating import Restatements, is_bare
from idxverify.prover.side_conditions.samples import sample_points

_ATTEMPTS, _MOST_UNKNOWN, _MOST_FOUND = 30, 4, 6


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
    """For a refuted query. Each of two rounds puts at most `attempts` conditions to the prover."""
    if not query.assumptions and all(map(is_bare, conjuncts(query.claim))):
        return []  # no condition is simpler than the claim
    points = sample_points(query, counterexample)
    restatements = Restatements(_failing_parts(query, points))
    every = list(filter(restatements.allows, comparisons(query, counterexample)))
    # A condition on the claim's own quotients, such as x // d == y // d, explains little.
    for vocabulary in (list(filter(is_plain, every)), every):
        guesses = Guesses(query, vocabulary, restatements, points)
        if found := _proved_guesses(query, guesses, budget, attempts):
            return found
    return []


def conditions_on(names: Collection[str], query: Query, budget: int, attempts: int) -> list[Expr]:
    """Those in these variables alone. The list is empty unless the query is refuted."""
    if (counterexample := _prove(query, budget).counterexample) is None:
        return []
    points = sample_points(query, counterexample)
    plain = filter(is_plain, comparisons(query, counterexample))
    vocabulary = [x for x in plain if set(variables(x)) <= set(names)]
    restatements = Restatements(_failing_parts(query, points))
    guesses = Guesses(query, vocabulary, restatements, points)
    return _proved_guesses(query, guesses, budget, attempts)


def _proved_guesses(query: Query, guesses: Guesses, budget: int, attempts: int) -> list[Expr]:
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


def _failing_parts(query: Query, points: Sequence[Point]) -> list[Expr]:
    """The conjuncts of the claim that fail at one of the points."""
    parts = conjuncts(query.claim)
    if len(parts) == 1:
        return parts
    failures = {part: Evaluator(*Query(part, query.assumptions).failure) for part in parts}
    return [part for part in failures if any(satisfies(failures[part], p) for p in points)]
