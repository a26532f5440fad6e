from dataclasses import replace

import numpy as np
import pytest
from host import run_on_host, run_program
from planting import line, planted, refuted
from random_fusions import trial
from schedules import (
    CASES,
    assert_close,
    inlined_broadcast,
    row_sums,
    tile_transpose,
    tiles_in_a_loop,
)
from workloads import random_array

import cuda_backend
import idxverify as iv
from idxverify.api import variants_of
from idxverify.expr import TRUE, var
from idxverify.ir import Allocate, Barrier, Combine, Constant, For, If, Load, Store, statements
from idxverify.simulator.running import SimulationError, run


def program_of(schedule):
    return variants_of(schedule).first.program


@pytest.mark.parametrize("name", CASES)
def test_the_simulator_and_the_emitted_text_give_what_numpy_gives(name):
    schedule, arrays, expected = CASES[name]

    assert_close(iv.simulate(schedule, *arrays), expected)
    assert_close(run_on_host(schedule, *arrays), expected)
    assert cuda_backend.compile(schedule, arch="sm_90").cubin


@pytest.mark.parametrize("first", [0, 40])
def test_a_random_schedule_is_refused_or_right_and_most_are_inlined(first):
    outcomes = [trial(seed)[0] for seed in range(first, first + 40)]

    assert set(outcomes) <= {"inlined", "accepted", "refused"} and outcomes.count("inlined") >= 16


def on_chip(bug):
    return lambda load: bug(load) if load.buffer.memory != "global" else load


def without_last_barrier(loop):
    return replace(loop, body=loop.body[:-1]) if isinstance(loop.body[-1], Barrier) else loop


BUGS = {
    "no barrier": (tile_transpose("xor")[0], Barrier, lambda _: None, "no race on"),
    "no barrier before reuse": (tiles_in_a_loop(), For, without_last_barrier, "no race on"),
    "a divergent barrier": (
        tiles_in_a_loop(),
        Barrier,
        lambda barrier: If(var("threadIdx.x") < 4, (barrier,)),
        "reach each barrier",
    ),
    "a read of the next slot": (
        inlined_broadcast(),
        Load,
        on_chip(lambda load: replace(load, index=((load.index[0] + 1) % 2,))),
        "finds its element",
    ),
    "a slot left unwritten": (
        inlined_broadcast(),
        Store,
        lambda x: If(x.index[0] == 0, (x,)) if x.buffer.memory == "registers" else x,
        "finds its element",
    ),
    "a fast path taken too often": (
        inlined_broadcast("unswitch"),
        If,
        lambda x: replace(x, condition=TRUE) if x.otherwise else x,
        "is in bounds",
    ),
}


# Only a hint says what a reduction should count, so these refute just the result.
MISCOUNTS = {
    "holes counted": (row_sums(), If, lambda x: replace(x, condition=TRUE)),
    "each element added twice": (
        row_sums(),
        Store,
        lambda x: If(TRUE, (x, replace(x))) if x.accumulate else x,
    ),
    "threads not combined": (row_sums(), Combine, lambda _: None),
    "rows combined too": (
        row_sums(),
        Combine,
        lambda x: replace(x, axes=("threadIdx.x", "threadIdx.y")),
    ),
    "a maximum that starts at 0": (
        row_sums(function=iv.max),
        Allocate,
        lambda x: replace(x, fill=Constant(np.float32(0), x.fill.dtype)),
    ),
}


@pytest.mark.parametrize("name", MISCOUNTS)
def test_a_reduction_that_miscounts_is_refuted(name):
    schedule, kind, bug = MISCOUNTS[name]

    right, wrong = program_of(schedule), planted(program_of(schedule), kind, bug)

    assert line(right, "counts each element").status == "proved"
    assert line(wrong, "counts each element").status == "unknown"
    assert refuted(wrong)


@pytest.mark.parametrize("name", BUGS)
def test_the_checker_refutes_a_planted_bug(name):
    schedule, kind, bug, obligation = BUGS[name]

    found = refuted(planted(program_of(schedule), kind, bug))

    assert any(obligation in str(verdict.statement) for verdict in found), found


@pytest.mark.parametrize(
    ("name", "shapes", "sizes", "message"),
    [
        ("no barrier", [[32, 32]], {}, "races with the write"),
        ("no barrier before reuse", [[2, 8, 8]], {"n": 2}, "next iteration races"),
        ("a divergent barrier", [[2, 8, 8]], {"n": 2}, "Only some threads"),
        ("a slot left unwritten", [[1, 4], [3, 4]], {"m": 3, "n": 4}, "Nothing has written"),
    ],
)
def test_the_simulator_notices_it_too(name, shapes, sizes, message):
    schedule, kind, bug, _ = BUGS[name]
    arrays = [random_array(shape, "float32") for shape in shapes]

    with pytest.raises(SimulationError, match=message):
        run(planted(program_of(schedule), kind, bug), arrays, sizes)


def test_a_missing_barrier_gives_a_wrong_result_on_the_host():
    schedule, [square], expected = CASES["tile, xor"]
    racing = planted(program_of(schedule), Barrier, lambda _: None)

    assert not np.array_equal(run_program(racing, [square], {}), expected)


def test_an_unswitched_loop_has_a_path_with_no_predicate():
    launch = program_of(inlined_broadcast("unswitch")).body
    [branch] = (s for s in statements(launch) if isinstance(s, If) and s.otherwise)

    guards = [
        sum(isinstance(s, If) for s in statements(arm)) for arm in (branch.then, branch.otherwise)
    ]

    assert guards == [0, 2]


def test_a_thread_that_reads_only_its_own_slot_needs_no_barrier():
    x = iv.tensor("x", [64], "float32")
    y = (t := -x) * 2
    s = iv.Schedule(iv.Fusion([x], [y])).parallelize(y, 0, "threadIdx.x").propagate(y)

    kernel = cuda_backend.compile(s.store(t, "shared"), arch="sm_90")

    assert kernel.report.status == "proved" and "__syncthreads" not in kernel.source


def test_registers_cannot_be_read_by_another_thread():
    with pytest.raises(iv.ScheduleError, match="Store that tensor in shared memory"):
        variants_of(tile_transpose(memory="registers")[0])


def test_a_buffer_must_have_a_constant_bound():
    x = iv.tensor("x", ["n"], "float32")
    fusion, array = iv.Fusion([x], [iv.flip(t := -x)]), random_array([9], "float32")

    with pytest.raises(iv.ScheduleError, match="no constant bounds"):
        variants_of(iv.Schedule(fusion).store(t, "registers"))
    for s in (
        iv.Schedule(fusion, "n <= 9").store(t, "shared"),
        iv.Schedule(fusion).store(t, "global"),
    ):
        assert_close(iv.simulate(s, array), -array[::-1])


def test_small_floats_are_summed_in_float32():
    ones = np.ones((1, 4000), "float16")

    assert iv.simulate(row_sums(1, dtype="float16"), ones) == 4000
