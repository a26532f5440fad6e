"""A cast to a two-byte float rounds once, as exact fractions tell."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from host import run_on_host

import cuda_backend
import idxverify as iv

# Significant bits, the exponent of the smallest step, and the power of two that overflows.
FORMATS = {"bfloat16": (8, -133, 128), "float16": (11, -24, 16)}


def on_gpu(target, *arrays, sizes=None):
    return cuda_backend.compile(target)(*arrays, sizes=sizes)


RUNNERS = [iv.simulate, run_on_host, pytest.param(on_gpu, marks=pytest.mark.gpu)]


def rounded(number, dtype):
    if number == 0 or not math.isfinite(number):
        return float(number)
    bits, smallest, overflow = FORMATS[dtype]
    exponent = abs(number).bit_length() if isinstance(number, int) else math.frexp(number)[1]
    step = Fraction(2) ** max(exponent - bits, smallest)
    size = round(abs(Fraction(number)) / step) * step
    return math.copysign(math.inf if size >= 2**overflow else float(size), number)


def near_ties(source, dtype):
    """At each magnitude, numbers halfway between two results, and just beside those."""
    (bits, smallest, overflow), rng = FORMATS[dtype], random.Random(0)
    halves = [2**bits + 1, 2**bits + 3, 2 ** (bits + 1) - 1, rng.randrange(2**bits) * 2 + 1]
    if source == "float64":
        ties = [math.ldexp(h, k) for h in (1, 3, *halves) for k in range(smallest - 2, overflow)]
        found = [x for t in ties for x in (t, math.nextafter(t, 0), math.nextafter(t, math.inf))]
        found += [0.0, 5e-324, 1e308, math.inf, math.nan]
        return [*found, *(-x for x in found)]
    limits = np.iinfo(source)
    found = [(h << k) + off for h in halves for k in range(64) for off in (-1, 0, 1, 2048)]
    found = [0, limits.min, limits.max, *found, *(-x for x in found)]
    return [x for x in found if limits.min <= x <= limits.max]


def cast(source, dtype):
    x = iv.tensor("x", ["n"], source)
    return iv.Schedule(iv.Fusion([x], [iv.astype(x, dtype)]))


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
