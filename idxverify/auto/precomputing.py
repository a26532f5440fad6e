"""Costly results that many elements share, such as a channel's scale, get a launch of their own."""

from collections.abc import Sequence

from idxverify.auto.common import is_costly
from idxverify.auto.restating import Twins
from idxverify.expr import Conditions, topological
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Broadcast, Elementwise, Reduce
from idxverify.fusion.tensor import long_axes
from idxverify.lower.nest import Contents
from idxverify.schedule import Schedule


def shared_and_costly(fusion: Fusion) -> list[Tensor]:
    """Those that are broadcast along an axis. A single number costs a thread little enough."""
    costly: set[Tensor] = set()
    found: set[Tensor] = set()
    for tensor in fusion.tensors:
        operands = costly.intersection(tensor.operation.operands)
        if isinstance(tensor.operation, Elementwise | Broadcast):
            found.update(x for x in operands if 0 < long_axes(x.shape) < long_axes(tensor.shape))
        if is_costly(tensor) or (operands - found and not isinstance(tensor.operation, Reduce)):
            costly.add(tensor)
    # One that only another needs is computed in that one's launch.
    outermost = topological(fusion.outputs, lambda x: () if x in found else x.operation.operands)
    return [tensor for tensor in outermost if tensor in found]


def precomputing(
    fusion: Fusion, tensors: Sequence[Tensor], assume: Conditions
) -> tuple[Schedule, Contents | None, list[Tensor]]:
    """A schedule of the fusion's twin that keeps these in global memory, and their twins."""
    if not tensors:
        return Schedule(fusion, assume), None, []
    twins = Twins(fusion)
    twin_of = twins.all_rebuilt({})
    schedule = Schedule(twins.fusion([twin_of[output] for output in fusion.outputs]), assume)
    stored = [twin_of[tensor] for tensor in tensors if tensor not in set(fusion.outputs)]
    for twin in stored:
        schedule = schedule.store(twin, "global")
    return schedule, twins.contents(), stored
