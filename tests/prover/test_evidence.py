"""Exported queries, second opinions, division lemmas, and answers that repeat."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import z3

import cuda_backend
import idxverify as iv

CLAIMS = [
    ("x % (n*m) == x % m + x // m % n * m", ["n > 0", "m > 0"]),
    ("((x - y) % n == 0) == (x % n == y % n)", ["n != 0"]),
    ("(x + y) // n == x // n", ["n > 0", "0 <= y < gcd(x, n)"]),
    ("gcd(x * y, z * y) == gcd(x, z) * abs(y)", []),
    ("x // a // b == x // (a*b)", ["a != 0", "b != 0"]),
    ("x % 65536 == x", ["x >= 0"]),
    ("x % 7 != 3 or x % 11 != 5 or x % 13 != 9 or x % 17 != 2", []),
    ("x*x*x + y*y*y != z*z*z", ["x > 0", "y > 0"]),
]


def answer(case):
    return iv.prove(*case, budget=400_000).to_dict()


def z3_says(verdict):
    solver = z3.Solver(ctx=z3.Context())
    solver.from_string(verdict.to_smtlib())
    return str(solver.check())


def test_claims_with_a_size_in_the_divisor_are_decided():
    assert [answer(case)["status"] for case in CLAIMS] == ["proved"] * 4 + ["refuted"] * 3 + [
        "unknown"
    ]


def test_an_answer_does_not_depend_on_what_ran_before_or_beside_it():
    alone = {case[0]: answer(case) for case in CLAIMS}
    shuffled = random.Random(0).sample(CLAIMS * 2, 2 * len(CLAIMS))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, shuffled)) == [alone[claim] for claim, _ in shuffled]


def test_each_bound_of_a_plan_exports_its_query_and_z3_agrees():
    plan = iv.plan_predicates(iv.Domain(["n"]).split(0, 8).split(1, 3))
    assert {z3_says(plan.verdict(bound)) for bound in plan.dropped} == {"unsat"}
    assert {z3_says(plan.verdict(bound)) for bound in plan.kept} == {"sat"}
    assert iv.second_opinion(plan.verdict("iS0 lower")).status == "proved"
    assert z3_says(plan.coverage) == "unsat"


def test_z3_alone_confirms_a_kernels_obligations():
    x = iv.tensor("x", ["n"], "float32")
    report = cuda_backend.compile(iv.Fusion([x], [iv.pad(x, 1)]), arch="sm_90").report
    assert {iv.second_opinion(verdict).status for verdict in report.obligations} == {"proved"}


def test_a_second_opinion_refutes_on_its_own():
    opinion = iv.second_opinion(iv.prove("x % 4 < 3"))
    assert (opinion.status, opinion.method) == ("refuted", "Z3 alone")


@pytest.mark.parametrize("budget", [-1, "many", 2**40])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(iv.InputError, match="budget"):
        iv.prove("x == x", budget=budget)
