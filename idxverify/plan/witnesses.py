"""Concrete shapes of a domain, and a directed search for loop points that break one bound."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from idxverify.domain import Axis, Domain, Edge
from idxverify.evidence.search import Search, satisfies
from idxverify.evidence.shrink import shrink
from idxverify.expr import Evaluator, Expr, Point
from idxverify.expr.ops import TooLargeError
from idxverify.sharing import shared

_SHAPES = 48
_MODEST = 1 << 48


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


# For each try: its shape, the value of each size, and an index within each axis.
_Batch: TypeAlias = tuple[list[Shape], dict[Expr, Any], dict[Axis, Any]]


class Witnesses:
    def __init__(self, domain: Domain, example: Point) -> None:
        self._domain, self._example = domain, example
        self._legal = Evaluator(*domain.assumptions)
        self._sizes = Evaluator(*domain.size_expressions)
        self._rng = np.random.default_rng(0)
        self._batches: dict[int, _Batch] = {}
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
        points = [self._example, *shared(_points, self._domain.assumptions, count)]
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
        """Put the target just outside and the axes beside it inside, and map that to the loops.

        All tries run at once as arrays, which can overflow, so a find is replayed.
        """
        domain, (goal, side) = self._domain, target
        shapes, size, inside = self._batch(tries)
        cuts = [k for k, frontier in enumerate(self._frontiers) if goal in frontier]
        cut, beyond = self._rng.integers((cuts[0], -15), (cuts[-1] + 1, 5), (tries, 2)).T
        beyond = np.maximum(beyond, 0)
        index = inside | {goal: -1 - beyond if side == "lower" else size[goal.extent] + beyond}
        for k, transform in enumerate(domain.transforms[cuts[0] :], cuts[0]):
            mapped = transform.toward_loop(index, size.__getitem__)
            for axis, value in zip(transform.far, mapped, strict=True):
                index[axis] = np.where(cut > k, index[axis], value) if k < cuts[-1] else value
        at = {a: np.minimum(np.maximum(index[a], 0), size[a.extent] - 1) for a in domain.loop}
        index = domain.walk_to_logical(at, size.__getitem__)

        def holds(axis: Axis, side: str) -> Any:
            return index[axis] >= 0 if side == "lower" else index[axis] < size[axis.extent]

        found = ~holds(*target)
        for other in others:
            found &= holds(*other)
        for row in np.flatnonzero(found):
            point = shapes[row].point([int(index[axis][row]) for axis in domain.loop])
            if self.shows(point, target, others):
                return point
        return None

    def _batch(self, tries: int) -> _Batch:
        if tries not in self._batches:
            sizes = self._domain.size_expressions
            modest = [s for s in self.shapes if all(abs(s.size(n)) < _MODEST for n in sizes)]
            pool = modest or self.shapes
            rows = np.arange(tries) * len(pool) // tries
            table = [[shape.size(size) for shape in pool] for size in sizes]
            columns = np.array(table, np.int64 if modest else object)[:, rows]
            size = dict(zip(sizes, columns, strict=True))
            axes = self._domain.axes
            inside = self._inside(np.array([size[axis.extent] for axis in axes]))
            shapes = [pool[row] for row in rows]
            self._batches[tries] = shapes, size, dict(zip(axes, inside, strict=True))
        return self._batches[tries]

    def _inside(self, extents: Any) -> Any:
        """Anywhere within the extents, but mostly at or near an end."""
        kind = self._rng.random(extents.shape)
        draw = self._rng.integers(_MODEST, size=extents.shape)
        offset = np.where(kind < 0.3, draw, np.where(kind < 0.75, 0, draw % 5)) % extents
        return np.where(self._rng.random(extents.shape) < 0.55, offset, extents - 1 - offset)


def _points(assumptions: tuple[Expr, ...], starts: int) -> list[Point]:
    return list(Search(assumptions).points(starts))
