import random
from collections import Counter
from dataclasses import replace

import pytest
from oracles import (
    box,
    python_value,
    random_assumptions,
    random_condition,
    random_expression,
    verdict_is_sound,
)

import idxverify as iv
from idxverify import prove_fits
from idxverify.expr import defined

BUDGET = 20_000  # soundness does not depend on it, and the run time does


@pytest.mark.parametrize(
    ("claim", "assume"),
    [
        ("(i*n + j) // n == i", ["0 <= j < n"]),
        ("i // a // b == i // (a*b)", ["a > 0", "b > 0"]),
        ("ceildiv(n, f) * f >= n", ["f >= 1"]),
        ("i*n + j < m*n", ["0 <= i < m", "0 <= j < n"]),
        ("truncdiv(a, b) == a // b", ["a >= 0", "b > 0"]),
        ("0 <= a ^ b < 8", ["0 <= a < 8", "0 <= b < 8"]),
        ("n == 0 or n // n == 1", []),
        ("a % n % 2 == a % 2", ["n == 6"]),
        ("offsets[i] == offsets[j]", ["i == j"]),
    ],
)
def test_a_true_claim_is_proved(claim, assume):
    verdict = iv.prove(claim, assume)

    assert (verdict.status, verdict.counterexample) == ("proved", None)


@pytest.mark.parametrize(
    ("claim", "assume"),
    [
        ("(i*n + j) // n == i", ["0 <= j <= n", "n > 0"]),
        ("i // a // b == i // (a*b)", ["a != 0", "b != 0"]),
        ("truncdiv(a, b) == a // b", ["b > 0"]),
        ("ceildiv(n, 4) * 4 == n", ["n >= 1"]),
        ("a % b >= 0", ["b != 0"]),
        ("a + b == a | b", ["a >= 0", "b >= 0", "unrelated > 1"]),
    ],
)
def test_a_false_claim_gets_a_small_counterexample_that_replays(claim, assume):
    verdict = iv.prove(claim, assume)

    assert verdict.status == "refuted"
    assert verdict_is_sound(verdict, claim, assume, [])
    assert max(map(abs, verdict.counterexample.values())) <= 4


@pytest.mark.parametrize(("claim", "n"), [("n % 65536 == n", 65536), ("n * 4 < 1 << 31", 1 << 29)])
def test_a_claim_that_fails_only_at_large_sizes_is_refuted_at_the_first(claim, n):
    assert iv.prove(claim, "n >= 0").counterexample == {"n": n}


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ("a // n == a // n", "a // n divides by zero"),
        ("0 * (a % n) == 0", "a % n divides by zero"),
        ("1 << k > 0", "1 << k shifts by a negative count"),
    ],
)
def test_an_undefined_operation_refutes_the_claim_and_is_named(claim, cause):
    verdict = iv.prove(claim)

    assert verdict.status == "refuted"
    assert cause in str(verdict)
    assert python_value(claim, verdict.counterexample) is None


def test_a_claim_past_the_budget_is_unknown_and_says_what_stopped_it():
    verdict = iv.prove("a*a*a + b*b*b != c*c*c", ["a > 0", "b > 0", "c > 0"], budget=1000)

    assert (verdict.status, verdict.counterexample) == ("unknown", None)
    assert "stopped by" in str(verdict)


@pytest.mark.parametrize(
    "assume", [["n > 4", "n < 2"], ["n % 4 == 1", "n % 2 == 0"], ["n * n == 2"], ["False"]]
)
def test_contradictory_assumptions_are_an_error_that_names_only_the_culprits(assume):
    with pytest.raises(iv.InputError, match="No values meet") as error:
        iv.prove("n == n", ["bystander > 0", *assume])

    assert all(text in str(error.value) for text in assume)
    assert "bystander" not in str(error.value)


def test_assumptions_that_nothing_is_known_to_meet_give_no_proof():
    assume = ["a > 0", "b > 0", "c > 0", "a*a*a + b*b*b == c*c*c"]

    assert iv.prove("a > 0", assume, budget=0).status == "unknown"


@pytest.mark.parametrize(
    ("claim", "assume"), [("n + 1", []), ("n > 0", ["n"]), (1.5, []), (None, []), ("n > 0", 2.5)]
)
def test_what_is_not_a_condition_is_refused(claim, assume):
    with pytest.raises(iv.InputError, match="Expected a"):
        iv.prove(claim, assume)


def test_an_answer_does_not_depend_on_earlier_questions():
    claims = ["a * b != 391 or a < 2 or b < 2", "a % 7 != 3 or a % 5 != 2", "a * a >= a"]

    forward = [iv.prove(claim).to_dict() for claim in claims]
    backward = [iv.prove(claim).to_dict() for claim in reversed(claims)]

    assert forward == backward[::-1]


def test_the_oracle_catches_a_false_proof_and_a_false_counterexample():
    claim, assume, points = "a < 3", ["a % 2 == 0"], box(a=range(0, 8, 2))
    honest = iv.prove(claim, assume)

    assert verdict_is_sound(honest, claim, assume, points)
    for lie in ({"status": "proved"}, {"counterexample": {"a": 2}}, {"counterexample": {"a": 5}}):
        assert not verdict_is_sound(replace(honest, **lie), claim, assume, points)


@pytest.mark.parametrize("seed", range(3))
def test_verdicts_on_random_claims_agree_with_brute_force(seed):
    rng, statuses = random.Random(seed), Counter()
    for _ in range(60):
        claim = random_condition(rng, 2)
        assumptions, points = random_assumptions(rng)

        verdict = iv.prove(claim, assumptions, budget=BUDGET)

        assert verdict_is_sound(verdict, claim, assumptions, points), verdict
        statuses[verdict.status] += 1
    assert statuses["proved"] and statuses["refuted"] and statuses["unknown"] <= 3


@pytest.mark.parametrize("seed", range(4))
def test_a_nearly_true_claim_is_never_proved(seed):
    # Most random claims fail at once. These hold almost everywhere, which tests the proof side.
    rng, statuses = random.Random(seed), Counter()
    for _ in range(20):
        text = random_expression(rng, 3)
        assumptions, points = random_assumptions(rng)
        if not (points := [point for point in points if python_value(text, point) is not None]):
            continue
        assumptions.append(str(defined(iv.parse(text))))
        simplest, odd = iv.simplify(text, assumptions), rng.choice(points)
        only_there = " and ".join(f"{name} == {value}" for name, value in odd.items())
        top = max(python_value(text, point) for point in points)
        for claim in (
            f"{text} == ({simplest})",
            f"{text} == ({simplest}) + (1 if {only_there} else 0)",
            f"{text} < {top} or not (-4 <= a <= 6 and -3 <= b <= 4 and -2 <= c <= 3)",
        ):
            verdict = iv.prove(claim, assumptions, budget=BUDGET)

            assert verdict_is_sound(verdict, claim, assumptions, points), verdict
            statuses[verdict.status] += 1
    assert statuses["proved"] >= 10 and statuses["refuted"] >= 20


def test_an_intermediate_can_overflow_where_the_result_fits():
    sizes = "1 <= n < 1 << 31"

    assert prove_fits("(n - 1) // 128 + 1", "int32", sizes).status == "proved"
    assert prove_fits("(n + 127) // 128", "int32", sizes).counterexample == {"n": 2**31 - 127}


def test_a_branch_that_is_not_taken_cannot_overflow():
    assert prove_fits("2 * n if n < 64 else 0", "int8", "0 <= n < 128").status == "proved"
    assert prove_fits("2 * n if n <= 64 else 0", "int8", "0 <= n < 128").counterexample == {"n": 64}


@pytest.mark.parametrize(
    ("claim", "facts"), [("((x**128)**128)**128 != 2", []), ("x**5 < 0", ["x > 1 << 4000"])]
)
def test_values_too_large_to_replay_refute_nothing(claim, facts):
    assert iv.prove(claim, facts, budget=0).status != "refuted"


def test_a_counterexample_holds_only_the_elements_that_are_read():
    point = iv.prove("p[i] != p[j]", ["0 <= i < j"]).counterexample

    assert point.keys() == {"i", "j", f"p[{point['i']}]", f"p[{point['j']}]"}


def test_an_index_and_its_extent_shrink_together():
    verdict = iv.prove("4*o + i < m", ["m >= 1", "0 <= o < (m + 3) // 4", "0 <= i < 4"])

    assert verdict.query.smallest({"m": 65, "o": 16, "i": 1}) == {"m": 1, "o": 0, "i": 1}


def test_nesting_past_the_limit_is_refused_and_depth_alone_is_not():
    deep = long = iv.parse("x")
    for step in range(2000):
        deep, long = (deep + step) // 2, long + step

    assert iv.prove(long >= 0, "x >= 0").status == "proved"
    with pytest.raises(iv.InputError, match="64 deep"):
        iv.prove(deep >= 0, "x >= 0")


@pytest.mark.parametrize(
    ("claim", "assume"),
    [
        ("(min(i // (n % 512), 2) if n % 512 > 0 else 9) < 9", ["n > 0", "i >= 0"]),
        ("(max(7 // (n - 977), 1) if n != 977 else 0) >= 1", []),
        ("(min(1 << (n - 977), 2) if n >= 977 else 5) <= 2", ["n >= 976"]),
        ("n == 977 or min(i // (n - 977), 2) <= 2 and n != 976", ["n >= 976"]),
    ],
)
def test_a_case_split_keeps_the_points_where_its_condition_is_undefined(claim, assume):
    verdict = iv.prove(claim, assume)

    assert verdict.status == "refuted" and verdict_is_sound(verdict, claim, assume, [])


def test_overflow_is_found_beside_a_guarded_division_and_not_in_a_dead_branch():
    guarded = "(min(i // (n % 512), 3) if n % 512 > 0 else 4) * 600000000"

    assert prove_fits(guarded, "int32", ["0 <= i < n < 9999"]).counterexample["n"] % 512 == 0
    assert prove_fits("n * n if False else 1", "int32", ["0 < n < 2**31"]).status == "proved"
