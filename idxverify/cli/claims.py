"""`idxverify prove` and `idxverify simplify`."""

import argparse

from idxverify.api import prove, simplify, to_c
from idxverify.cli.common import Result
from idxverify.formats.syntax import parse, parse_facts
from idxverify.prover import second_opinion
from idxverify.prover.overflow import prove_fits


def run_prove(arguments: argparse.Namespace) -> Result:
    return prove_claim(arguments.claim, arguments.assume, arguments)


def prove_claim(claim: str, facts: list[str], arguments: argparse.Namespace) -> Result:
    budget = arguments.budget
    if arguments.fits is not None:
        expr = parse(claim, arguments.syntax)
        known = parse_facts(facts, arguments.syntax, expr)
        verdict = prove_fits(expr, arguments.fits, known, budget=budget)
    else:
        verdict = prove(claim, facts, budget=budget, syntax=arguments.syntax)
    if arguments.z3_alone:
        verdict = second_opinion(verdict, budget=budget)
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
