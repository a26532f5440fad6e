"""Rewriting an expression so that it divides only as C does."""

from idxverify.arith.scope import Scope
from idxverify.expr import Expr, Op, apply, rewrite, select, within
from idxverify.expr.machine import INT64, as_wrap


def with_c_division(expr: Expr, scope: Scope) -> Expr:
    """Equal wherever the scope holds. What C has a cast for stays as a wrap.

    By theorem floor-from-c-division, theorem floor-remainder-from-c-remainder and theorem
    ceiling-from-c-division.
    """

    def step(node: Expr) -> Expr:
        if node.op not in (Op.DIV, Op.MOD, Op.CEILDIV):
            return node
        wrap = as_wrap(node)
        if wrap and (wrap[1].bits >= 32 or not scope.holds(within(wrap[0], INT64.high + 1))):
            return node
        a, b = node.args
        quotient, rest = apply(Op.TRUNCDIV, a, b), apply(Op.TRUNCMOD, a, b)
        positive = scope.holds(b > 0)
        if positive and scope.holds(a >= 0):
            return {Op.DIV: quotient, Op.MOD: rest}.get(node.op, node)
        if node.op is not Op.CEILDIV and b.op is Op.CONST and positive and b.value.bit_count() == 1:
            return a >> b.value.bit_length() - 1 if node.op is Op.DIV else a & b.value - 1
        if node.op is Op.CEILDIV:
            return quotient + select(rest > 0 if positive else rest * b > 0, 1, 0)
        overshot = rest < 0 if positive else rest * b < 0
        return (
            quotient - select(overshot, 1, 0)
            if node.op is Op.DIV
            else rest + select(overshot, b, 0)
        )

    return rewrite(expr, step)
