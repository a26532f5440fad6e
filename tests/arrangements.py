"""Fusions whose inputs, totals and outputs lie in different orders, and their launches."""

import numpy as np
from workloads import Workload


def centred(xp, x, axis=-1):
    return x - xp.mean(x, axis=axis, keepdims=True)


def heads_first(xp, x):
    return xp.permute_dims(centred(xp, x), (1, 0, 2))


def heads_first_with_a_residual(xp, x, residual):
    return heads_first(xp, x) + residual, xp.max(x, axis=2)


def windows(xp, x):
    cut = xp.reshape(centred(xp, x), (x.shape[0] // 2, 2, x.shape[1] // 3, 3, x.shape[2]))
    return xp.reshape(xp.permute_dims(cut, (0, 2, 1, 3, 4)), (-1, 6, x.shape[2]))


def turned_halves(xp, x, angle):
    y, half = centred(xp, x), angle.shape[0]
    return xp.concat([y[..., half:] * angle, y[..., :half] * -angle], axis=2)


def channels_by_permuting(xp, x):
    return xp.permute_dims(centred(xp, xp.permute_dims(x, (0, 2, 1))), (0, 2, 1))


def softmax_over_channels(xp, x):
    e = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1, keepdims=True)


def mean_loss(xp, x):
    return xp.mean(xp.max(centred(xp, x), axis=2), axis=(0, 1), keepdims=True)


def looked_up(xp, table, ids):
    return centred(xp, xp.take(table, ids % table.shape[0], axis=0))


def planes_to_tokens(xp, x, bias):
    return xp.permute_dims(xp.reshape(x, (*x.shape[:2], -1)), (0, 2, 1)) + bias


def halves_transposed(xp, x):
    half = x.shape[2] // 2
    return tuple(xp.permute_dims(y, (0, 2, 1)) for y in (x[..., :half], -x[..., half:]))


def twice_as_long_beside_a_total(xp, x, both):
    low, high = both[..., : x.shape[2]], both[..., x.shape[2] :]
    return xp.concat([x * high, x - low], axis=2), xp.sum(x * low * high, axis=2)


def _case(function, launches, *inputs):
    return Workload(function, inputs or ("float32 a b n",), sizes={}), launches


ARRANGEMENTS = {
    "heads first": _case(heads_first, 1),
    "and a residual": _case(heads_first_with_a_residual, 1, "float32 a b n", "float32 b a n"),
    "windows": _case(windows, 1, "float32 2*a 3*b n"),
    "totals permuted": _case(lambda xp, x: xp.permute_dims(xp.sum(x, axis=2), (1, 0)), 1),
    "halves turned": _case(turned_halves, 1, "float32 a b 2*n", "float32 n"),
    "twice as long": _case(twice_as_long_beside_a_total, 1, "float32 a b n", "float32 a b 2*n"),
    "over channels": _case(softmax_over_channels, 1),
    "channels by permuting": _case(channels_by_permuting, 1),
    "read across": _case(lambda xp, x: centred(xp, xp.permute_dims(x, (0, 2, 1))), 1),
    "written across": _case(lambda xp, x: xp.permute_dims(centred(xp, x), (0, 2, 1)), 1),
    "looked up": _case(looked_up, 1, "float32 a n", "int32 a b"),
    "a short sum first": _case(lambda xp, x: centred(xp, xp.sum(x, axis=2)), 1, "float32 a b 3 n"),
    "planes to tokens": _case(planes_to_tokens, 1, "float32 a 8*b 4 n", "float32 8*b"),
    "halves transposed": _case(halves_transposed, 1, "float32 a 8*b 8*n"),
    "rows rolled": _case(lambda xp, x: xp.roll(centred(xp, x), 1, axis=1), 2),
    "two counts of rows": _case(
        lambda xp, q, k: (centred(xp, q), centred(xp, k)), 2, "float32 a 4*b n", "float32 a b n"
    ),
    "a mean of totals": _case(mean_loss, 3),
    "a total and its terms": _case(lambda xp, x: (x * 2, xp.sum(x * x, axis=1)), 2),
    "totals for each batch": _case(lambda xp, x: (y := centred(xp, x), xp.sum(x * y, axis=1)), 2),
    "a total of everything": _case(lambda xp, x: (x * 2, xp.sum(x * x, keepdims=True)), 1),
}
# Multiples of a vector, even, and odd.
SIZES = ({"a": 3, "b": 8, "n": 24}, {"a": 2, "b": 70, "n": 6}, {"a": 5, "b": 3, "n": 139})


def arrays_at(layer, sizes):
    generator = np.random.default_rng(0)
    return [(generator.normal(size=shape) * 3).astype(t) for t, shape in layer.shapes(sizes)]
