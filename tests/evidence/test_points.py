"""The sample points that spare the prover a search for what is false."""

import random

import pytest
from oracles import python_value
from random_claims import FACTS

import idxverify as iv
from idxverify.evidence.points import Points
from idxverify.expr import conjuncts


def nested(*texts):
    points = Points()
    for text in texts:
        points = Points(conjuncts(iv.parse(text)), points)
    return points.found


@pytest.mark.parametrize("seed", range(40))
def test_each_point_meets_the_conditions_of_every_scope_around_it(seed):
    facts = ["a + b + c > -99", *random.Random(seed).sample(FACTS, 3)]

    assert all(python_value(fact, point) for point in nested(*facts) for fact in facts)


def test_some_points_are_large_and_at_the_ends_of_their_loops():
    points = nested("n >= 1 and n % 8 == 0", "0 <= b < ceildiv(n, 128)", "0 <= t < 128")

    assert any(p["b"] == (p["n"] - 1) // 128 > 100 and p["t"] == 127 for p in points)
