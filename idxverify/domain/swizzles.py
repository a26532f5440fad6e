"""Swizzles: transforms that keep their axes' extents and permute the elements within them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from idxverify.domain.axis import SIDES, Axis, Edge
from idxverify.domain.transforms import Lemma, Number, Size, Transform, inside
from idxverify.errors import ScheduleError
from idxverify.expr import FALSE, Expr, Op, fold, select

_MOST_CELLS = 1 << 18


def _choose(condition: Any, then: Number, otherwise: Number) -> Number:
    if isinstance(condition, Expr):
        return select(condition, then, otherwise)
    if isinstance(condition, np.ndarray):
        return np.where(condition, then, otherwise)
    return then if condition else otherwise


def _both(axis: Axis) -> tuple[Edge, ...]:
    return tuple((axis, side) for side in SIDES)


@dataclass(frozen=True, eq=False, repr=False)
class Swizzle(Transform):
    """[X, Y] -> [X, Y]: iteration (x, y) takes element (x, f(x, y)). Here f changes nothing."""

    def forward(self, x: Number, y: Number, size: Size) -> Number:
        return y

    def backward(self, x: Number, y: Number, size: Size) -> Number:
        return self.forward(x, y, size)

    def output_extents(self) -> tuple[Expr, ...]:
        return tuple(axis.extent for axis in self.inputs)

    def to_inputs(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        return index[0], self.forward(index[0], index[1], size)

    def to_outputs(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        return index[0], self.backward(index[0], index[1], size)

    def lemmas(self) -> Iterator[Lemma]:
        for (x, y), (p, q) in itertools.permutations((self.inputs, self.outputs)):
            for side in SIDES:
                yield Lemma((x, side), ((p, side),), lambda margin: margin)
                yield from self._column_lemmas((y, side), p, q)

    def _column_lemmas(self, goal: Edge, row: Axis, column: Axis) -> Iterator[Lemma]:
        yield Lemma(goal, ((column, goal[1]),), lambda margin: margin)

    def check(self) -> None:
        """Refuse extents at which it can never be a bijection, and show why."""
        for need in (need for need in self.requirements() if fold(need) is FALSE):
            raise ScheduleError(
                f"The {self.label} swizzle of {list(self.inputs)} is no bijection, which needs "
                f"{need}{self._collision()}. Split the axes to suit it first."
            )

    def _collision(self) -> str:
        if any(axis.extent.op is not Op.CONST for axis in self.inputs):
            return ""
        rows, columns = (axis.extent.value for axis in self.inputs)
        cells = ((x, y) for x in range(rows) for y in range(columns))
        first: dict[int, tuple[int, int]] = {}
        for x, y in itertools.islice(cells, _MOST_CELLS):
            offset = x * columns + self.forward(x, y, int)
            if first.setdefault(offset, (x, y)) != (x, y):
                return f": {first[offset]} and {(x, y)} both land on offset {offset} of the tile"
        last = max(first)
        return f": {first[last]} lands on offset {last}, past the tile" * (last >= rows * columns)


class Xor(Swizzle):
    def forward(self, x: Number, y: Number, size: Size) -> Number:
        return x ^ y

    def requirements(self) -> tuple[Expr, ...]:
        rows, columns = (axis.extent for axis in self.inputs)
        if rows.op is Op.CONST:
            return (columns % (1 << (rows.value - 1).bit_length()) == 0,)
        if columns.op is Op.CONST:
            return (rows <= columns.value & -columns.value,)
        raise ScheduleError(f"An xor swizzle needs a constant extent, unlike {list(self.inputs)}.")

    def _column_lemmas(self, goal: Edge, row: Axis, column: Axis) -> Iterator[Lemma]:
        yield Lemma(goal, (), inside, guards=(*_both(row), (column, goal[1])))


class ZShape(Swizzle):
    def forward(self, x: Number, y: Number, size: Size) -> Number:
        return _choose(x % 2 == 0, y, size(self.inputs[1].extent) - 1 - y)

    def _column_lemmas(self, goal: Edge, row: Axis, column: Axis) -> Iterator[Lemma]:
        yield Lemma(goal, (), inside, guards=_both(column))


class CyclicShift(Swizzle):
    def forward(self, x: Number, y: Number, size: Size) -> Number:
        return (x + y) % size(self.inputs[0].extent)

    def backward(self, x: Number, y: Number, size: Size) -> Number:
        rows = size(self.inputs[0].extent)
        return (y + x * (rows - 1)) % rows  # y - x, with a dividend that C's % can take

    def requirements(self) -> tuple[Expr, ...]:
        return (self.inputs[0].extent == self.inputs[1].extent,)

    def dividends(self) -> tuple[Axis, ...]:
        return self.far

    def _column_lemmas(self, goal: Edge, row: Axis, column: Axis) -> Iterator[Lemma]:
        if goal[0] in self.near:
            yield Lemma(goal, (), inside)

    @property
    def label(self) -> str:
        return "cyclic_shift"


SWIZZLES: dict[str, type[Swizzle]] = {"xor": Xor, "zshape": ZShape, "cyclic_shift": CyclicShift}
