"""Lanes that pick their elements from whole vectors: steps, repeats, flips, pairs and borders."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest
from host import run_program
from planting import planted
from row_layers import program_for
from workloads import PICKING, Workload, assert_same, random_array, random_window

import idxverify as iv
from cuda_backend.emit import emit
from idxverify.expr import conjunction, conjuncts
from idxverify.ir import Load, loads_in
from idxverify.ir.nodes import Picks


def program_and_array(name, dtype="float16"):
    function, width = PICKING[name]
    layer, array = (
        Workload(function, (f"{dtype} m {width}*n",), {}),
        random_array([3, width * 32], dtype),
    )
    return *program_for(layer.fusion(), [array]), array


@pytest.mark.parametrize("name", PICKING)
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_lanes_share_their_loads_and_get_their_own_elements(name, dtype):
    program, sizes, array = program_and_array(name, dtype)

    assert all(load.picks for load in loads_in(program.body))
    assert_same(run_program(program, [array], sizes), PICKING[name][0](np, array))


@pytest.mark.parametrize("seed", range(12))
def test_a_random_slice_gives_what_numpy_gives(seed):
    rng = random.Random(seed)
    step, dtype = rng.choice([-2, -1, 1, 2, 3, 4]), rng.choice(["int8", "float16", "float32"])
    start = rng.randrange(abs(step) + 16)
    key = slice(start, start - 16 - abs(step), step) if step > 0 else slice(None, None, step)
    x = iv.tensor("x", ["m", f"{abs(step)}*n + 16"], dtype)
    array = random_array([3, abs(step) * 48 + 16], dtype)
    program, sizes = program_for(iv.Fusion([x], [x[:, key]]), [array])

    assert_same(run_program(program, [array], sizes), array[:, key])


@pytest.mark.parametrize("seed", range(12))
def test_a_random_window_over_a_border_gives_what_numpy_gives(seed):
    layer, arrays = random_window(seed)
    program, sizes = program_for(layer.fusion(), arrays)

    assert any(load.reads_vectors for load in loads_in(program.body))
    assert_same(run_program(program, arrays, sizes), layer.function(np, *arrays))


def doubts(program):
    report = iv.check_program(program)
    return " ".join(x.statement for x in report.obligations if x.status != "proved")


@pytest.mark.parametrize(
    "bug",
    [
        lambda picks: picks._replace(places=(*picks.places[:-1], picks.places[-1] - 1)),
        lambda picks: picks._replace(places=tuple(place + 1 for place in picks.places)),
        lambda picks: picks._replace(places=picks.places[:-1]),
        lambda picks: picks._replace(width=16),
        lambda picks: picks._replace(width=6),
        lambda picks: Picks(1, (0,) * len(picks.places)),
    ],
    ids=["a wrong place", "unaligned", "a lane short", "too wide", "no vector", "one for all"],
)
@pytest.mark.parametrize("name", ["every second", "delayed"])
def test_a_planted_bug_is_not_proved(bug, name):
    program, _, _ = program_and_array(name)

    wrong = planted(program, Load, lambda load: replace(load, picks=bug(load.picks)))

    assert not doubts(program)
    assert re.search("contiguous and aligned", doubts(wrong))


def test_a_load_is_not_wide_where_a_border_passes_between_its_lanes():
    program, _, _ = program_and_array("a border", "int8")

    wrong = planted(program, Load, lambda load: replace(load, wide=True, picks=None))

    assert re.search("contiguous and aligned", doubts(wrong))


def test_a_vector_that_could_pass_the_end_is_not_proved():
    x, array = iv.tensor("x", ["16*n - 1"], "float16"), random_array([31], "float16")
    program, _ = program_for(iv.Fusion([x], [x[::2]]), [array])
    picks = Picks(8, tuple(range(0, 16, 2)))

    wrong = planted(program, Load, lambda load: replace(load, picks=picks))

    assert not any(load.picks for load in loads_in(program.body))
    assert re.search("contiguous and aligned", doubts(wrong))


def test_the_launcher_must_check_that_the_array_is_aligned():
    program, _, _ = program_and_array("every second")
    rest = [
        part for part in conjuncts(program.condition) if part is not program.inputs[0].is_aligned
    ]

    assert "checks each layout" in doubts(replace(program, condition=conjunction(rest)))


def repeated_and_padded(xp, x):
    repeated = xp.reshape(xp.broadcast_to(x[..., None], (*x.shape, 4)), (*x.shape[:2], -1))
    return xp.permute_dims(xp.pad(repeated, [(0, 0), (0, 0), (4, 4)]), (1, 2, 0))


def joined_and_thinned(xp, x):
    turned = xp.permute_dims(x, (1, 0, 2))
    return xp.concat([turned[:2], turned], axis=0)[:, :, ::2]


def doubled_and_turned(xp, x):
    return xp.permute_dims(xp.permute_dims(xp.concat([x, x], axis=2), (0, 2, 1)), (2, 1, 0))


def repeated_padded_and_flipped(xp, x):
    a, b, c = x.shape
    repeated = xp.reshape(xp.broadcast_to(x[:, :, None], (a, b, 2, c)), (a, 2 * b, c))
    return xp.flip(xp.pad(repeated, [(1, 4), (0, 0), (0, 0)]))


def padded_and_repeated(xp, x):
    rows, length = (padded := xp.pad(x, [(0, 3), (0, 0)])).shape
    return xp.reshape(xp.broadcast_to(padded[..., None], (rows, length, 3)), (rows, length * 3))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("function", "declared"),
    [
        (repeated_padded_and_flipped, "float16 4 m n"),
        (padded_and_repeated, "float32 8 b"),
        (repeated_and_padded, "float16 m n 16"),
        (joined_and_thinned, "float64 m 3 n"),
        (doubled_and_turned, "float16 3 n 128"),
    ],
)
def test_lanes_share_a_guard_only_where_the_checker_can_follow(function, declared, order):
    layer = Workload(function, (declared,), {})
    [(dtype, shape)] = layer.shapes({"b": 2, "m": 5, "n": 14})
    array = np.asarray(random_array(shape, dtype), order=order)

    assert_same(iv.simulate(layer.fusion(), array), function(np, array))


def test_vectors_that_lie_far_apart_take_no_room_for_those_between():
    x, array = iv.tensor("x", [3, 1024], "float16"), random_array([3, 1024], "float16")
    padded = iv.pad(iv.permute_dims(x, (1, 0)), [(0, 0), (0, 1)])
    program, sizes = program_for(iv.Fusion([x], [padded]), [array])

    assert "Picked<float16, 2, 4>" in emit(program).text
    assert_same(run_program(program, [array], sizes), np.pad(array.T, [(0, 0), (0, 1)]))
