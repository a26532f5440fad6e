"""Time to plan deep schedules, beside plain Z3 on the same questions.

python benchmarks/plans.py [--depth 16] [--count 20]
"""

import argparse
import random
import resource
import sys
import time

from plain_z3 import plain_z3

import idxverify as iv
from idxverify.plan.planning import deletion_order


def random_domain(rng, depth, symbolic):
    """One to four axes. A slice takes no more than a typical size can give."""
    extents = [
        f"n{k}" if symbolic and (k == 0 or rng.random() < 0.7) else rng.choice([3, 5, 6, 8, 12, 32])
        for k in range(rng.randint(1, 4))
    ]
    domain = iv.Domain(extents)
    typical = iv.Domain([12 if isinstance(extent, str) else extent for extent in extents])
    while len(domain.transforms) < depth:
        rank, kind = len(domain.loop), rng.random()
        axis = rng.randrange(rank)
        if kind < 0.375:
            step = ("split", axis, rng.choice([2, 3, 4, 5, 8]), rng.random() < 0.67)
        elif kind < 0.75:
            step = ("merge", axis, rng.randrange(rank))
        else:
            step = ("resize", axis, rng.randint(-2, 3), rng.randint(-2, 4))
        try:
            typical = getattr(typical, step[0])(*step[1:])
        except iv.ScheduleError:
            continue
        domain = getattr(domain, step[0])(*step[1:])
    return domain


def questions(plan):
    """What the planner had to decide: for each bound in turn, whether those left imply it."""
    domain, kept = plan.domain, {bound.edge for bound in plan.kept}
    facts = [str(fact) for fact in (*domain.assumptions, *domain.loop_ranges)]
    left = {b.edge: str(b.condition) for b in deletion_order(domain) if b.axis not in domain.loop}
    for edge, claim in list(left.items()):
        yield claim, facts + [condition for other, condition in left.items() if other != edge]
        if edge not in kept:
            del left[edge]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, default=16)
    parser.add_argument("--count", type=int, default=20, help="schedules a row")
    parser.add_argument("--seconds", type=float, default=1, help="for each of Z3's questions")
    arguments = parser.parse_args()
    rows = {}
    for row in ("static", "symbolic"):
        rng = random.Random(row)
        domains = [
            random_domain(rng, arguments.depth, row == "symbolic") for _ in range(arguments.count)
        ]
        start = time.process_time()
        plans = [iv.plan_predicates(domain) for domain in domains]
        rows[row] = plans, time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    print(f"depth {arguments.depth}; peak memory of planning {peak:.0f} MB")
    in_z3 = 0
    for row, (plans, ours) in rows.items():
        asked = [question for plan in plans for question in questions(plan)]
        answers = [plain_z3(*question, arguments.seconds) for question in asked]
        theirs = sum(seconds for _, seconds in answers)
        in_z3 += theirs
        open_ours = sum(bound.witness is None for plan in plans for bound in plan.kept)
        open_theirs = sum(status == "unknown" for status, _ in answers)
        print(
            f"{row:9} {len(asked)} questions; ours {ours:.2f} s, {open_ours} undecided; plain Z3 "
            f"{theirs:.1f} s, {open_theirs} undecided; ratio 1/{theirs / ours:.0f}",
            flush=True,
        )
    print(f"in all, ratio 1/{in_z3 / sum(ours for _, ours in rows.values()):.0f}")


if __name__ == "__main__":
    main()
