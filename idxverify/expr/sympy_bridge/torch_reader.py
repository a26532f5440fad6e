"""What an expression means once PyTorch compiles it: every fraction is floating point."""

import math
from functools import reduce
from typing import Any

from idxverify.errors import InputError
from idxverify.expr.fold import fold_top, product
from idxverify.expr.node import ONE, Expr, apply, const, load
from idxverify.expr.ops import MIRRORED, Op
from idxverify.expr.sympy_bridge import floats
from idxverify.expr.sympy_bridge.floats import Precision, Quotient
from idxverify.expr.sympy_bridge.shared import RELATIONS, kind_of, operands_of
from idxverify.expr.sympy_bridge.torch_integers import read_integers
from idxverify.expr.walk import operands

Value = Expr | Quotient

_ROUNDINGS = {
    "floor": Op.DIV,
    "FloorToInt": Op.DIV,
    "ceiling": Op.CEILDIV,
    "CeilToInt": Op.CEILDIV,
    "TruncToInt": Op.TRUNCDIV,
}


def read_as_compiled(nodes: list[Any]) -> Expr:
    """The last of the nodes, which each come after their operands."""
    read: dict[Any, Value] = {}
    for node in nodes:
        read[node] = _read(node, read)
    value = read[nodes[-1]]
    if isinstance(value, Expr):
        return value
    if value.bottom is ONE:
        return floats.rounded(Op.DIV, value)
    raise InputError(f"{nodes[-1]} is a fraction, not an integer. Put floor() round it.")


def _read(node: Any, read: dict[Any, Value]) -> Value:
    kind, args = kind_of(node), [read[arg] for arg in operands_of(node)]
    if node.is_Integer:
        return const(int(node))
    if node.is_Float and float(node).is_integer():
        return floats.converted(const(int(float(node))), Precision.DOUBLE, "ToFloat")
    if kind == "Identity":
        return args[0]
    if kind in _ROUNDINGS:
        return floats.rounded(_ROUNDINGS[kind], _as_float(args[0], Precision.DOUBLE, kind))
    if kind in RELATIONS:
        return _compare(node, RELATIONS[kind], *args)
    if kind == "FloatTrueDiv":
        return _divide_floats(node, *args)
    if (node.is_Rational or kind in ("Add", "Mul")) and _has_fractions(node):
        return _sum_of_fractions(node, read)
    integers = [_integer(arg, node) for arg in args]
    match kind:
        case "Add":
            return reduce(lambda a, b: a + b, integers)
        case "Mul":
            return product(integers)
        case "ToFloat":
            return floats.converted(integers[0], Precision.DOUBLE, kind)
        case "IntTrueDiv":
            # Triton divides integers in float32, whatever their width.
            return floats.divided(integers[0], integers[1], Precision.SINGLE, kind)
    return read_integers(node, integers)


def _not_modelled(node: Any) -> InputError:
    return InputError(
        f"Cannot convert {node}: this {kind_of(node)} works in floating point, and only one "
        "division of integers, rounded or compared at once, is modelled. Write it with FloorDiv."
    )


def _integer(value: Value, node: Any) -> Expr:
    if isinstance(value, Quotient):
        raise _not_modelled(node)
    return value


def _as_float(value: Value, precision: Precision, by: str) -> Quotient:
    return value if isinstance(value, Quotient) else floats.converted(value, precision, by)


def _divide_floats(node: Any, top: Value, bottom: Value) -> Quotient:
    if isinstance(top, Expr) and isinstance(bottom, Expr):
        raise InputError(
            f"Cannot convert {node}: C++ truncates a FloatTrueDiv of two integers, and Python "
            "does not. Put ToFloat() round them, or use FloorDiv."
        )
    a, b = (_as_float(part, Precision.DOUBLE, "ToFloat") for part in (top, bottom))
    if a.origin.name != "ToFloat" or b.origin.name != "ToFloat":
        raise _not_modelled(node)
    return floats.divided(a.top, b.top, Precision.DOUBLE, "FloatTrueDiv")


def _compare(node: Any, op: Op, left: Value, right: Value) -> Expr:
    if isinstance(left, Expr):
        if isinstance(right, Expr):
            return apply(op, left, right)
        return _compare(node, MIRRORED.get(op, op), right, left)
    # C++ and Triton convert an integer to the type of the float beside it. Python does not.
    other = _as_float(right, left.precision, f"{left.precision.name.lower()}_comparison")
    if other.bottom is ONE:
        return floats.compared(op, left, floats.rounded(Op.DIV, other))
    if left.bottom is ONE:
        return _compare(node, MIRRORED.get(op, op), right, left)
    raise _not_modelled(node)


def _terms(node: Any) -> list[tuple[Any, tuple[Any, ...]]]:
    """Each term's rational coefficient and its other factors."""
    return [term.as_coeff_mul() for term in (node.args if node.is_Add else [node])]


def _has_fractions(node: Any) -> bool:
    return any(not coefficient.is_Integer for coefficient, _ in _terms(node))


def _sum_of_fractions(node: Any, read: dict[Any, Value]) -> Quotient:
    """sympy's x/3 prints as (1/3)*x, which in Triton is float32."""
    terms = _terms(node)
    bottom = math.lcm(*(int(coefficient.q) for coefficient, _ in terms))
    if not all(factor in read for _, factors in terms for factor in factors):
        raise _not_modelled(node)
    written = [
        [const(int(coefficient * bottom)), *(_integer(read[factor], node) for factor in factors)]
        for coefficient, factors in terms
    ]
    tops = [product(parts) for parts in written]
    return Quotient(
        top=reduce(lambda a, b: a + b, tops),
        bottom=const(bottom),
        precision=Precision.SINGLE,
        magnitude=reduce(lambda a, b: a + b, (fold_top(abs(top)) for top in tops)),
        # Each factor is converted, and then multiplied or added.
        roundings=2 * sum(len(operands(part, Op.MUL)) for parts in written for part in parts),
        origin=load(
            "fraction_" + "_".join(str(len(parts)) for parts in written),
            bottom,
            *(part for parts in written for part in parts),
        ),
    )
