"""The benchmark's workloads. Each function runs with NumPy, with idxverify and with `Torch`."""

from collections.abc import Callable
from typing import NamedTuple

import idxverify as iv


class Workload(NamedTuple):
    function: Callable
    inputs: tuple[str, ...]  # each "dtype extent extent ..."; "int64:n" holds integers in [0, n)
    sizes: dict[str, int]  # at which it is timed

    def specs(self):
        """Each input's type, the bound on its values or "", and its extents."""
        for head, *shape in map(str.split, self.inputs):
            dtype, _, bound = head.partition(":")
            yield dtype, bound, shape

    def results(self, xp, *arrays):
        results = self.function(xp, *arrays)
        return results if isinstance(results, tuple) else (results,)

    def fusion(self):
        specs = enumerate(self.specs())
        tensors = [iv.tensor(f"x{k}", shape, dtype) for k, (dtype, _, shape) in specs]
        return iv.Fusion(tensors, self.results(iv, *tensors))

    def shapes(self, sizes):
        specs = self.specs()
        return [(dtype, [eval(extent, {}, sizes) for extent in shape]) for dtype, _, shape in specs]

    def bounds(self, sizes):
        return [eval(bound, {}, sizes) if bound else None for _, bound, _ in self.specs()]


CORE, MORE = {}, {}


def workload(table, name, *inputs, **sizes):
    def register(function):
        table[name] = Workload(function, inputs, sizes)
        return function

    return register


def wide(xp, x):
    return xp.astype(x, "float32")


@workload(CORE, "rope", "bfloat16 b s 4096", "float32 s 128", "float32 s 128", b=8, s=4096)
def rotary_embedding(xp, tokens, cos, sin):
    heads = xp.reshape(tokens, (*tokens.shape[:2], 32, 128))
    heads = wide(xp, xp.permute_dims(heads, (0, 2, 1, 3)))
    quarter_turn = xp.concat([-heads[..., 64:], heads[..., :64]], axis=3)
    return xp.astype(heads * cos + quarter_turn * sin, "bfloat16")


@workload(CORE, "split_pad", "float32 32*n", n=1 << 21)
def padded_rows(xp, flat):
    return xp.pad(xp.reshape(flat, (-1, 32)), [(0, 0), (1, 1)])


@workload(CORE, "pad2d_odd", "bfloat16 n c h w", n=32, c=64, h=223, w=223)
def bordered(xp, images):
    return xp.pad(images, [(0, 0)] * 2 + [(1, 1)] * 2)


@workload(CORE, "slice_odd", "bfloat16 m n+3", m=32768, n=4096)
def cropped(xp, rows):
    return rows[:, 1:-2]


@workload(CORE, "cat_odd", "bfloat16 m a", "bfloat16 m b", m=131072, a=1001, b=23)
def side_by_side(xp, left, right):
    return xp.concat([left, right], axis=1)


@workload(CORE, "bias_odd", "bfloat16 m n", "bfloat16 n", m=32768, n=4097)
def rectified(xp, rows, bias):
    return xp.astype(xp.maximum(wide(xp, rows) + wide(xp, bias), 0.0), "bfloat16")


@workload(CORE, "transpose_odd", "bfloat16 m n", m=12289, n=8191)
@workload(CORE, "transpose", "float32 m n", m=8192, n=8192)
def transposed(xp, matrix):
    return xp.permute_dims(matrix, (1, 0))


@workload(MORE, "nchw_nhwc_c256", "bfloat16 n c h w", n=128, c=256, h=56, w=56)
@workload(CORE, "nchw_nhwc_c3", "bfloat16 n c h w", n=768, c=3, h=224, w=224)
def to_channels_last(xp, images):
    return xp.permute_dims(images, (0, 2, 3, 1))


@workload(CORE, "pixel_shuffle", "bfloat16 n 4*c h w", n=32, c=64, h=128, w=128)
def depth_to_space(xp, images):
    batch, depth, height, width = images.shape
    cells = xp.reshape(images, (batch, depth // 4, 2, 2, height, width))
    cells = xp.permute_dims(cells, (0, 1, 4, 2, 5, 3))
    return xp.reshape(cells, (batch, depth // 4, 2 * height, 2 * width))


@workload(CORE, "swin_roll", "bfloat16 b 7*h 7*w c", b=384, h=8, w=8, c=96)
def windows(xp, grid):
    batch, height, width, depth = grid.shape
    shifted = xp.roll(grid, (-3, -3), axis=(1, 2))
    cut = xp.reshape(shifted, (batch, height // 7, 7, width // 7, 7, depth))
    return xp.permute_dims(cut, (0, 1, 3, 2, 4, 5))


@workload(CORE, "column_sum", "float32 m n", m=32771, n=4099)
def column_totals(xp, matrix):
    return xp.sum(matrix, axis=0)


@workload(MORE, "rms_norm_short", "bfloat16 m n", "bfloat16 n", m=1 << 20, n=128)
@workload(CORE, "rms_norm", "bfloat16 m n", "bfloat16 n", m=32768, n=4096)
def rms_normalized(xp, rows, gain):
    values = wide(xp, rows)
    power = xp.mean(values * values, axis=1, keepdims=True)
    return xp.astype(values * (1.0 / xp.sqrt(power + 1e-6)) * wide(xp, gain), "bfloat16")


@workload(MORE, "split_heads", "bfloat16 b s h d", b=16, s=2048, h=32, d=80)
def split_heads(xp, tokens):
    return xp.permute_dims(tokens, (0, 2, 1, 3))


@workload(MORE, "key_transpose", "float16 b h s d", b=16, h=32, s=2048, d=128)
def key_transpose(xp, keys):
    return xp.permute_dims(keys, (0, 1, 3, 2))


@workload(MORE, "repeat_kv", "bfloat16 b h s d", b=16, h=8, s=2048, d=128)
def repeat_kv(xp, keys):
    batch, heads, length, depth = keys.shape
    copies = xp.broadcast_to(keys[:, :, None], (batch, heads, 4, length, depth))
    return xp.reshape(copies, (batch, 4 * heads, length, depth))


@workload(MORE, "swiglu", "bfloat16 m 2*n", m=8192, n=11008)
def swiglu(xp, rows):
    half = rows.shape[1] // 2
    gate, value = wide(xp, rows[:, :half]), wide(xp, rows[:, half:])
    return xp.astype(gate / (1.0 + xp.exp(-gate)) * value, "bfloat16")


@workload(MORE, "patches", "float32 n c 16*h 16*w", n=384, c=3, h=14, w=14)
def patches(xp, images):
    batch, depth, height, width = images.shape
    cut = xp.reshape(images, (batch, depth, height // 16, 16, width // 16, 16))
    return xp.permute_dims(cut, (0, 2, 4, 1, 3, 5))


@workload(MORE, "stencil", "float32 m+2 n+2", m=8190, n=8189)
def laplacian(xp, grid):
    around = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
    return around - 4.0 * grid[1:-1, 1:-1]


@workload(MORE, "nhwc_nchw_c3", "float32 n h w c", n=384, h=224, w=224, c=3)
def to_channels_first(xp, images):
    return xp.permute_dims(images, (0, 3, 1, 2))


@workload(MORE, "softmax_odd", "float32 m n", m=65536, n=1023)
@workload(MORE, "softmax", "float32 m n", m=16384, n=4096)
def softmax(xp, scores):
    weights = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    return weights * (1.0 / xp.sum(weights, axis=1, keepdims=True))


@workload(MORE, "layer_norm", "float16 m n", "float32 n", "float32 n", m=131072, n=768)
def layer_norm(xp, rows, gain, bias):
    centred = wide(xp, rows) - xp.mean(wide(xp, rows), axis=1, keepdims=True)
    spread = xp.sqrt(xp.mean(centred * centred, axis=1, keepdims=True) + 1e-5)
    return xp.astype(centred * (1.0 / spread) * gain + bias, "float16")


@workload(MORE, "row_max", "float32 m n", m=4096, n=32003)
def row_max(xp, logits):
    return xp.max(logits, axis=1)
