"""More memory-bound layers of published models. They are held out: tune no schedule on them."""

from model_layers import sigmoid
from suite import wide, workload
from training_layers import silu, standardized

HELD_OUT = {}


# Llama 3.1 70B: a branch joins the residual stream, which is kept and also RMS-normalized.
@workload(HELD_OUT, "residual_rms", *["bfloat16 m n"] * 2, "bfloat16 n", m=4096, n=8192)
def added_and_normalized(xp, branch, residual, gain):
    stream = wide(xp, branch) + wide(xp, residual)
    normal = stream / xp.sqrt(xp.mean(stream * stream, axis=1, keepdims=True) + 1e-5)
    return xp.astype(normal * wide(xp, gain), "bfloat16"), xp.astype(stream, "bfloat16")


# Phi-3 mini: one projection becomes queries, keys and values, heads first, and two of them rotate.
@workload(
    HELD_OUT,
    "prefill_heads",
    "bfloat16 b s 3*h 2*d",
    *["float32 s d"] * 2,
    b=4,
    s=2048,
    h=32,
    d=48,
)
def rotated_heads(xp, projected, cos, sin):
    count, half = projected.shape[2] // 3, cos.shape[1]
    heads = xp.permute_dims(projected, (0, 2, 1, 3))

    def rotated(x):
        low, high = wide(xp, x[..., :half]), wide(xp, x[..., half:])
        turned = xp.concat([low * cos - high * sin, high * cos + low * sin], axis=3)
        return xp.astype(turned, "bfloat16")

    return rotated(heads[:, :count]), rotated(heads[:, count : 2 * count]), heads[:, 2 * count :]


# Qwen2.5 72B, decoding: the repetition penalty, each request's temperature, and the probabilities.
@workload(
    HELD_OUT, "penalized_sampling", "bfloat16 m n", "bool:2 m n", "float32 m", m=256, n=152064
)
def next_token_probabilities(xp, logits, seen, temperature):
    """The benchmark draws any numbers, so the temperatures are moved to 0.5 and above."""
    logits = wide(xp, logits)
    penalized = xp.where(seen, xp.where(logits > 0.0, logits / 1.05, logits * 1.05), logits)
    scores = penalized / (0.5 + abs(temperature))[:, None]
    weights = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    return weights / xp.sum(weights, axis=1, keepdims=True)


# Qwen3 14B: the backward pass of the queries' move to heads first and of each head's RMS norm.
@workload(
    HELD_OUT,
    "query_norm_backward",
    "bfloat16 b h s d",
    "bfloat16 b s h d",
    "bfloat16 d",
    b=2,
    s=4096,
    h=40,
    d=128,
)
def query_norm_gradients(xp, upstream, queries, gain):
    upstream, queries = wide(xp, xp.permute_dims(upstream, (0, 2, 1, 3))), wide(xp, queries)
    inverse_size = 1.0 / xp.sqrt(xp.mean(queries * queries, axis=3, keepdims=True) + 1e-6)
    normal, to_normal = queries * inverse_size, upstream * wide(xp, gain)
    overlap = xp.mean(to_normal * normal, axis=3, keepdims=True)
    to_queries = (to_normal - normal * overlap) * inverse_size
    return xp.astype(to_queries, "bfloat16"), xp.sum(upstream * normal, axis=(0, 1, 2))


# NLLB-200: each token's cross entropy with smoothed labels, and the log probabilities it keeps.
@workload(HELD_OUT, "smoothed_loss", "float16 m n", "int64:n m", m=192, n=256206)
def label_smoothed_loss(xp, logits, labels):
    """Label 1 is padding."""
    logits = wide(xp, logits)
    shifted = logits - xp.max(logits, axis=1, keepdims=True)
    logarithms = shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))
    labelled = xp.take_along_axis(logarithms, labels[:, None], axis=1)[:, 0]
    loss = -0.9 * labelled - 0.1 * xp.mean(logarithms, axis=1)
    return logarithms, xp.where(labels == 1, 0.0, loss)


# Moonlight 16B-A3B: Muon's momentum for each expert's matrix, and the direction scaled to norm 1.
@workload(HELD_OUT, "muon_momentum", *["float32 k m n"] * 2, k=8, m=1408, n=2048)
def muon_direction(xp, momentum, gradient):
    """The direction goes on to the Newton-Schulz products."""
    momentum = 0.95 * momentum + gradient
    direction = gradient + 0.95 * momentum
    size = xp.sqrt(xp.sum(direction * direction, axis=(1, 2), keepdims=True))
    return momentum, xp.astype(direction / (size + 1e-7), "bfloat16")


# ResNet-101: a third-stage bottleneck ends with a folded batch norm, the shortcut and ReLU.
@workload(
    HELD_OUT,
    "bottleneck_end",
    *["float16 n c h w"] * 2,
    *["float32 c"] * 2,
    n=256,
    c=1024,
    h=14,
    w=14,
)
def joined_to_shortcut(xp, convolved, shortcut, scale, shift):
    normal = wide(xp, convolved) * scale[:, None, None] + shift[:, None, None]
    return xp.astype(xp.maximum(normal + wide(xp, shortcut), 0.0), "float16")


# DINOv2 ViT-L/14 under autocast: a branch's layer scale, the float32 residual, and the next norm.
@workload(
    HELD_OUT,
    "layer_scale_norm",
    "float16 b s d",
    "float32 b s d",
    *["float32 d"] * 3,
    b=96,
    s=257,
    d=1024,
)
def scaled_and_normalized(xp, branch, residual, scale, gain, bias):
    stream = residual + wide(xp, branch) * scale
    return xp.astype(standardized(xp, stream, 1e-6) * gain + bias, "float16"), stream


# Stable Diffusion XL: the bias and GEGLU of a transformer block's feed-forward, in the tanh form.
@workload(HELD_OUT, "biased_geglu", "float16 b s 2*n", "float16 2*n", b=10, s=1024, n=5120)
def biased_gelu_gate(xp, projected, bias):
    half, both = projected.shape[2] // 2, wide(xp, projected) + wide(xp, bias)
    value, gate = both[..., :half], both[..., half:]
    opening = 0.5 + 0.5 * xp.tanh(0.7978845608 * gate * (1.0 + 0.044715 * gate * gate))
    return xp.astype(value * gate * opening, "float16")


# Wan 2.1's video decoder: an RMS norm over channels and SiLU, padded for a causal 3D convolution.
@workload(HELD_OUT, "video_norm_pad", "bfloat16 1 c t h w", "bfloat16 c", t=4, c=192, h=240, w=416)
def normalized_and_padded(xp, video, gain):
    video = wide(xp, video)
    size = xp.maximum(xp.sqrt(xp.mean(video * video, axis=1, keepdims=True)), 1e-12)
    active = silu(xp, video / size * wide(xp, gain)[:, None, None, None])
    return xp.pad(xp.astype(active, "bfloat16"), [(0, 0), (0, 0), (2, 0), (1, 1), (1, 1)])


# Conformer (L): the backward pass of the feed-forward module's dropout, Swish and bias.
@workload(
    HELD_OUT,
    "swish_backward",
    *["bfloat16 b t n"] * 2,
    "bool:2 b t n",
    "bfloat16 n",
    b=48,
    t=417,
    n=2048,
)
def swish_gradients(xp, upstream, hidden, kept, bias):
    x = wide(xp, hidden) + wide(xp, bias)
    opening, passed = sigmoid(xp, x), xp.where(kept, wide(xp, upstream) / 0.9, 0.0)
    to_hidden = passed * opening * (1.0 + x * (1.0 - opening))
    return xp.astype(to_hidden, "bfloat16"), xp.sum(to_hidden, axis=(0, 1))


# HSTU-large on MovieLens-20M: attention weights are the SiLU of biased scores, masked and scaled.
@workload(
    HELD_OUT,
    "silu_attention",
    "float32 b h t t",
    "float32 b t t",
    "float32 t t",
    b=96,
    h=8,
    t=211,
)
def pointwise_attention(xp, scores, bias, mask):
    """The model multiplies by a causal mask of 0 and 1; the benchmark draws any numbers."""
    return silu(xp, scores + bias[:, None]) / 211.0 * mask
