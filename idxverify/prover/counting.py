"""Whether a guarded loop nest has enough iterations to fill a shape."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.expr import Expr, Point, conjunction, flatten, product, var, within
from idxverify.prover.prove import decide

_MOST_ORDERS = 24


class Count(NamedTuple):
    proof: Verdict | None
    suspects: list[Point]  # where the argument fails, so that an element may be missed


def enough_points(
    loops: Mapping[str, Expr], guard: Expr, count: Expr, assumptions: Sequence[Expr], budget: int
) -> Count:
    """That at least `count` loop points pass the guard.

    There are that many points, and in some order of the loops the first so many all pass. Neither
    the count nor an extent may name an iterator.
    """
    room = conjunction([*(n >= 0 for n in loops.values()), product(loops.values()) >= count])
    total = decide(Query(room, tuple(assumptions)), budget=budget)
    if total.status != "proved":
        return Count(None, [] if total.counterexample is None else [total.counterexample])
    suspects = []
    ranges = [within(var(name), extent) for name, extent in loops.items()]
    for order in itertools.islice(itertools.permutations(loops), _MOST_ORDERS):
        position = flatten([var(name) for name in order], [loops[name] for name in order])
        early = decide(Query(guard, (*assumptions, *ranges, position < count)), budget=budget)
        if early.status == "proved":
            return Count(all_hold("", [total, early]), [])
        if early.counterexample is None:
            break  # each further order could cost a whole budget too
        suspects.append(early.counterexample)
    return Count(None, suspects)
