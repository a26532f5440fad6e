"""The scheduler for fusions that read an input across its rows: tiles through shared memory."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from idxverify.auto.common import Shortcut, bound, lanes_of, merged, recomputing_all_but
from idxverify.auto.crossings import Crossing, crossings_of
from idxverify.auto.pointwise import schedule_output
from idxverify.auto.restating import Twins
from idxverify.banks.accesses import SharedAccess, choose_swizzle
from idxverify.domain import Axis, Cute, Split
from idxverify.expr import (
    ZERO,
    Conditions,
    Expr,
    Op,
    conjunction,
    flatten,
    negate,
    product,
    substitute,
    var,
)
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Input
from idxverify.ir import WARP, Program
from idxverify.ir.calls import InputLayout
from idxverify.lower import lower_schedule
from idxverify.lower.joining import with_launches_joined
from idxverify.schedule import Schedule

_WIDE_ACCESSES_IN_A_LINE = 8
_SHORT_INPUT_ROW = 4096


class Tile(NamedTuple):
    read: int  # its extent along the input's rows
    written: int  # and along the output's
    threads: int = 256
    wide_loads: bool = False
    wide_stores: bool = False
    whole_rows: bool = False  # of the input, which are then one run. `read` is the longest
    follows_input: bool = False  # the next block's tile is its neighbour there, not in the output

    def lanes(self, tensor: Tensor) -> int:
        """No more than each thread has of the tile, which a wider type beside it may have sized."""
        return min(lanes_of(tensor), self.read * self.written // self.threads)


# By the size of an element.
_WIDE_TILES = {
    1: Tile(128, 128, 256, True, True),
    2: Tile(64, 128, 256, True, True),
    4: Tile(64, 64, 256, True, True),
    8: Tile(32, 32, 128, True, True),
}
# Long in the output, since a row that starts and ends within a sector costs most when written.
_NARROW_TILES = {
    1: Tile(64, 256, 512),
    2: Tile(32, 256, 512),
    4: Tile(32, 256, 512),
    8: Tile(32, 64),
}
_FOR_SHORT_OUTPUT_ROWS = Tile(64, 32, 128)


def transpose_shortcuts(fusion: Fusion) -> Iterator[Shortcut]:
    if not (crossings := crossings_of(fusion)):
        return
    output, first = next(iter(crossings.items()))
    read, written = (product(output.shape[k] for k in axes) for axes in first[1:])
    staged = [tensor for crossing in crossings.values() for tensor in crossing.staged]
    size = max(tensor.dtype.itemsize for tensor in staged)
    runs = (_last_factor(output, axes) for axes in first[1:])
    whole = [
        run % lanes == 0
        for run, lanes in zip(runs, (lanes_of(*staged), lanes_of(*crossings)), strict=True)
    ]
    # Whole rows of a product's length are not proved in bounds.
    is_made = _last_factor(output, first.read) is not read
    for tile, when in _tiles(read, written, size, whole):
        if tile.whole_rows and is_made:
            continue
        yield Shortcut(conjunction(when), partial(lower_tiles, fusion, crossings, tile))


def _last_factor(output: Tensor, axes: Sequence[int]) -> Expr:
    """Of an axis that a reshape made. From a multiple of its length the prover gets too little."""
    length = product(output.shape[k] for k in axes)
    is_made = len(axes) == 1 and length.op is Op.MUL and Op.CONST not in [x.op for x in length.args]
    return length.args[-1] if is_made else length


def _tiles(
    read: Expr, written: Expr, size: int, is_whole: Sequence[Expr]
) -> Iterator[tuple[Tile, list[Expr]]]:
    """Each with its conditions. Where most of any tile would idle, a plain gather is faster."""
    yield from _in_both_orders(_WIDE_TILES[size], read, [read >= 24, written >= 40, *is_whole])
    for longest, rows in ((16, 1024 // size), (64, min(128, 512 // size))):
        tile = Tile(longest, rows, wide_loads=True, whole_rows=True)
        yield tile, [read <= longest, written >= 128]
    yield from _in_both_orders(_NARROW_TILES[size], read, [read >= 24, written >= 192])
    gathers_well = conjunction([written <= 64, is_whole[1]])
    yield _FOR_SHORT_OUTPUT_ROWS, [read >= 96, written >= 28, negate(gathers_well)]


def _in_both_orders(tile: Tile, read: Expr, when: list[Expr]) -> list[tuple[Tile, list[Expr]]]:
    """Blocks that run together share the lines of L2 where their tiles meet."""
    return [(tile, [*when, read > _SHORT_INPUT_ROW]), (tile._replace(follows_input=True), when)]


def lower_tiles(
    fusion: Fusion,
    crossings: Mapping[Tensor, Crossing],
    tile: Tile,
    assume: Conditions,
    layout: InputLayout,
) -> Program:
    """A tile goes by way of registers, so that at an edge no load waits for the one before.

    Each output has twins of its own, so that its loops do not reach another's.
    """
    twins, outputs, copies = Twins(fusion), {}, {}
    for output in dict.fromkeys(fusion.outputs):
        staged, plain = (
            crossings[output].staged if output in crossings else (),
            twins.all_rebuilt({}),
        )
        shared = {tensor: twins.copy(plain[tensor]) for tensor in staged}
        last = twins.all_rebuilt(shared)[output]
        outputs[output] = twins.copy(last) if output in shared else last
        copies[output] = {plain[tensor]: copy for tensor, copy in shared.items()}
    schedule = Schedule(twins.fusion([outputs[output] for output in fusion.outputs]), assume)
    for output, twin in outputs.items():
        if output in crossings:
            schedule = _tiled(schedule, twin, crossings[output], tile, copies[output])
        else:
            schedule = schedule_output(schedule, twin)
    return with_launches_joined(lower_schedule(schedule, layout, contents=twins.contents()))


def _in_tiles(schedule: Schedule, output: Tensor, crossing: Crossing, tile: Tile) -> Schedule:
    """[blocks, along the input, along the output]."""
    batch = [k for k in range(output.ndim) if k not in (*crossing.read, *crossing.written)]
    at = len(batch)
    schedule = schedule.reorder(output, [*batch, *crossing.read, *crossing.written])
    schedule = merged(schedule, output, at, len(crossing.read))
    schedule = merged(schedule, output, at + 1, len(crossing.written))
    schedule = schedule.split(output, at + 1, tile.written)
    if tile.whole_rows:
        schedule = schedule.reorder(output, [*range(at), at + 1, at, at + 2])
    else:
        schedule = schedule.split(output, at, tile.read)
        tiles = [at + 2, at] if tile.follows_input else [at, at + 2]
        schedule = schedule.reorder(output, [*range(at), *tiles, at + 1, at + 3])
    outer = len(schedule.domain(output).loop) - 2
    return merged(schedule, output, 0, outer).parallelize(output, 0, "blockIdx.x")


def _tiled(
    schedule: Schedule,
    output: Tensor,
    crossing: Crossing,
    tile: Tile,
    copies: Mapping[Tensor, Tensor],
) -> Schedule:
    schedule = _in_tiles(schedule, output, crossing, tile)
    if all(isinstance(source.operation, Input) for source in copies):
        schedule = recomputing_all_but(schedule.propagate(output), list(copies.values()))
    else:
        for tensor in (*copies, *copies.values()):
            schedule = _in_tiles(schedule, tensor, crossing, tile)
    _, along_input, along_output = schedule.domain(output).loop
    schedule = _among_threads(schedule, output, tile.lanes(output) if tile.wide_stores else 1, tile)
    index = schedule.domain(output).indices
    place = index[along_output], index[along_input]
    for source, tensor in copies.items():
        lanes = tile.lanes(tensor) if tile.wide_loads else 1
        schedule = _loaded(schedule.store(source, "registers"), source, lanes, tile)
        schedule = _loaded(schedule.store(tensor, "shared"), tensor, lanes, tile)
        if tile.whole_rows:  # whose length is a size, so no one swizzle is best
            swizzle: Cute | None = Cute(3, lanes.bit_length() - 1, 3)
        else:
            swizzle = _best_swizzle(schedule, output, tensor, place, lanes, tile)
        schedule = schedule if swizzle is None else schedule.swizzle(tensor, swizzle)
    return schedule


def _loaded(schedule: Schedule, tensor: Tensor, lanes: int, tile: Tile) -> Schedule:
    """With the threads along the input's rows."""
    rank = len(schedule.domain(tensor).loop)
    schedule = merged(schedule.reorder(tensor, [0, *range(3, rank), 2, 1]), tensor, 1, rank - 2)
    return (_as_one_run if tile.whole_rows else _among_threads)(schedule, tensor, lanes, tile)


def _best_swizzle(
    schedule: Schedule,
    output: Tensor,
    tensor: Tensor,
    place: tuple[Expr, Expr],
    lanes: int,
    tile: Tile,
) -> Cute | None:
    written = schedule.domain(tensor).loop[1:]
    write = flatten([axis.index for axis in written], [axis.extent for axis in written])
    accesses = [
        _access(_slot(schedule, tensor, *place), tensor, schedule.domain(output).loop[1:], 1),
        _access(substitute(write, {written[-1].name: ZERO}), tensor, written[:-1], lanes),
    ]
    return choose_swizzle(tile.read * tile.written, accesses).swizzle


def _as_one_run(schedule: Schedule, tensor: Tensor, lanes: int, tile: Tile) -> Schedule:
    schedule = schedule.merge(tensor, 1, 2)
    for factor in (lanes, tile.threads, tile.read * tile.written // lanes // tile.threads):
        schedule = schedule.split(tensor, 1, factor)
    return bound(schedule, tensor, ["serial", "unroll", "threadIdx.x", "vectorize"], 1)


def _among_threads(schedule: Schedule, tensor: Tensor, lanes: int, tile: Tile) -> Schedule:
    """[block, rows, row] -> [block, rows, run of a row, threadIdx.x, lane]."""
    row = int(schedule.domain(tensor).loop[2].extent)
    along = min(row // lanes, _WIDE_ACCESSES_IN_A_LINE if lanes > 1 else WARP)
    if tile.whole_rows:
        along = max(along, min(row // 8, tile.threads))
    schedule = schedule.split(tensor, 2, lanes).split(tensor, 2, along)
    schedule = schedule.split(tensor, 1, tile.threads // along).reorder(tensor, [0, 1, 3, 2, 4, 5])
    kinds = ["serial", "unswitch"] if tile.whole_rows else ["unswitch", "unroll"]
    return bound(schedule.merge(tensor, 3, 4), tensor, [*kinds, "threadIdx.x", "vectorize"], 1)


def _slot(schedule: Schedule, tensor: Tensor, row: Expr, column: Expr) -> Expr:
    """Where its loops put this element of the tile."""
    domain = schedule.domain(tensor)
    splits = (step for step in domain.transforms[-4:] if isinstance(step, Split))
    lanes, along, across = (int(split.factor) for split in splits)
    thread = row % across * along + column // lanes % along
    digits = [row // across, column // lanes // along, thread, column % lanes]
    return flatten(digits, [axis.extent for axis in domain.loop[1:]])


def _access(offset: Expr, tensor: Tensor, loops: Sequence[Axis], vector: int) -> SharedAccess:
    threads = loops[2]
    serial = {axis.name: int(axis.extent) for axis in loops if axis is not threads}
    offset = substitute(offset, {threads.name: var("threadIdx.x")})
    return SharedAccess(offset, tensor.dtype.itemsize, int(threads.extent), serial, vector=vector)
