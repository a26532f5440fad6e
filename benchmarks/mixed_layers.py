"""More memory-bound layers of published models. The schedules have been tuned on them."""

from model_layers import sigmoid
from suite import wide, workload
from training_layers import standardized

MIXED = {}


def rms_scaled(xp, x):
    return x / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def at_most(xp, x, limit):
    return xp.where(x > limit, limit, x)


# gpt-oss 20B: an expert's clamped gate, whose gates and values alternate along the row.
@workload(MIXED, "clamped_gate", "bfloat16 m 2*n", "bfloat16 2*n", m=16384, n=2880)
def clamped_and_gated(xp, projected, bias):
    pairs = wide(xp, projected) + wide(xp, bias)
    gate = at_most(xp, pairs[:, ::2], 7.0)
    value = xp.maximum(at_most(xp, pairs[:, 1::2], 7.0), -7.0)
    return xp.astype(gate * sigmoid(xp, 1.702 * gate) * (value + 1.0), "bfloat16")


# RNN-T as in MLPerf: the joint network adds every audio frame to every text position, then ReLU.
@workload(MIXED, "transducer_joint", "float16 b t d", "float16 b u d", b=16, t=267, u=70, d=512)
def joined_frames_and_text(xp, frames, text):
    total = wide(xp, frames)[:, :, None] + wide(xp, text)[:, None]
    return xp.astype(xp.maximum(total, 0.0), "float16")


# ResNet-50: the gradient for a batch norm's input, through the ReLU after it, channels last.
@workload(
    MIXED,
    "bn_relu_backward",
    *["float16 n h w c"] * 3,
    *["float32 c"] * 5,
    n=384,
    h=28,
    w=28,
    c=128,
)
def batch_norm_input_gradient(
    xp, upstream, active, images, mean, inverse_spread, gain, drift, overlap
):
    """`drift` and `overlap` are the gradients of the bias and the gain, for each pixel."""
    upstream = xp.where(wide(xp, active) > 0.0, wide(xp, upstream), 0.0)
    normal = (wide(xp, images) - mean) * inverse_spread
    return xp.astype((upstream - drift - normal * overlap) * (gain * inverse_spread), "float16")


# Qwen3 8B: an RMS norm of each head's query, then its rotation by the token's position.
@workload(
    MIXED,
    "query_norm_rope",
    "bfloat16 m h 2*d",
    "bfloat16 2*d",
    *["float32 m d"] * 2,
    m=16384,
    h=32,
    d=64,
)
def normalized_and_rotated(xp, queries, gain, cos, sin):
    half, cos, sin = cos.shape[1], cos[:, None], sin[:, None]
    normal = rms_scaled(xp, wide(xp, queries)) * wide(xp, gain)
    low, high = normal[..., :half], normal[..., half:]
    rotated = xp.concat([low * cos - high * sin, high * cos + low * sin], axis=2)
    return xp.astype(rotated, "bfloat16")


# Gemma 3 27B: the norm after attention, the residual, and the norm before the feed-forward block.
@workload(MIXED, "sandwich_norm", *["bfloat16 m n"] * 2, *["bfloat16 n"] * 2, m=8192, n=5376)
def normalized_twice(xp, attended, residual, gain_after, gain_before):
    branch = rms_scaled(xp, wide(xp, attended)) * (1.0 + wide(xp, gain_after))
    total = wide(xp, residual) + branch
    normal = rms_scaled(xp, total) * (1.0 + wide(xp, gain_before))
    return xp.astype(normal, "bfloat16"), xp.astype(total, "bfloat16")


# GPT-2 medium: the backward pass of the attention's dropout, softmax and scale.
@workload(MIXED, "softmax_backward", *["float16 b h t t"] * 2, "bool:2 b h t t", b=3, h=16, t=1024)
def score_gradients(xp, upstream, weights, kept):
    upstream, weights = xp.where(kept, wide(xp, upstream) / 0.9, 0.0), wide(xp, weights)
    overlap = xp.sum(upstream * weights, axis=3, keepdims=True)
    return xp.astype(0.125 * weights * (upstream - overlap), "float16")


# DeiT III ViT-L/16: the backward pass of a branch's bias, layer scale and stochastic depth.
@workload(
    MIXED,
    "scale_backward",
    "float32 b s d",
    "float16 b s d",
    "bool:2 b",
    "float32 d",
    b=192,
    s=197,
    d=1024,
)
def layer_scale_gradients(xp, upstream, branch, kept, scale):
    upstream = xp.where(kept[:, None, None], upstream / 0.55, 0.0)
    to_branch, to_scale = upstream * scale, xp.sum(upstream * wide(xp, branch), axis=(0, 1))
    return xp.astype(to_branch, "float16"), to_scale, xp.sum(to_branch, axis=(0, 1))


# ConvNeXt V2-B: the global response normalization of the third stage, channels last.
@workload(MIXED, "response_norm", "float16 n h w c", *["float32 c"] * 2, n=192, h=14, w=14, c=2048)
def response_normalized(xp, images, gain, bias):
    images = wide(xp, images)
    response = xp.sqrt(xp.sum(images * images, axis=(1, 2), keepdims=True))
    share = response / (xp.mean(response, axis=3, keepdims=True) + 1e-6)
    return xp.astype(gain * (images * share) + bias + images, "float16")


# DeepSeek-V3: each head's key is its part of the expanded latent, and a rotary part that all share.
@workload(MIXED, "latent_keys", "bfloat16 m h 2*d", "bfloat16 m r", m=2048, h=128, d=128, r=64)
def keys_and_values(xp, expanded, rotary):
    tokens, heads, both = expanded.shape
    shared = xp.broadcast_to(rotary[:, None], (tokens, heads, rotary.shape[1]))
    return xp.concat([expanded[..., : both // 2], shared], axis=2), expanded[..., both // 2 :]


# Whisper large-v3: the stem's last bias and GELU, the move to time first, and the positions.
@workload(MIXED, "audio_stem", "float16 b d t", "float16 d", "float16 t d", b=40, d=1280, t=1500)
def positioned_frames(xp, convolved, bias, positions):
    """GELU has its tanh form, since `Torch` has no `erf`."""
    x = wide(xp, convolved) + wide(xp, bias)[:, None]
    active = 0.5 * x * (1.0 + xp.tanh(0.79788456 * x * (1.0 + 0.044715 * x * x)))
    return xp.astype(xp.permute_dims(active, (0, 2, 1)) + wide(xp, positions), "float16")


# BERT-base: the embeddings of each token's word, segment and position, summed and normalized.
@workload(
    MIXED,
    "embedding_norm",
    "int64:b*s b s",
    "int64:2 b s",
    "float16 b*s d",
    "float16 2 d",
    "float16 s d",
    *["float16 d"] * 2,
    b=192,
    s=512,
    d=768,
)
def embedded_tokens(xp, words, segments, by_word, by_segment, by_position, gain, shift):
    """The word table has a row for each lookup, so that its size counts the bytes that are read."""
    total = wide(xp, xp.take(by_word, words, axis=0)) + wide(xp, by_position)
    total = total + wide(xp, xp.take(by_segment, segments, axis=0))
    return xp.astype(standardized(xp, total, 1e-12) * wide(xp, gain) + wide(xp, shift), "float16")


# DLRM: the dot products of distinct pairs of features are picked out and joined to the dense ones.
@workload(
    MIXED,
    "pair_products",
    "float32 m d",
    "float32 m f f",
    "int64:f*f p",
    m=55296,
    d=128,
    f=27,
    p=351,
)
def interactions(xp, dense, products, pairs):
    """The model's pairs are the lower triangle; the benchmark draws as many at random."""
    flat = xp.reshape(products, (products.shape[0], -1))
    return xp.concat([dense, xp.take(flat, pairs, axis=1)], axis=1)
