"""The integers that a floating-point quotient can round to.

Where rounding error can change the result, an element of an unknown array picks among the
possible ones. Leaving the result undefined there would be simpler, but an assumption holds only
where it is defined, so it would bound the operands behind the user's back.
"""

from dataclasses import dataclass
from enum import Enum

from idxverify.expr.fold import fold_top
from idxverify.expr.node import ONE, Expr, apply, load, select
from idxverify.expr.ops import Op

_NAMES = {Op.DIV: "floor", Op.CEILDIV: "ceil", Op.TRUNCDIV: "trunc"}


class Precision(Enum):
    """Its value is the number of bits in a significand."""

    SINGLE = 24
    DOUBLE = 53


@dataclass(frozen=True, eq=False)
class Quotient:
    """A float near `top / bottom`."""

    top: Expr
    bottom: Expr
    precision: Precision
    magnitude: Expr  # abs(top), or more if terms of top can cancel
    roundings: int  # the error is at most this many half ulps of magnitude / bottom
    origin: Expr  # an unknown element that only the same computation shares


def converted(integer: Expr, precision: Precision, by: str) -> Quotient:
    return Quotient(integer, ONE, precision, fold_top(abs(integer)), 1, load(by, integer))


def divided(top: Expr, bottom: Expr, precision: Precision, by: str) -> Quotient:
    # Two conversions and a division, which in float32 Triton takes only to within 2 ulps.
    roundings = 2 + (4 if precision is Precision.SINGLE else 1)
    return Quotient(top, bottom, precision, fold_top(abs(top)), roundings, load(by, top, bottom))


def rounded(op: Op, x: Quotient) -> Expr:
    """The floor, ceiling or truncation of the float, for the division that rounds that way."""
    exact = fold_top(apply(op, x.top, x.bottom))
    # Every rounding of a whole number is that number.
    name = x.origin.name if x.bottom is ONE else f"{_NAMES[op]}_{x.origin.name}"
    error = load(f"error_of_{name}", *x.origin.args)
    safe = 1 << (x.precision.value - x.roundings.bit_length())
    slack = fold_top(x.magnitude // safe // fold_top(abs(x.bottom))) + 1
    far = exact + apply(Op.MAX, -slack, apply(Op.MIN, error, slack))
    if x.precision is Precision.DOUBLE or _is_power_of_two(x.bottom):
        return fold_top(select(fold_top(x.magnitude < 1 << x.precision.value), exact, far))
    # Below `safe`, the error is under 1 / bottom: it shows only where the quotient is whole.
    whole = apply(Op.AND, x.top % x.bottom == 0, x.magnitude != 0)
    near = select(apply(Op.AND, whole, error != 0), _just_missed(op, exact), exact)
    return fold_top(select(fold_top(x.magnitude < safe), near, far))


def _is_power_of_two(x: Expr) -> bool:
    return x.op is Op.CONST and x.value.bit_count() == 1


def _just_missed(op: Op, whole: Expr) -> Expr:
    if op is Op.TRUNCDIV:
        return whole - apply(Op.MAX, -1, apply(Op.MIN, whole, 1))
    return whole - 1 if op is Op.DIV else whole + 1


def compared(op: Op, x: Quotient, integer: Expr) -> Expr:
    """A comparison of the float with an integer that floats hold exactly."""
    if op in (Op.LT, Op.GE):
        return apply(op, rounded(Op.DIV, x), integer)
    if op in (Op.GT, Op.LE):
        return apply(op, rounded(Op.CEILDIV, x), integer)
    equal = apply(Op.AND, compared(Op.GE, x, integer), compared(Op.LE, x, integer))
    return equal if op is Op.EQ else ~equal
