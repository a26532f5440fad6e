"""Each test plants one bug in a lowered program, which the checker must find."""

from dataclasses import replace

import numpy as np
import pytest
from planting import line, planted, refuted, without_hints

import idxverify as iv
from idxverify import check_program
from idxverify.api import variants_of
from idxverify.expr import TRUE, Op, apply, conjunction, conjuncts
from idxverify.ir import For, If, Load, Store, loads_in
from idxverify.ir.hints import Element
from idxverify.simulator.running import SimulationError, run

X = iv.tensor("x", ["m", "n"], "float32")
PADDED = variants_of(iv.Fusion([X], [iv.pad(X, 1)])).first.program
PADDED_WITHOUT_A_TAIL = next(iter(variants_of(iv.Fusion([X], [iv.pad(X, 1)])))).program
NEGATED = variants_of(iv.Fusion([X], [-X])).first.program


def in_tail(bug):
    return lambda loop: bug(loop) if loop.binding == "serial" else loop


def shifted(access, by):
    return replace(access, index=(access.index[0] + by,))


BUGS = {
    "a load's guard loses a bound": (
        PADDED,
        Load,
        lambda x: replace(x, guard=conjunction(conjuncts(x.guard)[1:])),
        "x is in bounds",
    ),
    "a load is off by one": (PADDED, Load, lambda x: shifted(x, 1), "x is in bounds"),
    "the tail has no guard": (
        NEGATED,
        For,
        in_tail(lambda x: replace(x, body=x.body[0].then)),
        "out0 is in bounds",
    ),
    "there is no tail": (NEGATED, If, lambda x: replace(x, otherwise=()), "exactly once"),
    "the tail runs as well": (
        NEGATED,
        If,
        lambda x: If(TRUE, (replace(x, otherwise=()), *x.otherwise)),
        "exactly once",
    ),
    "a block is missing": (
        NEGATED,
        For,
        lambda x: replace(x, extent=x.extent - 1) if "block" in x.binding else x,
        "exactly once",
    ),
    "two stores share an element": (
        NEGATED,
        Store,
        lambda x: replace(x, index=(x.index[0] // 2,)),
        "exactly once",
    ),
    "a gather is called wide": (
        PADDED_WITHOUT_A_TAIL,
        Load,
        lambda x: replace(x, guard=TRUE, wide=True, picks=None),
        "contiguous and aligned",
    ),
    "a dividend can be negative": (
        NEGATED,
        Load,
        lambda x: shifted(x, 0 * apply(Op.UDIV, x.index[0] - 1, 3)),
        "operands",
    ),
    "a divisor can be zero": (
        NEGATED,
        Load,
        lambda x: shifted(x, 0 * (1 // x.index[0])),
        "operands",
    ),
    "a term overflows and cancels": (
        NEGATED,
        Load,
        lambda x: replace(x, index=(x.index[0] * 4096 - x.index[0] * 4095,)),
        "fits int32",
    ),
}


@pytest.mark.parametrize("program", [PADDED, NEGATED])
def test_the_programs_are_proved_as_lowered(program):
    assert check_program(program).status == "proved"


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_refuted(bug):
    *plant, obligation = BUGS[bug]
    assert any(obligation in verdict.statement for verdict in refuted(planted(*plant)))


def test_an_unbound_variable_stops_every_proof():
    report = check_program(planted(NEGATED, Load, lambda x: shifted(x, 0 * iv.parse("k"))))

    [verdict] = report.obligations
    assert verdict.status == "unknown" and "valid launch" in verdict.statement


def test_32_bits_without_their_condition_are_refuted_with_a_large_shape():
    [verdict] = refuted(replace(NEGATED, condition=conjunction(conjuncts(NEGATED.condition)[:-1])))
    assert "fits int32" in verdict.statement
    assert verdict.counterexample["m"] * verdict.counterexample["n"] > 2**30


def test_a_wide_load_without_its_alignment_check_is_refuted():
    kept = [part for part in conjuncts(NEGATED.condition) if "address" not in str(part)]
    [verdict] = refuted(replace(NEGATED, condition=conjunction(kept)))
    assert "layout" in verdict.statement


def test_a_false_hint_proves_nothing():
    program = planted(NEGATED, Load, lambda x: shifted(x, 1))
    for load in loads_in(program.body):
        program.hints.trails[load] = (Element(load.index, (iv.parse("m*n"),)),)

    assert any("x is in bounds" in v.statement for v in refuted(program))


def test_without_hints_the_right_element_is_unknown():
    program = replace(without_hints(NEGATED), specification=NEGATED.specification)

    assert line(program, "as the fusion defines it").status == "unknown"


@pytest.mark.parametrize(
    "bug", ["a load is off by one", "there is no tail", "the tail runs as well"]
)
def test_the_simulator_also_catches_a_planted_bug(bug):
    with pytest.raises(SimulationError):
        run(planted(*BUGS[bug][:3]), [np.ones((3, 3), "f4")], {"m": 3, "n": 3})


def test_a_loop_of_one_trip_does_not_take_a_threads_digit():
    variants = (x.program for x in variants_of(iv.Fusion([X], [iv.permute_dims(X)])))
    narrow_tiles = next(x for x in variants if "m >= 28" in str(x.condition))

    assert check_program(without_hints(narrow_tiles)).status == "proved"
