"""Evaluation at many points at once, in NumPy's int64."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from idxverify.expr.node import Expr
from idxverify.expr.ops import Op
from idxverify.expr.walk import postorder

_MEANING: dict[Op, Callable[..., Any]] = {
    Op.NEG: np.negative,
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.floor_divide,
    Op.MOD: np.remainder,
    Op.CEILDIV: lambda a, b: -np.floor_divide(-a, b),
    Op.TRUNCDIV: lambda a, b: np.floor_divide(a - np.fmod(a, b), b),
    Op.TRUNCMOD: np.fmod,
    Op.UDIV: np.floor_divide,
    Op.UMOD: np.remainder,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.ABS: np.abs,
    Op.GCD: np.gcd,
    Op.BITAND: np.bitwise_and,
    Op.BITOR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.SHL: np.left_shift,
    Op.SHR: np.right_shift,
    Op.LT: np.less,
    Op.LE: np.less_equal,
    Op.GT: np.greater,
    Op.GE: np.greater_equal,
    Op.EQ: np.equal,
    Op.NE: np.not_equal,
    Op.NOT: np.logical_not,
    Op.AND: np.logical_and,
    Op.OR: np.logical_or,
    Op.SELECT: np.where,
}


def evaluate_arrays(root: Expr, columns: Mapping[str, Any]) -> Any:
    """Nothing short-circuits, so a zero divisor gives 0: rule those out beforehand."""
    values: dict[Expr, Any] = {}
    with np.errstate(divide="ignore"):
        for node in postorder(root):
            if node.args:
                values[node] = _MEANING[node.op](*(values[arg] for arg in node.args))
            else:
                values[node] = columns[node.name] if node.op is Op.VAR else node.value
    return values[root]
