"""A condition on the sizes under which a faulty kernel is proved."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from idxverify import limits
from idxverify.evidence.search import OpenPoint
from idxverify.expr import Expr, Op, conjunction, evaluate, postorder, variables
from idxverify.formats.triton.values import pointers_in
from idxverify.ir import BLOCK_AXES
from idxverify.ir.faults import Fault
from idxverify.launches.findings import Finding
from idxverify.launches.launched import Launched
from idxverify.prover.side_conditions import conditions_on

_MOST_TRIED = 4
_MOST_CASES = 40  # past which each try would take too long
_SHARE_OF_BUDGET = 10


def with_safe_sizes(finding: Finding, launches: Sequence[Launched]) -> Finding:
    """Conditions are guessed. The first with which every launch is proved is given."""
    if not finding.faults or sum(len(launched.cases) for launched in launches) > _MOST_CASES:
        return finding
    guesses = itertools.chain(_limits(finding, launches), _side_conditions(finding, launches))
    telling = (x for x in guesses if all(_excludes(x, fault) for fault in finding.faults))
    for condition in itertools.islice(telling, _MOST_TRIED):
        if _is_enough(condition, launches):
            faults = (replace(fault, safe_when=str(condition)) for fault in finding.faults)
            return finding._replace(faults=tuple(faults))
    return finding


def _limits(finding: Finding, launches: Sequence[Launched]) -> Iterator[Expr]:
    """That the grids are not too long, and that the tensors are small enough for 32 bits."""
    kinds = {fault.kind for fault in finding.faults}
    grids = (pair for x in launches for pair in zip(x.launch.grid, BLOCK_AXES, strict=True))
    on_grids = [extent <= limits.GRID[axis] for extent, axis in grids if "grid" in kinds]
    pointers = pointers_in(tuple(x for each in launches for x in each.launch.arguments.values()))
    sizes = [pointer.buffer.shape[0] for pointer in pointers if "overflow" in kinds]
    for most in (2**31, 2**31 - 1, 2**30) if sizes else (0,):
        parts = dict.fromkeys([*on_grids, *(size <= most for size in sizes)])
        if broken := [x for x in parts if any(_excludes(x, fault) for fault in finding.faults)]:
            yield conjunction(broken)


def _side_conditions(finding: Finding, launches: Sequence[Launched]) -> Iterator[Expr]:
    budget = launches[0].budget // _SHARE_OF_BUDGET
    sizes = variables(*(x for each in launches for facts in each.cases.values() for x in facts))
    for query in finding.refuted[:1]:
        yield from conditions_on(sizes, query, budget, _MOST_TRIED)


def _excludes(condition: Expr, fault: Fault) -> bool:
    has_data = any(node.op is Op.LOAD for node in postorder(condition))
    return not has_data and not evaluate(condition, OpenPoint(fault.counterexample, lambda _: 1))


def _is_enough(condition: Expr, launches: Sequence[Launched]) -> bool:
    """It must leave something to launch, and name only sizes that each case has."""
    is_launched = False
    for launched in launches:
        quick = replace(launched, budget=launched.budget // _SHARE_OF_BUDGET)
        for facts in launched.cases.values():
            is_meaningful = set(variables(condition)) <= set(variables(*facts))
            if (proof := quick.proof([*facts, condition] if is_meaningful else facts)) is None:
                return False
            is_launched |= bool(proof)
    return is_launched
