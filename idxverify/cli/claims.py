"""`idxverify prove` and `idxverify simplify`."""

import argparse

from idxverify.api import prove, prove_fits, simplify
from idxverify.cli.common import Result
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Point, postorder
from idxverify.formats.c.rewriting import simplify_c, write_c
from idxverify.formats.c.source import Source
from idxverify.formats.c.types import widths_in
from idxverify.prover import second_opinion
from idxverify.prover.audit import audit
from idxverify.prover.side_conditions import find_side_conditions

# A suggestion is not worth a wait.
_SUGGESTION_BUDGET, _SUGGESTION_ATTEMPTS, _SUGGESTION_NODES = 20_000, 12, 300


def run_prove(arguments: argparse.Namespace) -> Result:
    verdict = _decide(arguments.claim, arguments.assume, arguments)
    special = arguments.fits or arguments.smtlib or arguments.z3_alone or arguments.syntax == "c"
    if special or verdict.counterexample is None or verdict.array_facts:
        return _result(verdict, arguments)
    condition = _suggestion(verdict.query, verdict.counterexample, arguments.budget)
    text = f"{verdict}\n  it holds if {condition}" if condition else str(verdict)
    return Result(verdict.status, text, verdict.to_dict() | {"side_condition": condition})


def _suggestion(query: Query, counterexample: Point, budget: int) -> str | None:
    if len(postorder(query.claim, *query.assumptions)) > _SUGGESTION_NODES:
        return None
    budget = min(budget, _SUGGESTION_BUDGET)
    try:
        found = find_side_conditions(query, counterexample, budget, _SUGGESTION_ATTEMPTS)
    except InputError:  # a guess went past a limit on sizes, and the refutation stands
        return None
    return str(found[0]) if found else None


def prove_claim(claim: str, facts: list[str], arguments: argparse.Namespace) -> Result:
    return _result(_decide(claim, facts, arguments), arguments)


def _decide(claim: str, facts: list[str], arguments: argparse.Namespace) -> Verdict:
    budget = arguments.budget
    if arguments.fits is not None:
        verdict = prove_fits(claim, arguments.fits, facts, budget=budget, syntax=arguments.syntax)
    else:
        verdict = prove(claim, facts, budget=budget, syntax=arguments.syntax)
    if arguments.z3_alone:
        verdict = second_opinion(verdict, budget=budget)
    if arguments.audit:
        verdict = audit(verdict, budget=budget)
    return verdict


def _result(verdict: Verdict, arguments: argparse.Namespace) -> Result:
    if arguments.smtlib:
        script = verdict.to_smtlib()
        return Result(verdict.status, script, verdict.to_dict() | {"smtlib": script})
    return Result.of(verdict)


def run_simplify(arguments: argparse.Namespace) -> Result:
    if arguments.syntax == "c":
        text = _simplified_c(Source(arguments.expression, arguments.assume))
    else:
        text = str(simplify(arguments.expression, arguments.assume))
    return Result("proved", text, {"status": "proved", "result": text})


def _simplified_c(source: Source) -> str:
    """Where no one form suits both int and int64_t, the text is simplest as it stands."""
    simpler = simplify_c(source)
    return (
        source.reading.text if source.reading and widths_in(simpler) else write_c(source, simpler)
    )
