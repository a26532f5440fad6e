"""Kernel speed as a share of copy speed, beside PyTorch. Needs a GPU and PyTorch.

python benchmarks/kernels.py [--only NAME ...] [--peers NAME ...] [--json FILE]
"""

import argparse
import json
import statistics
import time
from functools import partial
from pathlib import Path

import timing  # before PyTorch, whose caches it moves
import torch
from peers import compiled, in_torch, with_static_shapes, without_proofs
from suite import CORE, MORE, Workload

import cuda_backend

CALLS = 2000


def architecture():
    return "sm_{}{}".format(*torch.cuda.get_device_capability())


RUNNERS = {
    "ours": lambda workload, _: cuda_backend.compile(workload.fusion()),
    "unproved": lambda workload, arrays: without_proofs(workload.fusion(), arrays, architecture()),
    "eager": lambda workload, _: in_torch(workload),
    "dynamic": lambda workload, _: compiled(workload, dynamic=True),
    "static": lambda workload, _: with_static_shapes(workload),
}


def measure(workload, runners):
    """For each runner, its share of copy speed and its seconds to a first result."""
    arrays = timing.random_arrays(workload, workload.sizes)
    expected = in_torch(workload)(*arrays)
    copy = timing.copy_microseconds(arrays, expected)
    return {
        name: timing.checked_run(partial(RUNNERS[name], workload, arrays), arrays, expected, copy)
        for name in runners
    }


def host_microseconds(runner):
    """What one call on a tiny tensor costs the host."""
    workload = CORE["split_pad"]
    arrays = timing.random_arrays(workload, {"n": 2})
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
    print(timing.machine())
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
