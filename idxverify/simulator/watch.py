"""Watching memory while threads run: races, and reads of what nothing wrote."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from idxverify.evidence.verdict import show_point
from idxverify.expr import Point
from idxverify.ir import THREAD_AXES, Buffer, Program, Statement
from idxverify.ir.faults import Kind

_MOST_WRITES_KEPT = 8


class Moment(NamedTuple):
    """Enough of when and where something runs to tell what it is ordered with."""

    grid: object  # one launch of blocks and threads, or None on the host
    block: tuple[int, ...]
    thread: tuple[int, ...]
    barriers_passed: int
    iterations: tuple[tuple[object, int], ...]  # each run of a parallel loop, and the index in it

    def is_unordered_with(self, other: Moment) -> bool:
        for (run, index), (other_run, other_index) in zip(
            self.iterations, other.iterations, strict=False
        ):
            if run is other_run and index != other_index:
                return True
        if self.grid is None or self.grid is not other.grid:
            return False
        unseparated = self.thread != other.thread and self.barriers_passed == other.barriers_passed
        return self.block != other.block or unseparated


class Touch(NamedTuple):
    moment: Moment
    statement: Statement
    point: Point
    writes: bool
    is_atomic: bool = False


class Cell(NamedTuple):
    """An element of one piece of memory."""

    buffer: Buffer
    at: tuple[int, ...]
    copy: object = ()

    def __str__(self) -> str:
        return f"{self.buffer.name}{list(self.at)}"


class Watch:
    """Each allocation of the same memory is another generation, which starts unwritten."""

    def __init__(self, program: Program, *, sees_all: bool) -> None:
        self._program, self._inputs, self._sees_all = program, set(program.inputs), sees_all
        self._writes: dict[tuple[Cell, object], list[Touch]] = {}
        self._touches: dict[Cell, dict[str, Touch]] = {}
        self._promised: dict[Cell, object] = {}

    def promise(self, cell: Cell, generation: object) -> None:
        """A copy to it has started, so what it held for an earlier generation is lost."""
        self._promised[cell] = generation

    def touch(self, cell: Cell, generation: object, touch: Touch) -> list[tuple[Kind, str]]:
        """Record it, and say what is wrong with it."""
        writes = self._writes.setdefault((cell, generation), [])
        faults = list(self._faults(cell, touch, writes))
        if writes and not touch.writes and self._promised.get(cell, generation) != generation:
            faults.append(("race", f"{cell} is read here, after a later turn's copy to it began"))
        kept = self._touches.setdefault(cell, {})
        if touch.writes:
            kept["write"] = touch
            if len(writes) < _MOST_WRITES_KEPT:
                writes.append(touch)
        else:  # of two readers, one is not the thread that writes next
            if "read" in kept and kept["read"].moment != touch.moment:
                kept["earlier read"] = kept["read"]
            kept["read"] = touch
        return faults

    def first_unwritten(
        self, buffer: Buffer, shape: Sequence[int], strides: Sequence[int]
    ) -> Cell | None:
        """Given strides, the gaps between the elements do not count."""
        places = (
            (sum(map(operator.mul, at, strides)),) if strides else at for at in _elements(shape)
        )
        cells = (Cell(buffer, at) for at in places)
        return next((cell for cell in cells if not self._writes.get((cell, ()))), None)

    def _faults(
        self, cell: Cell, touch: Touch, writes: Sequence[Touch]
    ) -> Iterator[tuple[Kind, str]]:
        for other in self._touches.get(cell, {}).values():
            conflict = (touch.writes or other.writes) and not (touch.is_atomic and other.is_atomic)
            if conflict and touch.moment.is_unordered_with(other.moment):
                rival = f"{_done(other)} {self._where(other)}"
                yield "race", f"{cell} is {_done(touch)} here, and is also {rival}, in either order"
        if touch.writes:
            if writes and cell.buffer.memory == "global" and self._program.is_lowered:
                yield "rewritten", f"{cell} is written here, and also {self._where(writes[0])}"
            return
        knows_writes = self._sees_all and len(writes) < _MOST_WRITES_KEPT
        may_be_first = all(touch.moment.is_unordered_with(write.moment) for write in writes)
        if knows_writes and may_be_first and cell.buffer not in self._inputs:
            yield "unwritten", f"{cell} can be read before it is written"

    def _where(self, touch: Touch) -> str:
        sizes = self._program.sizes
        loops = {
            name: at for name, at in touch.point.items() if name not in sizes and "[" not in name
        }
        place = loops or dict(zip(THREAD_AXES, touch.moment.thread, strict=False))
        line = f"on line {touch.statement.line} " if touch.statement.line else ""
        return f"{line}at {show_point(place)}" if place else f"{line}earlier"


def _done(touch: Touch) -> str:
    return "written" if touch.writes else "read"


def _elements(shape: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Lazily, since a shape can be huge."""
    if not shape:
        yield ()
        return
    for first in range(shape[0]):
        yield from ((first, *rest) for rest in _elements(shape[1:]))
