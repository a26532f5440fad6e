import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import idxverify as iv
from idxverify.expr import var
from idxverify.pictures.display import latex, svg


def rows(html):
    table = ElementTree.fromstring(html).iter("tr")
    return [["".join(cell.itertext()) for cell in row] for row in table]


def test_a_verdict_shows_what_it_requires_first_and_all_as_text():
    text = "<script>alert('&')</script>"
    verdict = iv.Verdict("refuted", text, text, (iv.parse("a < b"),), {text: 1}, (text,), (text,))
    assert rows(verdict._repr_html_()) == [
        ["REQUIRES", text],
        ["REFUTED", text],
        ["at", f"{text} = 1"],
        ["", text],
        ["assuming", "a < b"],
        ["by", text],
    ]
    assert "<script" not in verdict._repr_html_()


def test_a_plan_shows_its_bounds_and_its_graph():
    plan = iv.plan_predicates(iv.Domain(["n"]).split(0, 8))
    html = plan._repr_html_()
    assert [row[:3] for row in rows(html)[1:3]] == [
        ["KEEP", "iS0 upper", "iS1 * 8 + iS2 < n"],
        ["drop", "iS0 lower", "iS1 * 8 + iS2 >= 0"],
    ]
    assert svg(plan) in html


def test_a_graph_that_is_too_large_is_left_out():
    domain = iv.Domain([2] * 257)
    assert svg(domain) is None
    html = iv.plan_predicates(domain)._repr_html_()
    assert "<table" in html and "<svg" not in html


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(4*i + j) // 4", r"\left\lfloor \frac{4 \cdot i + j}{4} \right\rfloor"),
        ("ceildiv(n, 8)", r"\left\lceil \frac{n}{8} \right\rceil"),
        ("n - i % 4 * 2", r"n - 2 \cdot \left(i \bmod 4\right)"),
        ("(i + 1) % 8 % 3", r"\left(\left(i + 1\right) \bmod 8\right) \bmod 3"),
        ("i % (2*n) == 0", r"i \bmod \left(2 \cdot n\right) = 0"),
        ("i < i", r"i \lt i"),
        ("(a < b or b < c) and a != c", r"\left(a \lt b \vee b \lt c\right) \wedge a \neq c"),
        ("alpha + a_b__c", r"\mathit{alpha} + \mathit{a\_b\_\_c}"),
        ("row_of[threadIdx.x]", r"\mathit{row\_of}\left[\mathit{threadIdx.x}\right]"),
        ("_", r"\mathit{\_}"),
    ],
)
def test_an_expression_is_set_as_it_is_written(text, expected):
    assert latex(iv.parse(text)) == rf"$\displaystyle {expected}$"


def test_what_is_too_large_or_unsafe_has_no_latex():
    shared = iv.parse("n")
    for _ in range(100):
        shared = shared // 2 + shared
    assert latex(shared) is None
    assert latex(var("n" * 10_000)) is None
    assert latex(var(r"$\href{x}{y}$") + 1) is None


def test_importing_the_pictures_loads_no_solver_sympy_or_cuda():
    code = "import sys, idxverify.pictures; print({'z3', 'sympy', 'cuda'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_only_the_long_texts_of_a_table_may_wrap():
    html = iv.plan_predicates(iv.Domain(["n"]).split(0, 8))._repr_html_()
    cells = re.findall(r'<code style="white-space:([a-z-]+);[^>]*>([^<]*)', html)
    assert ("pre", "iS0 upper") in cells
    assert ("pre", "iS1 * 8 + iS2 &lt; n") in cells
    assert [text[:14] for spacing, text in cells if spacing == "pre-wrap"] == ["it alone fails"]
