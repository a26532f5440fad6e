"""What the automatic schedulers share."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.errors import InputError
from idxverify.expr import Conditions, Expr, Op, product
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Leaf, Reduce
from idxverify.fusion.tensor import behind, function_of, is_unnamed
from idxverify.ir import VECTOR_BYTES, Program
from idxverify.ir.calls import InputLayout
from idxverify.ir.functions import FLOAT_FUNCTIONS
from idxverify.prover import find_example
from idxverify.schedule import Schedule, setup_of
from idxverify.sharing import shared

_COSTLY = {
    *FLOAT_FUNCTIONS,
    "divide",
    "near_divide",
    "logistic_divide",
    "corrected_quotient",
    "power",
    "floor_divide",
    "remainder",
}


class Shortcut(NamedTuple):
    """How to lower a fusion whose sizes meet a condition, given that condition's parts."""

    when: Expr
    lower: Callable[[Conditions, InputLayout], Program]


def sizes_of(owner: Fusion | Schedule) -> Scope:
    needs = owner.requirements if isinstance(owner, Fusion) else setup_of(owner).requirements
    return shared(Scope, tuple(need.condition for need in needs))


def reductions_of(fusion: Fusion) -> list[Tensor]:
    return [tensor for tensor in fusion.tensors if isinstance(tensor.operation, Reduce)]


def needing(fusion: Fusion, tensors: Iterable[Tensor]) -> set[Tensor]:
    """These and all that are made of them."""
    found = set(tensors)
    for tensor in fusion.tensors:
        if not found.isdisjoint(tensor.operation.operands):
            found.add(tensor)
    return found


def is_costly(tensor: Tensor) -> bool:
    return function_of(tensor) in _COSTLY


def multiples(sizes: Scope, lengths: Iterable[Expr], lanes: int) -> list[Expr]:
    """That the lanes divide each length, less what is known or cannot be helped."""
    whole = dict.fromkeys(length % lanes == 0 for length in lengths if length.op is not Op.CONST)
    return [part for part in whole if not sizes.holds(part)]


def possible_multiples(sizes: Scope, lengths: Iterable[Expr], lanes: int) -> list[Expr]:
    """The same, or nothing if no sizes meet it, as when a slice drops one element."""
    try:
        if whole := multiples(sizes, lengths, lanes):
            find_example([*sizes.conditions, *whole])
    except InputError:
        return []
    return whole


def lanes_of(*tensors: Tensor) -> int:
    """How many elements of the narrowest type make a widest access."""
    return VECTOR_BYTES // min(tensor.dtype.itemsize for tensor in tensors)


def merged(schedule: Schedule, tensor: Tensor, start: int, count: int) -> Schedule:
    for _ in range(count - 1):
        schedule = schedule.merge(tensor, start, start + 1)
    return schedule


def in_vectors(
    schedule: Schedule,
    tensor: Tensor,
    start: int,
    count: int,
    lanes: int,
    *,
    is_padded: bool = False,
) -> Schedule:
    """These loops as [vectors, lanes].

    If some of the last together are assumed to be a multiple of the width, their lanes are split
    off first. Nothing else shows the prover that a vector's lanes share the other coordinates.
    It sees that of the last axis alone, but in a padded row each lane would still divide.
    """
    assumed = {need.condition for need in setup_of(schedule).requirements}
    domain = schedule.domain(tensor)
    loops = domain.loop[start : start + count]
    runs = range(1 if is_padded or loops[-1] not in domain.logical else 2, count)
    lengths = {run: product(axis.extent for axis in loops[-run:]) for run in runs}
    run = next((run for run, length in lengths.items() if (length % lanes == 0) in assumed), count)
    inner = start + count - run
    schedule = merged(schedule, tensor, inner, run).split(tensor, inner, lanes)
    return merged(schedule, tensor, start, count - run + 1)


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
        needed = behind(total.operation.operands)
        round_of[total] = max((round_of[x] + 1 for x in needed if x in round_of), default=0)
    return [[x for x in totals if round_of[x] == k] for k in sorted(set(round_of.values()))]


def recomputing_all_but(schedule: Schedule, kept: Sequence[Tensor]) -> Schedule:
    spared = {*kept, *schedule.fusion.outputs}
    others = (t for t in schedule.fusion.tensors if t not in spared and not is_unnamed(t))
    return schedule.recompute(*(t for t in others if not isinstance(t.operation, Leaf)))
