"""Which element of the source a value is a copy of, as an expression, through scratch buffers.

A read is matched to a write through the write's inverse map, which is guessed from its sum of
splits and then proved.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from idxverify.check.context import Context
from idxverify.check.sites import sites_of
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    FALSE,
    TRUE,
    Expr,
    conjunction,
    const,
    disjunction,
    flatten,
    fold,
    mentions,
    negate,
    select,
    substitute,
    var,
    within,
)
from idxverify.ir import PARALLEL_AXES, Buffer, For, Load, Store, Value, is_private
from idxverify.ir.nodes import choice
from idxverify.ir.program import Program
from idxverify.simplifier import Simplifier
from idxverify.simplifier.iter_form import IterForms, NotIterMapError
from idxverify.simulator.origins import COMPUTED, ELSEWHERE, UNWRITTEN


class UntracedError(Exception):
    """Its argument says what stands in the way."""


@dataclass(frozen=True, eq=False)
class Write:
    store: Store
    context: Context
    order: int

    @property
    def position(self) -> Expr:
        return flatten(self.store.index, self.store.buffer.index_extents)

    def runs(self, loops: Sequence[For]) -> Expr:
        """That these loops' variables are in range, and the branches taken."""
        ranges = (within(var(loop.name), loop.extent) for loop in loops)
        return conjunction([*ranges, *self.context.branches])

    def hits(self, loops: Sequence[For], at: dict[str, Expr], index: Sequence[Expr]) -> Expr:
        """That it writes this element at this point of the loops."""
        same = (substitute(a, at) == b for a, b in zip(self.store.index, index, strict=True))
        return conjunction([substitute(self.runs(loops), at), *same])

    def guesses(self, loops: Sequence[For], index: Sequence[Expr]) -> Iterator[dict[str, Expr]]:
        """Points of the loops at which it may write this element."""
        forms = IterForms({loop.name: loop.extent for loop in loops}, self.context.scope)
        names, element = (
            [loop.name for loop in loops],
            [var(f"wanted{k}'") for k in range(len(index))],
        )
        position = flatten(element, self.store.buffer.index_extents)
        asked = {name.name: value for name, value in zip(element, index, strict=True)}
        for own, wanted in self._spellings(element, position):
            try:
                inverse = forms.inverse(list(map(forms.detect, own)), wanted)
            except NotIterMapError:
                continue
            if not any(mentions(value, names) for value in inverse.values()):
                yield {name: substitute(value, asked) for name, value in inverse.items()}

    def _spellings(
        self, element: Sequence[Expr], position: Expr
    ) -> Iterator[tuple[Sequence[Expr], Sequence[Expr]]]:
        """What it writes, each time beside the same of the wanted element."""
        yield self.store.index, element
        yield [self.position], [position]
        # The normal form joins splits that no longer have one source, as `f // 128` and `i % 128`.
        yield [Simplifier(self.context.scope)(self.position)], [position]


class Provenance:
    def __init__(self, function: Program, source: Buffer | None, root: Context) -> None:
        self._function, self._source = function, source
        stores = ((s.access, s.context) for s in sites_of(function, root))
        self.writes = [
            Write(store, context, order)
            for order, (store, context) in enumerate(stores)
            if isinstance(store, Store)
        ]
        self.lemmas: list[Verdict] = []  # what the origins that were given out rest on

    def origin(self, value: Value, write: Write, context: Context) -> Expr:
        if parts := choice(value):
            test, then, otherwise = parts
            return select(
                test,
                self.origin(then, write, context.given(test)),
                self.origin(otherwise, write, context.given(negate(test))),
            )
        if not isinstance(value, Load):
            return const(COMPUTED)
        held = self.held(value.buffer, value.index, context.given(value.guard), write.order)
        return fold(select(value.guard, held, COMPUTED))

    def held(self, buffer: Buffer, index: Sequence[Expr], context: Context, order: int) -> Expr:
        """The origin of an element, as the statement of this order finds it."""
        writes = [write for write in self.writes if write.store.buffer is buffer]
        if buffer is self._source:
            return flatten(index, buffer.index_extents)
        if not writes:
            return const(ELSEWHERE if buffer in self._function.parameters else UNWRITTEN)
        depths = {_shared_depth(write.context, context) for write in writes}
        if len(depths) > 1 or writes[-1].order >= order:
            raise UntracedError(f"{buffer.name}, whose reads and writes are interleaved")
        [depth] = depths
        cases = [self._written(write, depth, index, context) for write in writes]
        for (a, first), (b, second) in itertools.combinations(zip(writes, cases, strict=True), 2):
            if _shared_depth(a.context, b.context) > depth or _racing(a, depth):
                agree = disjunction([negate(first[0]), negate(second[0]), first[1] == second[1]])
                self._need(context, agree, f"two stores to one element of {buffer.name}")
        if depth:
            written = disjunction(hit for hit, _ in cases)
            self._need(context, written, f"{buffer.name}, which an earlier iteration may fill")
        held = const(UNWRITTEN)
        for hit, origin in cases:
            held = origin if self._shown(context, hit) else select(hit, origin, held)
        return held

    def _written(
        self, write: Write, depth: int, index: Sequence[Expr], reader: Context
    ) -> tuple[Expr, Expr]:
        """Whether it writes the element in this iteration of the shared loops, and with what."""
        own, context = write.context.loops[depth:], write.context
        origin = self.origin(write.store.value, write, context)
        if racing := _racing(write, depth):
            twin = {loop.name: var(f"{loop.name}'") for loop in context.loops[racing[0] :]}
            rival = context.given(write.hits(context.loops, twin, write.store.index))
            name = write.store.buffer.name
            self._need(rival, origin == substitute(origin, twin), f"a race on {name}")
        for back, at in zip(
            write.guesses(own, write.store.index), write.guesses(own, index), strict=True
        ):
            # All writes to one element then agree with the one that the inverse picks.
            exact = [write.hits(own, back, write.store.index), origin == substitute(origin, back)]
            if self._shown(context, conjunction(exact)):
                hit = write.hits(own, at, index)
                self._need_own_copy(write, at, reader.given(hit))
                return hit, substitute(origin, at)
        raise UntracedError(f"a store to {write.store.buffer.name} that has no known inverse")

    def _need_own_copy(self, write: Write, at: dict[str, Expr], reader: Context) -> None:
        buffer, reading = write.store.buffer, {x.binding: var(x.name) for x in reader.loops}
        for loop in write.context.loops:
            if loop.name in at and _has_own_copy(buffer, loop):
                same = at[loop.name] == reading[loop.binding] if loop.binding in reading else FALSE
                self._need(reader, same, f"{buffer.name}, which is not shared along {loop.binding}")

    def _shown(self, context: Context, claim: Expr) -> bool:
        verdict = context.decide(claim)
        if verdict.status == "proved" and claim is not TRUE:
            self.lemmas.append(verdict)
        return verdict.status == "proved"

    def _need(self, context: Context, claim: Expr, obstacle: str) -> None:
        if not self._shown(context, claim):
            raise UntracedError(obstacle)


def _shared_depth(a: Context, b: Context) -> int:
    return sum(x is y for x, y in zip(a.loops, b.loops, strict=False))


def _racing(write: Write, depth: int) -> list[int]:
    """Which of the outer loops have iterations that run at once on one copy of the buffer."""
    buffer, outer = write.store.buffer, enumerate(write.context.loops[:depth])
    return [k for k, loop in outer if not (loop.is_ordered or _has_own_copy(buffer, loop))]


def _has_own_copy(buffer: Buffer, loop: For) -> bool:
    return loop.binding in PARALLEL_AXES and is_private(buffer, loop.binding)
