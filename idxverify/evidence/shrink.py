"""Making a counterexample small enough to check by eye."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from idxverify.expr import Point

_MOST_TRIALS = 1500


def shrink(point: Point, still_shows: Callable[[Point], bool]) -> Point:
    """A point nearer to zero that shows the same thing."""
    failed: set[tuple[int, ...]] = set()
    trials = 0

    def improves(candidates: Iterable[Point]) -> bool:
        nonlocal point, trials
        for candidate in candidates:
            if (key := tuple(candidate.values())) in failed or trials >= _MOST_TRIALS:
                continue
            trials += 1
            if still_shows(candidate):
                point = candidate
                return True
            failed.add(key)
        return False

    while True:
        before = point
        while improves(_halved(point)):
            pass
        for name in _largest_first(point):
            while improves({**point, name: value} for value in _toward_zero(point[name])):
                pass
        if point is before and not improves(_in_pairs(point)):
            return point


def _toward_zero(value: int) -> Iterator[int]:
    sign = 1 if value > 0 else -1
    yield from range(min(abs(value), 4))
    if value < 0:
        yield from (-value, *range(-1, max(value, -4), -1))
    step = abs(value) // 2
    while step and abs(value) > 4:
        yield value - sign * step
        step //= 2
    # A remainder ties a value to its residue class, which halving can step over.
    yield from (value - sign * step for step in (2, 3, 4, 8) if step < abs(value))


def _largest_first(point: Point) -> list[str]:
    return sorted((name for name in point if point[name]), key=lambda name: -abs(point[name]))


def _halved(point: Point) -> Iterator[Point]:
    if any(abs(value) > 3 for value in point.values()):
        yield {name: value // 2 if abs(value) > 3 else value for name, value in point.items()}


def _in_pairs(point: Point) -> Iterator[Point]:
    """Variables tied by a relation, such as an index and its extent, move only together."""
    for a, b in itertools.combinations(_largest_first(point)[:8], 2):
        for step in dict.fromkeys((abs(point[b]), (abs(point[b]) + 1) // 2, 1)):
            yield point | {n: point[n] - (step if point[n] > 0 else -step) for n in (a, b)}
    for a, b in itertools.combinations(
        [n for n in _largest_first(point) if abs(point[n]) > 2][:3], 2
    ):
        yield from (point | {a: x, b: y} for x, y in itertools.product(range(3), repeat=2))
