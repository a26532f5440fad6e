"""`idxverify banks`."""

import argparse
from collections.abc import Container, Sequence
from dataclasses import asdict

from idxverify.banks.accesses import SharedAccess, choose_swizzle
from idxverify.cli.common import Result
from idxverify.cli.expressions import read_conditions, read_index
from idxverify.evidence.verdict import Status
from idxverify.expr import Expr, Op, conjuncts, substitute, var, within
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
    if index.op is Op.LOAD and len(index.args) == 1:  # the whole access, as in tile[i]
        index = index.args[0]
    constants = _constants(guard, extents)
    index, *guards = (substitute(x, constants) for x in (index, *guard))
    return SharedAccess(index, arguments.bytes, arguments.block, loops, guards, arguments.vector)


def _constants(facts: Sequence[Expr], indices: Container[str]) -> dict[str, Expr]:
    """From assumptions such as `PITCH == 17`."""
    equations = (x.args for fact in facts for x in conjuncts(fact) if x.op is Op.EQ)
    return {
        name.name: value
        for sides in equations
        for name, value in (sides, sides[::-1])
        if name.op is Op.VAR and name.name not in indices and value.op is Op.CONST
    }
