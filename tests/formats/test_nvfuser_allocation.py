import itertools

import pytest

import idxverify as iv
from idxverify.expr import evaluate

DUMP = """
T2_g_float[iS0{6}, iS7{3}, iS8{4}, bS2{1}]
 logical domain : (iS0{6}, iS1{12}, bS2{1})
 allocation domain : (iS5{2}, bS2{1}, iS0{6}, iS6{6})
 contiguity: t n t t
  Split: iS1{12} by factor 6 -> iS5{2}, iS6{6}
  Split: iS1{12} by factor 4 -> iS7{3}, iS8{4}
 loop domain : (iS0{6}, iS7{3}, iS8{4}, bS2{1})
"""


def domain_in(text):
    return iv.read_nvfuser(text)["T2"]


@pytest.mark.parametrize("prefix", ["", "  // "])
def test_each_loop_point_is_stored_where_the_allocation_domain_puts_it(prefix):
    domain = domain_in(DUMP.replace("\n", f"\n{prefix}"))

    assert [axis.name for axis in domain.allocation.axes] == ["iS5", "bS2", "iS0", "iS6"]
    for row, outer, inner in itertools.product(range(6), range(3), range(4)):
        half, column = divmod(outer * 4 + inner, 6)
        point = {"iS0": row, "iS7": outer, "iS8": inner, "bS2": 0}
        assert evaluate(domain.offset, point) == half * 36 + row * 6 + column


def test_an_axis_that_is_not_contiguous_has_a_symbol_for_its_stride():
    strides = domain_in(DUMP.replace("t n t t", "t n f t")).allocation.strides

    assert list(map(str, strides)) == ["6 * T2.stride2", "0", "T2.stride2", "1"]


def test_a_dump_with_no_allocation_is_row_major_and_stays_so_through_later_steps():
    lines = (x for x in DUMP.splitlines() if "iS5" not in x and "contiguity" not in x)
    domain = domain_in("\n".join(lines)).name_loops(["row", "outer", "inner", None]).merge(1, 2)

    assert str(domain.allocation) == "stored as [row{6}, iS1{12}, bS2{1}] with strides [12, 1, 0]"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("t n t t", "t n t", "Line 5: T2 has 4 stored axes, but 3 contiguity flags"),
        ("Split: iS1{12} by factor 6 -> iS5{2}, iS6{6}", "", "does not say how T2 gets iS5, iS6"),
    ],
)
def test_an_allocation_that_cannot_be_read_stops_only_those_who_ask_for_it(old, new, message):
    domain = domain_in(DUMP.replace(old, new))

    assert iv.plan_predicates(domain).conditions == ()
    with pytest.raises(iv.InputError, match=message):
        str(domain.offset)
