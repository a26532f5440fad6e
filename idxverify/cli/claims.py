"""`idxverify prove` and `idxverify simplify`."""

import argparse

from idxverify.api import simplify
from idxverify.cli.common import Result
from idxverify.prover import prove, second_opinion
from idxverify.prover.overflow import prove_fits


def run_prove(arguments: argparse.Namespace) -> Result:
    claim, facts, budget = arguments.claim, arguments.assume, arguments.budget
    if arguments.fits is not None:
        verdict = prove_fits(claim, arguments.fits, facts, budget=budget)
    else:
        verdict = prove(claim, facts, budget=budget)
    if arguments.z3_alone:
        verdict = second_opinion(verdict, budget=budget)
    if arguments.smtlib:
        return Result(
            verdict.status, verdict.to_smtlib(), verdict.to_dict() | {"smtlib": verdict.to_smtlib()}
        )
    return Result(verdict.status, str(verdict), verdict.to_dict())


def run_simplify(arguments: argparse.Namespace) -> Result:
    text = str(simplify(arguments.expression, arguments.assume))
    return Result("proved", text, {"status": "proved", "result": text})
