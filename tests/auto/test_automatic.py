import random

import numpy as np
import pytest
from host import run_program
from layers import LAYERS
from suite_cases import SUITE, agrees, arrays_for
from workloads import random_array

import cuda_backend
import idxverify as iv
from idxverify.api import variants_of
from idxverify.ir import loads_in
from idxverify.ir.calls import Layout
from idxverify.simulator.running import layout_of, run

# How many variants each has. A shortcut that stops being proved drops out, and shows here.
VARIANTS = {
    "transpose": 21,
    "column_sum": 18,
    "row_max": 51,
    "cat_odd": 9,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_is_proved_and_gives_what_numpy_gives(name):
    workload = SUITE[name]
    variants = list(variants_of(workload.fusion()))

    assert len(variants) == VARIANTS[name] and variants[-1].program.condition
    for variant in variants:
        arrays, sizes = arrays_for(workload, variant.program)
        assert variant.report.status == "proved"
        assert agrees(run(variant.program, arrays, sizes)[0], workload.function(np, *arrays))
    arrays, sizes = arrays_for(workload, variants[0].program)
    assert agrees(run_program(variants[0].program, arrays, sizes), workload.function(np, *arrays))


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "rms_norm"])
def test_a_normalisation_is_one_launch_with_no_scratch(name):
    program = variants_of(SUITE[name].fusion()).first.program
    arrays, sizes = arrays_for(SUITE[name], program)

    assert (len(program.launches), program.scratch) == (1, ())
    assert agrees(run(program, arrays, sizes)[0], SUITE[name].function(np, *arrays))


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: (x * 2, x + 1, -x),
        lambda xp, x: (x / xp.sum(x * x, axis=1, keepdims=True), x * 2),
        lambda xp, x: (LAYERS["a causal softmax"].function(xp, x),),
    ],
)
def test_outputs_on_one_grid_are_one_launch(function):
    x, array = iv.tensor("x", ["n", "n"], "float32"), random_array([8, 8], "float32")
    variant, sizes = variants_of(iv.Fusion([x], function(iv, x))).choose([layout_of(array)], {})

    assert len(variant.program.launches) == 1
    assert all(map(agrees, run(variant.program, [array], sizes), function(np, array)))


@pytest.mark.parametrize("name", ["transpose", "transpose_odd"])
def test_the_transpose_scheduler_leaves_no_bank_conflict(name):
    fusion = SUITE[name].fusion()

    [(tensor, conflicts)] = iv.bank_conflicts(fusion).items()

    assert tensor is fusion.inputs[0] and (conflicts.read_ways, conflicts.write_ways) == (1, 1)


@pytest.mark.parametrize("shape", [(130, 5), (130, 47), (200, 100), (40, 100), (64, 64)])
@pytest.mark.parametrize(("source", "target"), [("float64", "int8"), ("int8", "float64")])
def test_a_transpose_of_any_shape_may_change_the_type(shape, source, target):
    x, array = iv.tensor("x", ["m", "n"], source), random_array(shape, "int8").astype(source)
    fusion = iv.Fusion([x], [iv.astype(iv.permute_dims(x), target)])

    assert agrees(iv.simulate(fusion, array), array.T.astype(target))


@pytest.mark.parametrize("length", [8, 7])
def test_a_thread_that_has_a_short_column_finishes_it(length):
    x, array = iv.tensor("x", ["m", 2, "n"], "float32"), random_array([5, 2, length], "float32")
    fusion = iv.Fusion([x], [iv.astype(iv.sum(x, 1) - iv.max(x, 1), "float16")])
    variant, sizes = variants_of(fusion).choose([layout_of(array)], {})

    assert len(variant.program.launches) == 1
    assert agrees(run(variant.program, [array], sizes)[0], array.min(1).astype("float16"))


def test_two_sums_over_each_channel_read_it_in_one_launch():
    x = iv.tensor("x", ["n", "c", "h", "w"], "float32")
    array = np.random.default_rng(0).normal(size=(30, 2, 30, 28)).astype("float32")
    fusion = iv.Fusion([x], [iv.sum(x, (0, 2, 3)), iv.sum(x * x, (0, 2, 3))])
    variant, sizes = variants_of(fusion).choose([layout_of(array)], {})
    first, *later = variant.program.launches
    reads = [[x for x in loads_in(body) if x.buffer.name == "x"] for _, body in (first, *later)]

    assert reads[0] and all(load.wide for load in reads[0]) and not any(reads[1:])
    assert agrees(run(variant.program, [array], sizes)[1], (array * array).sum((0, 2, 3)))


def test_a_thousand_shapes_take_few_variants():
    variants, rng = variants_of(SUITE["row_max"].fusion()), random.Random(0)
    shapes = [[round(2 ** rng.uniform(0, most)) for most in (12, 17)] for _ in range(1000)]

    layouts = (Layout("float32", (m, n), (n, 1), 0) for m, n in shapes)
    used = {variants.choose([layout], {})[0] for layout in layouts}

    assert 3 < len(used) <= VARIANTS["row_max"]


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: xp.sum(x),
        lambda xp, x: xp.max(x, 1),
        lambda xp, x: xp.mean(x, (0, 2), keepdims=True) - x,
        lambda xp, x: x - xp.roll(xp.sum(x, 2, keepdims=True), 1, 0),
        lambda xp, x: xp.sum(xp.max(x, 2), 0) * 2,
        lambda xp, x: xp.sqrt(xp.sum(x * x, (1, 2))),
        lambda xp, x: xp.sum(x > 0, -1),
    ],
)
def test_a_fusion_that_no_scheduler_fits_still_runs(function):
    x, array = iv.tensor("x", ["a", "b", "c"], "float32"), random_array([3, 5, 6], "float32")

    assert agrees(iv.simulate(iv.Fusion([x], [function(iv, x)]), array), function(np, array))


def test_both_bounds_of_a_padded_index_are_one_comparison():
    source = cuda_backend.compile(SUITE["split_pad"].fusion(), arch="sm_90").source

    assert ") < (UIndex)index_max(32, 0)" in source and ">= 1" not in source
