"""Whole programs: a launch for each global tensor, or one to count a domain's visits."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from idxverify import limits
from idxverify.arith import Scope
from idxverify.check.context import Context
from idxverify.domain import Domain
from idxverify.domain.laws import has_theorems
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import FALSE, TRUE, Expr, Op, conjunction, fold, product, variables
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.fusion import input_name
from idxverify.fusion.operations import Reduce
from idxverify.fusion.specification import specification_of
from idxverify.fusion.tensor import given_name, tensor
from idxverify.ir import (
    THREAD_AXES,
    WARP,
    Body,
    Buffer,
    Constant,
    For,
    Launch,
    Program,
    Requirement,
)
from idxverify.ir.calls import InputLayout
from idxverify.ir.definitions import Definition, JoinedParts, PartTotals, Total
from idxverify.ir.hints import Hints, StoreHint
from idxverify.lower.index_code import index_code
from idxverify.lower.nest import Contents, Nest, all_stages, grid_of, partial_axes
from idxverify.lower.stages import Stage, Stages
from idxverify.lower.writes import Write, kept_bounds
from idxverify.prover import find_example
from idxverify.schedule import Schedule, Setup, setup_of
from idxverify.schedule.allocating import spacing_needs

_THREADS_FOR_FEW_TOTALS = 256
_PARTS_IN_FLIGHT = 4
MANY_TOTALS = 1 << 14


def input_buffers(fusion: Fusion, layout: InputLayout) -> dict[Tensor, Buffer]:
    strided, pitched = layout != "contiguous", layout == "pitched"
    return {
        x: Buffer(input_name(x), x.dtype, x.shape, strided, pitched=pitched) for x in fusion.inputs
    }


def lower_schedule(
    schedule: Schedule,
    layout: InputLayout,
    *,
    contents: Contents | None = None,
    together: Sequence[Sequence[Tensor]] = (),
) -> Program:
    """The first launches each write a group of `together`, and compute once what it shares.

    A fusion that restates another brings its own `contents`, in the other's definitions.
    """
    fusion, setup = schedule.fusion, setup_of(schedule)
    if contents is None:
        known = specification_of(fusion)
        contents = Contents(known.tensors, known.totals, {})
    specification = tuple(contents.tensors[output] for output in fusion.outputs)
    inputs = input_buffers(fusion, layout)
    launches = _Launches(setup.requirements, map(input_name, fusion.inputs))
    outputs = []
    for k, (output, y) in enumerate(zip(fusion.outputs, specification, strict=True)):
        name = launches.name_for(contents.originals.get(output, output), f"out{k}")
        outputs.append(Buffer(name, y.dtype, y.shape, spacing=setup.spacings.get(output)))
    written = list(zip(fusion.outputs, outputs, strict=True))
    launches.add(setup, inputs, written, contents, together)
    steps = (step for domain in setup.domains.values() for step in domain.transforms)
    others = (size for step in steps if not has_theorems(step) for size in step.sizes())
    strides = (stride for spacing in setup.spacings.values() for stride in spacing.strides)
    return Program(
        name="kernel",
        parameters=(*inputs.values(), *outputs),
        outputs=tuple(outputs),
        scratch=tuple(launches.scratch),
        sizes=tuple(variables(*fusion.size_expressions, *launches.needs, *strides, *others)),
        launches=tuple(Launch(f"kernel{k}", body) for k, body in enumerate(launches.bodies)),
        requirements=tuple(launches.needs.values()),
        is_lowered=True,
        specification=specification,
        hints=launches.hints,
    )


def global_tensors(setup: Setup) -> list[Tensor]:
    """Those that a launch writes, in order."""
    written = {*setup.fusion.outputs, *(t for t, m in setup.memories.items() if m == "global")}
    return [tensor for tensor in setup.fusion.tensors if tensor in written]


def size_facts(setup: Setup) -> list[Requirement]:
    domains = (setup.domains[tensor] for tensor in (*setup.fusion.outputs, *setup.memories))
    own = (need for domain in domains for need in _well_formed(domain))
    spaced = (need for pair in setup.spacings.items() for need in spacing_needs(*pair))
    return [*setup.requirements, *setup.validations(), *own, *spaced]


class _Launches:
    def __init__(self, needs: Iterable[Requirement], names: Iterable[str]) -> None:
        self.needs, self._names = {need.condition: need for need in needs}, set(names)
        self.bodies: list[Body] = []
        self.scratch: list[Buffer] = []
        self.hints = Hints()

    def name_for(self, tensor: Tensor | None, default: str) -> str:
        """The user's name for it or else the default, with a number if another buffer has that."""
        stem = (None if tensor is None else given_name(tensor)) or default
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        self._names.add(name := next(name for name in names if name not in self._names))
        return name

    def add(
        self,
        setup: Setup,
        inputs: Mapping[Tensor, Buffer],
        outputs: list[tuple[Tensor, Buffer]],
        contents: Contents,
        together: Sequence[Sequence[Tensor]] = (),
    ) -> None:
        stages = Stages(setup, self._require(size_facts(setup)).facts)
        sources, first = dict(inputs), {tensor for group in together for tensor in group}
        targets = [
            (written, buffer)
            for written in global_tensors(setup)
            for buffer in [buffer for output, buffer in outputs if output is written]
            or [self._scratch_for(written, setup)]
        ]
        groups = [[x for x in targets if x[0] in group] for group in map(set, together)]
        for launch in filter(None, [*groups, *([x] for x in targets if x[0] not in first)]):
            self._launch(stages, launch, dict(sources), contents)
            sources |= {written: buffer for written, buffer in launch if written in setup.memories}

    def _launch(
        self,
        stages: Stages,
        written: list[tuple[Tensor, Buffer]],
        sources: Mapping[Tensor, Buffer],
        contents: Contents,
    ) -> None:
        """And after it, one for each total that it leaves in parts."""
        finals, outermost = stages.launch(*(tensor for tensor, _ in written))
        shaped = [need for stage in all_stages(finals) for need in _well_formed(stage.whole)]
        grid = grid_of(finals, Context.of(list(self.needs)))
        root = self._require([*shaped, *_launch_limits(grid, finals[0].tensor)])
        targets, joins, held = {}, [], contents
        for final, (result, target) in zip(finals, written, strict=True):
            targets[final] = target
            if (parts := _part_totals(final, contents)) is not None:
                shape = (product(axis.extent for axis in parts.loops), product(result.shape))
                targets[final] = self._scratch(parts.dtype, shape)
                tensors, totals = {**held.tensors, result: parts}, {**held.totals, result: parts}
                held = Contents(tensors, totals, held.originals)
                joins.append((result, targets[final], target, JoinedParts(parts)))
        self.bodies.append(Nest(stages, targets, sources, root, held, self.hints).build(outermost))
        for result, scratch, target, total in joins:
            self._join(result, scratch, target, contents.tensors[result], total)

    def _require(self, needs: Iterable[Requirement]) -> Context:
        before, known = len(self.needs), Context.of(list(self.needs)).scope
        for need in needs:
            if (settled := fold(need.condition)) is FALSE:
                raise ScheduleError(f"{need.reason}: that needs {need.condition}.")
            if (
                settled is not TRUE
                and need.condition not in self.needs
                and not known.holds(settled)
            ):
                self.needs[need.condition] = need
        try:
            if len(self.needs) > before:
                find_example(list(self.needs))
        except InputError as error:
            raise ScheduleError(
                f"No sizes suit this schedule and a GPU's limits. {error}"
            ) from None
        return Context.of(list(self.needs))

    def _scratch(self, dtype: np.dtype[np.generic], shape: Iterable[Expr]) -> Buffer:
        name = self.name_for(None, f"scratch{len(self.scratch)}")
        self.scratch.append(Buffer(name, dtype, tuple(shape)))
        return self.scratch[-1]

    def _scratch_for(self, tensor: Tensor, setup: Setup) -> Buffer:
        name = self.name_for(tensor, f"scratch{len(self.scratch)}")
        spacing = setup.spacings.get(tensor)
        self.scratch.append(Buffer(name, tensor.dtype, tensor.shape, spacing=spacing))
        return self.scratch[-1]

    def _join(
        self, reduced: Tensor, parts: Buffer, target: Buffer, holds: Definition, total: JoinedParts
    ) -> None:
        """A second reduction, over the blocks' totals."""
        reduce, totals = reduced.operation, tensor(parts.name, parts.shape, parts.dtype)
        assert isinstance(reduce, Reduce)
        operation = replace(reduce, operands=(totals,), axes=(0,), keepdims=False)
        result = Tensor(totals.shape[1:], target.dtype, operation, totals.requirements)
        schedule = Schedule(Fusion([totals], [result], list(self.needs))).reorder(result, [1, 0])
        few = result.shape[0].op is Op.CONST and result.shape[0].value < WARP
        columns, rows = (1, _THREADS_FOR_FEW_TOTALS) if few else (WARP, WARP)
        if Scope(self.needs).holds(result.shape[0] >= MANY_TOTALS):  # which have few parts each
            columns, rows = 2 * WARP, 4
        schedule = schedule.split(result, 1, rows).split(result, 1, _PARTS_IN_FLIGHT)
        schedule = schedule.split(result, 0, columns)
        beside, across = ("threadIdx.y", "threadIdx.x") if few else ("threadIdx.x", "threadIdx.y")
        for position, kind in enumerate(["blockIdx.x", beside, "serial", "unswitch", across]):
            schedule = schedule.parallelize(result, position, kind)
        self.add(
            setup_of(schedule),
            {totals: parts},
            [(result, target)],
            Contents({result: holds}, {result: total}, {}),
        )


def _part_totals(final: Stage, contents: Contents) -> PartTotals | None:
    if not (axes := partial_axes(final)):
        return None
    total = contents.totals[final.tensor]
    assert isinstance(total, Total) and final.reduced is not None
    return PartTotals(total, final.reduced, tuple(axes))


def _well_formed(domain: Domain) -> Iterator[Requirement]:
    return (Requirement(fact, "The loop nest must be well formed") for fact in domain.assumptions)


def _launch_limits(grid: Mapping[str, Expr], owner: object) -> Iterator[Requirement]:
    for kind, extent in grid.items():
        if (limit := limits.GRID.get(kind, limits.THREADS)) != limits.THREADS:  # checked below
            reason = f"For {owner}, {kind} cannot go past {limit}; split that loop further"
            yield Requirement(extent <= limit, reason)
    threads = product(extent for kind, extent in grid.items() if kind in THREAD_AXES)
    reason = f"For {owner}, a block holds {limits.THREADS} threads; split its thread loops further"
    yield Requirement(threads <= limits.THREADS, reason)


def lower_domain(domain: Domain) -> Program:
    """A kernel whose one output counts the visits to each logical element."""
    bindings = dict.fromkeys(domain.loop[:1], "blockIdx.x")
    for axis in domain.loop[1:][-1:]:
        if axis.extent.op is Op.CONST and axis.extent.value <= limits.THREADS:
            bindings[axis] = "threadIdx.x"
    grid = {kind: axis.extent for axis, kind in bindings.items()}
    needs = (*_well_formed(domain), *_launch_limits(grid, "the domain"))
    needs = tuple(need for need in needs if fold(need.condition) is not TRUE)
    root = Context.of([need.condition for need in needs])
    visits = Buffer("visits", np.dtype("int32"), tuple(axis.extent for axis in domain.logical))
    one, guard = Constant(np.int32(1), visits.dtype), conjunction(kept_bounds(domain))
    hint = StoreHint(domain)
    write = Write(visits, hint, guard, lambda *_: one, visits.name, "add")
    loops = [
        For(a.name, index_code(a.extent, root), (), bindings.get(a, "serial")) for a in domain.loop
    ]
    return Program(
        name="kernel",
        parameters=(visits,),
        outputs=(visits,),
        sizes=domain.sizes,
        launches=(Launch("kernel0", write.under(loops, root)),),
        requirements=needs,
        hints=Hints(stores={visits: hint}),
        is_lowered=True,
    )
