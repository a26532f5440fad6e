"""One execution of a site, so that a proof can speak of two at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.expr import Expr, substitute, var, within
from idxverify.ir import PARALLEL_AXES, THREAD_AXES, Buffer, For, is_private


class Execution:
    """A site, a value for each loop around it, and the thread that runs it.

    Every thread along an axis runs what stands outside that axis's loops.
    """

    def __init__(
        self, survey: Survey, site: Site, point: Mapping[str, Expr], thread: Mapping[str, Expr]
    ) -> None:
        """`thread` gives the indices that the point does not."""
        self.site, self.grid = site, survey.grid_around(site)
        self.point = {loop.name: point[loop.name] for loop in site.context.loops}
        extents = {} if self.grid is None else self.grid.extents
        bound = {loop.binding: self.point[loop.name] for loop in site.context.loops}
        self.thread = {axis: bound[axis] if axis in bound else thread[axis] for axis in extents}
        self.ranges = [within(thread[a], self.at(n)) for a, n in extents.items() if a not in bound]
        self._local_facts = site.context.facts[len(survey.root.facts) :]

    @staticmethod
    def any(survey: Survey, site: Site, prime: str = "") -> Execution:
        point = {loop.name: var(loop.name + prime) for loop in site.context.loops}
        return Execution(survey, site, point, {axis: var(axis + prime) for axis in PARALLEL_AXES})

    def at(self, expr: Expr) -> Expr:
        return substitute(expr, self.point)

    @property
    def happens(self) -> list[Expr]:
        """The conditions under which the site is reached."""
        return [*self.ranges, *map(self.at, self._local_facts)]

    @property
    def index(self) -> list[Expr]:
        assert self.site.access is not None
        return list(map(self.at, self.site.access.index))


def shared_depth(a: Site, b: Site) -> int:
    """How many statements stand around both."""
    depth = 0
    ways = zip(a.context.path[:-1], b.context.path[:-1], strict=False)
    for (body, position), (other_body, other_position) in ways:
        if a.launch != b.launch or body is not other_body or position != other_position:
            break
        depth += 1
    return depth


def loops_down_to(site: Site, depth: int) -> list[tuple[int, For]]:
    """The loops among the outermost statements around a site, each with its depth."""
    around = (body[position] for body, position in site.context.path[:depth])
    return [(level, loop) for level, loop in enumerate(around) if isinstance(loop, For)]


def equal(a: Mapping[str, Expr], b: Mapping[str, Expr], names: Iterable[str]) -> list[Expr]:
    return [a[name] == b[name] for name in names if a[name] is not b[name]]


def on_one_copy(survey: Survey, buffer: Buffer, a: Execution, b: Execution) -> list[Expr]:
    """That two executions of one grid, or of none, use the same memory for a buffer.

    The turns of an ordered loop around an allocation reuse its memory.
    """
    axes = [axis for axis in a.thread if axis in b.thread and is_private(buffer, axis)]
    allocation = survey.allocations.get(buffer)
    around = () if allocation is None else allocation.context.loops
    is_shared_by = THREAD_AXES if buffer.memory == "shared" else ()
    owners = (x.name for x in around if not x.is_ordered and x.binding not in is_shared_by)
    return [*equal(a.thread, b.thread, axes), *equal(a.point, b.point, owners)]
