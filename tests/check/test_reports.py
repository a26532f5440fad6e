"""A report is true only if proved, refutes only what happens, and each line holds on its own."""

from dataclasses import replace

import numpy as np
import pytest
from planting import line, planted, refuted, with_read_hints, without_hints
from schedules import inlined_broadcast, row_sums, tile_transpose, tiles_in_a_loop

import idxverify as iv
from idxverify import check_program
from idxverify.api import variants_of
from idxverify.expr import ZERO, conjunction, const, evaluate, var
from idxverify.ir import Allocate, Barrier, Constant, For, If, Store, stores_in
from idxverify.ir.hints import Hints
from idxverify.simulator.running import SimulationError, run


def program_of(target):
    return variants_of(target).first.program


X = iv.tensor("x", ["m", "n"], "float32")
NEGATED = program_of(iv.Fusion([X], [-X]))
TILE = program_of(tile_transpose()[0])
PROGRAMS = {
    "pointwise": NEGATED,
    "tile": TILE,
    "tiles in a loop": program_of(tiles_in_a_loop()),
    "registers": program_of(inlined_broadcast()),
    "reduction": program_of(row_sums()),
}


def to_shared(bug):
    return lambda store: bug(store) if store.buffer.memory == "shared" else store


def halved(store):
    return replace(store, index=(store.index[0] // 2,))


def test_a_report_is_true_only_if_it_is_proved():
    unhinted = replace(NEGATED, hints=Hints())
    reports = map(check_program, [NEGATED, unhinted, planted(NEGATED, Store, halved)])

    assert [(r.status, bool(r)) for r in reports] == [
        ("proved", True),
        ("unknown", False),
        ("refuted", False),
    ]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_correct_kernel_is_proved_without_hints(name):
    assert check_program(without_hints(PROGRAMS[name])).status == "proved"


def test_a_correct_kernel_with_a_wrong_hint_is_unknown():
    def lie(hint):
        return replace(hint, writer=dict.fromkeys(hint.writer, ZERO))

    verdict = line(with_read_hints(TILE, lie), "finds its element")

    assert verdict.status == "unknown" and "by the hints" in str(verdict)
    with pytest.raises(iv.InputError, match="No solver query"):
        verdict.to_smtlib()


def test_a_barrier_under_a_condition_that_every_thread_meets_is_reached_by_all():
    guarded = planted(TILE, Barrier, lambda barrier: If(var("threadIdx.x") < 32, (barrier,)))

    assert line(guarded, "reach each barrier").status == "proved"
    assert not refuted(guarded)


def test_a_fault_at_sizes_that_the_variant_never_gets_refutes_nothing():
    no_tail = planted(NEGATED, If, lambda x: replace(x, otherwise=()))
    whole_vectors = conjunction([var("m") == 4, var("n") == 8, NEGATED.condition])

    assert check_program(no_tail).status == "refuted"
    assert not refuted(replace(no_tail, condition=whole_vectors))


@pytest.mark.parametrize("hinted", [True, False])
@pytest.mark.parametrize(
    ("kind", "bug"), [(Store, halved), (If, lambda x: replace(x, otherwise=()))]
)
def test_a_refutation_gives_sizes_at_which_the_simulator_fails(kind, bug, hinted):
    program = planted(NEGATED if hinted else without_hints(NEGATED), kind, bug)

    point = check_program(program).faults[0].counterexample

    sizes = {name: point[name] for name in "mn"}
    with pytest.raises(SimulationError):
        run(program, [np.ones(list(sizes.values()), "f4")], sizes)


def test_two_threads_that_write_one_slot_refute_the_race_line():
    program = planted(TILE, Store, to_shared(halved))
    [store] = (s for s in stores_in(program.body) if s.buffer.memory == "shared")

    verdict = line(program, "no race")

    assert verdict.status == "refuted"
    assert verdict.counterexample == {"threadIdx.x": 1, "threadIdx.y": 0}
    assert evaluate(store.index[0], verdict.counterexample) == 0
    assert "is also written at" in verdict.details[0]


def test_shared_memory_that_every_thread_fills_races():
    zero = Constant(np.float32(0), np.dtype("float32"))

    assert line(planted(TILE, Allocate, lambda x: replace(x, fill=zero)), "no race").status == (
        "refuted"
    )


def test_a_hint_that_claims_a_threads_own_slot_does_not_excuse_a_barrier():
    def claim_own(hint):
        return replace(hint, writer={name: var(name) for name in hint.writer})

    program = with_read_hints(planted(TILE, Barrier, lambda _: None), claim_own)

    assert line(program, "no race").status == "refuted"


def test_a_read_that_races_is_not_said_to_find_its_element():
    assert line(planted(TILE, Barrier, lambda _: None), "finds its element").status == "refuted"


def test_no_line_is_proved_of_loops_that_form_no_launch():
    def doubled(loop):
        if loop.binding != "threadIdx.x":
            return loop
        return For("again", const(2), (loop,), "threadIdx.x")

    report = check_program(planted(TILE, For, doubled))

    assert [verdict.status for verdict in report.obligations] == ["unknown"]
