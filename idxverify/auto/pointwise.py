"""The scheduler for elementwise work and data movement: one wide store for each thread."""

from idxverify.expr import Expr, Op, topological, variables
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Input
from idxverify.ir import VECTOR_BYTES
from idxverify.schedule import Schedule

_THREADS = 128
_CACHE_LINE_BYTES = 128


def schedule_pointwise(schedule: Schedule, output: Tensor) -> Schedule:
    if not output.ndim:
        return schedule
    schedule = schedule.reorder(output, _order_for_reuse(schedule, output))
    for _ in range(output.ndim - 1):
        schedule = schedule.merge(output, 0, 1)
    schedule = schedule.split(output, 0, VECTOR_BYTES // output.dtype.itemsize)
    schedule = schedule.split(output, 0, _THREADS)
    for position, kind in enumerate(("blockIdx.x", "threadIdx.x", "vectorize")):
        schedule = schedule.parallelize(output, position, kind)
    return schedule


def _order_for_reuse(schedule: Schedule, output: Tensor) -> list[int]:
    """Put an axis along which an input repeats next to the rows, so that its reads hit in L1.

    That scatters the rows of the output, which costs nothing only if each is whole cache lines.
    """
    order, row = list(range(output.ndim)), output.shape[-1]
    if row.op is not Op.CONST or row.value * output.dtype.itemsize % _CACHE_LINE_BYTES:
        return order
    axes = schedule.domain(output).logical
    for used in _axes_of_each_input(output, tuple(axis.index for axis in axes)):
        repeats = [k for k in order[:-1] if axes[k].name not in used and axes[k].extent.value != 1]
        if repeats and axes[-1].name in used:
            return [*(k for k in order[:-1] if k != repeats[-1]), repeats[-1], order[-1]]
    return order


def _axes_of_each_input(output: Tensor, index: tuple[Expr, ...]) -> list[list[str]]:
    """The variables of one read of each input."""
    first_read = {output: index}
    for tensor in reversed(topological([output], lambda tensor: tensor.operation.operands)):
        for read in tensor.operation.reads(first_read[tensor], tensor.shape):
            first_read.setdefault(read.tensor, read.index)
    return [variables(*at) for t, at in first_read.items() if isinstance(t.operation, Input)]
