"""Concrete shapes of a domain, and a directed search for loop points that break one bound."""

from __future__ import annotations

import itertools
import random
from collections.abc import Collection
from functools import cached_property
from typing import Any

from idxverify.domain import Axis, Domain, Edge
from idxverify.evidence.search import Search, satisfies
from idxverify.evidence.shrink import shrink
from idxverify.expr import Evaluator, Expr, Point
from idxverify.expr.ops import TooLargeError

_SHAPES = 48


class Shape:
    """A domain at particular sizes."""

    def __init__(self, domain: Domain, sizes: Point, values: dict[Expr, int]) -> None:
        self.domain, self.sizes, self.size = domain, sizes, values.__getitem__
        self.extent = {axis: values[axis.extent] for axis in domain.axes}

    def indices(self, loop_point: Collection[int]) -> dict[Axis, int]:
        start = dict(zip(self.domain.loop, loop_point, strict=True))
        return self.domain.walk_to_logical(start, self.size)

    def broken(self, index: dict[Axis, int]) -> list[Edge]:
        """The bounds that fail."""
        return [
            (axis, "lower" if value < 0 else "upper")
            for axis, value in index.items()
            if not 0 <= value < self.extent[axis]
        ]

    def point(self, loop_point: Collection[int]) -> Point:
        return self.sizes | {a.name: k for a, k in zip(self.domain.loop, loop_point, strict=True)}


class Witnesses:
    def __init__(self, domain: Domain, example: Point) -> None:
        self._domain, self._example = domain, example
        self._legal = Evaluator(*domain.assumptions)
        self._sizes = Evaluator(*domain.size_expressions)
        self._rng = random.Random(0)
        self._frontiers = [list(domain.logical)]
        for transform in domain.transforms:
            kept = [axis for axis in self._frontiers[-1] if axis not in transform.near]
            self._frontiers.append([*kept, *transform.far])

    def shape(self, point: Point) -> Shape | None:
        """None if the sizes break an assumption."""
        sizes = {name: point.get(name, 1) for name in self._domain.sizes}
        try:
            values: list[Any] = self._sizes(sizes) if satisfies(self._legal, sizes) else [None]
        except TooLargeError:
            return None
        if None in values:
            return None
        return Shape(
            self._domain, sizes, dict(zip(self._domain.size_expressions, values, strict=True))
        )

    @cached_property
    def shapes(self) -> list[Shape]:
        """Legal shapes, the smallest first."""
        count = _SHAPES if self._domain.sizes else 0
        points = [self._example, *Search(self._domain.assumptions).points(count)]
        distinct = {tuple(s.sizes.values()): s for s in map(self.shape, points) if s is not None}
        return sorted(distinct.values(), key=lambda shape: sum(map(abs, shape.sizes.values())))

    def shows(self, point: Point, target: Edge, others: Collection[Edge]) -> bool:
        """Replay: at this point of the loops, the target fails and the others hold."""
        shape, loop = self.shape(point), self._domain.loop
        if shape is None or not all(0 <= point[a.name] < shape.extent[a] for a in loop):
            return False
        broken = shape.broken(shape.indices([point[axis.name] for axis in loop]))
        return target in broken and not any(edge in others for edge in broken)

    def smallest(self, point: Point, target: Edge, others: Collection[Edge]) -> Point:
        return shrink(point, lambda candidate: self.shows(candidate, target, others))

    def search(self, target: Edge, others: Collection[Edge], tries: int) -> Point | None:
        """Put the target just outside and the axes beside it inside, and map that to the loops."""
        cuts = [k for k, frontier in enumerate(self._frontiers) if target[0] in frontier]
        for shape in itertools.islice(itertools.cycle(self.shapes), tries):
            cut = self._rng.choice(cuts)
            index = {axis: self._inside(shape.extent[axis]) for axis in self._frontiers[cut]}
            beyond = 0 if self._rng.random() < 0.8 else self._rng.randint(1, 4)
            axis, side = target
            index[axis] = -1 - beyond if side == "lower" else shape.extent[axis] + beyond
            index = self._domain.walk_to_loop(index, shape.size, cut)
            at = [min(max(index[axis], 0), shape.extent[axis] - 1) for axis in self._domain.loop]
            broken = shape.broken(shape.indices(at))
            if target in broken and not any(edge in others for edge in broken):
                return shape.point(at)
        return None

    def _inside(self, extent: int) -> int:
        rng = self._rng
        kind = rng.random()
        if kind < 0.3:
            return rng.randrange(extent)
        offset = 0 if kind < 0.75 else rng.randrange(min(extent, 5))
        return offset if rng.random() < 0.55 else extent - 1 - offset
