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

import cuda_backend
import idxverify as iv
from idxverify.schedule import setup_of


class RandomFusion:
    """Tensors and NumPy's arrays for them, made side by side. Small integers keep sums exact."""

    def __init__(self, rng):
        self._rng, self.inputs, self.arrays, self.named = rng, [], [], []
        self._sizes = {name: rng.randint(2, 9) for name in "mn"}
        self._is_symbolic = rng.random() < 0.4
        pairs = [self._input([self._extent() for _ in range(rng.randint(1, 3))])]
        steps = [self._unary, self._broadcast, self._reshape, self._pad, self._reduce, self._move]
        for _ in range(rng.randint(2, 5)):
            step = rng.choices(steps, (2, 4, 2, 2, 2, 1))[0] if pairs[-1][0].ndim else self._unary
            pairs.append(self._name(*step(*pairs[-1])))
            alike = [p for p in pairs[:-1] if str(p[0].shape) == str(pairs[-1][0].shape)]
            if alike and rng.random() < 0.3:
                other = rng.choice(alike)
                pairs.append(self._name(pairs[-1][0] + other[0], pairs[-1][1] + other[1]))
        self.output, self.expected = pairs[-1]
        self.fusion = iv.Fusion(self.inputs, [self.output])

    def _extent(self):
        symbolic = self._is_symbolic and self._rng.random() < 0.5
        return self._rng.choice("mn") if symbolic else self._rng.choice((1, 2, 3, 4, 5, 6, 8))

    def _input(self, shape):
        self.inputs.append(iv.tensor(f"x{len(self.inputs)}", shape, "float32"))
        sized = [
            eval(str(extent), {"ceildiv": lambda a, b: -(-a // b)}, self._sizes) for extent in shape
        ]
        values = np.random.default_rng(self._rng.getrandbits(32)).integers(-9, 10, sized)
        self.arrays.append(values.astype("float32"))
        return self.inputs[-1], self.arrays[-1]

    def _name(self, tensor, array):
        self.named.append(tensor)
        return tensor, array

    def _unary(self, x, a):
        return x * 2 - 1, a * 2 - 1

    def _broadcast(self, x, a):
        if x.ndim < 4 and self._rng.random() < 0.8:
            axis = self._rng.randint(0, x.ndim)
            x, a = self._name(iv.expand_dims(x, axis), np.expand_dims(a, axis))
        y, b = self._input([self._extent() if str(n) == "1" else n for n in x.shape])
        return x + y, a + b

    def _reshape(self, x, a):
        k = self._rng.randrange(x.ndim)
        if k + 1 < x.ndim:
            return self._both(x, a, lambda xp, t, s: xp.reshape(t, (*s[:k], -1, *s[k + 2 :])))
        factor = 2 if str(x.shape[k]).isdigit() and int(x.shape[k]) % 2 == 0 else 1
        return self._both(x, a, lambda xp, t, s: xp.reshape(t, (*s[:k], factor, -1)))

    def _pad(self, x, a):
        widths = [[self._rng.choice((0, 0, 1, 2)) for _ in "lr"] for _ in range(x.ndim)]
        return self._both(x, a, lambda xp, t, _: xp.pad(t, widths, constant_values=3))

    def _reduce(self, x, a):
        name, axis = self._rng.choice(("sum", "sum", "max", "mean")), self._rng.randrange(x.ndim)
        keepdims = self._rng.random() < 0.5
        y, b = self._both(x, a, lambda xp, t, _: getattr(xp, name)(t, axis, keepdims=keepdims))
        if not keepdims or self._rng.random() < 0.5:
            return y, b
        self._name(y, b)
        return x - y, a - b

    def _move(self, x, a):
        order = self._rng.sample(range(x.ndim), x.ndim)
        moves = [lambda xp, t, _: xp.permute_dims(t, order), lambda xp, t, _: xp.roll(t, 1, -1)]
        moves += [lambda xp, t, _: t[1:]] * (a.shape[0] > 1)
        return self._both(x, a, self._rng.choice(moves))

    @staticmethod
    def _both(x, a, function):
        return function(iv, x, x.shape), function(np, a, a.shape)


def attempt(step, schedule):
    """A step that is refused leaves the schedule as it was."""
    try:
        return step(schedule)
    except iv.ScheduleError:
        return schedule


def random_step(rng, schedule, tensor):
    rank = len(schedule.domain(tensor).loop)
    if not rank:
        return schedule
    axis, kind = rng.randrange(rank), rng.random()
    if kind < 0.45:
        return schedule.split(tensor, axis, rng.randint(1, 5), rng.random() < 0.75)
    if kind < 0.85:
        return schedule.merge(tensor, axis, rng.randrange(rank))
    return schedule.reorder(tensor, rng.sample(range(rank), rank))


def random_schedule(rng, case):
    schedule = iv.Schedule(case.fusion)
    reference = case.output if rng.random() < 0.7 else rng.choice(case.named)
    for _ in range(rng.randint(0, 4)):
        schedule = attempt(lambda s: random_step(rng, s, reference), schedule)
    kinds = ["blockIdx.x", "threadIdx.x", "threadIdx.y", "unroll", "unswitch", "vectorize"]
    for kind in rng.sample(kinds, rng.choice((0, 0, 1, 2, 3))):
        rank = len(schedule.domain(reference).loop)
        axis = {"blockIdx.x": 0, "vectorize": -1}.get(kind, rng.randrange(max(rank, 1)))
        schedule = attempt(lambda s, a=axis, k=kind: s.parallelize(reference, a, k), schedule)
    schedule = schedule.propagate(reference)
    if rng.random() < 0.2:
        schedule = attempt(lambda s: random_step(rng, s, rng.choice(case.named)), schedule)
    for tensor in (tensor for tensor in case.named if rng.random() < 0.15):
        memory = rng.choice(("shared", "shared", "registers", "global"))
        schedule = attempt(lambda s, t=tensor, m=memory: s.store(t, m), schedule)
    if rng.random() < 0.5:
        return schedule.inline_most()
    for tensor in reversed(case.named):
        for position in range(rng.randint(1, 4), 0, -1):
            inlined = attempt(lambda s, t=tensor, k=position: s.inline(t, k), schedule)
            if inlined is not schedule:
                schedule = inlined
                break
    return schedule


def trial(seed, run=iv.simulate):
    """ "inlined" or "accepted" if it runs rightly, "refused", or what went wrong."""
    rng = random.Random(seed)
    case = RandomFusion(rng)
    try:
        schedule = random_schedule(rng, case)
        result = run(schedule, *case.arrays)
    except iv.InputError as error:
        return "refused", str(error)
    if result.shape != case.expected.shape or not np.allclose(result, case.expected, atol=1e-4):
        return "wrong", f"{result} is not {case.expected}"
    return "inlined" if any(setup_of(schedule).positions.values()) else "accepted", ""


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
