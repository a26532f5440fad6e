"""Kernel speed as a share of copy speed, beside PyTorch. Needs a GPU and PyTorch.

python benchmarks/kernels.py [--only NAME ...] [--peers NAME ...] [--json FILE]
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

# Before PyTorch loads, so that the time to a first result is that of cold caches.
CACHES = tempfile.TemporaryDirectory()
for variable in ("IDXVERIFY_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
    os.environ[variable] = f"{CACHES.name}/{variable}"
os.environ["CUDA_CACHE_DISABLE"] = "1"

import torch  # noqa: E402
from peers import in_torch, without_proofs  # noqa: E402
from suite import CORE, MORE, Workload  # noqa: E402

import cuda_backend  # noqa: E402

REPEATS, CALLS = 30, 2000
FLUSHED_BYTES = 256 << 20


def compiled(workload, **options):
    torch.compiler.reset()
    return torch.compile(in_torch(workload), **options)


def architecture():
    return "sm_{}{}".format(*torch.cuda.get_device_capability())


RUNNERS = {
    "ours": lambda workload, _: cuda_backend.compile(workload.fusion()),
    "unproved": lambda workload, arrays: without_proofs(workload.fusion(), arrays, architecture()),
    "eager": lambda workload, _: in_torch(workload),
    "dynamic": lambda workload, _: compiled(workload, dynamic=True),
    "static": lambda workload, _: compiled(workload, mode="max-autotune-no-cudagraphs"),
}


def random_arrays(workload, sizes):
    shapes = workload.shapes(sizes)
    return [torch.randn(shape, device="cuda").to(getattr(torch, t)) for t, shape in shapes]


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


def measure(workload, runners):
    """For each runner, its share of copy speed and its seconds to a first result."""
    arrays = random_arrays(workload, workload.sizes)
    expected = in_torch(workload)(*arrays)
    moved = sum(array.nbytes for array in (*arrays, expected))
    source = torch.randint(0, 256, (moved // 2,), dtype=torch.uint8, device="cuda")
    copy, figures = microseconds(torch.empty_like(source).copy_, source), {}
    for name in runners:
        start = time.perf_counter()
        result = (call := RUNNERS[name](workload, arrays))(*arrays)
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        tolerance = 1e-2 if expected.itemsize == 2 else 1e-4
        scale = expected.abs().mean().item()
        torch.testing.assert_close(result, expected, rtol=tolerance, atol=tolerance * scale)
        figures[name] = {"speed": copy / microseconds(call, *arrays), "first_result": seconds}
    return figures


def host_microseconds(runner):
    """What one call on a tiny tensor costs the host."""
    workload = CORE["split_pad"]
    arrays = random_arrays(workload, {"n": 2})
    (call := RUNNERS[runner](workload, arrays))(*arrays)
    rounds = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call(*arrays)
        rounds.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(rounds)


def report(table, runners):
    rows = {}
    for name, workload in table.items():
        rows[name] = measure(workload, runners)
        print(f"{name:16}", *(f"{rows[name][r]['speed']:9.2f}" for r in runners), flush=True)
    for label, key, average in (
        ("geometric mean", "speed", statistics.geometric_mean),
        ("first result, s", "first_result", statistics.median),
    ):
        columns = ([row[runner][key] for row in rows.values()] for runner in runners)
        print(f"{label:16}", *(f"{average(column):9.3f}" for column in columns), flush=True)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*CORE, *MORE], default=[*CORE, *MORE])
    parser.add_argument("--peers", nargs="*", choices=[*RUNNERS][1:], default=[*RUNNERS][1:])
    parser.add_argument("--json", type=Path, help="for benchmarks/plot.py")
    arguments = parser.parse_args()
    runners, rows = ["ours", *arguments.peers], {}
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    # Imports and start-up are paid here, on a fusion that is in neither table.
    measure(Workload(lambda xp, x: xp.exp(x), ("float32 n",), {"n": 4096}), runners)
    print(f"{'':16}", *(f"{runner:>9}" for runner in runners))
    for table in (CORE, MORE):
        if chosen := {name: workload for name, workload in table.items() if name in arguments.only}:
            rows |= report(chosen, runners)
            if arguments.json:
                arguments.json.write_text(json.dumps(rows, indent=1), "utf-8")
    ours, eager = map(host_microseconds, ("ours", "eager"))
    print(f"a call on a tiny tensor costs the host {ours:.1f} us; PyTorch eager, {eager:.1f} us")


if __name__ == "__main__":
    main()
