"""`idxverify banks`."""

import argparse
from dataclasses import asdict

from idxverify.banks.accesses import SharedAccess, choose_swizzle
from idxverify.cli.common import Result
from idxverify.cli.expressions import read_conditions, read_index
from idxverify.evidence.verdict import Status
from idxverify.expr import var, within
from idxverify.ir import THREAD_AXES


def run_banks(arguments: argparse.Namespace) -> Result:
    accesses = [_access(text, arguments) for text in arguments.index]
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


def _access(text: str, arguments: argparse.Namespace) -> SharedAccess:
    loops, texts = dict(arguments.loop), [*arguments.guard, *arguments.assume]
    extents = loops | dict(zip(THREAD_AXES, [*arguments.block, 1, 1], strict=False))
    ranges = [within(var(name), extent) for name, extent in extents.items()]
    guard = read_conditions(texts, arguments, ranges).exprs
    index = read_index(text, arguments, [*ranges, *guard])
    return SharedAccess(index, arguments.bytes, arguments.block, loops, guard, arguments.vector)
