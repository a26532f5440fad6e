"""The functions that mean the same to sympy and to each of PyTorch's back ends."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from idxverify.errors import InputError
from idxverify.expr.node import Expr, apply, const, load, select
from idxverify.expr.ops import Op
from idxverify.expr.parse import symbol

LARGEST_EXPONENT = 128
# sympy has no such functions, so to_sympy makes them under these names.
ADDED = {"gcd": Op.GCD, "bitwise_and": Op.BITAND, "bitwise_or": Op.BITOR, "bitwise_xor": Op.XOR}
RELATIONS = {
    "Equality": Op.EQ,
    "Unequality": Op.NE,
    "StrictLessThan": Op.LT,
    "LessThan": Op.LE,
    "StrictGreaterThan": Op.GT,
    "GreaterThan": Op.GE,
}
_CHAINS = ADDED | {"Min": Op.MIN, "Max": Op.MAX, "And": Op.AND, "Or": Op.OR, "Xor": Op.NE}


def kind_of(node: Any) -> str:
    """Functions are known by their class names, which spares importing PyTorch."""
    return type(node).__name__


def operands_of(node: Any) -> Sequence[Any]:
    if kind_of(node) == "Piecewise":
        return [part for pair in node.args for part in pair.args]
    return node.indices if kind_of(node) == "Indexed" else tuple(node.args)


def read_shared(node: Any, args: list[Expr]) -> Expr:
    kind = kind_of(node).removeprefix("BitwiseFn_")
    if kind in _CHAINS:
        return reduce(lambda a, b: apply(_CHAINS[kind], a, b), args)
    match kind:
        case "Symbol" | "Dummy":
            return symbol(node.name)
        case "BooleanTrue" | "BooleanFalse":
            return const(bool(node))
        case "Indexed":
            return load(str(node.base), *args)
        case "Abs":
            return apply(Op.ABS, *args)
        case "Not":
            return apply(Op.NOT, *args)
        case "Where" | "ITE":
            return select(*args)
        case "Piecewise" if node.args[-1].cond == True:  # noqa: E712
            pairs = list(zip(args[::2], args[1::2], strict=True))
            return reduce(
                lambda rest, pair: select(pair[1], pair[0], rest), pairs[-2::-1], args[-2]
            )
    raise InputError(
        f"Cannot convert {node}: {kind} has no meaning here as an integer. "
        "Put a symbol in its place, and assume what is known of it."
    )
