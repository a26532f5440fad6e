"""The scheduler for elementwise work and data movement: one wide store for each thread."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

from idxverify.arith import Scope
from idxverify.auto.common import Shortcut, bound, lanes_of, lower_with, merged
from idxverify.expr import TRUE, Expr, Op, conjunction, topological, variables
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Elementwise, Input, Leaf, Reduce
from idxverify.ir import VECTOR_BYTES, is_float
from idxverify.ir.calls import InputLayout
from idxverify.schedule import Schedule, setup_of

_THREADS = 128
_CACHE_LINE_BYTES = 128


def schedule_pointwise(schedule: Schedule) -> Schedule:
    """Lanes that gather from a wider input would each hit other lines, so then there are fewer."""
    fusion, widest = schedule.fusion, 1
    sizes = Scope(need.condition for need in setup_of(schedule).requirements)
    if not _is_flat(fusion) and not sizes.holds(_no_vector_crosses(fusion, fusion.tensors)):
        rows = {id(output.shape[-1]) for output in fusion.outputs if output.ndim}
        along = (x for x in fusion.inputs if x.ndim and id(x.shape[-1]) in rows)
        widest = max((x.dtype.itemsize for x in along if is_float(x.dtype)), default=1)
    scheduled = partial(schedule_output, most_lanes=VECTOR_BYTES // widest)
    return reduce(scheduled, dict.fromkeys(fusion.outputs), schedule)


def pointwise_shortcuts(fusion: Fusion, layout: InputLayout) -> Iterator[Shortcut]:
    """Where no vector crosses a row, its lanes share their divisions, and more loads are wide."""
    output = fusion.outputs[0]
    if layout == "contiguous" and _is_flat(fusion):
        return
    groups = fusion.tensors, (output, *fusion.inputs), (output,)
    for when in dict.fromkeys(_no_vector_crosses(fusion, tensors) for tensors in groups):
        if when is not TRUE or layout != "contiguous":  # where the general variant is the same
            yield Shortcut(when, partial(lower_with, schedule_pointwise, fusion))


def _no_vector_crosses(fusion: Fusion, tensors: Sequence[Tensor]) -> Expr:
    """The condition for that on their rows, less what is known."""
    sizes, lanes = Scope(x.condition for x in fusion.requirements), lanes_of(fusion.outputs[0])
    rows = (tensor.shape[-1] for tensor in tensors if tensor.ndim)
    whole = dict.fromkeys(row % lanes == 0 for row in rows if row.op is not Op.CONST)
    return conjunction(part for part in whole if not sizes.holds(part))


def _is_flat(fusion: Fusion) -> bool:
    shapes = {tuple(map(id, tensor.shape)) for tensor in fusion.tensors if tensor.ndim}
    operations = (tensor.operation for tensor in fusion.tensors)
    return len(shapes) == 1 and all(isinstance(each, Leaf | Elementwise) for each in operations)


def schedule_output(schedule: Schedule, output: Tensor, most_lanes: int = VECTOR_BYTES) -> Schedule:
    if not output.ndim:
        return schedule
    schedule = schedule.reorder(output, _order_for_reuse(schedule, output))
    schedule = merged(schedule, output, 0, output.ndim)
    # Outputs of one shape get one grid, and so one launch and one read of what they share.
    alike = (y for y in schedule.fusion.outputs if [*map(id, y.shape)] == [*map(id, output.shape)])
    each_thread = min(map(lanes_of, (output, *alike)))
    lanes = min(each_thread, most_lanes)
    schedule = schedule.split(output, 0, lanes).split(output, 0, _THREADS)
    if (steps := each_thread // lanes) > 1:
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
