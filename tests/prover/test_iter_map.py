import itertools
import random

import pytest
from oracles import python_value

import idxverify as iv

TILED = {"o": "ceildiv(n, 8)", "i": 8}


@pytest.mark.parametrize(
    ("indices", "iterators", "shape", "guard"),
    [
        (["i*n + j"], {"i": "m", "j": "n"}, ["m*n"], []),
        (["x % n", "x // n"], {"x": "m*n"}, ["n", "m"], []),
        (["x // (b*c)", "x // c % b", "x % c"], {"x": "a*b*c"}, ["a", "b", "c"], []),
        (["o*8 + i"], TILED, ["n"], ["o*8 + i < n"]),
        (
            ["(o*8 + i) // n", "(o*8 + i) % n"],
            {"o": "ceildiv(m*n, 8)", "i": 8},
            ["m", "n"],
            ["o*8 + i < m*n"],
        ),
        (["o*8 + p*3 + q"], {"o": "n", "p": 3, "q": 3}, ["8*n"], ["p*3 + q < 8"]),
        (["(n - 1 - i) * m + j"], {"i": "n", "j": "m"}, ["m*n"], []),
        (["(i*n + j) // m", "(i*n + j) % m"], {"i": "m", "j": "n"}, ["n", "m"], []),
        (["x >> 2", "x & 3"], {"x": "4*n"}, ["n", 4], []),
        (["i // 2", "(i*4 + j) % 8"], {"i": "2*n", "j": 4}, ["n", 8], []),
        (["i - 3"], {"i": "n + 3"}, ["n"], ["i >= 3"]),
    ],
)
def test_a_bijection_is_proved_without_z3_and_inverted(indices, iterators, shape, guard):
    positive = [f"{size} >= 1" for size in "abcmn"]
    mapping = iv.IterMap(indices, iterators, guard, positive, budget=0)
    assert mapping.form is not None
    assert mapping.bijective(shape).status == "proved"
    inverse = mapping.inverse([f"y{k}" for k in range(len(indices))])
    sizes = dict(zip("abcmn", (2, 3, 2, 3, 5), strict=True))
    for element in itertools.product(*(range(python_value(n, sizes)) for n in shape)):
        values = sizes | {f"y{k}": y for k, y in enumerate(element)}
        at = sizes | {name: python_value(expr, values) for name, expr in inverse.items()}
        assert tuple(python_value(index, at) for index in indices) == element


def test_a_collision_comes_with_both_points():
    point = iv.IterMap(["2*o + i"], {"o": "n", "i": 4}).injective().counterexample
    assert 2 * point["o"] + point["i"] == 2 * point["o.other"] + point["i.other"]
    assert (point["o"], point["i"]) != (point["o.other"], point["i.other"])


def test_a_missed_element_is_named():
    mapping = iv.IterMap(["4*o + i"], {"o": "n // 4", "i": 4})
    point = mapping.surjective(["n"]).counterexample
    assert point["n"] // 4 * 4 <= point["index0"] < point["n"]
    assert mapping.injective().status == "proved"


def test_a_map_onto_but_not_one_to_one_has_no_inverse():
    mapping = iv.IterMap(["x // 2"], {"x": "2*n"})
    assert mapping.surjective(["n"]).status == "proved"
    assert mapping.inverse(["y"]) is None


def test_the_form_joins_the_splits_of_a_reshape():
    mapping = iv.IterMap(
        ["x // (b*c) * b*c + x // c % b * c + x % c"], {"x": "a*b*c"}, assume="b > 0 and c > 0"
    )
    assert [str(part) for part in (*mapping.form, *mapping.simplified())] == ["x", "x"]


def test_a_swizzle_has_no_form_and_is_still_decided():
    mapping = iv.IterMap(["i", "i ^ j"], {"i": 8, "j": 8})
    assert mapping.form is None
    assert mapping.bijective([8, 8]).status == "proved"


def test_an_index_that_can_divide_by_zero_is_refuted():
    assert "divides by zero" in str(iv.IterMap(["i + 0 // (n - 2)"], {"i": "n"}).injective())


def random_index(rng, depth):
    if not depth:
        return rng.choice("iijjk")
    inner, amount = random_index(rng, depth - 1), rng.choice([2, 3, 4, "n"])
    other = random_index(rng, rng.randrange(depth))
    return rng.choice(
        [
            f"({inner}) // {amount}",
            f"({inner}) % {amount}",
            f"({inner}) * {amount} + {other}",
            f"{amount} - ({inner})",
        ]
    )


@pytest.mark.parametrize("seed", range(60))
def test_verdicts_agree_with_brute_force(seed):
    rng = random.Random(seed)
    iterators = {name: rng.choice([1, 2, 3, 4, "n"]) for name in "ijk"}
    indices = [random_index(rng, rng.randint(0, 2)) for _ in range(rng.randint(1, 3))]
    shape = [rng.choice([1, 2, 4, "n"]) for _ in indices]
    mapping = iv.IterMap(indices, iterators, assume="n >= 1", budget=50_000)

    def truth(n):
        loops = itertools.product(*(range(python_value(e, {"n": n})) for e in iterators.values()))
        points = [dict(zip("ijk", at, strict=True), n=n) for at in loops]
        images = [tuple(python_value(index, p) for index in indices) for p in points]
        assert images == [tuple(python_value(s, p) for s in simplified) for p in points]
        wanted = set(itertools.product(*(range(python_value(e, {"n": n})) for e in shape)))
        return len(set(images)) == len(images), wanted <= set(images)

    simplified = mapping.simplified()
    for k, verdict in enumerate([mapping.injective(), mapping.surjective(shape)]):
        if verdict.status == "proved":
            assert all(truth(n)[k] for n in range(1, 6))
        elif verdict.status == "refuted":
            assert not truth(verdict.counterexample["n"])[k]


def test_a_shape_that_may_divide_by_zero_is_not_reached():
    verdict = iv.IterMap(["i"], {"i": 4}).surjective(["4 // n"])

    assert verdict.counterexample == {"n": 0} and "divides by zero" in str(verdict)
