"""That a GPU can launch each grid. CUDA refuses an empty one."""

from collections.abc import Iterator
from functools import partial

from idxverify import limits
from idxverify.check.obligation import Obligation
from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr, conjunction, product
from idxverify.ir import PARALLEL_AXES, THREAD_AXES, For, parallel_extents


def obligations(survey: Survey) -> Iterator[Obligation]:
    for site in survey.sites:
        if (extents := launched_by(survey, site)) is not None:
            steps = partial(_within_limits, site, extents)
            yield Obligation("each grid is within a GPU's limits", steps, ("grid",), sites=(site,))


def launched_by(survey: Survey, site: Site) -> dict[str, Expr] | None:
    """The extents of the grid, if this is the site at which it starts."""
    statement, path = site.statement, site.context.path
    if site.access is not None:
        return None
    if survey.program.is_lowered:
        return parallel_extents(path[0][0]) if len(path) == 1 and path[0][1] == 0 else None
    is_bound = isinstance(statement, For) and statement.binding in PARALLEL_AXES
    return parallel_extents([statement]) if is_bound and not survey.grid_around(site) else None


def _within_limits(site: Site, extents: dict[str, Expr]) -> Iterator[Verdict]:
    for axis, extent in extents.items():
        yield site.context.decide(conjunction([extent >= 1, extent <= limits.GRID[axis]]))
    threads = product(extent for axis, extent in extents.items() if axis in THREAD_AXES)
    yield site.context.decide(threads <= limits.THREADS)
