"""`idxverify prove`."""

import argparse

from idxverify.cli.common import Result
from idxverify.prover import prove


def run_prove(arguments: argparse.Namespace) -> Result:
    verdict = prove(arguments.claim, arguments.assume, budget=arguments.budget)
    return Result(verdict.status, str(verdict), verdict.to_dict())
