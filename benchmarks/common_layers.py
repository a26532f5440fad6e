"""Patterns that many models share, chosen to try each kind of schedule. They have been tuned on."""

from mixed_layers import rms_scaled
from model_layers import sigmoid
from suite import wide, workload
from training_layers import silu, standardized

COMMON = {}


def normalized_over(xp, x, axes):
    centred = x - xp.mean(x, axis=axes, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=axes, keepdims=True) + 1e-5)


def half(xp, x):
    return xp.astype(x, "float16")


@workload(COMMON, "bn_nchw", *["float16 n c h w"] * 2, *["float32 c"] * 4, n=224, c=256, h=28, w=28)
def batch_normalized_planes(xp, images, residual, *channels):
    mean, variance, gain, bias = (x[:, None, None] for x in channels)
    normal = (wide(xp, images) - mean) / xp.sqrt(abs(variance) + 0.1)
    return half(xp, xp.maximum(normal * gain + bias + wide(xp, residual), 0.0))


@workload(COMMON, "bn_nhwc", "float16 m c", *["float32 c"] * 4, m=262144, c=256)
def batch_normalized_pixels(xp, pixels, mean, variance, gain, bias):
    scale = gain / xp.sqrt(abs(variance) + 0.1)
    return half(xp, silu(xp, (wide(xp, pixels) - mean) * scale + bias))


@workload(COMMON, "paired_rope", "float16 m h 2*d", *["float32 m d"] * 2, m=16384, h=32, d=64)
def rotated_pairs(xp, heads, cos, sin):
    even, odd = wide(xp, heads[..., ::2]), wide(xp, heads[..., 1::2])
    cos, sin = cos[:, None], sin[:, None]
    pairs = xp.stack([even * cos - odd * sin, odd * cos + even * sin], axis=3)
    return half(xp, xp.reshape(pairs, heads.shape))


@workload(COMMON, "partial_rope", "float16 m h 4*d", *["float32 m d"] * 2, m=16384, h=32, d=32)
def rotated_in_part(xp, heads, cos, sin):
    depth, cos, sin = cos.shape[1], cos[:, None], sin[:, None]
    low, high = wide(xp, heads[..., :depth]), wide(xp, heads[..., depth : 2 * depth])
    turned = half(xp, low * cos - high * sin), half(xp, high * cos + low * sin)
    return xp.concat([*turned, heads[..., 2 * depth :]], axis=2)


@workload(COMMON, "gate_halves", "float16 m 2*n", m=4096, n=11008)
def gated_halves(xp, both):
    width = both.shape[1] // 2
    return half(xp, silu(xp, wide(xp, both[:, :width])) * wide(xp, both[:, width:]))


@workload(COMMON, "halves_backward", "float16 m n", "float16 m 2*n", m=2560, n=11008)
def gated_halves_gradient(xp, upstream, both):
    width, upstream = upstream.shape[1], wide(xp, upstream)
    gate, value = wide(xp, both[:, :width]), wide(xp, both[:, width:])
    opening = sigmoid(xp, gate)
    to_gate = upstream * value * opening * (1.0 + gate * (1.0 - opening))
    return half(xp, xp.concat([to_gate, upstream * gate * opening], axis=1))


@workload(COMMON, "repeat_heads", "float16 b s h d", b=12, s=2048, h=8, d=128)
def repeated_heads(xp, keys):
    batch, length, heads, depth = keys.shape
    by_head = xp.permute_dims(keys, (0, 2, 1, 3))[:, :, None]
    repeated = xp.broadcast_to(by_head, (batch, heads, 4, length, depth))
    return xp.reshape(repeated, (batch, 4 * heads, length, depth))


@workload(COMMON, "gated_merge", "float16 b h s d", "float16 b s h*d", b=12, h=32, s=1024, d=128)
def merged_and_gated(xp, heads, gate):
    merged = xp.reshape(xp.permute_dims(heads, (0, 2, 1, 3)), gate.shape)
    return half(xp, wide(xp, merged) * sigmoid(xp, wide(xp, gate)))


@workload(COMMON, "channel_norm", "float16 n c s", *["float32 c"] * 2, n=112, c=192, s=3136)
def normalized_channels(xp, images, gain, bias):
    return half(xp, normalized_over(xp, wide(xp, images), 1) * gain[:, None] + bias[:, None])


@workload(COMMON, "group_nhwc", "float16 n s 32*c", *["float32 32*c"] * 2, n=24, s=4096, c=20)
def group_normalized_pixels(xp, pixels, gain, bias):
    groups = xp.reshape(wide(xp, pixels), (*pixels.shape[:2], 32, -1))
    normal = xp.reshape(normalized_over(xp, groups, (1, 3)), pixels.shape)
    return half(xp, silu(xp, normal * gain + bias))


@workload(COMMON, "instance_norm", "float16 n c h w", *["float32 c"] * 2, n=64, c=256, h=64, w=64)
def normalized_planes(xp, images, gain, bias):
    normal = normalized_over(xp, wide(xp, images), (2, 3))
    return half(xp, xp.maximum(normal * gain[:, None, None] + bias[:, None, None], 0.0))


@workload(COMMON, "class_softmax", "float32 n c s", n=24, c=21, s=65536)
def class_chances(xp, logits):
    weights = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    return weights / xp.sum(weights, axis=1, keepdims=True)


@workload(COMMON, "norm_windows", "float16 b 7*h 7*w c", "float32 c", b=224, h=8, w=8, c=96)
def normalized_windows(xp, pixels, gain):
    batch, height, width, depth = pixels.shape
    normal = half(xp, standardized(xp, wide(xp, pixels), 1e-5) * gain)
    cut = xp.reshape(normal, (batch, height // 7, 7, width // 7, 7, depth))
    return xp.permute_dims(cut, (0, 1, 3, 2, 4, 5))


@workload(COMMON, "norm_heads", "float16 b s h d", "float16 d", b=5, s=4096, h=24, d=128)
def normalized_heads(xp, queries, gain):
    normal = rms_scaled(xp, wide(xp, queries)) * wide(xp, gain)
    return half(xp, xp.permute_dims(normal, (0, 2, 1, 3)))


@workload(COMMON, "packed_norms", "float16 m 3 h d", *["float16 d"] * 2, m=7168, h=24, d=128)
def normalized_queries_and_keys(xp, packed, *gains):
    normal = (rms_scaled(xp, wide(xp, packed[:, k])) * wide(xp, gains[k]) for k in range(2))
    return *(half(xp, x) for x in normal), packed[:, 2]


@workload(COMMON, "tokens_norm", "float16 b c s", *["float32 c"] * 2, b=224, c=96, s=3136)
def normalized_tokens(xp, planes, gain, bias):
    tokens = xp.permute_dims(wide(xp, planes), (0, 2, 1))
    return half(xp, standardized(xp, tokens, 1e-5) * gain + bias)


@workload(
    COMMON, "back_to_planes", "float16 b s c", "float16 b c s", "float32 c", b=72, s=3136, c=192
)
def scaled_into_planes(xp, tokens, residual, scale):
    return half(xp, xp.permute_dims(wide(xp, tokens) * scale, (0, 2, 1)) + wide(xp, residual))


@workload(COMMON, "patches", "float32 b 3 14*h 14*w", b=288, h=16, w=16)
def patches(xp, images):
    batch, _, height, width = images.shape
    cut = xp.reshape(images, (batch, 3, height // 14, 14, width // 14, 14))
    return half(xp, xp.reshape(xp.permute_dims(cut, (0, 2, 4, 1, 3, 5)), (batch, -1, 588)))


@workload(COMMON, "average_pool", "float16 n 2*h 2*w c", n=256, h=28, w=28, c=128)
def averaged_windows(xp, pixels):
    batch, height, width, depth = pixels.shape
    cut = xp.reshape(wide(xp, pixels), (batch, height // 2, 2, width // 2, 2, depth))
    return half(xp, xp.mean(cut, axis=(2, 4)))


@workload(COMMON, "excite", "float16 n s c", "float16 n c", n=512, s=196, c=672)
def excited(xp, pixels, logits):
    return half(xp, wide(xp, pixels) * sigmoid(xp, wide(xp, logits))[:, None])


@workload(COMMON, "block_scales", "float16 m 256*g", m=24576, g=16)
def gated_and_scaled_by_blocks(xp, both):
    width = both.shape[1] // 2
    active = silu(xp, wide(xp, both[:, :width])) * wide(xp, both[:, width:])
    blocks = xp.reshape(active, (both.shape[0], -1, 128))
    scale = xp.maximum(xp.max(abs(blocks), axis=2, keepdims=True), 1e-4) / 448.0
    return half(xp, xp.reshape(blocks / scale, active.shape)), scale


@workload(COMMON, "lstm_cell", "float16 m 4*n", "float16 m n", "float16 4*n", m=18432, n=1024)
def lstm_cell(xp, gates, cell, bias):
    width, gates = cell.shape[1], wide(xp, gates) + wide(xp, bias)
    enter, forget, new, leave = (gates[:, k * width : (k + 1) * width] for k in range(4))
    cell = sigmoid(xp, forget) * wide(xp, cell) + sigmoid(xp, enter) * xp.tanh(new)
    return half(xp, sigmoid(xp, leave) * xp.tanh(cell)), half(xp, cell)


@workload(COMMON, "pixel_moments", "float16 m c", m=524288, c=256)
def channel_moments(xp, pixels):
    pixels = wide(xp, pixels)
    return xp.mean(pixels, axis=0), xp.mean(pixels * pixels, axis=0)


@workload(COMMON, "weighted_take", "float16 m n", "int64:m m", "float32 m", m=16384, n=4096)
def dispatched_tokens(xp, tokens, order, shares):
    return half(xp, wide(xp, xp.take(tokens, order, axis=0)) * shares[:, None])


@workload(COMMON, "head_products", *["float16 b s h d"] * 2, b=8, s=2048, h=32, d=128)
def head_products(xp, attended, upstream):
    return xp.permute_dims(xp.sum(wide(xp, attended) * wide(xp, upstream), axis=3), (0, 2, 1))


@workload(COMMON, "merge_states", *["float16 m d"] * 2, *["float32 m"] * 2, m=327680, d=128)
def merged_attention(xp, first, second, first_log, second_log):
    share = sigmoid(xp, first_log - second_log)[:, None]
    merged = wide(xp, first) * share + wide(xp, second) * (1.0 - share)
    return half(xp, merged), xp.log(xp.exp(first_log) + xp.exp(second_log))


@workload(COMMON, "masked_mean", "float16 b s d", "bool:2 b s", b=320, s=512, d=768)
def sentence_means(xp, tokens, present):
    weights = wide(xp, present)[..., None]
    return xp.sum(wide(xp, tokens) * weights, axis=1) / (xp.sum(weights, axis=1) + 1e-9)


@workload(COMMON, "squared_error", *["float16 m n"] * 2, m=704, n=65536)
def loss_and_slope(xp, predicted, target):
    error = wide(xp, predicted) - wide(xp, target)
    return xp.mean(error * error, axis=(0, 1), keepdims=True), half(xp, 2.0 * error)


@workload(COMMON, "token_shift", "float16 b s d", *["float16 d"] * 2, b=10, s=1024, d=4096)
def mixed_with_previous(xp, tokens, *mixes):
    tokens = wide(xp, tokens)
    change = xp.pad(tokens, [(0, 0), (1, 0), (0, 0)])[:, :-1] - tokens
    return tuple(half(xp, tokens + change * wide(xp, mix)) for mix in mixes)


@workload(
    COMMON, "class_token", "float16 b s d", "float16 d", "float16 s+1 d", b=320, s=196, d=1024
)
def with_class_token(xp, tokens, first, positions):
    first = xp.broadcast_to(first, (tokens.shape[0], 1, tokens.shape[2]))
    return xp.concat([first, tokens], axis=1) + positions


@workload(COMMON, "gated_norm", *["float16 m n"] * 2, "float16 n", m=8192, n=5120)
def gated_and_normalized(xp, rows, gate, gain):
    return half(xp, rms_scaled(xp, wide(xp, rows) * silu(xp, wide(xp, gate))) * wide(xp, gain))


@workload(COMMON, "divergence", *["float16 m n"] * 2, m=2048, n=32000)
def divergence(xp, student, teacher):
    def log_chances(logits):
        shifted = wide(xp, logits) - xp.max(wide(xp, logits), axis=1, keepdims=True)
        return shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))

    wanted = log_chances(teacher)
    return xp.sum(xp.exp(wanted) * (wanted - log_chances(student)), axis=1)


@workload(COMMON, "sloped_softmax", "float16 b h t t", "float32 h", b=4, h=16, t=1024)
def sloped_weights(xp, scores, slopes):
    at = xp.arange(scores.shape[3])
    behind = at[:, None] - at
    scores = wide(xp, scores) - abs(slopes)[:, None, None] * wide(xp, behind)
    scores = xp.where(behind >= 0, scores, -1e9)
    weights = xp.exp(scores - xp.max(scores, axis=3, keepdims=True))
    return half(xp, weights / xp.sum(weights, axis=3, keepdims=True))


@workload(COMMON, "merge_patches", "float16 b 2*h 2*w c", "float32 4*c", b=224, h=28, w=28, c=96)
def merged_patches(xp, pixels, gain):
    corners = xp.concat([pixels[:, y::2, x::2] for x in range(2) for y in range(2)], axis=3)
    return half(xp, standardized(xp, wide(xp, corners), 1e-5) * gain)


@workload(
    COMMON,
    "modulate_backward",
    *["float16 b s d"] * 2,
    "float16 b d",
    b=36,
    s=1024,
    d=1152,
)
def modulation_gradients(xp, upstream, branch, gate):
    upstream = wide(xp, upstream)
    to_gate = xp.sum(upstream * wide(xp, branch), axis=1)
    return half(xp, upstream * wide(xp, gate)[:, None]), to_gate


@workload(COMMON, "latent_norm", "float16 m n+r", "float16 n", m=114688, n=512, r=64)
def normalized_latent(xp, both, gain):
    width = gain.shape[0]
    return half(xp, rms_scaled(xp, wide(xp, both[:, :width])) * wide(xp, gain)), both[:, width:]
