"""Fusions that go row by row, and calls that reach each of their variants."""

import numpy as np
from workloads import Workload

from idxverify.api import variants_of
from idxverify.simulator.running import layout_of

# Within each tiling's range, and ragged at its last step.
WIDE_LENGTHS = (8, 48, 208, 784, 2064, 16400, 65552)
EVEN_LENGTHS = (6, 98, 1030, 16390)
ODD_LENGTHS = (1, 13, 19, 333, 1031, 16411)


def softmax(xp, x):
    y = xp.astype(x, "float32")
    e = xp.exp(y - xp.max(y, axis=-1, keepdims=True))
    return xp.astype(e / xp.sum(e, axis=-1, keepdims=True), x.dtype)


def add_and_normalise(xp, x, residual, weight):
    total = xp.astype(x, "float32") + residual
    size = xp.sqrt(xp.mean(total**2, axis=-1, keepdims=True) + 1e-3)
    return xp.astype(total / size * weight, x.dtype), total, size


def norm_backward(xp, gradient, x):
    along = xp.mean(gradient * x, axis=1, keepdims=True)
    return gradient - x * along, xp.sum(gradient * x, axis=0), xp.max(gradient, axis=0)


def two_groups(xp, x, weight):
    groups = xp.reshape(x, (x.shape[0], 2, -1))
    centred = groups - xp.mean(groups, axis=-1, keepdims=True)
    return xp.reshape(centred, x.shape) * weight[:, None]


def _layer(function, *inputs):
    return Workload(function, inputs, sizes={})


ROW_LAYERS = {
    "softmax": _layer(softmax, "bfloat16 m n"),
    "three outputs": _layer(add_and_normalise, "float16 m n", "float16 m n", "float32 n"),
    "rows and columns": _layer(norm_backward, "float32 m n", "float32 m n"),
    "a reshape round it": _layer(two_groups, "float32 m 2 n", "float32 2"),
    "bytes": _layer(lambda xp, x: x - xp.min(x, axis=1, keepdims=True), "uint8 m n"),
}


def arrays_at(layer, rows, length, padding=0):
    """With `padding`, each is a slice of an array with longer rows."""
    generator, arrays = np.random.default_rng(length), []
    for dtype, (*outer, last) in layer.shapes({"m": rows, "n": length}):
        values = generator.standard_normal((*outer, last + padding))
        arrays.append((abs(values) * 40 if "int" in dtype else values).astype(dtype)[..., :last])
    return arrays


def calls(layer, padding=0, every=1):
    """Several blocks' worth of short rows, and a few long ones."""
    for length in (*WIDE_LENGTHS, *EVEN_LENGTHS, *ODD_LENGTHS)[::every]:
        yield arrays_at(layer, 2 + 3000 // length, length, padding)


def program_for(fusion, arrays):
    variant, sizes = variants_of(fusion).choose([layout_of(array) for array in arrays], {})
    return variant.program, sizes
