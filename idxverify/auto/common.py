"""What the automatic schedulers share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from idxverify.expr import Conditions, Expr, topological
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Leaf
from idxverify.fusion.tensor import is_unnamed
from idxverify.ir import VECTOR_BYTES, Program
from idxverify.ir.calls import InputLayout
from idxverify.lower import lower_schedule
from idxverify.lower.joining import with_launches_joined
from idxverify.schedule import Schedule


class Shortcut(NamedTuple):
    """How to lower a fusion whose sizes meet a condition, given that condition's parts."""

    when: Expr
    lower: Callable[[Conditions, InputLayout], Program]


def lower_with(
    scheduler: Callable[[Schedule], Schedule],
    fusion: Fusion,
    assume: Conditions,
    layout: InputLayout,
) -> Program:
    schedule = scheduler(Schedule(fusion, assume))
    return with_launches_joined(lower_schedule(schedule, layout))


def lanes_of(*tensors: Tensor) -> int:
    """How many elements of the narrowest type make a widest access."""
    return VECTOR_BYTES // min(tensor.dtype.itemsize for tensor in tensors)


def merged(schedule: Schedule, tensor: Tensor, start: int, count: int) -> Schedule:
    for _ in range(count - 1):
        schedule = schedule.merge(tensor, start, start + 1)
    return schedule


def bound(schedule: Schedule, tensor: Tensor, kinds: Sequence[str], start: int = 0) -> Schedule:
    """With its loops from `start` on bound to these. One iteration is left serial."""
    for position, kind in enumerate(kinds, start):
        if kind != "vectorize" or int(schedule.domain(tensor).loop[position].extent) > 1:
            schedule = schedule.parallelize(tensor, position, kind)
    return schedule


def in_rounds(totals: Sequence[Tensor]) -> list[list[Tensor]]:
    """Each needs only those of the rounds before its own."""
    round_of: dict[Tensor, int] = {}
    for total in totals:
        needed = topological(total.operation.operands, lambda x: x.operation.operands)
        round_of[total] = max((round_of[x] + 1 for x in needed if x in round_of), default=0)
    return [[x for x in totals if round_of[x] == k] for k in sorted(set(round_of.values()))]


def recomputing_all_but(schedule: Schedule, kept: Sequence[Tensor]) -> Schedule:
    spared = {*kept, *schedule.fusion.outputs}
    others = (t for t in schedule.fusion.tensors if t not in spared and not is_unnamed(t))
    return schedule.recompute(*(t for t in others if not isinstance(t.operation, Leaf)))
