"""Rows along any axes and in any order, and the work that schedulers move between launches."""

import random

import numpy as np
import pytest
from arrangements import ARRANGEMENTS, SIZES, arrays_at, centred
from host import run_program
from row_layers import program_for
from suite_cases import all_agree
from workloads import Workload

import idxverify as iv
from cuda_backend.emit import emit
from idxverify.api import variants_of
from idxverify.auto import pointwise, row_tilings
from idxverify.ir import Compute, Evaluate, loads_in, statements, stores_in, values
from idxverify.ir.calls import Layout
from idxverify.simulator.running import layout_of, run


@pytest.mark.parametrize("name", ARRANGEMENTS)
@pytest.mark.parametrize("sizes", SIZES, ids=["whole", "even", "odd"])
def test_an_arrangement_takes_few_launches_and_gives_what_numpy_gives(name, sizes):
    layer, launches = ARRANGEMENTS[name]
    arrays = arrays_at(layer, sizes)
    program, point = program_for(layer.fusion(), arrays)

    assert not program.inputs[0].strided, "it fell through to the general variant"
    # Very short rows are permuted by a later launch, and short columns are gathered first.
    assert len(program.launches) == launches or sizes is SIZES[1]
    assert all_agree(run(program, arrays, point), layer.results(np, *arrays))
    if sizes is not SIZES[1]:
        assert all_agree(run_program(program, arrays, point), layer.results(np, *arrays))


@pytest.mark.parametrize(
    ("name", "count"), [("and a residual", 2), ("halves turned", 1), ("looked up", 0)]
)
def test_whole_inputs_are_prefetched_but_no_table_or_bias(name, count):
    layer, _ = ARRANGEMENTS[name]
    program, _ = program_for(layer.fusion(), arrays_at(layer, SIZES[0]))

    assert list(program.hints.prefetches) == list(program.inputs[:count])


@pytest.mark.parametrize(("rows", "a", "count"), [("2*a", 4, 1), ("2*a - a*b//b", 8, 0)])
def test_no_array_is_prefetched_whose_size_could_overflow_on_the_way(rows, a, count):
    x = iv.tensor("x", [rows, 128], "float32")
    fusion, array = iv.Fusion([x], [centred(iv, x)], ["b >= 1"]), np.ones((8, 128), "f4")

    variant, _ = variants_of(fusion).choose([layout_of(array)], {"a": a, "b": 3})

    assert emit(variant.program).text.count("  prefetch_share(x_") == count


def test_a_number_may_stand_beside_a_row_of_one_element():
    x, number = iv.tensor("x", ["m", "n"], "float32"), iv.tensor("e", [], "float32")
    fusion = iv.Fusion([x, number], [centred(iv, x) + number], ["m == 1", "n == 1"])

    assert iv.simulate(fusion, np.ones((1, 1), "f4"), np.float32(2)) == 2


@pytest.mark.parametrize("name", ["planes to tokens", "halves transposed"])
def test_a_transpose_behind_a_reshape_or_a_slice_goes_through_shared_memory(name):
    layer, _ = ARRANGEMENTS[name]
    program, _ = program_for(layer.fusion(), arrays_at(layer, SIZES[0]))

    assert any(load.buffer.memory == "shared" for load in loads_in(program.body))


def test_a_rows_divisions_are_done_once_and_leave_large_sizes_their_32_bits():
    x, mask = (
        iv.tensor("x", ["b", "h", "t", "t"], "float32"),
        iv.tensor("m", ["b", "t", "t"], "float32"),
    )
    layouts = [
        Layout("float32", (4, 16, 1024, 1024), (1 << 24, 1 << 20, 1024, 1), 0),
        Layout("float32", (4, 1024, 1024), (1 << 20, 1024, 1), 0),
    ]
    fusion = iv.Fusion([x, mask], [centred(iv, x + mask[:, None])])

    program = variants_of(fusion).choose(layouts, {})[0].program

    assert all(load.wide for load in loads_in(program.body) if load.buffer in program.inputs)
    assert any(isinstance(statement, Evaluate) for statement in statements(program.body))


def test_if_the_scheduler_for_rows_fails_the_next_best_takes_over(monkeypatch):
    attempts = []

    def fail(*arguments):
        attempts.append(arguments)
        raise iv.ScheduleError("It does not suit this fusion.")

    monkeypatch.setattr(row_tilings, "lower_rows", fail)
    layer, _ = ARRANGEMENTS["heads first"]
    arrays = arrays_at(layer, SIZES[0])
    program, sizes = program_for(layer.fusion(), arrays)

    assert len(attempts) == 1 and any(load.wide for load in loads_in(program.launches[0].body))
    assert all_agree(run(program, arrays, sizes), layer.results(np, *arrays))


def random_arrangement(seed):
    """A function of a cube, in which any two axes can be mistaken for each other."""
    rng = random.Random(seed)

    def step():
        axis, order = rng.randrange(3), rng.sample(range(3), 3)
        return rng.choice(
            [
                lambda xp, p, q: p - xp.mean(q, axis=axis, keepdims=True),
                lambda xp, p, q: p * xp.tanh(xp.max(p, axis=axis, keepdims=True)),
                lambda xp, p, q: xp.permute_dims(p, order),
                lambda xp, p, q: xp.permute_dims(p, order) + q,
                lambda xp, p, q: xp.flip(p, axis),
                lambda xp, p, q: p + q,
            ]
        )

    steps = [(step(), rng.randrange(k + 1)) for k in range(rng.randint(2, 4))]
    also = rng.randrange(len(steps) + 1)

    def function(xp, x):
        found = [x]
        for operation, other in steps:
            found.append(operation(xp, found[-1], found[other]))
        return (found[-1], found[also]) if also % 2 else (found[-1],)

    return function


@pytest.mark.parametrize("seed", range(16))
def test_a_random_arrangement_gives_what_numpy_gives(seed):
    layer = Workload(random_arrangement(seed), ("float32 n n n",), sizes={})
    arrays = arrays_at(layer, {"n": 8 if seed % 2 else 5})

    assert all_agree(iv.simulate(layer.fusion(), *arrays), layer.results(np, *arrays))


def functions_in(launch):
    computed = (x for store in stores_in(launch.body) for x in values(store.value))
    return {x.function for x in computed if isinstance(x, Compute)}


@pytest.mark.parametrize(("rows", "launches"), [(200, 2), (3, 1)])
def test_a_costly_scale_of_each_channel_is_computed_once_if_many_share_it(
    monkeypatch, rows, launches
):
    monkeypatch.setattr(pointwise, "_LEAST_ELEMENTS", 1000)
    layer = Workload(lambda xp, x, v: x * xp.exp(v), ("float32 m n", "float32 n"), sizes={})
    arrays = arrays_at(layer, {"m": rows, "n": 12})
    program, sizes = program_for(layer.fusion(), arrays)

    assert ["exp" in functions_in(x) for x in program.launches] == [True, False][:launches]
    assert all_agree(run_program(program, arrays, sizes), layer.results(np, *arrays))


def test_planes_that_vectors_divide_are_read_wide_whatever_their_width():
    layer = Workload(
        lambda xp, x, bias: x + bias[:, None, None], ("float16 n c h w", "float16 c"), sizes={}
    )
    arrays = arrays_at(layer, {"n": 2, "c": 3, "h": 4, "w": 6})
    program, sizes = program_for(layer.fusion(), arrays)

    assert [load.wide for load in loads_in(program.body)] == [True, False]
    assert all_agree(run_program(program, arrays, sizes), layer.results(np, *arrays))
