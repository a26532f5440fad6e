"""How large the integers in a program can get."""

from collections.abc import Iterator, Sequence

from idxverify.check.context import Context, Site
from idxverify.check.magnitude import Magnitudes
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr, Op, conjunction, conjuncts, postorder, within
from idxverify.ir import Program
from idxverify.prover.overflow import decide_fits, type_range


def largest_integer(root: Context, sites: Sequence[Site]) -> Expr:
    """A bound, in the sizes, on the magnitude of everything computed, by idle threads too."""
    magnitudes = Magnitudes(root.scope)
    for site in sites:
        context = site.context
        loops = {loop.name: loop.extent for loop in context.loops}
        magnitudes.include(
            site.expressions, context.scope, loops, (*context.facts, *context.lemmas)
        )
    return magnitudes.largest()


def fitting(largest: Expr, index_type: str) -> Expr:
    return largest <= type_range(index_type)[1]


def check_widths(
    program: Program, root: Context, sites: Sequence[Site], largest: Expr
) -> Iterator[Verdict]:
    claim, stated = fitting(largest, program.index_type), conjuncts(program.condition)
    if any(claim is condition for condition in (*stated, *program.assumptions)):
        yield Verdict(
            "proved",
            claim,
            f"the bound {largest}, which the launcher checks",
            queries=_ranges(program, sites, claim),
        )
        return
    verdict = root.given(*stated).decide(claim)
    if verdict.status == "proved":
        yield verdict
        return
    # The bound is not tight, so its failure refutes nothing. Each value needs its own look.
    for site in sites:
        computed = [node for node in postorder(*site.expressions) if not node.is_condition]
        strictly = conjunction(node == node for node in computed if node.op is not Op.CONST)
        facts = (*site.context.facts, *site.context.lemmas, *stated)
        for expr in (strictly, *site.expressions):
            yield decide_fits(expr, program.index_type, facts)


def _ranges(program: Program, sites: Sequence[Site], checked: Expr) -> tuple[Query, ...]:
    """What the bound stands for, for a solver that would check it."""
    low, high = type_range(program.index_type)
    return tuple(
        Query(
            conjunction(
                within(n - low, high - low + 1)
                for n in postorder(*site.expressions)
                if not n.is_condition
            ),
            (*site.context.facts, checked),
        )
        for site in sites
    )
