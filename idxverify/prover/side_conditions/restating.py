"""Telling when a condition only says the claim again, as `n > i + 1` does for `i < n`."""

from collections import Counter
from collections.abc import Iterable, Sequence

from idxverify.expr import Expr, Op, operands, postorder, topological
from idxverify.expr.ops import COMPARISONS
from idxverify.expr.walk import compares_integers

# A sum of multiples of products. A product is the sorted identities of its factors.
Sum = frozenset[tuple[tuple[int, ...], int]]
_SIGNS = {Op.ADD: (1, 1), Op.SUB: (1, -1), Op.NEG: (-1,), **dict.fromkeys(COMPARISONS, (1, -1))}


def _difference(comparison: Expr) -> Sum:
    """The left side less the right, without its constant and up to its sign."""
    weights = Counter({comparison: 1})
    total: Counter[tuple[int, ...]] = Counter()
    for node in reversed(postorder(comparison)):
        if not (weight := weights[node]):
            continue
        if node.op in _SIGNS:
            for arg, sign in zip(node.args, _SIGNS[node.op], strict=True):
                weights[arg] += sign * weight
        elif node.op is Op.MUL:
            a, b = sorted(node.args, key=lambda factor: factor.op is Op.CONST)
            if b.op is Op.CONST:
                weights[a] += b.value * weight
            else:
                total[tuple(sorted((id(a), id(b))))] += weight
        elif node.op is not Op.CONST:
            total[(id(node),)] += weight
    terms = sorted(item for item in total.items() if item[1])
    sign = -1 if terms and terms[0][1] < 0 else 1
    return frozenset((product, sign * weight) for product, weight in terms)


def is_bare(condition: Expr) -> bool:
    """Whether it only compares variables and constants, as `n > 0` does."""
    return compares_integers(condition) and not any(side.args for side in condition.args)


def _ways_to_hold(part: Expr) -> set[Sum]:
    ways = (way.args[0] if way.op is Op.NOT else way for way in operands(part, Op.OR))
    return {_difference(way) for way in ways if compares_integers(way)}


class Restatements:
    """Of a claim whose failing conjuncts are these."""

    def __init__(self, parts: Sequence[Expr]) -> None:
        self._parts = list(parts)  # kept alive, since a sum holds only their nodes' identities
        self._ways = [_ways_to_hold(part) for part in parts]
        logic = topological(parts, lambda node: [arg for arg in node.args if arg.is_condition])
        self._stated = {_difference(node) for node in logic if compares_integers(node)}

    def allows(self, comparison: Expr) -> bool:
        """A part of the claim, but never all of it, may be repeated if as short as `n > 0`."""
        if is_bare(comparison):
            return not self.cover_the_claim([comparison])
        return _difference(comparison) not in self._stated

    def cover_the_claim(self, comparisons: Iterable[Expr]) -> bool:
        differences = set(map(_difference, comparisons))
        return all(ways & differences for ways in self._ways)
