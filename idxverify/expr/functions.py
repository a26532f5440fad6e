"""The notation's functions and connectives, for expressions built in Python."""

from idxverify.errors import InputError
from idxverify.expr.node import Expr, apply, conjunction, disjunction
from idxverify.expr.ops import Op
from idxverify.expr.parse import Conditions, ExprLike, as_conditions, as_integer, symbol


def symbols(names: str) -> tuple[Expr, ...]:
    """Integer variables, from names separated by spaces or commas: `i, n = symbols("i n")`."""
    if not isinstance(names, str):
        raise InputError(f'The names are one string, such as "i n", not {names!r}.')
    return tuple(map(symbol, names.replace(",", " ").split()))


def all_of(*conditions: Conditions) -> Expr:
    """The condition that all of these hold. Like `and`, it is evaluated left to right."""
    return conjunction(part for group in conditions for part in as_conditions(group))


def any_of(*conditions: Conditions) -> Expr:
    """The condition that one of these holds. Like `or`, it is evaluated left to right."""
    return disjunction(part for group in conditions for part in as_conditions(group))


def ceildiv(a: ExprLike, b: ExprLike) -> Expr:
    """The quotient, rounded up."""
    return apply(Op.CEILDIV, as_integer(a), as_integer(b))


def truncdiv(a: ExprLike, b: ExprLike) -> Expr:
    """C's `/`: the quotient, rounded toward zero."""
    return apply(Op.TRUNCDIV, as_integer(a), as_integer(b))


def truncmod(a: ExprLike, b: ExprLike) -> Expr:
    """C's `%`: a remainder with the sign of the dividend."""
    return apply(Op.TRUNCMOD, as_integer(a), as_integer(b))


def gcd(a: ExprLike, b: ExprLike) -> Expr:
    """The greatest common divisor, which is never negative."""
    return apply(Op.GCD, as_integer(a), as_integer(b))
