"""Random expressions through `simplify` and `prove`, against Python's own evaluation.

python tests/differential.py COUNT [FIRST_SEED]
"""

import random
import sys
from collections import Counter

from oracles import (
    NAMES,
    changed_points,
    python_value,
    random_assumptions,
    random_condition,
    random_expression,
    verdict_is_sound,
)

import idxverify as iv
from idxverify.arith import Scope, follows

HUGE = [sign * (2**bits + step) for sign in (1, -1) for bits in (31, 32, 64) for step in (-1, 0, 1)]
BUDGET = 20_000


def points_for(text, assumptions, small, rng):
    """Small points, which have zeros and negatives, and huge ones where no shift would explode."""
    points = rng.sample(small, min(len(small), 60))
    for _ in range(0 if "<<" in text else 30):
        point = rng.choice(small) | {
            n: rng.choice(HUGE) for n in rng.sample(NAMES, rng.randint(1, 3))
        }
        points += [point] * all(python_value(fact, point) for fact in assumptions)
    return points


def nearly_true_claim(text, points, rng):
    """One that holds at a few of the points, so that only sound reasoning keeps it unproved."""
    seen = [python_value(text, point) for point in rng.choices(points, k=4)]
    seen = [value for value in seen if value is not None and abs(value) < 2**200] or [0]
    return rng.choice(
        [
            f"{text} <= {max(seen)}",
            f"{text} >= {min(seen)}",
            f"{text} != {max(seen) + 1}",
            f"{text} % 2 == {seen[0] % 2}",
        ]
    )


def trial(seed, simplify=iv.simplify, prove=iv.prove):
    """The outcome for one random expression: a verdict's status, or what went wrong."""
    rng = random.Random(seed)
    assumptions, small = random_assumptions(rng)
    is_condition = rng.random() < 0.25
    text = random_condition(rng, 2) if is_condition else random_expression(rng, rng.randint(2, 3))
    simpler = simplify(text, assumptions)
    points = points_for(f"{text} {simpler}", assumptions, small, rng)
    if changed := changed_points(text, simpler, points):
        return f"changed value: {text} to {simpler} at {changed[0]}, assuming {assumptions}"
    claim = text if is_condition else nearly_true_claim(text, points, rng)
    if rng.random() < 0.15:
        claim = f"({text}) == ({simpler})"
    verdict = prove(claim, assumptions, budget=BUDGET)
    if not verdict_is_sound(verdict, claim, assumptions, points):
        return f"wrong verdict: {verdict}"
    # Search hides the later methods from most false claims, so ask those directly.
    if verdict.status == "refuted":
        by_cases = follows(Scope(verdict.assumptions), verdict.query.goal, cases=8)
        if by_cases or (
            seed % 10 == 0 and iv.second_opinion(verdict, budget=BUDGET).status == "proved"
        ):
            return f"false proof: {claim}, assuming {assumptions}"
    return verdict.status


def main(count, first=0):
    outcomes = Counter()
    for seed in range(first, first + count):
        try:
            outcome = trial(seed)
        except Exception as error:
            outcome = f"crashed: {error!r}"
        outcomes[outcome.partition(":")[0]] += 1
        if ":" in outcome:
            print(seed, outcome, flush=True)
    print(dict(outcomes))
    return 0 if outcomes.keys() <= {"proved", "refuted", "unknown"} else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
