"""Kernel speed at shapes that nobody chose, beside torch.compile. Needs a GPU and PyTorch.

python benchmarks/random_shapes.py [--tables NAME ...] [--only NAME ...] [--shapes N] [--seed N]
    [--peers NAME ...] [--peer-shapes N] [--json FILE]
"""

import argparse
import json
import math
import random
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from block_layers import BLOCKS
from common_layers import COMMON
from held_out_layers import HELD_OUT
from mixed_layers import MIXED
from model_layers import LAYERS
from suite import CORE, MORE, Workload
from training_layers import TRAINING
from varied_layers import VARIED

import cuda_backend
from idxverify.expr import evaluate

TABLES = {
    "CORE": CORE,
    "MORE": MORE,
    "LAYERS": LAYERS,
    "TRAINING": TRAINING,
    "MIXED": MIXED,
    "BLOCKS": BLOCKS,
    "VARIED": VARIED,
    "COMMON": COMMON,
    "HELD_OUT": HELD_OUT,
}
PEERS = ("batch", "static")
MOVED_BYTES = 256 << 20


def bytes_moved(fusion, sizes):
    return sum(
        np.dtype(tensor.dtype).itemsize * math.prod(evaluate(e, sizes) for e in tensor.shape)
        for tensor in (*fusion.inputs, *fusion.outputs)
    )


def random_size(generator, usual):
    """Log-uniform from 4 to four times the usual size, or to 64; half are multiples of 8."""
    size = round(4 * (max(4 * usual, 64) / 4) ** generator.random())
    if generator.random() < 0.5:
        return 8 * max(round(size / 8), 1)
    return size if size % 8 else size + generator.choice((-1, 1))


def shapes_of(name, workload, seed, count):
    """The workload's own sizes, then `count` random ones that each move about 256 MB."""
    generator, fusion = random.Random(f"{name} {seed}"), workload.fusion()
    first, *others = workload.sizes
    shapes = [dict(workload.sizes)]
    while len(shapes) <= count:
        sizes = {size: random_size(generator, workload.sizes[size]) for size in others}
        one, two = (bytes_moved(fusion, {first: n} | sizes) for n in (1, 2))
        # The target varies, so that a workload with only one size gets different shapes too.
        target = MOVED_BYTES * generator.uniform(0.9, 1.1)
        batch = 1 + round((target - one) / (two - one))
        # torch.compile cannot keep a size of 1 dynamic.
        if batch >= 2:
            shapes.append({first: batch} | sizes)
    return shapes


def measure(workload, kernel, sizes, peers):
    """For "ours" and each peer, its speed and seconds to a first result, or else its error."""
    # Imported late, so that shapes and reports need no PyTorch and leave the caches alone.
    import timing
    from peers import in_torch, with_dynamic_batch, with_static_shapes

    arrays = timing.random_arrays(workload, sizes)
    expected = in_torch(workload)(*arrays)
    copy = timing.copy_microseconds(arrays, expected)
    builders = {
        "ours": lambda: kernel,
        "batch": lambda: with_dynamic_batch(workload, arrays),
        "static": lambda: with_static_shapes(workload),
    }
    figures = {}
    for runner in ("ours", *peers):
        try:
            run = timing.checked_run(builders[runner], arrays, expected, copy)
            figures[runner] = run | {"speed": min(run["speed"], 1.0)}
        except Exception as error:  # the report lists it, and the other shapes still run
            figures[runner] = {"error": f"{type(error).__name__}: {error}"}
    return figures


def rows_of(name, workload, shapes, peers, peer_shapes):
    """A row for each shape, all from one kernel."""
    start = time.perf_counter()
    kernel = cuda_backend.compile(workload.fusion())
    compiling = time.perf_counter() - start
    for index, sizes in enumerate(shapes):
        runners = measure(workload, kernel, sizes, peers if index < peer_shapes else ())
        if index == 0 and "error" not in runners["ours"]:
            runners["ours"]["first_result"] += compiling
        yield {"name": name, "own_sizes": index == 0, "sizes": sizes, "runners": runners}


def describe(row):
    return f"{row['name']:16}" + " ".join(f"{size}={n}" for size, n in row["sizes"].items())


def figures_of(rows, runner, key):
    runs = (row["runners"].get(runner, {}) for row in rows)
    return [run[key] for run in runs if key in run]


def print_speeds(title, rows):
    beside_peers = [row for row in rows if len(row["runners"]) > 1]
    print(f"\n{title:24}   shapes   failed  geomean    tenth    worst")
    for label, runner, chosen in (
        ("ours", "ours", rows),
        ("ours, where peers ran", "ours", beside_peers),
        *((peer, peer, rows) for peer in PEERS),
    ):
        speeds = figures_of(chosen, runner, "speed")
        failed = len(figures_of(chosen, runner, "error"))
        line = f"{label:24}{len(speeds) + failed:9}{failed:9}"
        if speeds:
            summary = statistics.geometric_mean(speeds), np.percentile(speeds, 10), min(speeds)
            print(line + "".join(f"{figure:9.3f}" for figure in summary))
        elif failed:
            print(line)


def report(rows):
    """Shares of copy speed, times to a first result, and the failures, which the shares omit."""
    own = [row for row in rows if row["own_sizes"]]
    drawn = [row for row in rows if not row["own_sizes"]]
    for title, chosen in (("own sizes", own), ("random shapes", drawn), ("all shapes", rows)):
        if chosen:
            print_speeds(title, chosen)
    print()
    for runner in ("ours", *PEERS):
        # Only a workload's first shape finds nothing compiled.
        if seconds := figures_of(own, runner, "first_result"):
            print(f"median time to a first result, {runner}: {statistics.median(seconds):.2f} s")
    for row in rows:
        for runner, run in row["runners"].items():
            if "error" in run:
                print(f"{runner} FAILED on {describe(row)}\n{run['error'][:500]}")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=[*TABLES])
    parser.add_argument("--only", nargs="+", metavar="NAME", help="workloads of those tables")
    parser.add_argument("--shapes", type=int, default=8, help="random ones for each workload")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--peer-shapes", type=int, default=2, help="own sizes count as the first")
    parser.add_argument("--json", type=Path, help="for the rows; written after each")
    arguments = parser.parse_args()
    known = {name: each for table in arguments.tables for name, each in TABLES[table].items()}
    if unknown := [name for name in arguments.only or () if name not in known]:
        parser.error(f"no workload in {', '.join(arguments.tables)} is named {unknown[0]}")
    return arguments, {name: known[name] for name in arguments.only or known}


def main():
    arguments, workloads = parse_arguments()
    import timing

    print(timing.machine())
    # Imports and start-up are paid here, on a fusion that is in no table.
    warm_up = Workload(lambda xp, x: xp.exp(x), ("float32 n",), {"n": 4096})
    measure(warm_up, cuda_backend.compile(warm_up.fusion()), warm_up.sizes, arguments.peers)
    print(f"{'':52}", *(f"{runner:>7}" for runner in ("ours", *arguments.peers)))
    rows = []
    for name, workload in workloads.items():
        shapes = shapes_of(name, workload, arguments.seed, arguments.shapes)
        for row in rows_of(name, workload, shapes, arguments.peers, arguments.peer_shapes):
            rows.append(row)
            runs = row["runners"].values()
            cells = (" FAILED" if "error" in run else f"{run['speed']:7.2f}" for run in runs)
            print(f"{describe(row):52}", *cells, flush=True)
            if arguments.json:
                arguments.json.write_text(json.dumps(rows, indent=1), "utf-8")
    report(rows)
    return 1 if figures_of(rows, "ours", "error") else 0


if __name__ == "__main__":
    sys.exit(main())
