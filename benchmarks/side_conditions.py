"""How often side_conditions recovers the hypothesis of a theorem in proofs/.

    PYTHONPATH=. python benchmarks/side_conditions.py

Each theorem loses its whole hypothesis. It counts as recovered if the hypothesis is proved to imply
one of the conditions found. A theorem that needs no hypothesis is left out.
"""

import argparse
import statistics
import time

import idxverify as iv
from idxverify.expr import TRUE
from proofs import codegen, division, rules, transforms


def cases(of_transforms):
    """Each theorem, with the hypotheses that it keeps."""
    if of_transforms:  # their earlier hypotheses define the variables, so only the last one goes
        return [(t, t.given[:-1]) for t in transforms.theorems() if t.given]
    theorems = [*division.THEOREMS, *rules.theorems(), *codegen.THEOREMS]
    return [(t, ()) for t in theorems if t.given]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transforms", action="store_true", help="their theorems instead")
    parser.add_argument("--list", action="store_true", help="print what is found for each")
    arguments = parser.parse_args()
    seconds, recovered, first = [], 0, 0
    for theorem, kept in cases(arguments.transforms):
        start = time.process_time()
        found = iv.side_conditions(theorem.claim, kept)
        taken = time.process_time() - start
        if found and found[0] is TRUE:
            continue
        as_weak = [iv.prove(condition, theorem.given).status == "proved" for condition in found]
        seconds.append(taken)
        recovered += any(as_weak)
        first += any(as_weak[:1])
        if arguments.list:
            mark = "ok  " if any(as_weak) else "MISS"
            print(f"{mark} {taken:.1f} s {theorem.name}: {found}", flush=True)
    print(
        f"{recovered}/{len(seconds)} recovered ({recovered / len(seconds):.0%}), {first} by the "
        f"first condition; median {statistics.median(seconds):.2f} s, longest {max(seconds):.1f} s"
    )


if __name__ == "__main__":
    main()
