import dataclasses

import proofs.__main__
from idxverify.domain import transforms as lemmas
from proofs import check, theorems
from proofs.theorem import theorem


def test_a_false_theorem_fails_with_its_counterexample():
    assert "is false at" in check(
        theorem("t", "x // a // b == x // (a*b)", ["a > 0", "b != 0"]), ()
    )


def test_hypotheses_that_cannot_hold_fail():
    assert "hypotheses" in check(theorem("t", "x == 1", ["x > 0", "x < 0"]), ())


def test_a_false_step_fails_though_the_claim_is_true():
    assert "x > 5 is false" in check(theorem("t", "x > 0", ["x > 1"], by=["x > 5"]), ())


def test_only_a_proved_theorem_can_be_cited():
    false = theorem("false", "x > 0")
    assert "not proved before it" in check(theorem("t", "y > 0", by=[false.at(x="y")]), ())


def test_a_planted_slip_in_a_transforms_lemma_fails_its_theorem(monkeypatch):
    monkeypatch.setattr(lemmas, "whole_margin", lambda o, i, width, holes: o * width + i)
    split = [t for t in theorems() if t.name.startswith("split-upper-margin")]
    assert any("is false at" in check(t, {"a-splits-holes"}) for t in split)


def test_the_command_fails_when_a_theorem_does(monkeypatch, capsys):
    first = theorems()[0]
    broken = dataclasses.replace(first, name="broken", given=first.given[1:])
    monkeypatch.setattr(proofs.__main__, "theorems", lambda: [first, broken])
    assert proofs.__main__.main([]) == 1
    assert "1 of 2 theorems proved" in capsys.readouterr().out
