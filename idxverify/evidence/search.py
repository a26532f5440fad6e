"""Looking for a point at which some conditions all hold, by evaluation alone."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from idxverify.expr import Evaluator, Expr, Op, Point, conjuncts, variables
from idxverify.expr.ops import COMPARISONS, TooLargeError

_HUGE = (1 << 8, 1 << 16, 1 << 31, 1 << 32, 1 << 63, 1 << 64)


class OpenPoint(Point):
    """A point that makes up an array element when it is first read."""

    def __init__(self, values: Point, make_up: Callable[[str], int]) -> None:
        super().__init__(values)
        self._make_up = make_up

    def __missing__(self, name: str) -> int:
        self[name] = value = self._make_up(name)
        return value


class Search:
    """Random starts, each followed by jumps to the boundary of a comparison that is in the way.

    It is seeded, so it repeats. Small values come first; then the conditions' own constants,
    multiples of other variables, and huge values.
    """

    def __init__(self, conditions: Sequence[Expr]) -> None:
        self._conditions = [part for condition in conditions for part in conjuncts(condition)]
        self._evaluator = Evaluator(*self._conditions)
        self._slots = [self._evaluator.slot[condition] for condition in self._conditions]
        constants = {abs(node.value) for node in self._evaluator.nodes if node.op is Op.CONST}
        self._constants = sorted(constants | {1})
        self._names_in: dict[Expr, list[str]] = {}
        self._rng = random.Random(0)
        self._starts = 0

    def find(self, starts: int) -> Point | None:
        """Try this many more starts."""
        return next(self.points(starts), None)

    def points(self, starts: int) -> Iterator[Point]:
        for _ in range(starts):
            self._starts += 1
            point = self._start()
            try:
                if self._repair(point, 2 + 2 * len(self._slots)):
                    yield dict(point)
            except TooLargeError:
                continue

    def near(self, start: Point, jumps: int) -> Point | None:
        """A point that is a few jumps from this one."""
        point = self._open(start)
        try:
            return dict(point) if self._repair(point, jumps) else None
        except TooLargeError:
            return None

    def _open(self, values: Point) -> Point:
        return OpenPoint(values, lambda _: self._rng.randint(-1, 4))

    def _start(self) -> Point:
        rng, point = self._rng, self._open({})
        if self._starts == 1:
            point.update(dict.fromkeys(self._evaluator.names, 1))
            return point
        scale = rng.choice((2, 4, 8, 20) if self._starts < 8 else (3, 6, 12, 40, 300))
        adventurous = self._starts >= 8 and rng.random() < 0.5
        negative = rng.choice((0.0, 0.2, 0.5))
        for name in self._evaluator.names:
            value = rng.randint(0, scale)
            if adventurous and rng.random() < 0.5:
                value = self._landmark(point)
            point[name] = -value if rng.random() < negative else value
        return point

    def _landmark(self, point: Point) -> int:
        rng = self._rng
        base = rng.choice(rng.choice([self._constants, _HUGE, list(point.values()) or _HUGE]))
        if rng.random() < 0.25:
            return rng.randint(0, abs(base))
        factor = rng.choice((1, 1, 2, rng.randint(1, 9), rng.choice(self._constants)))
        return base * factor + rng.choice((-1, 0, 0, 1))

    def _repair(self, point: Point, jumps: int) -> bool:
        values = self._evaluator.every_value(point)
        for _ in range(jumps):
            failing = next((slot for slot in self._slots if not values[slot]), None)
            if failing is None:
                return True
            values = self._jump(
                self._obstacle(self._evaluator.nodes[failing], values), point, values
            )
        return all(values[slot] for slot in self._slots)

    def _obstacle(self, condition: Expr, values: list[Any]) -> Expr:
        """A comparison whose value, if it changed, could change that of the condition."""
        slot = self._evaluator.slot
        while inner := [arg for arg in condition.args if arg.is_condition]:
            if condition.op in (Op.AND, Op.OR):
                alike = [arg for arg in inner if values[slot[arg]] == values[slot[condition]]]
                inner = alike or inner
            condition = self._rng.choice(inner)
        return condition

    def _jump(self, comparison: Expr, point: Point, values: list[Any]) -> list[Any]:
        """Move one variable to where the comparison would flip if it were linear."""
        if comparison not in self._names_in:
            self._names_in[comparison] = variables(comparison)
        names = self._names_in[comparison]
        if comparison.op not in COMPARISONS or not names:
            return values
        rng, name = self._rng, self._rng.choice(names)
        left, right = (self._evaluator.slot[arg] for arg in comparison.args)
        was, step = values[self._evaluator.slot[comparison]], rng.choice((1, 1, -1, 64))
        point[name] += step
        moved = self._evaluator.every_value(point)
        if moved[self._evaluator.slot[comparison]] != was or None in (values[left], values[right]):
            return moved
        gap = values[left] - values[right]
        slope = 0 if None in (moved[left], moved[right]) else moved[left] - moved[right] - gap
        if not slope:
            return moved
        exact = comparison.op in (Op.EQ, Op.NE)
        # Flipping `a <= b` from true, or `a < b` from false, means going one past equality.
        past = not exact and (comparison.op in (Op.LE, Op.GE)) == bool(was)
        distance = -(-(abs(gap) + past) * abs(step) // abs(slope))
        distance += 0 if exact else rng.choice((0, 0, 0, 1, rng.randint(0, 6)))
        falls = (comparison.op in (Op.LT, Op.LE)) != bool(was) if not exact else gap > 0
        point[name] += (-distance if falls == (slope * step > 0) else distance) - step
        return self._evaluator.every_value(point)


def satisfies(evaluator: Evaluator, point: Point) -> bool:
    """Replay: whether every condition of the evaluator is defined and true at the point."""
    try:
        return all(evaluator(point))
    except (TooLargeError, KeyError):
        return False
