import operator
import random

import pytest
from oracles import python_value, random_assumptions, random_expression

import idxverify as iv
from idxverify.arith import INF, Interval, Scope

LOWS, HIGHS = (-INF, -5, -1, 0, 1, 3), (-4, -1, 0, 1, 6, INF)
INTERVALS = [Interval(low, high) for low in LOWS for high in HIGHS if low <= high]
# The outermost are too large for a float, which is what an open end is.
VALUES = (-(10**400), *range(-6, 8), 10**400)


def members(interval):
    return [value for value in VALUES if interval.low <= value <= interval.high]


def escapes(on_intervals, on_integers):
    """Operands whose result lies outside the interval computed for it."""
    return [
        (a, b, x, y)
        for a in INTERVALS
        for b in INTERVALS
        for low, high in [on_intervals(a, b)]
        for x in members(a)
        for y in members(b)
        if not low <= on_integers(x, y) <= high
    ]


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul])
def test_interval_arithmetic_holds_every_result(operation):
    assert not escapes(operation, operation)


def test_interval_division_holds_every_quotient_and_takes_division_by_zero_as_zero():
    assert not escapes(operator.floordiv, lambda x, y: x // y if y else 0)


def test_a_product_that_ignores_signs_is_caught():
    assert escapes(lambda a, b: (a.low * b.low, a.high * b.high), lambda x, y: x * y)


def test_bounded_intervals_are_tight():
    assert Interval(-2, 3) * Interval(-5, 4) == Interval(-15, 12)
    assert Interval(-7, 9) // Interval(2, 4) == Interval(-4, 4)
    assert abs(Interval(-7, 3)) == Interval(0, 7)
    assert Interval(0, 3) * 4 + Interval(0, 3) - 1 == Interval(-1, 14)


@pytest.mark.parametrize("seed", range(3))
def test_the_range_of_an_expression_holds_every_value(seed):
    rng, bounded = random.Random(seed), 0
    for _ in range(60):
        text = random_expression(rng, 3)
        assumptions, points = random_assumptions(rng)
        assumptions += rng.choice(([], ["-4 <= a <= 6", "-3 <= b <= 4", "-2 <= c <= 3"]))

        low, high = Scope([iv.parse(a) for a in assumptions]).range(iv.parse(text))

        values = {python_value(text, point) for point in points} - {None}
        assert all(low <= value <= high for value in values), (text, assumptions, low, high)
        bounded += high - low < INF
    assert bounded >= 20
