"""`idxverify prove` and `idxverify simplify`."""

import argparse

from idxverify.api import prove, prove_fits, simplify, to_c
from idxverify.cli.common import Result
from idxverify.formats.syntax import parse_facts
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
    syntax = arguments.syntax
    simpler = simplify(arguments.expression, arguments.assume, syntax=syntax)
    facts = parse_facts(arguments.assume, syntax, simpler)
    text = to_c(simpler, facts) if syntax == "c" else str(simpler)
    return Result("proved", text, {"status": "proved", "result": text})
