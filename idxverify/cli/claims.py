"""`idxverify prove` and `idxverify simplify`."""

import argparse

from idxverify.api import prove, prove_fits, simplify
from idxverify.cli.common import Result
from idxverify.formats.c.rewriting import simplify_c, write_c
from idxverify.formats.c.source import Source
from idxverify.formats.c.types import widths_in
from idxverify.prover import second_opinion
from idxverify.prover.audit import audit


def run_prove(arguments: argparse.Namespace) -> Result:
    return prove_claim(arguments.claim, arguments.assume, arguments)


def prove_claim(claim: str, facts: list[str], arguments: argparse.Namespace) -> Result:
    budget = arguments.budget
    if arguments.fits is not None:
        verdict = prove_fits(claim, arguments.fits, facts, budget=budget, syntax=arguments.syntax)
    else:
        verdict = prove(claim, facts, budget=budget, syntax=arguments.syntax)
    if arguments.z3_alone:
        verdict = second_opinion(verdict, budget=budget)
    if arguments.audit:
        verdict = audit(verdict, budget=budget)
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
