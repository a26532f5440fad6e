import json

import pytest
import z3

import idxverify as iv
from idxverify.arith import division
from idxverify.arith.polynomial import Poly
from idxverify.auditor import check_proof
from idxverify.auditor.encoding import SIGNS_OF_A_PRODUCT
from idxverify.cli import main
from idxverify.evidence.proof import Case, Lemma, Proof, Reading, Rewrite
from idxverify.evidence.query import Query

FLATTENED = "((i*n + j)*m + k) // (n*m) * (n*m) + ((i*n + j)*m + k) // m % n * m + k"
RANGES = ["0 <= j < n", "0 <= k < m"]


def test_a_proof_too_hard_for_z3_in_one_piece_is_confirmed():
    verdict = iv.prove(f"{FLATTENED} == (i*n + j)*m + k", RANGES)

    assert iv.second_opinion(verdict, budget=100_000).status == "unknown"
    assert iv.audit(verdict, budget=100_000).status == "proved"


@pytest.mark.parametrize(
    "verdict",
    [
        iv.prove_fits("(n + 127) // 128", "int32", ["0 < n < 2**30"]),
        iv.IterMap(["i // 4", "i % 4"], {"i": "4*n"}).bijective(["n", 4]),
        iv.prove("(x ^ 5) ^ 5 == x"),
    ],
)
def test_verdicts_of_several_queries_and_those_of_z3_are_audited_too(verdict):
    assert iv.audit(verdict).method.startswith("Z3 alone")


def test_a_false_step_is_named_with_a_point_where_it_fails(monkeypatch):
    monkeypatch.setattr(
        division, "_cancel", lambda x, d: (x, Poly.of(1)) if d != Poly.of(1) else None
    )
    verdict = iv.prove("x // 1000003 == x or x == 0", ["x >= 0"])

    audited = iv.audit(verdict)

    assert (verdict.status, audited.status) == ("proved", "refuted")
    assert "of the proof: x // 1000003 == x" in audited.statement
    assert audited.counterexample == {"x": 1}


def test_what_is_not_proved_comes_back_and_what_has_no_steps_is_refused():
    refuted = iv.prove("x > 0")

    assert iv.audit(refuted) is refuted
    with pytest.raises(iv.InputError, match="no steps"):
        iv.audit(iv.Verdict("proved", "it holds", "trying every point"))


def test_a_budget_too_small_leaves_the_audit_unknown():
    assert iv.audit(iv.prove("(i*n + j) // n == i", "0 <= j < n"), budget=1).status == "unknown"


X, POSITIVE = iv.parse("x"), iv.parse("x > 0")


@pytest.mark.parametrize(
    "steps",
    [
        (),
        (Lemma(POSITIVE), Reading(POSITIVE)),
        (Rewrite(X, iv.parse("1")), Reading(POSITIVE)),
        (Case((POSITIVE,), (), POSITIVE),),
        (Case((POSITIVE,), (Reading(POSITIVE),), POSITIVE), Lemma(POSITIVE), Reading(POSITIVE)),
    ],
)
def test_no_forged_proof_of_a_false_claim_passes(steps):
    finding = check_proof(Query(POSITIVE, ()), Proof(steps), z3.Context(), 100_000)

    assert not finding.confirmed and finding.point == {"x": 0}


def test_a_comparison_and_its_opposite_share_a_letter_with_no_other():
    query = iv.prove("c < d", ["a >= b or (a < b or c < d)", "a < b"]).query

    assert not check_proof(query, Proof(), z3.Context(), 100_000).confirmed


def test_what_the_auditor_assumes_of_products_is_a_theorem():
    solver = z3.Solver()
    denial = "(declare-const x Int) (declare-const y Int) (assert (not (signs x y)))"
    solver.from_string(SIGNS_OF_A_PRODUCT + denial)

    assert solver.check() == z3.unsat


def test_the_command_audits(capsys):
    assert main(["prove", "i % n < n", "--assume", "n > 0", "--audit", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["method"].startswith("Z3 alone, which checked")
