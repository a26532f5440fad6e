"""Watching memory while threads run: races, and reads of what nothing wrote."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from idxverify.expr import Point
from idxverify.ir import Statement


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


class Watch:
    """A cell is an element of one piece of memory. Each allocation of it is another generation."""

    def __init__(self) -> None:
        self._written: dict[tuple[object, object], Touch] = {}
        self._touches: dict[object, dict[str, Touch]] = {}

    def writer(self, cell: object, generation: object) -> Touch | None:
        return self._written.get((cell, generation))

    def rivals(self, cell: object, touch: Touch) -> Iterator[Touch]:
        for other in self._touches.get(cell, {}).values():
            conflict = (touch.writes or other.writes) and not (touch.is_atomic and other.is_atomic)
            if conflict and touch.moment.is_unordered_with(other.moment):
                yield other

    def record(self, cell: object, generation: object, touch: Touch) -> None:
        """Of two readers, one is not the thread that writes next. So two are kept."""
        kept = self._touches.setdefault(cell, {})
        if touch.writes:
            self._written[cell, generation] = kept["write"] = touch
            return
        if "read" in kept and kept["read"].moment != touch.moment:
            kept["earlier read"] = kept["read"]
        kept["read"] = touch
