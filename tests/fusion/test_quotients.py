"""Quotients that take no exact division, and how near to NumPy's they stay."""

import numpy as np
import pytest
from host import run_on_host

import cuda_backend
import idxverify as iv

ENDS = np.float32([0, -0.0, 1e-45, 1e-39, -1e-33, 0.3, -7, 1e33, 3e38, np.inf, -np.inf, np.nan])
ROWS, DIVISORS = iv.tensor("x", ["m", "n"], "float32"), iv.tensor("d", ["m", 1], "float32")
BY_A_TOTAL = iv.Fusion([ROWS, DIVISORS], [ROWS / iv.max(DIVISORS, axis=1, keepdims=True)])


def on_gpu(fusion, *arrays):
    return cuda_backend.compile(fusion)(*arrays)


RUNNERS = [run_on_host, pytest.param(on_gpu, marks=pytest.mark.gpu)]


def random_floats(shape, seed):
    generator = np.random.default_rng(seed)
    return (generator.normal(size=shape) * 10.0 ** generator.integers(-12, 12, shape)).astype("f4")


@pytest.mark.parametrize("run", RUNNERS)
def test_a_quotient_by_a_shared_number_is_exact(run):
    rows, divisors = random_floats((400, 256), 0), random_floats((400, 1), 1)
    divisors[:20, 0] = (0x3FFFFFFF - np.arange(20, dtype="u4")).view("f4")  # the hardest to round

    assert np.array_equal(run(BY_A_TOTAL, rows, divisors), rows / divisors)
    assert np.array_equal(run(iv.Fusion([ROWS], [ROWS / 0.9]), rows), rows / np.float32(0.9))


def assert_near_at_the_ends(result, places):
    with np.errstate(all="ignore"):
        expected = ENDS / ENDS[:, None]
    is_number = ~np.isnan(expected)
    assert np.array_equal(np.isnan(result), ~is_number)
    assert np.array_equal(np.signbit(result[is_number]), np.signbit(expected[is_number]))
    np.testing.assert_array_max_ulp(result[is_number], expected[is_number], places)


@pytest.mark.parametrize("run", RUNNERS)
def test_at_the_ends_of_the_range_it_is_within_one_place(run):
    assert_near_at_the_ends(run(BY_A_TOTAL, np.tile(ENDS, (len(ENDS), 1)), ENDS[:, None].copy()), 1)


@pytest.mark.parametrize("run", RUNNERS)
def test_a_quotient_by_the_root_of_a_sum_is_within_two_places_at_the_ends_of_the_range(run):
    rows, squares = np.tile(ENDS[3:7], (len(ENDS), 1)), abs(ENDS[:, None])
    fusion = iv.Fusion([ROWS, DIVISORS], [ROWS / iv.sqrt(iv.sum(DIVISORS, axis=1, keepdims=True))])

    with np.errstate(all="ignore"):
        np.testing.assert_array_max_ulp(run(fusion, rows, squares), rows / np.sqrt(squares), 2)


@pytest.mark.parametrize("run", RUNNERS)
def test_a_quotient_of_a_function_is_within_two_places(run):
    one = iv.exp(iv.astype(ROWS > 0, "float32") * 0)
    fusion = iv.Fusion([ROWS, DIVISORS], [ROWS / (DIVISORS * one)])

    assert_near_at_the_ends(run(fusion, np.tile(ENDS, (len(ENDS), 1)), ENDS[:, None].copy()), 2)


@pytest.mark.parametrize("run", RUNNERS)
def test_a_quotient_by_one_plus_exp_is_within_two_places_or_six_at_the_very_end(run):
    powers = np.float32([*np.linspace(-30, 90, 2000), -np.inf, np.inf, np.nan])[:, None]
    rows = np.tile([*ENDS, *random_floats(52, 0)], (len(powers), 1))
    spread = 1 + iv.exp(iv.broadcast_to(DIVISORS, ROWS.shape))
    fusion = iv.Fusion([ROWS, DIVISORS], [ROWS / spread, spread])

    result, divisors = run(fusion, rows, powers)

    with np.errstate(all="ignore"):
        expected = rows / divisors
    assert np.array_equal(np.isnan(result), np.isnan(expected))
    for places, are_such in ((2, divisors <= 2.0**126), (6, divisors > 2.0**126)):
        chosen = are_such & ~np.isnan(expected)
        np.testing.assert_array_max_ulp(result[chosen], expected[chosen], places)


@pytest.mark.parametrize(
    ("divisor", "function"),
    [
        (lambda x: 1 + iv.exp(x), "logistic_divide"),
        (lambda x: 0.5 + iv.exp(x), "near_divide"),
        (lambda x: 1 - iv.exp(x), "near_divide"),
        (lambda x: 1 + iv.tanh(x), "near_divide"),
        (iv.sqrt, "divide"),
        (lambda x: iv.round(iv.exp(x)), "divide"),
        (lambda x: iv.where(iv.exp(x) > 1, x, 2.0), "divide"),
        (lambda x: iv.exp(iv.astype(x, "float64")), "divide"),
        (lambda x: iv.where(x > 1, x, iv.exp(x)), "divide"),
        (lambda x: 4.0, "divide"),
        (lambda x: 3.0, "corrected_quotient"),
    ],
)
def test_only_a_quotient_that_is_inexact_anyway_takes_the_near_division(divisor, function):
    assert (ROWS / divisor(ROWS)).operation.function == function


def test_a_quotient_of_two_inexact_values_is_exact_so_that_it_stays_below_one():
    assert (iv.exp(ROWS) / (1 + iv.exp(ROWS))).operation.function == "divide"
