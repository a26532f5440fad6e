"""Walking a proof: each step is put to Z3, and only one that it confirms is used after."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from idxverify.auditor.encoding import SIGNS_OF_A_PRODUCT, StepEncoder
from idxverify.auditor.judges import AllAtOnce, Judge, OneByOne
from idxverify.evidence.bit_solver import (
    has_bit_operations,
    is_linear,
    last_try_budget,
    solve_bits_in,
)
from idxverify.evidence.proof import (
    Case,
    Lemma,
    Product,
    Proof,
    Reading,
    Rewrite,
    Step,
    made_total,
    where_defined,
)
from idxverify.evidence.query import Query
from idxverify.evidence.search import Search
from idxverify.evidence.solver import Outcome, solve_in
from idxverify.expr import Expr, Op, Point, defined, postorder, with_args

_STEP_SHARE = 5  # a step gets this fraction of the budget
_STARTS = 40
_MOST_RETRIES = 16


@dataclass(frozen=True, eq=False)
class Finding:
    """How a proof fared. With `point`, `step` is false there. Without, it was left open."""

    steps: int
    confirmed: bool = False
    step: Query | None = None
    number: int = 0
    point: Point | None = None


class _FalseStepError(Exception):
    pass


@dataclass
class _Place:
    """What the solver has been told, in one case of the proof."""

    conditions: tuple[Expr, ...]  # as a claim evaluates them
    met: set[Expr] = field(default_factory=set)
    values: dict[Expr, Expr] = field(default_factory=dict)

    def within(self, conditions: Iterable[Expr]) -> _Place:
        inner = (*self.conditions, *map(made_total, conditions))
        return _Place(inner, self.met.copy(), self.values.copy())

    def rewritten(self, node: Expr) -> Expr:
        """The node's own operation, on operands that are known to equal its own."""
        current = self.values.copy()
        for part in postorder(*node.args, done=current):
            current[part] = with_args(part, [current[arg] for arg in part.args])
        return with_args(node, [current[arg] for arg in node.args])


def check_proof(
    query: Query, proof: Proof, context: Any, budget: int, *, complete: bool = True
) -> Finding:
    """Without `complete`, the steps are those of an attempt, and need not reach the goal."""
    share = max(budget // _STEP_SHARE, 1)
    at_once = AllAtOnce(context, share)
    finding = _Auditor(query, at_once, context, budget).check(proof, complete)
    if at_once.all_follow():
        return finding
    return _Auditor(query, OneByOne(context, share), context, budget).check(proof, complete)


class _Auditor:
    """Z3 never sees the query's own arithmetic, only its logic and the steps' polynomials.

    The auditor itself does no more than put equals for equals.
    """

    def __init__(self, query: Query, judge: Judge, context: Any, budget: int) -> None:
        self._query, self._judge, self._context, self._budget = query, judge, context, budget
        self._encoder = StepEncoder(postorder(*query.failure))
        judge.define([SIGNS_OF_A_PRODUCT])
        self._count = 0
        self._open: list[Finding] = []

    def check(self, proof: Proof, complete: bool) -> Finding:
        query = self._query
        place = _Place(query.assumptions)
        for assumption in query.assumptions:
            self._assert(*map(self._encoder.outline, (defined(assumption), assumption)))
        try:
            self._walk(proof.steps, place)
            if not complete:
                return self._open[0] if self._open else Finding(self._count, confirmed=True)
            reached = self._follows(self._encoder.outline(query.goal)) or self._by_z3(proof, place)
        except _FalseStepError as fault:
            finding: Finding = fault.args[0]
            return finding
        self._count += 1
        if reached:
            return Finding(self._count, confirmed=True)
        first = self._open[0] if self._open else Finding(0, step=query, number=self._count)
        return replace(first, steps=self._count)

    def _by_z3(self, proof: Proof, place: _Place) -> bool:
        lemmas = [lemma.claim for lemma in proof.solver_lemmas if self._alone(lemma, place)]
        failure = self._query.failure
        if has_bit_operations(failure) and self._budget:
            budget = last_try_budget(self._budget) if is_linear(failure) else self._budget
            outcome = solve_bits_in(self._context, failure, budget)
            if not outcome.stopped_by:
                return self._settles(self._query, outcome)
        outcome = solve_in(self._context, failure, self._budget, list(map(where_defined, lemmas)))
        return self._settles(self._query, outcome)

    def _alone(self, lemma: Lemma, place: _Place) -> bool:
        """Check a lemma and forget it, so that it does not slow the next."""
        self._judge.enter()
        confirmed = self._establish(lemma.claim, lemma.products, place.within(()))
        self._judge.leave()
        return confirmed

    def _walk(self, steps: Iterable[Step], place: _Place) -> None:
        for step in steps:
            match step:
                case Lemma():
                    self._establish(step.claim, step.products, place)
                case Rewrite():
                    self._rewrite(step, place)
                case Reading():
                    read = self._term(place.rewritten(step.comparison), place)
                    self._assert(f"(= {self._encoder.outline(step.comparison)} {read})")
                case Case():
                    self._case(step, place)

    def _rewrite(self, step: Rewrite, place: _Place) -> None:
        source, rewritten = step.source, place.rewritten(step.source)
        if source.op is Op.SELECT:
            test, logic = source.args[0], self._encoder.outline(source.args[0])
            self._assert(f"(= {logic} {self._term(rewritten.args[0], place)})")
            if test in set(postorder(step.value)):
                self._assert(f"(= {logic} {self._term(test, place)})")
        if rewritten is step.value or self._establish(rewritten == step.value, (), place):
            place.values[source] = step.value

    def _case(self, case: Case, place: _Place) -> None:
        conditions = list(map(self._encoder.outline, case.conditions))
        conclusion, inner = self._encoder.outline(case.conclusion), place.within(case.conditions)
        self._judge.enter()
        self._assert(*conditions)
        self._walk(case.steps, inner)
        self._count += 1
        confirmed = self._follows(conclusion) or self._retry(case.conclusion, inner)
        self._judge.leave()
        if confirmed:
            self._assert(f"(=> (and true {' '.join(conditions)}) {conclusion})")

    def _establish(self, claim: Expr, products: Iterable[Product], place: _Place) -> bool:
        self._count += 1
        hints = [f"(signs {self._term(a, place)} {self._term(b, place)})" for a, b in products]
        term = self._term(claim, place)
        # A hint serves its own step. Were it kept, each later step would have its cases to weigh.
        hinted = f"(=> (and {' '.join(hints)}) {term})" if hints else term
        confirmed = self._follows(hinted) or self._retry(claim, place)
        if confirmed:
            self._assert(term)
        return confirmed

    def _retry(self, claim: Expr, place: _Place) -> bool:
        """It does not follow plainly from the steps, so ask whether it is true here at all."""
        step = Query(made_total(claim), place.conditions)
        outcome = Outcome(point=Search(step.failure).find(_STARTS))
        if outcome.point is None and len(self._open) < _MOST_RETRIES:
            outcome = solve_in(self._context, step.failure, self._budget // _STEP_SHARE)
        return self._settles(step, outcome)

    def _settles(self, step: Query, outcome: Outcome) -> bool:
        finding = Finding(self._count, step=step, number=self._count)
        if outcome.point is not None:
            raise _FalseStepError(replace(finding, point=step.smallest(outcome.point)))
        if not outcome.impossible:
            self._open.append(finding)
        return outcome.impossible

    def _term(self, expr: Expr, place: _Place) -> str:
        self._assert(*self._encoder.axioms(expr, place.met))
        return self._encoder.term[expr]

    def _assert(self, *formulas: str) -> None:
        self._judge.define(self._encoder.new_definitions())
        if formulas:
            self._judge.state(" ".join(formulas))

    def _follows(self, formula: str) -> bool:
        self._judge.define(self._encoder.new_definitions())
        return self._judge.follows(formula)
