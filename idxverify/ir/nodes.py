"""The statements and values of the loop IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from idxverify.expr import (
    ONE,
    TRUE,
    ZERO,
    Expr,
    Op,
    flatten,
    fold,
    mentions,
    product,
    topological,
    var,
)
from idxverify.expr.machine import IntType
from idxverify.expr.walk import reached_when, reads_memory
from idxverify.ir.dtypes import DType

BLOCK_AXES = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
THREAD_AXES = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
PARALLEL_AXES = (*BLOCK_AXES, *THREAD_AXES)
VECTOR_BYTES = 16
WARP = 32

Memory: TypeAlias = Literal["global", "shared", "registers"]
Join: TypeAlias = Literal["add", "maximum", "minimum"]


class Spacing(NamedTuple):
    """The strides that a schedule chose for a buffer, and its axes from the outermost."""

    strides: tuple[Expr, ...]
    order: tuple[int, ...]

    def span(self, shape: Sequence[Expr], axes: Iterable[int]) -> Expr:
        """From the first element to just past the last, along these axes."""
        return fold(sum(((shape[k] - 1) * self.strides[k] for k in axes), ONE))

    def conditions(self, shape: Sequence[Expr]) -> Iterator[Expr]:
        """Under which no two elements meet: a step along an axis clears all that is inside it."""
        for depth, k in enumerate(self.order):
            inside = ZERO if shape[k] is ONE else self.span(shape, self.order[depth + 1 :])
            yield self.strides[k] >= inside


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array. It is indexed by `position` or, if `strided`, by coordinates."""

    name: str
    dtype: DType
    shape: tuple[Expr, ...]
    strided: bool = False
    memory: Memory = "global"
    tensor: object = None  # the one that it holds, for reports
    pitched: bool = False  # strided, but its last axis is contiguous, as in a slice
    spacing: Spacing | None = None

    @property
    def index_extents(self) -> tuple[Expr, ...]:
        if self.spacing is not None:
            return (self.spacing.span(self.shape, self.spacing.order),)
        return self.shape if self.strided else (product(self.shape),)

    def position(self, element: Sequence[Expr]) -> Expr:
        """Row-major, unless it has a spacing."""
        if self.spacing is None:
            return flatten(element, self.shape)
        return fold(sum((element[k] * self.spacing.strides[k] for k in self.spacing.order), ZERO))

    @property
    def is_contiguous(self) -> Expr:
        """For a variant's condition: the launcher gives this variable a value for each input."""
        return var(f"{self.name}.contiguous") == 1

    @property
    def is_aligned(self) -> Expr:
        return var(f"{self.name}.address") % VECTOR_BYTES == 0

    @property
    def has_contiguous_rows(self) -> Expr:
        return var(f"{self.name}.contiguous_rows") == 1

    @property
    def has_aligned_pitch(self) -> Expr:
        return var(f"{self.name}.pitch") % VECTOR_BYTES == 0


class Picks(NamedTuple):
    """Each lane's element lies at its place in a row of aligned vectors, which are read whole."""

    width: int  # of a vector, in elements
    places: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Load:
    """Zero where the guard fails.

    If `wide`, the lanes of the loop around it read as one. With `picks` they share a few reads.
    """

    buffer: Buffer
    index: tuple[Expr, ...]
    guard: Expr = TRUE
    wide: bool = False
    picks: Picks | None = None

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def reads_vectors(self) -> bool:
        return self.wide or self.picks is not None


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
    """A function that `in_numpy` knows, "astype" or "where". The operands are promoted."""

    function: str
    operands: tuple[Value, ...]
    dtype: DType


@dataclass(frozen=True, eq=False)
class Lookup:
    """Names an index that is data, for the values after it in its store.

    A negative one counts from the end. One that is out of range is 0, and an error of the call
    where the guard holds. So the name is within the extent, whatever the data.
    """

    name: str
    value: Value
    extent: Expr
    guard: Expr = TRUE

    @property
    def dtype(self) -> DType:
        return self.value.dtype


@dataclass(frozen=True, eq=False)
class Gather:
    """The element, whose indices can name the lookup."""

    lookup: Lookup
    element: Value

    @property
    def dtype(self) -> DType:
        return self.element.dtype


Value: TypeAlias = Load | Constant | IndexValue | Compute | Lookup | Gather


@dataclass(frozen=True, eq=False)
class Store:
    """`accumulate` names the ufunc that joins the value to what is there.

    In global memory that is an atomic add to a buffer that starts at zero. In a vector loop, a
    store is wide unless it is to registers.
    """

    buffer: Buffer
    index: tuple[Expr, ...]
    value: Value
    accumulate: Join | None = None
    line: int = 0  # in the text that it was read from

    @property
    def is_atomic(self) -> bool:
        return self.accumulate is not None and self.buffer.memory == "global"


@dataclass(frozen=True, eq=False)
class If:
    condition: Expr
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...] = ()
    line: int = 0


@dataclass(frozen=True, eq=False)
class For:
    """The binding is a block or thread axis, "parallel" for any order, or one that `is_ordered`."""

    name: str
    extent: Expr
    body: tuple[Statement, ...]
    binding: str = "serial"
    line: int = 0
    pipeline: Pipeline | None = None

    @property
    def is_ordered(self) -> bool:
        return self.binding in ("serial", "unroll", "vectorize")

    @property
    def staged(self) -> tuple[Buffer, ...]:
        """The buffers that have a copy for each stage of its pipeline."""
        return tuple(x.buffer for x in self._leading if isinstance(x, Allocate))

    @property
    def copies(self) -> Body:
        """What a fetch of its pipeline runs."""
        return tuple(x for x in self._leading if not isinstance(x, Allocate | Barrier))

    @property
    def rest(self) -> Body:
        """What stays in each turn."""
        return self.body[len(self._leading) :]

    @property
    def _leading(self) -> Body:
        return self.body[: self.pipeline.length] if self.pipeline else ()


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Takes the first `length` statements out of a loop's body, to run them in earlier turns.

    The prologue runs before the loop, and `each_turn` in their place. Turn t has stage t % stages.
    """

    stages: int
    length: int
    prologue: tuple[Fetch | Wait | Barrier, ...]
    each_turn: tuple[Fetch | Wait | Barrier, ...]


@dataclass(frozen=True, eq=False)
class Fetch:
    """Starts a turn's copies if the guard holds. They land by the time that their `Wait` ends."""

    turn: Expr
    guard: Expr


@dataclass(frozen=True, eq=False)
class Wait:
    """Until all but the thread's last `pending` fetches have landed. An empty one counts too."""

    pending: int


@dataclass(frozen=True, eq=False)
class Allocate:
    """A fresh copy of a buffer, for the statements after it in the same body."""

    buffer: Buffer
    fill: Constant | None = None
    line: int = 0


@dataclass(frozen=True, eq=False)
class Barrier:
    """Every thread of the scope waits for the others. Only a block's barrier can be checked."""

    line: int = 0
    scope: str = "block"


@dataclass(frozen=True, eq=False)
class Combine:
    """Each register of the buffer is joined across these thread axes. All threads take part."""

    buffer: Buffer
    function: Join
    axes: tuple[str, ...]
    line: int = 0


@dataclass(frozen=True, eq=False)
class Evaluate:
    """An index or a condition that is computed here, whether or not anything uses it."""

    expr: Expr
    line: int = 0


@dataclass(frozen=True, eq=False)
class Fits:
    """Where `when` holds, the statement after this computes the integer in a machine type.

    That it does not overflow there is an obligation. A type that wraps needs none, since a reader
    writes the wrap out.
    """

    expr: Expr
    type: IntType
    when: Expr = TRUE
    line: int = 0


Statement: TypeAlias = For | If | Store | Allocate | Barrier | Combine | Evaluate | Fits
Body: TypeAlias = tuple[Statement, ...]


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
    return topological([root], _operands)


def _operands(value: Value) -> tuple[Value, ...]:
    match value:
        case Compute():
            return value.operands
        case Lookup():
            return (value.value,)
        case Gather():
            return value.lookup, value.element
    return ()


def expressions_of(value: Value) -> tuple[Expr, ...]:
    match value:
        case Load():
            return (value.guard, *value.index)
        case IndexValue():
            return (value.expr,)
        case Lookup():
            return value.guard, value.extent
    return ()


def lookups_in(root: Value) -> list[Lookup]:
    return [value for value in values(root) if isinstance(value, Lookup)]


def varying_lookups(root: Value, lane: str) -> set[str]:
    """The names of those that may differ from lane to lane of a vector."""
    varying = {lane}
    for lookup in lookups_in(root):
        if any(mentions(x, varying) for value in values(lookup) for x in expressions_of(value)):
            varying.add(lookup.name)
    return varying - {lane}


def choice(value: Value) -> tuple[Expr, Value, Value] | None:
    """The parts of a `where` on indices."""
    if isinstance(value, Compute) and value.function == "where":
        test, then, otherwise = value.operands
        if isinstance(test, IndexValue) and test.expr.is_condition:
            return test.expr, then, otherwise
    return None


def stores_in(body: Sequence[Statement]) -> list[Store]:
    return [statement for statement in statements(body) if isinstance(statement, Store)]


def loads_in(body: Sequence[Statement]) -> list[Load]:
    return [v for store in stores_in(body) for v in values(store.value) if isinstance(v, Load)]


def loads_within(expr: Expr, buffers: Mapping[str, Buffer]) -> list[Load]:
    """The reads that evaluating an expression makes, each guarded by what reaches it."""
    if not reads_memory(expr):
        return []
    return [
        Load(buffers[node.name], node.args, reached)
        for node, reached in reached_when(expr).items()
        if node.op is Op.LOAD and node.name in buffers
    ]


def has_barrier(body: Sequence[Statement]) -> bool:
    return any(isinstance(statement, Barrier) for statement in statements(body))


def parallel_extents(body: Sequence[Statement]) -> dict[str, Expr]:
    loops = (statement for statement in statements(body) if isinstance(statement, For))
    return {loop.binding: loop.extent for loop in loops if loop.binding in PARALLEL_AXES}


def is_private(buffer: Buffer, binding: str) -> bool:
    """Whether each index along a block or thread axis has a copy of the buffer to itself."""
    return buffer.memory == "registers" or (buffer.memory == "shared" and binding in BLOCK_AXES)
