"""That every division and shift gets operands that it can take."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from idxverify.check.obligation import Obligation
from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.evidence.verdict import Verdict
from idxverify.expr import TRUE, Op, conjunction, defined, evaluates, postorder
from idxverify.expr.ops import SHIFTS
from idxverify.expr.walk import own_precondition

_STATEMENT = "every division and shift gets operands that it can take"


def obligations(survey: Survey) -> Iterator[Obligation]:
    steps = _every_part_is_defined if survey.program.is_lowered else is_defined
    yield Obligation(_STATEMENT)
    for site in survey.sites:
        yield Obligation(_STATEMENT, partial(steps, site), ("division",), sites=(site,))


def is_defined(site: Site) -> Iterator[Verdict]:
    place = f"line {site.statement.line}: " if site.statement.line else ""
    for expr in site.expressions:
        if defined(expr) is not TRUE:
            yield replace(site.context.decide(evaluates(expr)), statement=f"{place}an index")


def _every_part_is_defined(site: Site) -> Iterator[Verdict]:
    """The range that a multiply-high needs is the sign here together with the index type's."""
    needs, nodes = [], postorder(*site.expressions)
    for node in nodes:
        needs.append(own_precondition(node))
        if node.op in (Op.UDIV, Op.UMOD):
            needs += [node.args[0] >= 0, node.args[1] >= 1]
        elif node.op in SHIFTS:  # short enough for either index type
            needs.append(node.args[1] < 31)
    if (claim := conjunction(dict.fromkeys(needs))) is not TRUE:
        yield site.context.decide(claim)
