import ml_dtypes
import numpy as np
import pytest
from workloads import WORKLOADS, assert_same, random_array

import idxverify as iv


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_fusion_simulates_to_what_numpy_gives(name):
    workload = WORKLOADS[name]
    fusion = workload.fusion()
    for seed in range(5):
        arrays = workload.arrays(seed)
        assert_same(iv.simulate(fusion, *arrays), workload.function(np, *arrays))


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_clamp_as_pythons_do(step):
    x = iv.tensor("x", ["n"], "int32")
    start, stop = iv.symbols("start stop")
    fusion = iv.Fusion([x], [x[start:stop:step]])
    array = np.arange(4, dtype="int32")
    for a in range(-6, 7):
        for b in range(-6, 7):
            want, sizes = array[a:b:step], {"start": a, "stop": b}
            if want.size:
                assert_same(iv.simulate(fusion, array, sizes=sizes), want)
            else:
                with pytest.raises(iv.InputError, match="must not be empty"):
                    iv.simulate(fusion, array, sizes=sizes)


@pytest.mark.parametrize("a", ["float32", "float16", "bfloat16", "int64", "uint8", "bool"])
@pytest.mark.parametrize("b", ["float64", "int8", 3, 0.5, np.float32(2)])
def test_types_promote_as_in_numpy(a, b):
    tensor = iv.tensor("b", [2], b) if isinstance(b, str) else b
    array = np.ones(2, b) if isinstance(b, str) else b
    assert (iv.tensor("a", [2], a) * tensor).dtype == (np.ones(2, a) * array).dtype


def test_several_outputs_come_back_as_a_tuple():
    x = iv.tensor("x", ["n"], ml_dtypes.bfloat16)
    array = random_array([5], "bfloat16")
    same, negated = iv.simulate(iv.Fusion([x], [x, -x]), array)
    assert_same(same, array)
    assert_same(negated, -array)


X = iv.tensor("x", ["m", 6], "float32")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: X + iv.tensor("y", [4], "float32"), "must broadcast"),
        (lambda: iv.reshape(X, ("m", 5)), "number of elements"),
        (lambda: iv.reshape(X, (-1, -1)), "one extent"),
        (lambda: iv.permute_dims(X, (0, 0)), "repeated axis"),
        (lambda: iv.squeeze(X, 1), "must be 1"),
        (lambda: iv.pad(X, -1), "slice instead"),
        (lambda: X[:, 3:3], "must not be empty"),
        (lambda: X[:, 6], "within its axis"),
        (lambda: X[0, 0, 0], "Too many indices"),
        (lambda: X + np.ones(6), "symbolic tensors"),
        (lambda: iv.astype(X, "complex64"), "not supported"),
        (lambda: iv.astype(X, "int8") + 300, "does not fit"),
        (lambda: iv.tensor("x", [0], "float32"), "must not be empty"),
        (lambda: iv.Fusion([], [-X]), "among the inputs"),
        (lambda: iv.Fusion([X], [X], assume="m < 1"), "No values meet"),
    ],
)
def test_a_bad_operation_says_why(build, message):
    with pytest.raises(iv.InputError, match=message):
        build()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([np.ones((3, 5), "f4")], "axis 1 is 5, not 6"),
        ([np.ones((3, 6), "f8")], "is float64, but was declared float32"),
        ([np.ones(6, "f4")], r"has shape \(6,\)"),
        ([np.ones((0, 6), "f4")], "is empty"),
        ([np.ones((3, 6), "f4")], "number of elements: that needs .*, but m = 3"),
        ([], "Expected 1 arrays"),
        ([[1.0]], "NumPy arrays"),
    ],
)
def test_a_call_that_breaks_an_assumption_is_refused(arrays, message):
    with pytest.raises(iv.InputError, match=message):
        iv.simulate(iv.Fusion([X], [iv.reshape(X, (-1, 4))]), *arrays)


@pytest.mark.parametrize(("method", "function"), [("sum", "sum"), ("T", "permute_dims")])
def test_a_method_that_only_numpy_has_names_the_function_to_call(method, function):
    with pytest.raises(AttributeError, match=rf"iv\.{function}\("):
        getattr(iv.tensor("x", ["m", "n"], "float32"), method)
