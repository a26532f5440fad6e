"""Time to decide a file of claims, beside plain Z3 in the same run.

    python benchmarks/claims.py claims.jsonl

Each line is a JSON object with a "claim" and a list "assume".
"""

import argparse
import json
import statistics
import time
from pathlib import Path

from plain_z3 import plain_z3

import idxverify as iv


def ours(claim, assumptions):
    start = time.process_time()
    status = iv.prove(claim, assumptions).status
    return status, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seconds", type=float, default=2, help="for each of Z3's claims")
    arguments = parser.parse_args()
    cases = [json.loads(line) for line in arguments.file.read_text("utf-8").splitlines() if line]
    runs = {
        "idxverify": [ours(case["claim"], case["assume"]) for case in cases],
        "plain Z3": [plain_z3(case["claim"], case["assume"], arguments.seconds) for case in cases],
    }
    figures = []
    for name, answers in runs.items():
        seconds = [taken for _, taken in answers]
        decided = sum(status != "unknown" for status, _ in answers)
        figures.append((total := sum(seconds), median := statistics.median(seconds)))
        print(
            f"{name:10} {decided}/{len(cases)} decided; "
            f"total {total:.1f} s, median {1e3 * median:.2f} ms"
        )
    total, median = (a / b for a, b in zip(*figures, strict=True))
    print(f"ours over Z3's: total {total:.3f}, median {median:.2f}")


if __name__ == "__main__":
    main()
