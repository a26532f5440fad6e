import json
import random

import pytest
from oracles import box, python_value, random_condition
from random_claims import random_facts

import idxverify as iv
from idxverify.cli import main

POINTS = box(a=range(-9, 18), b=range(-5, 9), c=range(-3, 6))


def admitted(conditions, points=POINTS):
    return {k for k, p in enumerate(points) if all(python_value(c, p) for c in conditions)}


@pytest.mark.parametrize(
    ("claim", "facts", "wanted"),
    [
        ("a // 4 * 4 == a", [], "a % 4 == 0"),
        ("(c*b + a) // b == c", [], "0 <= a < b"),
        ("(c*b + a) // b == c", ["0 <= a <= b"], "a < b"),
        ("ceildiv(a, b) == a // b", [], "b != 0 and a % b == 0"),
        ("ceildiv(a, b) == (a + b - 1) // b", [], "b > 0"),
        ("b*4 + c < a", ["0 <= b < ceildiv(a, 4)", "0 <= c < 4"], "a % 4 == 0"),
        ("a < b", ["a < c"], "c <= b"),
        ("a & 7 == a", [], "0 <= a < 8"),
        ("a ^ b == a + b", ["0 <= b < 4"], "a % 4 == 0"),
    ],
)
def test_the_first_condition_is_the_one_that_an_author_would_write(claim, facts, wanted):
    first, *_ = iv.side_conditions(claim, facts)

    assert admitted([*facts, first]) == admitted([*facts, wanted])


def test_alternatives_come_weakest_first():
    facts = ["b > 0", "c > 0"]

    sets = [admitted([*facts, c]) for c in iv.side_conditions("a % b % c == a % c", facts)]

    assert admitted([*facts, "b % c == 0"]) in sets and admitted([*facts, "0 <= a < b"]) in sets
    assert not any(earlier <= later for k, earlier in enumerate(sets) for later in sets[k + 1 :])


def test_conditions_for_random_claims_are_defined_sufficient_and_possible():
    rng, checked = random.Random(0), 0
    for _ in range(25):
        facts, points = random_facts(rng)
        claim = random_condition(rng, 2)
        for condition in iv.side_conditions(claim, facts, budget=20_000):
            assert all(python_value(condition, point) is not None for point in points)
            assert admitted([condition], points) <= admitted([claim], points)
            assert iv.prove(claim, [*facts, condition]).status == "proved"
            checked += 1
    assert checked >= 10


def test_a_condition_that_fits_small_points_alone_is_not_given():
    claim = "a // 4 * 4 == a and a != 4 * 1000003"

    found = iv.side_conditions(claim)

    assert found and not any(python_value(c, {"a": 4 * 1000003}) for c in found)


def test_a_condition_can_be_on_an_arrays_element():
    first, *_ = iv.side_conditions("I[t] % m == I[t]")

    assert str(first) == "I[t] >= 0 and I[t] < m"


@pytest.mark.parametrize("claim", ["a > 0", "a + 1 <= 7", "a > 0 and b > 0", "a != a", "1 > 2"])
def test_there_is_none_if_only_the_claim_itself_would_do(claim):
    assert iv.side_conditions(claim) == []


def test_there_is_none_if_the_assumptions_rule_the_claim_out():
    assert iv.side_conditions("a // 4 * 4 == a", ["a % 2 == 1"]) == []


def test_a_true_claim_needs_only_true():
    assert str(iv.side_conditions("a // 4 * 4 <= a")) == "[True]"


@pytest.mark.parametrize(
    ("claim", "facts", "budget", "message"),
    [
        ("a + 1", [], 0, "condition"),
        ("a > 0", ["b > 1", "b < 1"], 0, "No values meet"),
        ("a > 0", [], -1, "budget"),
    ],
)
def test_bad_input_is_refused(claim, facts, budget, message):
    with pytest.raises(iv.InputError, match=message):
        iv.side_conditions(claim, facts, budget=budget)


def test_the_command_line_shows_the_first_beside_the_counterexample(capsys):
    assert main(["prove", "n // 4 * 4 == n"]) == 1
    assert capsys.readouterr().out.endswith("\n  it holds if n % 4 == 0\n")
    for claim, condition in [("n // 4 * 4 == n", "n % 4 == 0"), ("n > 0", None)]:
        assert main(["prove", claim, "--json"]) == 1
        assert json.loads(capsys.readouterr().out)["side_condition"] == condition


@pytest.mark.parametrize(
    "arguments",
    [
        ["n // 4 * 4 == n", "--z3-alone"],
        ["n // 4 * 4 == n", "--smtlib"],
        ["n / 4 * 4 == n", "--syntax", "c"],
        ["n // 4 * 4", "--fits", "int32"],
        ["--file", "claims.jsonl"],
    ],
)
def test_other_questions_get_no_suggestion(capsys, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "claims.jsonl").write_text('{"claim": "n // 4 * 4 == n"}\n')

    assert main(["prove", *arguments, "--json"]) == 1
    assert "side_condition" not in capsys.readouterr().out
