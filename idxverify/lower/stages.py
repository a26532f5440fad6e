"""The stages of one launch: each buffered tensor, in the loops that it shares and its own."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from idxverify.check.context import Context
from idxverify.domain import Axis, Domain, Transform
from idxverify.errors import ScheduleError
from idxverify.expr import ZERO, Expr, Op, conjunction, topological, var
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Index
from idxverify.ir import PARALLEL_AXES, Visit
from idxverify.ir.nodes import Memory
from idxverify.lower.paths import path_between
from idxverify.schedule import Setup
from idxverify.schedule.id_model import IdModel
from idxverify.schedule.links import made_of, visible_axes
from idxverify.schedule.promotion import Promoter
from idxverify.schedule.rules import extent_fault


@dataclass(eq=False)
class Loop:
    name: str
    axis: Axis  # the one that defines it
    binding: str
    reduces: bool = False
    placed: list[Stage] = field(default_factory=list)  # computed at the start of its body


@dataclass(eq=False)
class Stage:
    """Its domains have axes of their own, whose loop axes are named as its loops are."""

    tensor: Tensor
    memory: Memory
    path: list[Loop]
    depth: int  # how many loops of the path are its consumer's
    domain: Domain
    reduced: Domain | None
    copies: Mapping[Axis, Axis]  # from the schedule's axes to those of its domains
    index: Index  # of its logical axes
    element: Index  # of its shape
    producers: dict[Tensor, Stage] = field(default_factory=dict)

    @cached_property
    def whole(self) -> Domain:
        return Visit(self.domain, reduced=self.reduced).whole


class Stages:
    """A producer that several consumers share is computed once for each place that they need it."""

    def __init__(self, setup: Setup, facts: Sequence[Expr], *, shrink: bool = True) -> None:
        self.setup, self.facts, self._shrink = setup, tuple(facts), shrink
        self.promoter = Promoter(IdModel(setup)) if any(setup.positions.values()) else None
        taken = {name for domain in setup.domains.values() for name in domain.sizes}
        self._names = (name for k in itertools.count() if (name := f"iS{k}") not in taken)

    def launch(self, tensor: Tensor) -> tuple[Stage, list[Stage]]:
        """The stage that writes the tensor to global memory, and those before its loops."""
        outermost, final = list[Stage](), self._stage(tensor, "global", [], own=True)
        made: dict[tuple[object, ...], Stage] = {}
        pending = [final]
        while pending:
            consumer = pending.pop()
            for producer in self._on_chip_producers(consumer.tensor):
                prefix = consumer.path[: self._shared_depth(producer, consumer.path)]
                own = self._own_loops_suffice(producer, consumer)
                if (key := (id(producer), own, *prefix[-1:])) not in made:
                    made[key] = self._stage(
                        producer, self.setup.memories[producer], prefix, own=own
                    )
                    (prefix[-1].placed if prefix else outermost).append(made[key])
                    pending.append(made[key])
                consumer.producers[producer] = made[key]
        return final, outermost

    def in_order(self, stages: Sequence[Stage]) -> list[Stage]:
        order = {tensor: k for k, tensor in enumerate(self.setup.fusion.tensors)}
        return sorted(stages, key=lambda stage: order[stage.tensor])

    def _on_chip_producers(self, tensor: Tensor) -> list[Tensor]:
        memories = self.setup.memories
        behind = topological(
            tensor.operation.operands, lambda t: () if t in memories else t.operation.operands
        )
        return [other for other in behind if memories.get(other, "global") != "global"]

    def shared_loops(self, tensor: Tensor, path: Sequence[Loop]) -> dict[Axis, Loop | None]:
        """The loop of the path for each axis that the tensor shares. A broadcast may have none."""
        shared = self.setup.domains[tensor].loop[: self.setup.positions.get(tensor, 0)]
        if self.promoter is None:
            return {}
        loops = {self.promoter.loop.leader(loop.axis): loop for loop in path}
        return {axis: loops.get(self.promoter.loop.leader(axis)) for axis in shared}

    def _shared_depth(self, tensor: Tensor, path: Sequence[Loop]) -> int:
        shared = self.shared_loops(tensor, path).values()
        return max((path.index(loop) + 1 for loop in shared if loop is not None), default=0)

    def _stage(self, tensor: Tensor, memory: Memory, prefix: list[Loop], *, own: bool) -> Stage:
        domain, kinds = self.setup.domains[tensor], self.setup.kinds(tensor)
        shared, path, loops = self.shared_loops(tensor, prefix), list(prefix), dict[Axis, Loop]()
        for axis in domain.loop:
            reduces = kinds[axis] == "reduction"
            promoted = self._promotion(tensor, axis, must_keep=memory == "global" or reduces)
            defining = axis if own or reduces else promoted
            if (loop := shared.get(axis)) is not None:
                loops[defining] = loop
            elif own or (axis not in shared and not self._is_broadcast(defining)):
                loops[defining] = self._loop(tensor, defining, reduces)
                path.append(loops[defining])
        self._refuse_double_bindings(tensor, loops)
        reduced = made_of([axis for axis in domain.logical if kinds[axis] == "reduction"], domain)
        copies = {axis: Axis(loop.name, axis.extent) for axis, loop in loops.items()}
        kept = [axis for axis in domain.logical if axis not in reduced]
        kept_loops = [axis for axis in loops if axis not in reduced]
        if own:
            steps = [step for step in domain.transforms if step.near[0] not in reduced]
            kept_part = self._copied(kept, kept_loops, steps, copies)
        else:
            assert self.promoter is not None
            wanted = [axis for axis in kept if kinds[axis] != "broadcast"]
            if (found := path_between(self.promoter, wanted, kept_loops)) is None:
                # The promotion is wrong. The checker shows what its own loops then fail to hold.
                return self._stage(tensor, memory, prefix, own=True)
            logical, steps = found
            kept_part = self._copied(logical, kept_loops, steps, copies)
            copy_of = {self.promoter.exact.leader(axis): copies[axis] for axis in logical}
            copies |= {axis: copy_of[self.promoter.exact.leader(axis)] for axis in wanted}
        index = dict(kept_part.indices)
        reduced_part = None
        if reduced:
            reduced_part = self._copied(
                [axis for axis in domain.logical if axis in reduced],
                [axis for axis in loops if axis in reduced],
                [step for step in domain.transforms if step.near[0] in reduced],
                copies,
            )
            index |= reduced_part.indices
            self._hoist_unbounded(tensor, path, len(prefix))

        def at(axis: Axis | None) -> Expr:
            return ZERO if axis is None or kinds[axis] == "broadcast" else index[copies[axis]]

        element = tuple(map(at, visible_axes(tensor, domain)))
        return Stage(
            tensor,
            memory,
            path,
            len(prefix),
            kept_part,
            reduced_part,
            copies,
            tuple(map(at, domain.logical)),
            element,
        )

    def _promotion(self, tensor: Tensor, axis: Axis, *, must_keep: bool) -> Axis:
        promoter = self.promoter
        if promoter is None or promoter.exact.maps(axis, promoter[axis]):
            return axis
        if must_keep:
            raise ScheduleError(
                f"The loop {axis} of {tensor} would have to run over {promoter[axis]}, and so "
                "visit its elements several times. Inline its producers less deeply."
            )
        return promoter[axis]

    def _is_broadcast(self, axis: Axis) -> bool:
        return self.promoter is not None and self.promoter.kinds[axis] == "broadcast"

    def _loop(self, tensor: Tensor, axis: Axis, reduces: bool) -> Loop:
        group = (axis,) if self.promoter is None else self.promoter.loop.group(axis)
        loop_axes = {a: t for t, d in self.setup.domains.items() for a in d.loop if t in self._run}
        bound = {self.setup.binding(a): a for a in group if a in loop_axes}
        bound.pop("serial", None)
        if len(bound) > 1:
            rivals = (f"{a} of {loop_axes[a]} to {kind}" for kind, a in bound.items())
            raise ScheduleError(f"One loop is bound in two ways: {' and '.join(rivals)}. Pick one.")
        binding = next(iter(bound), "serial")
        if fault := extent_fault(axis, binding):
            raise ScheduleError(f"In {tensor}, once its loops are promoted: {fault}")
        return Loop(
            binding if binding in PARALLEL_AXES else next(self._names), axis, binding, reduces
        )

    @cached_property
    def _run(self) -> set[Tensor]:
        return {*self.setup.memories, *self.setup.fusion.outputs}

    @staticmethod
    def _refuse_double_bindings(tensor: Tensor, loops: Mapping[Axis, Loop]) -> None:
        first: dict[str, Axis] = {}
        for axis, loop in loops.items():
            if first.setdefault(loop.name, axis) is not axis:
                raise ScheduleError(
                    f"Both {first[loop.name]} and {axis} of {tensor} are bound to {loop.binding}, "
                    "one of them through a loop that it shares. Bind the other to something else."
                )

    def _copied(
        self,
        logical: Sequence[Axis],
        loop: Sequence[Axis],
        steps: Sequence[Transform],
        copies: dict[Axis, Axis],
    ) -> Domain:
        for axis in (*logical, *(axis for step in steps for axis in step.far)):
            if axis not in copies:
                copies[axis] = Axis(next(self._names), axis.extent)
        twin = copies.__getitem__
        transforms = [step.between(map(twin, step.near), map(twin, step.far)) for step in steps]
        return Domain._of(list(map(twin, logical)), list(map(twin, loop)), transforms, self.facts)

    def _hoist_unbounded(self, tensor: Tensor, path: list[Loop], depth: int) -> None:
        """A loop in a reduction needs a register for each step, so a symbolic one moves out."""
        hosts = (self._shared_depth(other, path) for other in self._on_chip_producers(tensor))
        free = max(depth, *hosts, 0)
        path[free:] = sorted(path[free:], key=lambda x: x.reduces or x.axis.extent.op is Op.CONST)

    def _own_loops_suffice(self, tensor: Tensor, consumer: Stage) -> bool:
        """Whether it has no promotion, or a smaller buffer without that is proved to be enough."""
        promoter, domain = self.promoter, self.setup.domains[tensor]
        if promoter is None:
            return True
        changed = [axis for axis in domain.loop if not promoter.exact.maps(axis, promoter[axis])]
        if not changed:
            return not any(map(self._is_broadcast, domain.loop))
        shared = self.shared_loops(tensor, consumer.path)
        larger = any(a not in shared and a.extent is not promoter[a].extent for a in changed)
        hosts = any(self.setup.positions.get(other) for other in self._on_chip_producers(tensor))
        if not (self._shrink and larger) or hosts or None in shared.values():
            return False
        for context, element in self.reads(consumer, tensor):
            home = own_indices(self.setup, tensor, element)
            here = (home[axis] == var(loop.name) for axis, loop in shared.items() if loop)
            if not context.shows(conjunction(here)):
                return False
        return True

    def reads(self, consumer: Stage, tensor: Tensor) -> Iterator[tuple[Context, Index]]:
        """Each element of the tensor that the stage reads, and what is known where it does."""
        bounds = (bound.condition for bound in reversed(consumer.whole.bounds))
        pending = [(consumer.tensor, consumer.index, Context.of(self.facts).given(*bounds))]
        between: Collection[Tensor] = set(self.setup.downstream(tensor)) - set(self.setup.memories)
        while pending:
            user, index, context = pending.pop()
            for read in user.operation.reads(index, user.shape):
                if read.tensor is tensor:
                    yield context.given(read.condition), read.index
                elif read.tensor in between:
                    pending.append((read.tensor, read.index, context.given(read.condition)))


def own_indices(setup: Setup, tensor: Tensor, element: Index) -> dict[Axis, Expr]:
    """Where the tensor's own transforms put an element. A reduced axis counts as 0."""
    domain = setup.domains[tensor]
    given = zip(visible_axes(tensor, domain), element, strict=True)
    start = dict.fromkeys(domain.logical, ZERO) | {axis: at for axis, at in given if axis}
    return domain.walk_to_loop(start, lambda size: size)
