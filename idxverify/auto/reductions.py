"""The schedulers for reductions along rows and along columns, and for normalisations."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from idxverify.auto.common import Shortcut, bound, lanes_of, merged, recomputing_all_but
from idxverify.auto.pointwise import schedule_output
from idxverify.expr import TRUE, Expr, conjunction, product
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Reduce, is_unit
from idxverify.fusion.tensor import loop_shape
from idxverify.schedule import Schedule


class Tiling(NamedTuple):
    """A block has `across` threads along the reduction and `beside` along the kept axes."""

    across: int
    beside: int
    unroll: int  # loads that a thread has in flight
    lanes: int = 1
    steps: int = 0  # if not 0, a block takes this many unrolled steps, and leaves a partial total


# For rows of up to so many vectors.
_ROW_TILINGS = ((32, Tiling(8, 16, 1)), (256, Tiling(32, 4, 2)), (None, Tiling(128, 1, 4)))
_FEW_ROWS, _ROW_IN_PARTS = 256, Tiling(256, 1, 4, steps=2)
_FEW_COLUMNS = 64
_COLUMNS, _COLUMNS_IN_PARTS = Tiling(8, 32, 4), Tiling(1, 128, 8, steps=16)
_WIDE_COLUMNS_IN_PARTS, _FEW_COLUMNS_IN_PARTS = Tiling(8, 32, 4, steps=8), Tiling(32, 8, 8, steps=8)


def reductions_of(fusion: Fusion) -> list[Tensor]:
    return [tensor for tensor in fusion.tensors if isinstance(tensor.operation, Reduce)]


def _axes(tensor: Tensor) -> tuple[list[int], list[int]]:
    """The kept and the reduced."""
    assert isinstance(tensor.operation, Reduce)
    reduced = list(tensor.operation.axes)
    return [k for k in range(len(loop_shape(tensor))) if k not in reduced], reduced


def _along_rows(tensor: Tensor) -> bool:
    kept, reduced = _axes(tensor)
    return all(is_unit(loop_shape(tensor)[k]) for k in kept if k > reduced[-1])


def schedule_separately(schedule: Schedule, first: Tiling | None = None) -> Schedule:
    """A launch for each reduction and each output. This suits any fusion."""
    reductions = reductions_of(schedule.fusion)
    for number, tensor in enumerate(reductions):
        along_rows = _along_rows(tensor)
        general = _ROW_TILINGS[-1][1] if along_rows else _COLUMNS
        tiling = first if first is not None and not number else general
        schedule = (_by_rows if along_rows else _by_columns)(
            schedule, tensor, *_axes(tensor), tiling
        )
    for output in dict.fromkeys(schedule.fusion.outputs):
        if not isinstance(output.operation, Reduce):
            schedule = schedule_output(schedule, output)
    return schedule


def reduction_shortcuts(fusion: Fusion) -> Iterator[Shortcut]:
    """The conditions are on the first reduction, which as a rule reads the most."""
    first = reductions_of(fusion)[0]
    shape, (kept, reduced) = loop_shape(first), _axes(first)
    count, length = (product(shape[k] for k in axes) for axes in (kept, reduced))
    lanes = lanes_of(*fusion.inputs, *fusion.outputs)
    innermost = next((extent for extent in reversed(shape) if not is_unit(extent)), shape[-1])
    widths = ((lanes, innermost % lanes == 0), (1, TRUE))

    def separately(tiling: Tiling, *when: Expr) -> Shortcut:
        return Shortcut(conjunction(when), partial(schedule_separately, first=tiling))

    if not _along_rows(first):
        many = count >= _FEW_COLUMNS
        wide = _WIDE_COLUMNS_IN_PARTS._replace(lanes=lanes)
        yield separately(wide, widths[0][1], count >= _FEW_COLUMNS * lanes, length > 256)
        yield separately(_COLUMNS_IN_PARTS, many, length > 256)
        yield separately(_FEW_COLUMNS_IN_PARTS, length > 2048)
        yield separately(Tiling(1, 128, 4, lanes), widths[0][1], length <= 256)
        yield separately(Tiling(1, 128, 4), length <= 256)
        return
    fuses = _is_one_pass(fusion)
    for width, whole in widths:
        if not fuses:
            parts = _ROW_IN_PARTS._replace(lanes=width)
            yield separately(parts, whole, count < _FEW_ROWS, length > 16384)
        for most, tiling in _ROW_TILINGS[width == 1 and not fuses :]:
            when = conjunction([whole, TRUE if most is None else length <= most * width])
            apply = _in_one_pass if fuses else schedule_separately
            yield Shortcut(when, partial(apply, first=tiling._replace(lanes=width)))


def _is_one_pass(fusion: Fusion) -> bool:
    """Whether there is more to it than one reduction, and all of it goes row by row."""
    [output, *others], reductions = fusion.outputs, reductions_of(fusion)
    rows = _axes(reductions[0])[0]
    alike = all(_axes(tensor)[0] == list(range(len(rows))) for tensor in reductions)
    more = any(tensor is not output for tensor in reductions)
    return bool(rows) and alike and more and not others and len(loop_shape(output)) >= len(rows)


def _in_one_pass(schedule: Schedule, first: Tiling) -> Schedule:
    """A block finishes its rows before it goes on, so it reads them again from its cache."""
    [output], reductions = schedule.fusion.outputs, reductions_of(schedule.fusion)
    rows = _axes(reductions[0])[0]
    for tensor in dict.fromkeys([*reductions, output]):
        rest = list(range(len(rows), len(loop_shape(tensor))))
        schedule = _by_rows(schedule, tensor, rows, rest, first)
    schedule = recomputing_all_but(schedule, reductions)
    for tensor in (tensor for tensor in reductions if tensor is not output):
        schedule = schedule.inline(tensor, 2)
    return schedule


def _by_rows(
    schedule: Schedule, tensor: Tensor, rows: list[int], along: list[int], tiling: Tiling
) -> Schedule:
    schedule = schedule.reorder(tensor, [*rows, *along])
    kinds = ["blockIdx.x", "threadIdx.y"] if rows else []
    if rows:
        schedule = merged(schedule, tensor, 0, len(rows)).split(tensor, 0, tiling.beside)
    if not all(is_unit(loop_shape(tensor)[k]) for k in along):
        schedule = merged(schedule, tensor, at := len(kinds), len(along))
        for factor in (
            tiling.lanes,
            tiling.across,
            tiling.unroll,
            *[tiling.steps] * bool(tiling.steps),
        ):
            schedule = schedule.split(tensor, at, factor)
        kinds += ["blockIdx.y"] * bool(tiling.steps)
        kinds += ["serial", _unrolled(tiling), "threadIdx.x", "vectorize"]
    return bound(schedule, tensor, kinds)


def _by_columns(
    schedule: Schedule, tensor: Tensor, columns: list[int], along: list[int], tiling: Tiling
) -> Schedule:
    schedule = merged(schedule.reorder(tensor, [*along, *columns]), tensor, 0, len(along))
    schedule = merged(schedule, tensor, 1, len(columns))
    schedule = schedule.split(tensor, 1, tiling.lanes).split(tensor, 1, tiling.beside)
    for factor in (tiling.across, tiling.unroll, *[tiling.steps] * bool(tiling.steps)):
        schedule = schedule.split(tensor, 0, factor)
    reduced = [*["blockIdx.y"] * bool(tiling.steps), "serial", _unrolled(tiling), "threadIdx.y"]
    count = len(reduced)
    schedule = schedule.reorder(tensor, [count, count + 1, *range(count), count + 2])
    return bound(schedule, tensor, ["blockIdx.x", "threadIdx.x", *reduced, "vectorize"])


def _unrolled(tiling: Tiling) -> str:
    """Without predicates between them, the loads of several steps go out together."""
    return "unswitch" if tiling.unroll > 1 else "unroll"
