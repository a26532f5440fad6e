import dataclasses
import re
from collections import Counter
from pathlib import Path

import cvc5

import proofs.__main__
import proofs.rules
from idxverify.domain import transforms as lemmas
from idxverify.evidence.smtlib import script
from idxverify.prover.lemmas import LEMMAS
from idxverify.simplifier.rules import RULES, rule
from proofs import check, theorems
from proofs.theorem import theorem

ROOT = Path(__file__).parents[2]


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


def test_a_planted_false_rule_fails_the_command(monkeypatch, capsys):
    planted = rule("nest-any-quotients", "x // a // b", "x // (a*b)", when="a > 0")
    monkeypatch.setattr(proofs.rules, "RULES", (planted,))
    monkeypatch.setattr(proofs.__main__, "theorems", lambda: list(proofs.rules.theorems())[:1])
    assert proofs.__main__.main([]) == 1
    assert "FAILED nest-any-quotients" in capsys.readouterr().out


def without_theorem(names):
    return set(names) - {t.name for t in theorems()}


def test_every_rule_and_lemma_has_its_own_theorem():
    names = [t.name for t in theorems()]
    assert len(set(names)) == len(names)
    assert not without_theorem(item.name for item in (*RULES, *LEMMAS))
    assert without_theorem(["a-rule-that-nobody-proved"])


def test_every_theorem_that_the_code_cites_exists():
    sources = [*ROOT.glob("idxverify/**/*.py"), *ROOT.glob("cuda_backend/*.py")]
    text = " ".join(path.read_text("utf-8") for path in sources)
    cited = re.findall(r"\btheorem\s+([a-z]+(?:-[a-z]+)+|unnest)", text)
    assert len(cited) > 20
    assert not without_theorem(cited)


def cvc5_says(text):
    terms = cvc5.TermManager()
    solver, symbols = cvc5.Solver(terms), cvc5.SymbolManager(terms)
    solver.setOption("rlimit-per", "30000")
    parser = cvc5.InputParser(solver, symbols)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, text, "query")
    answer = ""
    while not (command := parser.nextCommand()).isNull():
        answer = command.invoke(solver, symbols)
    return answer.split()[0]


def test_cvc5_finds_no_theorem_false():
    answers = Counter(cvc5_says(script(q.failure)) for t in theorems() for q in t.queries())
    assert answers.keys() <= {"unsat", "unknown"}
    assert answers["unsat"] > answers["unknown"]


def test_cvc5_finds_a_planted_false_theorem():
    [query] = theorem("false", "x // 2 * 2 == x").queries()
    assert cvc5_says(script(query.failure)) == "sat"


def test_the_theorems_export_as_smtlib(monkeypatch, tmp_path):
    first = theorems()[0]
    monkeypatch.setattr(proofs.__main__, "theorems", lambda: [first])
    assert proofs.__main__.main(["--smtlib", str(tmp_path)]) == 0
    assert (tmp_path / f"{first.name}.0.smt2").read_text().endswith("(check-sat)\n")
