"""The loop nest of one launch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from idxverify import limits
from idxverify.check.context import Context
from idxverify.check.exactly_once import position_in
from idxverify.domain import Axis, Domain, side_by_side
from idxverify.errors import ScheduleError
from idxverify.expr import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Expr,
    conjunction,
    const,
    flatten,
    negate,
    topological,
    unflatten,
    var,
)
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Index, Reduce
from idxverify.ir import (
    BLOCK_AXES,
    PARALLEL_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Body,
    Buffer,
    Combine,
    Compute,
    Constant,
    DType,
    For,
    If,
    IndexValue,
    Load,
    Statement,
    Value,
)
from idxverify.ir.definitions import Definition
from idxverify.ir.dtypes import accumulator_type, neutral
from idxverify.ir.footprint import buffer_bytes, join_bytes
from idxverify.ir.hints import Hints, ReadHint, StoreHint
from idxverify.ir.nodes import Memory
from idxverify.ir.rewriting import nested
from idxverify.lower.index_code import index_code
from idxverify.lower.stages import Loop, Stage, Stages
from idxverify.lower.storage import plain_layout, size_of, slot_of, stored_loops, swizzled_layout
from idxverify.lower.values import ValueLowering
from idxverify.lower.writes import Write, kept_bounds
from idxverify.plan.hoisting import hoisted_guard


def all_stages(final: Stage) -> list[Stage]:
    return topological([final], lambda stage: stage.producers.values())


def grid_of(final: Stage, root: Context) -> dict[str, Expr]:
    """The extent of each block and thread axis: the largest of those that are bound to it."""
    widest: dict[str, tuple[Axis, Tensor]] = {}
    for stage in reversed(all_stages(final)):
        for loop in (loop for loop in stage.path[stage.depth :] if loop.binding in PARALLEL_AXES):
            axis, owner = widest.setdefault(loop.binding, (loop.axis, stage.tensor))
            if axis.extent is loop.axis.extent or root.shows(axis.extent >= loop.axis.extent):
                continue
            if not root.shows(axis.extent <= loop.axis.extent):
                raise ScheduleError(
                    f"{loop.binding} is bound to {axis} of {owner} and to {loop.axis} of "
                    f"{stage.tensor}, and neither is known to be the larger. Split them alike."
                )
            widest[loop.binding] = loop.axis, stage.tensor
    return {kind: widest[kind][0].extent for kind in PARALLEL_AXES if kind in widest}


def partial_axes(final: Stage) -> list[Axis]:
    """The reduced loops that are bound to blocks. Each block then writes a total of its own."""
    return [axis for axis in final.reduced.loop if axis.name in BLOCK_AXES] if final.reduced else []


class Contents(NamedTuple):
    """What a launch's buffers should hold: each tensor's, and each reduction's accumulator."""

    tensors: Mapping[Tensor, Definition]
    totals: Mapping[Tensor, Definition]


class Nest:
    """Block and thread axes stand outermost, so the body is what each thread runs."""

    def __init__(
        self,
        stages: Stages,
        final: Stage,
        target: Buffer,
        sources: Mapping[Tensor, Buffer],
        root: Context,
        contents: Contents,
        hints: Hints,
    ) -> None:
        """It adds to the hints as it builds."""
        self._contents, self._hints = contents, hints
        self._stages, self._final, self._sources, self._root = stages, final, sources, root
        self._grid = grid_of(final, root)
        # A stage under an unswitched loop is emitted twice, and these hold the later one's.
        self._buffers = {final: target}
        self._accumulators: dict[Stage, tuple[Buffer, StoreHint]] = {}
        self._read_across: set[Buffer] = set()
        self._store_hints = {stage: self._store_hint(stage) for stage in all_stages(final)}

    def build(self, outermost: Sequence[Stage]) -> Body:
        loops = [For(kind, index_code(n, self._root), (), kind) for kind, n in self._grid.items()]
        context = self._root.inside(*loops)
        body = self._after(outermost, context, False, partial(self._rest, self._final, 0))
        _check_capacity(launch := nested(loops, body))
        return launch

    def _store_hint(self, stage: Stage) -> StoreHint:
        holds = self._contents.tensors[stage.tensor]
        if stage is self._final:
            parts = partial_axes(stage)
            element = (*(axis.index for axis in parts), *stage.element)
            if not parts and holds.shape is not stage.tensor.shape:  # it joins parts, in flat order
                element = unflatten(flatten(element, stage.tensor.shape), holds.shape)
            domain = side_by_side(Domain._of(parts, parts, (), ()), stage.domain)
            return StoreHint(domain, element, holds)
        if parts := partial_axes(stage):
            raise ScheduleError(
                f"{stage.tensor} is reduced across {parts[0].name}, so it cannot stay on chip. "
                "Store it in global memory."
            )
        layout = plain_layout(stage, stored_loops(stage, stage.memory, stage.depth), self._root)
        if (swizzle := self._stages.setup.data_swizzles.get(stage.tensor)) is not None:
            layout = swizzled_layout(stage, layout, swizzle, self._root)
        return StoreHint(stage.domain, stage.element, holds, layout)

    def _on_chip(
        self, stage: Stage, suffix: str, dtype: DType, layout: Domain | None, memory: Memory
    ) -> Buffer:
        assert layout is not None
        number = [*map(id, self._stages.setup.fusion.tensors)].index(id(stage.tensor))
        size = (const(size_of(layout)),)
        return Buffer(f"T{number}{suffix}", dtype, size, memory=memory, tensor=stage.tensor)

    def _after(
        self,
        placed: Sequence[Stage],
        context: Context,
        fast: bool,
        rest: Callable[[Context, bool], Body],
    ) -> Body:
        """The stages that are placed here and then the rest, with the barriers that they need."""
        nests = {}
        for stage in self._stages.in_order(placed):
            layout = self._store_hints[stage].layout
            buffer = self._buffers[stage] = self._on_chip(
                stage, "", stage.tensor.dtype, layout, stage.memory
            )
            nests[buffer] = (Allocate(buffer), *self._rest(stage, stage.depth, context, fast))
        last, body = rest(context, fast), list[Statement]()
        for buffer, nest in nests.items():
            body += nest
            if buffer in self._read_across:
                body.append(Barrier())
        body += last
        again = any(loop.binding not in PARALLEL_AXES for loop in context.loops)
        if again and not self._read_across.isdisjoint(nests):
            body.append(Barrier())
        return tuple(body)

    def _rest(self, stage: Stage, depth: int, context: Context, fast: bool) -> Body:
        """The stage's loops from this depth in."""
        first = next(
            (k for k, loop in enumerate(stage.path) if loop.reduces and k >= stage.depth), None
        )
        if depth == first:
            return self._reduction(stage, depth, context, fast)
        return self._loops(stage, depth, context, fast)

    def _loops(self, stage: Stage, depth: int, context: Context, fast: bool) -> Body:
        if depth == len(stage.path):
            return self._write(stage, fast).guarded(context)
        loop, inner = stage.path[depth], partial(self._rest, stage, depth + 1)
        if loop.binding in PARALLEL_AXES:
            return self._after(loop.placed, context, fast, inner)
        header = self._header(loop)
        if loop.binding == "vectorize":
            if depth + 1 < len(stage.path):
                raise ScheduleError(
                    f"Only the innermost loop of {stage.tensor} can be vectorized, which "
                    f"{loop.axis} is not. Reorder it there."
                )
            return self._write(stage, fast).vectorized(context, header)

        def nest(context: Context, fast: bool) -> Body:
            return (
                replace(header, body=self._after(loop.placed, context.inside(header), fast, inner)),
            )

        if loop.binding != "unswitch" or fast:
            return nest(context, fast)
        whole = index_code(self._no_predicate_needed(stage, depth), context)
        if whole is TRUE or whole is FALSE:
            return nest(context, whole is TRUE)
        return (
            If(
                whole, nest(context.taking(whole), True), nest(context.taking(negate(whole)), False)
            ),
        )

    def _header(self, loop: Loop) -> For:
        binding = loop.binding
        if binding == "unswitch":
            binding = "serial" if loop.axis.extent.args or loop.axis.extent.name else "unroll"
        return For(loop.name, index_code(loop.axis.extent, self._root), (), binding)

    def _no_predicate_needed(self, stage: Stage, depth: int) -> Expr:
        loop = stage.path[depth]
        within = [other for other in self._store_hints if loop in other.path]
        waits = any(
            (other.memory == "shared" and other is not stage)
            or any(x.reduces and x.binding in THREAD_AXES for x in other.path[other.depth :])
            for other in within
        )
        parts = []
        for other in within:
            names = {x.name for x in other.path[depth:] if x.binding not in PARALLEL_AXES}
            names.update(THREAD_AXES if waits else ())  # all threads must take the same branch
            inner = [axis for axis in other.whole.loop if axis.name in names]
            parts.append(hoisted_guard(other.whole, kept_bounds(other.whole), inner))
        return conjunction(dict.fromkeys(parts))

    def _reduction(self, stage: Stage, depth: int, context: Context, fast: bool) -> Body:
        reduce, inner = stage.tensor.operation, stage.path[depth:]
        assert isinstance(reduce, Reduce)
        parts, dtype = partial_axes(stage), accumulator_type(stage.tensor.dtype)
        layout = plain_layout(stage, stored_loops(stage, "registers", depth), self._root)
        element = (*(axis.index for axis in parts), *stage.element)
        total = self._on_chip(stage, "_total", dtype, layout, "registers")
        holds = self._contents.totals[stage.tensor]
        self._accumulators[stage] = (
            total,
            StoreHint(stage.domain, element, holds, layout, stage.reduced),
        )
        across = tuple(x.binding for x in inner if x.reduces and x.binding in THREAD_AXES)
        body: list[Statement] = [Allocate(total, Constant(neutral(reduce.function, dtype), dtype))]
        body += self._loops(stage, depth, context, fast)
        if across:
            body.append(Combine(total, reduce.function, across))
        load = Load(total, (position_in(layout),))
        self._hints.reads[load] = ReadHint(element, {axis.name: axis.index for axis in layout.loop})
        result: Value = load
        if not parts and reduce.count is not ONE:
            result = Compute("divide", (result, IndexValue(reduce.count, dtype)), dtype)
        result = _converted(result, self._buffers[stage].dtype)
        write = self._write_of(
            stage, self._buffers[stage], self._store_hints[stage], lambda *_: result, False
        )
        loops = [self._header(x) for x in inner if not x.reduces and x.binding not in PARALLEL_AXES]
        return (*body, *write.under(loops, context))

    def _write(self, stage: Stage, fast: bool) -> Write:
        if not isinstance(reduce := stage.tensor.operation, Reduce):
            value = partial(self._value, stage, stage.tensor)
            return self._write_of(
                stage, self._buffers[stage], self._store_hints[stage], value, fast
            )
        total, hint = self._accumulators[stage]

        def term(context: Context, lanes: For | None) -> Value:
            return _converted(self._value(stage, reduce.operands[0], context, lanes), total.dtype)

        return replace(self._write_of(stage, total, hint, term, fast), accumulate=reduce.function)

    def _write_of(
        self, stage: Stage, buffer: Buffer, hint: StoreHint, value: Callable[..., Value], fast: bool
    ) -> Write:
        self._hints.stores[buffer] = hint
        extents = {loop.name: loop.axis.extent for loop in stage.path} | self._grid
        used = {axis.name for axis in hint.whole.loop}
        common = {"global": PARALLEL_AXES, "shared": THREAD_AXES}.get(buffer.memory, ())
        guards = [var(kind) == 0 for kind in self._grid if kind in common and kind not in used]
        guards += [a.index < a.extent for a in hint.whole.loop if a.extent is not extents[a.name]]
        guards += () if fast else kept_bounds(hint.whole)
        return Write(buffer, hint, conjunction(guards), value, str(stage.tensor))

    def _value(self, stage: Stage, tensor: Tensor, context: Context, lanes: For | None) -> Value:
        on_chip = {t: partial(self._read, stage, writer) for t, writer in stage.producers.items()}
        return ValueLowering(self._sources, context, self._hints, lanes, on_chip).element(
            tensor, stage.index
        )

    def _read(
        self, reader: Stage, writer: Stage, element: Index, context: Context
    ) -> tuple[Load, ReadHint]:
        buffer, layout = self._buffers[writer], self._store_hints[writer].layout
        assert layout is not None
        slot, hint = slot_of(self._stages, reader, writer, layout, element, context)
        threads = (
            hint.writer.get(kind, ZERO) == var(kind) for kind in self._grid if kind in THREAD_AXES
        )
        if buffer.memory == "shared" and not context.scope.holds(conjunction(threads)):
            self._read_across.add(buffer)
        return Load(buffer, (slot,)), hint


def _check_capacity(launch: Body) -> None:
    for memory, limit, joins in (
        ("shared", limits.SHARED_BYTES, join_bytes(launch)),
        ("registers", limits.REGISTER_BYTES, 0),
    ):
        sizes = buffer_bytes(launch, memory)
        if (total := sum(sizes.values()) + joins) > limit:
            share = f" Reductions across threads take {joins} of them." if joins else ""
            remedy = (
                f"Inline {max(sizes, key=sizes.__getitem__).tensor} deeper, or shrink its tile."
                if sizes
                else "Reduce across fewer threads."
            )
            raise ScheduleError(
                f"The buffers in {memory} take {total} bytes, past {limit}.{share} {remedy}"
            )


def _converted(value: Value, dtype: DType) -> Value:
    return value if value.dtype == dtype else Compute("astype", (value,), dtype)
