"""Deciding claims about C text: that it is true, or that it does not overflow."""

from collections.abc import Iterator
from dataclasses import replace

from idxverify.evidence.query import Query
from idxverify.evidence.search import OpenPoint, satisfies
from idxverify.evidence.verdict import Verdict
from idxverify.expr import TRUE, Evaluator, Expr, Point, conjunction, evaluate, postorder
from idxverify.expr.machine import IntType, as_wrap
from idxverify.expr.walk import check_nesting, evaluates
from idxverify.formats.c.read import Step
from idxverify.formats.c.source import Source, operations_are_allowed, when_reached
from idxverify.formats.c.types import at_widths, widths_in
from idxverify.formats.c.values import as_truth
from idxverify.prover import decide
from idxverify.prover.overflow import Limit, decide_limits, integer_type
from idxverify.prover.prove import explain, unless_vacuous

OWN_TYPE = "c"
_NO_OVERFLOW = "no signed operation overflows. Check that with --fits c."


def prove_c(source: Source, budget: int) -> Verdict:
    """For every choice of types, wherever no signed operation overflows."""
    claim = conjunction([*operations_are_allowed(source.steps), as_truth(source.subject)])
    check_nesting(claim, *source.facts)
    widths = source.open_widths(claim)
    machine_facts = source.machine_facts(widths)
    if not widths and not any(map(as_wrap, postorder(claim, *source.given))):
        # Most claims hold of unbounded integers too, and are far easier without the types' limits.
        verdict = unless_vacuous(decide(Query(claim, source.facts), budget=budget), budget)
        if verdict.counterexample is None or _meets(machine_facts, verdict.counterexample):
            return _in_words_of(source, verdict)
    verdict = unless_vacuous(decide(Query(claim, machine_facts), budget=budget), budget)
    if verdict.status == "proved" and any(step.outcome.in_range for step in source.steps):
        verdict = replace(verdict, requires=(_NO_OVERFLOW,))
    return _in_words_of(source, verdict)


def _meets(facts: tuple[Expr, ...], point: Point) -> bool:
    return satisfies(Evaluator(*facts), OpenPoint(point, lambda _: 0))


def _in_words_of(source: Source, verdict: Verdict) -> Verdict:
    """In the notation, with its wraps written out, a claim is hard to recognise."""
    claim = verdict.query.claim
    verdict = replace(verdict, assumptions=source.facts)
    if source.reading is None:
        return verdict
    verdict = replace(verdict, statement=source.reading.text)
    if verdict.counterexample is None:
        return verdict
    point = OpenPoint(verdict.counterexample, lambda _: 0)
    for step in source.steps:
        if evaluate(when_reached(step, step.outcome.allowed), point) is False:
            return replace(verdict, details=(_fault(step),))
    sizes = {width: evaluate(width, point) for width in widths_in(claim)}
    notes = (
        *_first_wrap(source, point),
        explain(at_widths(as_truth(source.subject), sizes), point),
    )
    return replace(verdict, details=notes)


def _first_wrap(source: Source, point: Point) -> Iterator[str]:
    for step in source.steps:
        outcome = step.outcome
        reached, exact, value = Evaluator(step.reached, outcome.exact, outcome.value.expr)(point)
        if reached and exact != value:
            yield f"{step.text} wraps from {exact} to {value}"
            return


def _fault(step: Step) -> str:
    return f"{step.text} {step.outcome.fault}"


def prove_fits_c(source: Source, dtype: str, budget: int) -> Verdict:
    """That each operation's result fits `dtype` or, for OWN_TYPE, each signed one its own."""
    assert source.reading is not None
    check_nesting(source.subject, *source.facts)
    type = None if dtype == OWN_TYPE else integer_type(dtype)
    limits = [limit for step in source.steps for limit in _limits(step, type)]
    limits.append(Limit(evaluates(source.subject)))
    widths = source.open_widths(*(limit.claim for limit in limits))
    if type is None:
        statement = f"no signed operation of {source.reading.text} overflows"
    else:
        statement = f"every subexpression of {source.reading.text} fits {dtype}"
    facts = (*source.facts, *source.type_facts(widths))
    verdict = unless_vacuous(decide_limits(statement, limits, facts, budget), budget)
    return replace(verdict, assumptions=source.facts)


def _limits(step: Step, dtype: IntType | None) -> Iterator[Limit]:
    outcome = step.outcome
    if outcome.allowed is not TRUE:
        yield Limit(when_reached(step, outcome.allowed), _fault(step))
    if dtype is None:
        for in_range in outcome.in_range:
            yield Limit(when_reached(step, in_range), step.text, outcome.exact)
    else:
        for value in dict.fromkeys([outcome.exact, outcome.value.expr]):
            if not value.is_condition:
                yield Limit(when_reached(step, dtype.fits(value)), step.text, value)
