"""Layers of published models of many kinds. The schedules have been tuned on them."""

from model_layers import sigmoid
from suite import wide, workload
from training_layers import silu, standardized

VARIED = {}


def rms_scaled(xp, x, epsilon):
    return x / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + epsilon)


# OLMo 2 13B: a branch is normalized, and only then added to the residual.
@workload(VARIED, "branch_norm", *["bfloat16 m n"] * 2, "bfloat16 n", m=10240, n=5120)
def normalized_and_added(xp, branch, residual, gain):
    normal = rms_scaled(xp, wide(xp, branch), 1e-6) * wide(xp, gain)
    return xp.astype(wide(xp, residual) + normal, "bfloat16")


# RWKV-6 7B: each head of the time mix has a layer norm of its own, and then a SiLU gate.
@workload(
    VARIED, "head_norm_gate", *["bfloat16 m h d"] * 2, *["bfloat16 h d"] * 2, m=12288, h=64, d=64
)
def normalized_and_gated(xp, mixed, gate, gain, bias):
    normal = standardized(xp, wide(xp, mixed), 64e-5) * wide(xp, gain) + wide(xp, bias)
    return xp.astype(normal * silu(xp, wide(xp, gate)), "bfloat16")


# GLM-4 9B: one projection is split, and neighbours rotate in the first half of each query and key.
@workload(
    VARIED,
    "split_half_rope",
    "bfloat16 m 18*h 4*d",
    "bfloat16 18*h 4*d",
    *["float32 m d"] * 2,
    m=16384,
    h=2,
    d=32,
)
def split_and_partly_rotated(xp, projected, bias, cos, sin):
    groups, half = projected.shape[1] // 18, 2 * cos.shape[1]
    heads, cos, sin = wide(xp, projected) + wide(xp, bias), cos[:, None], sin[:, None]

    def rotated(x):
        even, odd = x[..., 0:half:2], x[..., 1:half:2]
        pairs = xp.stack([even * cos - odd * sin, odd * cos + even * sin], axis=3)
        return xp.concat([xp.reshape(pairs, (*x.shape[:2], half)), x[..., half:]], axis=2)

    queries, keys = heads[:, : 16 * groups], heads[:, 16 * groups : 17 * groups]
    results = rotated(queries), rotated(keys), heads[:, 17 * groups :]
    return tuple(xp.astype(result, "bfloat16") for result in results)


# CLIP ViT-L/14: the feed-forward block's bias and quick GELU.
@workload(VARIED, "quick_gelu", "float16 b s n", "float16 n", b=72, s=257, n=4096)
def quickly_activated(xp, hidden, bias):
    x = wide(xp, hidden) + wide(xp, bias)
    return xp.astype(x * sigmoid(xp, 1.702 * x), "float16")


# DeepSeek-V3 in Megatron: the backward pass of an expert's gate, weighted by the router's share.
@workload(VARIED, "expert_backward", "bfloat16 m n", "bfloat16 m 2*n", "float32 m", m=16384, n=2048)
def weighted_gate_gradients(xp, upstream, projected, shares):
    half, upstream = upstream.shape[1], wide(xp, upstream)
    gate, value = wide(xp, projected[:, :half]), wide(xp, projected[:, half:])
    opening, weighted = sigmoid(xp, gate), upstream * shares[:, None]
    to_gate = weighted * value * opening * (1.0 + gate * (1.0 - opening))
    to_projected = xp.concat([to_gate, weighted * gate * opening], axis=1)
    return xp.astype(to_projected, "bfloat16"), xp.sum(upstream * gate * opening * value, axis=1)


# MobileNetV2: a batch norm in training and ReLU6, channels last.
@workload(
    VARIED, "batch_norm_relu6", "float16 n h w c", *["float32 c"] * 2, n=192, h=56, w=56, c=144
)
def batch_normalized(xp, images, gain, bias):
    """The statistics are outputs too, since the backward pass needs them."""
    mean = xp.mean(wide(xp, images), axis=(0, 1, 2))
    centred = wide(xp, images) - mean
    inverse_spread = 1.0 / xp.sqrt(xp.mean(centred * centred, axis=(0, 1, 2)) + 1e-5)
    active = xp.maximum(centred * inverse_spread * gain + bias, 0.0)
    return xp.astype(xp.where(active > 6.0, 6.0, active), "float16"), mean, inverse_spread


# Gemma 2 9B: the attention weights, from scores that are scaled, softly capped and masked.
@workload(VARIED, "capped_softmax", "bfloat16 b h t t", "bfloat16 b t t", b=4, h=16, t=1024)
def capped_weights(xp, scores, mask):
    """The model adds a mask of 0 and the least number; the benchmark draws any numbers."""
    scores = 50.0 * xp.tanh(wide(xp, scores) * 0.0625 / 50.0) + wide(xp, mask)[:, None]
    weights = xp.exp(scores - xp.max(scores, axis=3, keepdims=True))
    return xp.astype(weights / xp.sum(weights, axis=3, keepdims=True), "bfloat16")


# YOLOv8s: a step of SGD with Nesterov's momentum and weight decay, and the weights' moving average.
@workload(VARIED, "nesterov_ema", *["float32 n"] * 4, "float32 1", n=11166560)
def nesterov_step(xp, weights, momentum, average, gradient, factor):
    """`factor` unscales and clips the gradient."""
    gradient = gradient * factor + 5e-4 * weights
    momentum = 0.937 * momentum + gradient
    weights = weights - 0.01 * (gradient + 0.937 * momentum)
    return weights, momentum, 0.9999 * average + 1e-4 * weights


# PixArt-alpha: the backward pass of a modulated layer norm, joined to the residual's gradient.
@workload(
    VARIED,
    "adaln_backward",
    *["float16 b s d"] * 3,
    *["float32 b s"] * 2,
    "float16 b d",
    b=32,
    s=1024,
    d=1152,
)
def modulation_gradients(xp, upstream, tokens, bypass, mean, inverse_spread, scale):
    upstream, inverse_spread = wide(xp, upstream), inverse_spread[..., None]
    normal = (wide(xp, tokens) - mean[..., None]) * inverse_spread
    to_normal = upstream * (1.0 + wide(xp, scale)[:, None])
    drift = xp.mean(to_normal, axis=2, keepdims=True)
    overlap = xp.mean(to_normal * normal, axis=2, keepdims=True)
    to_tokens = (to_normal - drift - normal * overlap) * inverse_spread + wide(xp, bypass)
    to_shift, to_scale = xp.sum(upstream, axis=1), xp.sum(upstream * normal, axis=1)
    return xp.astype(to_tokens, "float16"), to_shift, to_scale


# Parakeet 1.1B: the convolution module's GLU over channels, masked and padded for its nine taps.
@workload(
    VARIED, "masked_glu", "bfloat16 b 2*d t", "bfloat16 2*d", "bool:2 b t", b=128, d=1024, t=376
)
def gated_and_padded(xp, convolved, bias, present):
    half, both = convolved.shape[1] // 2, wide(xp, convolved) + wide(xp, bias)[:, None]
    gated = xp.where(present[:, None], both[:, :half] * sigmoid(xp, both[:, half:]), 0.0)
    return xp.pad(xp.astype(gated, "bfloat16"), [(0, 0), (0, 0), (4, 4)])


# Stable Video Diffusion: a temporal block ends, returns to frames first, and blends with space.
@workload(
    VARIED,
    "temporal_blend",
    *["float16 b s f c"] * 2,
    "float16 b f s c",
    "float32 1",
    b=2,
    s=2304,
    f=14,
    c=640,
)
def blended_frames(xp, fed, residual, spatial, mix):
    temporal = xp.permute_dims(wide(xp, fed) + wide(xp, residual), (0, 2, 1, 3))
    share = sigmoid(xp, mix)
    return xp.astype(share * wide(xp, spatial) + (1.0 - share) * temporal, "float16")


# DeepFM on Criteo: the fields' embeddings side by side, and the sum of their pairs' dot products.
@workload(VARIED, "factorization", "int64:m*f m f", "float32 m*f d", m=98304, f=39, d=10)
def embedded_fields(xp, features, table):
    """The table has a row for each lookup, so that its size counts the bytes that are read."""
    fields = xp.take(table, features, axis=0)
    total = xp.sum(fields, axis=1)
    pairs = 0.5 * xp.sum(total * total - xp.sum(fields * fields, axis=1), axis=1)
    return xp.reshape(fields, (features.shape[0], -1)), pairs
