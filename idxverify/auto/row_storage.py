"""What a fusion of rows keeps in registers, in a restatement that has a tensor for each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from idxverify.auto.common import is_costly, needing
from idxverify.auto.restating import Twins
from idxverify.auto.row_fusions import Placement, Rows
from idxverify.expr import ONE, product
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import (
    Broadcast,
    Elementwise,
    Input,
    Permute,
    Range,
    Reduce,
    Reshape,
    Slice,
    TakeAlong,
)
from idxverify.fusion.tensor import behind, has_shape
from idxverify.lower.nest import Contents


class RowLaunch(NamedTuple):
    rows: Rows
    in_registers: list[Tensor]
    inner: list[Tensor]
    totals: list[Tensor]  # of each row
    columns: list[Tensor]
    outputs: dict[Tensor, Placement]  # each a copy of a copy, which can go through shared memory
    passed_on: list[Tensor]  # a value for each row, for later launches


class Restated(NamedTuple):
    fusion: Fusion
    contents: Contents
    launches: list[RowLaunch]


def restated(all_rows: Sequence[Rows], *, holds_rows: bool, holds_results: bool) -> Restated:
    """If it `holds_rows`, what is read along a row is copied to registers once.

    With `holds_results`, so is a costly result that several passes over the row need.
    """
    original = all_rows[0].fusion
    twins = Twins(original)
    makers = [_RowTwins(twins, rows, holds_rows) for rows in all_rows]
    written = {output: twin for maker in makers for output, twin in maker.outputs.items()}
    later = twins.all_rebuilt({x: twin for maker in makers for x, twin in maker.for_later.items()})
    fusion = twins.fusion([written.get(output, later[output]) for output in original.outputs])
    launches = [maker.launch(fusion, holds_results) for maker in makers]
    return Restated(fusion, twins.contents(), launches)


class _RowTwins:
    """Each tensor has a twin for the thread whose place it is, and one for any other reader."""

    def __init__(self, twins: Twins, rows: Rows, holds_rows: bool) -> None:
        self._twins, self._rows = twins, rows
        self._loaded: set[Tensor] = set()
        self._costly: set[Tensor] = set()
        self._in_place: dict[Tensor, Tensor] = {}
        self._anywhere: dict[Tensor, Tensor] = {}
        for tensor in rows.fusion.tensors:
            self._anywhere[tensor] = self._twin_for_any_reader(tensor)
            if holds_rows and (twin := self._twin_in_place(tensor)) is not None:
                self._in_place[tensor] = twin
        self.outputs = {
            output: twins.copy(self._cut_to(self._nearest(output), place))
            for output, place in rows.outputs.items()
        }
        self._columns = {x: self._anywhere[x] for x in rows.columns}
        invariants = _invariants(rows.fusion, rows, rows.totals, rows.inner)
        self._passed_on = {x: twins.copy(self._anywhere[x]) for x in invariants}
        self.for_later = self._columns | self._passed_on

    def launch(self, fusion: Fusion, holds_results: bool) -> RowLaunch:
        rows, used = self._rows, set(fusion.tensors)
        totals = [self._anywhere[x] for x in rows.totals if self._anywhere[x] in used]
        inner = [self._anywhere[x] for x in rows.inner if self._anywhere[x] in used]
        outputs = {twin: rows.outputs[output] for output, twin in self.outputs.items()}
        columns = [x for x in self._columns.values() if x in used]
        passed_on = [x for x in self._passed_on.values() if x in used]
        own = behind([*outputs, *columns, *passed_on])
        kept = {*self._loaded, *_invariants(fusion, rows, totals, inner)}.difference(
            passed_on, outputs
        )
        in_registers = self._in_registers(own, kept, holds_results)
        return RowLaunch(rows, in_registers, inner, totals, columns, outputs, passed_on)

    def _nearest(self, tensor: Tensor) -> Tensor:
        return self._in_place.get(tensor, self._anywhere[tensor])

    def _twin_for_any_reader(self, tensor: Tensor) -> Tensor:
        operands = tensor.operation.operands
        if isinstance(tensor.operation, Input):
            return tensor
        if isinstance(tensor.operation, Reduce) and tensor not in set(self._rows.inner):
            return self._twins.rebuilt(tensor, map(self._nearest, operands))
        return self._twins.rebuilt(tensor, map(self._anywhere.__getitem__, operands))

    def _twin_in_place(self, tensor: Tensor) -> Tensor | None:
        rows, operation = self._rows, tensor.operation
        if isinstance(operation, Input) and rows.is_one_a_row(tensor.shape):
            return self._held(tensor)
        if isinstance(operation, Reduce | Broadcast | Range) or not rows.fills_rows(tensor.shape):
            return None
        if tensor in rows.permuted:
            return self._permuted_twin(tensor)
        if isinstance(operation, Elementwise | Reshape):
            twin = self._twins.rebuilt(tensor, map(self._nearest, operation.operands))
            if self._is_costly(twin):
                self._costly.add(twin)
            return twin
        source = self._anywhere[tensor]
        if isinstance(operation, TakeAlong) and self._takes_whole_rows(tensor, operation):
            table, indices = (self._anywhere[operand] for operand in operation.operands)
            source = self._twins.rebuilt(tensor, [table, self._held(indices, one_a_row=True)])
        return self._held(source)

    def _permuted_twin(self, tensor: Tensor) -> Tensor | None:
        """What joins it after the permutation lies otherwise, so no register has that."""
        operation = tensor.operation
        if not isinstance(operation, Elementwise | Reshape | Permute):
            return None
        is_the_turn, permuted = isinstance(operation, Permute), self._rows.permuted
        operands = (
            self._nearest(x) if is_the_turn or x in permuted else self._anywhere[x]
            for x in operation.operands
        )
        return self._twins.rebuilt(tensor, operands)

    def _takes_whole_rows(self, tensor: Tensor, take: TakeAlong) -> bool:
        rows, indices = self._rows, take.operands[1].shape
        is_one_each = rows.are_equal(product(indices), rows.count) and indices[-1] is ONE
        return (
            is_one_each and rows.own.is_in_order and rows.are_equal(tensor.shape[-1], rows.length)
        )

    def _held(self, twin: Tensor, *, one_a_row: bool = False) -> Tensor:
        """The same, by way of a copy in registers."""
        rows = self._rows
        if rows.starts_with_rows(twin.shape):
            self._loaded.add(copy := self._twins.copy(twin))
            return copy
        shape = rows.counted_by if one_a_row else rows.own.shape
        self._loaded.add(copy := self._twins.reshaped(twin, shape))
        return self._twins.reshaped(copy, twin.shape)

    def _cut_to(self, twin: Tensor, place: Placement) -> Tensor:
        is_cut_so = has_shape(twin, place.shape)
        return self._twins.copy(twin) if is_cut_so else self._twins.reshaped(twin, place.shape)

    def _is_costly(self, twin: Tensor) -> bool:
        """Where two reads meet counts too, unless the totals of columns need the registers."""
        rows, operands = self._rows, set(twin.operation.operands)
        reads = [x for x in operands if x.ndim and not rows.is_one_a_row(x.shape)]
        meet = len(reads) > 1 and not rows.columns
        return is_costly(twin) or meet or not self._costly.isdisjoint(reads)

    def _in_registers(
        self, tensors: Sequence[Tensor], kept: set[Tensor], holds_results: bool
    ) -> list[Tensor]:
        """Last first: each learns which passes need it, and is a pass itself if it is kept."""
        passes: Mapping[Tensor, set[Tensor]] = {tensor: set() for tensor in tensors}
        for tensor in reversed(tensors):
            is_worth_holding = tensor in self._costly and len(passes[tensor]) > 1
            if holds_results and is_worth_holding and self._rows.starts_with_rows(tensor.shape):
                kept.add(tensor)
            is_a_pass = tensor in kept or not passes[tensor] or isinstance(tensor.operation, Reduce)
            for operand in tensor.operation.operands:
                passes[operand].update({tensor} if is_a_pass else passes[tensor])
        return [tensor for tensor in tensors if tensor in kept]


def _invariants(
    fusion: Fusion, rows: Rows, totals: Sequence[Tensor], inner: Sequence[Tensor]
) -> list[Tensor]:
    """Each row's totals, and what is worked out from them before it meets the row again."""
    others = (
        x for x in fusion.tensors if isinstance(x.operation, Reduce) and x not in {*totals, *inner}
    )
    one_a_row, found, late = set(totals), set(totals), needing(fusion, others)
    for tensor in (tensor for tensor in fusion.tensors if tensor not in found):
        operands = one_a_row.intersection(tensor.operation.operands)
        if (
            operands
            and rows.is_one_a_row(tensor.shape)
            and _keeps_its_row(tensor)
            and tensor not in late
        ):
            one_a_row.add(tensor)
        else:
            found |= operands
    return [tensor for tensor in fusion.tensors if tensor in found]


def _keeps_its_row(tensor: Tensor) -> bool:
    if isinstance(tensor.operation, Slice):
        return all(step is ONE for step in tensor.operation.steps)
    return isinstance(tensor.operation, Elementwise | Reshape | Broadcast)
