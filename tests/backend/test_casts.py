"""A cast to a two-byte float rounds once, as exact fractions tell."""

import numpy as np
import pytest
from host import run_on_host
from ties import FORMATS, cast, near_ties, rounded

import cuda_backend
import idxverify as iv


def on_gpu(target, *arrays, sizes=None):
    return cuda_backend.compile(target)(*arrays, sizes=sizes)


RUNNERS = [iv.simulate, run_on_host, pytest.param(on_gpu, marks=pytest.mark.gpu)]


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("source", ["int16", "int32", "int64", "float64"])
def test_a_cast_gives_the_nearest_value(source, dtype, run):
    numbers = near_ties(source, dtype)

    got = run(cast(source, dtype), np.array(numbers, source)).astype("float64")

    assert list(map(repr, got.tolist())) == [repr(rounded(x, dtype)) for x in numbers]


@pytest.mark.parametrize("run", RUNNERS)
def test_just_past_a_tie_rounds_up_as_an_element_and_as_a_size(run):
    x, [k] = iv.tensor("x", [1], "bfloat16"), iv.symbols("k")
    zero = np.zeros(1, x.dtype)

    element = run(cast("int32", "bfloat16"), np.array([16842753], "int32"))
    size = run(iv.Fusion([x], [x + k]), zero, sizes={"k": 16842753})

    assert float(element[0]) == float(size[0]) == 16908288


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize("source", ["bool", "int32", "int64", "float64"])
def test_a_cast_compiles_with_and_without_the_instruction(source, arch):
    assert cuda_backend.compile(cast(source, "bfloat16"), arch=arch).cubin.startswith(b"\x7fELF")
