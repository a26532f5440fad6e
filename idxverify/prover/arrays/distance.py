"""What a fact on neighbouring elements says at a distance, as of a ragged batch's offsets.

If each step from one element to the next is at least k, then n steps are at least n * k: theorem
steps-add-up. The bound on one step is a query of its own.
"""

import itertools
from collections.abc import Iterator, Sequence

from idxverify.evidence.proof import where_defined
from idxverify.evidence.query import Query
from idxverify.expr import (
    ONE,
    ZERO,
    Expr,
    Op,
    conjunction,
    disjunction,
    fold,
    load,
    mentions,
    negate,
    postorder,
)
from idxverify.expr.every import Every, fresh_positions
from idxverify.prover.arrays.instances import elements, instances, offsets
from idxverify.prover.prove import decide

_MOST_POSITIONS = 8
_BUDGET = 20_000


def at_a_distance(
    fact: Every, others: Sequence[Every], read: Sequence[Expr], assumptions: Sequence[Expr]
) -> Iterator[tuple[Query, list[Expr]]]:
    """Each proved bound on a step, with what follows for pairs of the elements that are read."""
    if len(fact.spans) != 1:
        return
    [(name, start, stop)] = fact.spans
    [position] = fresh_positions(fact, *assumptions, *(x for each in others for x in each.parts))
    for array, shift in _neighbours(fact, name):
        step = load(array, fold(position + shift + 1)) - load(array, fold(position + shift))
        first, last = fold(start + shift), fold(stop + shift)
        indices = [each.args[0] for each in read if (each.name, len(each.args)) == (array, 1)]
        ends = list(dict.fromkeys([*indices[:_MOST_POSITIONS], first, last]))
        here = list(map(fold, fact.at([position])))
        given = (*assumptions, *here, *instances(others, here))
        for sign in (1, -1):
            for least, query in _least_steps(step * sign, fact, given):
                lemmas = []
                for a, b in itertools.permutations(ends, 2):
                    rise = load(array, b) - load(array, a)
                    far = fold(rise if sign > 0 else -rise) >= fold(least * (b - a))
                    in_order = conjunction([first <= a, a <= b, b <= last])
                    lemmas.append(where_defined(disjunction([negate(in_order), far])))
                yield query, lemmas


def _neighbours(fact: Every, name: str) -> list[tuple[str, int]]:
    """Each array of which the fact names the elements at u + shift and at u + shift + 1."""
    shifts: dict[tuple[str, int], None] = {}
    for pattern in (each for each in elements([fact.body]) if len(each.args) == 1):
        for _, offset in offsets(pattern, name, fact):
            if (shift := fold(ZERO + offset)).op is Op.CONST:
                shifts[pattern.name, shift.value] = None
    return [(array, shift) for array, shift in shifts if (array, shift + 1) in shifts]


def _least_steps(step: Expr, fact: Every, given: tuple[Expr, ...]) -> Iterator[tuple[Expr, Query]]:
    """The greatest constant that is shown to bound it, and any of the fact's sizes that do."""
    bound = {span.name for span in fact.spans}
    terms = [x for x in postorder(fact.body) if not x.is_condition and not mentions(x, bound)]
    guesses = list(dict.fromkeys(map(fold, [ZERO, ONE, -ONE, *terms, *(-term for term in terms)])))
    constants = sorted((g for g in guesses if g.op is Op.CONST), key=lambda g: -g.value)
    for group in (constants, *([guess] for guess in guesses if guess.op is not Op.CONST)):
        queries = ((guess, Query(step >= guess, given)) for guess in group)
        proved = (pair for pair in queries if decide(pair[1], budget=_BUDGET).status == "proved")
        yield from itertools.islice(proved, 1)
