"""Running any program thread by thread, in plain integers and with no hints, to see it go wrong."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from idxverify import limits
from idxverify.evidence.search import OpenPoint
from idxverify.evidence.verdict import show_point
from idxverify.expr import Evaluator, Expr, Point
from idxverify.expr.evaluate import why_undefined
from idxverify.expr.ops import TooLargeError
from idxverify.ir import (
    BLOCK_AXES,
    PARALLEL_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Buffer,
    Combine,
    Evaluate,
    Fits,
    For,
    If,
    IndexValue,
    Load,
    Lookup,
    Program,
    Statement,
    Store,
    parallel_extents,
    stores_in,
    values,
)
from idxverify.ir.faults import Fault, Kind
from idxverify.ir.nodes import Fetch, Wait, has_barrier, loads_within
from idxverify.ir.program import is_outcome
from idxverify.simulator.machine import machine_faults
from idxverify.simulator.watch import Cell, Moment, Touch, Watch

_STEPS = 50_000


class Seen(NamedTuple):
    fault: Fault
    launch: int
    buffer: Buffer | None
    is_at_the_end: bool = False  # an element that nothing wrote


class Focus(NamedTuple):
    """Iterations to run alone, where the whole program is too large."""

    loops: Mapping[str, int]
    thread: Mapping[str, int]  # the index along each block and thread axis


class _StopError(Exception):
    """The threads have parted, the steps ran out, or the fault that was wanted is found."""


class _UndefinedError(Exception):
    """The statement cannot be finished."""


@dataclass
class _Runner:
    """The host, or one thread."""

    point: OpenPoint
    moment: Moment
    place: Mapping[str, int] = field(default_factory=dict)
    loops: tuple[For, ...] = ()
    copies: dict[Buffer, tuple[object, tuple[object, ...]]] = field(
        default_factory=dict
    )  # and generations
    fetches: list[list[tuple[Cell, object, Touch]]] = field(default_factory=list)  # on their way
    is_fetching: bool = False


class ThreadRun:
    """`given` has the sizes, and the elements of integer buffers that are not 0.

    A run that is focused checks machine types too, but cannot tell what is never written.
    """

    def __init__(
        self,
        program: Program,
        given: Point,
        focus: Sequence[Focus] = (),
        until: Callable[[Seen], bool] = lambda _: False,
    ) -> None:
        self.seen: list[Seen] = []
        self._program, self._given, self._focus, self._until = program, given, focus, until
        self._watch, self._steps_left, self._launch = Watch(program, sees_all=not focus), _STEPS, 0
        self._noted: set[object] = set()
        self._has_ended = False
        self._inputs, buffers = set(program.inputs), program.buffers
        self._evaluator, self._values = cache(Evaluator), cache(values)
        self._loads_within = cache(lambda expr: loads_within(expr, buffers))
        self._has_barrier = cache(has_barrier)
        self._changing = {store.buffer for store in stores_in(program.body)}
        host = _Runner(OpenPoint(given, lambda _: 0), Moment(None, (), (), 0, ()))
        with contextlib.suppress(_StopError, _UndefinedError, TooLargeError):
            for self._launch, (_, body) in enumerate(program.launches):
                if not program.is_lowered:
                    list(self._execute(body, host))
                elif body:
                    self._run_grid(body, host)
            if not focus:
                self._find_unfilled(host)

    @property
    def ran_out(self) -> bool:
        return self._steps_left < 0

    def _note(
        self, kind: Kind, line: int, point: Point, message: str, buffer: Buffer | None = None
    ) -> None:
        if (key := (kind, line, buffer, self._launch, self._has_ended)) in self._noted:
            return
        self._noted.add(key)
        shown = {name: value for name, value in point.items() if not is_outcome(name)}
        kernel = self._program.launches[self._launch].kernel
        self.seen.append(
            Seen(Fault(kind, kernel, line, shown, message), self._launch, buffer, self._has_ended)
        )
        if self._until(self.seen[-1]):
            raise _StopError

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise _StopError

    def _size(self, expr: Expr, point: Point) -> int:
        value: int | None = self._evaluator(expr)(point)[0]
        if value is None:
            raise _UndefinedError
        return value

    def _compute(self, expr: Expr, statement: Statement, runner: _Runner) -> int:
        evaluator, point = self._evaluator(expr), runner.point
        for load in self._loads_within(expr):
            if self._evaluator(load.guard)(point)[0]:
                self._access(load, statement, runner)
        if self._focus and self._program.is_lowered:
            for kind, message in machine_faults(evaluator, point, self._program.index_type):
                self._note(kind, statement.line, point, message)
        value: int | None = evaluator(point)[0]
        if value is None:
            self._note("division", statement.line, point, why_undefined(expr, point))
            raise _UndefinedError
        return value

    # Threads

    def _run_grid(self, body: Sequence[Statement], host: _Runner) -> None:
        extents = {axis: self._size(n, host.point) for axis, n in parallel_extents(body).items()}
        line, threads = body[0].line, math.prod(extents.get(axis, 1) for axis in THREAD_AXES)
        for axis, extent in extents.items():
            if not 1 <= extent <= limits.GRID[axis]:
                message = f"{axis} has the extent {extent}, and not 1 to {limits.GRID[axis]}"
                self._note("grid", line, host.point, message)
        if threads > limits.THREADS:
            self._note(
                "grid", line, host.point, f"a block has {threads} threads, past {limits.THREADS}"
            )
        grid = object()
        for block in self._places(BLOCK_AXES, extents):
            runners = [
                _Runner(
                    OpenPoint(host.point, lambda _: 0),
                    Moment(grid, block, thread, 0, host.moment.iterations),
                    dict(zip(PARALLEL_AXES, (*block, *thread), strict=True)),
                    host.loops,
                    dict(host.copies),
                )
                for thread in self._places(THREAD_AXES, extents)
            ]
            self._run_block(body, runners)

    def _places(self, axes: Sequence[str], extents: Mapping[str, int]) -> list[tuple[int, ...]]:
        counts = [extents.get(axis, 1) for axis in axes]
        if not self._focus:
            self._spend(math.prod(max(count, 0) for count in counts))
            return list(itertools.product(*map(range, counts))) if min(counts) > 0 else []
        places = {tuple(focus.thread.get(axis, 0) for axis in axes) for focus in self._focus}
        return sorted(
            at for at in places if all(0 <= k < n for k, n in zip(at, counts, strict=True))
        )

    def _run_block(self, body: Sequence[Statement], runners: Sequence[_Runner]) -> None:
        """Each thread runs up to its next barrier or join."""
        threads = [self._execute(body, runner) for runner in runners]
        while any(stops := [next(thread, None) for thread in threads]):
            waiting, stop = next(pair for pair in zip(runners, stops, strict=True) if pair[1])
            assert stop is not None
            absent = (x for x, other in zip(runners, stops, strict=True) if other is not stop)
            if (other := next(absent, None)) is not None:
                thread = {axis: at for axis, at in other.place.items() if at != waiting.place[axis]}
                message = (
                    f"this thread waits at a barrier that the one at {show_point(thread)} misses"
                )
                self._note("barrier", stop.line, waiting.point, message)
                raise _StopError
            for runner in runners if isinstance(stop, Barrier) else ():
                runner.moment = runner.moment._replace(
                    barriers_passed=runner.moment.barriers_passed + 1
                )

    # Statements

    def _execute(self, body: Sequence[Statement], runner: _Runner) -> Iterator[Statement]:
        """Stops at each barrier and join."""
        self._spend(1)
        for statement in body:
            try:
                match statement:
                    case For():
                        yield from self._loop(statement, runner)
                    case If():
                        taken = self._compute(statement.condition, statement, runner)
                        yield from self._execute(
                            statement.then if taken else statement.otherwise, runner
                        )
                    case Barrier() | Combine():
                        yield statement
                    case Store():
                        self._store(statement, runner)
                    case Allocate():
                        self._allocate(statement, runner)
                    case Evaluate():
                        self._compute(statement.expr, statement, runner)
                    case Fits():
                        self._check_type(statement, runner.point)
            except _UndefinedError:
                if not self._focus:  # whatever follows might be put down to this
                    raise _StopError from None

    def _loop(self, loop: For, runner: _Runner) -> Iterator[Statement]:
        extent, outer = self._compute(loop.extent, loop, runner), runner.loops
        if loop.binding in PARALLEL_AXES and runner.moment.grid is None:
            self._run_grid([loop], runner)
            return
        around, run = runner.moment.iterations, (object() if loop.binding == "parallel" else None)
        runner.loops = (*outer, loop)
        if loop.pipeline:
            yield from self._pipeline_steps(loop, loop.pipeline.prologue, runner)
        for index in self._indices(loop, extent, runner):
            runner.point[loop.name] = index
            if run is not None:
                runner.moment = runner.moment._replace(iterations=(*around, (run, index)))
            if loop.pipeline:
                yield from self._pipeline_steps(loop, loop.pipeline.each_turn, runner)
                self._take_stage(loop, runner)
            yield from self._execute(loop.rest, runner)
        runner.point.pop(loop.name, None)
        runner.loops, runner.moment = outer, runner.moment._replace(iterations=around)

    def _pipeline_steps(
        self, loop: For, steps: Sequence[Fetch | Wait | Barrier], runner: _Runner
    ) -> Iterator[Statement]:
        for step in steps:
            if isinstance(step, Barrier):
                yield step
            elif isinstance(step, Fetch):
                yield from self._fetch(loop, step, runner)
            while isinstance(step, Wait) and len(runner.fetches) > max(step.pending, 0):
                for cell, generation, touch in runner.fetches.pop(0):
                    self._record(cell, generation, touch._replace(moment=runner.moment))

    def _fetch(self, loop: For, fetch: Fetch, runner: _Runner) -> Iterator[Statement]:
        runner.fetches.append([])
        if self._compute(fetch.guard, loop, runner):
            point = OpenPoint(runner.point, lambda _: 0)
            point[loop.name] = self._compute(fetch.turn, loop, runner)
            ahead = replace(runner, point=point, copies=dict(runner.copies), is_fetching=True)
            self._take_stage(loop, ahead)
            yield from self._execute(loop.copies, ahead)

    def _take_stage(self, loop: For, runner: _Runner) -> None:
        assert loop.pipeline is not None
        for buffer in loop.staged:
            self._allocate(Allocate(buffer), runner)
            copy, generation = runner.copies[buffer]
            stage = runner.point[loop.name] % loop.pipeline.stages
            runner.copies[buffer] = (copy, stage), generation

    def _indices(self, loop: For, extent: int, runner: _Runner) -> Iterable[int]:
        if loop.binding in PARALLEL_AXES:
            return [runner.place[loop.binding]]
        counts_barriers = len(self._focus) > 1 and runner.place and self._has_barrier(loop.body)
        if not self._focus or counts_barriers:
            return range(extent)
        wanted = {focus.loops.get(loop.name, -1) for focus in self._focus}
        return sorted(index for index in wanted if 0 <= index < extent)

    def _check_type(self, typed: Fits, point: Point) -> None:
        is_computed, value = self._evaluator(typed.when, typed.expr)(point)
        if is_computed and value is not None and not typed.type.low <= value <= typed.type.high:
            message = f"{typed.expr} is {value}, which does not fit int{typed.type.bits}"
            self._note("overflow", typed.line, point, message)

    def _store(self, store: Store, runner: _Runner) -> None:
        for value in self._values(store.value):
            if isinstance(value, IndexValue):
                self._compute(value.expr, store, runner)
            elif isinstance(value, Load) and self._compute(value.guard, store, runner):
                self._access(value, store, runner)
            elif isinstance(value, Lookup):  # it can be anything in range
                extent = self._compute(value.extent, store, runner)
                runner.point[value.name] = self._given.get(value.name, 0) % max(extent, 1)
        self._access(store, store, runner)

    # Memory

    def _allocate(self, allocation: Allocate, runner: _Runner) -> None:
        buffer = allocation.buffer
        for extent in buffer.shape:
            self._compute(extent, allocation, runner)
        shared_by = THREAD_AXES if buffer.memory == "shared" else ()
        loops = [(x, runner.point[x.name]) for x in runner.loops if x.binding not in shared_by]
        runner.copies[buffer] = tuple(at for x, at in loops if not x.is_ordered), tuple(loops)
        if allocation.fill is not None:
            self._spend(size := self._size(buffer.index_extents[0], runner.point))
            for slot in range(size):
                self._touch(
                    buffer,
                    (slot,),
                    runner,
                    Touch(runner.moment, allocation, dict(runner.point), True),
                )

    def _access(self, access: Load | Store, statement: Statement, runner: _Runner) -> None:
        buffer, point = access.buffer, runner.point
        index = tuple(self._compute(part, statement, runner) for part in access.index)
        shape = [self._size(extent, point) for extent in buffer.index_extents]
        if not all(0 <= at < extent for at, extent in zip(index, shape, strict=True)):
            message = f"{buffer.name}{list(index)} is outside {shape}"
            self._note("bounds", statement.line, point, message, buffer)
        elif buffer in self._changing or buffer not in self._inputs:
            writes = isinstance(access, Store)
            is_atomic = isinstance(access, Store) and access.is_atomic
            self._touch(
                buffer,
                index,
                runner,
                Touch(runner.moment, statement, dict(point), writes, is_atomic),
            )

    def _touch(self, buffer: Buffer, index: tuple[int, ...], runner: _Runner, touch: Touch) -> None:
        cell, generation = Cell(buffer, index), tuple[object, ...]()
        if buffer in runner.copies:
            grid, block, thread, *_ = touch.moment
            owner = {"global": (), "shared": (grid, block), "registers": (grid, block, thread)}
            copy, generation = runner.copies[buffer]
            cell = Cell(buffer, index, (owner[buffer.memory], copy))
        if runner.is_fetching and touch.writes:  # it spoils the cell now, and fills it later
            runner.fetches[-1].append((cell, generation, touch))
            self._watch.promise(cell, generation)
            generation = (None,)
        self._record(cell, generation, touch)

    def _record(self, cell: Cell, generation: object, touch: Touch) -> None:
        for kind, message in self._watch.touch(cell, generation, touch):
            self._note(kind, touch.statement.line, touch.point, message, cell.buffer)

    def _find_unfilled(self, host: _Runner) -> None:
        program, self._has_ended = self._program, True
        for buffer in (*program.outputs, *(program.scratch if program.is_lowered else ())):
            stores = [
                (number, store)
                for number, launch in enumerate(program.launches)
                for store in stores_in(launch.body)
                if store.buffer is buffer
            ]
            if any(store.is_atomic for _, store in stores):  # a count may stay at zero
                continue
            extents = buffer.index_extents if buffer.spacing is None else buffer.shape
            steps = () if buffer.spacing is None else buffer.spacing.strides
            shape, strides = ([self._size(x, host.point) for x in xs] for xs in (extents, steps))
            if (cell := self._watch.first_unwritten(buffer, shape, strides)) is not None:
                self._launch, line = (stores[0][0], stores[0][1].line) if stores else (0, 0)
                self._note("unwritten", line, self._given, f"{cell} is never written", buffer)
