"""That a loop with a `Pipeline` does what it does without. Every other proof is of the latter.

Turn t must be the t-th fetch. A wait then tells which turns have arrived, and a barrier after it
that they have for all threads, and that every earlier turn has been read.
"""

from collections.abc import Iterator
from functools import partial

from idxverify.check.barriers import barriers_are_uniform
from idxverify.check.obligation import Obligation, unmet
from idxverify.check.sites import Site
from idxverify.check.survey import Survey, label
from idxverify.evidence.verdict import Verdict
from idxverify.expr import const, disjunction, negate, var
from idxverify.ir import Allocate, Barrier, For, If, Store, loads_in, statements, stores_in
from idxverify.ir.nodes import Fetch, Pipeline, Wait


def obligations(survey: Survey) -> Iterator[Obligation]:
    outside_it = {site.statement: site for site in survey.sites[::-1]}  # a statement's first site
    for loop in statements(survey.program.body):
        if not isinstance(loop, For) or loop.pipeline is None:
            continue
        proof = _Pipelined(survey, outside_it[loop], loop, loop.pipeline)
        yield Obligation("only copies to shared memory run ahead", proof.only_copies_run_ahead)
        for source in dict.fromkeys(load.buffer for load in loads_in(loop.copies)):
            statement = f"{source.name} is fetched for each turn of its loop, and for no other"
            yield Obligation(statement, proof.fetches_each_turn, ("bounds",), source)
        for buffer in loop.staged:
            stage = partial("no stage of {} is {}".format, label(buffer))
            arrives, stays = stage("read before it arrives"), stage("overwritten before it is read")
            yield Obligation(arrives, proof.arrives_in_time, ("unwritten", "race"), buffer)
            yield Obligation(stays, proof.stays_until_read, ("race",), buffer)


class _Pipelined:
    def __init__(self, survey: Survey, site: Site, loop: For, pipeline: Pipeline) -> None:
        self._survey, self._site, self._loop, self._pipeline = survey, site, loop, pipeline
        self._before, self._within = site.context, site.context.inside(loop)
        self._early = [step for step in pipeline.prologue if isinstance(step, Fetch)]
        self._turn, self._ahead = var(loop.name), len(self._early)

    def only_copies_run_ahead(self) -> Iterator[Verdict]:
        """Then they give the same at any time, and one barrier does for all that stood by them."""
        loop, staged = self._loop, self._loop.staged
        if not self._survey.program.is_lowered or loop.binding not in ("serial", "unroll"):
            yield unmet("the loop is a serial one in a lowered program")
        if not all(
            isinstance(x, If | Store) or (isinstance(x, For) and x.is_ordered and not x.pipeline)
            for x in statements(loop.copies)
        ):
            yield unmet("what runs ahead is plain loops, tests and stores")
        is_filled = any(
            isinstance(x, Allocate) and x.fill and x.buffer in staged for x in loop.body
        )
        if is_filled or any(buffer.memory != "shared" for buffer in staged):
            yield unmet("each staged buffer is in shared memory, and starts unwritten")
        if any(load.buffer.memory != "global" for load in loads_in(loop.copies)):
            yield unmet("what runs ahead reads only global memory")
        early, late = stores_in(loop.copies), stores_in(loop.rest)
        if any(x.buffer not in staged or x.accumulate for x in early) or any(
            x.buffer in staged for x in late
        ):
            yield unmet("just what runs ahead writes the staged buffers, and it writes no other")
        if not staged or self._pipeline.stages < 1:
            yield unmet("there is a stage of some buffer")

    def fetches_each_turn(self) -> Iterator[Verdict]:
        yield from self.only_copies_run_ahead()
        later = [step for step in self._pipeline.each_turn if isinstance(step, Fetch)]
        if len(later) != 1:
            yield unmet("each turn has one fetch")
        fetches = [(self._before, fetch, const(k)) for k, fetch in enumerate(self._early)]
        fetches += [(self._within, fetch, self._turn + self._ahead) for fetch in later]
        for context, fetch, turn in fetches:
            exists = turn < self._loop.extent
            yield context.decide(fetch.turn == turn)
            yield context.decide(disjunction([negate(fetch.guard), exists]))
            yield context.decide(disjunction([negate(exists), fetch.guard]))

    def arrives_in_time(self) -> Iterator[Verdict]:
        yield from self._is_in_step()
        latest, awaited, arrived = self._ahead - 1, -1, -1  # turns, counted from this one
        for step in self._pipeline.each_turn:
            if isinstance(step, Fetch):
                latest += 1
            elif isinstance(step, Wait) and step.pending >= 0:
                awaited = max(awaited, latest - step.pending)
            elif isinstance(step, Barrier):
                arrived = awaited
        if arrived < 0:
            yield unmet("each turn waits for its own copies, and then for all threads")

    def stays_until_read(self) -> Iterator[Verdict]:
        yield from self.arrives_in_time()  # or a late copy could land on a newer one
        pipeline, turn = self._pipeline, self._turn
        # Without a barrier before the fetch, a slow thread may still be reading the turn before.
        in_use = self._ahead + (1 if _starts_at_a_barrier(pipeline.each_turn) else 2)
        for later in (turn + gap for gap in range(1, in_use)):
            apart = later % pipeline.stages != turn % pipeline.stages
            yield self._within.decide(disjunction([later >= self._loop.extent, apart]))
        runs_again = any(loop.is_ordered for loop in self._before.loops)
        if runs_again and not _starts_at_a_barrier(pipeline.prologue):
            yield unmet("a loop that runs again has a barrier before its first fetch")

    def _is_in_step(self) -> Iterator[Verdict]:
        """The pipeline's barriers are then reached by all, as that of the loop's body is."""
        yield from self.fetches_each_turn()
        loop, pipeline = self._loop, self._pipeline
        barriers = (x for x in (*pipeline.prologue, *pipeline.each_turn) if isinstance(x, Barrier))
        if any(barrier.scope != "block" for barrier in barriers) or not any(
            isinstance(x, Barrier) for x in loop.body
        ):
            yield unmet("its body has a barrier, and all barriers are the block's")
        yield self._before.decide(loop.extent >= 1)
        yield from barriers_are_uniform(self._survey, self._site.launch)


def _starts_at_a_barrier(steps: tuple[Fetch | Wait | Barrier, ...]) -> bool:
    return isinstance(next((x for x in steps if not isinstance(x, Wait)), None), Barrier)
