"""That every access is within its buffer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from idxverify.check.obligation import Obligation
from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Evaluator, conjunction, load, within


def obligations(survey: Survey) -> Iterator[Obligation]:
    for buffer, sites in survey.accesses.items():
        statement = f"every access to {buffer.name} is in bounds"
        yield Obligation(statement)
        for site in sites:
            yield Obligation(statement, partial(in_bounds, site), ("bounds",), buffer, (site,))


def in_bounds(site: Site) -> Iterator[Verdict]:
    if (access := site.access) is None:
        return
    extents = access.buffer.index_extents
    verdict = site.context.decide(conjunction(map(within, access.index, extents)))
    if verdict.status != "proved":
        place = f"line {site.statement.line}: " if site.statement.line else ""
        verdict = replace(verdict, statement=f"{place}{load(access.buffer.name, *access.index)}")
    if verdict.counterexample is not None:
        at, shape = (Evaluator(*part)(verdict.counterexample) for part in (access.index, extents))
        verdict = verdict if None in at else replace(verdict, details=(f"{at} is outside {shape}",))
    yield verdict
