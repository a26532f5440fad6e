"""The stages of one launch: each buffered tensor, in the loops that it shares and its own."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from idxverify.check.context import Context
from idxverify.domain import Axis, Domain, Transform, side_by_side
from idxverify.errors import ScheduleError
from idxverify.expr import ZERO, Expr, Op, conjunction, topological, var, variables
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Index
from idxverify.ir.nodes import Memory
from idxverify.lower.paths import path_between
from idxverify.schedule import Setup
from idxverify.schedule.id_model import IdModel
from idxverify.schedule.links import made_of, visible_axes
from idxverify.schedule.promotion import Promoter
from idxverify.schedule.rules import extent_fault
from idxverify.schedule.setup import LAUNCH_LOOPS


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
        return self.domain if self.reduced is None else side_by_side(self.domain, self.reduced)


class Stages:
    """A producer that several consumers share is computed once for each place that they need it."""

    def __init__(self, setup: Setup, facts: Sequence[Expr], *, shrink: bool = True) -> None:
        self.setup, self.facts, self._shrink = setup, tuple(facts), shrink
        self.promoter = Promoter(IdModel(setup)) if any(setup.positions.values()) else None
        taken = {name for domain in setup.domains.values() for name in domain.sizes}
        names = (f"iS{number}" for number in itertools.count())
        self._names = (name for name in names if name not in taken)
        self._taken = {*taken, *variables(*facts), *LAUNCH_LOOPS}

    def launch(self, *tensors: Tensor) -> tuple[list[Stage], list[Stage]]:
        """The stages that write the tensors to global memory, and those before their loops."""
        finals = [self._stage(tensor, "global", [], own=True) for tensor in tensors]
        outermost: list[Stage] = []
        made: dict[tuple[int, bool, Loop | None], Stage] = {}
        pending = list(finals)
        while pending:
            consumer = pending.pop()
            for producer in self._on_chip_producers(consumer.tensor):
                prefix = consumer.path[: self._shared_depth(producer, consumer.path)]
                own = self._own_loops_suffice(producer, consumer)
                host = prefix[-1] if prefix else None
                key = (id(producer), own, host)
                if key not in made:
                    stage = self._stage(producer, self.setup.memories[producer], prefix, own=own)
                    made[key] = stage
                    siblings = outermost if host is None else host.placed
                    siblings.append(stage)
                    pending.append(stage)
                consumer.producers[producer] = made[key]
        return finals, outermost

    def in_order(self, stages: Sequence[Stage]) -> list[Stage]:
        """Those that only load go first, so that no load waits for a reduction."""
        order = {tensor: number for number, tensor in enumerate(self.setup.fusion.tensors)}

        def waits(stage: Stage) -> bool:
            return bool(stage.producers) or stage.reduced is not None

        return sorted(stages, key=lambda stage: (waits(stage), order[stage.tensor]))

    def _on_chip_producers(self, tensor: Tensor) -> list[Tensor]:
        memories = self.setup.memories

        def recomputed_from(other: Tensor) -> Sequence[Tensor]:
            return () if other in memories else other.operation.operands

        behind = topological(tensor.operation.operands, recomputed_from)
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
        """It stands in the loops of `prefix`. With `own`, its loops are not promoted."""
        domain, kinds = self.setup.domains[tensor], self.setup.kinds(tensor)
        loops, path = self._loops_and_path(tensor, memory, prefix, own=own)
        self._refuse_double_bindings(tensor, loops)
        reduced = made_of([axis for axis in domain.logical if kinds[axis] == "reduction"], domain)
        copies = {axis: Axis(loop.name, axis.extent) for axis, loop in loops.items()}

        copy_kept = self._own_kept_part if own else self._promoted_kept_part
        kept_part = copy_kept(tensor, loops, reduced, copies)
        if kept_part is None:
            # The promotion is wrong. The checker shows what its own loops then fail to hold.
            return self._stage(tensor, memory, prefix, own=True)
        indices = dict(kept_part.indices)

        reduced_part = None
        if reduced:
            reduced_part = self._reduced_part(tensor, loops, reduced, copies)
            indices |= reduced_part.indices
            path = self._unbounded_hoisted(tensor, path, len(prefix))

        def index_of(axis: Axis | None) -> Expr:
            return ZERO if axis is None or kinds[axis] == "broadcast" else indices[copies[axis]]

        return Stage(
            tensor=tensor,
            memory=memory,
            path=path,
            depth=len(prefix),
            domain=kept_part,
            reduced=reduced_part,
            copies=copies,
            index=tuple(map(index_of, domain.logical)),
            element=tuple(map(index_of, visible_axes(tensor, domain))),
        )

    def _loops_and_path(
        self, tensor: Tensor, memory: Memory, prefix: Sequence[Loop], *, own: bool
    ) -> tuple[dict[Axis, Loop], list[Loop]]:
        """Its loops by the axes that define them, and the prefix with the new loops after it."""
        kinds, shared = self.setup.kinds(tensor), self.shared_loops(tensor, prefix)
        loops: dict[Axis, Loop] = {}
        path = list(prefix)
        for axis in self.setup.domains[tensor].loop:
            reduces = kinds[axis] == "reduction"
            promoted = self._promotion(tensor, axis, must_keep=memory == "global" or reduces)
            defining = axis if own or reduces else promoted
            if (loop := shared.get(axis)) is not None:
                loops[defining] = loop
            elif own or (axis not in shared and not self._is_broadcast(defining)):
                loops[defining] = self._new_loop(tensor, defining, reduces)
                path.append(loops[defining])
        return loops, path

    def _own_kept_part(
        self,
        tensor: Tensor,
        loops: Collection[Axis],
        reduced: Collection[Axis],
        copies: dict[Axis, Axis],
    ) -> Domain:
        """The axes that are not reduced, under the tensor's own transforms."""
        domain = self.setup.domains[tensor]
        return self._copied(
            logical=[axis for axis in domain.logical if axis not in reduced],
            loop=[axis for axis in loops if axis not in reduced],
            steps=[step for step in domain.transforms if step.near[0] not in reduced],
            copies=copies,
        )

    def _promoted_kept_part(
        self,
        tensor: Tensor,
        loops: Collection[Axis],
        reduced: Collection[Axis],
        copies: dict[Axis, Axis],
    ) -> Domain | None:
        """The axes that are not reduced, or None if no transforms lead to its promoted loops."""
        assert self.promoter is not None
        domain, kinds = self.setup.domains[tensor], self.setup.kinds(tensor)
        kept = [axis for axis in domain.logical if axis not in reduced]
        kept_loops = [axis for axis in loops if axis not in reduced]
        wanted = [axis for axis in kept if kinds[axis] != "broadcast"]
        found = path_between(self.promoter, wanted, kept_loops)
        if found is None:
            return None
        logical, steps = found
        kept_part = self._copied(logical, kept_loops, steps, copies)
        # The transforms may start from another tensor's axes, which stand for this one's.
        leader = self.promoter.exact.leader
        copy_by_leader = {leader(axis): copies[axis] for axis in logical}
        for axis in wanted:
            copies[axis] = copy_by_leader[leader(axis)]
        return kept_part

    def _reduced_part(
        self,
        tensor: Tensor,
        loops: Collection[Axis],
        reduced: Collection[Axis],
        copies: dict[Axis, Axis],
    ) -> Domain:
        domain = self.setup.domains[tensor]
        return self._copied(
            logical=[axis for axis in domain.logical if axis in reduced],
            loop=[axis for axis in loops if axis in reduced],
            steps=[step for step in domain.transforms if step.near[0] in reduced],
            copies=copies,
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

    def _new_loop(self, tensor: Tensor, axis: Axis, reduces: bool) -> Loop:
        binding = self._binding(axis)
        if fault := extent_fault(axis, binding):
            raise ScheduleError(f"In {tensor}, once its loops are promoted: {fault}")
        name = binding if binding in LAUNCH_LOOPS else self._name_for(axis)
        return Loop(name=name, axis=axis, binding=binding, reduces=reduces)

    def _name_for(self, axis: Axis) -> str:
        """What the user calls it or a loop that it shares, with a number if that is taken."""
        group = () if self.promoter is None else self.promoter.loop.group(axis)
        given = (x.name for x in (axis, *group) if x in self.setup.named_loops)
        if (stem := next(given, None)) is None:
            return next(self._names)
        numbered = (f"{stem}_{number}" for number in itertools.count(2))
        name = next(x for x in itertools.chain([stem], numbered) if x not in self._taken)
        self._taken.add(name)
        return name

    def _binding(self, axis: Axis) -> str:
        """One tensor that binds a shared loop binds it for all."""
        group = (axis,) if self.promoter is None else self.promoter.loop.group(axis)
        owners = self._loop_owners
        bound = {self.setup.binding(member): member for member in group if member in owners}
        bound.pop("serial", None)
        if len(bound) > 1:
            rivals = (f"{member} of {owners[member]} to {kind}" for kind, member in bound.items())
            raise ScheduleError(f"One loop is bound in two ways: {' and '.join(rivals)}. Pick one.")
        return next(iter(bound), "serial")

    @cached_property
    def _loop_owners(self) -> dict[Axis, Tensor]:
        """The tensor of each loop axis. A recomputed tensor's loops never run, so are left out."""
        stored = {*self.setup.memories, *self.setup.fusion.outputs}
        owners: dict[Axis, Tensor] = {}
        for tensor, domain in self.setup.domains.items():
            if tensor in stored:
                owners |= dict.fromkeys(domain.loop, tensor)
        return owners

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
        """A domain over copies of these axes. A copy that is missing is added to `copies`."""
        for axis in itertools.chain(logical, *(step.far for step in steps)):
            if axis not in copies:
                copies[axis] = Axis(next(self._names), axis.extent)

        def copies_of(axes: Sequence[Axis]) -> list[Axis]:
            return [copies[axis] for axis in axes]

        transforms = [step.between(copies_of(step.near), copies_of(step.far)) for step in steps]
        return Domain._of(copies_of(logical), copies_of(loop), transforms, self.facts)

    def _unbounded_hoisted(self, tensor: Tensor, path: list[Loop], depth: int) -> list[Loop]:
        """A loop in a reduction needs a register for each step, so a symbolic one moves out."""
        producers = self._on_chip_producers(tensor)
        # A loop that it shares with its consumer or a producer has to stay where it is.
        fixed = max([depth, *(self._shared_depth(producer, path) for producer in producers)])

        def stays_inside(loop: Loop) -> bool:
            return loop.reduces or loop.axis.extent.op is Op.CONST

        return path[:fixed] + sorted(path[fixed:], key=stays_inside)

    def _own_loops_suffice(self, tensor: Tensor, consumer: Stage) -> bool:
        """Whether it has no promotion, or a smaller buffer without that is proved to be enough."""
        promoter, domain = self.promoter, self.setup.domains[tensor]
        if promoter is None:
            return True
        changed = [axis for axis in domain.loop if not promoter.exact.maps(axis, promoter[axis])]
        if not changed:
            return not any(map(self._is_broadcast, domain.loop))
        shared = self.shared_loops(tensor, consumer.path)
        private = [axis for axis in changed if axis not in shared]
        buffer_grows = any(axis.extent is not promoter[axis].extent for axis in private)
        if not (self._shrink and buffer_grows):
            return False
        if self._has_inlined_producer(tensor) or None in shared.values():
            return False
        return self._is_read_where_written(tensor, consumer, shared)

    def _has_inlined_producer(self, tensor: Tensor) -> bool:
        return any(self.setup.positions.get(other) for other in self._on_chip_producers(tensor))

    def _is_read_where_written(
        self, tensor: Tensor, consumer: Stage, shared: Mapping[Axis, Loop | None]
    ) -> bool:
        """Whether each element is read in the iteration of the shared loops that computes it."""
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
        between = set(self.setup.downstream(tensor)) - set(self.setup.memories)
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
    start = dict.fromkeys(domain.logical, ZERO)
    start |= {axis: index for axis, index in given if axis is not None}
    return domain.walk_to_loop(start, lambda size: size)
