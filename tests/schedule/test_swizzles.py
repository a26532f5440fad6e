import itertools

import numpy as np
import pytest
from oracles import swizzled
from schedules import assert_close, tile_transpose
from workloads import random_array

import idxverify as iv
from idxverify.api import variants_of

TABLES = {
    "zshape": "1 2 3 / 6 5 4 / 7 8 9",
    "xor": "1 2 3 4 / 6 5 8 7 / 11 12 9 10 / 16 15 14 13",
    "cyclic_shift": "1 2 3 4 / 8 5 6 7 / 11 12 9 10 / 14 15 16 13",
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_swizzle_scatters_a_square_and_its_inverse_restores_it(kind):
    table = np.array([row.split() for row in TABLES[kind].split("/")], "int32")
    x, square = iv.tensor("x", table.shape, "int32"), np.sort(table, None).reshape(table.shape)
    there = iv.swizzle(x, kind)

    moved, back = iv.simulate(
        iv.Fusion([x], [there, iv.swizzle(there, kind, inverse=True)]), square
    )

    assert (moved == table).all() and (back == square).all()


@pytest.mark.parametrize("kind", TABLES)
def test_a_swizzle_is_accepted_exactly_where_it_is_a_bijection(kind):
    for rows, columns in itertools.product(range(2, 9), repeat=2):
        cells = set(itertools.product(range(rows), range(columns)))
        if {(x, swizzled(kind, x, y, rows, columns)) for x, y in cells} == cells:
            assert iv.plan_predicates(iv.Domain([rows, columns]).swizzle(kind, 0, 1)).kept == ()
        else:
            with pytest.raises(iv.ScheduleError, match=r"\(\d, \d\) .*lands? on offset"):
                iv.Domain([rows, columns]).swizzle(kind, 0, 1)


@pytest.mark.parametrize(("bits", "base", "shift"), [(3, 4, 3), (2, 0, 3), (2, 1, -2), (0, 2, 1)])
def test_cutes_swizzle_is_the_masked_xor(bits, base, shift):
    offsets, cute = np.arange(2048), iv.Cute(bits, base, shift)
    masked = offsets & (1 << bits) - 1 << base + max(shift, 0)

    assert (cute(offsets) == offsets ^ (masked >> shift if shift > 0 else masked << -shift)).all()
    domain = iv.Domain([2048]).swizzle(cute, 0).split(0, 7)
    assert [bound.name for bound in iv.plan_predicates(domain).kept] in (
        ["iS1 upper"],
        ["iS0 upper"],
    )


def test_the_tma_modes_take_a_column_of_vectors_from_many_ways_to_one():
    assert iv.Cute.tma(128) == iv.Cute(3, 4, 3) and iv.Cute.tma(32, 2) == iv.Cute(1, 3, 3)
    for row in (32, 64, 128):
        column = iv.SharedAccess(f"threadIdx.x * {row // 2}", 2, 8, vector=8)

        assert [column.conflict(s).ways for s in (None, iv.Cute.tma(row, 2))] == [row // 16, 1]


@pytest.mark.parametrize(
    ("kind", "ways"), [(None, 32), ("xor", 1), ("cyclic_shift", 1), ("zshape", 16)]
)
def test_a_swizzle_sets_the_ways_in_which_a_transpose_reads(kind, ways):
    schedule, tile = tile_transpose(kind)

    conflicts = iv.bank_conflicts(schedule)[tile]

    assert (conflicts.read_ways, conflicts.write_ways, len(conflicts.read.threads)) == (
        ways,
        1,
        ways,
    )


def three_steps():
    x = iv.tensor("x", [2, 32], "float32")
    y = -(b := (a := x * 2) + 1)
    s = iv.Schedule(iv.Fusion([x], [y])).split(y, 1, 16).split(y, 2, 4).propagate(y)
    return s, a, b, y


ACCEPTED = {
    "a producer inlined into a data swizzle": lambda s, a, b, y: (
        s.store(b, "shared").swizzle(b, "xor", 2, 3).inline(b, 2).inline(a, -1)
    ),
    "a data swizzle that is merged and split": lambda s, a, b, y: (
        s.store(b, "shared").swizzle(b, "cyclic_shift", 2, 3).merge(b, 2, 3).split(b, 2, 3)
    ),
    "a whole loop swizzle inlined": lambda s, a, b, y: s.swizzle(
        b, "zshape", 2, 3, mode="loop"
    ).inline_most(),
    "a producer inlined into a loop swizzle": lambda s, a, b, y: (
        s.swizzle(y, "xor", 2, 3, mode="loop").propagate(y).inline_most()
    ),
    "a loop swizzle of blocks": lambda s, a, b, y: (
        s.swizzle(y, "zshape", 0, 1, mode="loop")
        .parallelize(y, 0, "blockIdx.x")
        .parallelize(y, 1, "blockIdx.y")
        .inline(b, 2)
    ),
}
REFUSED = {
    "both swizzled and vectorized": lambda s, a, b, y: s.swizzle(b, "xor", 2, 3).parallelize(
        b, 3, "vectorize"
    ),
    "iS.* is both swizzled and vectorized": lambda s, a, b, y: s.parallelize(
        b, 3, "vectorize"
    ).swizzle(b, "xor", 3, 2),
    "a global tensor's layout": lambda s, a, b, y: s.swizzle(y, "xor", 2, 3),
    "must be a final loop axis": lambda s, a, b, y: s.swizzle(b, "zshape", 2, 3, mode="loop").merge(
        b, 2, 3
    ),
    "half inline the loop swizzle": lambda s, a, b, y: s.swizzle(
        b, "zshape", 2, 3, mode="loop"
    ).inline(a, 3),
    "is in a data swizzle": lambda s, a, b, y: s.swizzle(b, "xor", 2, 3).inline(b, 3),
    "not known to store to neighbouring": lambda s, a, b, y: variants_of(
        s.store(b, "shared").swizzle(b, iv.Cute(2, 0, 2)).parallelize(b, 3, "vectorize")
    ),
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_swizzled_schedule_gives_the_same_result(name):
    array = random_array([2, 32], "float32")

    assert_close(iv.simulate(ACCEPTED[name](*three_steps()), array), -(array * 2 + 1))


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_its_cause(message):
    with pytest.raises(iv.ScheduleError, match=message):
        REFUSED[message](*three_steps())
