"""Random fusions under random schedules, against NumPy.

python tests/random_fusions.py COUNT [FIRST_SEED] [--gpu] [--jobs N]
"""

import argparse
import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from oracles import python_value

import cuda_backend
import idxverify as iv
from idxverify.schedule import setup_of
from idxverify.strategies.choices import Choices
from idxverify.strategies.programs import OPERATION_KINDS, make_fusion, make_schedule


class InNumPy:
    """Stands in for idxverify in a fusion's repr, which then computes the result."""

    def __init__(self, rng):
        self.arrays, self._values = [], np.random.default_rng(rng.getrandbits(32))
        self._sizes = {name: rng.randint(7, 11) for name in "mn"}

    def __getattr__(self, name):
        return getattr(np, name)

    def parse(self, extent):
        return python_value(extent, self._sizes)

    def tensor(self, _, shape, dtype):
        self.arrays.append(
            self._values.integers(-9, 10, list(map(self.parse, shape))).astype(dtype)
        )
        return self.arrays[-1]

    def Fusion(self, _, outputs):
        return outputs[0]


def judge(schedule, rng, run=iv.simulate):
    """The outcome, with the reason if it is "refused" or "wrong"."""
    expected = eval(repr(schedule.fusion), {"iv": (numpy := InNumPy(rng))})
    try:
        result = run(schedule, *numpy.arrays)
    except iv.InputError as error:
        return "refused", str(error)
    if result.shape != expected.shape or not np.allclose(result, expected, atol=1e-4):
        return "wrong", repr(schedule)
    return "inlined" if any(setup_of(schedule).positions.values()) else "accepted", ""


def trial(seed, run=iv.simulate):
    choose = Choices((rng := random.Random(seed)).randrange)
    fusion = make_fusion(choose, 5, OPERATION_KINDS, symbolic=choose.one_in(3))
    kinds = ("split", "split", "split", "merge", "merge", "merge", "reorder", "swizzle")
    return judge(make_schedule(choose, fusion, 4, kinds), rng, run)


def on_gpu(schedule, *arrays):
    return cuda_backend.compile(schedule)(*arrays)


def _guarded_trial(run, seed):
    try:
        return trial(seed, run)
    except Exception as error:
        return "crashed", repr(error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    seeds, outcomes = range(arguments.first, arguments.first + arguments.count), Counter()
    work = partial(_guarded_trial, on_gpu if arguments.gpu else iv.simulate)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for seed, (outcome, why) in zip(seeds, pool.map(work, seeds), strict=True):
            outcomes[outcome] += 1
            if why:
                print(seed, outcome, " ".join(why.split())[:400], flush=True)
    print(dict(outcomes))
    return 1 if outcomes["wrong"] or outcomes["crashed"] else 0


if __name__ == "__main__":
    sys.exit(main())
