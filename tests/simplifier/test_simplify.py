import random

import pytest
from oracles import box, changed_points, random_assumptions, random_condition, random_expression

import idxverify as iv


@pytest.mark.parametrize(
    ("text", "assume", "simplest"),
    [
        ("(i*n + j) % n", ["0 <= j < n"], "j"),
        ("(i*n + j) // n", ["0 <= j < n"], "i"),
        ("i // n * n + i % n", ["n >= 1"], "i"),
        ("i // 4 // 8", [], "i // 32"),
        ("ceildiv(8*n, 8)", [], "n"),
        ("min(i, n)", ["i < n"], "i"),
        ("i if i < n else 0", ["i < n - 1"], "i"),
        ("i % 4 < 4", [], "True"),
        ("(4*i) & 3", [], "0"),
    ],
)
def test_index_idioms_reach_their_simplest_form(text, assume, simplest):
    assert str(iv.simplify(text, assume)) == simplest


@pytest.mark.parametrize(
    ("text", "tempting"),
    [
        ("(4*a + b) // 4", "a"),
        ("a // 2 // -2", "a // -4"),
        ("truncdiv(a, 2)", "a // 2"),
        ("truncmod(a + 4, 4)", "truncmod(a, 4)"),
        ("a % 6 % 4", "a % 4"),
        ("b != 0 and a // b > 0", "a // b > 0 and b != 0"),
    ],
)
def test_a_tempting_rewrite_that_brute_force_catches_is_not_made(text, tempting):
    points = box(a=range(-9, 10), b=range(-5, 6))

    assert changed_points(text, tempting, points)
    assert not changed_points(text, iv.simplify(text), points)


@pytest.mark.parametrize("generate", [random_expression, random_condition])
@pytest.mark.parametrize("seed", range(4))
def test_simplifying_changes_no_value(generate, seed):
    rng, rewritten = random.Random(seed), 0
    for _ in range(50):
        text = generate(rng, rng.randint(2, 3))
        assumptions, points = random_assumptions(rng)

        simplest = iv.simplify(text, assumptions)

        assert not changed_points(text, simplest, points), (text, assumptions, simplest)
        rewritten += simplest is not iv.parse(text)
    assert rewritten >= 10  # or a simplifier that did nothing would pass


def test_contradictory_assumptions_simplify_nothing():
    with pytest.raises(iv.InputError, match="No values meet"):
        iv.simplify("i % 4", ["i > 5", "i < 2"])


def test_a_divisor_that_can_only_be_zero_ends_the_simplification():
    text = "truncmod(a >> c | 10, (c - b) % (c % 2))"

    assert not iv.simplify(text, "b < 0").is_condition
