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
_WIDEST = 20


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
        ends = (self.inputs, self.outputs)
        for (row, column), (other_row, other_column) in itertools.permutations(ends):
            for side in SIDES:
                yield Lemma((row, side), ((other_row, side),), lambda margin: margin)
                yield from self._column_lemmas((column, side), other_row, other_column)

    def _column_lemmas(self, goal: Edge, row: Axis, column: Axis) -> Iterator[Lemma]:
        yield Lemma(goal, ((column, goal[1]),), lambda margin: margin)

    def collision(self) -> str:
        rows, columns = (axis.extent.value for axis in self.inputs)
        cells = ((x, y) for x in range(rows) for y in range(columns))
        first: dict[int, tuple[int, int]] = {}
        for x, y in itertools.islice(cells, _MOST_CELLS):
            offset = x * columns + self.forward(x, y, int)
            if first.setdefault(offset, (x, y)) != (x, y):
                return f": {first[offset]} and {(x, y)} both land on offset {offset} of the tile"
        last = max(first)
        if last >= rows * columns:
            return f": {first[last]} lands on offset {last}, past the tile"
        return ""


class Xor(Swizzle):
    def forward(self, x: Number, y: Number, size: Size) -> Number:
        return x ^ y

    def requirements(self) -> tuple[Expr, ...]:
        rows, columns = (axis.extent for axis in self.inputs)
        if rows.op is Op.CONST:
            return (columns % (1 << (rows.value - 1).bit_length()) == 0,)
        return (rows <= fold(columns & -columns),)  # the largest power of two that divides them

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


@dataclass(frozen=True)
class Cute:
    """CuTe's Swizzle<B, M, S>: B bits of an offset, from bit M up, xored with those S higher."""

    bits: int
    base: int
    shift: int

    def __post_init__(self) -> None:
        parts = self.bits, self.base, self.shift
        if not all(type(part) is int and abs(part) <= _WIDEST for part in parts):
            raise ScheduleError(f"{self} takes three integers, none above {_WIDEST}.")
        if min(self.bits, self.base) < 0 or abs(self.shift) < self.bits:
            collides = self.shift == 0 and self.bits > 0
            pair = f": offsets 0 and {1 << max(self.base, 0)} collide" if collides else ""
            raise ScheduleError(f"{self} needs bits >= 0, base >= 0 and |shift| >= bits{pair}.")

    @staticmethod
    def tma(row_bytes: int, element_bytes: int = 1) -> Cute:
        """The 32, 64 or 128-byte mode of the tensor memory accelerator, on element offsets."""
        if row_bytes not in (32, 64, 128) or element_bytes not in (1, 2, 4, 8, 16):
            raise ScheduleError("TMA has rows of 32, 64 or 128 bytes, and elements of 1 to 16.")
        return Cute(row_bytes.bit_length() - 5, 5 - element_bytes.bit_length(), 3)

    @property
    def span(self) -> int:
        """It permutes aligned runs of this many offsets."""
        return 1 << self.base + max(-self.shift, 0) + self.bits if self.bits else 1

    def __call__(self, offset: Number) -> Number:
        """The swizzled offset, for an int, an array or an Expr. It is its own inverse."""
        if not self.bits:
            return offset
        unit, radix = 1 << self.base + max(-self.shift, 0), 1 << self.bits
        key = offset // (1 << self.base + max(self.shift, 0)) % radix
        # In digits rather than with a mask, so that the prover sees which bits stay.
        digit = offset // unit % radix ^ key
        return (offset // self.span * radix + digit) * unit + offset % unit


@dataclass(frozen=True, eq=False, repr=False)
class BitSwizzle(Transform):
    """[n] -> [n]: iteration a takes element cute(a)."""

    cute: Cute

    def output_extents(self) -> tuple[Expr, ...]:
        return (self.inputs[0].extent,)

    def to_inputs(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        return (self.cute(index[0]),)

    to_outputs = to_inputs

    def requirements(self) -> tuple[Expr, ...]:
        return (self.inputs[0].extent % self.cute.span == 0,)

    def dividends(self) -> tuple[Axis, ...]:
        return self.far

    def lemmas(self) -> Iterator[Lemma]:
        for axis, other in itertools.permutations(self.near + self.far):
            for side in SIDES:
                yield Lemma((axis, side), (), inside, guards=((other, side),))

    def collision(self) -> str:
        size = self.inputs[0].extent.value
        last_run = range(size - size % self.cute.span, size)[:_MOST_CELLS]
        lost = (f": offset {a} lands on {self.cute(a)}" for a in last_run if self.cute(a) >= size)
        return next(lost, "")

    @property
    def label(self) -> str:
        return str(self.cute)


SWIZZLES: dict[str, type[Swizzle]] = {"xor": Xor, "zshape": ZShape, "cyclic_shift": CyclicShift}
AnySwizzle = Swizzle | BitSwizzle


def swizzle_of(kind: str | Cute, axes: Sequence[Axis]) -> AnySwizzle:
    """Without outputs as yet."""
    if not isinstance(kind, Cute) and not (isinstance(kind, str) and kind in SWIZZLES):
        raise ScheduleError(f"There is no swizzle {kind!r}. Use {', '.join(SWIZZLES)} or a Cute.")
    wanted = 1 if isinstance(kind, Cute) else 2
    if not len(set(axes)) == len(axes) == wanted:
        raise ScheduleError(f"{kind} takes {wanted} different axes, not {list(axes)}.")
    inputs = tuple(axes)
    return bijective(
        BitSwizzle(inputs, (), kind) if isinstance(kind, Cute) else SWIZZLES[kind](inputs, ())
    )


def bijective(swizzle: AnySwizzle) -> AnySwizzle:
    """Refuse extents at which it can never be a bijection, and show why."""
    unmet = (need for need in swizzle.requirements() if fold(need) is FALSE)
    if (need := next(unmet, None)) is not None:
        static = all(axis.extent.op is Op.CONST for axis in swizzle.inputs)
        raise ScheduleError(
            f"The {swizzle.label} swizzle of {list(swizzle.inputs)} is a bijection only if "
            f"{need}{swizzle.collision() if static else ''}. Split the axes to suit it first."
        )
    return swizzle
