"""Verdicts and plans as HTML. They inherit the page's colours, so they suit any theme."""

from collections.abc import Iterable
from html import escape

from idxverify.domain import Bound
from idxverify.evidence.verdict import Verdict, show_point
from idxverify.pictures.text import SHORT, clipped, is_long, printable
from idxverify.plan.planning import Plan, why_kept

_LONGEST = 2000
_CELL = "text-align:left;vertical-align:top"
_COLOURS = {
    "proved": "#1a7f37",
    "refuted": "#c21f30",
    "unknown": "#6e7781",
    "requires": "#9a5b00",
    "keep": "#9a5b00",
}


def verdict_table(verdict: Verdict) -> str:
    rows = [("requires", requirement) for requirement in verdict.requires]
    rows.append((verdict.status, str(verdict.statement)))
    if verdict.counterexample:
        rows.append(("at", show_point(verdict.counterexample)))
    rows += [("", detail) for detail in verdict.details]
    if verdict.assumed:
        rows.append(("assuming", "; ".join(verdict.assumed)))
    rows.append(("stopped by" if verdict.status == "unknown" else "by", verdict.method))
    return _table(rows)


def plan_table(plan: Plan) -> str:
    def condition(bound: Bound) -> str:
        return "…" if is_long(bound.condition) else plan.show(bound.condition)

    loop = plan.domain.loop
    rows = [("keep", b.name, condition(b), why_kept(b)) for b in plan.kept]
    rows += [("given", b.name, condition(b), "something else enforces it") for b in plan.given]
    rows += [("drop", b.name, condition(b), b.reason) for b in plan.dropped if b.axis not in loop]
    rows.append(("drop", ", ".join(a.name for a in loop), "both sides", "the loops' own ranges"))
    if plan.domain.assumptions:
        rows.append(("assuming", "", "; ".join(map(str, plan.domain.assumptions)), ""))
    return _table(rows, ("", "bound", "condition", "why"))


def _table(rows: Iterable[tuple[str, ...]], headings: tuple[str, ...] = ()) -> str:
    lines = []
    if headings:
        lines.append("".join(f'<th style="{_CELL}">{name}</th>' for name in headings))
    lines += [_label(label) + "".join(map(_cell, texts)) for label, *texts in rows]
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _label(label: str) -> str:
    if label in _COLOURS:
        badge = f"background:{_COLOURS[label]};color:#fff;padding:1px 6px;border-radius:4px"
        return f'<th style="{_CELL}"><span style="{badge}">{label.upper()}</span></th>'
    return f'<th style="{_CELL}">{escape(label)}</th>'


def _cell(text: str) -> str:
    # A narrow page would otherwise break a bound's name or a short condition in two.
    spacing = "pre" if len(text) <= SHORT else "pre-wrap"
    # MathJax passes over <code>, so a dollar sign in a name stays one.
    code = f'<code style="white-space:{spacing};padding:0;background:none;color:inherit">'
    return f'<td style="{_CELL}">{code}{escape(printable(clipped(text, _LONGEST)))}</code></td>'
