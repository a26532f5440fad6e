"""Fusions whose indices are huge or negative, with arrays and NumPy's results for them."""

import numpy as np
from workloads import random_array

import idxverify as iv


def elements_far_apart():
    """The stride needs more than 32 bits. Only two pages of the array are ever touched."""
    x, view = iv.tensor("x", ["n"], "int8"), np.zeros(2**31 + 1, "int8")[:: 2**31]
    view[:] = 101, 102
    return iv.Fusion([x], [-x]), [view], -view


def samples_of_repeated_rows(rows):
    """Large indices are divided by `n`. Small ones forgive a multiplier that is slightly off."""
    x, array, step = iv.tensor("x", ["n"], "float32"), random_array([7], "float32"), 1_000_003
    y = iv.reshape(iv.broadcast_to(x, (rows, x.shape[0])), -1)[::step]
    return iv.Fusion([x], [y]), [array], array[np.arange(0, rows * 7, step) % 7]


def sizes_as_elements(values):
    """`values` holds expressions in `n`, each with what it gives where `n` is 3."""
    x = iv.tensor("x", ["n"], "int64")
    y = iv.concat([x + iv.parse(text) for text in values])
    return iv.Fusion([x], [y]), [np.zeros(3, "int64")], np.repeat(list(values.values()), 3)


def negative_sizes():
    return sizes_as_elements(
        {
            "(n - 10) // 4": -2,
            "(n - 10) % 4": 1,
            "min(n - 10, 4)": -7,
            "ceildiv(n - 10, 4)": -1,
            "1 if n - 2 >= 0 and n - 2 < n * n - 10 else 0": 0,
        }
    )


def product_of_constants():
    """Each factor fits 32 bits, and the product does not."""
    return sizes_as_elements({"(5 if n > 2 else 7) * 1000000000": 5_000_000_000})


EXTREMES = {
    "elements far apart": elements_far_apart,
    "dividends that just fit 32 bits": lambda: samples_of_repeated_rows(250_000_000),
    "dividends beyond 32 bits": lambda: samples_of_repeated_rows(1_000_000_000),
    "negative sizes": negative_sizes,
    "product of constants": product_of_constants,
}


def visits_of_identical_blocks():
    """A domain, an edit of its text that sends every block to the first row, and the counts.

    A proved kernel visits no element twice, so only such an edit tells a count from a flag.
    """
    counts = np.array([[3, 3], [0, 0], [0, 0]], "int32")
    return iv.Domain([3, 2]), lambda text: text.replace("= blockIdx.x;", "= 0;"), counts
