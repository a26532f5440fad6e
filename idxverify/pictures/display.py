"""Which picture each object gets. A notebook prints plain text where a hook gives None."""

from idxverify import display
from idxverify.domain import Domain
from idxverify.errors import InputError
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr
from idxverify.formats.cute.layout import Layout
from idxverify.lower.inspection import Promotion, promote_loops
from idxverify.pictures.canvas import Picture
from idxverify.pictures.graph import draw_graph
from idxverify.pictures.loops import check_loops_size, draw_loops
from idxverify.pictures.mathematics import to_latex
from idxverify.pictures.offsets import draw_offsets
from idxverify.pictures.tables import plan_table, verdict_table
from idxverify.pictures.text import is_long
from idxverify.plan.planning import Plan
from idxverify.schedule import Schedule, setup_of

Drawable = Domain | Plan | Schedule | Promotion | Layout

_LONGEST_LATEX = 5000


def draw(target: Drawable) -> Picture:
    """Draw a domain's transforms, a plan's kept bounds, a schedule's loops or a layout."""
    if isinstance(target, Domain):
        return draw_graph(target)
    if isinstance(target, Plan):
        return draw_graph(target.domain, target.kept)
    if isinstance(target, Schedule):
        check_loops_size(setup_of(target))
        return draw_loops(promote_loops(target, allow_self_mapping=True))
    if isinstance(target, Promotion):
        return draw_loops(target)
    if isinstance(target, Layout):
        return draw_offsets(target)
    hint = " Pick one tensor's, as in domains['T1']." if isinstance(target, dict) else ""
    raise InputError(
        "draw takes a Domain, a Plan, a Schedule, a Layout or the result of promote_loops, "
        f"not {type(target).__name__}.{hint}"
    )


@display.svg.register(Domain)
@display.svg.register(Layout)
@display.svg.register(Promotion)
def svg(target: Drawable) -> str | None:
    try:
        return draw(target).svg
    except InputError:
        return None


@display.html.register
def verdict_html(verdict: Verdict) -> str:
    return f"<div>{verdict_table(verdict)}</div>"


@display.html.register
def plan_html(plan: Plan) -> str:
    return f'<div>{plan_table(plan)}<div style="overflow-x:auto">{svg(plan) or ""}</div></div>'


@display.latex.register
def latex(expr: Expr) -> str | None:
    if is_long(expr):
        return None
    try:
        text = to_latex(expr)
    except (ValueError, RecursionError):  # InputError, or an integer too long for Python to print
        return None
    return rf"$\displaystyle {text}$" if len(text) <= _LONGEST_LATEX else None
