"""The scheduler for fusions that read an input across its rows: tiles through shared memory."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from idxverify.auto.common import Shortcut, bound, lanes_of, merged, recomputing_all_but
from idxverify.banks.accesses import SharedAccess, choose_swizzle
from idxverify.domain import Axis
from idxverify.expr import ZERO, Expr, conjunction, flatten, product, substitute, var
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Permute, is_unit
from idxverify.schedule import Schedule, setup_of
from idxverify.schedule.id_model import IdModel

_SHORTEST_SIDE = 24  # below this, most of a tile idles, and a plain gather is faster
_MOST_STAGED = 2


class Tile(NamedTuple):
    read: int  # its extent along the input's rows
    written: int  # and along the output's
    block: tuple[int, int]  # threads along a row, and across rows


# By the size of an element. Eight wide accesses make a cache line, so a warp takes four rows.
_WIDE_TILES = {
    1: Tile(128, 128, (8, 32)),
    2: Tile(64, 128, (8, 32)),
    4: Tile(64, 64, (8, 32)),
    8: Tile(32, 32, (8, 16)),
}
# Long in the output, since a row that starts and ends within a sector costs most when written.
_NARROW_TILES = {
    1: Tile(64, 256, (64, 8)),
    2: Tile(32, 256, (32, 16)),
    4: Tile(32, 128, (32, 8)),
    8: Tile(32, 64, (32, 8)),
}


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
    large = [read >= _SHORTEST_SIDE, written >= _SHORTEST_SIDE]
    whole = [read % lanes_of(*crossing.inputs) == 0, written % lanes_of(output) == 0]
    yield Shortcut(conjunction([*large, *whole]), partial(_tiled, crossing, wide=True))
    yield Shortcut(conjunction(large), partial(_tiled, crossing, wide=False))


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


def _tiled(crossing: Crossing, schedule: Schedule, *, wide: bool) -> Schedule:
    [output], staged = schedule.fusion.outputs, crossing.inputs
    tile = (_WIDE_TILES if wide else _NARROW_TILES)[max(x.dtype.itemsize for x in staged)]
    batch = [k for k in range(output.ndim) if k not in (*crossing.read, *crossing.written)]
    at = len(batch)
    schedule = schedule.reorder(output, [*batch, *crossing.read, *crossing.written])
    schedule = merged(schedule, output, at, len(crossing.read))
    schedule = merged(schedule, output, at + 1, len(crossing.written))
    schedule = schedule.split(output, at + 1, tile.written).split(output, at, tile.read)
    # Tiles that are neighbours in the output run together, so that L2 joins their partial lines.
    schedule = schedule.reorder(output, [*range(at + 1), at + 2, at + 1, at + 3])
    schedule = merged(schedule, output, 0, at + 2).parallelize(output, 0, "blockIdx.x")
    schedule = recomputing_all_but(schedule.propagate(output), ())
    _, along_input, along_output = schedule.domain(output).loop
    schedule = _among_threads(schedule, output, lanes_of(output) if wide else 1, tile)
    index = schedule.domain(output).indices
    for tensor in staged:
        rank, lanes = len(schedule.domain(tensor).loop), lanes_of(tensor) if wide else 1
        schedule = schedule.store(tensor, "shared").reorder(tensor, [0, *range(3, rank), 2, 1])
        schedule = _among_threads(merged(schedule, tensor, 1, rank - 2), tensor, lanes, tile)
        written = schedule.domain(tensor).loop[1:]
        write = flatten([axis.index for axis in written], [axis.extent for axis in written])
        first_write = substitute(write, {axis.name: ZERO for axis in written[4:]})
        read = index[along_output] * tile.read + index[along_input]
        accesses = [
            _access(read, tensor, schedule.domain(output).loop[1:], 1),
            _access(first_write, tensor, written[:4], lanes),
        ]
        if (swizzle := choose_swizzle(tile.read * tile.written, accesses).swizzle) is not None:
            schedule = schedule.swizzle(tensor, swizzle)
    for tensor in staged:
        schedule = schedule.inline(tensor, 1)
    return schedule


def _among_threads(schedule: Schedule, tensor: Tensor, lanes: int, tile: Tile) -> Schedule:
    """[block, rows, row] -> [block, rows, threadIdx.y, run of a row, threadIdx.x, lane]."""
    kinds = ["unswitch", "threadIdx.y", "unroll", "threadIdx.x"]
    if lanes > 1:
        schedule, kinds = schedule.split(tensor, 2, lanes), [*kinds, "vectorize"]
    schedule = schedule.split(tensor, 2, tile.block[0]).split(tensor, 1, tile.block[1])
    return bound(schedule, tensor, kinds, 1)


def _access(offset: Expr, tensor: Tensor, loops: Sequence[Axis], vector: int) -> SharedAccess:
    threads = {loops[3].name: var("threadIdx.x"), loops[1].name: var("threadIdx.y")}
    serial = {axis.name: int(axis.extent) for axis in loops if axis.name not in threads}
    block = int(loops[3].extent), int(loops[1].extent)
    return SharedAccess(
        substitute(offset, threads), tensor.dtype.itemsize, block, serial, vector=vector
    )
