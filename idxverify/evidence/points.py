"""A few varied points that meet some conditions, each made from a point that met fewer of them.

A kernel's scopes nest: sizes, then loops, then guards. A fresh search in each would be slow, and
would stay near zero, where most false bounds hold.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator, Sequence
from functools import cached_property

from idxverify.evidence.search import OpenPoint, Search, satisfies
from idxverify.expr import Evaluator, Expr, Op, Point

_WANTED, _TOO_FEW = 7, 3
_STARTS, _JUMPS = 12, 6
_GROWTH = (8, 1 << 12, 1 << 17)


class Points:
    def __init__(self, conditions: Sequence[Expr] = (), outer: Points | None = None) -> None:
        """They meet the outer points' conditions too."""
        self._new, self._outer = conditions, outer
        self._conditions: tuple[Expr, ...] = (*(outer._conditions if outer else ()), *conditions)

    @cached_property
    def found(self) -> list[Point]:
        inherited = list(self._inherited())
        if len(inherited) >= _TOO_FEW:
            return inherited
        fresh = list(itertools.islice(self._search.points(_STARTS), _WANTED))
        return [*inherited, *fresh, *map(self._grown, reversed(fresh), _GROWTH)]

    @cached_property
    def _search(self) -> Search:
        return Search(self._conditions)

    def _inherited(self) -> Iterator[Point]:
        if self._outer is None or not self._outer._conditions:
            return
        new, rng = Evaluator(*self._new), random.Random(len(self._conditions))
        ranges = [
            (index.name, Evaluator(limit))
            for index, limit in (part.args for part in self._new if part.op is Op.LT)
            if index.op is Op.VAR
        ]
        for number, outer in enumerate(self._outer.found):
            point = OpenPoint(outer, lambda _: rng.randint(-2, 8))
            for name, limit in ranges:
                if name not in point and (extent := limit(point)[0] or 0) > 0:
                    ends = (0, extent - 1, rng.randrange(extent))
                    point[name] = extent - 1 if number % 3 == 0 else rng.choice(ends)
            if satisfies(new, point):
                yield point
            elif (moved := self._search.near(point, _JUMPS)) is not None:
                yield moved

    def _grown(self, small: Point, factor: int) -> Point:
        """With each variable scaled, where the conditions allow it."""
        point, every = OpenPoint(small, lambda _: 0), Evaluator(*self._conditions)
        for name, value in small.items():
            point[name] = (value or 1) * factor
            if not satisfies(every, point):
                point[name] = value
        return point
