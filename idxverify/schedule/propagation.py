"""Copying one tensor's loops to the others."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from idxverify.domain import AnySwizzle, Axis, Domain, Merge, Resize, Transform
from idxverify.fusion import Tensor
from idxverify.fusion.operations import is_unit
from idxverify.schedule.links import Link, derived_kind, made_of
from idxverify.schedule.setup import Setup

# For each logical axis of a tensor, the reference's logical axes that it still stands for.
Kept = Mapping[Axis, frozenset[Axis]]


def propagated(setup: Setup, reference: Tensor, *, to_consumers: bool) -> Setup:
    for link, source, target in _spanning_tree(setup, reference, to_consumers):
        swizzled = any(isinstance(t, AnySwizzle) for t in setup.domains[target].transforms)
        if not swizzled and target not in {*setup.data_swizzles, *setup.chip_allocations}:
            setup = _Replay(setup, link, source, target).result()
    return setup


def _spanning_tree(
    setup: Setup, reference: Tensor, to_consumers: bool
) -> Iterator[tuple[Link, Tensor, Tensor]]:
    """Each tensor is reached along the path that keeps the most of the reference's axes."""
    reached, order = {reference}, itertools.count()
    frontier: list[tuple[int, int, int, Link, Tensor, Tensor, Kept]] = []

    def leave(source: Tensor, kept: Kept) -> None:
        for link in setup.links:
            forward = link.producer is source and to_consumers
            if forward or link.consumer is source:
                target = link.consumer if forward else link.producer
                across = _kept_across(link, kept, forward)
                real = {a for at, axes in across.items() if not is_unit(at.extent) for a in axes}
                rank = -len(real), -len(frozenset[Axis]().union(*across.values())), next(order)
                heapq.heappush(frontier, (*rank, link, source, target, across))

    leave(reference, {axis: frozenset([axis]) for axis in setup.domains[reference].logical})
    while frontier:
        *_, link, source, target, kept = heapq.heappop(frontier)
        if target not in reached:
            reached.add(target)
            yield link, source, target
            leave(target, kept)


def _kept_across(link: Link, kept: Kept, forward: bool) -> Kept:
    found = (
        {root: kept[axis] for axis, root in link.pairs if axis in kept} if forward else dict(kept)
    )
    for step in link.transforms if forward else _backward(link.transforms):
        if sources := [found.pop(axis) for axis in step.near if axis in found]:
            found |= dict.fromkeys(step.far, frozenset[Axis]().union(*sources))
    return found if forward else {axis: found[root] for axis, root in link.pairs if root in found}


def _backward(transforms: Sequence[Transform]) -> list[Transform]:
    return [transform.flipped() for transform in reversed(transforms)]


class _Replay:
    """The target's domain made anew, with each of the source's steps that it has the axes for."""

    def __init__(self, setup: Setup, link: Link, source: Tensor, target: Tensor) -> None:
        self._setup, self._link, self._target = setup, link, target
        self._source, self._old = setup.domains[source], setup.domains[target]
        self._forward = source is link.producer
        self._loop, self._transforms = list(self._old.logical), list[Transform]()
        self._kinds, sizes = setup.kinds(target), {*self._source.sizes, *self._old.sizes}
        names = (f"iS{number}" for number in itertools.count(len(self._loop)))
        self._names = (name for name in names if name not in sizes)
        self._absent = made_of(link.removed if self._forward else link.inserted, self._source)
        self._twin: dict[Axis, Axis] = {}
        self._exact: set[Axis] = set()  # the source's axes whose twin has the same extent

    def result(self) -> Setup:
        link = self._link
        if self._forward:
            self._pair((axis, axis) for axis in self._old.logical)
            for step in _backward(link.transforms):
                if not isinstance(step, Resize):
                    self._replay(step)
            self._pair((axis, self._twin[root]) for axis, root in link.pairs if root in self._twin)
            self._pair(self._same_resizes())
        else:
            self._pair((root, axis) for axis, root in link.pairs)
        for step in (*(() if self._forward else link.transforms), *self._source.transforms):
            self._replay(step)
        matched = {self._twin[axis]: axis for axis in self._source.loop if axis in self._twin}
        loop = [*matched, *(axis for axis in self._loop if axis not in matched)]
        facts = [need.condition for need in self._setup.requirements]
        domain = Domain._of(self._old.logical, loop, self._transforms, facts)
        bindings = {a: b for a, b in self._setup.bindings.items() if a not in self._old.axes}
        for twin, axis in matched.items():
            innermost = self._setup.binding(axis) != "vectorize" or twin is loop[-1]
            if axis in self._exact and axis in bindings and innermost:
                bindings[twin] = bindings[axis]
        domains = {**self._setup.domains, self._target: domain}
        return replace(self._setup, domains=domains, bindings=bindings)

    def _pair(self, pairs: Iterable[tuple[Axis, Axis]]) -> None:
        for axis, twin in list(pairs):
            self._twin[axis] = twin
            if is_unit(axis.extent) == is_unit(twin.extent):
                self._exact.add(axis)

    def _same_resizes(self) -> Iterator[tuple[Axis, Axis]]:
        """A producer that loops over the consumer's padded or sliced axis already."""
        producers = {root: axis for axis, root in self._link.pairs}
        for own, step in itertools.product(self._link.transforms, self._source.transforms):
            alike = isinstance(own, Resize) and own.kind == step.kind
            if alike and step.near[0] is producers[own.near[0]]:
                yield step.far[0], own.far[0]

    def _replay(self, step: Transform) -> None:
        present = [axis for axis in step.near if axis in self._twin]
        if isinstance(step, AnySwizzle):
            moved = [(a, b) for a, b in zip(step.near, step.far, strict=True) if a in present]
            self._twin |= {after: self._twin[before] for before, after in moved}
            self._exact |= {after for before, after in moved if before in self._exact}
        elif len(present) == len(step.near):
            near = tuple(self._twin[axis] for axis in present)
            exact = self._exact.issuperset(present)
            if self._allows(step, near, exact):
                self._twin |= zip(step.far, self._apply(step, near), strict=True)
                self._exact.update(step.far if exact else ())
        elif present and self._absent.issuperset(set(step.near) - set(present)):
            self._twin[step.far[0]] = self._twin[present[0]]

    def _allows(self, step: Transform, near: Sequence[Axis], exact: bool) -> bool:
        reduced = [self._kinds[axis] == "reduction" for axis in near]
        if isinstance(step, Resize):
            # A slice would lose elements that something else needs.
            setup, target = self._setup, self._target
            whole = setup.is_put_in_global(target) or reduced[0]
            return exact and not whole and (step.only_pads or len(setup.users[target]) == 1)
        return exact if step.reversed else len(set(reduced)) == 1

    def _apply(self, step: Transform, near: tuple[Axis, ...]) -> tuple[Axis, ...]:
        draft = step.between(near, ())
        extents = [axis.extent for axis in step.far] if step.reversed else draft.output_extents()
        for earlier in self._transforms:
            undoes = earlier.far == near and earlier.reversed != step.reversed
            same = list(map(id, extents)) == [id(axis.extent) for axis in earlier.near]
            if isinstance(step, Merge) and isinstance(earlier, Merge) and undoes and same:
                self._transforms.remove(earlier)
                far = earlier.near
                break
        else:
            far = tuple(Axis(next(self._names), extent) for extent in extents)
            self._kinds |= dict.fromkeys(far, derived_kind([self._kinds[axis] for axis in near]))
            self._transforms.append(step.between(near, far))
        self._loop = [*(axis for axis in self._loop if axis not in near), *far]
        return far
