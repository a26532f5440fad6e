"""Constant bounds on variables, as far as some conditions state them outright."""

import itertools
from collections.abc import Mapping, Sequence

from idxverify.expr import Expr, Op, conjuncts, postorder
from idxverify.expr.ops import BITWISE, MEANING, QUOTIENTS, REMAINDERS

Ends = tuple[int, int]
_ROUNDS = 4
_RING = (Op.ADD, Op.SUB, Op.MUL)


def ends_of(op: Op, a: Ends, b: Ends) -> Ends:
    """The least and the greatest that the operation can give where it is defined, or beyond."""
    unsigned = min(a[0], b[0]) >= 0
    if op in _RING or op in (Op.SHL, Op.SHR):
        seconds = b if op in _RING else [max(end, 0) for end in b]
        corners = [MEANING[op](x, y) for x, y in itertools.product(a, seconds)]
        return min(corners), max(corners)
    if op in QUOTIENTS:
        largest = max(map(abs, a))
        return (0 if unsigned else -largest), largest
    if op in REMAINDERS:
        largest = max(*map(abs, b), 1) - 1
        return (0 if unsigned else -largest), largest
    assert op in BITWISE
    if op is Op.BITAND and max(a[0], b[0]) >= 0:
        return 0, min(high for low, high in (a, b) if low >= 0)
    ones = (1 << max(max(end, ~end).bit_length() for end in (*a, *b))) - 1
    return (0 if unsigned else ~ones), ones


def stated_ranges(conditions: Sequence[Expr]) -> dict[str, Ends]:
    """Of the variables that comparisons bound on both sides, directly or through others."""
    orders = [pair for c in conditions for part in conjuncts(c) for pair in _at_most(part)]
    lows: dict[str, int] = {}
    highs: dict[str, int] = {}
    for _ in range(_ROUNDS):
        ranges = {name: (low, highs[name]) for name, low in lows.items() if name in highs}
        for small, large, gap in orders:
            if small.op is Op.VAR and (top := _end(large, 1, highs, ranges)) is not None:
                highs[small.name] = min(top - gap, highs.get(small.name, top))
            if large.op is Op.VAR and (bottom := _end(small, 0, lows, ranges)) is not None:
                lows[large.name] = max(bottom + gap, lows.get(large.name, bottom))
    return {name: (low, max(low, highs[name])) for name, low in lows.items() if name in highs}


def _at_most(condition: Expr) -> list[tuple[Expr, Expr, int]]:
    """Each is: small + gap <= large."""
    if len(condition.args) != 2 or condition.args[0].is_condition:
        return []
    a, b = condition.args
    meanings = {Op.LT: [(a, b, 1)], Op.LE: [(a, b, 0)], Op.GT: [(b, a, 1)], Op.GE: [(b, a, 0)]}
    return [(a, b, 0), (b, a, 0)] if condition.op is Op.EQ else meanings.get(condition.op, [])


def _end(
    root: Expr, side: int, same_side: Mapping[str, int], ranges: Mapping[str, Ends]
) -> int | None:
    if root.op is Op.VAR:
        return same_side.get(root.name)
    found: dict[Expr, Ends] = {}
    for node in postorder(root):
        if node.op is Op.CONST:
            found[node] = node.value, node.value
        elif node.op is Op.VAR and node.name in ranges:
            found[node] = ranges[node.name]
        elif node.op in (*_RING, *QUOTIENTS) or (
            node.op is Op.SHL and found[node.args[1]][1] < 128
        ):
            found[node] = ends_of(node.op, *(found[arg] for arg in node.args))
        else:
            return None
    return found[root][side]
