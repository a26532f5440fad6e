"""Random claims through the prover, against Python's own evaluation and against the audit.

python tests/differential.py COUNT [FIRST_SEED]
"""

import random
import sys
from collections import Counter
from functools import cache

import z3
from oracles import changed_points, failing_points, verdict_is_sound
from random_claims import LAST, Terms, borderline_claim, points_for, random_access, random_facts

import idxverify as iv
from idxverify.arith import Scope, follows
from idxverify.arith.digits import DigitScope
from idxverify.arith.record import Record
from idxverify.arith.sizes import sort_facts
from idxverify.auditor import check_proof
from idxverify.evidence.proof import Proof
from idxverify.evidence.query import Query
from idxverify.prover.prove import recorded

BUDGET = 20_000
CASES = 8
SOUND = {"audited", "proved, audit open", "unproved", "refuted", "unknown"}


@cache
def z3_context(_batch):
    """Shared, since a new one costs more than a trial. It grows, so it is replaced at times."""
    z3_context.cache_clear()
    return z3.Context()


def trial(seed, simplify=iv.simplify):
    """The outcome for one random claim: one of SOUND, or what went wrong."""
    rng = random.Random(seed)
    if is_access := seed % 5 == 0:
        facts, small, text = random_access(rng)
        points = points_for(text, facts, small, rng)
        claim = borderline_claim(text, points, rng, LAST)
    else:
        facts, small = random_facts(rng)
        terms = Terms(rng)
        is_condition = rng.random() < 0.06
        text = terms.condition(2) if is_condition else terms.integer(rng.choice((1, 1, 2, 2, 2)))
        points = points_for(text, facts, small, rng)
        claim = text if is_condition else borderline_claim(text, points, rng)
    if rng.random() < 0.04:
        simpler = simplify(text, facts)
        points = points_for(f"{text} {simpler}", facts, small, rng)
        if changed := changed_points(text, simpler, points):
            return f"changed value: {text} to {simpler} at {changed[0]}, assuming {facts}"
        claim = f"({text}) == ({simpler})"
    query = Query(iv.parse(claim), tuple(map(iv.parse, facts)))
    if rng.random() < 0.03:
        verdict, proof = recorded(query, BUDGET)
        if not verdict_is_sound(verdict, claim, facts, points):
            return f"wrong verdict: {verdict}"
        status = verdict.status
    else:
        status, proof = without_search(query, by_digits=is_access or seed % 20 == 1)
    if status == "proved" and (failing := failing_points(claim, points)):
        return f"false proof: {claim} at {failing[0]}, assuming {facts}"
    if status != "proved" and rng.random() < 0.95:
        return status
    # The steps of an attempt that failed must be true all the same.
    context = z3_context(seed // 1000)
    finding = check_proof(query, proof, context, 5 * BUDGET, complete=status == "proved")
    if finding.point is not None:
        return f"false step: {finding.step.claim} at {finding.point}, in {claim}, assuming {facts}"
    if status != "proved":
        return status
    return "audited" if finding.confirmed else "proved, audit open"


def without_search(query, by_digits):
    """Search refutes most false claims before any case split, and so would hide its faults."""
    if by_digits:
        scope = DigitScope(sort_facts(query.goal, query.assumptions), Record())
    else:
        scope = Scope(query.assumptions, record=Record())
    shown = follows(scope, query.goal, 0 if by_digits else CASES)
    return "proved" if shown else "unproved", Proof(tuple(scope.facts.record.steps))


def main(count, first=0):
    outcomes = Counter()
    for seed in range(first, first + count):
        try:
            outcome = trial(seed)
        except Exception as error:
            outcome = f"crashed: {error!r}"
        outcomes[outcome.partition(":")[0]] += 1
        if outcome not in SOUND:
            print(seed, outcome, flush=True)
    print(dict(outcomes))
    return 0 if outcomes.keys() <= SOUND else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
