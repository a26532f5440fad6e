"""Numbers that are hard to round to a two-byte float, and what exact fractions make of them."""

import math
import random
from fractions import Fraction

import numpy as np

import idxverify as iv

# Significant bits, the exponent of the smallest step, and the power of two that overflows.
FORMATS = {"bfloat16": (8, -133, 128), "float16": (11, -24, 16)}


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
