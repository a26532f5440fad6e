"""The operators, and what each one means on plain integers."""

import math
import operator
from collections.abc import Callable
from enum import Enum
from typing import Any

from idxverify import limits
from idxverify.errors import InputError


class Op(Enum):
    """An operator. Its value is its spelling in the notation."""

    CONST = "constant"
    TRUTH = "truth value"
    VAR = "variable"
    LOAD = "[]"
    NEG = "unary -"
    ADD = "+"
    SUB = "-"
    MUL = "*"
    DIV = "//"
    MOD = "%"
    CEILDIV = "ceildiv"
    TRUNCDIV = "truncdiv"
    TRUNCMOD = "truncmod"
    # In kernels only: // and %, with a promise that the dividend is >= 0 and the divisor > 0.
    UDIV = "udiv"
    UMOD = "umod"
    MIN = "min"
    MAX = "max"
    ABS = "abs"
    GCD = "gcd"
    BITAND = "&"
    BITOR = "|"
    XOR = "^"
    SHL = "<<"
    SHR = ">>"
    LT = "<"
    LE = "<="
    GT = ">"
    GE = ">="
    EQ = "=="
    NE = "!="
    NOT = "not"
    AND = "and"
    OR = "or"
    SELECT = "if"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every pass looks operators up


QUOTIENTS = frozenset({Op.DIV, Op.CEILDIV, Op.TRUNCDIV, Op.UDIV})
REMAINDERS = frozenset({Op.MOD, Op.TRUNCMOD, Op.UMOD})
DIVISIONS = QUOTIENTS | REMAINDERS
SHIFTS = frozenset({Op.SHL, Op.SHR})
BITWISE = frozenset({Op.BITAND, Op.BITOR, Op.XOR})
CONNECTIVES = frozenset({Op.NOT, Op.AND, Op.OR})
OPPOSITE = {Op.LT: Op.GE, Op.LE: Op.GT, Op.GT: Op.LE, Op.GE: Op.LT, Op.EQ: Op.NE, Op.NE: Op.EQ}
COMPARISONS = frozenset(OPPOSITE)
MIRRORED = {Op.LT: Op.GT, Op.LE: Op.GE, Op.GT: Op.LT, Op.GE: Op.LE}  # with the sides swapped


class TooLargeError(InputError):
    """A shift or a product would make a number too large to compute with."""


def truncated_quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _shift_left(a: int, count: int) -> int:
    if count > limits.SHIFT:
        raise TooLargeError(f"A shift by {count} is past the limit of {limits.SHIFT}.")
    return _multiply(a, 1 << count)


def _multiply(a: int, b: int) -> int:
    product = a * b
    if type(product) is int and product.bit_length() > limits.EVALUATED_BITS:
        raise TooLargeError(f"A product is past the limit of {limits.EVALUATED_BITS} bits.")
    return product


# An undefined value is None. A strict operator raises TypeError on it; the last four pass it on
# only where Python would have evaluated that operand.
MEANING: dict[Op, Callable[..., Any]] = {
    Op.NEG: operator.neg,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: _multiply,
    Op.DIV: operator.floordiv,
    Op.MOD: operator.mod,
    Op.CEILDIV: lambda a, b: -(-a // b),
    Op.TRUNCDIV: truncated_quotient,
    Op.TRUNCMOD: lambda a, b: a - b * truncated_quotient(a, b),
    Op.UDIV: operator.floordiv,
    Op.UMOD: operator.mod,
    Op.MIN: min,
    Op.MAX: max,
    Op.ABS: abs,
    Op.GCD: math.gcd,
    Op.BITAND: operator.and_,
    Op.BITOR: operator.or_,
    Op.XOR: operator.xor,
    Op.SHL: _shift_left,
    Op.SHR: operator.rshift,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.GT: operator.gt,
    Op.GE: operator.ge,
    Op.EQ: lambda a, b: a - b == 0,
    Op.NE: lambda a, b: a - b != 0,
    Op.NOT: lambda a: None if a is None else not a,
    Op.AND: lambda a, b: a and b,
    Op.OR: lambda a, b: None if a is None else a or b,
    Op.SELECT: lambda c, a, b: None if c is None else a if c else b,
}
