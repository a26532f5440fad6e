"""A small transformer whose norms, rotary embedding, gated activation and loss are jitted, forward
and backward, trained on varying lengths beside eager PyTorch and torch.compile. Needs a GPU.

python benchmarks/transformer.py [--steps N]
"""

import argparse
import random
import statistics
import sys
import time
from types import SimpleNamespace

import torch
from torch import nn
from torch.nn import functional

import cuda_backend

EPS = 1e-6


def rms_norm(x, weight, eps):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps) * weight


def rms_norm_backward(x, weight, eps, gradient):
    scale = torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps)
    normal, weighted = x * scale, gradient * weight
    of_x = scale * (weighted - normal * (weighted * normal).mean(-1, keepdim=True))
    return of_x, (gradient * normal).sum((0, 1))


def rotary(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return x * cos[:, None] + torch.cat([-second, first], dim=-1) * sin[:, None]


def rotary_backward(x, cos, sin, gradient):
    return rotary(gradient, cos, -sin), None, None


def gated(gate, x):
    return functional.silu(gate) * x


def gated_backward(gate, x, gradient):
    opened = gate.sigmoid()
    return gradient * x * opened * (1 + gate * (1 - opened)), gradient * gate * opened


def losses(logits, targets):
    return logits.logsumexp(-1) - logits.gather(-1, targets[..., None])[..., 0]


def losses_backward(logits, targets, gradient):
    is_target = targets[..., None] == torch.arange(logits.shape[-1], device=logits.device)
    return (logits.softmax(-1) - is_target.float()) * gradient[..., None]


BACKWARD = {
    rms_norm: rms_norm_backward,
    rotary: rotary_backward,
    gated: gated_backward,
    losses: losses_backward,
}


def layers(are_jitted):
    found = {}
    for forward, backward in BACKWARD.items():
        found[forward.__name__] = cuda_backend.jit(forward) if are_jitted else forward
        if are_jitted:
            found[forward.__name__].backward(backward)
    return SimpleNamespace(**found)


class Block(nn.Module):
    def __init__(self, width, heads, use):
        super().__init__()
        self.heads, self.use = heads, use
        self.first_norm, self.second_norm = (nn.Parameter(torch.ones(width)) for _ in range(2))
        self.query, self.key, self.value, self.mix = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.gate, self.up = (nn.Linear(width, 4 * width, bias=False) for _ in range(2))
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x, cos, sin):
        normal = self.use.rms_norm(x, self.first_norm, EPS)
        q, k, v = (
            f(normal).unflatten(-1, (self.heads, -1)) for f in (self.query, self.key, self.value)
        )
        q, k = self.use.rotary(q, cos, sin), self.use.rotary(k, cos, sin)
        mixed = functional.scaled_dot_product_attention(
            q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), is_causal=True
        )
        x = x + self.mix(mixed.transpose(1, 2).flatten(2))
        normal = self.use.rms_norm(x, self.second_norm, EPS)
        return x + self.down(self.use.gated(self.gate(normal), self.up(normal)))


class Transformer(nn.Module):
    def __init__(self, size, use):
        super().__init__()
        self.use, self.table = use, nn.Embedding(size.vocabulary, size.width)
        self.blocks = nn.ModuleList(Block(size.width, size.heads, use) for _ in range(size.depth))
        self.norm = nn.Parameter(torch.ones(size.width))
        self.head = nn.Linear(size.width, size.vocabulary, bias=False)

    def forward(self, tokens, targets, cos, sin):
        x = self.table(tokens)
        for block in self.blocks:
            x = block(x, cos, sin)
        return self.use.losses(self.head(self.use.rms_norm(x, self.norm, EPS)), targets).mean()


SMALL = SimpleNamespace(vocabulary=8192, width=512, heads=8, depth=2, batch=32, lengths=(256, 768))


def batches(size, steps, device):
    """Each sequence counts up by a step of its own, which the model can learn."""
    generator, half = random.Random(0), size.width // size.heads // 2
    for _ in range(steps):
        places = torch.arange(generator.randint(*size.lengths) + 1, device=device)
        strides = torch.tensor(
            [[generator.randint(1, 4)] for _ in range(size.batch)], device=device
        )
        tokens = places * strides % size.vocabulary
        angles = (places[:-1, None] * 1e4 ** (-torch.arange(half, device=device) / half)).repeat(
            1, 2
        )
        yield tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous(), angles.cos(), angles.sin()


class Run:
    def __init__(self, way, size=SMALL, device="cuda"):
        torch.manual_seed(0)
        self.size, self.device = size, device
        self.model = Transformer(size, layers("jitted" in way)).to(device)
        self.start = {name: value.clone() for name, value in self.model.state_dict().items()}
        is_compiled = "torch.compile" in way
        self.loss_of = (
            torch.compile(self.model, dynamic=True, fullgraph=True) if is_compiled else self.model
        )

    def train(self, steps):
        """From the first weights: each step's loss, and its milliseconds."""
        self.model.load_state_dict(self.start)
        optimizer, found, times = torch.optim.SGD(self.model.parameters(), 0.1, 0.9), [], []
        for batch in list(batches(self.size, steps, self.device)):
            start = time.perf_counter()
            (loss := self.loss_of(*batch)).backward()
            optimizer.step()
            optimizer.zero_grad()
            found.append(loss.item())  # which waits for the GPU
            times.append(1000 * (time.perf_counter() - start))
        return found, times


WAYS = ("eager", "jitted", "torch.compile", "jitted, under torch.compile")


def report(results):
    """Whether all losses are eager's. Each result is from a second pass, with all compiled."""
    (eager, eager_times), worst = results["eager"], 0.0
    for way, (found, times) in results.items():
        gap = max(abs(a - b) / b for a, b in zip(found, eager, strict=True))
        share = statistics.mean(times) / statistics.mean(eager_times)
        print(
            f"{way:28} loss {found[0]:.3f} to {found[-1]:.3f}, within {gap:.1e} of eager's; "
            f"{statistics.mean(times):.2f} ms a step, {share:.2f} of eager's"
        )
        worst = max(worst, gap)
    return worst < 1e-2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    steps = parser.parse_args().steps
    torch.set_float32_matmul_precision("high")
    runs = {way: Run(way) for way in WAYS}
    for run in runs.values():
        run.train(steps)
    return 0 if report({way: run.train(steps) for way, run in runs.items()}) else 1


if __name__ == "__main__":
    sys.exit(main())
