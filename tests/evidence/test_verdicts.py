import json
import random

import pytest
import z3
from oracles import python_value, random_expression

import idxverify as iv
from idxverify.evidence.query import Query
from idxverify.evidence.search import Search
from idxverify.evidence.shrink import shrink
from idxverify.evidence.smtlib import script


def z3_answer(text):
    solver = z3.SimpleSolver(ctx=z3.Context())
    solver.set(rlimit=300_000)
    solver.from_string(text)
    return str(solver.check())


def verdict_with(status):
    claim = {"proved": "n + 1 > n", "refuted": "n < 3", "unknown": "n*n*n + m*m*m != k*k*k"}[status]
    return iv.prove(claim, ["n >= 1", "m >= 1", "k >= 1"], budget=0)


@pytest.mark.parametrize("status", ["proved", "refuted", "unknown"])
def test_no_verdict_passes_for_a_boolean(status):
    with pytest.raises(TypeError, match="status"):
        bool(verdict_with(status))


@pytest.mark.parametrize("status", ["proved", "refuted", "unknown"])
def test_a_verdict_shows_its_status_and_assumptions_as_text_and_as_json(status):
    verdict = verdict_with(status)
    data = json.loads(json.dumps(verdict.to_dict()))

    assert verdict.status == data["status"] == status
    assert (data["counterexample"] is not None) == (status == "refuted")
    assert data["assumptions"] == ["n >= 1", "m >= 1", "k >= 1"]
    assert str(verdict).startswith(status.upper())
    assert "assuming n >= 1; m >= 1; k >= 1" in str(verdict)


def test_an_exported_query_is_unsatisfiable_only_if_the_claim_holds():
    assert z3_answer(iv.prove("a % 4 < 4").to_smtlib()) == "unsat"
    assert z3_answer(iv.prove("a % 4 < 3").to_smtlib()) == "sat"


def test_the_solver_encoding_never_rules_out_the_true_value():
    rng = random.Random(0)
    for _ in range(80):
        text = random_expression(rng, 2)
        point = {name: rng.randint(-9, 9) for name in "abc"}
        if (value := python_value(text, point)) is not None:
            facts = [f"{text} == {value}", *(f"{name} == {k}" for name, k in point.items())]

            assert z3_answer(script([iv.parse(fact) for fact in facts])) != "unsat", facts


@pytest.mark.parametrize(
    "form", ["a // b", "a % b", "ceildiv(a, b)", "truncdiv(a, b)", "truncmod(a, b)"]
)
def test_the_solver_encoding_pins_each_division_for_all_signs(form):
    # SMT-LIB's own division is Euclidean, which is none of these.
    cases = [{"a": a, "b": b} for a in (-7, 7) for b in (-2, 2)]
    wrong = " or ".join(
        f"a == {p['a']} and b == {p['b']} and {form} != {python_value(form, p)}" for p in cases
    )

    assert z3_answer(script([iv.parse(wrong)])) == "unsat"


def test_replay_rejects_a_point_that_is_no_counterexample():
    query = Query(iv.parse("n < 10"), (iv.parse("n % 2 == 0"),))

    assert query.smallest({"n": 4}) is None  # the claim holds
    assert query.smallest({"n": 11}) is None  # the assumption does not
    assert query.smallest({"n": 10}) == {"n": 10}


def test_shrinking_reaches_the_boundary_and_zeroes_what_is_irrelevant():
    assert shrink({"n": 10**9, "k": -77}, lambda point: point["n"] > 100) == {"n": 101, "k": 0}


def test_search_returns_only_points_that_meet_the_conditions():
    text = "0 <= i < n and n % 8 == 0 and i > 1000"

    points = list(Search([iv.parse(text)]).points(100))

    assert points
    assert all(python_value(text, point) for point in points)
    assert Search([iv.parse("i < n and n < i")]).find(50) is None
