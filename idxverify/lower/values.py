"""The value of one element of an output, with every intermediate recomputed where it is used."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from idxverify.analysis.checker import wide_access
from idxverify.analysis.context import Context
from idxverify.expr import FALSE, TRUE, Expr, conjunction, flatten, mentions, topological
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Elementwise, Index, Input, Scalar
from idxverify.ir import Buffer, Compute, Constant, Element, For, IndexValue, Load, Value
from idxverify.lower.index_code import guard_code, index_code, with_known_signs


@dataclass(frozen=True, eq=False)
class _Use:
    """An element of a tensor, needed where the guards hold, and the elements that led to it."""

    tensor: Tensor
    index: Index
    guards: tuple[Expr, ...]
    trail: tuple[Element, ...]


class ValueLowering:
    def __init__(
        self, inputs: Mapping[Tensor, Buffer], context: Context, lanes: For | None
    ) -> None:
        self._inputs, self._context, self._lanes = inputs, context, lanes
        self._uses: dict[tuple[object, ...], _Use] = {}
        self._operands: dict[_Use, list[tuple[Expr, _Use]]] = {}

    def element(self, tensor: Tensor, index: Index) -> Value:
        root = _Use(tensor, index, (), ())
        lowered: dict[_Use, Value] = {}
        for use in topological([root], self._expand):
            lowered[use] = self._lower(use, [(c, lowered[arg]) for c, arg in self._operands[use]])
        return lowered[root]

    def _known_at(self, use: _Use) -> Context:
        return self._context.given(self._guard(use)).reaching(use.trail)

    def _guard(self, use: _Use) -> Expr:
        return with_known_signs(conjunction(use.guards), self._context)

    def _expand(self, use: _Use) -> list[_Use]:
        """The uses of the operands, each with the condition under which it is the one wanted."""
        found = self._operands[use] = []
        operation = use.tensor.operation
        for read in operation.reads(use.index, use.tensor.shape):
            condition = read.condition
            if condition is not TRUE:
                condition = guard_code(condition, self._known_at(use), self._lanes)
            if condition is FALSE:
                continue
            guards = use.guards if condition is TRUE else (*use.guards, condition)
            moved = not isinstance(operation, Elementwise)
            same = not moved and list(map(id, read.tensor.shape)) == list(map(id, use.tensor.shape))
            trail = use.trail if same else (*use.trail, Element(read.index, read.tensor.shape))
            key = (id(read.tensor), *map(id, read.index), None, *map(id, guards))
            found.append(
                (
                    condition,
                    self._uses.setdefault(key, _Use(read.tensor, read.index, guards, trail)),
                )
            )
            if moved and condition is TRUE:
                break
        return [operand for _, operand in found]

    def _lower(self, use: _Use, operands: list[tuple[Expr, Value]]) -> Value:
        operation, dtype = use.tensor.operation, use.tensor.dtype
        if isinstance(operation, Input):
            return self._load(use)
        if isinstance(operation, Scalar):
            if isinstance(operation.value, Expr):
                return IndexValue(operation.value, dtype)
            return Constant(operation.value, dtype)
        if isinstance(operation, Elementwise):
            return Compute(operation.function, tuple(value for _, value in operands), dtype)
        chosen = operands.pop()[1] if operands else Constant(dtype.type(0), dtype)
        for condition, value in reversed(operands):
            test = IndexValue(with_known_signs(condition, self._context), np.dtype(bool))
            zero_anyway = isinstance(value, Load) and value.guard is test.expr and _is_zero(chosen)
            chosen = value if zero_anyway else Compute("where", (test, value, chosen), dtype)
        return chosen

    def _load(self, use: _Use) -> Load:
        buffer, lanes, guard = self._inputs[use.tensor], self._lanes, self._guard(use)
        hint = use.trail
        context = self._context.given(guard).reaching(hint)
        wanted = use.index if buffer.strided else (flatten(use.index, buffer.shape),)
        index = tuple(index_code(part, context) for part in wanted)
        wide = (
            lanes is not None
            and not buffer.strided
            and not mentions(guard, [lanes.name])
            and context.scope.holds(wide_access(index, lanes))
        )
        return Load(buffer, index, guard, wide, hint)


def _is_zero(value: Value) -> bool:
    """All of its bits are, unlike those of -0.0."""
    return isinstance(value, Constant) and not any(np.asarray(value.value, value.dtype).tobytes())
