"""What a fusion of rows keeps in registers, in a restatement that has a tensor for each."""

from typing import NamedTuple

from idxverify.auto.restating import Twins
from idxverify.auto.row_fusions import Rows
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Broadcast, Elementwise, Input, Range, Reduce, Reshape
from idxverify.ir.functions import FLOAT_FUNCTIONS
from idxverify.lower.nest import Contents

_COSTLY = {*FLOAT_FUNCTIONS, "divide", "power", "floor_divide", "remainder"}


class Restated(NamedTuple):
    fusion: Fusion
    contents: Contents
    in_registers: list[Tensor]
    row_outputs: list[Tensor]  # each a copy of a copy, which can go through shared memory
    columns: list[Tensor]
    totals: list[Tensor]  # of each row


def restated(rows: Rows, *, holds_rows: bool, holds_results: bool) -> Restated:
    """If it `holds_rows`, what is read along a row is copied to registers once.

    With `holds_results`, so is a costly result that several passes over the row need.
    """
    twins = _RowTwins(rows, holds_rows)
    outputs = [twins.output(tensor) for tensor in rows.fusion.outputs]
    fusion = twins.fusion(outputs)
    return Restated(
        fusion,
        twins.contents(),
        _in_registers(fusion, rows, twins, holds_results),
        row_outputs=[y for y in outputs if rows.written_with_the_rows(twins.originals[y])],
        columns=list(map(twins.nearest, rows.columns)),
        totals=[tensor for tensor in fusion.tensors if rows.reduces_rows(tensor)],
    )


class _RowTwins(Twins):
    """Each tensor has a twin for the thread whose place it is, and one for any other reader."""

    def __init__(self, rows: Rows, holds_rows: bool) -> None:
        super().__init__(rows.fusion)
        self._rows = rows
        self.loaded: set[Tensor] = set()
        self.costly: set[Tensor] = set()
        self._in_place: dict[Tensor, Tensor] = {}
        self._anywhere: dict[Tensor, Tensor] = {}
        for tensor in rows.fusion.tensors:
            self._anywhere[tensor] = self._twin_for_any_reader(tensor)
            if holds_rows and (twin := self._twin_in_place(tensor)) is not None:
                self._in_place[tensor] = twin

    def output(self, tensor: Tensor) -> Tensor:
        if not self._rows.written_with_the_rows(tensor):
            return self._anywhere[tensor]
        return self.copy(self._in_rows(self.nearest(tensor)))

    def nearest(self, tensor: Tensor) -> Tensor:
        return self._in_place.get(tensor, self._anywhere[tensor])

    def _twin_for_any_reader(self, tensor: Tensor) -> Tensor:
        operands = tensor.operation.operands
        if isinstance(tensor.operation, Input):
            return tensor
        if isinstance(tensor.operation, Reduce):
            return self.rebuilt(tensor, map(self.nearest, operands))
        return self.rebuilt(tensor, map(self._anywhere.__getitem__, operands))

    def _twin_in_place(self, tensor: Tensor) -> Tensor | None:
        rows, operation = self._rows, tensor.operation
        if isinstance(operation, Input) and rows.is_one_a_row(tensor.shape):
            self.loaded.add(copy := self.copy(tensor))
            return copy
        if isinstance(operation, Reduce | Broadcast | Range) or not rows.fills_rows(tensor.shape):
            return None
        if isinstance(operation, Elementwise | Reshape):
            twin = self.rebuilt(tensor, map(self.nearest, operation.operands))
            if self._is_costly(twin):
                self.costly.add(twin)
            return twin
        self.loaded.add(copy := self._in_rows(self._anywhere[tensor]))
        return copy if rows.starts_with_rows(tensor.shape) else self.reshaped(copy, tensor.shape)

    def _is_costly(self, twin: Tensor) -> bool:
        """Where two reads meet counts too, unless the totals of columns need the registers."""
        rows, operation = self._rows, twin.operation
        if isinstance(operation, Elementwise) and operation.function in _COSTLY:
            return True
        reads = [x for x in set(operation.operands) if x.ndim and not rows.is_one_a_row(x.shape)]
        return (len(reads) > 1 and not rows.columns) or not self.costly.isdisjoint(reads)

    def _in_rows(self, twin: Tensor) -> Tensor:
        """A copy, whose first axes count the rows."""
        is_cut_so = self._rows.starts_with_rows(twin.shape)
        return self.copy(twin) if is_cut_so else self.reshaped(twin, self._rows.shape)


def _in_registers(
    fusion: Fusion, rows: Rows, twins: _RowTwins, holds_results: bool
) -> list[Tensor]:
    """Last first: each tensor learns which passes need it, and is a pass itself if it is kept."""
    kept = twins.loaded | _invariants(fusion, rows)
    passes: dict[Tensor, set[Tensor]] = {tensor: set() for tensor in fusion.tensors}
    for tensor in reversed(fusion.tensors):
        is_worth_holding = tensor in twins.costly and len(passes[tensor]) > 1
        if holds_results and is_worth_holding and rows.starts_with_rows(tensor.shape):
            kept.add(tensor)
        if tensor in kept or not passes[tensor] or isinstance(tensor.operation, Reduce):
            passes[tensor] = {tensor}
        for operand in tensor.operation.operands:
            passes[operand] |= passes[tensor]
    return [tensor for tensor in fusion.tensors if tensor in kept]


def _invariants(fusion: Fusion, rows: Rows) -> set[Tensor]:
    """Each row's totals, and what is worked out from them before it meets the row again."""
    one_a_row: set[Tensor] = set()
    found: set[Tensor] = set()
    for tensor in fusion.tensors:
        operands = one_a_row.intersection(tensor.operation.operands)
        if rows.reduces_rows(tensor):
            one_a_row.add(tensor)
            found.add(tensor)
        elif operands and rows.is_one_a_row(tensor.shape):
            one_a_row.add(tensor)
        else:
            found |= operands
    return found
