"""What each loop point does at one shape, and how often each element is visited."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

from idxverify.domain import Axis, Domain
from idxverify.evidence.verdict import show_point
from idxverify.expr import Expr, conjunction
from idxverify.pictures.canvas import (
    BLUE,
    MARKED,
    MOST_CELLS,
    MUTED,
    PAPER,
    Canvas,
    Picture,
    Style,
    check_count,
)
from idxverify.pictures.grid import Cell, draw_grid
from idxverify.pictures.text import brief
from idxverify.plan.axis_names import Division, Predicates, in_loop_indices, visit_under
from idxverify.plan.planning import Plan, check_planning_arguments
from idxverify.plan.user_predicates import check_predicates
from idxverify.plan.witnesses import Shape
from idxverify.simulator.small_shapes import cells_in, pinned, small_shape

Index = tuple[int, ...]

_WIDEST = 32
_EMPTY, _WRONG = Style(PAPER, dashed=True), Style("#ffc9c9", "#c21f30", 2)
# Each kind of cell has a style, a mark for those who cannot tell the colours apart, and a meaning.
_KINDS = {
    "once": (BLUE, "", "once"),
    "duplicate": (MARKED, "*", "duplicate"),
    "hole": (_EMPTY, "", "hole"),
    "outside": (_WRONG, "!", "out of bounds"),
    "undefined": (_WRONG, "?", "undefined"),
    "missed": (_WRONG, "0", "missed"),
    "sliced": (_EMPTY, "", "sliced away"),
    "stray": (_WRONG, "#", "visited though sliced away"),
}
_HARMLESS = {"once", "hole", "sliced"}


def draw_visits(
    target: Domain | Plan,
    conditions: Predicates | None = None,
    division: Division = "floor",
    *,
    sizes: Mapping[str, int] | None = None,
) -> Picture:
    """The loop points and the elements, under the plan or else under your own conditions.

    Those and `division` are as for `check_predicates`. Sizes that are not given are small and
    legal, and show the conditions' fault if they have one that fits a picture.
    """
    domain = target.domain if isinstance(target, Plan) else target
    check_planning_arguments(domain, division)
    sizes = {} if sizes is None else sizes
    domain = pinned(domain, sizes)
    shape = small_shape(domain, {name: int(value) for name, value in sizes.items()})
    check_count(cells_in(shape), MOST_CELLS, "loop points or elements", "Use smaller sizes.")
    if conditions is None:
        # A plan holds just where every bound does, so a bare domain needs no planning.
        bounds = (*target.kept, *target.given) if isinstance(target, Plan) else domain.bounds[::-1]
        return _Visits(shape, [bound.condition for bound in bounds], "floor").picture("the plan")
    guards = in_loop_indices(domain, conditions, division)
    visits = _Visits(shape, guards, division)
    if visits.harmless and len(sizes) < len(domain.sizes):
        fault = check_predicates(domain, guards, division).counterexample
        if fault is not None:
            shape = small_shape(domain, {name: fault.get(name, 1) for name in domain.sizes})
            visits = _Visits(shape, guards, division) if cells_in(shape) <= MOST_CELLS else visits
    return visits.picture(" and ".join(map(brief, guards)) or "no predicate")


class _Visits:
    def __init__(self, shape: Shape, guards: Sequence[Expr], division: Division) -> None:
        self._shape, domain = shape, shape.domain
        visit = visit_under(domain, conjunction(guards), division)
        outcomes = {at: visit(shape.point(at)) for at in self._points(domain.loop)}
        self._counts = Counter(tuple(to) for admitted, *to in outcomes.values() if admitted)
        self._numbers = {index: k for k, index in enumerate(self._points(domain.logical))}
        self._elements = {index: self._element(index) for index in self._numbers}
        self._loop = [self._point(at, ran, tuple(to)) for at, (ran, *to) in outcomes.items()]

    @property
    def harmless(self) -> bool:
        return all(cell.kind in _HARMLESS for cell in (*self._loop, *self._elements.values()))

    def _points(self, axes: Sequence[Axis]) -> list[Index]:
        return list(itertools.product(*(range(self._shape.extent[axis]) for axis in axes)))

    def _element(self, index: Index) -> Cell:
        shape, count = self._shape, self._counts[index]
        start = dict(zip(shape.domain.logical, index, strict=True))
        if shape.broken(shape.domain.walk_to_loop(start, shape.size)):
            kind = "stray" if count else "sliced"
        else:
            kind = ("missed", "once", "duplicate")[min(count, 2)]
        style, mark, _ = _KINDS[kind]
        text = "" if kind == "sliced" else str(count)
        if count > 0:
            text += mark
        tip = f"element {list(index)}, number {self._numbers[index]}: visits = {count}"
        return Cell(text, kind, style, tip)

    def _point(self, at: Index, admitted: bool | None, element: Index) -> Cell:
        if not admitted:
            kind, number = "undefined" if admitted is None else "hole", ""
        elif element in self._elements:
            kind, number = self._elements[element].kind, str(self._numbers[element])
        else:
            kind, number = "outside", ""
        style, mark, meaning = _KINDS[kind]
        where = show_point({a.name: k for a, k in zip(self._shape.domain.loop, at, strict=True)})
        return Cell(number + mark, kind, style, f"{where}: element {list(element)}, {meaning}")

    def picture(self, guard: str) -> Picture:
        shape, canvas = self._shape, Canvas("The visits of the loop points to the elements")
        canvas.caption(f"under {guard}")
        if shape.sizes:
            canvas.caption(f"at {show_point(shape.sizes)}")
        domain, elements = shape.domain, list(self._elements.values())
        self._grid(canvas, "loop", domain.loop, self._loop, "the element that each point visits")
        self._grid(canvas, "logical", domain.logical, elements, "the visits to each element")
        return canvas.picture()

    def _grid(
        self, canvas: Canvas, side: str, axes: Sequence[Axis], cells: list[Cell], shows: str
    ) -> None:
        """The last axis runs across, wrapped if it is long, and the others run down."""
        extents = [self._shape.extent[axis] for axis in axes]
        names = ", ".join(f"{axis.name}{{{n}}}" for axis, n in zip(axes, extents, strict=True))
        canvas.caption(f"{side} [{names}]: {shows}", MUTED, gap=12)
        across = 1
        while across < len(axes) - 1 and math.prod(extents[-across - 1 :]) <= _WIDEST // 2:
            across += 1
        width = min(math.prod(extents[-across:]), _WIDEST)
        points = self._points(axes)
        wraps = width < math.prod(extents[-across:])
        rows = [_label(at if wraps else at[:-across]) for at in points[::width]]
        columns = [
            f"+{k}" if wraps else _label(at[-across:]) for k, at in enumerate(points[:width])
        ]
        draw_grid(canvas, [c._replace(kind=f"{side} {c.kind}") for c in cells], rows, columns)
        tally = Counter(cell.kind for cell in cells)
        canvas.legend(
            (style, mark, f"{meaning}: {tally[kind]}")
            for kind, (style, mark, meaning) in _KINDS.items()
            if tally[kind]
        )


def _label(index: Index) -> str:
    return ",".join(map(str, index))
