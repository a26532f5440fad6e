"""Copies whose loops over dynamic sizes are fused, split into blocks and threads, and guarded."""

import itertools
import math

import pytest
from oracles import box, python_value

import idxverify as iv

# Each has its loops, the fused index and the guard, for so many elements.
SPLITS = {
    "blocks": ({"o": "({0} + 255) // 256", "i": "256"}, "(o*256 + i)", "{1} < {0}"),
    "grid stride": (
        {"o": "2", "i": "256", "u": "({0} + 511) // 512"},
        "(u*512 + o*256 + i)",
        "{1} < {0}",
    ),
    "split again": (
        {"o": "({0} + 255) // 256", "i": "86", "u": "3"},
        "(o*256 + (i*3 + u))",
        "{1} < {0} and i*3 + u < 256",
    ),
}
NEAR_MISSES = {
    "no tail": ({"o": "{0} // 256 + 1", "i": "256"}, "(o*256 + i)", "{1} < {0} // 256 * 256"),
    "a thread short": ({"o": "({0} + 255) // 256", "i": "255"}, "(o*256 + i)", "{1} < {0}"),
    "guard too wide": ({"o": "({0} + 255) // 256", "i": "256"}, "(o*256 + i)", "{1} <= {0}"),
    "two blocks": ({"o": "2", "i": "256"}, "(o*256 + i)", "{1} < {0}"),
}
SHAPES = [
    (["n", "m"], ["m", "n"]),
    (["m*n", "k"], ["m", "n", "k"]),
    (["m", "n*128"], ["m", "n", "128"]),
    (["m", "n", "64"], ["m", "n", "2", "32"]),
]


def coordinates(position, shape):
    tails = ["*".join([*shape[k:], "1"]) for k in range(len(shape) + 1)]
    rest = (f"{position} % ({a}) // ({b})" for a, b in itertools.pairwise(tails[1:]))
    return [f"{position} // ({tails[1]})", *rest]


def copy(split, before, after):
    loops, fused, guard = split
    count = f"({'*'.join(after)})"
    sides = ((shape, coordinates(fused, shape)) for shape in (before, after))
    return {i: n.format(count) for i, n in loops.items()}, *sides, guard.format(count, fused)


def script(loops, source, destination, guard, *, where):
    threads = {"o": "blockIdx.x", "i": "threadIdx.x"}
    store = f"B[{', '.join(destination[1])}] = A[{', '.join(source[1])}]"
    nest = [
        f'for {i} in T.thread_binding({n}, thread="{threads[i]}"):'
        if i in threads
        else f"for {i} in range({n}):"
        for i, n in loops.items()
    ]
    nest += ['with T.block("copy"):', f"T.where({guard}); {store}"] if where else []
    nest += [] if where else [f"if {guard}:", store]
    lines = [
        "m, n, k = T.int64(), T.int64(), T.int64()",
        f'A = T.match_buffer(a, ({", ".join(source[0])},), "float32")',
        f'B = T.match_buffer(b, ({", ".join(destination[0])},), "float32")',
        *("    " * depth + line for depth, line in enumerate(nest)),
    ]
    text = "\n    ".join(["@T.prim_func\ndef main(a: T.handle, b: T.handle):", *lines])
    return iv.read_tvmscript(text)["main"]


def is_reshape(loops, source, destination, guard, sizes):
    def position(shape, index, point):
        total = 0
        for extent, at in zip(shape, index, strict=True):
            n, k = python_value(extent, point), python_value(at, point)
            total = total * n + k if 0 <= k < n else math.nan
        return total

    held = {}
    for at in itertools.product(*(range(python_value(n, sizes)) for n in loops.values())):
        point = sizes | dict(zip(loops, at, strict=True))
        if python_value(guard, point):
            held[position(*destination, point)] = position(*source, point)
    return held == {k: k for k in range(python_value("*".join(destination[0]), sizes))}


@pytest.mark.parametrize("shapes", SHAPES)
@pytest.mark.parametrize("split", SPLITS)
def test_a_fused_split_and_guarded_copy_is_a_reshape(split, shapes):
    parts = copy(SPLITS[split], *shapes)

    for function in (script(*parts, where=True), script(*parts, where=False)):
        assert iv.detect_reshape(function).status == "proved"
    assert iv.detect_reshape(iv.copy_loops(*parts)).status == "proved"
    assert is_reshape(*parts, {"m": 2, "n": 3, "k": 47})


@pytest.mark.parametrize("shapes", SHAPES[1:3])
@pytest.mark.parametrize("slip", NEAR_MISSES)
def test_a_near_miss_is_refuted_at_sizes_where_it_shows(slip, shapes):
    parts = copy(NEAR_MISSES[slip], *shapes)

    verdict = iv.detect_reshape(script(*parts, where=True))

    assert verdict.status == "refuted"
    assert not is_reshape(*parts, {size: verdict.counterexample.get(size, 1) for size in "mnk"})


def grouped_copy(guard):
    first = "(o*4 + i) // (2*n) * 2"
    size = f"min(m - {first}, 2)"
    row, column = f"{first} + (o*4 + i) % {size}", f"(o*4 + i) % (2*n) // {size}"
    sides = (["m*n"], [f"({row})*n + {column}"]), (["m", "n"], [row, column])
    return {"o": "ceildiv(m*n, 4)", "i": "4"}, *sides, guard


def test_a_guarded_copy_in_grouped_order_is_a_reshape_by_counting():
    parts = grouped_copy("o*4 + i < m*n")

    verdict = iv.detect_reshape(iv.copy_loops(*parts))

    assert verdict.status == iv.audit(verdict).status == "proved"
    assert all(is_reshape(*parts, sizes) for sizes in box(m=(1, 2, 5), n=(1, 3)))


@pytest.mark.parametrize("guard", ["o*4 + i < m*n - 1", "o*4 + i < m*n and o != 30"])
def test_a_guard_that_drops_an_element_spoils_the_count(guard):
    parts = grouped_copy(guard)

    verdict = iv.detect_reshape(iv.copy_loops(*parts), budget=50_000)

    assert verdict.status == "refuted"
    assert not is_reshape(*parts, {size: verdict.counterexample[size] for size in "mn"})
