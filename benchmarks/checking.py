"""Proving the suite's kernels with their hints stripped, beside proving them as lowered.

python benchmarks/checking.py
"""

import statistics
import time
from collections import Counter
from dataclasses import replace

from suite import CORE

import idxverify as iv
from idxverify.api import variants_of
from idxverify.ir.hints import Hints


def timed(program):
    start = time.process_time()
    status = iv.check_program(program).status
    return status, time.process_time() - start


def main():
    statuses, stripped, hinted = Counter(), [], []
    for name, workload in CORE.items():
        programs = [variant.program for variant in variants_of(workload.fusion())]
        for program in programs:
            status, seconds = timed(replace(program, hints=Hints(), specification=()))
            statuses[status] += 1
            stripped.append(seconds)
            hinted.append(timed(program)[1])
        print(f"{name:16}", *(f"{x:.1f}" for x in stripped[-len(programs) :]), flush=True)
    print(dict(statuses))
    for label, seconds in (("stripped", stripped), ("with hints", hinted)):
        print(f"{label}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.1f} s")


if __name__ == "__main__":
    main()
