"""The operations that model layers use, in the simulator and as emitted, against NumPy."""

import itertools
import math

import numpy as np
import pytest
from host import run_on_host
from layers import LAYERS
from workloads import assert_same

import cuda_backend
import idxverify as iv
from idxverify.ir.functions import FLOAT_FUNCTIONS

VALUES = [0.0, -0.0, 1e-3, 0.5, 1.5, 2.5, -2.5, 7.25, -60, np.inf, np.nan]
X = iv.tensor("x", ["m", "n"], "float32")


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_gives_what_numpy_gives(name):
    layer = LAYERS[name]
    fusion = layer.fusion()
    for seed in range(3):
        arrays = layer.arrays(seed)
        assert_same(iv.simulate(fusion, *arrays), np.asarray(layer.function(np, *arrays)), 1e-3)
    assert_same(run_on_host(fusion, *arrays), np.asarray(layer.function(np, *arrays)), 1e-3)
    assert repr(eval(repr(fusion), {"iv": iv, "np": np})) == repr(fusion)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16", "int16"])
def test_each_function_gives_what_numpy_gives(dtype):
    x, array = (
        iv.tensor("x", [len(VALUES)], dtype),
        np.array([*VALUES[:9], 3, 4] if "int" in dtype else VALUES).astype(dtype),
    )
    schedule = iv.Schedule(iv.Fusion([x], [getattr(iv, name)(x) for name in FLOAT_FUNCTIONS]))

    results = zip(
        FLOAT_FUNCTIONS, iv.simulate(schedule, array), run_on_host(schedule, array), strict=True
    )

    for name, simulated, emitted in results:
        exact = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
        with np.errstate(all="ignore"):
            expected = exact(array.astype("f8")).astype(simulated.dtype)
        for result in (simulated, emitted):
            assert_same(result, expected, 1e-2 if result.itemsize == 2 else 1e-6)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_of_equal_extremes_the_first_counts_and_so_does_a_nan(name):
    array = np.array([[1, 5, 5, 1], [2, np.nan, 9, np.nan], [-np.inf] * 4], "float32")

    assert_same(
        iv.simulate(iv.Fusion([X], [getattr(iv, name)(X, 1)]), array), getattr(np, name)(array, 1)
    )


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "uint8", "bool"])
def test_the_position_of_an_extreme_is_numpys_for_every_three_awkward_values(name, dtype):
    if "float" in dtype:
        values = [-np.inf, -2.5, -1e-7, -0.0, 0.0, 1e-7, np.inf, np.nan, -np.nan]
    else:
        values = [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, 1, np.iinfo(dtype).max]
    array = np.array(list(itertools.product(values, repeat=3)), dtype)
    x = iv.tensor("x", ["m", 3], dtype)
    fusion = iv.Fusion([x], [getattr(iv, name)(x, 1)])

    assert_same(iv.simulate(fusion, array), getattr(np, name)(array, 1))
    assert_same(run_on_host(fusion, array), getattr(np, name)(array, 1))


def test_a_small_power_is_a_product():
    assert "pow(" not in cuda_backend.compile(iv.Fusion([X], [X**2 + X**3.0]), arch="sm_90").source


def test_a_star_import_leaves_python_its_abs_min_and_round():
    assert not {"abs", "min", "round"} & set(iv.__all__)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: iv.pad(X, 1, mode="wrap"), "has the modes"),
        (lambda: iv.pad(iv.tensor("x", [2], "int8"), 2, mode="reflect"), "narrower than its axis"),
        (lambda: iv.arange(3, 3), "must not be empty"),
        (lambda: iv.arange(0, 5, 0), "must not be 0"),
        (lambda: iv.argmax(X, (0, 1)), "one axis"),
        (lambda: iv.stack([X, X[0]]), "differ in rank"),
        (lambda: iv.tanh([1.0]), "symbolic tensors"),
    ],
)
def test_a_bad_operation_says_why(build, message):
    with pytest.raises(iv.InputError, match=message):
        build()
