"""The scheduler for fusions that go row by row, such as norms and softmax: one launch for all."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from idxverify.auto.common import bound, in_rounds, in_vectors, merged, needing, reductions_of
from idxverify.auto.pointwise import schedule_output
from idxverify.auto.prefetching import with_prefetches
from idxverify.auto.reads import last_axis
from idxverify.auto.reductions import axes_of, schedule_later_reduction
from idxverify.auto.row_fusions import Placement, Rows
from idxverify.auto.row_storage import RowLaunch, restated
from idxverify.expr import Conditions, Op, apply
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import is_unit
from idxverify.fusion.tensor import loop_shape
from idxverify.ir import VECTOR_BYTES, Program
from idxverify.ir.calls import InputLayout
from idxverify.lower import lower_schedule
from idxverify.lower.joining import with_launches_joined
from idxverify.schedule import Schedule


class Tiling(NamedTuple):
    """A team of `across` threads takes `steps` loads each, and a block has `beside` rows."""

    across: int
    steps: int
    beside: int = 1
    teams: int = 1  # the most that share a row; as many start as it needs. With 0, any length goes
    lanes: int = 1
    row_lanes: int = 1  # rows that a thread loads as one vector, where they are neighbours
    is_turned: bool = False  # the next thread takes the next row, and not the next load of its own
    unguarded: int = 1  # steps that share one test of the row's end
    stages_outputs: bool = False  # in shared memory, from where they go out in vectors
    holds_results: bool = True  # costly ones, that two passes over a row need
    resident: int | None = None  # threads that share a multiprocessor's registers
    in_parts: bool = False  # a block takes one part of a row, so totals need earlier launches
    # With either of these a block goes on to more rows, and adds up its columns meanwhile.
    blocks: int = 0  # in the grid. With 1, each batch has one
    sweeps: int = 0  # times that it does

    @property
    def most_loads(self) -> int:
        return self.teams * self.across * self.steps

    @property
    def part_axis(self) -> str:
        """What the parts of a row, a team's loads each, are bound to."""
        if not self.teams:
            return "blockIdx.y" if self.in_parts else "serial"
        return "threadIdx.y" if self.teams > 1 else "threadIdx.z"

    @property
    def row_axis(self) -> str:
        """The one that teams leave free. Only few rows go on threadIdx.z, which stops at 64."""
        if self.is_turned:
            return "threadIdx.x"
        return "threadIdx.z" if self.teams > 1 else "threadIdx.y"

    @property
    def team_axis(self) -> str:
        return "threadIdx.y" if self.is_turned else "threadIdx.x"


def lower_rows(
    all_rows: Sequence[Rows], tiling: Tiling, assume: Conditions, layout: InputLayout
) -> Program:
    holds_rows = tiling.teams > 0 or tiling.in_parts
    parts = restated(all_rows, holds_rows=holds_rows, holds_results=tiling.holds_results)
    schedule, together, done = Schedule(parts.fusion, assume), [], set[Tensor]()
    for launch in parts.launches:
        schedule = _scheduled(schedule, launch, tiling)
        together += _launches(parts.fusion, launch, tiling)
        done.update(launch.totals, launch.inner, *together)
    for tensor in (tensor for tensor in reductions_of(parts.fusion) if tensor not in done):
        schedule = schedule_later_reduction(schedule, tensor)
        done.add(tensor)
    for output in (x for x in dict.fromkeys(parts.fusion.outputs) if x not in done):
        schedule = schedule_output(schedule, output)
    program = lower_schedule(schedule, layout, contents=parts.contents, together=together)
    hints = replace(program.hints, resident_threads=tiling.resident)
    program, (rows, *others) = with_launches_joined(replace(program, hints=hints)), all_rows
    if others or rows.columns or not tiling.teams:
        return program
    return with_prefetches(program, rows.fusion, rows.count * rows.length)


def _launches(fusion: Fusion, launch: RowLaunch, tiling: Tiling) -> list[list[Tensor]]:
    """What each writes. If totals need launches of their own, the first takes what needs none."""
    written = [*launch.outputs, *launch.columns, *launch.passed_on]
    if not (tiling.in_parts and launch.totals):
        return [written]
    late, (first, *later) = needing(fusion, launch.totals), in_rounds(launch.totals)
    early = [tensor for tensor in launch.outputs if tensor not in late]
    return [[*first, *early], *later, [tensor for tensor in written if tensor not in set(early)]]


def _scheduled(schedule: Schedule, launch: RowLaunch, tiling: Tiling) -> Schedule:
    rows = launch.rows
    in_global = [*(launch.totals if tiling.in_parts else []), *launch.passed_on]
    for tensor in dict.fromkeys([*in_global, *launch.in_registers, *launch.columns]):
        schedule = _along_rows(schedule, tensor, rows, rows.placement(loop_shape(tensor)), tiling)
        if tensor not in set(launch.columns):
            schedule = schedule.store(tensor, "global" if tensor in set(in_global) else "registers")
    for tensor in launch.inner:
        schedule = _with_terms_innermost(schedule, tensor, rows, tiling).store(tensor, "registers")
    for output, place in launch.outputs.items():
        if tiling.stages_outputs and place.is_in_order and rows.times_filled(place.shape):
            source = output.operation.operands[0]
            schedule = schedule.store(source, "shared")
            schedule = _along_rows(schedule, source, rows, place, tiling, is_staged=True)
            schedule = _flat(schedule, output, rows, place, tiling)
        else:
            lanes_as = "vectorize" if _are_lanes_neighbours(place, tiling) else "unroll"
            schedule = _along_rows(schedule, output, rows, place, tiling, lanes_as=lanes_as)
    return schedule


def _with_terms_innermost(
    schedule: Schedule, total: Tensor, rows: Rows, tiling: Tiling
) -> Schedule:
    """But for the lanes. Its kept axes go along the rows, as any other tensor's do."""
    kept, reduced = axes_of(total)
    schedule = merged(schedule.reorder(total, [*kept, *reduced]), total, len(kept), len(reduced))
    place = rows.placement(tuple(loop_shape(total)[k] for k in kept))
    schedule = _along_rows(schedule, total, rows, place, tiling, lanes_as="serial")
    *outer, lanes, terms = range(len(schedule.domain(total).loop))
    return bound(
        schedule.reorder(total, [*outer, terms, lanes]), total, ["unroll", "vectorize"], len(outer)
    )


def _are_lanes_neighbours(place: Placement, tiling: Tiling) -> bool:
    if tiling.row_lanes > 1:
        return place.order[place.rank - 1] == last_axis(place.shape)
    along = [k for k in place.order[place.rank :] if not is_unit(place.shape[k])]
    return along[-1:] == [last_axis(place.shape)]


def _by_blocks(
    schedule: Schedule, tensor: Tensor, rows: Rows, place: Placement, tiling: Tiling
) -> tuple[Schedule, list[str]]:
    """[blocks, sweeps, rows of a block, a row, row lanes], and the bindings of the first two."""
    others = range(len(place.order), len(schedule.domain(tensor).loop))
    schedule = schedule.reorder(tensor, [*place.order, *others])
    schedule = merged(schedule, tensor, place.rank, len(place.order) - place.rank)
    if rows.batch_rank:
        return _by_batches(schedule, tensor, rows, tiling)
    if tiling.row_lanes > 1:
        schedule = in_vectors(schedule, tensor, 0, place.rank, tiling.row_lanes)
        schedule = schedule.reorder(tensor, [0, *range(2, len(schedule.domain(tensor).loop)), 1])
    else:
        schedule = merged(schedule, tensor, 0, place.rank)
    schedule = schedule.split(tensor, 0, tiling.beside)
    if tiling.blocks:
        return schedule.split(tensor, 0, tiling.blocks), ["sweep", "blockIdx.x"]
    if tiling.sweeps:
        return schedule.split(tensor, 0, tiling.sweeps), ["blockIdx.x", "sweep"]
    return schedule, ["blockIdx.x"]


def _by_batches(
    schedule: Schedule, tensor: Tensor, rows: Rows, tiling: Tiling
) -> tuple[Schedule, list[str]]:
    """A block stays within one batch. The batches share out the blocks that the GPU holds."""
    schedule = merged(schedule, tensor, rows.batch_rank, rows.own.rank - rows.batch_rank)
    schedule = merged(schedule, tensor, 0, rows.batch_rank).split(tensor, 1, tiling.beside)
    if tiling.sweeps:
        return schedule.split(tensor, 1, tiling.sweeps), ["blockIdx.x", "blockIdx.z", "sweep"]
    if tiling.blocks == 1:
        return schedule, ["blockIdx.x", "sweep"]
    blocks = apply(Op.MAX, tiling.blocks // rows.batches, 1)
    return schedule.split(tensor, 1, blocks), ["blockIdx.x", "sweep", "blockIdx.z"]


def _along_rows(
    schedule: Schedule,
    tensor: Tensor,
    rows: Rows,
    place: Placement,
    tiling: Tiling,
    *,
    is_staged: bool = False,
    lanes_as: str = "vectorize",
) -> Schedule:
    """If it `is_staged` in shared memory, a block's rows lie there as they will in global."""
    schedule, kinds = _by_blocks(schedule, tensor, rows, place, tiling)
    schedule = schedule.allocate(tensor) if is_staged else schedule
    kinds.append(tiling.row_axis)
    along = [place.shape[k] for k in place.order[place.rank :]]
    if not all(map(is_unit, along)):
        schedule, within_a_row = _among_a_team(schedule, tensor, len(kinds), rows, place, tiling)
        kinds += [*within_a_row, lanes_as if tiling.lanes > 1 else "serial"]
    elif along:
        kinds.append("serial")
    if tiling.row_lanes > 1:
        kinds.append(lanes_as)
    return bound(schedule, tensor, kinds)


def _among_a_team(
    schedule: Schedule, tensor: Tensor, at: int, rows: Rows, place: Placement, tiling: Tiling
) -> tuple[Schedule, list[str]]:
    """A row as [parts, groups of steps, steps, threads, pieces, lanes], bound up to the lanes.

    Of a row that is joined from equal pieces, a thread takes the same places in each.
    """
    times, steps = rows.times_filled(place.shape), tiling.steps
    pieces = max(times, 1)
    if times == 1 and tiling.teams and steps % rows.pieces == 0:
        pieces, steps = rows.pieces, steps // rows.pieces
    unguarded = math.gcd(tiling.unguarded, steps)
    kinds = [tiling.part_axis if times else "serial", "unroll"]
    kinds += ["unswitch" if unguarded > 1 else "unroll", tiling.team_axis]
    if pieces > 1:
        schedule = schedule.split(tensor, at, pieces, inner=False)
    for factor in (tiling.lanes, tiling.across, unguarded, steps // unguarded):
        schedule = schedule.split(tensor, at + (pieces > 1), factor)
    if pieces > 1:
        order = list(range(len(schedule.domain(tensor).loop)))
        order.insert(at + len(kinds), order.pop(at))
        schedule = schedule.reorder(tensor, order)
        kinds.append("unroll")
    return schedule, kinds


def _flat(
    schedule: Schedule, tensor: Tensor, rows: Rows, place: Placement, tiling: Tiling
) -> Schedule:
    """A block's rows as one run, which starts on a vector's boundary whatever their length."""
    schedule, kinds = _by_blocks(schedule, tensor, rows, place, tiling)
    schedule = merged(schedule, tensor, len(kinds), 2)
    threads = {tiling.team_axis: tiling.across, tiling.row_axis: tiling.beside}
    lanes = VECTOR_BYTES // tensor.dtype.itemsize
    steps = -(-rows.times_filled(place.shape) * tiling.steps * tiling.lanes // lanes)
    for factor in (lanes, *(threads[axis] for axis in sorted(threads)), steps):
        schedule = schedule.split(tensor, len(kinds), factor)
    return bound(
        schedule, tensor, [*kinds, "serial", "unroll", *sorted(threads, reverse=True), "vectorize"]
    )
