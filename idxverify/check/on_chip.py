"""Buffers in registers and shared memory: each read finds its element, and nothing races.

The stores run once at each live point of their hinted domain, and its layout gives each point a
slot of its own. A read names the point that wrote its element, and that is checked.

Each obligation gives every step that it rests on, so that it is true whatever the others say.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from idxverify.check.context import Site
from idxverify.check.exactly_once import (
    common_hint,
    once_at_each_live_point,
    position_in,
    stores_to,
    unmet,
)
from idxverify.domain import Domain
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.expr import ZERO, Evaluator, conjunction, mentions, substitute, var, variables
from idxverify.ir import (
    BLOCK_AXES,
    PARALLEL_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Combine,
    Load,
    Visit,
    is_private,
)
from idxverify.ir.dtypes import neutral
from idxverify.plan.coverage import coverage
from idxverify.plan.transform_laws import one_to_one


class OnChip:
    """One allocation, and the sites of its launch."""

    def __init__(self, allocation: Site, launch: Sequence[Site]) -> None:
        assert isinstance(allocation.marker, Allocate)
        self._allocation, self._outer = allocation.marker, allocation.context
        self.buffer = buffer = self._allocation.buffer
        self._launch = launch
        self._depth = len(self._outer.path) - 1
        self._body, self._start = self._outer.path[-1]
        self._stores = stores_to(buffer, launch)
        self._loads = [
            (s, s.access)
            for s in launch
            if isinstance(s.access, Load) and s.access.buffer is buffer
        ]
        self._combines = [
            (s, s.marker)
            for s in launch
            if isinstance(s.marker, Combine) and s.marker.buffer is buffer
        ]
        self._hint = common_hint(self._stores)
        self._threads = [loop.name for loop in self._outer.loops if loop.binding in THREAD_AXES]
        self._private = [
            loop.name
            for loop in self._outer.loops
            if loop.binding not in PARALLEL_AXES or is_private(buffer, loop.binding)
        ]

    def _position(self, site: Site) -> int:
        """Which statement of the allocation's body holds the site; -1 if none does."""
        path = site.context.path
        inside = len(path) > self._depth and path[self._depth][0] is self._body
        return path[self._depth][1] if inside else -1

    def _in_order(self) -> bool:
        groups = (self._stores, self._combines, self._loads)
        stages = [[self._start], *([self._position(site) for site, _ in g] for g in groups if g)]
        return all(max(a) < min(b) for a, b in itertools.pairwise(stages))

    @cached_property
    def _writes(self) -> Verdict:
        return all_hold("", self._each_point_writes_its_own_slot())

    @cached_property
    def _reads(self) -> dict[Site, Verdict]:
        """Given the writes."""
        hint = self._hint
        assert hint is not None and hint.layout is not None
        return {s: all_hold("", self._finds(s, load, hint, hint.layout)) for s, load in self._loads}

    def reads_find_their_elements(self) -> Iterator[Verdict]:
        yield self._writes
        if self._writes.status == "proved":
            yield from self._reads.values()
            if self.buffer.memory == "shared":
                yield from self.has_no_race()

    def _each_point_writes_its_own_slot(self) -> Iterator[Verdict]:
        hint = self._hint
        if hint is None or hint.layout is None or not self._in_order():
            yield unmet("it is allocated, then written under one hint, and only then read")
            return
        sites = [site for site, _ in self._stores]
        yield from once_at_each_live_point(sites, hint.whole, self._outer, self._private)
        yield from one_to_one(hint.layout)
        slots = {axis.name for axis in hint.layout.loop}
        if slots != {axis.name for axis in hint.domain.loop} - set(self._private):
            yield unmet("its layout runs over just the loops that write to one copy of it")
        if mentions(
            conjunction(hint.layout.assumptions), [loop.name for loop in self._outer.loops]
        ):
            yield unmet("its layout depends on the sizes alone")
        for site, store in self._stores:
            yield site.context.decide(store.index[0] == position_in(hint.layout))
        if hint.reduced is None and (self._combines or any(s.accumulate for _, s in self._stores)):
            yield unmet("only an accumulator is added to")

    def _finds(self, site: Site, load: Load, hint: Visit, layout: Domain) -> Iterator[Verdict]:
        if load.fetch is None or len(load.fetch.element) != len(hint.element):
            yield Verdict("unknown", "", "a read with no hint")
            return
        context, wanted = site.context, load.fetch.element
        writer = {n: at for n, at in load.fetch.writer.items() if n not in self._private}
        if writer.keys() != {axis.name for axis in layout.loop}:
            yield Verdict("unknown", "", "a read whose hint is not a point of the layout")
            return
        held = [substitute(coordinate, writer) for coordinate in hint.element]
        same = context.decide(
            conjunction(a == b for a, b in zip(held, wanted, strict=True) if a is not b)
        )
        if (point := same.counterexample) is not None:
            point = dict.fromkeys(variables(*wanted, *held), 0) | point
            found, sought = (Evaluator(*element)(point) for element in (held, wanted))
            detail = f"by the hints, a read wants element {sought}, but its slot holds {found}"
            same = replace(same, statement="", details=(detail,))
        yield same
        known = {*context.facts, *context.lemmas}
        for bound in hint.domain.bounds:
            if (condition := substitute(bound.condition, writer)) not in known:
                yield (live := context.decide(condition))
                context = context.noting(condition) if live.status == "proved" else context
        yield context.decide(load.index[0] == substitute(position_in(layout), writer))

    @property
    def accumulates(self) -> bool:
        return self._hint is not None and self._hint.reduced is not None

    def counts_each_element_once(self) -> Iterator[Verdict]:
        assert self._hint is not None and self._hint.reduced is not None
        yield self._writes
        if self._combines:
            yield from barriers_are_uniform(self._launch)
        reduced, fill = self._hint.reduced, self._allocation.fill
        functions = {s.accumulate for _, s in self._stores} | {
            c.function for _, c in self._combines
        }
        if len(functions) > 1 or "" in functions or self.buffer.memory != "registers":
            yield unmet("one function joins all that goes into its registers")
        elif fill is None or fill.value != neutral(functions.pop(), self.buffer.dtype):
            yield unmet("it starts at the neutral value, which holes then leave as it is")
        outer = {loop.name: loop.binding for loop in self._outer.loops}
        across = [outer[axis.name] for axis in reduced.loop if axis.name in outer]
        combined = [binding for _, combine in self._combines for binding in combine.axes]
        direct = all(len(site.context.path) == self._depth + 1 for site, _ in self._combines)
        if not direct or sorted(combined) != sorted(b for b in across if b not in BLOCK_AXES):
            yield unmet("it is combined once across each thread axis that it reduces, and no other")
        # Across blocks, each one's total is an element of its own, for a later launch to join.
        parts = {axis.index for axis in reduced.loop if outer.get(axis.name) in BLOCK_AXES}
        others = [at for at in self._hint.element if at not in parts]
        names = [axis.name for axis in reduced.loop]
        if not parts <= set(self._hint.element) or any(mentions(at, names) for at in others):
            yield unmet("its element does not depend on the reduced loops")
        yield from one_to_one(reduced)
        yield coverage(reduced)

    def has_no_race(self) -> Iterator[Verdict]:
        """By the layout, no two threads write one slot. A read needs its write, and time to end."""
        if self.accumulates or self._combines or self._allocation.fill is not None:
            yield unmet("shared memory is neither filled nor added to, which many threads would do")
        if not self._stores:
            return
        yield self._writes
        if self._writes.status != "proved":
            return
        yield from barriers_are_uniform(self._launch)
        barriers = [k for k, statement in enumerate(self._body) if isinstance(statement, Barrier)]
        written = max(self._position(site) for site, _ in self._stores)
        reused = any(loop.binding not in PARALLEL_AXES for loop in self._outer.loops)
        for site, load in self._loads:
            read = self._position(site)
            if not any(written < k < read for k in barriers):
                cause = "no barrier follows the writes, so a thread must read only its own"
            elif reused and not any(k > read or k < self._start for k in barriers):
                cause = "no barrier follows the reads, so a thread must read only its own"
            else:
                continue
            yield self._reads[site]  # or the writer that its hint names is only a claim
            writer = load.fetch.writer if load.fetch else {}
            own = conjunction(writer.get(name, ZERO) == var(name) for name in self._threads)
            yield replace(site.context.decide(own), statement=cause)


def barriers_are_uniform(launch: Sequence[Site]) -> Iterator[Verdict]:
    for site in (site for site in launch if isinstance(site.marker, Barrier | Combine)):
        context = site.context
        threads = [loop.name for loop in context.loops if loop.binding in THREAD_AXES]
        for control in (*context.branches, *(loop.extent for loop in context.loops)):
            if mentions(control, threads):
                yield unmet(f"no barrier stands under {control}, on which threads may differ")
