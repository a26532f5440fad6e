"""What one element of a tensor reads, in terms of its coordinates. Schedulers choose by that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from idxverify.arith import Scope
from idxverify.expr import (
    ONE,
    ZERO,
    Expr,
    Op,
    flatten,
    mentions,
    product,
    substitute,
    topological,
    var,
    variables,
    within,
)
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Concat, Index, Input, Pad, Read, Reduce, is_unit
from idxverify.fusion.tensor import loop_shape
from idxverify.sharing import shared

MOST_PIECES = 4


@dataclass(frozen=True, eq=False)
class Reads:
    shape: Index  # of the tensor's loops
    at: Index  # a variable for each, or 0 for one of extent 1
    scope: Scope  # in which those are within the shape
    each: list[Read]  # down to the inputs and totals

    @cached_property
    def loads(self) -> list[Read]:
        return [read for read in self.each if isinstance(read.tensor.operation, Input | Reduce)]

    @property
    def is_padded(self) -> bool:
        """Whether a border lies along the last axis."""
        pads = (x for x in self.each if isinstance(x.tensor.operation, Pad))
        inside = (x.tensor.operation.reads(x.index, x.tensor.shape)[0].condition for x in pads)
        return any(mentions(condition, self.names([-1])) for condition in inside)

    def names(self, axes: Sequence[int]) -> list[str]:
        return [self.at[k].name for k in axes if self.at[k] is not ZERO]

    def axes_in(self, index: Sequence[Expr]) -> list[int]:
        """Those that it varies by."""
        named = set(variables(*index))
        return [k for k, at in enumerate(self.at) if at.name in named]

    def position(self, axes: Sequence[int]) -> Expr:
        return flatten([self.at[k] for k in axes], [self.shape[k] for k in axes])

    def runs(self, axes: Sequence[int]) -> list[Expr]:
        """The lengths that a vector along the end of these axes should not cross, its own first."""
        return shared(Reads._runs, self, tuple(axes))

    def _runs(self, axes: Sequence[int]) -> list[Expr]:
        axes = axes[: 1 + (last_axis([self.shape[k] for k in axes]) or 0)]
        if len(run := self.run(axes)) > 1:
            return [product(self.shape[k] for k in run)]
        return [self.shape[axes[-1]], *self._rows_along(axes[-1])]

    def _rows_along(self, axis: int) -> Iterator[Expr]:
        """The last extent of each tensor whose rows a step along this axis runs through.

        A padded one does not count, since lanes can pick from the rows inside its border.
        """
        start = dict.fromkeys(self.names([axis]), ZERO)
        for read in (x for x in self.each if not isinstance(x.tensor.operation, Pad)):
            if (last := last_axis(read.tensor.shape)) is not None:
                at = read.index[last]
                moves = self.at[axis] in set(topological([at], _unless_divided))
                if moves and not self.scope.holds(at == substitute(at, start)):
                    yield read.tensor.shape[last]

    def step(self, load: Read) -> int:
        """How far it moves with the last axis: 0 if it can be wide anyway, and 1 if unknown."""
        position, every = flatten(load.index, load.tensor.shape), range(len(self.shape))
        names = self.names([last_axis(self.shape) or 0])
        if not mentions(position, names) or self.scope.holds(position == self.position(every)):
            return 0
        start, second = (substitute(position, dict.fromkeys(names, at)) for at in (ZERO, ONE))
        step = self.scope.normal(second - start)
        return abs(step.constant) or 1 if step.is_constant else 1

    def pieces(self, axis: int) -> Sequence[Tensor]:
        """The few equal parts that this axis is joined from, if it is."""
        for read in self.each:
            concat, parts = read.tensor.operation, read.tensor.operation.operands
            if isinstance(concat, Concat) and read.index[concat.axis] is self.at[axis]:
                lengths = [part.shape[concat.axis] for part in parts]
                are_equal = all(
                    self.scope.holds(len(parts) * x == self.shape[axis]) for x in lengths
                )
                is_last = concat.axis == read.tensor.ndim - 1
                if (
                    is_last
                    and are_equal
                    and 1 < len(parts) <= MOST_PIECES
                    and not is_unit(lengths[0])
                ):
                    return parts
        return ()

    def run(self, axes: Sequence[int]) -> Sequence[int]:
        """The longest end of these axes that each load either takes as one or does not vary by."""
        count = 1
        while count < len(axes) and self._are_as_one(axes[-count - 1 :]):
            count += 1
        return axes[-count:]

    def _are_as_one(self, axes: Sequence[int]) -> bool:
        names = self.names(axes)
        if any(mentions(read.condition, names) for read in self.each):
            return False
        for read in self.loads:
            position = flatten(read.index, read.tensor.shape)
            step = position - substitute(position, dict.fromkeys(names, ZERO))
            if not (self.scope.holds(step == 0) or self.scope.holds(step == self.position(axes))):
                return False
        return True


def reads_of(tensor: Tensor, sizes: Scope) -> Reads:
    """An input counts as read by itself."""
    return shared(_reads_of, tensor, sizes)


def _reads_of(tensor: Tensor, sizes: Scope) -> Reads:
    shape = loop_shape(tensor)
    at = tuple(ZERO if is_unit(extent) else var(f"at{k}'") for k, extent in enumerate(shape))
    distinct: dict[tuple[int, ...], Read] = {}

    def operands(read: Read) -> list[Read]:
        source = read.tensor
        if isinstance(source.operation, Reduce):
            return []
        found = source.operation.reads(read.index, source.shape)
        return [
            distinct.setdefault((id(x.tensor), id(x.condition), *map(id, x.index)), x)
            for x in found
        ]

    is_total = isinstance(tensor.operation, Reduce)
    first = Read(tensor.operation.operands[0] if is_total else tensor, at)
    scope = shared(Scope.assuming, sizes, *map(within, at, shape))
    return Reads(shape, at, scope, topological([first], operands))


def _unless_divided(node: Expr) -> Sequence[Expr]:
    """A quotient by a size counts whole rows, and so stays the same along one."""
    return () if node.op is Op.DIV and node.args[1].op is not Op.CONST else node.args


def last_axis(shape: Sequence[Expr]) -> int | None:
    """The innermost that is longer than 1."""
    return max((k for k, extent in enumerate(shape) if not is_unit(extent)), default=None)
