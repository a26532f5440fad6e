"""Minima and maxima as Inductor writes them: a * (a <= b) + b * (b < a)."""

from idxverify.expr.node import ONE, ZERO, Expr, apply
from idxverify.expr.ops import MIRRORED, OPPOSITE, Op


def as_clamp(node: Expr) -> Expr | None:
    """The min or max that the node spells out, if it does."""
    if node.op is not Op.ADD or not all(map(_is_gated, node.args)):
        return None
    (a, first), (b, second) = ((term.args[0], term.args[1].args[0]) for term in node.args)
    keeps_a, keeps_b = _order(first, a, b), _order(second, a, b)
    if keeps_a is None or keeps_b is not OPPOSITE[keeps_a]:
        return None
    return apply(Op.MIN if keeps_a in (Op.LT, Op.LE) else Op.MAX, a, b)


def _is_gated(term: Expr) -> bool:
    if term.op is not Op.MUL or (gate := term.args[1]).op is not Op.SELECT:
        return False
    return gate.args[1] is ONE and gate.args[2] is ZERO


def _order(test: Expr, a: Expr, b: Expr) -> Op | None:
    """The test as `a op b`."""
    if test.op not in MIRRORED:
        return None
    left, right = test.args
    if left is a and right is b:
        return test.op
    return MIRRORED[test.op] if left is b and right is a else None
