"""How the lanes of a vector loop can share their loads."""

from dataclasses import replace

from idxverify.check.context import Context
from idxverify.check.wide_accesses import PICKED_BYTES, can_be_wide, can_pick, picking, wide_access
from idxverify.expr import ZERO, mentions, substitute
from idxverify.ir import For, Load
from idxverify.ir.nodes import Picks
from idxverify.lower.index_code import lane_distances

_FEWEST_BY_A_BORDER = 4  # lanes. Fewer save less than finding their vectors costs


def with_shared_reads(load: Load, lanes: For, context: Context) -> Load:
    """Wide if the lanes are aligned neighbours. A step, repeat, shift or border needs picks."""
    has_a_border = mentions(load.guard, [lanes.name])
    if not can_be_wide(load.buffer) or (has_a_border and lanes.extent.value < _FEWEST_BY_A_BORDER):
        return load
    if not has_a_border and context.scope.holds(wide_access(load.index, lanes)):
        return replace(load, wide=True)
    return replace(load, picks=_picks(load, lanes, context))


def _picks(load: Load, lanes: For, context: Context) -> Picks | None:
    """From the fewest and then the narrowest vectors, if those are fewer than the elements."""
    if (distances := lane_distances(load.index[-1], lanes, context)) is None:
        return None
    scope, first = context.scope, substitute(load.index[-1], {lanes.name: ZERO})
    best, fewest = None, len(set(distances))
    if fewest == 1 and mentions(load.guard, [lanes.name]):  # or each lane would read it again
        alike = Picks(1, tuple(distances))
        return alike if can_pick(load.buffer, alike, lanes) else None
    for size in sorted(PICKED_BYTES):
        width = size // load.dtype.itemsize
        if width < 2 or not (offset := scope.normal(first % width)).is_constant:
            continue
        picks = Picks(width, tuple(offset.constant + distance for distance in distances))
        count = len({place // width for place in picks.places})
        if (
            count < fewest
            and can_pick(load.buffer, picks, lanes)
            and scope.holds(picking(load, picks, lanes))
        ):
            best, fewest = picks, count
    return best
