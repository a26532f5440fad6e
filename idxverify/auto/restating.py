"""A fusion with more steps and the same values, so that a scheduler has more to place.

Nothing here is trusted: each new tensor claims the definition of one of the user's, and the checker
holds the kernel to those.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from idxverify.expr import Expr
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.movement import reshape
from idxverify.fusion.operations import Broadcast
from idxverify.fusion.specification import specification_of
from idxverify.lower.nest import Contents


class Twins:
    """Makes new tensors, each with the elements of one of the fusion's in the same order."""

    def __init__(self, fusion: Fusion) -> None:
        self._fusion = fusion
        self.originals: dict[Tensor, Tensor] = {x: x for x in fusion.inputs}

    def rebuilt(self, original: Tensor, operands: Iterable[Tensor]) -> Tensor:
        operation = replace(original.operation, operands=tuple(operands))
        twin = Tensor(original.shape, original.dtype, operation, original.requirements)
        self.originals[twin] = original
        return twin

    def all_rebuilt(self, given: Mapping[Tensor, Tensor]) -> dict[Tensor, Tensor]:
        """A twin of each tensor, built on those that are given."""
        twins = {tensor: tensor for tensor in self._fusion.inputs} | dict(given)
        for tensor in (tensor for tensor in self._fusion.tensors if tensor not in twins):
            twins[tensor] = self.rebuilt(tensor, map(twins.__getitem__, tensor.operation.operands))
        return twins

    def copy(self, twin: Tensor) -> Tensor:
        copy = Tensor(twin.shape, twin.dtype, Broadcast((twin,)), twin.requirements)
        self.originals[copy] = self.originals[twin]
        return copy

    def reshaped(self, twin: Tensor, shape: Sequence[Expr]) -> Tensor:
        self.originals[reshaped := reshape(twin, shape)] = self.originals[twin]
        return reshaped

    def fusion(self, outputs: Sequence[Tensor]) -> Fusion:
        facts = [need.condition for need in self._fusion.requirements]
        return Fusion(self._fusion.inputs, outputs, facts)

    def contents(self) -> Contents:
        known, pairs = specification_of(self._fusion), self.originals.items()
        tensors = {twin: known.tensors[original] for twin, original in pairs}
        totals = {twin: known.totals[x] for twin, x in pairs if x in known.totals}
        return Contents(tensors, totals, self.originals)
