"""Deriving bounds from bounds, with the transforms' own lemmas."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from idxverify.arith import INF, Interval, Scope
from idxverify.domain import SIDES, Domain, Edge, Lemma, opposite
from idxverify.expr import Expr, Op
from idxverify.plan.transform_laws import trusted_lemmas

# Margins can creep upward for ever round a contradiction, so each lemma gets so many turns.
_TURNS = 10


@dataclass(frozen=True)
class Closure:
    """The least margin of each edge, and the given bounds that it rests on."""

    least: dict[Edge, int]
    support: dict[Edge, frozenset[Edge]]
    contradiction: frozenset[Edge] | None = None


class Margins:
    def __init__(self, domain: Domain, sizes: Scope) -> None:
        self._sizes = sizes
        self._extent = {axis: self._range(axis.extent) & Interval(1, INF) for axis in domain.axes}
        self._loop_edges = [(axis, side) for axis in domain.loop for side in SIDES]
        ranges = {axis.extent: size for axis, size in self._extent.items()}
        steps = reversed(domain.transforms)
        self._lemmas = [lemma for step in steps for lemma in trusted_lemmas(domain, step)]
        for size in (size for lemma in self._lemmas for size in lemma.sizes if size not in ranges):
            ranges[size] = self._range(size)
        self._size_ranges = [[ranges[size] for size in lemma.sizes] for lemma in self._lemmas]
        self._users: dict[Edge, list[int]] = {}
        self._makers: dict[Edge | None, list[int]] = {}
        for number, lemma in enumerate(self._lemmas):
            self._makers.setdefault(lemma.conclusion, []).append(number)
            for edge in (*lemma.premises, *lemma.guards):
                self._users.setdefault(edge, []).append(number)
        self._results: dict[tuple[int, ...], float] = {}

    def _range(self, size: Expr) -> Interval:
        """A constant range, with a harder look at the sign, on which the lemmas turn."""
        if size.op is Op.CONST:
            return Interval.of(size.value)
        found = self._sizes.range(size)
        if size.op is Op.MOD:
            found &= Interval(0, (self._sizes.range(size.args[1]) - 1).high)
        if found.low < 0 and self._sizes.holds(size >= 0):
            return Interval(0, found.high)
        return (
            Interval(found.low, 0)
            if found.high > 0 > found.low and self._sizes.holds(size <= 0)
            else found
        )

    def support(self, given: Iterable[Edge], goal: Edge) -> frozenset[Edge] | None:
        """The given bounds from which the goal follows, or None if the lemmas do not show it."""
        closure = self.close(given, violated=goal)
        if closure.contradiction is not None:
            return closure.contradiction
        return closure.support[goal] if closure.least.get(goal, -1) >= 0 else None

    def close(self, given: Iterable[Edge], violated: Edge | None = None) -> Closure:
        """All that follows from the loops' ranges, the given bounds, and one bound's failure."""
        nothing: frozenset[Edge] = frozenset()
        least = dict.fromkeys([*given, *self._loop_edges], 0)
        support = {edge: frozenset([edge]) for edge in least}
        support.update(dict.fromkeys(self._loop_edges, nothing))
        if violated is not None:
            axis, side = violated
            least[axis, opposite(side)] = self._extent[axis].low
            support[axis, opposite(side)] = nothing
        pending = deque(range(len(self._lemmas)))
        queued = set(pending)
        pending.extendleft(self._makers.get(violated, ()))  # one step is usually enough
        for _ in range(_TURNS * len(self._lemmas)):
            if not pending or (violated in least and least[violated] >= 0):
                break
            queued.discard(number := pending.popleft())
            lemma = self._lemmas[number]
            margin = self._conclude(number, lemma, least)
            if margin <= least.get(edge := lemma.conclusion, -INF):
                continue
            least[edge] = int(margin)
            support[edge] = nothing.union(*[support[e] for e in (*lemma.premises, *lemma.guards)])
            other = (edge[0], opposite(edge[1]))
            if other in least and least[edge] + least[other] >= self._extent[edge[0]].high:
                return Closure(least, support, support[edge] | support[other])
            fresh = [user for user in self._users.get(edge, ()) if user not in queued]
            pending += fresh
            queued.update(fresh)
        return Closure(least, support)

    def _conclude(self, number: int, lemma: Lemma, least: dict[Edge, int]) -> float:
        try:
            key = (number, *[least[edge] for edge in lemma.premises])
        except KeyError:
            return -INF
        if lemma.guards and any(least.get(edge, -1) < 0 for edge in lemma.guards):
            return -INF
        if key not in self._results:
            result = lemma.formula(*map(Interval.of, key[1:]), *self._size_ranges[number])
            self._results[key] = result if isinstance(result, int) else result.low
        return self._results[key]
