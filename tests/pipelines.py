"""Schedules with circular buffers, each with arrays for a number of turns and NumPy's result."""

import numpy as np

import idxverify as iv


def small_integers(shape, dtype="float32"):
    """So that sums are exact in any order."""
    return np.random.default_rng(0).integers(-4, 5, shape).astype(dtype)


def matmul(stages=3, tile=4, assume=()):
    a, b = iv.tensor("a", ["m", "k"], "float32"), iv.tensor("b", ["k", "n"], "float32")
    a3, b3 = a[:, :, None], b[None]
    c = iv.sum(products := a3 * b3, axis=1)
    s = iv.Schedule(iv.Fusion([a, b], [c]), assume)
    s = s.split(c, 2, tile).split(c, 1, tile).split(c, 0, tile).reorder(c, [0, 4, 2, 1, 5, 3])
    for position, kind in enumerate(["blockIdx.y", "blockIdx.x", "", "threadIdx.y", "threadIdx.x"]):
        s = s.parallelize(c, position, kind or "serial")
    s = s.store(a, "shared").store(b, "shared").propagate(c).recompute(a3, b3, products)
    s = s.inline(a, 2).inline(b, 2).parallelize(a, 3, "threadIdx.x")
    s = s.parallelize(b, 3, "threadIdx.y").reorder(b, [0, 1, 3, 2])
    return s.circular_buffer(a, stages).circular_buffer(b, stages)


def row_after_row(stages=3, dtype="float32", lanes=4, threads=8):
    """One block goes through the rows in turn, and each thread reads what it copied."""
    x = iv.tensor("x", ["m", "n"], dtype)
    s = iv.Schedule(iv.Fusion([x], [y := x + x])).split(y, 1, lanes).split(y, 1, threads)
    s = s.parallelize(y, 2, "threadIdx.x").store(x, "shared").propagate(y)
    return s.inline(x, 2).circular_buffer(x, stages)


def transposes(stages=3, dtype="float32"):
    """Each block has a batch of tiles, which it copies in vectors and reads across its threads."""
    x = iv.tensor("x", ["b", "n", 4, 8], dtype)
    y = iv.permute_dims(x, (0, 1, 3, 2))
    s = iv.Schedule(iv.Fusion([x], [y])).circular_buffer(x, stages)
    s = s.merge(x, 2, 3).split(x, 2, 4).merge(y, 2, 3).split(y, 2, 8, inner=False)
    for tensor in (x, y):
        s = s.parallelize(tensor, 0, "blockIdx.x").parallelize(tensor, 2, "threadIdx.x")
    return s.parallelize(x, 3, "vectorize").inline(x, 2)


def computed(stages=2):
    """What it stages is no plain copy, so it is stored at once."""
    x = iv.tensor("x", ["n"], "float32")
    y = (padded := iv.pad(x, [(3, 2)])) * 2
    s = iv.Schedule(iv.Fusion([x], [y]))
    for tensor in (padded, y):
        s = s.split(tensor, 0, 8).parallelize(tensor, 1, "threadIdx.x")
    return s.inline(padded, 1).circular_buffer(padded, stages)


def cases(turns):
    """By name: a schedule's maker, its inputs for so many turns, and its result."""
    a, b = small_integers((9, 4 * turns - 1)), small_integers((4 * turns - 1, 6))
    rows, line = small_integers((3, 32 * turns - 5)), small_integers(8 * turns - 5)
    tiles = small_integers((2, turns, 4, 8))
    halves, bytes_ = tiles.astype("float16"), tiles.astype("int8")
    return {
        "matmul": (matmul, (a, b), a @ b),
        "row after row": (row_after_row, (rows,), 2 * rows),
        "vectors of 16 bytes": (transposes, (tiles,), tiles.swapaxes(2, 3)),
        "vectors of 8": (lambda: transposes(4, "float16"), (halves,), halves.swapaxes(2, 3)),
        "vectors of 4": (lambda: transposes(2, "int8"), (bytes_,), bytes_.swapaxes(2, 3)),
        "computed": (computed, (line,), 2 * np.pad(line, (3, 2))),
    }
