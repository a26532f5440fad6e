"""More layers of published models, most from training. The schedules have been tuned on them."""

from model_layers import sigmoid
from suite import wide, workload

TRAINING = {}


def standardized(xp, x, epsilon):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + epsilon)


def silu(xp, x):
    return x * sigmoid(xp, x)


# BERT-large: a block ends with a bias, dropout, the residual and a layer norm.
@workload(
    TRAINING,
    "dropout_norm",
    *["float16 m n"] * 2,
    "bool:2 m n",
    *["float32 n"] * 3,
    m=28672,
    n=1024,
)
def dropped_and_normalized(xp, hidden, residual, kept, bias, gain, shift):
    """The sum is an output too, since the backward pass needs it."""
    total = xp.where(kept, (wide(xp, hidden) + bias) / 0.9, 0.0) + wide(xp, residual)
    normal = standardized(xp, total, 1e-12) * gain + shift
    return xp.astype(normal, "float16"), xp.astype(total, "float16")


# GPT-2 XL: the backward pass of the feed-forward bias and GELU.
@workload(TRAINING, "gelu_backward", *["bfloat16 m n"] * 2, "bfloat16 n", m=7168, n=6400)
def gelu_gradients(xp, upstream, hidden, bias):
    x = wide(xp, hidden) + wide(xp, bias)
    curve = xp.tanh(0.79788456 * x * (1.0 + 0.044715 * x * x))
    slope = (1.0 - curve * curve) * (0.79788456 + 0.1070322243 * x * x)
    to_hidden = wide(xp, upstream) * 0.5 * (1.0 + curve + x * slope)
    return xp.astype(to_hidden, "bfloat16"), xp.sum(to_hidden, axis=0)


# Qwen2.5 7B: each token's cross entropy, and its gradient for the logits.
@workload(TRAINING, "cross_entropy", "bfloat16 m n", "int64:n m", m=448, n=152064)
def loss_and_gradient(xp, logits, labels):
    logits, labels = wide(xp, logits), labels[:, None]
    peak = xp.max(logits, axis=1, keepdims=True)
    normalizer = peak + xp.log(xp.sum(xp.exp(logits - peak), axis=1, keepdims=True))
    loss = normalizer - xp.take_along_axis(logits, labels, axis=1)
    chances = xp.exp(logits - normalizer)
    gradient = xp.where(xp.arange(logits.shape[1]) == labels, chances - 1.0, chances)
    return loss[:, 0], xp.astype(gradient, "bfloat16")


# Mistral 7B: the backward pass of an RMS norm, joined to the gradient of the residual stream.
@workload(
    TRAINING, "rms_backward", *["bfloat16 m n"] * 3, "float32 m", "bfloat16 n", m=8192, n=4096
)
def rms_norm_gradients(xp, upstream, rows, bypass, inverse_root, gain):
    upstream, inverse_root = wide(xp, upstream), inverse_root[:, None]
    normal, to_normal = wide(xp, rows) * inverse_root, upstream * wide(xp, gain)
    overlap = xp.mean(to_normal * normal, axis=1, keepdims=True)
    to_rows = (to_normal - normal * overlap) * inverse_root + wide(xp, bypass)
    return xp.astype(to_rows, "bfloat16"), xp.sum(upstream * normal, axis=0)


# Flan-T5 XL: the encoder's attention weights, with a position bias and a padding mask.
@workload(
    TRAINING,
    "masked_softmax",
    "bfloat16 b h t t",
    "bfloat16 h t t",
    "bool:2 b t",
    b=7,
    h=32,
    t=512,
)
def attention_weights(xp, scores, position_bias, present):
    scores = xp.where(present[:, None, None], wide(xp, scores) + wide(xp, position_bias), -1e9)
    weights = xp.exp(scores - xp.max(scores, axis=3, keepdims=True))
    return xp.astype(weights / xp.sum(weights, axis=3, keepdims=True), "bfloat16")


# ViT-L/16: the gradients of the heads' queries, keys and values join for their one projection.
@workload(TRAINING, "qkv_backward", *["bfloat16 b h s d"] * 3, b=112, h=16, s=197, d=64)
def joined_head_gradients(xp, to_queries, to_keys, to_values):
    batch, _, length, _ = to_queries.shape
    stacked = xp.stack([to_queries, to_keys, to_values], axis=0)
    return xp.reshape(xp.permute_dims(stacked, (1, 3, 0, 2, 4)), (batch, length, -1))


# ResNet-50: the stem's folded batch norm, ReLU and 3 by 3 max pool of stride 2, channels last.
@workload(TRAINING, "stem_pool", "float16 n 2*h 2*w c", *["float32 c"] * 2, n=128, h=56, w=56, c=64)
def pooled_stem(xp, images, scale, shift):
    _, height, width, _ = images.shape
    active = xp.maximum(wide(xp, images) * scale + shift, 0.0)
    padded = xp.pad(active, [(0, 0), (1, 1), (1, 1), (0, 0)])
    peak, *others = (
        padded[:, y : y + height : 2, x : x + width : 2] for y in range(3) for x in range(3)
    )
    for other in others:
        peak = xp.maximum(peak, other)
    return xp.astype(peak, "float16")


# EfficientNet-B0: a folded batch norm and SiLU, and the channel means for squeeze-and-excitation.
@workload(
    TRAINING, "squeeze_means", "float16 n c h w", *["float32 c"] * 2, n=512, c=672, h=14, w=14
)
def activated_and_squeezed(xp, images, scale, shift):
    active = silu(xp, wide(xp, images) * scale[:, None, None] + shift[:, None, None])
    return xp.astype(active, "float16"), xp.astype(xp.mean(active, axis=(2, 3)), "float16")


# Stable Diffusion XL: a residual block adds the time embedding, then a norm in 32 groups and SiLU.
@workload(
    TRAINING,
    "group_norm",
    "float16 n 32*c h w",
    "float16 n 32*c",
    *["float16 32*c"] * 2,
    n=24,
    c=20,
    h=64,
    w=64,
)
def group_normalized(xp, images, time, gain, bias):
    timed = wide(xp, images) + wide(xp, time)[..., None, None]
    groups = standardized(xp, xp.reshape(timed, (images.shape[0], 32, -1)), 1e-5)
    gain, bias = wide(xp, gain)[:, None, None], wide(xp, bias)[:, None, None]
    return xp.astype(silu(xp, xp.reshape(groups, images.shape) * gain + bias), "float16")


# BigVGAN: the periodic snake activation, with each channel's frequency and height as logarithms.
@workload(TRAINING, "snake", "float32 b c t", *["float32 c"] * 2, b=10, c=192, t=16384)
def snake_activated(xp, signal, log_frequency, log_height):
    wave = xp.sin(signal * xp.exp(log_frequency)[:, None])
    return signal + 1.0 / (xp.exp(log_height)[:, None] + 1e-9) * wave * wave


# DCN V2 as in MLPerf's DLRM: a cross layer multiplies the input features into its projection.
@workload(TRAINING, "feature_cross", *["float32 m n"] * 3, "float32 n", m=4864, n=3456)
def crossed_features(xp, features, projected, previous, bias):
    return features * (projected + bias) + previous


# Pythia 1B: an AdamW step on master weights, with a factor that unscales and clips the gradient.
@workload(TRAINING, "adamw", *["float32 n"] * 3, "float16 n", "float32 1", n=9 << 20)
def adamw_step(xp, weights, momentum, power, gradient, factor):
    """`abs` is there because the benchmark draws inputs of either sign."""
    gradient = wide(xp, gradient) * factor
    momentum = 0.9 * momentum + 0.1 * gradient
    power = 0.95 * abs(power) + 0.05 * gradient * gradient
    weights = weights - 3e-4 * (momentum / (xp.sqrt(power) + 1e-8) + 0.01 * weights)
    return weights, momentum, power, xp.astype(weights, "float16")
