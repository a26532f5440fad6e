"""That a barrier which one thread of a block reaches is reached by all, in the same iteration."""

from collections.abc import Iterator
from functools import partial

from idxverify.check.execution import Execution
from idxverify.check.obligation import Obligation
from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.evidence.verdict import Verdict
from idxverify.expr import conjunction, mentions, var, within
from idxverify.ir import THREAD_AXES, Barrier, Combine


def obligations(survey: Survey) -> Iterator[Obligation]:
    for site in survey.sites:
        if isinstance(site.statement, Barrier | Combine):
            statement = "all threads of a block reach each barrier"
            yield Obligation(
                statement, partial(_reached_by_all, survey, site), ("barrier",), None, (site,) * 2
            )


def barriers_are_uniform(survey: Survey, launch: int) -> Iterator[Verdict]:
    return (
        each.verdict for each in survey.obligations(obligations) if each.sites[0].launch == launch
    )


def _reached_by_all(survey: Survey, site: Site) -> Iterator[Verdict]:
    context = site.context
    threads = [loop for loop in context.loops if loop.binding in THREAD_AXES]
    controls = (*context.branches, *(loop.extent for loop in context.loops))
    if not any(mentions(control, [loop.name for loop in threads]) for control in controls):
        return
    one = Execution.any(survey, site)
    others = {loop.name: var(f"{loop.name}'") for loop in threads}
    other = Execution(survey, site, one.point | others, one.thread)
    in_block = (within(others[loop.name], loop.extent) for loop in threads)
    yield context.given(*one.ranges, *in_block).decide(conjunction(other.happens))
