"""Each spelling that can be traced, against what PyTorch or NumPy gives for the same function."""

import numpy as np
import pytest

from cuda_backend import jit

torch = pytest.importorskip("torch")
F = torch.nn.functional

IN_TORCH = """
x + y * 2 - 1 / (y.abs() + 1) + (-x) ** 2 + 2 ** x + x * s + (1 - s) * y / s ** 2
torch.add(x, y, alpha=s) + x.sub(y).mul(3).div(2) + torch.div(i, 2, rounding_mode="floor")[:, None]
i / 2, i * 0.5, i + x[:, 0], (i > 1) + 1, (i > 1) * s, i // 2 % 3, ~(i > 1) | (i == 0), i.exp()
x.bfloat16() * 0.1 + y.bfloat16(), x.half() + y.bfloat16(), x.bfloat16() * x.sum(), x.double() * s
x.to(torch.bfloat16).float(), x.to("cpu", torch.int32), x.type_as(i), x.long(), x.to(x.device)
x.tanh() + x.erf() + x.sin() * x.cos() + x.expm1() + x.abs().log1p() + x.floor() + x.round()
x.sigmoid() + F.silu(x) + F.gelu(x) + F.gelu(x, approximate="tanh") + F.relu(x) + F.softplus(x)
F.leaky_relu(x, 0.1) + x.sign() + x.exp2() + x.square()
(x.abs() + 1).log2().reciprocal().clamp(max=9)
x.clamp(-s, s) + x.clamp_min(0) + torch.maximum(x, y) + x.min(y) + x.lerp(y, s)
x.addcmul(x, y, value=s)
torch.where(x > y, x, 0.0), torch.where(x > 0, 1.0, s), x.masked_fill(y < 0, float("-inf"))
x.isnan()
x.mean(-1, keepdim=True) + x.sum(dim=1, keepdim=True) + x.amax(-1, True), x.sum(), x.argmin(1)
x.max(-1).values, x.min(dim=1, keepdim=True)[1], x.max(), (x > 1).any(1), (x > -1).all(-1)
x.var(-1), x.std(1, unbiased=False), torch.var(x, dim=-1, correction=0), x.norm(dim=-1)
x.logsumexp(-1)
x.softmax(-1), F.log_softmax(x, dim=-1), F.softmax(x.bfloat16(), -1, dtype=torch.float32)
F.rms_norm(x, x.shape[-1:], y, s), F.layer_norm(x, (x.shape[-1],), y, y), F.normalize(x, dim=-1)
x.T, x.t() * 2, x[None].transpose(1, 2), x[..., None].permute(2, 0, 1), x.mT, x[None].movedim(0, 2)
x.view(-1), x.reshape(x.shape[0], 2, -1), x.unflatten(1, (-1, 2)).flatten(0, 1)
x.unsqueeze(1).squeeze(1)
x[1:, ::2], x[0], x[:, -1], x[..., : x.size(-1) // 2], x.narrow(1, 1, 2), y.expand(x.shape[0], -1)
torch.cat([x, x.double()], dim=-1), torch.stack([x, -x], 1), *x.chunk(2, -1)
*x.split([1, x.shape[1] - 1], 1)
x.flip(-1), torch.roll(x, 1, 1), x.repeat(2, 1), x.repeat_interleave(2, dim=1)
*x.view(-1, 2).unbind(1)
F.pad(x, (1, 2), value=3.0), F.pad(x[None], (1, 1), mode="reflect"), x.tril(), x.triu(1)
x[i], x[:, i], x.gather(1, i[:, None]), x.index_select(0, i), F.embedding(i, x)
F.one_hot(i, x.shape[1])
x * x.shape[-1] ** -0.5 + x / x.size(1) + x.numel(), x + torch.arange(x.shape[1], device=x.device)
torch.zeros_like(x) + torch.ones(x.shape[1]) + torch.full_like(x, s) + x.new_zeros(x.shape)
torch.arange(0, 2.0).sum()
x.where(x > 0, 7.0), torch.take_along_dim(x, i[:, None]), x.sum(dim=()), x.var(0, correction=9)
i.addcmul(i, i), (x.half() * 0 - 256).addcmul(*[x.half() * 0 - 256] * 2), i * x.shape[0] ** 2
x + (1 if isinstance(y, torch.Tensor) and torch.is_tensor(y) and isinstance(s, float) else 0)
"""
IN_NUMPY = """
x + y * 2 - 1 / (abs(y) + 1) + x * s, i / 2, i + x[:, 0], np.float32(2) * x
x.astype(np.float16) * s
np.exp(x) + np.tanh(x) + np.sqrt(np.abs(x)) + np.maximum(x, 0) + np.square(x) + np.clip(x, -1, s)
np.where(x > y, x, 0.0), np.logical_and(x > 0, i[:, None]), np.isnan(x), np.sign(x), np.rint(x)
x.mean(axis=-1, keepdims=True) + np.sum(x, 1, keepdims=True), x.max(1), np.argmax(x, axis=1)
np.min(x)
x.var(-1), np.std(x, axis=1, ddof=1), np.linalg.norm(x, axis=-1), np.any(x > 1, axis=1)
x.T, np.transpose(x[None], (2, 0, 1)), np.swapaxes(x, 0, 1), np.expand_dims(x, 1)
x.reshape(-1, 2), x.ravel()
np.concatenate([x, x], axis=-1), np.stack([x, -x]), *np.split(x, 2, axis=1)
np.broadcast_to(y, x.shape)
np.flip(x, 1), np.roll(x, 1, axis=1), np.tile(x, (2, 1)), np.repeat(x, 2, axis=0), np.pad(x, 1)
np.tril(x, k=1)
x[i], np.take(x, i, axis=1), np.take_along_axis(x, i[:, None], axis=1), x / x.size, np.zeros_like(x)
x + np.arange(x.shape[1], like=x), x.copy(), np.sign(x * np.nan)
"""


def function_of(text):
    """From the table above, as a user would define it."""
    return eval(f"lambda x, y, i, s: ({text},)", {"torch": torch, "F": F, "np": np})


def arguments(rows, columns):
    rng = np.random.default_rng(rows)
    x, y = (rng.normal(size=shape).astype("float32") for shape in ((rows, columns), (columns,)))
    return x, y, rng.integers(0, min(rows, columns), rows), 0.3 * rows


@pytest.mark.parametrize("text", IN_TORCH.strip().splitlines())
def test_it_gives_what_pytorch_gives(text, simulated):
    jitted = jit(function := function_of(text))
    for shape in ((3, 6), (5, 4)):
        *arrays, s = arguments(*shape)
        given = (*map(torch.from_numpy, arrays), s)
        torch.testing.assert_close(jitted(*given), function(*given), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("text", IN_NUMPY.strip().splitlines())
def test_it_gives_what_numpy_gives(text, simulated):
    jitted = jit(function := function_of(text))
    for shape in ((3, 6), (5, 4)):
        for got, wanted in zip(
            jitted(*arguments(*shape)), function(*arguments(*shape)), strict=True
        ):
            assert type(got) is np.ndarray
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True)
