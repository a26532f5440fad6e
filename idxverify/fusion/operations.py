"""How a tensor comes from others. Each operation says which elements an element is made of."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from idxverify.domain import Transform
from idxverify.expr import (
    TRUE,
    ZERO,
    Expr,
    conjunction,
    flatten,
    fold,
    fold_top,
    select,
    unflatten,
    within,
)
from idxverify.ir.nodes import Join

if TYPE_CHECKING:
    from idxverify.fusion.tensor import Tensor

Index = tuple[Expr, ...]
_JOINS: dict[str, Join] = {"max": "maximum", "min": "minimum"}


@dataclass(frozen=True, eq=False)
class Read:
    """An element of an operand, which exists and is needed where the condition holds."""

    tensor: Tensor
    index: Index
    condition: Expr = TRUE


@dataclass(frozen=True, eq=False)
class Operation(ABC):
    operands: tuple[Tensor, ...]

    @abstractmethod
    def reads(self, index: Index, shape: Index) -> list[Read]:
        """But for Elementwise and TakeAlong, the result is the first read whose condition holds."""


@dataclass(frozen=True, eq=False)
class Leaf(Operation):
    def reads(self, index: Index, shape: Index) -> list[Read]:
        return []


@dataclass(frozen=True, eq=False)
class Input(Leaf):
    name: str
    # Only for an argument of a Triton launcher:
    strides: tuple[Expr, ...] | None = None
    values: tuple[Expr, Expr] | None = None  # the range of its elements


@dataclass(frozen=True, eq=False)
class Scalar(Leaf):
    value: Any  # a NumPy scalar, or an expression in the sizes


@dataclass(frozen=True, eq=False)
class Range(Leaf):
    start: Expr
    step: Expr

    def value_at(self, index: Index) -> Expr:
        return fold_top(fold_top(index[0] * self.step) + self.start)


@dataclass(frozen=True, eq=False)
class Elementwise(Operation):
    function: str

    def reads(self, index: Index, shape: Index) -> list[Read]:
        return [Read(operand, _broadcast_index(index, operand.shape)) for operand in self.operands]


@dataclass(frozen=True, eq=False)
class Broadcast(Operation):
    def reads(self, index: Index, shape: Index) -> list[Read]:
        return [Read(self.operands[0], _broadcast_index(index, self.operands[0].shape))]


def is_unit(extent: Expr) -> bool:
    return extent.value == 1 and not extent.args


def _broadcast_index(index: Index, shape: Index) -> Index:
    trailing = index[len(index) - len(shape) :]
    return tuple(ZERO if is_unit(n) else k for k, n in zip(trailing, shape, strict=True))


@dataclass(frozen=True, eq=False)
class Reshape(Operation):
    # Runs of axes that hold equally many elements: how many of the operand's, and of the result's.
    groups: tuple[tuple[int, int], ...]

    def reads(self, index: Index, shape: Index) -> list[Read]:
        [source] = self.operands
        found: list[Expr] = []
        at = 0
        for old, new in self.groups:
            position = flatten(index[at : at + new], shape[at : at + new])
            found += unflatten(position, source.shape[len(found) : len(found) + old])
            at += new
        return [Read(source, tuple(found))]


@dataclass(frozen=True, eq=False)
class Permute(Operation):
    axes: tuple[int, ...]

    def reads(self, index: Index, shape: Index) -> list[Read]:
        return [Read(self.operands[0], tuple(index[self.axes.index(k)] for k in range(len(index))))]


@dataclass(frozen=True, eq=False)
class Slice(Operation):
    starts: Index
    steps: Index

    def reads(self, index: Index, shape: Index) -> list[Read]:
        parts = zip(index, self.starts, self.steps, strict=True)
        return [Read(self.operands[0], tuple(fold(k * step + start) for k, start, step in parts))]


@dataclass(frozen=True, eq=False)
class Roll(Operation):
    offsets: Index  # where each axis starts reading, within its extent

    def reads(self, index: Index, shape: Index) -> list[Read]:
        wrapped = (
            k if offset is ZERO else select(k + offset < n, k + offset, k + offset - n)
            for k, offset, n in zip(index, self.offsets, shape, strict=True)
        )
        return [Read(self.operands[0], tuple(wrapped))]


@dataclass(frozen=True, eq=False)
class Pad(Operation):
    """The operands are the tensor and the scalar around it."""

    widths: tuple[tuple[Expr, Expr], ...]

    def reads(self, index: Index, shape: Index) -> list[Read]:
        source, fill = self.operands
        inner = tuple(fold(k - left) for k, (left, _) in zip(index, self.widths, strict=True))
        inside = (
            within(k, n)
            for k, n, (left, right) in zip(inner, source.shape, self.widths, strict=True)
            if not (left is right is ZERO)
        )
        return [Read(source, inner, conjunction(inside)), Read(fill, ())]


@dataclass(frozen=True, eq=False)
class Extend(Operation):
    """A border of the tensor's own elements: mirrored in its ends, or else copies of the ends."""

    widths: tuple[tuple[Expr, Expr], ...]
    reflects: bool

    def reads(self, index: Index, shape: Index) -> list[Read]:
        [source] = self.operands
        found = []
        for padded, extent, (left, right) in zip(index, source.shape, self.widths, strict=True):
            at, last = fold(padded - left), fold(extent - 1)
            below, above = (-at, 2 * last - at) if self.reflects else (ZERO, last)
            inner = at if right is ZERO else select(at < extent, at, above)
            found.append(inner if left is ZERO else select(at >= 0, inner, below))
        return [Read(source, tuple(found))]


@dataclass(frozen=True, eq=False)
class Concat(Operation):
    axis: int

    def reads(self, index: Index, shape: Index) -> list[Read]:
        found, at = [], index[self.axis]
        for operand in self.operands:
            place = ZERO if is_unit(operand.shape[self.axis]) else at
            inner = (*index[: self.axis], place, *index[self.axis + 1 :])
            found.append(Read(operand, inner, within(at, operand.shape[self.axis])))
            at = fold(at - operand.shape[self.axis])
        return found


@dataclass(frozen=True, eq=False)
class TakeAlong(Operation):
    """The operands are the source and the indices."""

    axis: int

    @property
    def extent(self) -> Expr:
        return self.operands[0].shape[self.axis]

    def index_read(self, index: Index) -> Read:
        return Read(self.operands[1], _broadcast_index(index, self.operands[1].shape))

    def source_read(self, index: Index, named: Expr) -> Read:
        at = _broadcast_index(index, self.operands[0].shape)
        return Read(self.operands[0], (*at[: self.axis], named, *at[self.axis + 1 :]))

    def reads(self, index: Index, shape: Index) -> list[Read]:
        """Only the data tells which element of the source, so the last stands for any."""
        return [self.source_read(index, self.extent - 1), self.index_read(index)]


@dataclass(frozen=True, eq=False)
class Swizzled(Operation):
    transform: Transform
    axes: tuple[int, ...]
    inverse: bool

    def reads(self, index: Index, shape: Index) -> list[Read]:
        step = self.transform.to_inputs if self.inverse else self.transform.to_outputs
        moved = dict(zip(self.axes, step([index[k] for k in self.axes], lambda n: n), strict=True))
        return [Read(self.operands[0], tuple(moved.get(k, at) for k, at in enumerate(index)))]


@dataclass(frozen=True, eq=False)
class Reduce(Operation):
    """Its index runs over the operand's shape."""

    name: str  # "sum", "mean", "max" or "min"
    axes: tuple[int, ...]
    keepdims: bool
    count: Expr  # what the total is divided by

    @property
    def function(self) -> Join:
        return _JOINS.get(self.name, "add")

    def reads(self, index: Index, shape: Index) -> list[Read]:
        return [Read(self.operands[0], index)]
