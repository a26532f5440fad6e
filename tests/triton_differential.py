"""check_triton on random kernels, against Triton's own interpreter.

python tests/triton_differential.py COUNT [FIRST_SEED]
"""

import itertools
import random
import runpy
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import triton
from random_kernels import random_module
from triton.runtime.errors import InterpreterError
from triton.runtime.interpreter import (
    InterpretedFunction,
    _implicit_cvt,
    _patch_lang,
    interpreter_builder,
)

import idxverify as iv

BUDGET = 200_000
ASSUMED = ["m <= 200", "n <= 200"]
SIZES = [(1, 1), (1, 2), (2, 1), (2, 3), (3, 2), (2, 4), (3, 5), (5, 3), (1, 8), (2, 9), (9, 1)]
TALL = (130, 1)  # at which a row's number passes eight bits
MOST_ELEMENTS = 3000  # at which a counterexample is run
MARGIN = 1 << 16  # elements around each tensor, so that no overrun lands in another


class Accesses:
    """What the interpreter touches. An access outside the tensors ends the run."""

    def __init__(self):
        self.tensors, self.log, self.is_outside, self.unfilled = [], [], False, None

    def tensor(self, shape, dtype=np.float32):
        count = int(np.prod(shape))
        array = np.zeros(count + 2 * MARGIN, dtype)[MARGIN : MARGIN + count]
        self.tensors.append(array)
        return torch.from_numpy(array).reshape(shape)

    def empty(self, *shape, **_):
        self.unfilled = len(self.tensors)
        return self.tensor(shape)

    def watching(self, method, kind, mask_position):
        original = getattr(interpreter_builder, method)

        def watched(*args):
            pointers = args[1 if kind == "atomic" else 0].data
            for address in pointers[np.broadcast_to(args[mask_position].data, pointers.shape)]:
                self.log.append((kind, interpreter_builder.grid_idx, self._element(int(address))))
            return original(*args)

        return mock.patch.object(interpreter_builder, method, watched)

    def _element(self, address):
        for number, array in enumerate(self.tensors):
            if 0 <= (offset := address - array.ctypes.data) < array.nbytes:
                return number, offset // array.itemsize
        self.is_outside = True
        raise IndexError(address)

    def faults(self):
        if self.is_outside:
            return {"bounds"}
        users = defaultdict(set)
        for kind, program, element in self.log:
            users[element].add((kind, program))
        found = {"race"} if any(map(_race, users.values())) else set()
        if self.unfilled is not None:
            elements = ((self.unfilled, k) for k in range(self.tensors[self.unfilled].size))
            found |= {"unwritten"} if any(x not in users for x in elements) else set()
        return found


def _race(uses):
    pairs = itertools.combinations(uses, 2)
    return any(p != q and ("store" in (a, b) or a != b) for (a, p), (b, q) in pairs)


def load(text, path):
    path.write_text(text, "utf-8")
    return runpy.run_path(str(path))["launcher"]


def _launched(kernel, *args, **named):
    """The compiler makes a constant of an argument of 1, but the interpreter by itself does not."""
    with mock.patch(
        "triton.runtime.interpreter._implicit_cvt",
        lambda x: x if type(x) is int and x == 1 else _implicit_cvt(x),
    ):
        return InterpretedFunction(kernel.fn).run(*args, **named)


def _called(helper, *args, **named):
    """Triton chooses its interpreter at import, and leaves its patches behind after a helper."""
    patches = _patch_lang(helper.fn)
    try:
        return InterpretedFunction(helper.fn).rewrite()(*args, **named)
    finally:
        patches.restore()


def interpret(launcher, m, n, padding, ids):
    accesses = Accesses()
    x = accesses.tensor([(m - 1) * (n + padding) + n]).as_strided((m, n), (n + padding, 1))
    indices = accesses.tensor([m], np.int32).copy_(torch.tensor(ids))
    with ExitStack() as stack:
        for patch in (
            accesses.watching("create_masked_load", "load", 1),
            accesses.watching("create_masked_store", "store", 2),
            accesses.watching("create_atomic_rmw", "atomic", 3),
            mock.patch.multiple(triton.JITFunction, run=_launched, __call__=_called),
            mock.patch.object(torch, "empty", accesses.empty),
            mock.patch.object(torch.Tensor, "new_zeros", lambda _, size: accesses.tensor([size])),
            np.errstate(all="ignore"),
        ):
            stack.enter_context(patch)
        try:
            launcher(x, indices)
        except InterpreterError:
            if not accesses.is_outside:
                raise
    return accesses


def trial(seed, folder):
    """The report's status, and what is wrong with the report, if anything."""
    text, rng = random_module(seed), random.Random(seed)
    padding = rng.choice((0, 0, 3))
    arguments = [
        iv.tensor("x", ["m", "n"], "float32", strides=[f"n + {padding}", 1]),
        iv.tensor("ids", ["m"], "int32", values=(0, "m")),
    ]
    launcher = load(text, folder / f"kernel{seed}.py")
    report = iv.check_triton(launcher, arguments, ASSUMED, budget=BUDGET)
    for m, n in [*SIZES, *([TALL] if "int8" in text else [])] if report else ():
        ids = [rng.choice((0, m - 1, rng.randrange(m))) for _ in range(m)]
        if seen := interpret(launcher, m, n, padding, ids).faults():
            return report.status, f"it is proved, but has {seen} at m = {m}, n = {n}"
    widened = text.replace("tl.int8", "tl.int64").replace("tl.int32", "tl.int64")
    for fault in report.faults:
        m, n = (fault.counterexample[size] for size in "mn")
        if m * n > MOST_ELEMENTS:
            return "refuted, too large to run", ""
        given = m, n, padding, [fault.counterexample.get(f"ids[{k}]", 0) for k in range(m)]
        run = interpret(launcher, *given)
        if fault.kind == "overflow":
            wide = load(widened, folder / f"wide{seed}.py")
            fails = run.is_outside or run.log != interpret(wide, *given).log
        else:
            fails = run.is_outside or fault.kind in run.faults()
        if not fails:
            return report.status, f"the interpreter does not show {fault}"
    return report.status, ""


def main(count, first=0):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            status, wrong = trial(seed, Path(folder))
            outcomes["planted" if seed % 2 else "as written", "WRONG" if wrong else status] += 1
            if wrong or status == "unknown":
                print(seed, wrong or status, flush=True)
    print(*(f"{kind}, {status}: {n}" for (kind, status), n in sorted(outcomes.items())), sep="\n")
    return any(status == "WRONG" for _, status in outcomes)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
