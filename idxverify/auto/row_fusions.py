"""Recognising a fusion that goes row by row, and how its tensors lie along the rows."""

from __future__ import annotations

from collections.abc import Sequence

from idxverify.arith import Scope
from idxverify.expr import Expr, product
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Reduce, is_unit
from idxverify.fusion.tensor import loop_shape


class Rows:
    """The rows of a reduction over the last axes. `rank` axes count them, and the rest are one."""

    def __init__(self, fusion: Fusion, shape: Sequence[Expr], rank: int) -> None:
        self.fusion, self.shape, self.rank = fusion, tuple(shape), rank
        self.count, self.length = product(shape[:rank]), product(shape[rank:])
        self.sizes = Scope(need.condition for need in fusion.requirements)
        self.columns = [tensor for tensor in fusion.tensors if self._reduces_columns(tensor)]

    def reduces_rows(self, tensor: Tensor) -> bool:
        if not isinstance(tensor.operation, Reduce):
            return False
        last_axes = tuple(range(self.rank, len(loop_shape(tensor))))
        return tensor.operation.axes == last_axes and self.starts_with_rows(loop_shape(tensor))

    def _reduces_columns(self, tensor: Tensor) -> bool:
        operation = tensor.operation
        is_across = isinstance(operation, Reduce) and operation.axes == tuple(range(self.rank))
        return is_across and self.is_in_rows(loop_shape(tensor))

    def starts_with_rows(self, shape: Sequence[Expr]) -> bool:
        pairs = zip(shape, self.shape[: self.rank], strict=False)
        return len(shape) >= self.rank and all(self._are_equal(*pair) for pair in pairs)

    def fills_rows(self, shape: Sequence[Expr]) -> bool:
        """Whether it has an element for each place in each row, however its axes cut them."""
        return self._are_equal(product(shape), self.count * self.length)

    def is_in_rows(self, shape: Sequence[Expr]) -> bool:
        return self.starts_with_rows(shape) and self.fills_rows(shape)

    def is_one_a_row(self, shape: Sequence[Expr]) -> bool:
        return self.starts_with_rows(shape) and all(map(is_unit, shape[self.rank :]))

    def is_as_long_as_a_row(self, shape: Sequence[Expr]) -> bool:
        return self._are_equal(product(shape), self.length)

    def _are_equal(self, a: Expr, b: Expr) -> bool:
        return a is b or self.sizes.holds(a == b)

    def late_tensors(self) -> set[Tensor]:
        """Those that need a total over all rows, and so a later launch."""
        late: set[Tensor] = set()
        for tensor in self.fusion.tensors:
            if not late.union(self.columns).isdisjoint(tensor.operation.operands):
                late.add(tensor)
        return late

    def written_with_the_rows(self, output: Tensor) -> bool:
        has_rows = self.starts_with_rows(output.shape) or self.fills_rows(output.shape)
        return has_rows and output not in self.late_tensors().union(self.columns)


def rows_of(fusion: Fusion) -> Rows | None:
    """None unless all reductions are along or across these rows, and the rows can go first."""
    reductions = [tensor for tensor in fusion.tensors if isinstance(tensor.operation, Reduce)]
    rows = next(filter(None, (_reduced_by(fusion, tensor) for tensor in reductions)), None)
    if rows is None and (rows := _crossed_by(fusion, reductions[0])) is None:
        return None
    late, columns = rows.late_tensors(), set(rows.columns)
    if any(x in late or not (rows.reduces_rows(x) or x in columns) for x in reductions):
        return None
    needs_a_row: set[Tensor] = set()  # in registers, which only the rows' own launch has
    for tensor in (tensor for tensor in fusion.tensors if tensor not in columns):
        if rows.reduces_rows(tensor) or not needs_a_row.isdisjoint(tensor.operation.operands):
            needs_a_row.add(tensor)
    apart = (output for output in fusion.outputs if not rows.written_with_the_rows(output))
    return rows if needs_a_row.isdisjoint(apart) else None


def _reduced_by(fusion: Fusion, reduction: Tensor) -> Rows | None:
    assert isinstance(reduction.operation, Reduce)
    shape, rank = loop_shape(reduction), reduction.operation.axes[0]
    rows = Rows(fusion, shape, rank)
    return rows if _are_many(rows) and rows.reduces_rows(reduction) else None


def _crossed_by(fusion: Fusion, reduction: Tensor) -> Rows | None:
    """The rows that it adds up, if they are written too, as a gradient is beside its bias's."""
    assert isinstance(reduction.operation, Reduce)
    shape, rank = loop_shape(reduction), len(reduction.operation.axes)
    rows = Rows(fusion, shape, rank)
    full = (x for x in fusion.outputs if rows.is_in_rows(x.shape))
    are_written = any(map(rows.written_with_the_rows, full))
    return rows if _are_many(rows) and are_written else None


def _are_many(rows: Rows) -> bool:
    counted_by, along = rows.shape[: rows.rank], rows.shape[rows.rank :]
    return not all(map(is_unit, counted_by)) and not all(map(is_unit, along))
