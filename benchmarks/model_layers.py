"""Memory-bound layers of published models. The schedules have been tuned on them."""

from suite import wide, workload

LAYERS = {}


def sigmoid(xp, x):
    return 1.0 / (1.0 + xp.exp(-x))


# Gemma 2 9B: the soft cap on the final logits.
@workload(LAYERS, "logit_cap", "bfloat16 m n", m=256, n=256000)
def capped_logits(xp, logits):
    return 30.0 * xp.tanh(wide(xp, logits) / 30.0)


# Llama 3 8B: the backward pass of the feed-forward gate.
@workload(LAYERS, "gate_backward", *["bfloat16 m n"] * 3, m=2048, n=14336)
def gate_gradients(xp, upstream, gate, value):
    upstream, gate, value = wide(xp, upstream), wide(xp, gate), wide(xp, value)
    opening = sigmoid(xp, gate)
    to_gate = upstream * value * opening * (1.0 + gate * (1.0 - opening))
    return xp.astype(to_gate, "bfloat16"), xp.astype(upstream * gate * opening, "bfloat16")


# Llama 2 70B with 4-bit weights: two to a byte, with a scale and an offset for each 128.
@workload(LAYERS, "dequantize", "uint8:256 m 64*g", "float16 m g", "float16 m g", m=8192, g=64)
def unpacked_weights(xp, packed, scales, offsets):
    levels = xp.reshape(xp.stack([packed % 16, packed // 16], axis=2), (*scales.shape, 128))
    weights = wide(xp, levels) * wide(xp, scales)[..., None] + wide(xp, offsets)[..., None]
    return xp.astype(xp.reshape(weights, (packed.shape[0], -1)), "float16")


# Mixtral 8x7B: each token collects the outputs of its two experts.
@workload(LAYERS, "expert_mix", "bfloat16 2*m n", "int64:2*m m 2", "float32 m 2", m=12288, n=4096)
def mixed_experts(xp, outputs, slots, shares):
    chosen = wide(xp, xp.take(outputs, slots, axis=0))
    return xp.astype(xp.sum(chosen * shares[..., None], axis=1), "bfloat16")


# Mamba 2.8B: the causal convolution of each channel over four steps, and its SiLU.
@workload(LAYERS, "causal_conv", "bfloat16 b d s", "float32 d 4", "float32 d", b=8, d=5120, s=2048)
def convolved_in_time(xp, signal, taps, bias):
    length = signal.shape[2]
    history, total = xp.pad(wide(xp, signal), [(0, 0), (0, 0), (3, 0)]), bias[:, None]
    for step in range(4):
        total = total + history[..., step : step + length] * taps[:, step : step + 1]
    return xp.astype(total * sigmoid(xp, total), "bfloat16")


# DiT-XL/2: a layer norm whose shift and scale come from each image's conditioning.
@workload(LAYERS, "adaptive_norm", "bfloat16 b s d", "bfloat16 b 2*d", b=64, s=1024, d=1152)
def modulated(xp, tokens, conditioning):
    depth, conditioning = tokens.shape[2], wide(xp, conditioning)[:, None]
    centred = wide(xp, tokens) - xp.mean(wide(xp, tokens), axis=2, keepdims=True)
    normal = centred / xp.sqrt(xp.mean(centred * centred, axis=2, keepdims=True) + 1e-6)
    shift, scale = conditioning[..., :depth], conditioning[..., depth:]
    return xp.astype(normal * (1.0 + scale) + shift, "bfloat16")


# YOLOv5l: the neck doubles a coarse map and joins it to a fine one.
@workload(
    LAYERS, "upsample_join", "float16 n c h w", "float16 n c 2*h 2*w", n=32, c=256, h=40, w=40
)
def upsampled_and_joined(xp, coarse, fine):
    batch, depth, height, width = coarse.shape
    cells = xp.broadcast_to(coarse[:, :, :, None, :, None], (batch, depth, height, 2, width, 2))
    return xp.concat([xp.reshape(cells, fine.shape), fine], axis=1)


# ResNet-50: the gradients of a batch norm's gain and bias.
@workload(
    LAYERS,
    "batch_norm_sums",
    *["float16 n c h w"] * 2,
    *["float32 c"] * 2,
    n=128,
    c=512,
    h=28,
    w=28,
)
def batch_norm_gradients(xp, upstream, images, mean, inverse_spread):
    upstream, centred = wide(xp, upstream), wide(xp, images) - mean[:, None, None]
    to_gain = xp.sum(upstream * centred, axis=(0, 2, 3)) * inverse_spread
    return to_gain, xp.sum(upstream, axis=(0, 2, 3))


# Whisper large-v3: mel magnitudes become logarithms, at most 80 dB below the clip's peak.
@workload(LAYERS, "log_mel", "float32 b f t", b=96, f=128, t=3000)
def log_spectrogram(xp, magnitudes):
    bels = 0.4342944819 * xp.log(xp.maximum(magnitudes * magnitudes, 1e-10))
    return (xp.maximum(bels, xp.max(bels, axis=(1, 2), keepdims=True) - 8.0) + 4.0) / 4.0


# Conformer (L): attention scores move from relative positions to absolute ones.
@workload(LAYERS, "relative_shift", "float16 b h t t", b=32, h=8, t=499)
def shifted_scores(xp, scores):
    batch, heads, length, _ = scores.shape
    padded = xp.pad(scores, [(0, 0)] * 3 + [(1, 0)])
    return xp.reshape(
        xp.reshape(padded, (batch, heads, length + 1, length))[:, :, 1:], scores.shape
    )


# DLRM: the sum of a bag of embeddings.
@workload(LAYERS, "embedding_bag", "int64:m*k m k", "float32 m*k d", m=16384, k=27, d=128)
def pooled_embeddings(xp, bags, table):
    """The table has a row for each lookup, so that its size counts the bytes that are read."""
    return xp.sum(xp.take(table, bags, axis=0), axis=1)


# T5 11B: Adafactor's running means of the squared gradient, by row and by column.
@workload(LAYERS, "adafactor", "float32 m n", "float32 m", "float32 n", m=65536, n=1024)
def factored_moments(xp, gradient, by_row, by_column):
    squares = gradient * gradient + 1e-30
    by_row = 0.95 * by_row + 0.05 * xp.mean(squares, axis=1)
    return by_row, 0.95 * by_column + 0.05 * xp.mean(squares, axis=0)
