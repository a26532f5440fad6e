"""The schedulers for reductions along rows and along columns, and for normalisations."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.auto.common import Shortcut, bound, lanes_of, merged, recomputing_all_but
from idxverify.auto.pointwise import schedule_output
from idxverify.expr import TRUE, Expr, conjunction, product
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Reduce, is_unit
from idxverify.fusion.tensor import loop_shape
from idxverify.schedule import Schedule, setup_of


class Tiling(NamedTuple):
    """A block has `across` threads along the reduction and `beside` along the kept axes."""

    across: int
    beside: int
    unroll: int  # loads that a thread has in flight
    lanes: int = 1
    steps: int = 0  # if not 0, a block takes this many unrolled steps, and leaves a partial total


# By the most loads in a row. With a load or two a thread, a row stays in L1 to be read again.
_WIDE_ROWS: dict[int | None, Tiling] = {
    2: Tiling(1, 128, 1),
    8: Tiling(4, 32, 1),
    32: Tiling(16, 8, 1),
    256: Tiling(32, 4, 2),
    512: Tiling(256, 1, 2),
    None: Tiling(512, 1, 2),
}
_NARROW_ROWS: dict[int | None, Tiling] = {
    16: Tiling(1, 128, 4),
    128: Tiling(8, 16, 4),
    512: Tiling(32, 4, 4),
    2048: Tiling(128, 1, 4),
    None: Tiling(512, 1, 4),
}
_ANY_ROWS, _ROW_IN_PARTS = Tiling(256, 1, 4), Tiling(256, 1, 4, steps=2)
_FEW_ROWS, _LONG_ROW = 256, 16384

_ANY_COLUMNS, _SHORT_COLUMNS = Tiling(8, 32, 4), Tiling(1, 128, 4)
_COLUMNS_IN_PARTS = Tiling(4, 128, 8, steps=16)
_WIDE_COLUMNS_IN_PARTS, _FEW_COLUMNS_IN_PARTS = Tiling(8, 32, 4, steps=8), Tiling(32, 8, 8, steps=8)
_FEW_COLUMNS, _SHORT_COLUMN = 64, 256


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
    for output in dict.fromkeys(schedule.fusion.outputs):
        if not isinstance(output.operation, Reduce):
            schedule = schedule_output(schedule, output)
    return schedule


def _are_alike(a: Tensor, b: Tensor) -> bool:
    return _axes(a) == _axes(b) and list(map(id, loop_shape(a))) == list(map(id, loop_shape(b)))


def _columns_in_parts(schedule: Schedule, tensor: Tensor) -> Tiling:
    sizes = Scope(need.condition for need in setup_of(schedule).requirements)
    columns = product(loop_shape(tensor)[k] for k in _axes(tensor)[0])
    return _FEW_COLUMNS_IN_PARTS if sizes.holds(columns <= 2 * _FEW_COLUMNS) else _COLUMNS_IN_PARTS


def reduction_shortcuts(fusion: Fusion) -> Iterator[Shortcut]:
    """The conditions are on the first reduction, which as a rule reads the most."""
    first = reductions_of(fusion)[0]
    shape, (kept, reduced) = loop_shape(first), _axes(first)
    count, length = (product(shape[k] for k in axes) for axes in (kept, reduced))
    lanes = lanes_of(*fusion.inputs, *fusion.outputs)
    innermost = next((extent for extent in reversed(shape) if not is_unit(extent)), shape[-1])
    whole = innermost % lanes == 0

    def way(tiling: Tiling, width: int, *when: Expr, fused: bool = False) -> Shortcut:
        apply = partial(
            _in_one_pass if fused else schedule_separately, first=tiling._replace(lanes=width)
        )
        conditions = (whole, *when) if width > 1 else when
        return Shortcut(conjunction(conditions), apply)

    if not _along_rows(first):
        yield way(_SHORT_COLUMNS, lanes, length <= _SHORT_COLUMN)
        yield way(_SHORT_COLUMNS, 1, length <= _SHORT_COLUMN)
        yield way(_WIDE_COLUMNS_IN_PARTS, lanes, count >= _FEW_COLUMNS * lanes)
        yield way(_COLUMNS_IN_PARTS, 1, count >= _FEW_COLUMNS)
        yield way(_FEW_COLUMNS_IN_PARTS, 1)
        return
    wide, narrow = _WIDE_ROWS, _NARROW_ROWS
    if not (fused := _is_one_pass(fusion)):
        yield from (
            way(_ROW_IN_PARTS, n, count < _FEW_ROWS, length > _LONG_ROW) for n in (lanes, 1)
        )
        wide = {most: x for most, x in wide.items() if most and most <= 256} | {None: _ANY_ROWS}
        narrow = {most: x for most, x in narrow.items() if most and most <= 512} | {None: _ANY_ROWS}
    for width, tilings in ((lanes, wide), (1, narrow)):
        for most, tiling in tilings.items():
            yield way(tiling, width, TRUE if most is None else length <= most * width, fused=fused)


def _is_one_pass(fusion: Fusion) -> bool:
    """Whether there is more to it than one reduction, and all of it goes row by row."""
    outputs, reductions = set(fusion.outputs), reductions_of(fusion)
    rows = _axes(reductions[0])[0]
    alike = all(_axes(tensor)[0] == list(range(len(rows))) for tensor in reductions)
    more = any(tensor not in outputs for tensor in reductions)
    # An output that something reads ends a launch.
    are_last = all(outputs.isdisjoint(tensor.operation.operands) for tensor in fusion.tensors)
    have_rows = all(len(loop_shape(output)) >= len(rows) for output in outputs)
    return bool(rows) and alike and more and are_last and have_rows


def _in_one_pass(schedule: Schedule, first: Tiling) -> Schedule:
    """A block finishes its rows before it goes on, so it reads them again from its cache."""
    outputs, reductions = schedule.fusion.outputs, reductions_of(schedule.fusion)
    rows = _axes(reductions[0])[0]
    for tensor in dict.fromkeys([*reductions, *outputs]):
        rest = list(range(len(rows), len(loop_shape(tensor))))
        schedule = _by_rows(schedule, tensor, rows, rest, first)
    schedule = recomputing_all_but(schedule, reductions)
    for tensor in (tensor for tensor in reductions if tensor not in set(outputs)):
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
