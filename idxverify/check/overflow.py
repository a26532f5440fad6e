"""That every integer fits the machine type in which it is computed."""

from collections.abc import Iterator
from functools import partial

from idxverify.check.obligation import Obligation
from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr, conjunction, conjuncts, defined, postorder
from idxverify.ir import Fits, Program
from idxverify.prover.overflow import integer_type


def obligations(survey: Survey, variant: Program) -> Iterator[Obligation]:
    if variant.is_lowered:
        return _of_index_type(survey, variant)
    return _of_declared_types(survey)


def fitting(largest: Expr, index_type: str) -> Expr:
    return largest <= integer_type(index_type).high


def _of_declared_types(survey: Survey) -> Iterator[Obligation]:
    statement = "every integer fits its type"
    yield Obligation(statement)
    for site in survey.sites:
        if isinstance(site.statement, Fits):
            yield Obligation(
                statement, partial(_fits, site, site.statement), ("overflow",), sites=(site,)
            )


def _fits(site: Site, typed: Fits) -> Iterator[Verdict]:
    yield site.context.given(typed.when, defined(typed.expr)).decide(typed.type.fits(typed.expr))


def _of_index_type(survey: Survey, variant: Program) -> Iterator[Obligation]:
    statement = f"every index fits {variant.index_type}"
    if (bounded := _by_the_bound(survey, variant)).status == "proved":
        yield Obligation(statement, lambda: [bounded])
        return
    # The bound is not tight, so its failure refutes nothing. Each value needs its own look.
    for site in survey.sites:
        yield Obligation(
            statement, partial(_each_fits, site, variant), ("overflow",), sites=(site,)
        )


def _by_the_bound(survey: Survey, variant: Program) -> Verdict:
    largest = survey.largest_integer
    claim, stated = fitting(largest, variant.index_type), conjuncts(variant.condition)
    if claim not in {*stated, *variant.assumptions}:
        return survey.root.given(*variant.assumptions, *stated).decide(claim)
    fits = integer_type(variant.index_type).fits
    # What the bound stands for, for a solver that would check it.
    queries = tuple(
        Query(conjunction(map(fits, _integers(site))), (*site.context.facts, claim))
        for site in survey.sites
    )
    return Verdict(
        "proved", claim, f"the bound {largest}, which the launcher checks", queries=queries
    )


def _each_fits(site: Site, variant: Program) -> Iterator[Verdict]:
    fits = integer_type(variant.index_type).fits
    context = site.context.given(*variant.assumptions, *conjuncts(variant.condition))
    return (context.decide(fits(node)) for node in _integers(site))


def _integers(site: Site) -> list[Expr]:
    return [node for node in postorder(*site.expressions) if not node.is_condition]
