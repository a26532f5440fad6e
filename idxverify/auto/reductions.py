"""The scheduler for any fusion with reductions: a launch for each, along rows or columns."""

from functools import reduce
from typing import NamedTuple

from idxverify.auto.common import (
    bound,
    in_rounds,
    in_vectors,
    merged,
    needing,
    reductions_of,
    sizes_of,
)
from idxverify.auto.pointwise import schedule_output
from idxverify.auto.precomputing import precomputing, shared_and_costly
from idxverify.expr import Conditions, Expr, Op, fold, product
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Elementwise, Reduce, is_unit
from idxverify.fusion.tensor import behind, has_shape, long_axes, loop_shape
from idxverify.ir import Program
from idxverify.ir.calls import InputLayout
from idxverify.lower import lower_schedule
from idxverify.lower.joining import with_launches_joined
from idxverify.schedule import Schedule


class Tiling(NamedTuple):
    """A block has `across` threads along the reduction and `beside` along the kept axes."""

    across: int
    beside: int
    unroll: int  # loads that a thread has in flight
    lanes: int = 1
    steps: int = 0  # if not 0, a block takes this many unrolled steps, and leaves a partial total
    sweeps: bool = False  # all totals and outputs take each step together, while it is cached

    @property
    def bindings(self) -> list[str]:
        """Without predicates between them, the loads of several steps go out together."""
        in_a_block = [
            "sweep" if self.sweeps else "serial",
            "unswitch" if self.unroll > 1 else "unroll",
        ]
        return ["blockIdx.y", *in_a_block] if self.steps else in_a_block


ANY_ROWS, ROW_IN_PARTS = Tiling(256, 1, 4), Tiling(256, 1, 4, steps=2)
COLUMNS_IN_PARTS, FEW_COLUMNS_IN_PARTS = Tiling(8, 64, 16, steps=4), Tiling(32, 8, 8, steps=8)
FEW_ROWS, FEW_COLUMNS, SHORT_LENGTH = 256, 64, 128
_SHORT_ROWS, _ROWS_OF_TOTALS, _ANY_COLUMNS = Tiling(2, 64, 4), Tiling(32, 4, 4), Tiling(8, 32, 4)
_LARGEST_WINDOW = 16


def axes_of(tensor: Tensor) -> tuple[list[int], list[int]]:
    """The kept and the reduced."""
    assert isinstance(tensor.operation, Reduce)
    reduced = list(tensor.operation.axes)
    return [k for k in range(len(loop_shape(tensor))) if k not in reduced], reduced


def count_and_length(tensor: Tensor) -> tuple[Expr, Expr]:
    count, length = (product(loop_shape(tensor)[k] for k in axes) for axes in axes_of(tensor))
    return count, length


def is_a_window(tensor: Tensor) -> bool:
    """A few elements over several axes, as in pooling. A thread takes whole windows."""
    length = fold(count_and_length(tensor)[1])
    is_small = length.op is Op.CONST and length.value <= _LARGEST_WINDOW
    return is_small and all(len(axes) > 1 for axes in axes_of(tensor))


def is_along_rows(tensor: Tensor) -> bool:
    kept, reduced = axes_of(tensor)
    inside = (loop_shape(tensor)[k] for k in kept if k > reduced[-1])
    return not is_a_window(tensor) and all(map(is_unit, inside))


def written_alongside(fusion: Fusion) -> list[Tensor]:
    """Outputs with an element for each term of the first reduction, and no need of a total."""
    reductions = reductions_of(fusion)
    late, shape = needing(fusion, reductions), loop_shape(reductions[0])
    return [y for y in dict.fromkeys(fusion.outputs) if y not in late and has_shape(y, shape)]


def written_together(fusion: Fusion) -> list[Tensor]:
    """What can share the first reduction's launch, and so its reads."""
    first_round = in_rounds(reductions_of(fusion))[0]
    return [*(x for x in first_round if _are_alike(x, first_round[0])), *written_alongside(fusion)]


def lower_separately(
    fusion: Fusion, assume: Conditions, layout: InputLayout, first: Tiling | None = None
) -> Program:
    """With no tiling for the first reduction, it suits any sizes."""
    shared = [] if first is None else shared_and_costly(fusion)
    schedule, contents, stored = precomputing(fusion, shared, assume)
    fusion, together = schedule.fusion, []
    if first is not None and first.sweeps and len(set(fusion.outputs)) == len(fusion.outputs):
        early = written_together(fusion)
        together = [*([x] for x in behind(early) if x in set(stored)), early]
    schedule = _scheduled(reduce(schedule_output, stored, schedule), first)
    program = lower_schedule(schedule, layout, contents=contents, together=together)
    return with_launches_joined(program)


def schedule_later_reduction(schedule: Schedule, tensor: Tensor) -> Schedule:
    """One that the variant's conditions are not about."""
    sizes, (count, length) = sizes_of(schedule), count_and_length(tensor)
    if not is_along_rows(tensor):
        are_few = sizes.holds(count <= 2 * FEW_COLUMNS)
        tiling = FEW_COLUMNS_IN_PARTS if are_few else COLUMNS_IN_PARTS
    elif sizes.holds(length <= SHORT_LENGTH):
        tiling = _SHORT_ROWS
    elif sizes.holds(count < FEW_ROWS):
        tiling = ROW_IN_PARTS
    else:
        most_axes = max(long_axes(loop_shape(x)) for x in reductions_of(schedule.fusion))
        tiling = ANY_ROWS if long_axes(loop_shape(tensor)) == most_axes else _ROWS_OF_TOTALS
    return _tiled(schedule, tensor, tensor, tiling)


def _scheduled(schedule: Schedule, first: Tiling | None) -> Schedule:
    fusion, reductions = schedule.fusion, reductions_of(schedule.fusion)
    for tensor in reductions:
        if first is None:
            tiling = ANY_ROWS if is_along_rows(tensor) else _ANY_COLUMNS
            schedule = _tiled(schedule, tensor, tensor, tiling)
        elif _are_alike(tensor, reductions[0]):
            schedule = _tiled(schedule, tensor, tensor, first)
        else:
            schedule = schedule_later_reduction(schedule, tensor)
    outputs = [x for x in dict.fromkeys(fusion.outputs) if not isinstance(x.operation, Reduce)]
    if first is not None and first.sweeps:
        for output in written_alongside(fusion):
            schedule = _tiled(schedule, output, reductions[0], first)
            outputs = [other for other in outputs if other is not output]
    if first is None or first.across > 1 or first.sweeps or not _ends_in_place(fusion):
        return reduce(schedule_output, outputs, schedule)
    # A thread has whole totals, so it finishes them too.
    for tensor in reductions:
        schedule = schedule.store(tensor, "registers")
    for output in outputs:
        schedule = in_vectors(schedule, output, 0, output.ndim, first.lanes)
        kinds = "blockIdx.x", "threadIdx.x", "vectorize"
        schedule = bound(schedule.split(output, 0, first.beside), output, kinds)
    return schedule


def _ends_in_place(fusion: Fusion) -> bool:
    """Whether the reductions are alike, down columns, and only elementwise work follows them."""
    first, *others = reductions = reductions_of(fusion)
    later = needing(fusion, reductions).difference(reductions)
    return (
        all(_are_alike(tensor, first) for tensor in others)
        and len(in_rounds(reductions)) == 1
        and not is_along_rows(first)
        and all(isinstance(x.operation, Elementwise) and has_shape(x, first.shape) for x in later)
        and later.issuperset(fusion.outputs)
    )


def _are_alike(a: Tensor, b: Tensor) -> bool:
    return axes_of(a) == axes_of(b) and has_shape(a.operation.operands[0], loop_shape(b))


def _tiled(schedule: Schedule, tensor: Tensor, like: Tensor, tiling: Tiling) -> Schedule:
    """With the loops that suit the reduction `like`."""
    by_axes = _by_rows if is_along_rows(like) else _by_columns
    return by_axes(schedule, tensor, *axes_of(like), tiling)


def _by_rows(
    schedule: Schedule, tensor: Tensor, rows: list[int], along: list[int], tiling: Tiling
) -> Schedule:
    schedule = schedule.reorder(tensor, [*rows, *along])
    kinds = ["blockIdx.x", "threadIdx.y"] if rows else []
    if rows:
        schedule = merged(schedule, tensor, 0, len(rows)).split(tensor, 0, tiling.beside)
    if not all(is_unit(loop_shape(tensor)[k]) for k in along):
        # The last axes that are neighbours in memory become one first, and so take no division.
        at, run = len(kinds), sum(along[-1 - k] == along[-1] - k for k in range(len(along)))
        schedule = merged(schedule, tensor, at + len(along) - run, run)
        schedule = in_vectors(schedule, tensor, at, len(along) - run + 1, tiling.lanes)
        for factor in filter(None, (tiling.across, tiling.unroll, tiling.steps)):
            schedule = schedule.split(tensor, at, factor)
        kinds += [*tiling.bindings, "threadIdx.x", "vectorize"]
    return bound(schedule, tensor, kinds)


def _by_columns(
    schedule: Schedule, tensor: Tensor, columns: list[int], along: list[int], tiling: Tiling
) -> Schedule:
    schedule = merged(schedule.reorder(tensor, [*along, *columns]), tensor, 0, len(along))
    schedule = in_vectors(schedule, tensor, 1, len(columns), tiling.lanes)
    schedule = schedule.split(tensor, 1, tiling.beside)
    for factor in filter(None, (tiling.across, tiling.unroll, tiling.steps)):
        schedule = schedule.split(tensor, 0, factor)
    reduced = [*tiling.bindings, "threadIdx.y"]
    count = len(reduced)
    schedule = schedule.reorder(tensor, [count, count + 1, *range(count), count + 2])
    return bound(schedule, tensor, ["blockIdx.x", "threadIdx.x", *reduced, "vectorize"])
