"""Layouts against CuTe's definition, worked out in plain integers."""

import itertools
import math
import random

import pytest

import idxverify as iv
from idxverify.expr import evaluate


def random_nests(rng, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice((1, 2, 2, 3, 4)), rng.choice((0, 1, 1, 2, 4, 6, 8, 16, -2))
    return tuple(
        zip(*(random_nests(rng, depth - 1) for _ in range(rng.randint(1, 2))), strict=True)
    )


def printed(nest, rng):
    if isinstance(nest, int):
        return f"{rng.choice(('_', ''))}{nest}"
    return f"({','.join(printed(part, rng) for part in nest)})"


def offsets_of(shape, stride):
    """In order: the first mode is the fastest."""
    if isinstance(shape, int):
        return [k * stride for k in range(shape)]
    return [sum(parts) for parts in itertools.product(*map(offsets_of, shape[::-1], stride[::-1]))]


def swizzled(offset, bits, base, shift):
    source = offset & ((1 << bits) - 1) << base + max(shift, 0)
    return offset ^ (source >> shift if shift > 0 else source << -shift)


def random_layout(seed):
    rng = random.Random(seed)
    shape, stride = random_nests(rng, 2)
    text, offsets = f"{printed(shape, rng)}:{printed(stride, rng)}", offsets_of(shape, stride)
    if rng.random() < 0.3:
        bits, base, start = rng.randint(0, 2), rng.randint(0, 2), rng.choice((0, 0, 4))
        shift = rng.choice((2, 3, -2))
        text = f"Sw<{bits},{base},{shift}> o _{start} o {text}"
        offsets = [swizzled(start + offset, bits, base, shift) for offset in offsets]
    return iv.Layout(text), shape, offsets


def test_a_thousand_layouts_give_cutes_offsets():
    for layout, shape, offsets in map(random_layout, range(1000)):
        at, modes = layout("i"), shape if isinstance(shape, tuple) else (shape,)
        assert [evaluate(at, {"i": i}) for i in range(int(layout.size))] == offsets, layout
        extents = [len(offsets_of(mode, mode)) for mode in modes]
        last = [extent - 1 for extent in extents]
        assert int(layout(*last)) == offsets[-1] and str(iv.Layout(str(layout))) == str(layout)
        assert int(layout(*[0] * (len(last) - 1), last[-1])) == offsets[-math.prod(extents[:-1])]
        assert layout.swizzle or int(layout.cosize) == max(offsets) - min(offsets) + 1


def is_in_vectors(offsets, width):
    runs = [offsets[k : k + width] for k in range(0, len(offsets), width)]
    return all(run[0] % width == 0 and run == [*range(run[0], run[0] + width)] for run in runs)


def test_what_is_proved_of_a_layout_is_what_its_offsets_show():
    for layout, _, offsets in map(random_layout, range(150)):
        is_injective = len(set(offsets)) == len(offsets)
        assert layout.injective().status == ("proved" if is_injective else "refuted"), layout
        widths = [width for width in (1, 2, 4, 8, 16) if is_in_vectors(offsets, width)]
        assert layout.vector_width() == widths[-1], layout
        is_identity = offsets == [*range(len(offsets))]
        same = layout.equals(iv.Layout(str(len(offsets))))
        assert same.status == ("proved" if is_identity else "refuted"), layout


def test_extents_and_strides_may_be_symbols():
    rows = iv.Layout("(n, m):(1, pitch)")

    assert rows.injective("pitch >= n").status == "proved"
    assert rows.injective("pitch >= n - 1").status == "refuted"
    assert rows.equals(iv.Layout("m * n:1"), "pitch == n").status == "proved"
    assert iv.Layout("(8*k, m):(1, 4*p)").vector_width() == 4


def test_a_swizzle_before_a_pointer_acts_on_bytes():
    layout = iv.Layout("Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)")

    assert layout.swizzle == iv.Cute.tma(128, 2) and int(layout(1, 0)) == 72


def test_a_pointer_within_a_swizzles_pattern_is_refused():
    text = "Sw<3,4,3> o smem_ptr[16b](0x7f0000000{}) o (8,64):(64,1)"

    assert int(iv.Layout(text.format(400))(1, 0)) == 72
    with pytest.raises(iv.InputError, match="starts within the swizzle's pattern"):
        iv.Layout(text.format(480))


def test_a_picture_marks_the_offsets_that_are_shared():
    assert iv.draw(iv.Layout("(3,2):(1,2)")).svg.count('class="shared"') == 2
    assert iv.Layout("n:1")._repr_svg_() is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(2,3):(1,2,3)", "does not nest"),
        ("(?,4):(1,?)", "a name for its"),
        ("(0,2):(1,1)", "at least 1"),
        ("(2,2):(1,2) o (2):(1)", "Only a swizzle"),
        ("(2,3", "Column"),
        ("(" * 99 + "2" + ")" * 99, "limited to"),
    ],
)
def test_other_text_is_refused(text, message):
    with pytest.raises(iv.InputError, match=message):
        iv.Layout(text)
