"""What 100 facts that a claim does not need add to its time in a Context.

python benchmarks/context.py
"""

import time
import timeit
from functools import partial

import idxverify as iv

CLAIM, NEEDED = "(i*n + j) // n == i", ["0 <= j < n"]
OTHERS = {
    "on other variables": [f"0 <= x{k} < y{k} * {k + 1}" for k in range(100)],
    "on other loops over the same size": [f"0 <= x{k} < n + {k}" for k in range(100)],
}


def seconds(facts):
    prove = partial(iv.Context(facts).prove, CLAIM)
    assert prove().status == "proved"
    return min(timeit.repeat(prove, timer=time.process_time, number=200, repeat=5)) / 200


def main():
    alone = seconds(NEEDED)
    print(f"alone: {1e3 * alone:.2f} ms")
    for name, facts in OTHERS.items():
        taken = seconds([*NEEDED, *facts])
        print(f"with 100 facts {name}: {1e3 * taken:.2f} ms, {taken / alone:.2f} times as long")


if __name__ == "__main__":
    main()
