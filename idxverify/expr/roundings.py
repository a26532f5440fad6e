"""Divisions that one of PyTorch's back ends rounds down and another truncates."""

from idxverify.expr.node import TRUE, Expr, apply, load, select
from idxverify.expr.ops import Op

_TRUNCATING = {Op.DIV: Op.TRUNCDIV, Op.MOD: Op.TRUNCMOD}


def either_rounding(op: Op, function: str, agree: Expr, *args: Expr) -> Expr:
    """Where the two do not agree, an element of an unknown array picks one."""
    down = apply(op, *args)
    if agree is TRUE:
        return down
    truncates = load(f"truncates_{op.name.lower()}_of_{function}", *args) != 0
    return select(agree, down, select(truncates, apply(_TRUNCATING[op], *args), down))
