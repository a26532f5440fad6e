"""The audited differential test, and faults that it must find without being told where."""

import inspect
import sys
import textwrap

import pytest
from differential import SOUND, trial

import idxverify as iv
from idxverify.arith import bitwise, bounding, deduce, division, elimination, facts, interval, scope
from idxverify.expr import clamps
from idxverify.prover import prove

SEEDS = range(3000)

# The function, a piece of its source, and what takes that piece's place.
FAULTS = {
    "a case is taken to be defined": (
        scope.Scope._guards,
        " if condition in self._evaluated else []",
        "",
    ),
    "multiples leave a quotient whose divisor may be zero": (
        division._floor_quotient,
        "if not positive and not facts.nonzero(d):",
        "if False:",
    ),
    "a small dividend truncates to zero whatever its sign": (
        division._truncated_quotient,
        " and facts.nonnegative(d - 1 + x)",
        "",
    ),
    "a truncated remainder is never negative": (
        facts.Facts.definition,
        "remainder if atom.op is Op.DIV else remainder + d - 1",
        "remainder",
    ),
    "a fact is multiplied by a factor of any sign": (
        elimination.Elimination._stronger_goals,
        "if facts.nonnegative(times):",
        "if not times.is_constant or times.constant >= 0:",
    ),
    "a select's second branch gets too strong a condition": (
        elimination.Elimination._for_either_operand,
        "-m - 1",
        "-m - 2",
    ),
    "the range of a quotient uses the wrong end of the divisor": (
        interval.Interval.__floordiv__,
        "divisor.high if self.low >= 0 else divisor.low",
        "divisor.high",
    ),
    "a negative number shares no bits with a mask": (
        bitwise._bits_in_both,
        "low >= 0 and ",
        "",
    ),
    "a case split forgets its second case": (
        deduce._Deduction._split,
        "(fork, negate(fork))",
        "(fork,)",
    ),
    "a digit stays two below its radix": (
        bounding.DigitFacts.definition,
        "atom.args[1] - 1 - value",
        "atom.args[1] - 2 - value",
    ),
    "a guess at a dividend's end goes unchecked": (
        bounding.DigitFacts._of_quotient,
        "floor_quotient(self, end, d)",
        "floor_quotient(self, end - sign, d)",
    ),
    "a clamp's two tests need not be opposites": (
        clamps.as_clamp,
        "keeps_b is not OPPOSITE[keeps_a]",
        "keeps_b is None",
    ),
    "the claim is not asked to be defined": (
        prove.decide,
        "query.goal, query.failure",
        "query.claim, query.failure",
    ),
}


def plant(monkeypatch, function, old, new):
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, "the source has changed: plant this fault anew"
    names = dict(vars(sys.modules[function.__module__]))
    # Within a class, so that a method which calls super() keeps its cell for that.
    faulty = textwrap.indent(source.replace(old, new), "    ")
    exec(f"from __future__ import annotations\nclass Planted:\n{faulty}", names)
    monkeypatch.setattr(function, "__code__", getattr(names["Planted"], function.__name__).__code__)


def first_fault(**options):
    outcomes = (trial(seed, **options) for seed in SEEDS)
    return next((outcome for outcome in outcomes if outcome not in SOUND), None)


def test_random_claims_get_sound_verdicts_and_pass_the_audit():
    assert first_fault() is None


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_planted_in_the_prover_is_found(fault, monkeypatch):
    plant(monkeypatch, *FAULTS[fault])

    assert first_fault() is not None


def test_a_fault_planted_in_the_simplifier_is_found():
    def truncating_simplify(text, assume):
        return str(iv.simplify(text, assume)).replace("ceildiv", "truncdiv")

    assert first_fault(simplify=truncating_simplify).startswith("changed value")
