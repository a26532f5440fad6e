"""Running the loop IR with NumPy: every iteration at once, with a check on every access."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from idxverify.expr import Point
from idxverify.ir.calls import Layout, viewed, written_shapes
from idxverify.ir.dtypes import convert
from idxverify.ir.functions import in_numpy
from idxverify.ir.nodes import (
    VECTOR_BYTES,
    Allocate,
    Barrier,
    Buffer,
    Combine,
    Compute,
    Constant,
    For,
    Gather,
    If,
    IndexValue,
    Load,
    Lookup,
    Statement,
    Store,
    Value,
    values,
)
from idxverify.ir.program import Program
from idxverify.simulator.chip_memory import ChipMemory
from idxverify.simulator.points import Array, Points, SimulationError, check_size, looked_up


def layout_of(array: Array) -> Layout:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Layout(array.dtype.name, array.shape, strides, array.ctypes.data % VECTOR_BYTES)


def run(program: Program, arrays: Sequence[Array], sizes: Point) -> list[Array]:
    shapes = written_shapes(program, sizes)
    check_size(sum(math.prod(each.shape) for each in shapes.values()))
    written = {buffer: np.zeros(each.shape, buffer.dtype) for buffer, each in shapes.items()}
    machine = _Machine(dict(zip(program.inputs, arrays, strict=True)), written)
    with np.errstate(all="ignore"):
        for launch in program.launches:
            machine.execute(launch.body, Points(1, sizes))
    for buffer, writes in machine.writes.items():
        wanted = np.zeros_like(writes)
        viewed(wanted, shapes[buffer].view)[...] = 1
        if (writes != wanted).any():
            position = int(np.flatnonzero(writes != wanted)[0])
            raise SimulationError(f"{buffer.name}[{position}] is written {writes[position]} times.")
    return [viewed(written[buffer], shapes[buffer].view) for buffer in program.outputs]


class _Machine:
    def __init__(self, inputs: Mapping[Buffer, Array], written: Mapping[Buffer, Array]) -> None:
        self._memory = {
            buffer: array if buffer.strided else array.reshape(-1)
            for buffer, array in (*inputs.items(), *written.items())
        }
        self._on_chip: dict[Buffer, ChipMemory] = {}
        self.writes = {buffer: np.zeros(array.size, np.int64) for buffer, array in written.items()}

    def execute(self, body: Sequence[Statement], points: Points) -> None:
        for statement in body:
            match statement:
                case For():
                    self.execute(statement.body, points.looping(statement))
                case If():
                    taken = points(statement.condition)
                    self.execute(statement.then, points.where(taken))
                    self.execute(statement.otherwise, points.where(~taken))
                case Store():
                    self._store(statement, points)
                case Allocate():
                    memory = self._on_chip[statement.buffer] = ChipMemory(statement, points)
                    points = memory.points
                case Barrier():
                    points.check_whole_blocks()
                    for memory in self._on_chip.values():
                        memory.synchronize()
                case Combine():
                    points.check_whole_blocks()
                    self._on_chip[statement.buffer].combine(statement)
        barrier_comes_first = False  # in the next iteration, before the buffer is written again
        for statement in body:
            barrier_comes_first |= isinstance(statement, Barrier)
            if isinstance(statement, Allocate):
                memory = self._on_chip.pop(statement.buffer)
                if not barrier_comes_first:
                    memory.release()

    def _store(self, store: Store, points: Points) -> None:
        computed: dict[Value, Array] = {}
        for value in values(store.value):
            computed[value] = self._compute(value, computed, points)
            if isinstance(value, Lookup):
                points = replace(points, columns=points.columns | {value.name: computed[value]})
        index, result = self._index(store, points), computed[store.value]
        if store.buffer in self._on_chip:
            self._on_chip[store.buffer].write(points, index[0], result, store.accumulate)
        elif store.accumulate:
            np.add.at(self._memory[store.buffer], index, result)
            self.writes.pop(store.buffer, None)
        else:
            self._memory[store.buffer][index] = result
            self.writes[store.buffer] += np.bincount(
                index[0], minlength=len(self.writes[store.buffer])
            )

    def _load(self, load: Load, points: Points) -> Array:
        index = self._index(load, points)
        if load.buffer in self._on_chip:
            return self._on_chip[load.buffer].read(points, index[0])
        loaded: Array = self._memory[load.buffer][index]
        return loaded

    def _index(self, access: Load | Store, points: Points) -> tuple[Array, ...]:
        index = tuple(map(points, access.index))
        for column, extent in zip(index, access.buffer.index_extents, strict=True):
            if (outside := (column < 0) | (column >= points(extent))).any():
                raise SimulationError(
                    f"{access.buffer.name} is accessed at {column[outside][0]}, outside {extent}."
                )
        return index

    def _compute(self, value: Value, computed: dict[Value, Array], points: Points) -> Array:
        match value:
            case Constant():
                return np.full(points.count, value.value, value.dtype)
            case IndexValue():
                return convert(points(value.expr), value.dtype)
            case Load():
                loaded, active = np.zeros(points.count, value.dtype), points(value.guard)
                loaded[active] = self._load(value, points.where(active))
                return loaded
            case Lookup():
                return looked_up(computed[value.value], points(value.extent), points(value.guard))
            case Gather():
                return computed[value.element]
            case Compute(function="astype"):
                return convert(computed[value.operands[0]], value.dtype)
        result: Array = in_numpy(value.function)(*(computed[arg] for arg in value.operands))
        return result
