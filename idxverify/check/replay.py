"""Running a program thread by thread, in plain integers and with no hints, to see it go wrong.

A proof through hints can fail for a correct program, so only what a run shows is a refutation.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple, TypeAlias

from idxverify.evidence.search import Search, satisfies
from idxverify.evidence.verdict import show_point
from idxverify.expr import Evaluator, Expr, Point
from idxverify.expr.ops import TooLargeError
from idxverify.ir import (
    BLOCK_AXES,
    PARALLEL_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Buffer,
    Combine,
    For,
    If,
    Load,
    Program,
    Statement,
    Store,
    loads_in,
    parallel_extents,
    stores_in,
)

_STEPS = 50_000  # for one run
_STARTS = 8

Kind: TypeAlias = Literal["not written once", "unwritten read", "race", "barrier"]
Subject: TypeAlias = tuple[Kind, Buffer | None]


class Fault(NamedTuple):
    point: Point  # the sizes and, if it happens somewhere, the loop indices there
    detail: str


class Replay:
    """Runs of one program, whose structure has been checked, at a few small sizes."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._faults: dict[tuple[int, ...], dict[Subject, Fault]] = {}

    def find(self, subject: Subject, lead: Point | None) -> Fault | None:
        """The lead is where a step of the proof failed. Its sizes are tried first."""
        program = self._program
        for point in self._small_sizes if lead is None else [lead, *self._small_sizes]:
            sizes = {name: point.get(name, 1) for name in program.sizes}
            if not satisfies(Evaluator(*program.assumptions), sizes):
                continue
            if (key := tuple(sizes.values())) not in self._faults:
                self._faults[key] = _Run(program, sizes).faults
            if subject in self._faults[key]:
                return self._faults[key][subject]
        return None

    @cached_property
    def _small_sizes(self) -> list[Point]:
        points = Search(self._program.assumptions).points(_STARTS)
        return sorted(points, key=lambda point: sum(map(abs, point.values())))


class _CannotGoOnError(Exception):
    """An index is undefined, the threads have parted, or the steps ran out."""


class _Thread(NamedTuple):
    number: int
    place: dict[str, int]  # its index along each block and thread axis
    copies: dict[Buffer, object]  # which copy of each on-chip buffer it has now


class _Run:
    def __init__(self, program: Program, sizes: Point) -> None:
        self.faults: dict[Subject, Fault] = {}
        self._sizes, self._steps_left = sizes, _STEPS
        self._evaluator = cache(Evaluator)
        self._loads = cache(lambda store: loads_in([store]))
        self._writers: dict[tuple[Buffer, int], Point] = {}
        # On chip: the slots written before the last barrier and since, and who touched them since.
        self._settled: set[tuple[object, int]] = set()
        self._pending: set[tuple[int, object, int]] = set()
        self._touched: dict[tuple[Buffer, int], dict[tuple[int, bool], Point]] = {}
        with contextlib.suppress(_CannotGoOnError, TooLargeError):
            for launch in program.launches:
                self._launch(launch.body)
            self._find_unwritten(program)

    def _note(self, kind: Kind, buffer: Buffer | None, point: Point, detail: str) -> None:
        self.faults.setdefault((kind, buffer), Fault(point, detail))

    def _value(self, expr: Expr, point: Point) -> int:
        value: int | None = self._evaluator(expr)(point)[0]
        if value is None:
            raise _CannotGoOnError
        return value

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise _CannotGoOnError

    def _launch(self, body: Sequence[Statement]) -> None:
        grid = {axis: self._value(n, self._sizes) for axis, n in parallel_extents(body).items()}
        if min(grid.values(), default=1) < 1:
            return
        self._spend(math.prod(grid.values()))

        def places(axes: Sequence[str]) -> Iterator[dict[str, int]]:
            indices = itertools.product(*(range(grid.get(axis, 1)) for axis in axes))
            return (dict(zip(axes, index, strict=True)) for index in indices)

        for block in places(BLOCK_AXES):
            threads = [_Thread(k, block | at, {}) for k, at in enumerate(places(THREAD_AXES))]
            self._block([self._execute(body, thread, self._sizes, ()) for thread in threads])

    def _block(self, threads: Sequence[Iterator[tuple[Statement, Point]]]) -> None:
        """Each thread runs up to its next barrier. A join counts as one, though it may not wait."""
        self._settled.clear()
        while True:
            stops = [next(thread, None) for thread in threads]
            self._settled.update((copy, slot) for _, copy, slot in self._pending)
            self._pending.clear()
            self._touched.clear()
            if (first := next(filter(None, stops), None)) is None:
                return
            if missing := sum(stop is None or stop[0] is not first[0] for stop in stops):
                detail = f"this thread waits at a barrier that {missing} of its block miss"
                self._note("barrier", None, first[1], detail)
                raise _CannotGoOnError

    def _execute(
        self, body: Sequence[Statement], thread: _Thread, point: Point, turn: tuple[int, ...]
    ) -> Iterator[tuple[Statement, Point]]:
        """Stops at each barrier. `turn` has the indices of the serial loops around the body."""
        self._spend(1)
        for statement in body:
            match statement:
                case For() if statement.binding in PARALLEL_AXES:
                    inner = point | {statement.name: thread.place[statement.binding]}
                    yield from self._execute(statement.body, thread, inner, turn)
                case For():
                    for index in range(self._value(statement.extent, point)):
                        inner = point | {statement.name: index}
                        yield from self._execute(statement.body, thread, inner, (*turn, index))
                case If():
                    taken = self._value(statement.condition, point)
                    arm = statement.then if taken else statement.otherwise
                    yield from self._execute(arm, thread, point, turn)
                case Store():
                    self._store(statement, thread, point)
                case Allocate():
                    self._allocate(statement, thread, point, turn)
                case Barrier() | Combine():
                    yield statement, point

    def _allocate(
        self, allocation: Allocate, thread: _Thread, point: Point, turn: tuple[int, ...]
    ) -> None:
        buffer = allocation.buffer
        thread.copies[buffer] = buffer, turn, None if buffer.memory == "shared" else thread.number
        if allocation.fill is not None:
            self._spend(size := self._value(buffer.index_extents[0], point))
            for slot in range(size):
                self._touch(buffer, slot, thread, point, writes=True)

    def _store(self, store: Store, thread: _Thread, point: Point) -> None:
        load: Load
        for load in self._loads(store):
            if load.buffer.memory != "global" and self._value(load.guard, point):
                slot = self._value(load.index[0], point)
                self._touch(load.buffer, slot, thread, point, writes=False)
        buffer, position = store.buffer, 0
        for index, extent in zip(store.index, buffer.index_extents, strict=True):
            at, size = self._value(index, point), self._value(extent, point)
            if not 0 <= at < size:
                return  # which is for the line on bounds to say
            position = position * size + at
        if buffer.memory != "global":
            self._touch(buffer, position, thread, point, writes=True)
        elif (earlier := self._writers.get((buffer, position))) is None:
            self._writers[buffer, position] = point
        else:
            detail = f"{buffer.name}[{position}] is written here, and also {self._where(earlier)}"
            self._note("not written once", buffer, point, detail)

    def _touch(
        self, buffer: Buffer, slot: int, thread: _Thread, point: Point, *, writes: bool
    ) -> None:
        copy, name = thread.copies.get(buffer), f"{buffer.name}[{slot}]"
        if copy is None:
            raise _CannotGoOnError
        if writes:
            self._pending.add((thread.number, copy, slot))
        elif (copy, slot) not in self._settled and (thread.number, copy, slot) not in self._pending:
            self._note("unwritten read", buffer, point, f"{name} can be read before it is written")
        if buffer.memory != "shared" or ("race", buffer) in self.faults:
            return
        # Every turn of a loop uses the same shared memory, so copies do not keep threads apart.
        earlier = self._touched.setdefault((buffer, slot), {})
        for (other, wrote), there in earlier.items():
            if other != thread.number and (wrote or writes):
                detail = (
                    f"{name} is {'written' if writes else 'read'} here, and another thread "
                    f"{'writes' if wrote else 'reads'} it {self._where(there)}, "
                    "with no barrier between"
                )
                self._note("race", buffer, point, detail)
                return
        if writes or len(earlier) < 2:  # of two readers, one is not the thread that writes next
            earlier[thread.number, writes] = point

    def _find_unwritten(self, program: Program) -> None:
        stores = stores_in(program.body)
        for buffer in (*program.outputs, *program.scratch):
            adds = [store.accumulate for store in stores if store.buffer is buffer]
            if adds and all(adds):  # a count may stay at zero
                continue
            size = math.prod(max(self._value(n, self._sizes), 0) for n in buffer.shape)
            position = next((k for k in range(size) if (buffer, k) not in self._writers), None)
            if position is not None:
                detail = f"{buffer.name}[{position}] is never written"
                self._note("not written once", buffer, self._sizes, detail)

    def _where(self, point: Point) -> str:
        loops = {name: at for name, at in point.items() if name not in self._sizes}
        return f"at {show_point(loops)}" if loops else "earlier"
