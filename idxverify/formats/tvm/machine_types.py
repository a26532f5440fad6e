"""The type in which TVM computes an integer, and what must fit that type."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from idxverify.expr import FALSE, Expr, Op, apply, conjunction, const, fold_top
from idxverify.expr.machine import INT32, INT64, IntType
from idxverify.expr.ops import QUOTIENTS, REMAINDERS, SHIFTS
from idxverify.ir import Fits

CAN_OVERFLOW = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.NEG, Op.ABS, Op.SHL})
_INTEGER_TYPE = re.compile(r"(u?)int(8|16|32|64)")


@dataclass(frozen=True, eq=False)
class Integer:
    """An index or a condition, and all that must fit for TVM to compute that value."""

    expr: Expr
    type: IntType = INT32  # of no meaning for a condition
    fits: tuple[Fits, ...] = ()
    is_python: bool = False  # a number of Python's, whose arithmetic is exact
    narrows_constants: bool = False  # see `block_axis`

    @property
    def wraps(self) -> bool:
        return not self.expr.is_condition and is_wrapping(self.type)


def integer_type(name: str) -> IntType | None:
    found = _INTEGER_TYPE.fullmatch(name)
    return IntType(int(found[2]), signed=not found[1]) if found else None


def is_wrapping(kind: IntType) -> bool:
    return not kind.signed or kind.bits < 32


def literal(value: int) -> Integer:
    """TVM gives a number of Python's its type when it first meets it."""
    expr = const(value)
    kind = INT32 if _holds(INT32, expr) else INT64
    return Integer(expr, kind, is_python=True)


def common_type(*operands: Integer) -> IntType:
    """The widest. Between equals, unsigned."""
    narrows = any(operand.narrows_constants for operand in operands)
    kinds = [
        INT32 if narrows and _holds(INT32, operand.expr) else operand.type
        for operand in operands
        if not operand.expr.is_condition
    ]
    return max(kinds, key=lambda kind: (kind.bits, not kind.signed), default=INT32)


def must_fit(expr: Expr, kind: IntType) -> tuple[Fits, ...]:
    return () if _holds(kind, expr) else (Fits(expr, kind),)


def only_when(condition: Expr, fits: Iterable[Fits]) -> tuple[Fits, ...]:
    if condition is FALSE:
        return ()
    return tuple(replace(each, when=conjunction([condition, each.when])) for each in fits)


def fits_of(operands: Iterable[Integer]) -> tuple[Fits, ...]:
    return distinct(each for operand in operands for each in operand.fits)


def distinct(fits: Iterable[Fits]) -> tuple[Fits, ...]:
    return tuple({(each.expr, each.type, each.when): each for each in fits}.values())


def result(expr: Expr, operands: Sequence[Integer], op: Op | None = None) -> Integer:
    """What an operation gives. `op` says which it was, since `expr` may have been folded."""
    kind = common_type(*operands)
    own = () if op is None else _own_fits(op, expr, [x.expr for x in operands], kind)
    narrows = kind == INT32 and any(operand.narrows_constants for operand in operands)
    return Integer(expr, kind, (*fits_of(operands), *own), narrows_constants=narrows)


def computed(op: Op, *operands: Integer) -> Integer:
    return result(fold_top(apply(op, *(operand.expr for operand in operands))), operands, op)


def converted(operand: Integer, kind: IntType) -> Integer:
    """A conversion that is not meant to change the value."""
    own = () if kind.includes(operand.type) else must_fit(operand.expr, kind)
    return Integer(operand.expr, kind, (*operand.fits, *own))


def block_axis(binding: Integer, declared: IntType) -> Integer:
    """TVM puts the binding in the axis's place with no cast.

    If their types differ, its simplifier then computes in either, so the narrower is taken. It
    also narrows the int64 constants that stand beside an int32 binding.
    """
    if binding.type.bits >= declared.bits:
        return converted(binding, binding.type if binding.wraps else declared)
    return replace(binding, is_python=False, narrows_constants=binding.expr.op is not Op.CONST)


def _own_fits(op: Op, expr: Expr, operands: Sequence[Expr], kind: IntType) -> tuple[Fits, ...]:
    own: list[Fits] = []
    if op in SHIFTS:
        # A count of the type's width or more is undefined.
        own += must_fit(operands[1], IntType((kind.bits - 1).bit_length(), signed=False))
    if op in CAN_OVERFLOW and all(expr is not operand for operand in operands):
        own += must_fit(expr, kind)
    if (op in QUOTIENTS or op in REMAINDERS) and kind.signed:
        # The least integer by -1. A machine that divides for a remainder fails on that too.
        dividend, divisor = operands
        if _may_be(dividend, kind.low) and _may_be(divisor, -1):
            quotient = Op.DIV if op in (Op.DIV, Op.MOD) else Op.TRUNCDIV
            own += must_fit(fold_top(apply(quotient, dividend, divisor)), kind)
    return tuple(own)


def _may_be(expr: Expr, value: int) -> bool:
    return expr.op is not Op.CONST or expr.value == value


def _holds(kind: IntType, expr: Expr) -> bool:
    return expr.op is Op.CONST and kind.low <= expr.value <= kind.high
