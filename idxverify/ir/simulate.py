"""Running the loop IR with NumPy: every iteration at once, with a check on every access."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idxverify import limits
from idxverify.errors import InputError
from idxverify.expr import Expr, Op, Point, postorder
from idxverify.expr.arrays import evaluate_arrays
from idxverify.ir.calls import Layout, output_shapes
from idxverify.ir.nodes import (
    VECTOR_BYTES,
    Buffer,
    Compute,
    Constant,
    For,
    If,
    IndexValue,
    Load,
    Program,
    Statement,
    Store,
    Value,
    values,
)

Array = NDArray[Any]


class SimulationError(RuntimeError):
    """The program did what a proved one never does."""


def layout_of(array: Array) -> Layout:
    strides = tuple(stride // array.itemsize for stride in array.strides)
    return Layout(array.dtype.name, array.shape, strides, array.ctypes.data % VECTOR_BYTES)


def run(program: Program, arrays: Sequence[Array], sizes: Point) -> list[Array]:
    shapes = output_shapes(program, sizes)
    check_size(sum(map(math.prod, shapes)))
    outputs = [np.zeros(shape, b.dtype) for b, shape in zip(program.outputs, shapes, strict=True)]
    machine = _Machine(program, [*arrays, *outputs])
    with np.errstate(all="ignore"):
        for launch in program.launches:
            machine.execute(launch, _Points(1, sizes, {}))
    for buffer, writes in machine.writes.items():
        if (writes != 1).any():
            position = int(np.flatnonzero(writes != 1)[0])
            raise SimulationError(f"{buffer.name}[{position}] is written {writes[position]} times.")
    return outputs


def check_size(points: int) -> None:
    if points > limits.SIMULATED_POINTS:
        raise InputError(
            f"The simulator is limited to {limits.SIMULATED_POINTS} points, and this needs "
            f"{points}. Use smaller sizes, or a GPU."
        )


class _Points:
    """The iterations that have reached a statement."""

    def __init__(self, count: int, sizes: Point, columns: dict[str, Array]) -> None:
        self.count, self._sizes, self._columns = count, sizes, columns

    def __call__(self, expr: Expr) -> Array:
        scope = self._sizes | self._columns
        for node in postorder(expr):
            if node.op in (Op.UDIV, Op.UMOD) and self.count:
                dividend, divisor = (evaluate_arrays(arg, scope) for arg in node.args)
                if np.min(dividend) < 0 or np.min(divisor) < 1:
                    raise SimulationError(f"{node} meets an operand with the wrong sign.")
        return np.broadcast_to(evaluate_arrays(expr, scope), (self.count,))

    def where(self, mask: Array) -> "_Points":
        columns = {name: column[mask] for name, column in self._columns.items()}
        return _Points(int(mask.sum()), self._sizes, columns)

    def looping(self, loop: For) -> "_Points":
        extents = np.maximum(self(loop.extent), 0)
        check_size(count := int(extents.sum(dtype=np.float64)))
        columns = {name: np.repeat(column, extents) for name, column in self._columns.items()}
        columns[loop.name] = np.arange(count) - np.repeat(np.cumsum(extents) - extents, extents)
        return _Points(count, self._sizes, columns)


class _Machine:
    def __init__(self, program: Program, arrays: Sequence[Array]) -> None:
        self._memory = {
            buffer: array if buffer.strided else array.reshape(-1)
            for buffer, array in zip((*program.inputs, *program.outputs), arrays, strict=True)
        }
        self.writes: dict[Buffer, Array] = {
            buffer: np.zeros(self._memory[buffer].size, np.int64) for buffer in program.outputs
        }

    def execute(self, body: Sequence[Statement], points: _Points) -> None:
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

    def _store(self, store: Store, points: _Points) -> None:
        computed: dict[Value, Array] = {}
        for value in values(store.value):
            computed[value] = self._compute(value, computed, points)
        index, memory = self._index(store, points), self._memory[store.buffer]
        if store.accumulate:
            np.add.at(memory, index, computed[store.value])
            self.writes.pop(store.buffer, None)
        else:
            memory[index] = computed[store.value]
            self.writes[store.buffer] += np.bincount(index[0], minlength=memory.size)

    def _index(self, access: Load | Store, points: _Points) -> tuple[Array, ...]:
        index = tuple(map(points, access.index))
        for column, extent in zip(index, self._memory[access.buffer].shape, strict=True):
            if (outside := (column < 0) | (column >= extent)).any():
                raise SimulationError(
                    f"{access.buffer.name} is accessed at {column[outside][0]}, outside {extent}."
                )
        return index

    def _compute(self, value: Value, computed: dict[Value, Array], points: _Points) -> Array:
        match value:
            case Constant():
                return np.full(points.count, value.value, value.dtype)
            case IndexValue():
                return points(value.expr).astype(value.dtype)
            case Load():
                loaded, active = np.zeros(points.count, value.dtype), points(value.guard)
                loaded[active] = self._memory[value.buffer][
                    self._index(value, points.where(active))
                ]
                return loaded
            case Compute(function="astype"):
                return computed[value.operands[0]].astype(value.dtype)
        result: Array = getattr(np, value.function)(*(computed[arg] for arg in value.operands))
        return result
