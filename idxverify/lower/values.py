"""The value of one element of a tensor. What has no buffer is recomputed where it is used."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from idxverify.check.context import Context
from idxverify.expr import (
    FALSE,
    TRUE,
    ZERO,
    Expr,
    conjunction,
    fold,
    mentions,
    substitute,
    topological,
    var,
    within,
)
from idxverify.fusion import Tensor
from idxverify.fusion.operations import (
    Concat,
    Elementwise,
    Index,
    Range,
    Read,
    Reduce,
    Scalar,
    TakeAlong,
    is_unit,
)
from idxverify.fusion.tensor import has_shape
from idxverify.ir import Buffer, Compute, Constant, For, Gather, IndexValue, Load, Lookup, Value
from idxverify.ir.hints import Element, Hints, ReadHint
from idxverify.ir.nodes import varying_lookups
from idxverify.lower.index_code import guard_code, index_code, only_step, with_known_signs
from idxverify.lower.vector_loads import with_shared_reads


@dataclass(frozen=True, eq=False)
class _Use:
    """An element of a tensor, needed where the guards hold, and the elements that led to it."""

    tensor: Tensor
    index: Index
    guards: tuple[Expr, ...]
    trail: tuple[Element, ...]
    lookups: tuple[Lookup, ...] = ()  # those that its index can name


class ValueLowering:
    def __init__(
        self,
        buffers: Mapping[Tensor, Buffer],
        context: Context,
        hints: Hints,
        lanes: For | None = None,
        on_chip: Mapping[Tensor, Callable[[Index, Context], tuple[Load, ReadHint]]] | None = None,
    ) -> None:
        self._buffers, self._on_chip = buffers, on_chip or {}
        self._context, self._lanes, self._hints = context, lanes, hints
        self._uses: dict[tuple[object, ...], _Use] = {}
        self._operands: dict[_Use, list[tuple[Expr, _Use]]] = {}
        self._lowered: dict[_Use, Value] = {}
        self._lookups: dict[_Use, Lookup] = {}

    def element(self, tensor: Tensor, index: Index) -> Value:
        root = _Use(tensor, index, (), ())
        return self._value_of(root)

    def _value_of(self, root: _Use) -> Value:
        lowered = self._lowered
        for use in topological([root], self._expand, lowered):
            if use not in lowered:  # as it is if a lookup needed it meanwhile
                operands = [(condition, lowered[arg]) for condition, arg in self._operands[use]]
                lowered[use] = self._lower(use, operands)
        return lowered[root]

    def _is_loaded(self, tensor: Tensor) -> bool:
        return tensor in self._buffers or tensor in self._on_chip

    def _known_at(self, use: _Use, guard: Expr) -> Context:
        return self._around(use).guarded(guard).reaching(use.trail)

    def _around(self, use: _Use) -> Context:
        """What is known where it is computed, whatever its guards say."""
        return reduce(Context.looking_up, use.lookups, self._context)

    def _guard(self, use: _Use) -> Expr:
        return with_known_signs(conjunction(use.guards), self._around(use))

    def _expand(self, use: _Use) -> list[_Use]:
        """The uses of the operands, each with the condition under which it is the one wanted."""
        found = self._operands[use] = []
        operation = use.tensor.operation
        if self._is_loaded(use.tensor) or isinstance(operation, Reduce):
            return []
        if isinstance(operation, TakeAlong):
            found.append((TRUE, self._gathered(use, operation)))
            return [found[0][1]]
        for read in operation.reads(use.index, use.tensor.shape):
            read, needs_guard = self._tidied(read, use)
            if (condition := read.condition) is FALSE:
                continue
            guards = (*use.guards, condition) if needs_guard else use.guards
            moved = not isinstance(operation, Elementwise)
            same = not moved and has_shape(read.tensor, use.tensor.shape)
            trail = use.trail if same else (*use.trail, Element(read.index, read.tensor.shape))
            key = (id(read.tensor), *map(id, read.index), None, *map(id, guards), *use.lookups)
            found.append(
                (
                    condition,
                    self._uses.setdefault(
                        key, _Use(read.tensor, read.index, guards, trail, use.lookups)
                    ),
                )
            )
            if moved and condition is TRUE:
                break
        return [operand for _, operand in found]

    def _tidied(self, read: Read, use: _Use) -> tuple[Read, bool]:
        """With its condition as code, and whether its element may not exist where that fails.

        Where a thread's lanes or steps take turns among the pieces of a concatenation, each is
        read anyway. Without guards, the compiler sees what the pieces share.
        """
        if read.condition is TRUE:
            return read, False
        known, operation = self._known_at(use, self._guard(use)), use.tensor.operation
        read = replace(read, condition=guard_code(read.condition, known, self._lanes))
        if not isinstance(operation, Concat) or read.condition is TRUE:
            return read, read.condition is not TRUE
        if (step := only_step(read.condition, known)) is not None:
            index = tuple(fold(substitute(at, dict([step]))) for at in read.index)
            if known.scope.holds(conjunction(map(within, index, read.tensor.shape))):
                return Read(read.tensor, index, var(step[0]) == step[1]), False
        by_lane = self._lanes is not None and mentions(read.condition, [self._lanes.name])
        return read, not (by_lane and is_unit(read.tensor.shape[operation.axis]))

    def _gathered(self, use: _Use, take: TakeAlong) -> _Use:
        """The use of its source. The index is lowered first, since that use names it."""

        def step(read: Read, lookups: tuple[Lookup, ...]) -> _Use:
            trail = (*use.trail, Element(read.index, read.tensor.shape))
            return _Use(read.tensor, read.index, use.guards, trail, lookups)

        read, guard = take.index_read(use.index), self._guard(use)
        around = self._around(use)
        read = replace(read, index=tuple(self._for_all_lanes(at, around) for at in read.index))
        index = self._value_of(step(read, use.lookups))
        lookup = Lookup(f"taken.{len(self._lookups)}", index, take.extent, guard)
        self._lookups[use] = lookup
        return step(take.source_read(use.index, var(lookup.name)), (*use.lookups, lookup))

    def _for_all_lanes(self, at: Expr, context: Context) -> Expr:
        """Without the lane if that makes no difference, so that the lanes share one load.

        The context has no guard: lanes that agree only where theirs holds have no load to share.
        """
        if self._lanes is None or not mentions(at, [self._lanes.name]):
            return at
        first = fold(substitute(at, {self._lanes.name: ZERO}))
        return first if context.scope.holds(first == at) else at

    def _lower(self, use: _Use, operands: list[tuple[Expr, Value]]) -> Value:
        operation, dtype = use.tensor.operation, use.tensor.dtype
        if self._is_loaded(use.tensor):
            return self._load(use)
        if isinstance(operation, Scalar):
            if isinstance(operation.value, Expr):
                return IndexValue(operation.value, dtype)
            return Constant(operation.value, dtype)
        if isinstance(operation, Range):
            # It is computed whatever the guards say, so they must not tidy it.
            return IndexValue(index_code(operation.value_at(use.index), self._around(use)), dtype)
        if isinstance(operation, TakeAlong):
            return Gather(self._lookups[use], operands[0][1])
        if isinstance(operation, Elementwise):
            return Compute(operation.function, tuple(value for _, value in operands), dtype)
        chosen = operands.pop()[1] if operands else Constant(dtype.type(0), dtype)
        for condition, value in reversed(operands):
            test = IndexValue(with_known_signs(condition, self._around(use)), np.dtype(bool))
            zero_anyway = isinstance(value, Load) and value.guard is test.expr and _is_zero(chosen)
            chosen = value if zero_anyway else Compute("where", (test, value, chosen), dtype)
        return chosen

    def _load(self, use: _Use) -> Load:
        lanes, guard = self._lanes, self._guard(use)
        context = self._known_at(use, guard)
        read_hint = None
        if use.tensor in self._on_chip:
            load, read_hint = self._on_chip[use.tensor](use.index, context)
        else:
            buffer = self._buffers[use.tensor]
            load = Load(buffer, use.index if buffer.strided else (buffer.position(use.index),))
        index = tuple(index_code(part, context) for part in load.index)
        load = replace(load, index=index, guard=guard)
        if lanes is not None and not any(varying_lookups(x, lanes.name) for x in use.lookups):
            load = with_shared_reads(load, lanes, context)
        if not load.reads_vectors and load.buffer.memory == "global":
            around = self._around(use)
            load = replace(load, index=tuple(self._for_all_lanes(at, around) for at in index))
        self._hints.trails[load] = use.trail
        if read_hint is not None:
            self._hints.reads[load] = read_hint
        return load


def _is_zero(value: Value) -> bool:
    """All of its bits are, unlike those of -0.0."""
    return isinstance(value, Constant) and not any(np.asarray(value.value, value.dtype).tobytes())
