import pytest

import idxverify as iv
from idxverify.simplifier.rules import rule


@pytest.mark.parametrize(
    ("text", "assume", "simplest"),
    [
        ("max(a // 8, b // 8)", [], "max(a, b) // 8"),
        ("truncdiv(a, 4) < 3", [], "a < 12"),
        ("a // 4 == 2 and a % 4 == 1", [], "a == 9"),
        ("(a + 5) % 8 == 2", [], "a % 8 == 5"),
        ("a ^ b ^ b", ["0 <= a < 32", "0 <= b < 32"], "a"),
        ("(a * 8 | b) >> 3", ["0 <= b < 8"], "a"),
        ("(a % 2 + 9) // 2", [], "a % 2 + 4"),
        ("a // n * n + a % n", [], "a"),
    ],
)
def test_the_cheap_form_is_found(text, assume, simplest):
    assert str(iv.simplify(text, assume)) == simplest


def test_a_rule_waits_for_its_condition():
    assert str(iv.simplify("min(a // d, b // d)")) == "min(a // d, b // d)"


def test_a_rule_cannot_invent_a_variable():
    with pytest.raises(ValueError, match="does not bind"):
        rule("bad", "x // d", "y")
