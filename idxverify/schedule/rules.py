"""What each tensor's loops must obey, whatever step led to them."""

import math
from collections.abc import Iterator

from idxverify import limits
from idxverify.domain import AnySwizzle, Axis, Domain, Merge, Resize, Split, Swizzle
from idxverify.errors import ScheduleError
from idxverify.expr import Op
from idxverify.fusion import Tensor
from idxverify.ir import THREAD_AXES
from idxverify.schedule.setup import Setup

_WIDEST_VECTOR = 64


def check_tensor(setup: Setup, tensor: Tensor) -> None:
    for rule in (
        _binding_faults,
        _reduction_faults,
        _slice_faults,
        _swizzle_faults,
        _memory_faults,
    ):
        if (fault := next(rule(setup, tensor), None)) is not None:
            raise ScheduleError(f"In {tensor}: {fault}")


def extent_fault(axis: Axis, kind: str) -> str:
    extent = axis.extent
    if kind in ("unroll", "vectorize") and extent.op is not Op.CONST:
        return f"cannot {kind} {axis}: its extent is not a constant. Split it first."
    if kind == "vectorize" and (extent.value.bit_count() != 1 or extent.value > _WIDEST_VECTOR):
        return f"cannot vectorize {axis}: a width is a power of two up to {_WIDEST_VECTOR}."
    return ""


def _binding_faults(setup: Setup, tensor: Tensor) -> Iterator[str]:
    taken: dict[str, Axis] = {}
    for axis in setup.domains[tensor].loop:
        kind = setup.binding(axis)
        yield from filter(None, [extent_fault(axis, kind)])
        if taken.setdefault(kind, axis) is not axis and kind not in ("serial", "unroll"):
            yield f"cannot bind {axis} to {kind}: {taken[kind]} already is. Merge the two."
    block = [axis for kind, axis in taken.items() if kind in THREAD_AXES]
    threads = math.prod(axis.extent.value for axis in block if axis.extent.op is Op.CONST)
    if threads > limits.THREADS:
        yield f"a block of {threads} threads, {block}, is past {limits.THREADS}. Split it further."


def _reduction_faults(setup: Setup, tensor: Tensor) -> Iterator[str]:
    kinds = setup.kinds(tensor)
    for step in setup.domains[tensor].transforms:
        if len({kinds[axis] == "reduction" for axis in step.near}) > 1:
            yield f"only one of {list(step.near)} is reduced. Merge reduced axes with their like."


def _slice_faults(setup: Setup, tensor: Tensor) -> Iterator[str]:
    steps = setup.domains[tensor].transforms if setup.stored.get(tensor) == "global" else ()
    for step in (step for step in steps if isinstance(step, Resize) and not step.only_pads):
        yield f"its loops take only a slice of {step.near[0]}. Store it in global memory first."


def _memory_faults(setup: Setup, tensor: Tensor) -> Iterator[str]:
    if tensor in setup.circular and setup.stored[tensor] != "shared":
        yield f"a circular buffer lies in shared memory, not in {setup.stored[tensor]}."
    if tensor in setup.chip_allocations and tensor in setup.data_swizzles:
        yield "a data swizzle and an allocation each lay out its tile. Pick one."
    if tensor in (setup.chip_allocations if setup.is_put_in_global(tensor) else setup.spacings):
        yield "it is allocated in another kind of memory. Store it first, and then allocate."


def _swizzle_faults(setup: Setup, tensor: Tensor) -> Iterator[str]:
    domain, kinds = setup.domains[tensor], setup.kinds(tensor)
    swizzles = [step for step in domain.transforms if isinstance(step, AnySwizzle)]
    for axis in (axis for step in swizzles for axis in step.far if axis not in domain.loop):
        yield f"{axis} comes from a loop swizzle, so it must be a final loop axis. Swizzle last."
    if (layout := setup.data_swizzles.get(tensor)) is not None:
        if setup.is_put_in_global(tensor) or setup.is_plain_input(tensor):
            yield 'a data swizzle cannot change a global tensor\'s layout. Store it in "shared".'
        swizzles += [layout] if isinstance(layout, AnySwizzle) else []
    vectors = [axis for axis in domain.loop if setup.binding(axis) == "vectorize"]
    contiguous = {source for axis in vectors for source in _inner_ancestors(axis, domain)}
    for step in swizzles:
        for axis in (axis for axis in step.inputs if kinds[axis] != "iteration"):
            yield f"cannot swizzle {axis}, which is a {kinds[axis]} axis."
        for axis in contiguous & {*step.inputs, *step.outputs} if isinstance(step, Swizzle) else ():
            yield f"{axis} is both swizzled and vectorized. Split the vector off, then swizzle."


def _inner_ancestors(axis: Axis, domain: Domain) -> set[Axis]:
    found = {axis}
    for step in reversed(domain.transforms):
        if isinstance(step, Split | Merge) and step.far[-1] in found:
            found.add(step.near[-1])
    return found
