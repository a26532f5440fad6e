"""Kernel speed as a share of copy speed, beside torch.compile. Needs a GPU and PyTorch.

python benchmarks/kernels.py
"""

import statistics
from collections.abc import Callable
from typing import NamedTuple

import torch

import cuda_backend
import idxverify as iv

REPEATS = 30
FLUSHED_BYTES = 256 << 20


class Workload(NamedTuple):
    ours: Callable
    theirs: Callable
    inputs: list[tuple[str, list[str], list[int]]]  # type, symbolic shape, timed shape


def rope(x, cos, sin):
    heads = iv.reshape(x, (*x.shape[:2], 32, 128))
    q = iv.astype(iv.permute_dims(heads, (0, 2, 1, 3)), "float32")
    rotated = iv.concat([-q[..., 64:], q[..., :64]], axis=3)
    return iv.astype(q * cos + rotated * sin, "bfloat16")


def rope_in_torch(x, cos, sin):
    q = x.unflatten(2, (32, 128)).transpose(1, 2).float()
    rotated = torch.cat([-q[..., 64:], q[..., :64]], dim=3)
    return (q * cos + rotated * sin).bfloat16().contiguous()


ANGLES = ("float32", ["s", "128"], [4096, 128])
WORKLOADS = {
    "split_pad": Workload(
        lambda x: iv.pad(iv.reshape(x, (-1, 32)), ((0, 0), (1, 1))),
        lambda x: torch.nn.functional.pad(x.view(-1, 32), (1, 1)),
        [("float32", ["32*n"], [32 << 21])],
    ),
    "pad2d_odd": Workload(
        lambda x: iv.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))),
        lambda x: torch.nn.functional.pad(x, (1, 1, 1, 1)),
        [("bfloat16", ["n", "c", "h", "w"], [32, 64, 223, 223])],
    ),
    "rope": Workload(
        rope, rope_in_torch, [("bfloat16", ["b", "s", "4096"], [8, 4096, 4096]), ANGLES, ANGLES]
    ),
}


def microseconds(call):
    """The median time on the device. The flush empties L2, and hides the host's time to launch."""
    flush = torch.empty(FLUSHED_BYTES, dtype=torch.uint8, device="cuda")
    call()
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(REPEATS)]
    for start, end in events:
        for _ in range(4):
            flush.zero_()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return 1000 * statistics.median(start.elapsed_time(end) for start, end in events)


def measure(workload):
    tensors = [
        iv.tensor(f"x{k}", shape, dtype) for k, (dtype, shape, _) in enumerate(workload.inputs)
    ]
    kernel = cuda_backend.compile(iv.Fusion(tensors, [workload.ours(*tensors)]))
    arrays = [
        torch.randn(shape, device="cuda").to(getattr(torch, t)) for t, _, shape in workload.inputs
    ]
    compiled = torch.compile(workload.theirs, dynamic=True)
    result = kernel(*arrays)
    torch.testing.assert_close(result, workload.theirs(*arrays), rtol=0, atol=0)
    moved = sum(array.nbytes for array in (*arrays, result))
    source = torch.randint(0, 256, (moved // 2,), dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    calls = (lambda: target.copy_(source), lambda: kernel(*arrays), lambda: compiled(*arrays))
    return [microseconds(call) for call in calls]


def main():
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"{'kernel':12} {'copy us':>8} {'ours us':>8} {'ours':>6} {'torch.compile, dynamic':>23}")
    for name, workload in WORKLOADS.items():
        copy, ours, theirs = measure(workload)
        print(
            f"{name:12} {copy:8.1f} {ours:8.1f} {copy / ours:6.2f} {copy / theirs:23.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
