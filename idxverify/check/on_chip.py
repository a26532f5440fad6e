"""Buffers on chip with a `StoreHint`: each read finds its element, and nothing races.

The stores run once at each live point of their hinted domain, and its layout gives each point a
slot of its own. A read names the point that wrote its element, and that is checked.

Each obligation gives every step that it rests on, so that it is true whatever the others say.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from idxverify.check.barriers import barriers_are_uniform
from idxverify.check.exactly_once import once_at_each_live_point, position_in
from idxverify.check.obligation import Obligation, unmet
from idxverify.check.sites import Site
from idxverify.check.survey import Survey, label
from idxverify.domain import Domain
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.expr import ZERO, Evaluator, conjunction, mentions, substitute, var, variables
from idxverify.ir import (
    BLOCK_AXES,
    PARALLEL_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Buffer,
    Combine,
    Load,
    is_private,
)
from idxverify.ir.dtypes import neutral
from idxverify.ir.hints import StoreHint
from idxverify.plan.coverage import coverage
from idxverify.plan.transform_laws import one_to_one


def obligations(survey: Survey) -> Iterator[Obligation]:
    for buffer in survey.allocations:
        if (hint := survey.program.hints.stores.get(buffer)) is None:
            continue
        chip, name = _OnChip(survey, buffer, hint), label(buffer)
        finds = chip.reads_find_their_elements
        yield Obligation(
            f"each read of {name} finds its element", finds, ("unwritten", "race"), buffer
        )
        if hint.reduced is not None:
            counts = partial(chip.counts_each_element_once, hint.reduced)
            yield Obligation(f"{name} counts each element exactly once", counts, (), buffer)
        if buffer.memory == "shared":
            yield Obligation(f"there is no race on {name}", chip.has_no_race, ("race",), buffer)


class _OnChip:
    def __init__(self, survey: Survey, buffer: Buffer, hint: StoreHint) -> None:
        allocation = survey.allocations[buffer]
        assert isinstance(allocation.statement, Allocate)
        self._allocation, self._outer = allocation.statement, allocation.context
        self._survey, self._launch = survey, allocation.launch
        self.buffer, self._hint = buffer, hint
        self._depth = len(self._outer.path) - 1
        self._body, self._start = self._outer.path[-1]
        self._stores = survey.stores_to(buffer)
        self._loads = [(s, s.access) for s in survey.accesses[buffer] if isinstance(s.access, Load)]
        self._combines = [
            (site, site.statement)
            for site in survey.sites
            if isinstance(site.statement, Combine) and site.statement.buffer is buffer
        ]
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
        assert hint.layout is not None
        return {s: all_hold("", self._finds(s, load, hint, hint.layout)) for s, load in self._loads}

    def reads_find_their_elements(self) -> Iterator[Verdict]:
        yield self._writes
        if self._writes.status == "proved":
            yield from self._reads.values()
            if self.buffer.memory == "shared":
                yield from self.has_no_race()

    def _each_point_writes_its_own_slot(self) -> Iterator[Verdict]:
        hint = self._hint
        if hint.layout is None or not self._stores or not self._in_order():
            yield unmet("it is allocated, then written under one hint, and only then read")
            return
        sites = [site for site, _ in self._stores]
        yield from once_at_each_live_point(sites, hint.whole, self._outer, self._private)
        # Within a loop around the allocation, its range is taken for granted.
        extents = {loop.name: loop.extent for loop in self._outer.loops}
        own = {axis.name for axis in hint.domain.loop} & set(self._private)
        for axis in hint.whole.loop:
            if axis.name in extents and axis.name not in own:
                yield self._survey.root.decide(axis.extent <= extents[axis.name])
        known = {*self._survey.program.sizes, *self._private, *(x.name for x in hint.whole.loop)}
        if not set(variables(*hint.element)) <= known:
            yield unmet("its element depends on no loop but its own")
        yield from one_to_one(hint.layout)
        slots = {axis.name for axis in hint.layout.loop}
        if slots != {axis.name for axis in hint.domain.loop} - set(self._private):
            yield unmet("its layout runs over just the loops that write to one copy of it")
        for site, store in self._stores:
            yield site.context.decide(store.index[0] == position_in(hint.layout))
        if hint.reduced is None and (self._combines or any(s.accumulate for _, s in self._stores)):
            yield unmet("only an accumulator is added to")

    def _finds(self, site: Site, load: Load, hint: StoreHint, layout: Domain) -> Iterator[Verdict]:
        read = self._survey.program.hints.reads.get(load)
        if read is None or len(read.element) != len(hint.element):
            yield Verdict("unknown", "", "a read with no hint")
            return
        context, wanted = site.context, read.element
        writer = {n: at for n, at in read.writer.items() if n not in self._private}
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

    def counts_each_element_once(self, reduced: Domain) -> Iterator[Verdict]:
        yield self._writes
        if self._combines:
            yield from barriers_are_uniform(self._survey, self._launch)
        fill = self._allocation.fill
        if not self._stores:
            return
        functions = {store.accumulate for _, store in self._stores}
        functions.update(combine.function for _, combine in self._combines)
        if (function := functions.pop()) is None or functions or self.buffer.memory != "registers":
            yield unmet("one function joins all that goes into its registers")
        elif fill is None or fill.value != neutral(function, self.buffer.dtype):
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
        if self._hint.reduced is not None or self._combines or self._allocation.fill is not None:
            yield unmet("shared memory is neither filled nor added to, which many threads would do")
        if not self._stores:
            return
        yield self._writes
        if self._writes.status != "proved":
            return
        yield from barriers_are_uniform(self._survey, self._launch)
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
            read_hint = self._survey.program.hints.reads.get(load)
            writer = {} if read_hint is None else read_hint.writer
            own = conjunction(writer.get(name, ZERO) == var(name) for name in self._threads)
            yield replace(site.context.decide(own), statement=cause)
