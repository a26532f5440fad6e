"""Deciding a claim, cheapest method first."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from idxverify.arith import Scope
from idxverify.arith.deduce import concludes
from idxverify.arith.digits import follows_by_digits
from idxverify.arith.record import Record
from idxverify.errors import InputError
from idxverify.evidence.bit_solver import (
    has_bit_operations,
    is_linear,
    last_try_budget,
    solve_bits_in,
)
from idxverify.evidence.proof import Proof, where_defined
from idxverify.evidence.query import Query
from idxverify.evidence.search import Search
from idxverify.evidence.solver import DEFAULT_BUDGET, Outcome, check_budget, interruptibly, solve
from idxverify.evidence.verdict import Status, Verdict
from idxverify.expr import (
    Evaluator,
    Expr,
    Point,
    conjuncts,
    evaluate,
)
from idxverify.expr.evaluate import why_undefined
from idxverify.expr.ops import COMPARISONS
from idxverify.prover.lemmas import division_lemmas

_CASES = 64
_FIRST_STARTS, _MORE_STARTS = 12, 150
_MANY_FACTS = 8
_BY_DIGITS = "bounding each digit of the index"


def unless_vacuous(verdict: Verdict, budget: int) -> Verdict:
    """A proof stands only once some values are known to meet its assumptions."""
    if verdict.status != "refuted" and verdict.assumptions:
        example = find_example(verdict.assumptions, budget)
        if example.point is None and verdict.status == "proved":
            doubt = "It follows, but no values were found that meet the assumptions."
            return replace(verdict, status="unknown", method=example.stopped_by, details=(doubt,))
    return verdict


def find_example(assumptions: Sequence[Expr], budget: int = DEFAULT_BUDGET) -> Outcome:
    """Values that meet the assumptions. Raises if there are none."""
    check_budget(budget)
    outcome = _satisfy(assumptions, budget)
    if not outcome.impossible:
        return outcome
    core = list(assumptions)
    for assumption in assumptions:
        others = [other for other in core if other is not assumption]
        if others and _satisfy(others, budget).impossible:
            core = others
    raise InputError(
        f"No values meet these assumptions, so they would prove anything: "
        f"{'; '.join(map(str, core))}. Correct or drop one of them."
    )


def _satisfy(conditions: Sequence[Expr], budget: int) -> Outcome:
    search = Search(conditions)
    if (point := search.find(_FIRST_STARTS)) is not None:
        return Outcome(point=point)
    if Scope(conditions).facts.impossible:
        return Outcome(impossible=True)
    if (point := search.find(_MORE_STARTS)) is not None:
        return Outcome(point=point)
    return solve(conditions, budget)


def decide(
    query: Query,
    scope: Scope | Callable[[], Scope] | None = None,
    *,
    budget: int = DEFAULT_BUDGET,
    record: Record | None = None,
) -> Verdict:
    """Like `prove`, but contradictory assumptions prove the claim, as suits unreachable code.

    A scope, given or made on demand, must know no more than follows from the query's assumptions.
    """
    check_budget(budget)
    goal, conditions = query.goal, query.failure
    # Most of a kernel's many guards would only slow the first normal form.
    digits_first = not isinstance(scope, Scope) and len(query.assumptions) > _MANY_FACTS
    if digits_first and follows_by_digits(query, record):
        return _verdict("proved", query, _BY_DIGITS)
    if not isinstance(scope, Scope):
        scope = Scope(query.assumptions, record=record) if scope is None else scope()
    if concludes(scope, goal):
        return _verdict("proved", query, "the normal form")
    search = Search(conditions)
    if (point := search.find(_FIRST_STARTS)) is not None:
        return refutation(query, point, "search")
    if not digits_first and follows_by_digits(query, record):
        return _verdict("proved", query, _BY_DIGITS)
    on_bits = _by_bits(query, budget) if budget and has_bit_operations(conditions) else None
    if on_bits is not None and on_bits.status != "unknown":
        return on_bits
    if concludes(scope, goal, _CASES):
        return _verdict("proved", query, "the normal form, case by case")
    if (point := search.find(_MORE_STARTS)) is not None:
        return refutation(query, point, "search")
    verdict = _by_z3(query, budget, record)
    if verdict.status == "unknown" and on_bits is not None and is_linear(conditions):
        return _by_bits(query, last_try_budget(budget))
    return verdict


def _by_bits(query: Query, budget: int) -> Verdict:
    outcome = interruptibly(partial(solve_bits_in, conditions=query.failure, budget=budget))
    return _conclude(query, outcome, "Z3 on bit-vectors")


def _by_z3(query: Query, budget: int, record: Record | None) -> Verdict:
    sets = division_lemmas(query.failure)
    for lemmas in sets:
        share = budget if lemmas is sets[-1] else budget // 4 if lemmas else budget // 20
        outcome = solve(query.failure, share, [where_defined(lemma.claim) for lemma in lemmas])
        if not outcome.stopped_by:
            break
    if record:
        record.solver_lemmas = lemmas
    return _conclude(query, outcome, "Z3 with division lemmas" if lemmas else "Z3")


def recorded(query: Query, budget: int) -> tuple[Verdict, Proof]:
    """The verdict, and the steps taken on the way. The prover repeats, so it records on demand."""
    verdict = decide(query, budget=budget, record=(record := Record()))
    return verdict, Proof(tuple(record.steps), tuple(record.solver_lemmas))


def second_opinion(verdict: Verdict, *, budget: int = DEFAULT_BUDGET) -> Verdict:
    """The same question, put to Z3 alone: no normal form, no search and no lemmas."""
    check_budget(budget)
    if not isinstance(verdict, Verdict):
        raise InputError(f"second_opinion takes a Verdict, not {type(verdict).__name__}.")
    query = verdict.query
    opinion = _conclude(query, solve(query.failure, budget), "Z3 alone")
    return replace(opinion, statement=verdict.statement, requires=verdict.requires)


def _conclude(query: Query, outcome: Outcome, method: str) -> Verdict:
    if outcome.point is not None:
        return refutation(query, outcome.point, method)
    if outcome.impossible:
        return _verdict("proved", query, method)
    return _verdict("unknown", query, outcome.stopped_by)


def refutation(query: Query, point: Point, method: str) -> Verdict:
    small = query.smallest(point)
    if small is None:
        raise AssertionError(f"{point} does not refute {query.claim}")
    details = (explain(query.claim, small),)
    return _verdict("refuted", query, method, dict(sorted(small.items())), details)


def explain(claim: Expr, point: Point) -> str:
    failing = next((part for part in conjuncts(claim) if not evaluate(part, point)), claim)
    if evaluate(failing, point) is None:
        return why_undefined(failing, point)
    where = "" if failing is claim else f"{failing} fails: "
    if failing.op not in COMPARISONS:
        return f"{failing} is false"
    left, right = Evaluator(*failing.args)(point)
    return f"{where}the left side is {left} and the right side is {right}"


def _verdict(
    status: Status,
    query: Query,
    method: str,
    point: Point | None = None,
    details: tuple[str, ...] = (),
) -> Verdict:
    return Verdict(status, query.claim, method, query.assumptions, point, details, queries=(query,))
