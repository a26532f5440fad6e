"""Inputs, checks and timers for the kernel benchmarks. Importing this makes every cache cold."""

import os
import statistics
import tempfile
import time

# Before PyTorch loads, so that the time to a first result is that of cold caches.
CACHES = tempfile.TemporaryDirectory()
for variable in ("IDXVERIFY_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
    os.environ[variable] = f"{CACHES.name}/{variable}"
os.environ["CUDA_CACHE_DISABLE"] = "1"

import torch  # noqa: E402

REPEATS = 30
FLUSHED_BYTES = 256 << 20


def machine():
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"


def random_arrays(workload, sizes):
    def draw(dtype, shape, bound):
        if bound is None:
            return torch.randn(shape, device="cuda").to(dtype)
        return torch.randint(bound, shape, dtype=dtype, device="cuda")

    inputs = zip(workload.shapes(sizes), workload.bounds(sizes), strict=True)
    return [draw(getattr(torch, dtype), shape, bound) for (dtype, shape), bound in inputs]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_close(results, expected):
    for got, want in zip(as_tuple(results), as_tuple(expected), strict=True):
        tolerance = 1e-2 if want.itemsize == 2 else 1e-4
        scale = want.abs().mean().item()
        torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance * scale)


def microseconds(call, *arrays):
    """The median time on the device. The flush empties L2, and hides the host's time to launch."""
    flush = torch.empty(FLUSHED_BYTES, dtype=torch.uint8, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(REPEATS)]
    for start, end in events:
        for _ in range(4):
            flush.zero_()
        start.record()
        call(*arrays)
        end.record()
    torch.cuda.synchronize()
    return 1000 * statistics.median(start.elapsed_time(end) for start, end in events)


def copy_microseconds(arrays, results):
    """The time of a copy that moves as many bytes as the inputs and outputs hold."""
    moved = sum(array.nbytes for array in (*arrays, *as_tuple(results)))
    source = torch.randint(0, 256, (moved // 2,), dtype=torch.uint8, device="cuda")
    return microseconds(torch.empty_like(source).copy_, source)


def checked_run(build, arrays, expected, copy):
    """The share of copy speed of what `build` gives, and the seconds to its first result."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    results = (call := build())(*arrays)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    assert_close(results, expected)
    return {"speed": copy / microseconds(call, *arrays), "first_result": seconds}
