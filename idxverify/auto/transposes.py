"""The scheduler for fusions that read an input across its rows: tiles through shared memory."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from idxverify.auto.common import Shortcut, bound, lanes_of, merged, recomputing_all_but
from idxverify.auto.restating import Twins
from idxverify.banks.accesses import SharedAccess, choose_swizzle
from idxverify.domain import Axis, Cute, Split
from idxverify.expr import (
    ZERO,
    Conditions,
    Expr,
    conjunction,
    flatten,
    negate,
    product,
    substitute,
    var,
)
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Permute, is_unit
from idxverify.ir import WARP, Program
from idxverify.ir.calls import InputLayout
from idxverify.lower import lower_schedule
from idxverify.schedule import Schedule, setup_of
from idxverify.schedule.id_model import IdModel

_MOST_STAGED = 2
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


class Crossing(NamedTuple):
    """The output's axes that lie innermost in the inputs, and those that do in the output."""

    inputs: tuple[Tensor, ...]
    read: tuple[int, ...]
    written: tuple[int, ...]


def transpose_shortcuts(fusion: Fusion) -> Iterator[Shortcut]:
    permutes = any(isinstance(tensor.operation, Permute) for tensor in fusion.tensors)
    if len(fusion.outputs) > 1 or not permutes or (crossing := _crossing(fusion)) is None:
        return
    [output] = fusion.outputs
    read, written = (product(output.shape[k] for k in axes) for axes in crossing[1:])
    size = max(tensor.dtype.itemsize for tensor in crossing.inputs)
    for tile, when in _tiles(read, written, size, lanes_of(*crossing.inputs), lanes_of(output)):
        yield Shortcut(conjunction(when), partial(lower_tiles, fusion, crossing, tile))


def _tiles(
    read: Expr, written: Expr, size: int, loaded: int, stored: int
) -> Iterator[tuple[Tile, list[Expr]]]:
    """Each with its conditions. Where most of any tile would idle, a plain gather is faster."""
    is_whole = [read % loaded == 0, written % stored == 0]
    yield from _in_both_orders(_WIDE_TILES[size], read, [read >= 24, written >= 40, *is_whole])
    for longest, rows in ((16, 1024 // size), (64, min(128, 512 // size))):
        tile = Tile(longest, rows, wide_loads=True, whole_rows=True)
        yield tile, [read <= longest, written >= 128]
    yield from _in_both_orders(_NARROW_TILES[size], read, [read >= 24, written >= 192])
    gathers_well = conjunction([written <= 64, written % stored == 0])
    yield _FOR_SHORT_OUTPUT_ROWS, [read >= 96, written >= 28, negate(gathers_well)]


def _in_both_orders(tile: Tile, read: Expr, when: list[Expr]) -> list[tuple[Tile, list[Expr]]]:
    """Blocks that run together share the lines of L2 where their tiles meet."""
    return [(tile, [*when, read > _SHORT_INPUT_ROW]), (tile._replace(follows_input=True), when)]


def _crossing(fusion: Fusion) -> Crossing | None:
    setup, [output] = setup_of(Schedule(fusion)), fusion.outputs
    exact = IdModel(setup, allow_self_mapping=True).exact
    own = {exact.leader(a): k for k, a in enumerate(setup.domains[output].logical)}
    order = [k for k, extent in enumerate(output.shape) if not is_unit(extent)]
    found: dict[tuple[tuple[int, ...], ...], list[Tensor]] = {}
    for tensor in fusion.inputs:
        axes = (axis for axis in setup.domains[tensor].logical if not is_unit(axis.extent))
        theirs = [own.get(exact.leader(axis), -1) for axis in axes]
        if len(order) > 1 and sorted(theirs) == order and theirs[-1] != order[-1]:
            read, written = _last_run(theirs, order), _last_run(order, theirs)
            found.setdefault((read, written), []).append(tensor)
    if not found:
        return None
    runs, inputs = next(iter(found.items()))
    return Crossing(tuple(inputs[:_MOST_STAGED]), *runs)


def _last_run(axes: list[int], other: list[int]) -> tuple[int, ...]:
    """The longest end of one order that stands together in the other too."""
    count = 1
    while count < len(axes) and other.index(axes[-count - 1]) == other.index(axes[-count]) - 1:
        count += 1
    return tuple(axes[-count:])


def lower_tiles(
    fusion: Fusion, crossing: Crossing, tile: Tile, assume: Conditions, layout: InputLayout
) -> Program:
    """An input goes by way of registers, so that at an edge no load waits for the one before."""
    twins = Twins(fusion)
    copies = {tensor: twins.copy(tensor) for tensor in crossing.inputs}
    twin_of = twins.all_rebuilt(copies)
    schedule = Schedule(twins.fusion([twin_of[fusion.outputs[0]]]), assume)
    schedule = _tiled(schedule, crossing, tile, copies)
    return lower_schedule(schedule, layout, contents=twins.contents())


def _tiled(
    schedule: Schedule, crossing: Crossing, tile: Tile, copies: Mapping[Tensor, Tensor]
) -> Schedule:
    [output] = schedule.fusion.outputs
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
    schedule = merged(schedule, output, 0, outer).parallelize(output, 0, "blockIdx.x")
    schedule = recomputing_all_but(schedule.propagate(output), list(copies.values()))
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
            swizzle = _best_swizzle(schedule, tensor, place, lanes, tile)
        schedule = schedule if swizzle is None else schedule.swizzle(tensor, swizzle)
    return schedule


def _loaded(schedule: Schedule, tensor: Tensor, lanes: int, tile: Tile) -> Schedule:
    """With the threads along the input's rows."""
    rank = len(schedule.domain(tensor).loop)
    schedule = merged(schedule.reorder(tensor, [0, *range(3, rank), 2, 1]), tensor, 1, rank - 2)
    return (_as_one_run if tile.whole_rows else _among_threads)(schedule, tensor, lanes, tile)


def _best_swizzle(
    schedule: Schedule, tensor: Tensor, place: tuple[Expr, Expr], lanes: int, tile: Tile
) -> Cute | None:
    [output], written = schedule.fusion.outputs, schedule.domain(tensor).loop[1:]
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
