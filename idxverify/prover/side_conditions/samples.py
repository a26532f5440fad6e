"""Points that meet the assumptions, and a table of which comparisons hold at each."""

import random
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from idxverify.evidence.query import Query
from idxverify.evidence.search import OpenPoint, Search
from idxverify.expr import Evaluator, Expr, Point, conjunction, conjuncts
from idxverify.expr.ops import MEANING, TooLargeError

Truths = NDArray[np.bool_]

_STARTS, _DRAWS, _STEPS = 40, 400, 400
_SEARCH_WORK = 100_000  # a start costs about as much as the conditions times their nodes


def sample_points(query: Query, counterexample: Point) -> list[Point]:
    """Seeded, so it repeats. Most values are small and not negative, as sizes and indices are."""
    rng = random.Random(0)
    found = [counterexample]
    whole = Evaluator(*query.failure)
    work = len(whole.nodes) * len(conjuncts(conjunction([*query.assumptions, query.goal])))
    starts = min(_STARTS, 1 + _SEARCH_WORK // max(work, 1))
    # Where the claim is rarely true, or rarely false, chance alone would miss those points.
    for conditions in (query.failure, (*query.assumptions, query.goal)):
        found += Search(conditions).points(starts)
    drawn = [{name: _small(rng) for name in whole.names} for _ in range(_DRAWS)]
    return [*found, *drawn, *neighbours(found, _STEPS)]


def _small(rng: random.Random) -> int:
    value = rng.randint(0, rng.choice((3, 8, 20)))
    return -value if rng.random() < 0.25 else value


def neighbours(points: Sequence[Point], count: int) -> Iterator[Point]:
    """Each differs from one of the points in a value or two, so it tends to meet the same facts."""
    rng = random.Random(0)
    for _ in range(count):
        point = dict(rng.choice(points))
        for name in rng.sample(list(point), min(len(point), rng.randint(1, 2))):
            point[name] = rng.choice((point[name] - 1, point[name] + 1, _small(rng)))
        yield point


class Table:
    """`holds` has a row for each comparison and a column for each point. `good` is the claim's."""

    def __init__(self, query: Query, comparisons: Sequence[Expr]) -> None:
        self._sides = list(dict.fromkeys(side for c in comparisons for side in c.args))
        position = {side: k for k, side in enumerate(self._sides)}
        self._rows = [
            (MEANING[c.op], position[c.args[0]], position[c.args[1]]) for c in comparisons
        ]
        self._facts = Evaluator(*query.assumptions)
        self._values = Evaluator(query.goal, *self._sides)
        self._seen: set[frozenset[tuple[str, int]]] = set()
        self._rng = random.Random(0)
        self.points: list[Point] = []
        self.holds: Truths = np.zeros((len(comparisons), 0), bool)
        self.good: Truths = np.zeros(0, bool)

    def add(self, points: Iterable[Point]) -> None:
        """Those that are new and meet the assumptions."""
        good, ranks = [], []
        for given in points:
            if (key := frozenset(given.items())) in self._seen:
                continue
            self._seen.add(key)
            point = OpenPoint(given, lambda _: _small(self._rng))
            try:
                if not all(self._facts(point)):
                    continue
                truth, *values = self._values(point)
            except TooLargeError:
                continue
            self.points.append(dict(point))
            good.append(bool(truth))
            # Ranks compare as the values do, and fit NumPy's types however large those are.
            rank = {value: k for k, value in enumerate(sorted(set(values) - {None}))}
            ranks.append([rank.get(value, -1) for value in values])
        if good:
            sides = np.array(ranks).T
            known = sides >= 0
            new = [test(sides[a], sides[b]) & known[a] & known[b] for test, a, b in self._rows]
            self.holds = np.hstack([self.holds, np.array(new, bool).reshape(-1, len(good))])
            self.good = np.append(self.good, good)

    def admitted(self, rows: Sequence[int]) -> Truths:
        """The points at which all these comparisons hold."""
        return np.asarray(self.holds[list(rows)].all(axis=0))
