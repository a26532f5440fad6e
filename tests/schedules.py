"""Hand-made schedules that use each kind of buffer, with arrays and NumPy's results for them."""

import numpy as np
from workloads import random_array

import idxverify as iv


def tile_transpose(kind=None, memory="shared"):
    """Thread (x, y) writes element [y, x] of a 32 by 32 tile, and reads [x, y]."""
    x = iv.tensor("x", [32, 32], "float32")
    y = iv.permute_dims(tile := -x)
    s = iv.Schedule(iv.Fusion([x], [y])).store(tile, memory)
    s = s if kind is None else s.swizzle(tile, kind, 0, 1)
    for tensor in (tile, y):
        s = s.parallelize(tensor, 0, "threadIdx.y").parallelize(tensor, 1, "threadIdx.x")
    return s, tile


def tiles_in_a_loop():
    x = iv.tensor("x", ["n", 8, 8], "float32")
    y = iv.permute_dims(tile := -x, (0, 2, 1))
    s = iv.Schedule(iv.Fusion([x], [y])).store(tile, "shared")
    for tensor in (tile, y):
        s = s.parallelize(tensor, 1, "threadIdx.y").parallelize(tensor, 2, "threadIdx.x")
    return s.inline(tile, 1)


def row_sums(threads=48, function=iv.sum, dtype="float32"):
    x = iv.tensor("x", ["m", "n"], dtype)
    y = function(x, 1)
    s = iv.Schedule(iv.Fusion([x], [y])).split(y, 1, threads).split(y, 0, 2)
    for position, kind in ((0, "blockIdx.x"), (1, "threadIdx.y"), (3, "threadIdx.x")):
        s = s.parallelize(y, position, kind)
    return s


def sums_row_after_row():
    """One block adds up every row, four lanes at a time."""
    x = iv.tensor("x", ["m", "n"], "float32")
    y = iv.sum(x, 1)
    s = iv.Schedule(iv.Fusion([x], [y])).split(y, 1, 4).split(y, 1, 7)
    return s.parallelize(y, 2, "threadIdx.x").parallelize(y, 3, "vectorize")


def rows_less_their_sums():
    """Every thread uses the total of a join, whose memory the next row's join takes over."""
    x = iv.tensor("x", ["m", "n"], "float32")
    y = x - (total := iv.sum(x, 1, keepdims=True))
    s = iv.Schedule(iv.Fusion([x], [y]))
    for tensor in (total, y):
        s = s.split(tensor, 1, 7).parallelize(tensor, 2, "threadIdx.x")
    return s.inline(total, 1)


def sums_across_blocks():
    x = iv.tensor("x", ["m", "n"], "float32")
    y = iv.mean(x, 0)
    s = iv.Schedule(iv.Fusion([x], [y])).split(y, 0, 4).split(y, 1, 3)
    return s.parallelize(y, 0, "blockIdx.x").parallelize(y, 2, "threadIdx.z")


def inlined_broadcast(binding="serial"):
    row, x = iv.tensor("row", [1, "n"], "float32"), iv.tensor("x", ["m", "n"], "float32")
    y = (t := -row) + x
    s = iv.Schedule(iv.Fusion([row, x], [y])).merge(y, 0, 1)
    s = s.split(y, 0, 6 if binding == "unswitch" else 5).split(y, 1, 2)
    return s.propagate(y).parallelize(y, 1, binding).inline(t, 2)


def cases():
    """Each schedule, its arrays, and what NumPy gives."""
    square, cube = random_array([32, 32], "float32"), random_array([3, 8, 8], "float32")
    rows, ints = random_array([7, 131], "float32"), random_array([7, 131], "int8")
    for kind in (None, "xor", "zshape", "cyclic_shift"):
        yield f"tile, {kind}", tile_transpose(kind)[0], [square], -square.T
    yield "tiles in a loop", tiles_in_a_loop(), [cube], -cube.transpose(0, 2, 1)
    for threads in (7, 16, 48, 64):
        yield f"sum over {threads} threads", row_sums(threads), [rows], rows.sum(1)
    yield "integer sum", row_sums(64, dtype="int8"), [ints], ints.sum(1)
    yield "max of negatives", row_sums(32, iv.max), [-abs(rows)], (-abs(rows)).max(1)
    with_nans = np.where(np.eye(*rows.shape, dtype=bool), np.nan, rows)
    yield "max with NaNs", row_sums(32, iv.max), [with_nans], with_nans.max(1)
    yield "sums row after row", sums_row_after_row(), [rows], rows.sum(1)
    yield "rows less their sums", rows_less_their_sums(), [rows], rows - rows.sum(1, keepdims=True)
    yield "mean across blocks", sums_across_blocks(), [rows], rows.mean(0)
    for binding in ("serial", "unswitch", "threadIdx.x"):
        yield f"broadcast, {binding}", inlined_broadcast(binding), [rows[:1], rows], rows - rows[:1]


CASES = {name: rest for name, *rest in cases()}


def assert_close(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), rtol=1e-5, atol=1e-3)
