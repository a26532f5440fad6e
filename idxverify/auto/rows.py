"""The scheduler for fusions that go row by row, such as norms and softmax: one launch for all."""

from dataclasses import replace
from typing import NamedTuple

from idxverify.auto.common import bound, in_rounds, merged
from idxverify.auto.pointwise import schedule_output
from idxverify.auto.row_fusions import Rows
from idxverify.auto.row_storage import restated
from idxverify.expr import Conditions
from idxverify.fusion import Tensor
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
    unguarded: int = 1  # steps that share one test of the row's end
    stages_outputs: bool = False  # in shared memory, from where they go out in vectors
    holds_results: bool = True  # costly ones, that two passes over a row need
    alone: bool = False  # on its multiprocessor, so that L2 still has a row for the next pass
    in_parts: bool = False  # a block takes one part of a row, so totals need earlier launches
    # With either of these a block goes on to more rows, and adds up its columns meanwhile.
    blocks: int = 0  # in the grid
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
        return "threadIdx.z" if self.teams > 1 else "threadIdx.y"


def lower_rows(rows: Rows, tiling: Tiling, assume: Conditions, layout: InputLayout) -> Program:
    holds_rows = tiling.teams > 0 or tiling.in_parts
    parts = restated(rows, holds_rows=holds_rows, holds_results=tiling.holds_results)
    schedule = Schedule(parts.fusion, assume)
    earlier = parts.totals if tiling.in_parts else []
    for tensor in earlier:
        schedule = _along_rows(schedule, tensor, rows, tiling)
        schedule = schedule.store(tensor, "global")
    for tensor in (tensor for tensor in parts.in_registers if tensor not in set(earlier)):
        schedule = _along_rows(schedule, tensor, rows, tiling).store(tensor, "registers")
    for output in parts.row_outputs:
        [source] = output.operation.operands
        if tiling.stages_outputs and rows.fills_rows(output.shape):
            schedule = _flat(_staged(schedule, source, rows, tiling), output, rows, tiling)
        else:
            schedule = _along_rows(schedule, output, rows, tiling)
    for tensor in parts.columns:
        schedule = _along_rows(schedule, tensor, rows, tiling)
    for output in dict.fromkeys(parts.fusion.outputs):
        if output not in {*parts.row_outputs, *parts.columns}:
            schedule = schedule_output(schedule, output)
    together = [*in_rounds(earlier), [*parts.row_outputs, *parts.columns]]
    program = lower_schedule(schedule, layout, contents=parts.contents, together=together)
    hints = replace(program.hints, is_alone=tiling.alone)
    return with_launches_joined(replace(program, hints=hints))


def _by_blocks(
    schedule: Schedule, tensor: Tensor, rows: Rows, tiling: Tiling
) -> tuple[Schedule, list[str]]:
    """[blocks, sweeps, rows of a block, a row], and the bindings of all but the last two."""
    schedule = merged(schedule, tensor, rows.rank, len(loop_shape(tensor)) - rows.rank)
    schedule = merged(schedule, tensor, 0, rows.rank).split(tensor, 0, tiling.beside)
    if tiling.blocks:
        return schedule.split(tensor, 0, tiling.blocks), ["sweep", "blockIdx.x"]
    if tiling.sweeps:
        return schedule.split(tensor, 0, tiling.sweeps), ["blockIdx.x", "sweep"]
    return schedule, ["blockIdx.x"]


def _along_rows(schedule: Schedule, tensor: Tensor, rows: Rows, tiling: Tiling) -> Schedule:
    schedule, kinds = _by_blocks(schedule, tensor, rows, tiling)
    kinds.append(tiling.row_axis)
    if not rows.is_one_a_row(shape := loop_shape(tensor)):
        groups = tiling.steps // tiling.unguarded
        for factor in (tiling.lanes, tiling.across, tiling.unguarded, groups):
            schedule = schedule.split(tensor, len(kinds), factor)
        kinds.append(tiling.part_axis if rows.fills_rows(shape) else "serial")
        kinds += ["unroll", "unswitch" if tiling.unguarded > 1 else "unroll"]
        kinds += ["threadIdx.x", "vectorize"]
    return bound(schedule, tensor, kinds)


def _staged(schedule: Schedule, tensor: Tensor, rows: Rows, tiling: Tiling) -> Schedule:
    """With the threads innermost, so that they write to different banks."""
    schedule = _along_rows(schedule, tensor, rows, tiling).store(tensor, "shared")
    *blocks, beside, teams, groups, steps, across, lanes = range(len(schedule.domain(tensor).loop))
    return schedule.reorder(tensor, [*blocks, teams, groups, steps, beside, across, lanes])


def _flat(schedule: Schedule, tensor: Tensor, rows: Rows, tiling: Tiling) -> Schedule:
    """A block's rows as one run, which starts on a vector's boundary whatever their length."""
    schedule, kinds = _by_blocks(schedule, tensor, rows, tiling)
    schedule = merged(schedule, tensor, len(kinds), 2)
    for factor in (VECTOR_BYTES // tensor.dtype.itemsize, tiling.across, tiling.beside):
        schedule = schedule.split(tensor, len(kinds), factor)
    return bound(schedule, tensor, [*kinds, "serial", tiling.row_axis, "threadIdx.x", "vectorize"])
