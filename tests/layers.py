"""Small pieces of model layers, which run with either NumPy or idxverify."""

from workloads import Workload


def _one(function, *inputs):
    return Workload(function, inputs, sizes={})


def lower_triangle(xp, x):
    rows, columns = xp.arange(x.shape[0]), xp.arange(x.shape[1])
    return xp.where(rows[:, None] >= columns, x, -1.0)


LAYERS = {
    "a triangle": _one(lower_triangle, "float32 m n"),
    "counting down": _one(
        lambda xp, x: x + xp.arange(3 * x.shape[0], 0, -3, dtype="int32"), "int32 n"
    ),
    "a padded count": _one(lambda xp, x: xp.pad(xp.arange(x.shape[0]) * x, 2), "int64 n"),
    "powers": _one(lambda xp, x: xp.stack([x**2, x**3, x**4.0], axis=-1), "float32 m n"),
    "a cube in halves": _one(lambda xp, x: (x / 8) ** 3, "float16 n"),
    "rounded and clipped": _one(lambda xp, x: xp.clip(xp.round(xp.abs(x)), 3, 20), "float32 m n"),
    "reflected": _one(lambda xp, x: xp.pad(x, ((1, 0), (2, 2)), mode="reflect"), "float16 m+1 n+2"),
    "edges repeated": _one(lambda xp, x: xp.pad(x, ((0, 3), (2, 1)), mode="edge"), "int8 m n"),
    "row minima": _one(lambda xp, x: xp.min(xp.abs(x) + 1, axis=1), "float32 m n"),
    "column minima": _one(lambda xp, x: xp.min(x, axis=0, keepdims=True), "uint8 m n"),
    "the largest of each row": _one(lambda xp, x: xp.argmax(x, axis=-1), "float32 m n"),
    "the smallest of each column": _one(lambda xp, x: xp.argmin(x, axis=0), "int8 m n"),
    "the largest of all": _one(lambda xp, x: xp.argmax(x, keepdims=True), "int32 m n"),
}
