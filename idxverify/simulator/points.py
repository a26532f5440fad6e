"""Many iterations of the loop IR at once, as NumPy columns."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idxverify import limits
from idxverify.errors import InputError
from idxverify.expr import Expr, Op, Point, postorder
from idxverify.expr.arrays import evaluate_arrays
from idxverify.ir.nodes import THREAD_AXES, For

Array = NDArray[Any]


class SimulationError(RuntimeError):
    """The program did what a proved one never does."""


def check_size(points: int) -> None:
    if points > limits.SIMULATED_POINTS:
        raise InputError(
            f"The simulator is limited to {limits.SIMULATED_POINTS} points, and this needs "
            f"{points}. Use smaller sizes, or a GPU."
        )


def looked_up(indices: Array, extent: Any, counts: Any = True) -> Array:
    """As a `Lookup` names them."""
    indices = indices.astype(np.int64)
    inside = (indices >= -extent) & (indices < extent)
    if (wrong := counts & ~inside).any():
        raise InputError(
            f"The index {indices[wrong][0]} of take or take_along_axis is out of range for an axis "
            f"of {np.max(extent)}."
        )
    return np.asarray(np.where(inside, indices % np.maximum(extent, 1), 0))


@dataclass(frozen=True)
class Points:
    """The iterations that have reached a statement. A column is a loop's index, or a tag."""

    count: int
    sizes: Point
    columns: dict[Any, Array] = field(default_factory=dict)
    loops: tuple[For, ...] = ()

    def __call__(self, expr: Expr) -> Array:
        scope = self.sizes | self.columns
        for node in postorder(expr):
            if node.op in (Op.UDIV, Op.UMOD) and self.count:
                dividend, divisor = (evaluate_arrays(arg, scope) for arg in node.args)
                if np.min(dividend) < 0 or np.min(divisor) < 1:
                    raise SimulationError(f"{node} meets an operand with the wrong sign.")
        return np.broadcast_to(evaluate_arrays(expr, scope), (self.count,))

    def where(self, mask: Array) -> Points:
        if mask.all():
            return self
        columns = {name: column[mask] for name, column in self.columns.items()}
        return replace(self, count=int(mask.sum()), columns=columns)

    def looping(self, loop: For) -> Points:
        extents = np.maximum(self(loop.extent), 0)
        check_size(count := int(extents.sum(dtype=np.float64)))
        columns = {name: np.repeat(column, extents) for name, column in self.columns.items()}
        columns[loop.name] = np.arange(count) - np.repeat(np.cumsum(extents) - extents, extents)
        return Points(count, self.sizes, columns, (*self.loops, loop))

    def _number(self, loops: Iterable[For]) -> Array:
        number = np.zeros(self.count, np.int64)
        for loop in loops:
            number = number * self(loop.extent) + self.columns[loop.name]
        return number

    def groups(self, across: Collection[str]) -> Array:
        """A number from 0 up for each set of points that differ only along these bindings."""
        others = (loop for loop in self.loops if loop.binding not in across)
        return np.unique(self._number(others), return_inverse=True)[1]

    @property
    def threads(self) -> Array:
        """Each point's thread within its block."""
        loops = (loop for loop in self.loops if loop.binding in THREAD_AXES)
        return self._number(sorted(loops, key=lambda loop: loop.binding, reverse=True))

    def check_whole_blocks(self) -> None:
        if self.count:
            block = math.prod(self(x.extent)[0] for x in self.loops if x.binding in THREAD_AXES)
            if (np.bincount(self.groups(THREAD_AXES)) != block).any():
                raise SimulationError("Only some threads of a block reach a barrier.")
