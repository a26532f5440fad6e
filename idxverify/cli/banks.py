"""`idxverify banks`."""

import argparse
from dataclasses import asdict

from idxverify.analysis.banks import SharedAccess, choose_swizzle
from idxverify.cli.common import Result
from idxverify.evidence.verdict import Status
from idxverify.formats.syntax import parse, parse_conditions


def run_banks(arguments: argparse.Namespace) -> Result:
    syntax, loops = arguments.syntax, dict(arguments.loop)
    guard = parse_conditions([*arguments.guard, *arguments.assume], syntax)
    accesses = [
        SharedAccess(
            parse(text, syntax), arguments.bytes, arguments.block, loops, guard, arguments.vector
        )
        for text in arguments.index
    ]
    conflicts = [access.conflict() for access in accesses]
    status: Status = "refuted" if any(conflict.ways > 1 for conflict in conflicts) else "proved"
    lines = [
        f"{text}: {conflict}" for text, conflict in zip(arguments.index, conflicts, strict=True)
    ]
    data = {"status": status, "accesses": list(map(asdict, conflicts))}
    if arguments.tile is None:
        return Result(status, "\n".join(lines), data)
    choice = choose_swizzle(arguments.tile, accesses)
    return Result(status, "\n".join([*lines, str(choice)]), data | {"choice": asdict(choice)})
