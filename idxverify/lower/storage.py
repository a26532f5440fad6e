"""Where on chip a stage keeps each element, and how a consumer finds it there."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from idxverify.arith import INF
from idxverify.check.context import Context
from idxverify.check.exactly_once import position_in
from idxverify.domain import Allocation, AnySwizzle, Axis, Cute, Domain, Merge, Resize, Transform
from idxverify.domain.swizzles import swizzle_of
from idxverify.errors import ScheduleError
from idxverify.expr import ZERO, Evaluator, Expr, const, fold, substitute, var
from idxverify.fusion.operations import Index
from idxverify.ir import THREAD_AXES
from idxverify.ir.hints import ReadHint
from idxverify.lower.index_code import settled
from idxverify.lower.paths import steps_from
from idxverify.lower.stages import Loop, Stage, Stages
from idxverify.schedule.links import visible_axes
from idxverify.schedule.setup import LAUNCH_LOOPS

_UNASKED = (
    " If it has a buffer only because a producer is inlined into it, pass it to recompute(). "
    "schedule.fusion.tensors lists every tensor."
)


def stored_loops(stage: Stage, memory: str, depth: int) -> list[Loop]:
    """The loops whose iterations share one copy of a buffer that is allocated at this depth."""
    names = {axis.name for axis in stage.domain.loop}
    mine = {loop.name: (k, loop) for k, loop in enumerate(stage.path) if loop.name in names}
    return [
        loop
        for k, loop in sorted(mine.values(), key=lambda pair: pair[0])
        if (loop.binding in THREAD_AXES and memory == "shared")
        or (loop.binding not in LAUNCH_LOOPS and k >= depth)
    ]


def plain_layout(stage: Stage, loops: Sequence[Loop], root: Context) -> Domain:
    """Row-major, with room for the largest extent that each loop can have."""
    extents, axes = {axis.name: axis.extent for axis in stage.domain.loop}, []
    for loop in loops:
        if (most := root.scope.range(settled(extents[loop.name], root)).high) == INF:
            raise ScheduleError(
                f"The buffer of {stage.tensor} spans {loop.axis}, which no constant bounds. Split "
                "that loop and inline deeper, assume a bound, or store it in global memory."
                + _UNASKED
                * (bool(stage.producers) and stage.reduced is None)
            )
        axes.append(Axis(loop.name, const(most)))
    return Domain._of(axes, axes, (), ())


def size_of(layout: Domain, root: Context) -> int:
    """At the largest sizes."""
    return math.prod(int(root.scope.range(axis.extent).high) for axis in layout.logical)


def swizzled_layout(
    stage: Stage, plain: Domain, swizzle: AnySwizzle | Cute, root: Context
) -> Domain:
    """From the loops back to the swizzled axes, through the swizzle, and forward again."""
    if isinstance(swizzle, Cute):
        flat = plain
        while len(flat.loop) > 1:
            flat = _merged(flat)
        return _through(flat.inverse(), swizzle_of(swizzle, flat.loop), again=False)
    tile = _tile(stage, plain, swizzle.inputs, root, "data swizzle", is_exact=True)
    inputs = [stage.copies[axis] for axis in swizzle.inputs]
    return _through(tile, swizzle.between(inputs, ()), again=True)


def allocated_layout(stage: Stage, plain: Domain, allocation: Allocation, root: Context) -> Domain:
    """From the loops back to the allocation's axes, which are then ordered and padded."""
    stored, widths = {axis.name for axis in plain.loop}, dict[Axis, Expr]()
    for axis, width in zip(allocation.axes, allocation.padding, strict=True):
        if any(x.name in stored for x in _made_from(stage.domain, [stage.copies.get(axis)])):
            widths[axis] = width
    cut = [axis for axis in widths if stage.copies[axis] not in stage.domain.loop]
    tile = _tile(stage, plain, cut, root, "allocation", is_exact=False)
    by_name = {axis.name: axis for axis in tile.logical}
    if by_name.keys() != {stage.copies[axis].name for axis in widths}:
        raise ScheduleError(
            f"The buffer of {stage.tensor} has other loops than {list(allocation.axes)}, which its "
            "allocation names, since they are promoted. Inline it less deeply."
        )
    logical, pads = [], []
    for axis, width in widths.items():
        own = by_name[stage.copies[axis].name]
        logical.append(
            own if width is ZERO else Axis(f"{own.name}.padded", fold(own.extent + width))
        )
        pads += [] if width is ZERO else [Resize((own,), (logical[-1],), ZERO, width).flipped()]
    return Domain._of(logical, tile.loop, (*pads, *tile.transforms), tile.assumptions)


def _made_from(domain: Domain, axes: Collection[Axis | None]) -> list[Axis]:
    reached = set(axes)
    for step in domain.transforms:
        reached.update(() if reached.isdisjoint(step.near) else step.far)
    return [axis for axis in domain.axes if axis in reached]


def _tile(
    stage: Stage, plain: Domain, axes: Sequence[Axis], root: Context, owner: str, *, is_exact: bool
) -> Domain:
    """The buffer's loops, with the transforms that made them of these axes of the schedule."""
    stored, starts = {a.name: a for a in plain.loop}, {stage.copies.get(axis) for axis in axes}
    reached = _made_from(stage.domain, starts)
    later = [step for step in stage.domain.transforms if any(a in reached for a in step.near)]
    ends = [axis for axis in stage.domain.loop if axis in reached]
    # A swizzle permutes a whole tile, but an allocation only needs room for the largest.
    is_sized = all(
        a.name in stored and (stored[a.name].extent is a.extent or not is_exact) for a in ends
    )
    if None in starts or not is_sized or any(root.scope.range(a.extent).high == INF for a in axes):
        raise ScheduleError(
            f"The {owner} of {stage.tensor} needs all of {list(axes)} in "
            "one buffer of constant size. Store it in shared memory, off block axes."
        )
    # Loops that were split off before a later merge with these axes are loops here too.
    loop = [next((end for end in ends if end.name == axis.name), axis) for axis in plain.loop]
    made = {axis for step in later for axis in step.far}
    sources = (*(axis for step in later for axis in step.near), *loop)
    logical = list(dict.fromkeys(axis for axis in sources if axis not in made))
    return Domain._of(logical, loop, later, root.facts)


def _merged(domain: Domain) -> Domain:
    draft = Merge(domain.loop[:2], ())
    whole = Axis(f"{domain.loop[1].name}.flat", *draft.output_extents())
    steps = (*domain.transforms, draft.between(draft.near, [whole]))
    return Domain._of(domain.logical, (whole, *domain.loop[2:]), steps, ())


def _through(tile: Domain, swizzle: Transform, *, again: bool) -> Domain:
    """The tile with the swizzle on its logical side and, if `again`, its inverse beyond that."""
    twins = {axis: Axis(f"{axis.name}.stored", axis.extent) for axis in swizzle.inputs}
    steps = [
        replace(swizzle, inputs=tuple(twins.values()), outputs=swizzle.inputs),
        *tile.transforms,
    ]
    for step in tile.transforms if again else ():
        twins |= {axis: Axis(f"{axis.name}.stored", axis.extent) for axis in step.far}
        near, far = ([twins.get(a, a) for a in side] for side in (step.near, step.far))
        steps.insert(0, step.between(near, far).flipped())
    logical = [twins.get(axis, axis) for axis in (tile.loop if again else tile.logical)]
    return Domain._of(logical, tile.loop, steps, tile.assumptions)


def slot_of(
    stages: Stages, reader: Stage, writer: Stage, layout: Domain, element: Index, context: Context
) -> tuple[Expr, ReadHint]:
    """The slot that holds the element, and the hint that says which loop point put it there."""
    at = writer_point(stages, reader, writer, element, context)
    slots = {axis.name for axis in layout.loop}
    for name in (name for name in at if name in LAUNCH_LOOPS and name not in slots):
        point = context.decide(at[name] == var(name)).counterexample
        if point is not None:
            wanted, owner = Evaluator(*element)(point), Evaluator(at[name])(point)[0]
            memory = "shared" if name in THREAD_AXES else "global"
            raise ScheduleError(
                f"{name} = {point[name]} reads element {wanted} of {writer.tensor}, which {name} = "
                f"{owner} holds in its {writer.memory}. Store that tensor in {memory} memory."
            )
    point_of_layout = {name: index for name, index in at.items() if name in slots}
    return fold(substitute(position_in(layout), point_of_layout)), ReadHint(
        element, point_of_layout
    )


def writer_point(
    stages: Stages, reader: Stage, writer: Stage, element: Index, context: Context
) -> dict[str, Expr]:
    """The element taken forward through the writer's transforms, or what the reader has already."""
    known = _known_to(stages, reader)
    group = (lambda axis: axis) if stages.promoter is None else stages.promoter.exact.leader
    theirs = {copy: known.get(group(axis)) for axis, copy in writer.copies.items()}
    domain, normal = writer.domain, context.scope.normal
    index = {axis: ZERO if theirs[axis] is None else theirs[axis] for axis in domain.logical}
    axes = visible_axes(writer.tensor, stages.setup.domains[writer.tensor])
    for axis, wanted in zip(axes, element, strict=True):
        if axis and axis in writer.copies and (copy := writer.copies[axis]) in index:
            seen = theirs[copy]
            index[copy] = seen if seen is not None and normal(seen) == normal(wanted) else wanted
    for step in domain.transforms:
        same = all(index[axis] is theirs[axis] for axis in step.near)
        same = same and all(theirs[axis] is not None for axis in step.far)
        mapped = (
            [theirs[axis] for axis in step.far] if same else step.toward_loop(index, lambda n: n)
        )
        index |= zip(step.far, mapped, strict=True)
    return {axis.name: fold(at) for axis in domain.loop if (at := index[axis]) is not None}


def _known_to(stages: Stages, reader: Stage) -> dict[Axis, Expr]:
    """The index of each exact group that follows from the reader's loops."""
    promoter = stages.promoter
    if promoter is None:
        return {}
    leader, indices = promoter.exact.leader, reader.whole.indices
    known = {leader(axis): indices[copy] for axis, copy in reader.copies.items()}
    for loop in reader.path[: reader.depth]:
        known.setdefault(leader(loop.axis), var(loop.name))
    for step in steps_from(promoter, list(known)):
        known |= zip(step.near, step.toward_logical(known, lambda size: size), strict=True)
    return known
