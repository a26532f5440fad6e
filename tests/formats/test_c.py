import random

import pytest
from oracles import box, changed_points, python_value, random_expression

import idxverify as iv


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x / 2 * 10 + x % 2", -31),
        ("!x || x < 0 && 1 ? 32LL : 0x10", 32),
        ("(int64_t)x + static_cast<int>(010) + (x < 0)", 2),
        ("x & 1 == 0", 0),
        ("unsigned x; x / 2 + (short)65537", 2147483645),
        ("-1 < 1u", 0),
        ("-1 < 1u + 0LL", 1),
        ("0xFFFFFFFF + 1", 0),
        ("4294967295 + 1", 4294967296),
        ("1 << 31", -2147483648),
        ("ceilDiv(x, 4) /* as kernels define it */", -1),
        ("(int8_t)(x * 20);", 116),
    ],
)
def test_c_has_cs_meaning(text, value):
    x = 2**32 - 7 if "unsigned x" in text else -7

    assert python_value(iv.parse(text, syntax="c"), {"x": x}) == value


@pytest.mark.parametrize(
    ("steps", "printed", "ours"),
    [
        (
            [(0, 32)],
            "((((((i0 * 32LL) + i1) >= 0LL) && (((i0 * 32LL) + i1) < 128LL)) && (i1 >= 0LL)) && "
            "(i1 < 32LL))",
            1,
        ),
        (
            [(0, 1), (1, 1)],
            "i0 * 32LL + (i1 - 1LL) >= 0LL && i0 * 32LL + (i1 - 1LL) < 128LL && i1 - 1LL >= 0LL && "
            "i1 - 1LL < 33LL && i1 - 1LL >= 0LL && i1 - 1LL < 32LL",
            2,
        ),
        (
            [(-16, 0), (0, 24)],
            "i0 * 32LL + (i1 + 16LL) >= 0LL && i0 * 32LL + (i1 + 16LL) < 128LL && i1 >= 0LL && "
            "i1 < 16LL",
            1,
        ),
    ],
)
def test_nvfusers_comparisons_after_a_resize_are_equivalent_to_the_plans(steps, printed, ours):
    domain = iv.Domain([128]).split(0, 4, inner=False)
    for widths in steps:
        domain = domain.resize(1, *widths)
    plan, inner = iv.plan_predicates(domain, "trunc"), domain.loop[1]
    guard = iv.to_c(iv.all_of(plan.conditions)).replace(inner.name, "i1")
    loops = f"0 <= i0 && i0 < 4 && 0 <= i1 && i1 < {inner.extent}"

    assert len(plan.kept) == ours
    assert iv.prove(f"({printed}) == ({guard})", loops, syntax="c").status == "proved"


def test_c_given_as_python_gets_a_hint_and_so_does_the_reverse():
    for text in ("a > 0 && b > 0", "x / 2 == 0", "x < 32LL", "!a", "a ? b : c"):
        with pytest.raises(iv.InputError, match="looks like C"):
            iv.prove(text)
    with pytest.raises(iv.InputError, match="leave out"):
        iv.prove("x // 2 == 0", syntax="c")


def test_what_is_printed_as_c_reads_back_with_the_same_value():
    rng, points = random.Random(0), box(a=(-7, 0, 5), b=(-3, 2), c=(-1, 0, 4))
    for _ in range(60):
        text = random_expression(rng, 3)

        in_c = iv.to_c(text)

        assert not changed_points(text, iv.parse(in_c, syntax="c"), points), text
        simpler = iv.to_c(iv.simplify(in_c, syntax="c"))
        assert not changed_points(text, iv.parse(simpler, syntax="c"), points), text
