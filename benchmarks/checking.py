"""Proving the suite's kernels with their hints stripped, beside proving them as lowered.

python benchmarks/checking.py
"""

import ctypes
import signal
import statistics
import time
from collections import Counter
from dataclasses import replace

from suite import CORE

import idxverify as iv
from idxverify.api import variants_of
from idxverify.ir.hints import Hints

MOST_SECONDS = 12


def _stop(*_):
    raise TimeoutError


def timed(program):
    start = time.process_time()
    signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS, 1)
    try:
        status = iv.check_program(program).status
    except (TimeoutError, ctypes.ArgumentError):  # the latter, if it falls in a call to Z3
        status = "out of time"
    signal.setitimer(signal.ITIMER_PROF, 0)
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
