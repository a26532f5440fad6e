"""That an output may be written over an input.

Each element of the output is written exactly once, which the variant's own proof shows. So it is
enough that whoever reads an element of the input writes that element itself, and later.
"""

from collections.abc import Iterator

from idxverify.check.execution import Execution, loops_down_to, shared_depth
from idxverify.check.obligation import Obligation, unmet
from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.check.unwritten import one_holds
from idxverify.evidence.verdict import Verdict
from idxverify.expr import ZERO, var
from idxverify.ir import PARALLEL_AXES, Buffer


def obligation(survey: Survey, source: Buffer, target: Buffer) -> Obligation:
    statement = f"{source.name} can be updated in place"
    return Obligation(statement, lambda: _steps(survey, source, target))


def _steps(survey: Survey, source: Buffer, target: Buffer) -> Iterator[Verdict]:
    stores = survey.stores_to(target)
    is_alike = source.dtype == target.dtype and not source.strided and target.spacing is None
    is_stored_once = target in survey.program.hints.stores and not any(
        x.accumulate for _, x in stores
    )
    if not is_alike or not is_stored_once or len({site.launch for site, _ in stores}) != 1:
        yield unmet("it is contiguous, and one launch stores each element once")
        return
    for site in survey.accesses[source]:
        if site.launch >= stores[0][0].launch:
            read = Execution.any(survey, site)
            writes = (_in_step_with(survey, x, read) for x, _ in stores if _is_later(x, site))
            options = [[*write.happens, write.index[0] == read.index[0]] for write in writes]
            yield from one_holds(site.context.given(*read.ranges), options)


def _is_later(store: Site, load: Site) -> bool:
    """In one turn of the loops around both. A statement reads before it writes."""
    depth = shared_depth(store, load)
    (body, written_at), (other_body, read_at) = (x.context.path[depth] for x in (store, load))
    return store.launch == load.launch and body is other_body and written_at >= read_at


def _in_step_with(survey: Survey, store: Site, read: Execution) -> Execution:
    """In the same thread and turn. The loops that they do not share are paired from the inside."""
    shared = {loop.name for _, loop in loops_down_to(store, shared_depth(store, read.site))}
    own = [
        x
        for x in read.site.context.loops
        if x.name not in shared and x.binding not in PARALLEL_AXES
    ]
    point = {}
    for loop in reversed(store.context.loops):
        if loop.binding in PARALLEL_AXES:
            point[loop.name] = read.thread[loop.binding]
        elif loop.name in shared:
            point[loop.name] = var(loop.name)
        else:
            point[loop.name] = var(own.pop().name) if own else ZERO
    return Execution(survey, store, point, read.thread)
