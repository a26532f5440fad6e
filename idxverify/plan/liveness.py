"""Whether arbitrary conditions on the loop indices keep a domain's points live."""

from collections.abc import Sequence

from idxverify.arith import Scope
from idxverify.domain import Bound, Edge
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr
from idxverify.plan.implication import Implications
from idxverify.prover import DEFAULT_BUDGET, decide
from idxverify.prover.prove import refutation


def unenforced_bound(
    implications: Implications, facts: Sequence[Expr], scope: Scope, budget: int = DEFAULT_BUDGET
) -> Verdict | None:
    """None if the facts imply every bound of the domain, else the verdict on one that they may not.

    The facts must include the domain's assumptions and the ranges of its loops.
    """
    domain, stated = implications.domain, set(facts)
    known: dict[Edge, None] = {b.edge: None for b in domain.bounds if b.condition in stated}
    pending: list[Bound] = [bound for bound in reversed(domain.bounds) if bound.edge not in known]
    for bound in pending:
        implied = implications.margins.support(known, bound.edge) is not None
        if implied or scope.holds(bound.condition):
            known[bound.edge] = None
    undecided = None
    for bound in pending:
        if bound.edge in known:
            continue
        answer = implications.ask(known, bound.edge)
        if not answer.follows:
            query = Query(bound.condition, tuple(facts))
            if answer.witness is not None and query.refuted_at(answer.witness):
                return refutation(query, answer.witness, answer.method)
            verdict = decide(query, scope, budget=budget)
            if verdict.status == "refuted":
                return verdict
            if verdict.status == "unknown":
                undecided = verdict
                continue
        known[bound.edge] = None
    return undecided


def excluded_live_point(
    implications: Implications, condition: Expr, budget: int = DEFAULT_BUDGET
) -> Verdict | None:
    """None if the condition holds at every live point, else the verdict on that."""
    domain = implications.domain
    bounds = [bound.condition for bound in reversed(domain.bounds)]
    if any(condition is bound for bound in bounds):
        return None
    verdict = decide(Query(condition, (*domain.assumptions, *bounds)), budget=budget)
    return None if verdict.status == "proved" else verdict
