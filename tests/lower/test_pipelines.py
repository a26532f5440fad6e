import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from host import run_on_host
from pipelines import cases, matmul, row_after_row, small_integers, transposes
from planting import planted

import cuda_backend
import idxverify as iv
from idxverify.api import variants_of
from idxverify.check import pipelines
from idxverify.check.survey import Survey
from idxverify.expr import TRUE, const, var
from idxverify.ir import Barrier, For
from idxverify.ir.nodes import Fetch, Wait
from idxverify.prover import DEFAULT_BUDGET
from idxverify.simulator.threads import ThreadRun

TURNS = (1, 2, 3, 4, 9)


@cache
def program_of(make):
    return variants_of(make()).first.program


def with_pipeline(make, change):
    def edit(loop):
        return replace(loop, pipeline=change(loop.pipeline, loop)) if loop.pipeline else loop

    return planted(program_of(make), For, edit)


@pytest.mark.parametrize("name", cases(1))
def test_it_gives_what_numpy_gives_with_fewer_turns_than_stages_and_with_more(name):
    schedule = cases(1)[name][0]()
    for turns in TURNS:
        _, arrays, expected = cases(turns)[name]
        np.testing.assert_array_equal(iv.simulate(schedule, *arrays), expected)
        np.testing.assert_array_equal(run_on_host(schedule, *arrays), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", cases(1))
def test_on_a_gpu_it_gives_what_numpy_gives(name):
    kernel = cuda_backend.compile(cases(1)[name][0]())
    for turns in (*TURNS, 300):
        _, arrays, expected = cases(turns)[name]
        np.testing.assert_array_equal(kernel(*arrays), expected)


@pytest.mark.gpu
def test_on_a_gpu_three_stages_multiply_matrices_with_several_warps():
    kernel = cuda_backend.compile(matmul(3, tile=16))
    for k in (1, 17, 33, 48, 1000):
        a, b = small_integers((70, k)), small_integers((k, 130))
        np.testing.assert_array_equal(kernel(a, b), a @ b)


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_its_report_is_proved_and_its_copies_are_asynchronous(arch):
    kernel = cuda_backend.compile(matmul(), arch=arch)

    assert kernel.report and "read before it arrives" in str(kernel.report)
    assert kernel.source.count("copy_async(&") == 2 and kernel.cubin


def without(kind, part):
    def change(pipeline, _):
        steps = tuple(step for step in getattr(pipeline, part) if not isinstance(step, kind))
        return replace(pipeline, **{part: steps})

    return change


def unguarded(part):
    def change(pipeline, _):
        steps = getattr(pipeline, part)
        bare = (replace(x, guard=TRUE) if isinstance(x, Fetch) else x for x in steps)
        return replace(pipeline, **{part: tuple(bare)})

    return change


def a_stage_too_few(pipeline, _):
    return replace(pipeline, stages=pipeline.stages - 1)


def whole_tiles():
    """Otherwise each copy has a test of its own on k, which makes a fetch too many harmless."""
    return matmul(assume="k % 4 == 0")


BUGS = {
    "a wait removed": (matmul, without(Wait, "each_turn"), "read before it arrives"),
    "a wait for too little": (
        transposes,
        lambda x, _: replace(x, each_turn=(Wait(2), *x.each_turn[1:])),
        "read before it arrives",
    ),
    "a barrier removed": (matmul, without(Barrier, "each_turn"), "read before it arrives"),
    "a stage too few": (matmul, a_stage_too_few, "overwritten before it is read"),
    "a stage too few, with no other reader": (row_after_row, a_stage_too_few, "overwritten"),
    "an unguarded prologue": (whole_tiles, unguarded("prologue"), "and for no other"),
    "an unguarded epilogue": (transposes, unguarded("each_turn"), "and for no other"),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_refuted(name):
    make, bug, words = BUGS[name]

    report = iv.check_program(with_pipeline(make, bug))

    assert any(words in x.statement and x.status == "refuted" for x in report.obligations)
    assert not any("in bounds" in x.statement for x in report.obligations)


def test_a_loop_that_runs_again_needs_its_first_barrier():
    report = iv.check_program(with_pipeline(row_after_row, without(Barrier, "prologue")))

    assert "before its first fetch" in str(report) and not report


def test_what_runs_ahead_may_not_take_in_a_read_of_its_buffer():
    program = with_pipeline(transposes, lambda x, loop: replace(x, length=len(loop.body)))

    proofs = pipelines.obligations(Survey(program, DEFAULT_BUDGET))

    assert not any(each.is_proved for each in proofs)


def test_any_pipeline_is_proved_just_if_no_run_shows_a_fault():
    outcomes = set()
    for stages, ahead, pending in itertools.product((1, 2, 3), (0, 1, 2), (0, 1, 2)):
        for order in itertools.permutations(range(3)):

            def rebuilt(pipeline, loop, setting=(stages, ahead, pending, order)):
                stages, ahead, pending, order = setting
                *early, later = (
                    Fetch(turn, turn < loop.extent)
                    for turn in (*map(const, range(ahead)), var(loop.name) + ahead)
                )
                each_turn = tuple([Wait(pending), Barrier(), later][k] for k in order)
                return replace(pipeline, stages=stages, prologue=tuple(early), each_turn=each_turn)

            program = with_pipeline(transposes, rebuilt)
            proofs = pipelines.obligations(Survey(program, DEFAULT_BUDGET))
            is_proved = all(each.is_proved for each in proofs)
            is_faulty = any(ThreadRun(program, {"b": 1, "n": n}).seen for n in (1, 5))
            assert is_proved != is_faulty, (stages, ahead, pending, order)
            outcomes.add(is_proved)
    assert outcomes == {True, False}


X = iv.tensor("x", ["n", 8], "float32")
Y = (NEGATED := -X) + 1
PLAIN = iv.Schedule(iv.Fusion([X], [Y]), "n <= 4")
MISTAKES = {
    "from 2 to 16, not 1": lambda: PLAIN.circular_buffer(X, 1),
    "not 2.5": lambda: PLAIN.circular_buffer(X, 2.5),
    "is an output": lambda: PLAIN.circular_buffer(Y),
    "not in registers": lambda: PLAIN.circular_buffer(X).store(X, "registers"),
    "needs a serial loop": lambda: PLAIN.circular_buffer(X),
    "straight from global": lambda: (
        PLAIN.store(X, "shared").inline(NEGATED, 1).inline(X, 1).circular_buffer(NEGATED)
    ),
    "Give them the same": lambda: (s := matmul()).circular_buffer(s.fusion.inputs[0], 2),
    "past 49152": lambda: matmul(8, tile=32),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(iv.ScheduleError, match=message):
        variants_of(MISTAKES[message]())
