"""The scheduler for elementwise work and data movement: one wide store for each thread."""

from collections.abc import Iterator
from functools import partial, reduce

from idxverify.arith import Scope
from idxverify.auto.common import Shortcut, bound, lanes_of, lower_with, merged
from idxverify.expr import TRUE, Expr, Op, conjunction, topological, variables
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Elementwise, Input, Leaf, Reduce
from idxverify.ir import VECTOR_BYTES, is_float
from idxverify.ir.calls import InputLayout
from idxverify.schedule import Schedule

_THREADS = 128
_CACHE_LINE_BYTES = 128


def schedule_pointwise(schedule: Schedule, may_gather: bool = True) -> Schedule:
    """Lanes that gather from a wider input would each hit other lines, so then there are fewer."""
    fusion = schedule.fusion
    floats = [x.dtype.itemsize for x in fusion.inputs if is_float(x.dtype)]
    widest = max(floats, default=1) if may_gather and not _is_flat(fusion) else 1
    scheduled = partial(schedule_output, most_lanes=VECTOR_BYTES // widest)
    return reduce(scheduled, dict.fromkeys(fusion.outputs), schedule)


def pointwise_shortcuts(fusion: Fusion, layout: InputLayout) -> Iterator[Shortcut]:
    """Where no vector crosses a row, its lanes share their divisions, and more loads are wide."""
    output = fusion.outputs[0]
    if layout == "contiguous" and _is_flat(fusion):
        return
    sizes = Scope(need.condition for need in fusion.requirements)
    conditions: dict[Expr, None] = {}
    for tensors in (fusion.tensors, (output, *fusion.inputs), (output,)):
        rows = (tensor.shape[-1] for tensor in tensors if tensor.ndim)
        whole = dict.fromkeys(row % lanes_of(output) == 0 for row in rows if row.op is not Op.CONST)
        conditions[conjunction(part for part in whole if not sizes.holds(part))] = None
    for number, when in enumerate(conditions):
        scheduler = partial(schedule_pointwise, may_gather=number > 0)
        if when is not TRUE or layout != "contiguous":  # where the general variant is the same
            yield Shortcut(when, partial(lower_with, scheduler, fusion))


def _is_flat(fusion: Fusion) -> bool:
    shapes = {tuple(map(id, tensor.shape)) for tensor in fusion.tensors if tensor.ndim}
    operations = (tensor.operation for tensor in fusion.tensors)
    return len(shapes) == 1 and all(isinstance(each, Leaf | Elementwise) for each in operations)


def schedule_output(schedule: Schedule, output: Tensor, most_lanes: int = VECTOR_BYTES) -> Schedule:
    if not output.ndim:
        return schedule
    schedule = schedule.reorder(output, _order_for_reuse(schedule, output))
    schedule = merged(schedule, output, 0, output.ndim)
    lanes = min(lanes_of(output), most_lanes)
    schedule = schedule.split(output, 0, lanes).split(output, 0, _THREADS)
    if (steps := lanes_of(output) // lanes) > 1:
        kinds = ("blockIdx.x", "unswitch", "threadIdx.x", "vectorize")
        return bound(schedule.split(output, 0, steps), output, kinds)
    return bound(schedule, output, ("blockIdx.x", "threadIdx.x", "vectorize"))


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
        if tensor in first_read and not isinstance(tensor.operation, Reduce):
            for read in tensor.operation.reads(first_read[tensor], tensor.shape):
                first_read.setdefault(read.tensor, read.index)
    return [variables(*at) for t, at in first_read.items() if isinstance(t.operation, Input)]
