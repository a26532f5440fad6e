"""The loop nest of one launch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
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
from idxverify.fusion.movement import reshape
from idxverify.fusion.operations import Index, Reduce
from idxverify.fusion.tensor import has_shape, name_of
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
from idxverify.lower.index_code import index_code, settled
from idxverify.lower.invariants import with_invariants_first
from idxverify.lower.pipelines import check_circular, pipelined
from idxverify.lower.stages import Loop, Stage, Stages
from idxverify.lower.storage import (
    allocated_layout,
    plain_layout,
    size_of,
    slot_of,
    stored_loops,
    swizzled_layout,
)
from idxverify.lower.values import ValueLowering
from idxverify.lower.writes import Write, kept_bounds
from idxverify.plan.hoisting import hoisted_guard
from idxverify.schedule.setup import LAUNCH_LOOPS, SWEEP


def all_stages(finals: Iterable[Stage]) -> list[Stage]:
    return topological(finals, lambda stage: stage.producers.values())


def grid_of(finals: Iterable[Stage], root: Context) -> dict[str, Expr]:
    """The extent of each launch loop: the largest of the axes that are bound to it."""
    widest: dict[str, tuple[Axis, Tensor]] = {}
    for stage in reversed(all_stages(finals)):
        for loop in (loop for loop in stage.path[stage.depth :] if loop.binding in LAUNCH_LOOPS):
            axis, owner = widest.setdefault(loop.binding, (loop.axis, stage.tensor))
            if axis.extent is loop.axis.extent or root.shows(axis.extent >= loop.axis.extent):
                continue
            if not root.shows(axis.extent <= loop.axis.extent):
                raise ScheduleError(
                    f"{loop.binding} is bound to {axis} of {owner} and to {loop.axis} of "
                    f"{stage.tensor}, and neither is known to be the larger. Split them alike."
                )
            widest[loop.binding] = loop.axis, stage.tensor
    return {kind: widest[kind][0].extent for kind in LAUNCH_LOOPS if kind in widest}


def partial_axes(final: Stage) -> list[Axis]:
    """The reduced loops that are bound to blocks. Each block then writes a total of its own."""
    return [axis for axis in final.reduced.loop if axis.name in BLOCK_AXES] if final.reduced else []


def _is_swept(stage: Stage) -> bool:
    return any(loop.reduces and loop.binding == SWEEP for loop in stage.path)


class Contents(NamedTuple):
    """What a launch's buffers should hold: each tensor's, and each reduction's accumulator."""

    tensors: Mapping[Tensor, Definition]
    totals: Mapping[Tensor, Definition]
    originals: Mapping[Tensor, Tensor]  # the user's, for those of a restated fusion


class Nest:
    """Block and thread axes stand outermost, so the body is what each thread runs."""

    def __init__(
        self,
        stages: Stages,
        targets: Mapping[Stage, Buffer],
        sources: Mapping[Tensor, Buffer],
        root: Context,
        contents: Contents,
        hints: Hints,
    ) -> None:
        """It adds to the hints as it builds."""
        self._contents, self._hints = contents, hints
        self._stages, self._sources, self._root = stages, sources, root
        self._finals = list(targets)
        self._grid = grid_of(targets, root)
        # A stage under an unswitched loop is emitted twice, and these hold the later one's.
        self._buffers = dict(targets)
        self._accumulators: dict[Stage, tuple[Buffer, StoreHint]] = {}
        self._read_across: set[Buffer] = set()
        self._store_hints = {stage: self._store_hint(stage) for stage in all_stages(targets)}
        check_circular(all_stages(targets), stages.setup.circular)

    def build(self, outermost: Sequence[Stage]) -> Body:
        extents = {kind: self._extent_code(extent) for kind, extent in self._grid.items()}
        sweep = [For(SWEEP, extents.pop(SWEEP), ())] if SWEEP in extents else []
        loops = [For(kind, extent, (), kind) for kind, extent in extents.items()]
        context = self._root.inside(*loops)
        # What is reduced along the sweep has its accumulator outside it.
        swept = [final for final in self._finals if _is_swept(final)]
        before = [self._accumulator(final, 0) for final in swept]
        body = self._after(outermost, context.inside(*sweep), False, self._each_final)
        after = chain.from_iterable(self._result(final, 0, context) for final in swept)
        _check_capacity(launch := nested(loops, (*before, *nested(sweep, body), *after)))
        return launch

    def _each_final(self, context: Context, fast: bool) -> Body:
        nests = (self._rest(final, 0, context, fast) for final in self._finals)
        return tuple(chain.from_iterable(nests))

    def _as_held(self, stage: Stage, element: Index) -> Index:
        """The element by its place in row-major order, if the definition has another shape."""
        own, held = stage.tensor.shape, self._contents.tensors[stage.tensor].shape
        if has_shape(stage.tensor, held):
            return element
        if (original := self._contents.originals.get(stage.tensor)) is None:
            return unflatten(flatten(element, own), held)
        # As a twin's reshape writes it, so that the checker meets the same expressions.
        return reshape(original, own).operation.reads(element, own)[0].index

    def _store_hint(self, stage: Stage) -> StoreHint:
        holds = self._contents.tensors[stage.tensor]
        if stage in self._finals:
            parts = partial_axes(stage)
            in_parts = (*(axis.index for axis in parts), *stage.element)
            element = in_parts if parts else self._as_held(stage, stage.element)
            domain = side_by_side(Domain._of(parts, parts, (), ()), stage.domain)
            return StoreHint(domain, element, holds)
        if parts := partial_axes(stage):
            raise ScheduleError(
                f"{stage.tensor} is reduced across {parts[0].name}, so it cannot stay on chip. "
                "Store it in global memory."
            )
        if _is_swept(stage):
            raise ScheduleError(
                f"{stage.tensor} is reduced along the sweep, so it is ready only when the launch "
                "ends. Store it in global memory."
            )
        layout = plain_layout(stage, stored_loops(stage, stage.memory, stage.depth), self._root)
        if (swizzle := self._stages.setup.data_swizzles.get(stage.tensor)) is not None:
            layout = swizzled_layout(stage, layout, swizzle, self._root)
        if (allocation := self._stages.setup.chip_allocations.get(stage.tensor)) is not None:
            layout = allocated_layout(stage, layout, allocation, self._root)
        return StoreHint(stage.domain, self._as_held(stage, stage.element), holds, layout)

    def _on_chip(
        self, stage: Stage, suffix: str, dtype: DType, layout: Domain | None, memory: Memory
    ) -> Buffer:
        assert layout is not None
        tensor = self._contents.originals.get(stage.tensor, stage.tensor)
        number = [*map(id, self._stages.setup.fusion.tensors)].index(id(stage.tensor))
        name = f"{name_of(tensor)}_{number}{suffix}"
        return Buffer(
            name, dtype, (const(size_of(layout, self._root)),), memory=memory, tensor=tensor
        )

    def _after(
        self,
        placed: Sequence[Stage],
        context: Context,
        fast: bool,
        rest: Callable[[Context, bool], Body],
    ) -> Body:
        """The stages that are placed here and then the rest, with the barriers that they need."""
        nests = self._nests(placed, context, fast)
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

    def _nests(self, placed: Sequence[Stage], context: Context, fast: bool) -> dict[Buffer, Body]:
        nests: dict[Buffer, Body] = {}
        for stage in self._stages.in_order(placed):
            layout = self._store_hints[stage].layout
            buffer = self._buffers[stage] = self._on_chip(
                stage, "", stage.tensor.dtype, layout, stage.memory
            )
            nests[buffer] = (Allocate(buffer), *self._rest(stage, stage.depth, context, fast))
        return nests

    def _rest(self, stage: Stage, depth: int, context: Context, fast: bool) -> Body:
        """The stage's loops from this depth in."""
        first = next(
            (k for k, loop in enumerate(stage.path) if loop.reduces and k >= stage.depth), None
        )
        if depth == first and not _is_swept(stage):
            accumulator = self._accumulator(stage, depth)
            terms = self._loops(stage, depth, context, fast)
            return (accumulator, *terms, *self._result(stage, depth, context))
        return self._loops(stage, depth, context, fast)

    def _loops(self, stage: Stage, depth: int, context: Context, fast: bool) -> Body:
        if depth == len(stage.path):
            return self._write(stage, fast).guarded(context)
        loop, inner = stage.path[depth], partial(self._rest, stage, depth + 1)
        if loop.binding in LAUNCH_LOOPS:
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
            inside, counts = context.inside(header), self._stages.setup.circular
            ahead = [other for other in loop.placed if other.tensor in counts]
            copies = tuple(chain.from_iterable(self._nests(ahead, inside, fast).values()))
            rest = self._after([x for x in loop.placed if x not in ahead], inside, fast, inner)
            if not ahead:
                whole = replace(header, body=rest)  # a pipeline's copies must be plain
                return (whole,) if counts else with_invariants_first(whole, context)
            return (pipelined(header, copies, rest, counts[ahead[0].tensor], context),)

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
        return For(loop.name, self._extent_code(loop.axis.extent), (), binding)

    def _extent_code(self, extent: Expr) -> Expr:
        return index_code(settled(extent, self._root), self._root)

    def _no_predicate_needed(self, stage: Stage, depth: int) -> Expr:
        loop = stage.path[depth]
        within = [other for other in self._store_hints if loop in other.path]
        # A stage joins across threads after its outermost reduced loop.
        is_reducing = any(x.reduces for x in stage.path[stage.depth : depth + 1])
        waits = any(
            (other.memory == "shared" and other is not stage)
            or any(x.reduces and x.binding in THREAD_AXES for x in other.path[other.depth :])
            for other in within
            if other is not stage or not is_reducing
        )
        parts = []
        for other in within:
            names = {x.name for x in other.path[depth:] if x.binding not in LAUNCH_LOOPS}
            names.update(THREAD_AXES if waits else ())  # all threads must take the same branch
            inner = [axis for axis in other.whole.loop if axis.name in names]
            parts.append(hoisted_guard(other.whole, kept_bounds(other.whole), inner))
        return conjunction(dict.fromkeys(parts))

    def _accumulator(self, stage: Stage, depth: int) -> Allocate:
        reduce, dtype = stage.tensor.operation, accumulator_type(stage.tensor.dtype)
        assert isinstance(reduce, Reduce)
        layout = plain_layout(stage, stored_loops(stage, "registers", depth), self._root)
        element = (*(axis.index for axis in partial_axes(stage)), *stage.element)
        total = self._on_chip(stage, "_total", dtype, layout, "registers")
        holds = self._contents.totals[stage.tensor]
        hint = StoreHint(stage.domain, element, holds, layout, stage.reduced)
        self._accumulators[stage] = total, hint
        return Allocate(total, Constant(neutral(reduce.function, dtype), dtype))

    def _result(self, stage: Stage, depth: int, context: Context) -> Body:
        """Once the accumulator has all of a thread's terms: joining it, and writing it out."""
        reduce, inner = stage.tensor.operation, stage.path[depth:]
        total, hint = self._accumulators[stage]
        parts, dtype, element, layout = partial_axes(stage), total.dtype, hint.element, hint.layout
        assert isinstance(reduce, Reduce) and layout is not None
        across = tuple(x.binding for x in inner if x.reduces and x.binding in THREAD_AXES)
        body = [Combine(total, reduce.function, across)] if across else []
        load = Load(total, (position_in(layout),))
        self._hints.reads[load] = ReadHint(element, {axis.name: axis.index for axis in layout.loop})
        result: Value = load
        if not parts and reduce.count is not ONE:
            result = Compute("divide", (result, IndexValue(reduce.count, dtype)), dtype)
        result = _converted(result, self._buffers[stage].dtype)
        write = self._write_of(
            stage, self._buffers[stage], self._store_hints[stage], lambda *_: result, False
        )
        loops = [self._header(x) for x in inner if not x.reduces and x.binding not in LAUNCH_LOOPS]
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
        used = {axis.name for axis in hint.whole.loop} | ({SWEEP} if _is_swept(stage) else set())
        common = {"global": LAUNCH_LOOPS, "shared": THREAD_AXES}.get(buffer.memory, ())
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
        return Load(buffer, (slot,)), replace(hint, element=self._as_held(writer, element))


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
