"""Looking for the fault behind an obligation that is not proved. Only what a run shows refutes."""

import itertools
from collections.abc import Iterator
from functools import cached_property, partial

from idxverify.check.checker import facts_on_sizes
from idxverify.check.obligation import Obligation
from idxverify.check.sites import Site
from idxverify.evidence.search import OpenPoint, Search, satisfies
from idxverify.expr import Evaluator, Point, var
from idxverify.infer.misses import never_written
from idxverify.infer.results import wrong_result
from idxverify.ir import PARALLEL_AXES, If, Program, statements, stores_in
from idxverify.ir.faults import Fault
from idxverify.ir.nodes import has_barrier, loads_within, lookups_in
from idxverify.prover.arrays import array_example
from idxverify.simulator.threads import Focus, Seen, ThreadRun

_STARTS = 8
_LENGTHS = (70, 1100)
_MOST_CUT_SHORT = 2
_MOST_REPLAYED = 100_000  # elements that a fact on an array spans


class FaultFinder:
    def __init__(self, program: Program, budget: int) -> None:
        self._program, self._budget = program, budget
        self._facts = facts_on_sizes(program)
        self._lookups = {
            x.name for store in stores_in(program.body) for x in lookups_in(store.value)
        }
        self._has_found = False
        self._runs: dict[frozenset[tuple[str, int]], ThreadRun] = {}

    def find(self, obligation: Obligation) -> Seen | None:
        seen = self._search(obligation)
        self._has_found |= seen is not None
        return seen and (self._at_the_least_sizes(obligation, seen) or seen)

    def _at_the_least_sizes(self, obligation: Obligation, seen: Seen) -> Seen | None:
        """Shrinking moves a value or two, so it can stop at `n = 17, block = 1`."""
        sizes = [seen.fault.counterexample.get(name, 1) for name in self._program.sizes]
        if self._program.is_lowered or seen.fault.kind != "bounds" or max(sizes, default=1) < 2:
            return None
        for given in filter(None, map(self._given, self._small_sizes[:1])):
            if sum(given.values()) < sum(sizes):
                run = ThreadRun(self._program, given, until=partial(_breaks, obligation))
                return next((x for x in run.seen if _breaks(obligation, x)), None)
        return None

    def _search(self, obligation: Obligation) -> Seen | None:
        """Where a step of the proof failed is tried first, and then some small sizes."""
        lead = obligation.verdict.counterexample

        breaks_it = partial(_breaks, obligation)
        if self._barriers_hang_on_data and {"barrier", "race", "unwritten"} & set(obligation.kinds):
            return None
        if obligation.kinds == ("value",):
            results = (wrong_result(self._program, sizes) for sizes in self._to_try(lead))
            return next(filter(None, results), None)
        if lead is not None and obligation.sites and (given := self._given(lead)) is not None:
            if obligation.kinds == ("alignment",):
                return self._as_shown(obligation, lead)
            focus = [_focus(site, lead, "'" * k) for k, site in enumerate(obligation.sites)]
            run = ThreadRun(self._program, given, focus, breaks_it)
            if seen := next(filter(breaks_it, run.seen), None):
                return seen
        runs = self._whole_runs(lead) if obligation.kinds else ()
        if seen := next((x for run in runs for x in run.seen if breaks_it(x)), None):
            return seen
        if "unwritten" in obligation.kinds and lead and (given := self._given(lead)) is not None:
            return never_written(self._program, obligation, given, self._budget)
        return None

    @cached_property
    def _barriers_hang_on_data(self) -> bool:
        """A run lets threads differ on a test of what the program writes, though they may not."""
        body, buffers = self._program.body, self._program.buffers
        written = {store.buffer for store in stores_in(body)}
        guards = (x.condition for x in statements(body) if isinstance(x, If) and has_barrier([x]))
        return any(
            load.buffer in written for test in guards for load in loads_within(test, buffers)
        )

    def _as_shown(self, obligation: Obligation, point: Point) -> Seen:
        """An address is nothing that a run has. The claim on it was replayed, and is exact."""
        [site], kernel = obligation.sites, self._program.launches[obligation.sites[0].launch].kernel
        message = "; ".join(obligation.verdict.details)
        return Seen(
            Fault("alignment", kernel, site.statement.line, point, message), site.launch, None
        )

    def _whole_runs(self, lead: Point | None) -> Iterator[ThreadRun]:
        yield from list(self._runs.values())
        too_large = 0
        # Once the program is refuted, a further fault is worth only a quick look.
        for given in itertools.islice(self._to_try(lead), 2 if self._has_found else None):
            if (key := frozenset(given.items())) not in self._runs:
                self._runs[key] = ThreadRun(self._program, given)
            yield self._runs[key]
            too_large += self._runs[key].ran_out
            if too_large == _MOST_CUT_SHORT:
                return

    def _to_try(self, lead: Point | None) -> Iterator[Point]:
        points = itertools.chain(
            [] if lead is None else [lead], self._small_sizes, self._long_sizes()
        )
        return (given for given in map(self._given, points) if given is not None)

    def _given(self, point: Point) -> Point | None:
        """The point's sizes and data, if they meet all that is assumed."""
        sizes = {name: point.get(name, 1) for name in self._program.sizes}
        given = sizes | {
            name: value for name, value in point.items() if "[" in name or name in self._lookups
        }
        filled = OpenPoint(given, lambda _: 0)
        meets_arrays = all(
            fact.holds_at(filled, _MOST_REPLAYED) for fact in self._program.array_facts
        )
        return given if meets_arrays and satisfies(Evaluator(*self._facts), filled) else None

    def _long_sizes(self) -> Iterator[Point]:
        """One size at a time is long enough to fill a block."""
        for length, name in itertools.product(_LENGTHS, self._program.sizes):
            others = (var(x) <= _LENGTHS[0] for x in self._program.sizes if x != name)
            search = Search([*self._facts, var(name) >= length, var(name) < 2 * length, *others])
            yield from itertools.islice(search.points(_STARTS), 1)

    @cached_property
    def _small_sizes(self) -> list[Point]:
        points = list(Search(self._facts).points(_STARTS))
        if facts := self._program.array_facts:
            points += filter(None, [array_example(self._facts, facts, self._budget).point])
        return sorted(points, key=lambda point: sum(map(abs, point.values())))


def _breaks(obligation: Obligation, seen: Seen) -> bool:
    fault, buffer = seen.fault, obligation.buffer
    if fault.kind not in obligation.kinds or seen.buffer is not buffer:
        return False
    if obligation.sites:
        places = {(site.launch, site.statement.line) for site in obligation.sites}
        is_there = fault.kind == "grid" or (seen.launch, fault.line) in places
        return is_there and not seen.is_at_the_end
    is_filled = fault.kind == "unwritten" and buffer is not None and buffer.memory == "global"
    return seen.is_at_the_end or not is_filled


def _focus(site: Site, point: Point, prime: str) -> Focus:
    """A name that the second site's point lacks has the value that the first gives it."""

    def value(name: str) -> int:
        return point.get(name + prime, point.get(name, 0))

    bound = {loop.binding: loop.name for loop in site.context.loops}
    loops = {loop.name: value(loop.name) for loop in site.context.loops}
    return Focus(loops, {axis: value(bound.get(axis, axis)) for axis in PARALLEL_AXES})
