"""What an expression means to sympy itself, which divides exactly and rounds later."""

from functools import reduce
from typing import Any

from idxverify.errors import InputError
from idxverify.expr.fold import fold_top, product
from idxverify.expr.node import ONE, Expr, apply, const
from idxverify.expr.ops import Op
from idxverify.expr.sympy_bridge.shared import (
    LARGEST_EXPONENT,
    RELATIONS,
    kind_of,
    operands_of,
    read_shared,
)

Fraction = tuple[Expr, Expr]

_ROUNDINGS = {"floor": Op.DIV, "ceiling": Op.CEILDIV}


def read_exactly(nodes: list[Any]) -> Expr:
    """The last of the nodes, which each come after their operands."""
    read: dict[Any, Fraction] = {}
    for node in nodes:
        read[node] = _read(node, [read[arg] for arg in operands_of(node)])
    return _whole(read[nodes[-1]], nodes[-1])


def _whole(value: Fraction, node: Any) -> Expr:
    if value[1] is not ONE:
        raise InputError(
            f"{node} needs an integer where it has a fraction. Put floor() round the fraction."
        )
    return value[0]


def _read(node: Any, args: list[Fraction]) -> Fraction:
    kind = kind_of(node)
    if node.is_Atom and node.is_Rational:
        return const(int(node.p)), const(int(node.q))
    if kind == "Add":
        return reduce(_add, args)
    if kind == "Mul":
        return product(top for top, _ in args), product(bottom for _, bottom in args)
    if kind == "Pow":
        return _power(node, *args)
    if kind in _ROUNDINGS:
        return fold_top(apply(_ROUNDINGS[kind], *args[0])), ONE
    if kind in RELATIONS and all(bottom.op is Op.CONST and bottom.value for _, bottom in args):
        return _compare(RELATIONS[kind], *args), ONE
    integers = [_whole(arg, node) for arg in args]
    return apply(Op.MOD, *integers) if kind == "Mod" else read_shared(node, integers), ONE


def _add(left: Fraction, right: Fraction) -> Fraction:
    (a, b), (c, d) = left, right
    return (a + c, b) if b is d else (product([a, d]) + product([c, b]), product([b, d]))


def _compare(op: Op, left: Fraction, right: Fraction) -> Expr:
    (a, b), (c, d) = left, right
    if a.is_condition:
        return apply(op, a, c)
    a, c = product([a, d]), product([c, b])
    return apply(op, a, c) if b.value * d.value > 0 else apply(op, c, a)


def _power(node: Any, base: Fraction, exponent: Fraction) -> Fraction:
    count = _whole(exponent, node)
    if count.op is Op.CONST and abs(count.value) <= LARGEST_EXPONENT:
        top, bottom = (product([part] * abs(count.value)) for part in base)
        return (top, bottom) if count.value >= 0 else (bottom, top)
    if base[0] is const(2) and base[1] is ONE:
        return ONE << count, ONE
    raise InputError(f"Cannot convert {node}: an exponent is a small constant, or the base is 2.")
