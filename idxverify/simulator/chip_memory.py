"""Registers and shared memory in the simulator, with a watch on who touches each slot.

Every iteration round an allocation gets a copy, so that all of them can run at once.
"""

from dataclasses import replace

import numpy as np

from idxverify.ir.nodes import PARALLEL_AXES, THREAD_AXES, Allocate, Combine, Join
from idxverify.simulator.points import Array, Points, SimulationError, check_size


class ChipMemory:
    def __init__(self, allocation: Allocate, points: Points) -> None:
        self._buffer = buffer = allocation.buffer
        self._size, self._is_shared = int(buffer.index_extents[0]), buffer.memory == "shared"
        copy = points.groups(THREAD_AXES) if self._is_shared else np.arange(points.count)
        self.points = replace(points, columns=points.columns | {buffer: copy})
        check_size(slots := (int(copy.max(initial=-1)) + 1) * self._size)
        fill = allocation.fill
        self._data = np.full(slots, 0 if fill is None else fill.value, buffer.dtype)
        self._written = np.full(slots, fill is not None)
        self._writer = np.zeros(slots * self._is_shared, np.int16)
        self._unsettled = np.zeros(slots * self._is_shared, bool)  # written since the last barrier
        self._read_across = False  # since the last barrier

    def write(self, points: Points, index: Array, value: Array, accumulate: Join | None) -> None:
        slots = points.columns[self._buffer] * self._size + index
        if self._is_shared:
            threads = points.threads
            clash = self._unsettled[slots] & (self._writer[slots] != threads)
            self._writer[slots], self._unsettled[slots] = threads, True
            self._refuse(
                clash | (self._writer[slots] != threads), index, "two threads race to write"
            )
        if accumulate:
            self._refuse(~self._written[slots], index, "nothing has written")
            getattr(np, accumulate).at(self._data, slots, value)
        else:
            self._data[slots], self._written[slots] = value, True

    def read(self, points: Points, index: Array) -> Array:
        slots = points.columns[self._buffer] * self._size + index
        self._refuse(~self._written[slots], index, "nothing has written")
        if self._is_shared:
            across = self._writer[slots] != points.threads
            self._refuse(across & self._unsettled[slots], index, "a read races with the write to")
            self._read_across |= bool(across.any())
        loaded: Array = self._data[slots]
        return loaded

    def synchronize(self) -> None:
        self._unsettled[:], self._read_across = False, False

    def combine(self, combine: Combine) -> None:
        groups, rows = self.points.groups(combine.axes), self._data.reshape(-1, self._size)
        order = np.argsort(groups, kind="stable")
        starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        if len(rows):
            rows[:] = getattr(np, combine.function).reduceat(rows[order], starts)[groups]

    def release(self) -> None:
        serial = (loop for loop in self.points.loops if loop.binding not in PARALLEL_AXES)
        if self._read_across and any(self.points.columns[loop.name].any() for loop in serial):
            raise SimulationError(
                f"The next iteration races with the reads of {self._buffer.name}."
            )

    def _refuse(self, wrong: Array, index: Array, cause: str) -> None:
        if wrong.any():
            raise SimulationError(f"{cause.capitalize()} {self._buffer.name}[{index[wrong][0]}].")
