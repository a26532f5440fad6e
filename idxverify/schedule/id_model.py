"""The id graphs of a schedule: which axes of different tensors are the same, in five senses."""

import itertools
from collections.abc import Iterator
from functools import cached_property

from idxverify.arith import Scope
from idxverify.domain import AnySwizzle, Axis, Merge, Split, Transform
from idxverify.errors import ScheduleError
from idxverify.expr import ONE
from idxverify.fusion import Tensor
from idxverify.fusion.operations import is_unit
from idxverify.schedule.graph import Partition
from idxverify.schedule.links import Kind, ancestors, made_of
from idxverify.schedule.setup import Setup


class IdModel:
    def __init__(self, setup: Setup, *, allow_self_mapping: bool = False) -> None:
        self.setup, self._allows_self_mapping = setup, allow_self_mapping
        self.transforms: list[Transform] = []  # each after those that make its axes
        self.kinds: dict[Axis, Kind] = {}
        self.axes: dict[Tensor, list[Axis]] = {}  # its root axes too
        for tensor, domain in setup.domains.items():
            rooted = [t for link in setup.links if link.consumer is tensor for t in link.transforms]
            self.transforms += [*rooted, *domain.transforms]
            roots = [axis for transform in rooted for axis in transform.near]
            self.kinds.update((root, "iteration") for root in roots)
            self.kinds |= setup.kinds(tensor)
            self.axes[tensor] = [*roots, *domain.axes]
        self.labels = {
            axis: f"T{number}.{axis!r}"
            for number, tensor in enumerate(setup.fusion.tensors)
            for axis in self.axes[tensor]
        }
        self.exact = Partition(self.labels)
        self.resolved: list[tuple[Axis, Axis]] = []  # a broadcast, and the axis that it meets
        for source, root in (pair for link in setup.links for pair in link.pairs):
            if is_unit(source.extent) == is_unit(root.extent):
                self.exact.join(source, root)
            else:
                self.resolved.append((source, root))
        self.exact.close(self.transforms)
        for tensor, domain in setup.domains.items():
            for axes in (domain.logical, domain.loop):
                self.refuse_self_mapping("exact", self.exact, tensor, axes)

    def refuse_self_mapping(
        self, name: str, graph: Partition, tensor: Tensor, axes: tuple[Axis, ...]
    ) -> None:
        if not self._allows_self_mapping and (pair := graph.repeated(axes)):
            raise ScheduleError(
                f"Self-mapping: {pair[0]} and {pair[1]} of {tensor} are one axis in the {name} "
                "graph, so they cannot be two loops. Inline less; or, to look at the graphs, pass "
                "allow_self_mapping=True."
            )

    @cached_property
    def broadcast(self) -> Partition:
        graph = self.exact.copy()
        for pair in self.resolved:
            graph.join(*pair)
        graph.close(self.transforms)
        return graph

    @cached_property
    def permissive(self) -> Partition:
        graph, setup = self.broadcast.copy(), self.setup
        for link in setup.links:
            # An input's missing axes have no loops of their own to forward.
            implicit = any(not is_unit(axis.extent) for axis in link.inserted)
            inserted = () if implicit and setup.is_plain_input(link.producer) else link.inserted
            for tensor, axes in ((link.consumer, inserted), (link.producer, link.removed)):
                new = made_of(axes, domain := setup.domains[tensor])
                for merge in (step for step in domain.transforms if len(step.near) > len(step.far)):
                    if len(new.intersection(merge.near)) == 1:
                        for axis in merge.near:
                            graph.join(merge.far[0], axis)
        for swizzle in (step for step in self.transforms if isinstance(step, AnySwizzle)):
            for pair in zip(swizzle.near, swizzle.far, strict=True):
                graph.join(*pair)
        graph.close(self.transforms)
        return graph

    @cached_property
    def inlined_axes(self) -> dict[Tensor, list[Axis]]:
        """From each producer's logical axes to the loops that it shares."""
        domains = self.setup.domains
        return {
            tensor: ancestors(domains[tensor].loop[:position], domains[tensor])
            for tensor, position in self.setup.positions.items()
        }

    @cached_property
    def loop(self) -> Partition:
        graph = Partition(self.labels)
        for producer, axes in self.inlined_axes.items():
            theirs = [a for tensor in self.setup.downstream(producer) for a in self.axes[tensor]]
            for axis, other in itertools.product(axes, theirs):
                if self.permissive.maps(axis, other):
                    graph.join(other, axis)
        self.refuse_shared_loops(graph)
        return graph

    def refuse_shared_loops(self, graph: Partition) -> None:
        for tensor, domain in self.setup.domains.items():
            if not self.setup.looks_through(tensor):
                self.refuse_self_mapping("loop", graph, tensor, domain.loop)

    @cached_property
    def almost_exact(self) -> Partition:
        graph = self.exact
        lists = [x for d in self.setup.domains.values() for x in (d.logical, d.loop)]
        while True:
            before = graph
            for pair in [pair for pair in self._trivial_pairs(graph) if not graph.maps(*pair)]:
                (trial := graph.copy()).join(*pair)
                trial.close(self.transforms)
                if not any(trial.repeated(axes) and not graph.repeated(axes) for axes in lists):
                    graph = trial
            if len(graph.groups) == len(before.groups):
                return graph

    def _trivial_pairs(self, graph: Partition) -> Iterator[tuple[Axis, Axis]]:
        sizes = Scope(need.condition for need in self.setup.requirements)
        merges = [step for step in self.transforms if isinstance(step, Merge)]
        splits = [step for step in self.transforms if isinstance(step, Split)]
        for merge in merges:
            for one, other in itertools.permutations(merge.inputs):
                if one.extent is ONE:
                    yield other, merge.outputs[0]
        for split in splits:
            whole, outer, inner = split.tiling
            if split.factor is ONE:
                yield whole, outer if split.inner else inner
            elif whole.extent is not ONE:
                yield from ((whole, part) for part in split.outputs if part.extent is whole.extent)
        even = [s.tiling for s in splits if sizes.holds(s.inputs[0].extent % s.factor == 0)]
        for (whole, outer, _), (other, other_outer, _) in itertools.permutations(even, 2):
            # The same leading digit: of an axis, of its outer part, or of a merge that it leads.
            wider = [w for w, o, _ in even if graph.maps(o, whole)]
            wider += [merge.outputs[0] for merge in merges if graph.maps(merge.inputs[0], whole)]
            if sizes.holds(outer.extent == other_outer.extent):
                yield from ((outer, other_outer) for axis in wider if graph.maps(axis, other))
