"""Small pieces of model layers, which run with either NumPy or idxverify."""

from workloads import Workload


def _one(function, *inputs):
    return Workload(function, inputs, sizes={})


def lower_triangle(xp, x):
    rows, columns = xp.arange(x.shape[0]), xp.arange(x.shape[1])
    return xp.where(rows[:, None] >= columns, x, -1.0)


def causal_softmax(xp, x):
    at = xp.arange(x.shape[-1])
    e = xp.where(at[:, None] >= at, xp.exp(x / 64), 0.0)
    return e / xp.sum(e, axis=-1, keepdims=True)


def in_range(indices, x, axis):
    """Half of them negative."""
    return indices % (2 * x.shape[axis]) - x.shape[axis]


def taken_twice(xp, x, k):
    k = in_range(k, x, 0)
    return xp.take(x, xp.take(k, k)) + xp.take(x, k)


def padded_gather(xp, x, k):
    padded = xp.pad(x, ((1, 0), (0, 0)), constant_values=3)
    return xp.pad(xp.take(padded, in_range(k, padded, 0), axis=0), 1)


def loss(xp, x, labels):
    top = xp.max(x, axis=1, keepdims=True)
    return top - xp.take_along_axis(x, in_range(labels, x, 1), axis=1)


LAYERS = {
    "a triangle": _one(lower_triangle, "float32 m n"),
    "counting down": _one(
        lambda xp, x: x + xp.arange(3 * x.shape[0], 0, -3, dtype="int32"), "int32 n"
    ),
    "a padded count": _one(lambda xp, x: xp.pad(xp.arange(x.shape[0]) * x, 2), "int64 n"),
    "powers": _one(lambda xp, x: xp.stack([x**2, x**3, x**4.0], axis=-1), "float32 m n"),
    "a cube in halves": _one(lambda xp, x: (x / 8) ** 3, "float16 n"),
    "rounded and clipped": _one(lambda xp, x: xp.clip(xp.round(xp.abs(x)), 3, 20), "float32 m n"),
    "clipped by a wider tensor": _one(
        lambda xp, x, y: xp.clip(x, 1e5, y * 1e5), "float16 n", "float32 n"
    ),
    "clipped past its type": _one(lambda xp, x: xp.clip(x, 0, 255), "int8 n"),
    "a causal softmax": _one(causal_softmax, "float32 m n n"),
    "reflected": _one(lambda xp, x: xp.pad(x, ((1, 0), (2, 2)), mode="reflect"), "float16 m+1 n+2"),
    "edges repeated": _one(lambda xp, x: xp.pad(x, ((0, 3), (2, 1)), mode="edge"), "int8 m n"),
    "row minima": _one(lambda xp, x: xp.min(xp.abs(x) + 1, axis=1), "float32 m n"),
    "column minima": _one(lambda xp, x: xp.min(x, axis=0, keepdims=True), "uint8 m n"),
    "the largest of each row": _one(lambda xp, x: xp.argmax(x, axis=-1), "float32 m n"),
    "the smallest of each column": _one(lambda xp, x: xp.argmin(x, axis=0), "int8 m n"),
    "an embedding": _one(
        lambda xp, x, k: xp.take(x, in_range(k, x, 0), axis=0), "float16 m 8*n", "int64 a b"
    ),
    "rows of odd length": _one(
        lambda xp, x, k: xp.take(x, in_range(k, x, 0), axis=0), "int8 m n", "int32 a"
    ),
    "columns": _one(
        lambda xp, x, k: -xp.take(x, in_range(k, x, 1), axis=1), "float32 m n", "int64 a"
    ),
    "flat elements": _one(lambda xp, x, k: xp.take(x, in_range(k, x, 0)), "float32 m n", "int32 a"),
    "taken twice": _one(taken_twice, "float32 m", "int64 m"),
    "a padded gather of a pad": _one(padded_gather, "float32 m n", "int64 a"),
    "a loss": _one(loss, "float32 m n", "int64 m 1"),
    "a sum of rows": _one(
        lambda xp, x, k: xp.sum(xp.take(x, in_range(k, x, 0), axis=0), 0), "int32 m n", "int64 a"
    ),
    "the largest of all": _one(lambda xp, x: xp.argmax(x, keepdims=True), "int32 m n"),
}
