"""Functions that run with either NumPy or idxverify, and arrays to try them on."""

import random

import numpy as np
import suite

import idxverify as iv


class Workload(suite.Workload):
    def arrays(self, seed, sizes=(1, 2, 3, 5, 8, 19)):
        rng = random.Random(seed)
        shapes = self.shapes({name: rng.choice(sizes) for name in "abcmn"})
        return [random_array(shape, dtype, seed + k) for k, (dtype, shape) in enumerate(shapes)]


def random_array(shape, dtype, seed=0):
    values = np.random.default_rng(seed).standard_normal(shape) * 20
    return np.asarray(
        values > 0 if dtype == "bool" else values.astype("int64") if "int" in dtype else values
    ).astype(dtype)


def assert_same(got, want, tolerance=0.0):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if "float" in want.dtype.name:
        np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), rtol=tolerance)
    else:
        np.testing.assert_array_equal(got, want)


def rotate_halves(xp, x, angle):
    heads = xp.permute_dims(xp.reshape(x, (x.shape[0], x.shape[1], 2, 64)), (0, 2, 1, 3))
    wide = xp.astype(heads, "float32")
    return xp.astype(wide + xp.concat([-wide[..., 32:], wide[..., :32]], axis=3) * angle, x.dtype)


def _one(function, *inputs):
    return Workload(function, inputs, sizes={})


WORKLOADS = {
    "split then pad": _one(
        lambda xp, x: xp.pad(xp.reshape(x, (-1, 12)), ((0, 0), (2, 1))), "float32 12*n"
    ),
    "pad all round": _one(lambda xp, x: xp.pad(x, 1, constant_values=7), "bfloat16 a b c"),
    "pad twice": _one(lambda xp, x: xp.pad(xp.reshape(xp.pad(x, (1, 2)), -1), (3, 0)), "int8 m n"),
    "pad inner rows": _one(lambda xp, x: xp.pad(x[1:-1], ((1, 1), (0, 0))), "float32 m+2 8"),
    "rotate halves": _one(rotate_halves, "bfloat16 m n 128", "float32 n 64"),
    "trim": _one(lambda xp, x: x[1:, 2:-1], "float16 m+1 n+3"),
    "stepped": _one(lambda xp, x: x[::-2, None, 1::3], "int32 m n+1"),
    "clamped": _one(lambda xp, x: x[:4, -3:], "float64 m n"),
    "one row": _one(lambda xp, x: x[-1, ...], "int64 m n"),
    "join": _one(lambda xp, a, b: xp.concat([a, b, a], axis=1), "uint8 m a", "int8 m b"),
    "transpose": _one(lambda xp, x: xp.permute_dims(x, (2, 0, 1)), "float32 a b c"),
    "regroup": _one(lambda xp, x: xp.reshape(xp.flip(x, 1), x.shape[::-1]), "float32 m n"),
    "roll": _one(lambda xp, x: xp.roll(x, (2, -5), axis=(0, 1)), "float16 m n"),
    "roll flat": _one(lambda xp, x: xp.roll(x, 3), "bool m n"),
    "outer sum": _one(lambda xp, a, b: xp.expand_dims(a, 1) + b, "float32 m", "int32 n"),
    "repeat": _one(
        lambda xp, x: xp.broadcast_to(xp.squeeze(x, 0), (3, x.shape[1], 5)), "int32 1 n 1"
    ),
    "mask": _one(
        lambda xp, a, b: xp.where(a > b, a, xp.minimum(b, 0.5)), "float32 m 8", "float32 8"
    ),
    "scale by a size": _one(lambda xp, x: x / x.shape[0], "float32 n"),
    "scalar": _one(lambda xp, x: x * 2, "float32"),
    "long literals": _one(lambda xp, x: (x + (2**40 + 1)) * 0.123456789012, "int64 n"),
}


def every_operation(dtype):
    """A fusion with an output for each operation, its inputs, and NumPy's results."""
    exact = [
        lambda xp, a, b: a + b, lambda xp, a, b: a * b, lambda xp, a, b: a < b,
        lambda xp, a, b: a != b, lambda xp, a, b: abs(a), lambda xp, a, b: xp.maximum(a, b),
        lambda xp, a, b: xp.minimum(a, b), lambda xp, a, b: xp.where(a, b, a),
        lambda xp, a, b: a >= 300, lambda xp, a, b: xp.astype(a, "bool"),
        lambda xp, a, b: xp.astype(a, "float16"), lambda xp, a, b: xp.astype(a, "bfloat16"),
        lambda xp, a, b: a <= b,
    ]  # fmt: skip
    close = [lambda xp, a, b: a / b, lambda xp, a, b: xp.sqrt(a), lambda xp, a, b: xp.exp(a)]
    if dtype != "bool":
        exact += [lambda xp, a, b: a - b, lambda xp, a, b: -a, lambda xp, a, b: a % b]
        close += [lambda xp, a, b: a // b, lambda xp, a, b: a**3]
    if "float" in dtype:
        values = np.array([0.0, -0.0, 1.5, -2.25, 0.1, 7, -60, np.inf, np.nan]).astype(dtype)
    else:
        exact += [lambda xp, a, b: (a & b) ^ (~a | b)]
        extremes = [] if dtype == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        values = np.array([0, 1, -1, 7, -3, *extremes]).astype(dtype)
    arrays = [np.repeat(values, len(values)), np.tile(values, len(values))]
    tensors = [iv.tensor(name, [arrays[0].size], dtype) for name in "ab"]
    fusion = iv.Fusion(tensors, [function(iv, *tensors) for function in exact + close])
    with np.errstate(all="ignore"):
        results = [function(np, *arrays) for function in exact + close]
    loose = [1e-2 if result.itemsize == 2 else 1e-5 for result in results[len(exact) :]]
    return iv.Schedule(fusion), arrays, list(zip(results, [0] * len(exact) + loose, strict=True))


def swap_pairs(xp, x):
    return xp.reshape(xp.stack([x[:, 1::2], x[:, ::2]], axis=2), x.shape)


def repeat_each(xp, x):
    return xp.reshape(xp.broadcast_to(x[..., None], (*x.shape, 2)), (x.shape[0], -1))


# Each with what its input's rows are a multiple of.
PICKING = {
    "every second": (lambda xp, x: x[:, 1::2], 2),
    "every third": (lambda xp, x: x[:, ::3], 3),
    "flipped": (lambda xp, x: xp.flip(x, 1), 1),
    "pairs swapped": (swap_pairs, 2),
    "each repeated": (repeat_each, 1),
    "a border": (lambda xp, x: xp.pad(x, [(0, 0), (2, 14)]), 1),
    "delayed": (lambda xp, x: xp.pad(x, [(0, 0), (3, 0)])[:, :-3], 1),
}


def random_window(seed):
    """A slice of padded rows, and its arguments."""
    rng = random.Random(seed)
    left, dtype = rng.randrange(12), rng.choice(["int8", "float16", "float32"])
    step, more = rng.choice([1, 1, -1]), rng.choice([0, 16])
    start = rng.randrange(left + 5)

    def window(xp, x, scale):
        padded = xp.pad(x * scale, [(0, 0), (left, 4 + more)])
        return padded[:, start : start + x.shape[1] + more][:, ::step]

    layer = Workload(window, (f"{dtype} m n", f"{dtype} m 1"), {})
    return layer, [random_array([3, 32], dtype), random_array([3, 1], dtype)]
