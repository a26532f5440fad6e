"""Whether a domain's live points reach every logical element."""

from idxverify.domain import Domain, Edge
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.expr import conjunction
from idxverify.plan.implication import Implications
from idxverify.plan.transform_laws import maps_are_inverses
from idxverify.prover import DEFAULT_BUDGET

_STATEMENT = "the live loop points reach every logical element"


def coverage(domain: Domain, budget: int = DEFAULT_BUDGET) -> Verdict:
    """An element is reached when its own way to the loops stays within every axis."""
    if (laws := all_hold(_STATEMENT, maps_are_inverses(domain))).status != "proved":
        return laws
    backward = domain.inverse()
    implications = Implications(backward, budget)
    claim = conjunction(bound.condition for bound in backward.bounds)
    query = Query(claim, (*domain.assumptions, *backward.loop_ranges))
    shown: dict[Edge, None] = {}
    stopped_by = ""
    for bound in reversed(backward.bounds):
        answer = implications.ask(shown, bound.edge)
        if answer.follows:
            shown[bound.edge] = None
        elif answer.witness is None:
            stopped_by = answer.method
        else:
            point = implications.witnesses.smallest(answer.witness, bound.edge, ())
            element = [point[axis.name] for axis in domain.logical]
            detail = f"element {element} is sliced away: it would be outside {bound.axis}"
            return Verdict(
                "refuted",
                _STATEMENT,
                answer.method,
                domain.assumptions,
                point,
                (detail,),
                queries=(query,),
            )
    if stopped_by:
        return Verdict("unknown", _STATEMENT, stopped_by, domain.assumptions, queries=(query,))
    return Verdict(
        "proved", _STATEMENT, "the transforms' lemmas", domain.assumptions, queries=(query,)
    )
