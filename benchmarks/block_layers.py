"""Larger stretches of published models. The schedules have been tuned on them."""

from suite import wide, workload
from training_layers import standardized

BLOCKS = {}


def gelu(xp, x):
    """The tanh form, since `Torch` has no `erf`."""
    return 0.5 * x * (1.0 + xp.tanh(0.79788456 * x * (1.0 + 0.044715 * x * x)))


# GPT-NeoX 20B: attention and feed-forward join the residual together, and each has its next norm.
@workload(BLOCKS, "parallel_norms", *["float16 m n"] * 3, *["float16 n"] * 6, m=4096, n=6144)
def joined_and_normalized(xp, *arrays):
    attended, fed, residual, attended_bias, fed_bias, *affine = (wide(xp, x) for x in arrays)
    total = (attended + attended_bias) + (fed + fed_bias) + residual
    normal = standardized(xp, total, 1e-5)
    results = normal * affine[0] + affine[1], normal * affine[2] + affine[3], total
    return tuple(xp.astype(result, "float16") for result in results)


# Gemma 2 9B: the feed-forward block's GELU gate.
@workload(BLOCKS, "gelu_gate", *["bfloat16 m n"] * 2, m=4096, n=14336)
def gated_by_gelu(xp, gate, value):
    return xp.astype(gelu(xp, wide(xp, gate)) * wide(xp, value), "bfloat16")


# DenseNet-121: a layer's 32 new maps join the earlier ones, then a folded batch norm and ReLU.
@workload(
    BLOCKS,
    "dense_join",
    "float16 n c h w",
    "float16 n 32 h w",
    *["float32 c+32"] * 2,
    n=192,
    c=320,
    h=28,
    w=28,
)
def joined_and_rectified(xp, earlier, new, scale, shift):
    """The joined maps are an output too, since the next layer adds to them."""
    joined = xp.concat([earlier, new], axis=1)
    normal = wide(xp, joined) * scale[:, None, None] + shift[:, None, None]
    return xp.astype(xp.maximum(normal, 0.0), "float16"), joined


# Llama 3 8B: the backward pass of the keys' repetition, the rotation and the split into heads.
@workload(
    BLOCKS,
    "rope_backward",
    *["bfloat16 b 4*h s 2*d"] * 2,
    *["float32 s d"] * 2,
    b=3,
    h=8,
    s=4096,
    d=64,
)
def query_and_key_gradients(xp, to_queries, to_keys, cos, sin):
    (batch, heads, length, depth), half = to_keys.shape, cos.shape[1]

    def turned_back(upstream):
        low, high = upstream[..., :half], upstream[..., half:]
        turned = xp.concat([low * cos + high * sin, high * cos - low * sin], axis=3)
        tokens = xp.reshape(xp.permute_dims(turned, (0, 2, 1, 3)), (batch, length, -1))
        return xp.astype(tokens, "bfloat16")

    groups = xp.reshape(wide(xp, to_keys), (batch, heads // 4, 4, length, depth))
    return turned_back(wide(xp, to_queries)), turned_back(xp.sum(groups, axis=2))


# FLUX.1: attention joins the image stream through a gate, and the sum is normalized and modulated.
@workload(
    BLOCKS, "gated_residual", *["bfloat16 b s d"] * 2, *["bfloat16 b d"] * 3, b=3, s=4096, d=3072
)
def gated_and_modulated(xp, attended, residual, gate, shift, scale):
    gate, shift, scale = (wide(xp, x)[:, None] for x in (gate, shift, scale))
    total = wide(xp, residual) + gate * wide(xp, attended)
    modulated = standardized(xp, total, 1e-6) * (1.0 + scale) + shift
    return xp.astype(modulated, "bfloat16"), xp.astype(total, "bfloat16")


# Swin-B: the first stage's attention weights, with each head's bias and each shifted window's mask.
@workload(
    BLOCKS,
    "window_softmax",
    "float16 b w h t t",
    "float32 h t t",
    "float32 w t t",
    b=128,
    w=64,
    h=4,
    t=49,
)
def window_weights(xp, scores, position_bias, mask):
    """The model adds a mask of 0 and -100; the benchmark draws any numbers."""
    scores = wide(xp, scores) + position_bias + mask[:, None]
    weights = xp.exp(scores - xp.max(scores, axis=4, keepdims=True))
    return xp.astype(weights / xp.sum(weights, axis=4, keepdims=True), "float16")


# Qwen3 8B under GRPO: each sampled token's log probability at a temperature, and the entropy.
@workload(BLOCKS, "policy_entropy", "bfloat16 m n", "int64:n m", m=1024, n=151936)
def log_chance_and_entropy(xp, logits, sampled):
    logits = wide(xp, logits) / 0.6
    logits = logits - xp.max(logits, axis=1, keepdims=True)
    weights = xp.exp(logits)
    total = xp.sum(weights, axis=1)
    chosen = xp.take_along_axis(logits, sampled[:, None], axis=1)[:, 0]
    return chosen - xp.log(total), xp.log(total) - xp.sum(weights * logits, axis=1) / total


# BERT-large: LAMB's first stage on attention matrices, with the two norms of each trust ratio.
@workload(BLOCKS, "lamb", *["float32 k n"] * 3, "float16 k n", k=12, n=1 << 20)
def lamb_direction(xp, weights, momentum, power, gradient):
    """`abs` is there because the benchmark draws inputs of either sign."""
    gradient = wide(xp, gradient)
    momentum = 0.9 * momentum + 0.1 * gradient
    power = 0.999 * abs(power) + 0.001 * gradient * gradient
    update = momentum / (xp.sqrt(power) + 1e-6) + 0.01 * weights
    norms = (xp.sqrt(xp.sum(x * x, axis=1)) for x in (weights, update))
    return update, momentum, power, *norms


# Qwen3 30B-A3B: the backward pass of mixing each token's eight experts, in the experts' order.
@workload(
    BLOCKS,
    "mix_backward",
    "bfloat16 m n",
    "int64:m 8*m",
    "bfloat16 8*m n",
    "float32 8*m",
    m=4096,
    n=2048,
)
def expert_output_gradients(xp, upstream, tokens, outputs, shares):
    upstream = wide(xp, xp.take(upstream, tokens, axis=0))
    to_shares = xp.sum(upstream * wide(xp, outputs), axis=1)
    return xp.astype(upstream * shares[:, None], "bfloat16"), to_shares


# RoBERTa-large: the backward pass of a block's last layer norm, residual, dropout and bias.
@workload(
    BLOCKS,
    "block_backward",
    *["float16 m n"] * 3,
    "bool:2 m n",
    *["float32 m"] * 2,
    "float32 n",
    m=26624,
    n=1024,
)
def block_end_gradients(xp, upstream, bypass, rows, kept, mean, inverse_spread, gain):
    upstream, inverse_spread = wide(xp, upstream) + wide(xp, bypass), inverse_spread[:, None]
    normal, to_normal = (wide(xp, rows) - mean[:, None]) * inverse_spread, upstream * gain
    drift = xp.mean(to_normal, axis=1, keepdims=True)
    overlap = xp.mean(to_normal * normal, axis=1, keepdims=True)
    to_rows = (to_normal - drift - normal * overlap) * inverse_spread
    to_hidden = xp.where(kept, to_rows / 0.9, 0.0)
    sums = (xp.sum(x, axis=0) for x in (upstream * normal, upstream, to_hidden))
    return xp.astype(to_rows, "float16"), xp.astype(to_hidden, "float16"), *sums


# wav2vec 2.0 large (LV-60): the second convolution's bias, a layer norm over channels, and GELU.
@workload(BLOCKS, "wave_norm_gelu", "float16 b c t", *["float16 c"] * 3, b=10, c=512, t=15999)
def normalized_over_channels(xp, convolved, bias, gain, shift):
    frames = xp.permute_dims(wide(xp, convolved), (0, 2, 1)) + wide(xp, bias)
    normal = standardized(xp, frames, 1e-5) * wide(xp, gain) + wide(xp, shift)
    return xp.astype(gelu(xp, xp.permute_dims(normal, (0, 2, 1))), "float16")


# Stable Diffusion 3 Medium: image and text join into one sequence of queries, keys and values.
@workload(
    BLOCKS,
    "joint_heads",
    *["float16 b s 64*h"] * 3,
    *["float16 b t 64*h"] * 3,
    b=4,
    s=4096,
    t=333,
    h=24,
)
def image_and_text_heads(xp, *projected):
    def heads(tokens):
        return xp.permute_dims(xp.reshape(tokens, (*tokens.shape[:2], -1, 64)), (0, 2, 1, 3))

    pairs = zip(projected[:3], projected[3:], strict=True)
    return tuple(xp.concat([heads(image), heads(text)], axis=2) for image, text in pairs)
