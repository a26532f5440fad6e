"""A loop whose copies to shared memory run ahead of their reads, through a circular buffer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from idxverify.check.context import Context
from idxverify.errors import ScheduleError
from idxverify.expr import Expr, const, var
from idxverify.fusion import Tensor
from idxverify.ir import Barrier, Body, For
from idxverify.ir.nodes import Fetch, Pipeline, Wait
from idxverify.lower.index_code import index_code
from idxverify.lower.stages import Stage
from idxverify.schedule.setup import LAUNCH_LOOPS


def check_circular(everything: Sequence[Stage], counts: Mapping[Tensor, int]) -> None:
    for stage in (stage for stage in everything if stage.tensor in counts):
        if not stage.depth or (loop := stage.path[stage.depth - 1]).binding in LAUNCH_LOOPS:
            raise ScheduleError(
                f"The circular buffer of {stage.tensor} needs a serial loop to run ahead in. "
                "Inline it so that the last loop that it shares is one."
            )
        if stage.producers or stage.reduced is not None:
            raise ScheduleError(
                f"The circular buffer of {stage.tensor} must be filled straight from global "
                "memory, with no reduction and no other buffer on the way."
            )
        if len({counts[other.tensor] for other in loop.placed if other.tensor in counts}) > 1:
            raise ScheduleError(
                f"{stage.tensor} shares the loop {loop.axis} with a circular buffer that has "
                "another number of stages. Give them the same."
            )


def pipelined(header: For, copies: Body, rest: Body, stages: int, context: Context) -> For:
    """One stage is read while the others are on their way."""

    def fetch(turn: Expr, known: Context) -> Fetch:
        return Fetch(turn, index_code(turn < header.extent, known))

    ahead = stages - 1
    runs_again = any(loop.is_ordered for loop in context.loops)
    prologue = [fetch(const(turn), context) for turn in range(ahead)]
    later = fetch(var(header.name) + ahead, context.inside(header))
    pipeline = Pipeline(
        stages,
        length=len(leading := (Barrier(), *copies, Barrier())),
        prologue=(Barrier(), *prologue) if runs_again else tuple(prologue),
        each_turn=(Wait(pending=ahead - 1), Barrier(), later),
    )
    return replace(header, body=(*leading, *rest), pipeline=pipeline)
