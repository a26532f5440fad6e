"""The loop IR: what is checked, simulated and printed as CUDA.

An expression in it is strict: every part of it may be computed where it stands, whatever `and` or
`if` is above that part. Only an If and a load's guard hold evaluation back.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from idxverify.domain import Domain, side_by_side
from idxverify.expr import TRUE, Expr, product, topological, var
from idxverify.ir.dtypes import DType

BLOCK_AXES = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
THREAD_AXES = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
PARALLEL_AXES = (*BLOCK_AXES, *THREAD_AXES)
VECTOR_BYTES = 16
WARP = 32

IndexType: TypeAlias = Literal["int32", "int64"]


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array. It is indexed by row-major position or, if `strided`, by coordinates."""

    name: str
    dtype: DType
    shape: tuple[Expr, ...]
    strided: bool = False
    memory: str = "global"  # or "shared", or "registers"
    holds: object = None  # the tensor, for reports

    @property
    def index_extents(self) -> tuple[Expr, ...]:
        return self.shape if self.strided else (product(self.shape),)

    @property
    def is_contiguous(self) -> Expr:
        """For a variant's condition: the launcher gives this variable a value for each input."""
        return var(f"{self.name}.contiguous") == 1

    @property
    def is_aligned(self) -> Expr:
        return var(f"{self.name}.address") % VECTOR_BYTES == 0


class Element(NamedTuple):
    coordinates: tuple[Expr, ...]
    shape: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Visit:
    """The hint of a buffer's stores: between them, they run once at each live point of a domain.

    An output's position is that of the domain's logical axes. On chip, a point writes `element`
    to the slot that is the position of the layout's. An accumulator also runs over `reduced`.
    """

    domain: Domain
    element: tuple[Expr, ...] = ()
    layout: Domain | None = None
    reduced: Domain | None = None

    @cached_property
    def whole(self) -> Domain:
        return self.domain if self.reduced is None else side_by_side(self.domain, self.reduced)


@dataclass(frozen=True, eq=False)
class Fetch:
    """The hint of a read on chip: the element that it wants, and the loop point that wrote it."""

    element: tuple[Expr, ...]
    writer: Mapping[str, Expr]


@dataclass(frozen=True, eq=False)
class Load:
    """Zero where the guard fails. If `wide`, the lanes of the loop around it read as one.

    The hint lists the elements that lead from the stored one to this one, each within its shape.
    """

    buffer: Buffer
    index: tuple[Expr, ...]
    guard: Expr = TRUE
    wide: bool = False
    hint: tuple[Element, ...] = ()
    fetch: Fetch | None = None

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype


@dataclass(frozen=True, eq=False)
class Constant:
    value: Any
    dtype: DType


@dataclass(frozen=True, eq=False)
class IndexValue:
    """An index expression or a condition, as data."""

    expr: Expr
    dtype: DType


@dataclass(frozen=True, eq=False)
class Compute:
    """One of NumPy's ufuncs by name, or "astype" or "where". The operands are already promoted."""

    function: str
    operands: tuple[Value, ...]
    dtype: DType


Value: TypeAlias = Load | Constant | IndexValue | Compute


@dataclass(frozen=True, eq=False)
class Store:
    """`accumulate` names the ufunc that joins the value to what is there.

    In global memory that is an atomic add to a buffer that starts at zero. In a vector loop, a
    store is wide unless it is to registers.
    """

    buffer: Buffer
    index: tuple[Expr, ...]
    value: Value
    hint: Visit | None = None
    accumulate: str = ""
    line: int = 0  # in the text that it was read from


@dataclass(frozen=True, eq=False)
class If:
    condition: Expr
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...] = ()
    line: int = 0


@dataclass(frozen=True, eq=False)
class For:
    """The binding is "serial", "unroll", "vectorize", or a block or thread axis."""

    name: str
    extent: Expr
    body: tuple[Statement, ...]
    binding: str = "serial"
    line: int = 0

    @property
    def is_ordered(self) -> bool:
        return self.binding in ("serial", "unroll")


@dataclass(frozen=True, eq=False)
class Allocate:
    """An on-chip buffer, for the statements after it in the same body."""

    buffer: Buffer
    fill: Constant | None = None
    line: int = 0


@dataclass(frozen=True, eq=False)
class Barrier:
    """Every thread of the block waits for the others."""

    line: int = 0


@dataclass(frozen=True, eq=False)
class Combine:
    """Each register of the buffer is joined across these thread axes. All threads take part."""

    buffer: Buffer
    function: str
    axes: tuple[str, ...]
    line: int = 0


Statement: TypeAlias = For | If | Store | Allocate | Barrier | Combine


class Requirement(NamedTuple):
    """Something that the sizes must meet, and what needs it."""

    condition: Expr
    reason: str


@dataclass(frozen=True, eq=False)
class Program:
    """One variant of a kernel: loop nests, each a launch, to be run in order."""

    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    sizes: tuple[str, ...]
    launches: tuple[tuple[Statement, ...], ...]
    requirements: tuple[Requirement, ...]  # a call that breaks one is an error
    index_type: IndexType = "int64"
    condition: Expr = TRUE  # a call that breaks this goes to a later variant
    scratch: tuple[Buffer, ...] = ()  # in global memory, from one launch to a later one

    @property
    def assumptions(self) -> tuple[Expr, ...]:
        return tuple(dict.fromkeys(requirement.condition for requirement in self.requirements))


def children(statement: Statement) -> tuple[Statement, ...]:
    if isinstance(statement, If):
        return (*statement.then, *statement.otherwise)
    return statement.body if isinstance(statement, For) else ()


def statements(body: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement, in the order written."""
    for statement in body:
        yield statement
        yield from statements(children(statement))


def values(root: Value) -> list[Value]:
    """Every value that this one needs, operands first."""
    return topological([root], lambda value: value.operands if isinstance(value, Compute) else ())


def stores_in(body: Sequence[Statement]) -> list[Store]:
    return [statement for statement in statements(body) if isinstance(statement, Store)]


def loads_in(body: Sequence[Statement]) -> list[Load]:
    return [v for store in stores_in(body) for v in values(store.value) if isinstance(v, Load)]


def parallel_extents(body: Sequence[Statement]) -> dict[str, Expr]:
    loops = (statement for statement in statements(body) if isinstance(statement, For))
    return {loop.binding: loop.extent for loop in loops if loop.binding in PARALLEL_AXES}


def is_private(buffer: Buffer, binding: str) -> bool:
    """Whether each index along a block or thread axis has a copy of the buffer to itself."""
    return buffer.memory == "registers" or (buffer.memory == "shared" and binding in BLOCK_AXES)
