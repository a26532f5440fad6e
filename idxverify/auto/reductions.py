"""The scheduler for any fusion with reductions: a launch for each, along rows or columns."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.auto.common import Shortcut, bound, in_rounds, lanes_of, merged
from idxverify.auto.pointwise import schedule_output
from idxverify.expr import Conditions, Expr, Op, conjunction, fold, product
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Elementwise, Reduce, is_unit
from idxverify.fusion.tensor import loop_shape
from idxverify.ir import Program
from idxverify.ir.calls import InputLayout
from idxverify.lower import lower_schedule
from idxverify.lower.joining import with_launches_joined
from idxverify.schedule import Schedule, setup_of


class Tiling(NamedTuple):
    """A block has `across` threads along the reduction and `beside` along the kept axes."""

    across: int
    beside: int
    unroll: int  # loads that a thread has in flight
    lanes: int = 1
    steps: int = 0  # if not 0, a block takes this many unrolled steps, and leaves a partial total


# By the most loads in a row.
_WIDE_ROWS = {
    2: Tiling(1, 128, 1),
    8: Tiling(4, 32, 1),
    32: Tiling(16, 8, 1),
    256: Tiling(32, 4, 2),
}
_NARROW_ROWS = {16: Tiling(1, 128, 4), 128: Tiling(8, 16, 4), 512: Tiling(32, 4, 4)}
_ANY_ROWS, _ROW_IN_PARTS = Tiling(256, 1, 4), Tiling(256, 1, 4, steps=2)
_FEW_ROWS, _LONG_ROW = 256, 16384

_ANY_COLUMNS, _SHORT_COLUMNS = Tiling(8, 32, 4), Tiling(1, 128, 4)
_COLUMNS_IN_PARTS = Tiling(8, 64, 16, steps=4)
_WIDE_COLUMNS_IN_PARTS, _FEW_COLUMNS_IN_PARTS = Tiling(8, 32, 8, steps=8), Tiling(32, 8, 8, steps=8)
_FEW_COLUMNS, _SHORT_COLUMN = 64, 256

_WINDOWS, _LARGEST_WINDOW = Tiling(1, 128, 4, lanes=2), 16


def reductions_of(fusion: Fusion) -> list[Tensor]:
    return [tensor for tensor in fusion.tensors if isinstance(tensor.operation, Reduce)]


def _axes(tensor: Tensor) -> tuple[list[int], list[int]]:
    """The kept and the reduced."""
    assert isinstance(tensor.operation, Reduce)
    reduced = list(tensor.operation.axes)
    return [k for k in range(len(loop_shape(tensor))) if k not in reduced], reduced


def _is_a_window(tensor: Tensor) -> bool:
    """A few elements over several axes, as in pooling. A thread takes whole windows."""
    length = fold(_count_and_length(tensor)[1])
    is_small = length.op is Op.CONST and length.value <= _LARGEST_WINDOW
    return is_small and all(len(axes) > 1 for axes in _axes(tensor))


def _along_rows(tensor: Tensor) -> bool:
    kept, reduced = _axes(tensor)
    return not _is_a_window(tensor) and all(
        is_unit(loop_shape(tensor)[k]) for k in kept if k > reduced[-1]
    )


def schedule_separately(schedule: Schedule, first: Tiling | None = None) -> Schedule:
    """A launch for each reduction and each output. This suits any fusion."""
    fusion, reductions = schedule.fusion, reductions_of(schedule.fusion)
    for tensor in reductions:
        along_rows = _along_rows(tensor)
        if first is not None and _are_alike(tensor, reductions[0]):
            tiling = first
        elif first is not None and not along_rows:
            tiling = _columns_in_parts(schedule, tensor)
        else:
            tiling = _ANY_ROWS if along_rows else _ANY_COLUMNS
        schedule = (_by_rows if along_rows else _by_columns)(
            schedule, tensor, *_axes(tensor), tiling
        )
    outputs = [x for x in dict.fromkeys(fusion.outputs) if not isinstance(x.operation, Reduce)]
    if first is None or first.across > 1 or not _ends_in_place(fusion):
        return reduce(schedule_output, outputs, schedule)
    # A thread has whole totals, so it finishes them too.
    for tensor in reductions:
        schedule = schedule.store(tensor, "registers")
    for output in outputs:
        schedule = merged(schedule, output, 0, output.ndim).split(output, 0, first.lanes)
        kinds = "blockIdx.x", "threadIdx.x", "vectorize"
        schedule = bound(schedule.split(output, 0, first.beside), output, kinds)
    return schedule


def _ends_in_place(fusion: Fusion) -> bool:
    """Whether the reductions are alike, down columns, and only elementwise work follows them."""
    reductions = reductions_of(fusion)
    first, later = reductions[0], set(reductions)
    for tensor in fusion.tensors:
        if not later.isdisjoint(tensor.operation.operands):
            has_its_shape = list(map(id, tensor.shape)) == list(map(id, first.shape))
            if not (isinstance(tensor.operation, Elementwise) and has_its_shape):
                return False
            later.add(tensor)
    are_alike = all(_are_alike(tensor, first) for tensor in reductions)
    return are_alike and not _along_rows(first) and set(fusion.outputs) <= later - set(reductions)


def _lower_separately(
    fusion: Fusion, first: Tiling, assume: Conditions, layout: InputLayout
) -> Program:
    """Reductions in parts that are alike share a launch, and so their reads."""
    schedule, reductions = (
        schedule_separately(Schedule(fusion, assume), first),
        reductions_of(fusion),
    )
    are_alike = all(_are_alike(tensor, reductions[0]) for tensor in reductions)
    together = (
        in_rounds(reductions)
        if first.steps and are_alike and len(set(fusion.outputs)) == len(fusion.outputs)
        else []
    )
    return with_launches_joined(lower_schedule(schedule, layout, together=together))


def _are_alike(a: Tensor, b: Tensor) -> bool:
    return _axes(a) == _axes(b) and list(map(id, loop_shape(a))) == list(map(id, loop_shape(b)))


def _columns_in_parts(schedule: Schedule, tensor: Tensor) -> Tiling:
    sizes = Scope(need.condition for need in setup_of(schedule).requirements)
    columns = product(loop_shape(tensor)[k] for k in _axes(tensor)[0])
    return _FEW_COLUMNS_IN_PARTS if sizes.holds(columns <= 2 * _FEW_COLUMNS) else _COLUMNS_IN_PARTS


def reduction_shortcuts(fusion: Fusion) -> Iterator[Shortcut]:
    """The conditions are on the first reduction, which as a rule reads the most."""
    first = reductions_of(fusion)[0]
    count, length = _count_and_length(first)
    lanes = lanes_of(*fusion.inputs, *fusion.outputs)
    if _is_a_window(first):
        yield _shortcut(fusion, _WINDOWS, 1)
        return
    if not _along_rows(first):
        yield _shortcut(fusion, _SHORT_COLUMNS, lanes, length <= _SHORT_COLUMN)
        yield _shortcut(
            fusion, _SHORT_COLUMNS._replace(lanes=lanes // 2), 1, length <= _SHORT_COLUMN
        )
        yield _shortcut(fusion, _WIDE_COLUMNS_IN_PARTS, lanes, count >= _FEW_COLUMNS * lanes)
        yield _shortcut(fusion, _COLUMNS_IN_PARTS, 1, count >= _FEW_COLUMNS)
        yield _shortcut(fusion, _FEW_COLUMNS_IN_PARTS, 1)
        return
    # A block's part of a row is still in its cache for a second reduction.
    are_few = [count < _FEW_ROWS] if len(in_rounds(reductions_of(fusion))[0]) == 1 else []
    for width, tilings in ((lanes, _WIDE_ROWS), (1, _NARROW_ROWS)):
        for most, tiling in tilings.items():
            yield _shortcut(fusion, tiling, width, length <= most * width)
        yield _shortcut(fusion, _ROW_IN_PARTS, width, *are_few, length > _LONG_ROW)
        yield _shortcut(fusion, _ANY_ROWS, width)


def _count_and_length(tensor: Tensor) -> tuple[Expr, Expr]:
    count, length = (product(loop_shape(tensor)[k] for k in axes) for axes in _axes(tensor))
    return count, length


def _shortcut(fusion: Fusion, tiling: Tiling, lanes: int, *when: Expr) -> Shortcut:
    """With more lanes than the tiling has, no vector may cross a run of the last axes."""
    first = reductions_of(fusion)[0]
    shape, reduced = loop_shape(first), _axes(first)[1]
    axes = [k for k, extent in enumerate(shape) if not is_unit(extent)] or [0]
    alike = [k for k in axes if (k in reduced) == (axes[-1] in reduced)]
    # Where other axes come between, the proof needs that the last alone is a multiple.
    run = alike if alike == axes[-len(alike) :] else axes[-1:]
    whole = [product(shape[k] for k in run) % lanes == 0] if lanes > tiling.lanes else []
    steps = min(tiling.unroll, fold(_count_and_length(first)[1]).value or tiling.unroll)
    tiling = tiling._replace(lanes=max(lanes, tiling.lanes), unroll=steps)
    return Shortcut(conjunction([*whole, *when]), partial(_lower_separately, fusion, tiling))


def _by_rows(
    schedule: Schedule, tensor: Tensor, rows: list[int], along: list[int], tiling: Tiling
) -> Schedule:
    schedule = schedule.reorder(tensor, [*rows, *along])
    kinds = ["blockIdx.x", "threadIdx.y"] if rows else []
    if rows:
        schedule = merged(schedule, tensor, 0, len(rows)).split(tensor, 0, tiling.beside)
    if not all(is_unit(loop_shape(tensor)[k]) for k in along):
        # From the inside out, so that axes that are neighbours in memory make one run.
        at = len(kinds)
        for position in reversed(range(at, at + len(along) - 1)):
            schedule = schedule.merge(tensor, position, position + 1)
        for factor in (tiling.lanes, tiling.across, tiling.unroll):
            schedule = schedule.split(tensor, at, factor)
        if tiling.steps:
            schedule = schedule.split(tensor, at, tiling.steps)
            kinds.append("blockIdx.y")
        kinds += ["serial", _unrolled(tiling), "threadIdx.x", "vectorize"]
    return bound(schedule, tensor, kinds)


def _by_columns(
    schedule: Schedule, tensor: Tensor, columns: list[int], along: list[int], tiling: Tiling
) -> Schedule:
    schedule = merged(schedule.reorder(tensor, [*along, *columns]), tensor, 0, len(along))
    schedule = merged(schedule, tensor, 1, len(columns))
    schedule = schedule.split(tensor, 1, tiling.lanes).split(tensor, 1, tiling.beside)
    schedule = schedule.split(tensor, 0, tiling.across).split(tensor, 0, tiling.unroll)
    reduced = ["serial", _unrolled(tiling), "threadIdx.y"]
    if tiling.steps:
        schedule = schedule.split(tensor, 0, tiling.steps)
        reduced = ["blockIdx.y", *reduced]
    count = len(reduced)
    schedule = schedule.reorder(tensor, [count, count + 1, *range(count), count + 2])
    return bound(schedule, tensor, ["blockIdx.x", "threadIdx.x", *reduced, "vectorize"])


def _unrolled(tiling: Tiling) -> str:
    """Without predicates between them, the loads of several steps go out together."""
    return "unswitch" if tiling.unroll > 1 else "unroll"
