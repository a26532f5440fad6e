"""What each element of a tensor is, with no loops, threads or buffers: a kernel's specification."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from idxverify.domain import Axis, Domain
from idxverify.expr import TRUE, Expr, product, unflatten
from idxverify.ir.dtypes import DType
from idxverify.ir.nodes import Constant, IndexValue, Join

Index: TypeAlias = tuple[Expr, ...]


class Operand(NamedTuple):
    """An element of a tensor."""

    tensor: Definition
    at: Index
    condition: Expr = TRUE


@dataclass(frozen=True, eq=False)
class _Tensor:
    shape: Index
    dtype: DType


@dataclass(frozen=True, eq=False)
class Given(_Tensor):
    number: int  # among the program's inputs


@dataclass(frozen=True, eq=False)
class Uniform(_Tensor):
    value: Constant | IndexValue


@dataclass(frozen=True, eq=False)
class Counted(_Tensor):
    """An element is an integer that its own index gives."""

    value_at: Callable[[Index], Expr]


@dataclass(frozen=True, eq=False)
class Computed(_Tensor):
    function: str
    operands: Callable[[Index], Sequence[Operand]]


@dataclass(frozen=True, eq=False)
class Moved(_Tensor):
    """An element is a copy of the first source whose condition holds. The last one's is TRUE."""

    sources: Callable[[Index], Sequence[Operand]]


@dataclass(frozen=True, eq=False)
class Gathered(_Tensor):
    """An element is a copy of the one that an integer names, as a `Lookup` reads it."""

    index: Callable[[Index], Operand]
    extent: Expr
    source: Callable[[Index, Expr], Operand]  # of the element, and of that integer


@dataclass(frozen=True, eq=False)
class Total(_Tensor):
    """An element joins one term for each point of `extents`, in any order."""

    function: Join
    extents: Index
    term: Callable[[Index, Index], Operand]  # of the element, and of that point


@dataclass(frozen=True, eq=False)
class PartTotals:
    """A total in parts. A part has the terms that the domain reaches at one value of `loops`."""

    total: Total
    domain: Domain
    loops: tuple[Axis, ...]

    @property
    def shape(self) -> Index:
        return (*(loop.extent for loop in self.loops), *self.total.shape)

    @property
    def dtype(self) -> DType:
        return self.total.dtype


@dataclass(frozen=True, eq=False)
class JoinedParts:
    """The parts joined again, which gives the elements of their total in row-major order."""

    parts: PartTotals

    @property
    def shape(self) -> Index:
        return (product(self.parts.total.shape),)

    @property
    def dtype(self) -> DType:
        return self.parts.dtype

    @cached_property
    def as_total(self) -> Total:
        parts, counts = self.parts, [loop.extent for loop in self.parts.loops]

        def term(element: Index, point: Index) -> Operand:
            at = (*unflatten(point[0], counts), *unflatten(element[0], parts.total.shape))
            return Operand(parts, at)

        return Total(self.shape, self.dtype, parts.total.function, (product(counts),), term)


Definition: TypeAlias = (
    Given | Uniform | Counted | Computed | Moved | Gathered | Total | PartTotals | JoinedParts
)
