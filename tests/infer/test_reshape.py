import itertools
import math
import random

import numpy as np
import pytest
from oracles import box, python_value

import idxverify as iv
from idxverify.expr import flatten, unflatten


def status(*arguments, **options):
    return iv.detect_reshape(iv.copy_loops(*arguments, **options)).status


def random_shape(rng, factors):
    factors = rng.sample(factors, len(factors))
    cuts = [0, *sorted(rng.sample(range(1, len(factors)), rng.randint(0, len(factors) - 1))), None]
    return [iv.parse("*".join(factors[a:b])) for a, b in itertools.pairwise(cuts)]


def random_chain(rng, slip):
    """The source's index for each element of the last shape, as inlining the reshapes writes it."""
    factors = [*"abcd"[: rng.randint(2, 4)], *rng.sample(["2", "3"], rng.randint(0, 1))]
    shapes = [random_shape(rng, factors) for _ in range(rng.randint(2, 9))]
    loops = {f"i{k}": extent for k, extent in enumerate(shapes[0])}
    index, slipped = iv.symbols(" ".join(loops)), rng.randrange(len(shapes) - 1) if slip else None
    for step, (shape, before) in enumerate(itertools.pairwise(shapes)):
        position = flatten(index, shape)
        if step == slipped:
            position = rng.choice(
                [
                    flatten(index[::-1], shape[::-1]),
                    (position + 1) % iv.parse("*".join(factors)),
                    position % 65536,
                    position // 2 * 2,
                ]
            )
        index = unflatten(position, before)
        if rng.random() < 0.5:
            index = (index[0] % before[0], *index[1:])
    return loops, (shapes[-1], index), (shapes[0], list(loops))


def copies_in_order(loops, source, sizes):
    """By NumPy, over every element."""
    extents = [python_value(extent, sizes) for extent in loops.values()]
    point = sizes | dict(zip(loops, np.indices(extents).reshape(len(extents), -1), strict=True))
    shape, known = [python_value(extent, sizes) for extent in source[0]], {}

    def value(node):
        if node not in known:
            operands = {f"x{k}": value(arg) for k, arg in enumerate(node.args)}
            text = f"x0 {node.op.value} x1" if operands else node
            known[node] = python_value(text, operands or point)
        return known[node]

    index = np.broadcast_arrays(*map(value, source[1]), np.arange(math.prod(extents)))
    return np.array_equal(np.ravel_multi_index(index[:-1], shape), index[-1])


@pytest.mark.parametrize("slip", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_chains_of_reshapes_are_proved_and_their_near_misses_refuted(seed, slip):
    rng, refuted = random.Random(seed), 0
    for _ in range(20):
        loops, source, destination = random_chain(rng, slip)

        verdict = iv.detect_reshape(iv.copy_loops(loops, source, destination))

        if verdict.status == "proved":
            for sizes in rng.sample(box(**dict.fromkeys("abcd", (1, 2, 3))), 6):
                assert copies_in_order(loops, source, sizes)
        else:
            assert slip and verdict.status == "refuted"
            sizes = {name: k for name, k in verdict.counterexample.items() if name in "abcd"}
            assert not copies_in_order(loops, source, sizes)
            refuted += 1
    assert refuted >= 14 * slip


def test_a_transpose_is_refuted_at_the_smallest_shape():
    copy = iv.copy_loops({"i": "m", "j": "n"}, (["m", "n"], ["i", "j"]), (["n", "m"], ["j", "i"]))

    assert iv.detect_reshape(copy).counterexample == {"m": 2, "n": 2}
    assert iv.detect_reshape(copy, assume="m == 1").status == "proved"


def test_a_slice_a_partial_copy_and_a_diagonal_are_no_reshapes():
    assert status({"i": "n"}, (["n + 1"], ["i"]), (["n"], ["i"])) == "refuted"
    assert status({"i": "n"}, (["2*n"], ["i"]), (["2*n"], ["i"])) == "refuted"
    assert status({"i": "n"}, (["n", "n"], ["i", "i"]), (["n", "n"], ["i", "i"])) == "refuted"


def test_a_scatter_under_the_guard_of_a_split_is_a_reshape():
    loops, at = {"o": "ceildiv(m*n, 8)", "i": 8}, "(o*8 + i)"
    sides = (["m*n"], [at]), (["m", "n"], [f"{at} // n", f"{at} % n"])

    assert status(loops, *sides, guard=f"{at} < m*n") == "proved"
    assert status(loops, *sides, guard=f"{at} < m*n - 1") == "refuted"
    assert status(loops, *sides) == "refuted"


@pytest.mark.parametrize("column", ["j ^ i % 8", "(j + i) % 8", "7 - j", "j * 3 % 8"])
def test_the_order_of_visits_does_not_matter(column):
    sides = (["8*n"], [f"i*8 + ({column})"]), (["n", 8], ["i", column])

    assert status({"i": "n", "j": 8}, *sides) == "proved"


def test_visits_that_collide_leave_an_element_unwritten():
    sides = (["8*n"], ["i*8 + j * 2 % 8"]), (["n", 8], ["i", "j * 2 % 8"])

    assert "never written" in str(iv.detect_reshape(iv.copy_loops({"i": "n", "j": 8}, *sides)))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: iv.reshape(iv.reshape(x, -1), (-1, 2)), "proved"),
        (lambda x: iv.permute_dims(iv.permute_dims(x)), "proved"),
        (lambda x: iv.pad(x, 1)[1:-1, 1:-1], "proved"),
        (lambda x: iv.concat([x[:, :1], x[:, 1:]], axis=1), "proved"),
        (lambda x: iv.astype(x[None], "float32"), "proved"),
        (iv.permute_dims, "refuted"),
        (lambda x: iv.pad(x[1:], ((1, 0), (0, 0))), "refuted"),
        (lambda x: iv.roll(x, 1, 0), "refuted"),
        (lambda x: -x, "refuted"),
    ],
)
def test_a_fusion_is_a_reshape_when_a_view_would_do(function, expected):
    x = iv.tensor("x", ["m", "n"], "float32")

    assert iv.detect_reshape(iv.Fusion([x], [function(x)])).status == expected
