"""The scheduler for fusions that go row by row."""

import random
from dataclasses import replace

import numpy as np
import pytest
from host import run_program
from row_layers import ROW_LAYERS, arrays_at, calls, program_for
from suite_cases import agrees, all_agree
from workloads import Workload

import cuda_backend
import idxverify as iv
from cuda_backend.emit import emit
from idxverify.auto import restating
from idxverify.fusion.operations import Elementwise
from idxverify.ir import loads_in
from idxverify.simulator.running import run


@pytest.mark.parametrize("name", ROW_LAYERS)
def test_rows_of_every_length_give_what_numpy_gives(name):
    layer = ROW_LAYERS[name]
    fusion, conditions = layer.fusion(), set()
    for arrays in calls(layer, every=1 if name == "softmax" else 3):
        program, sizes = program_for(fusion, arrays)
        conditions.add(program.condition)
        assert not program.inputs[0].strided, "it fell through to the general variant"
        assert all_agree(run(program, arrays, sizes), layer.results(np, *arrays))
    assert len(conditions) >= 5


@pytest.mark.parametrize("name", ROW_LAYERS)
@pytest.mark.parametrize("length", [19, 2056])
def test_the_emitted_text_gives_what_numpy_gives(name, length):
    layer = ROW_LAYERS[name]
    arrays = arrays_at(layer, 70 if length < 100 else 3, length)
    program, sizes = program_for(layer.fusion(), arrays)

    assert all_agree(run_program(program, arrays, sizes), layer.results(np, *arrays))


@pytest.mark.parametrize(("name", "launches"), [("three outputs", 1), ("rows and columns", 2)])
def test_one_launch_reads_each_input_once(name, launches):
    """A second only adds up the blocks' totals."""
    program, _ = program_for(ROW_LAYERS[name].fusion(), arrays_at(ROW_LAYERS[name], 3, 1024))
    read = [load.buffer for load in loads_in(program.body) if load.buffer in program.inputs]

    assert len(program.launches) == launches
    assert sorted(read, key=program.inputs.index) == list(program.inputs)


def test_many_rows_that_are_too_long_to_hold_are_read_again_in_one_launch():
    layer = ROW_LAYERS["bytes"]
    arrays = arrays_at(layer, 128, 16411)
    program, sizes = program_for(layer.fusion(), arrays)

    assert len(program.launches) == 1
    assert all_agree(run(program, arrays, sizes), layer.results(np, *arrays))


@pytest.mark.parametrize(("length", "fences"), [(177, 1), (176, 0)])
def test_many_guarded_loads_all_start_before_the_first_is_used(length, fences):
    layer = ROW_LAYERS["three outputs"]
    program, _ = program_for(layer.fusion(), arrays_at(layer, 3, length))

    assert emit(program).text.count("start_loads();") == fences


def test_a_block_that_has_its_multiprocessor_to_itself_says_so():
    layer = ROW_LAYERS["softmax"]
    program, _ = program_for(layer.fusion(), arrays_at(layer, 128, 65552))

    too_few = replace(program, hints=replace(program.hints, resident_threads=32))

    assert "__launch_bounds__(1024, 1)" in emit(program).text
    assert "__launch_bounds__(1024)" in emit(too_few).text


@pytest.mark.parametrize(("padding", "is_wide"), [(8, True), (3, False)])
def test_a_slice_is_read_wide_if_its_rows_stay_aligned(padding, is_wide):
    layer = ROW_LAYERS["softmax"]
    arrays = arrays_at(layer, 5, 200, padding)
    program, sizes = program_for(layer.fusion(), arrays)

    assert program.inputs[0].pitched
    assert any(load.wide for load in loads_in(program.body)) == is_wide
    assert all_agree(run_program(program, arrays, sizes), layer.results(np, *arrays))


def test_a_restatement_with_other_values_is_not_proved(monkeypatch):
    rebuilt = restating.Twins.rebuilt

    def with_operands_swapped(twins, original, operands):
        is_elementwise = isinstance(original.operation, Elementwise)
        return rebuilt(twins, original, [*operands][:: -1 if is_elementwise else 1])

    monkeypatch.setattr(restating.Twins, "rebuilt", with_operands_swapped)
    x = iv.tensor("x", ["m", 8], "float32")
    array = np.arange(16, dtype="float32").reshape(2, 8)

    result = iv.simulate(iv.Fusion([x], [x - iv.max(x, axis=1, keepdims=True)]), array)

    assert agrees(result, array - array.max(axis=1, keepdims=True))


def random_rows(seed):
    """A function of x[a, b, n], w[n] and r[a, b, 1], which gives some of its steps."""
    steps = [
        lambda xp, p, q: p + q,
        lambda xp, p, q: p * xp.tanh(q),
        lambda xp, p, q: p - xp.max(q, axis=-1, keepdims=True),
        lambda xp, p, q: p / (1 + xp.sum(q * q, axis=-1, keepdims=True)),
        lambda xp, p, q: xp.mean(p, axis=-1, keepdims=True),
        lambda xp, p, q: xp.flip(p, -1) - q,
        lambda xp, p, q: xp.roll(p, 1, 0) + q,
        lambda xp, p, q: xp.sum(p, axis=(0, 1), keepdims=True) if p.ndim == 3 else p,
        lambda xp, p, q: xp.astype(xp.astype(p, "float64"), "float32"),
    ]

    def function(xp, x, w, r):
        rng, found = random.Random(seed), [w, r, x, xp.sum(x, axis=-1, keepdims=True), x]
        for _ in range(rng.randint(2, 5)):
            found.append(rng.choice(steps)(xp, rng.choice(found[-3:]), rng.choice(found)))
        return [found[-1] - found[3], *rng.sample(found[3:], rng.randint(0, 2))]

    return function


@pytest.mark.parametrize("seed", range(24))
def test_a_random_fusion_of_rows_gives_what_numpy_gives(seed):
    function, length = random_rows(seed), random.Random(seed).choice([3, 8, 37, 136])
    shapes = {"x": ["a", "b", "n"], "w": ["n"], "r": ["a", "b", 1]}
    tensors = [iv.tensor(name, shape, "float32") for name, shape in shapes.items()]
    generator = np.random.default_rng(seed)
    arrays = [generator.normal(size=s).astype("f4") for s in ((3, 5, length), length, (3, 5, 1))]

    results = iv.simulate(iv.Fusion(tensors, function(iv, *tensors)), *arrays)

    assert all_agree(results, function(np, *arrays))


@pytest.mark.parametrize("total", [0.0, 1e-44, 1e-39, 1.0, 3e38, np.inf, np.nan])
def test_a_quotient_by_a_sum_is_near_numpys_at_the_ends_of_the_range(total):
    x = iv.tensor("x", ["m", "n"], "float32")
    array = np.array([[total / 2, 0.0, total / 2]], "float32")
    with np.errstate(all="ignore"):
        expected = array / array.sum(axis=1, keepdims=True)

    result = iv.simulate(iv.Fusion([x], [x / iv.sum(x, axis=1, keepdims=True)]), array)

    np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_the_text_has_the_users_names_and_no_loop_of_one_trip():
    logits = iv.tensor("logits", ["m", 128], "float32")
    fusion = iv.Fusion([logits], [ROW_LAYERS["softmax"].function(iv, logits)])

    source = cuda_backend.compile(fusion, arch="sm_90").source

    assert "float logits_" in source and " < 1; " not in source


def gradient_and_its_bias(xp, gradient, x):
    through = gradient * xp.tanh(x)
    return through, xp.sum(through, axis=0)


def update_and_its_narrow_copy(xp, gradient, x):
    return (updated := x - gradient), xp.astype(updated, "float16")


@pytest.mark.parametrize("function", [gradient_and_its_bias, update_and_its_narrow_copy])
def test_outputs_that_share_their_inputs_share_a_launch(function):
    layer = Workload(function, ("float32 m n", "float32 m n"), sizes={})
    arrays = arrays_at(layer, 5, 1024)
    program, sizes = program_for(layer.fusion(), arrays)

    reading = [
        launch
        for launch in program.launches
        if any(load.buffer in program.inputs for load in loads_in(launch.body))
    ]
    assert len(reading) == 1
    assert all_agree(run(program, arrays, sizes), layer.results(np, *arrays))
