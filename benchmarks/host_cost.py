"""What a call on a tiny tensor costs the host: decorated, undecorated, and under torch.compile.

python benchmarks/host_cost.py
"""

import statistics
import time

import torch

import cuda_backend
import idxverify as iv

CALLS, ROUNDS = 500, 15


def add_norm(x, residual, weight, eps):
    total = x + residual
    return total * torch.rsqrt((total * total).mean(-1, keepdim=True) + eps) * weight


def undecorated():
    x, residual = (iv.tensor(name, ["m", "n"], "float32") for name in ("x", "residual"))
    weight, total = iv.tensor("weight", ["n"], "float32"), x + residual
    scale = 1 / iv.sqrt(iv.mean(total * total, -1, keepdims=True) + 1e-6)
    return cuda_backend.compile(iv.Fusion([x, residual, weight], [total * scale * weight]))


def warmed_calls(device="cuda"):
    arrays = *(torch.randn(4, 64, device=device) for _ in range(2)), torch.randn(64, device=device)
    calls = {
        "undecorated": (undecorated(), arrays),
        "decorated": (cuda_backend.jit(add_norm), (*arrays, 1e-6)),
        "torch.compile": (torch.compile(add_norm), (*arrays, 1e-6)),
    }
    for function, arguments in calls.values():
        torch.testing.assert_close(function(*arguments), add_norm(*arrays, 1e-6))
    return calls


def report(calls):
    """The rounds take turns, so that all meet the same machine."""
    seconds = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, (function, arguments) in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                function(*arguments)
            seconds[name].append((time.perf_counter() - start) / CALLS)
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    for name, median in medians.items():
        print(
            f"{name:14} {1e6 * median:.1f} µs, {median / medians['undecorated']:.2f} of undecorated"
        )


if __name__ == "__main__":
    report(warmed_calls())
