"""CPU time to schedule, lower and prove every variant of some kernels that pad.

python benchmarks/pads.py [--repeats 3]
"""

import argparse
import gc
import itertools
import time

import idxverify as iv
from idxverify.api import variants_of


def padded(rank, size):
    x = iv.tensor("x", [f"{size}{k}" for k in range(rank)], "float32")
    return iv.Fusion([x], [iv.pad(x, 1)])


def stencil(size):
    """Each cell of a padded volume, with its 6 neighbours by a face and its 8 by a corner."""
    x = iv.tensor("x", [f"{size}{k}" for k in range(3)], "float32")
    wide = iv.pad(x, 1)
    starts = (at for at in itertools.product(range(3), repeat=3) if at.count(1) != 1)
    first, *rest = (
        wide[tuple(slice(k, n + k) for k, n in zip(at, x.shape, strict=True))] for at in starts
    )
    return iv.Fusion([x], [sum(rest, first)])


def reflection(size):
    """NumPy's pad with mode="reflect", by 2 on both axes of a batch of images."""
    y = x = iv.tensor("x", [f"{size}{k}" for k in range(4)], "float32")
    y = iv.concat([iv.flip(y[:, :, 1:3], 2), y, iv.flip(y[:, :, -3:-1], 2)], axis=2)
    y = iv.concat([iv.flip(y[..., 1:3], 3), y, iv.flip(y[..., -3:-1], 3)], axis=3)
    return iv.Fusion([x], [y])


CASES = {
    "rank-4 pad": lambda size: padded(4, size),
    "rank-8 pad": lambda size: padded(8, size),
    "15-point stencil": stencil,
    "reflection": reflection,
}


def seconds(fusion):
    gc.collect()
    start = time.process_time()
    for variant in variants_of(fusion):
        if variant.report.status != "proved":
            raise SystemExit(str(variant.report))
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the least time counts")
    repeats = parser.parse_args().repeats
    names = (f"n{k}_" for k in itertools.count())  # new sizes for each run, so no cache helps it
    seconds(padded(1, next(names)))  # pays for imports
    times = {}
    for case, build in CASES.items():
        times[case] = min(seconds(build(next(names))) for _ in range(repeats))
        print(f"{case:17} {times[case]:6.2f} s", flush=True)
    print(f"rank 8 takes {times['rank-8 pad'] / times['rank-4 pad']:.1f} times as long as rank 4")


if __name__ == "__main__":
    main()
