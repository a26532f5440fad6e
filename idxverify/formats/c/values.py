"""What C's operators compute, on values that carry their types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from idxverify.errors import InputError
from idxverify.expr import (
    TRUE,
    Expr,
    Op,
    apply,
    conjunction,
    defined,
    disjunction,
    fold_top,
    negate,
    select,
)
from idxverify.expr.machine import INT32, INT64, IntType, as_wrap
from idxverify.formats.c.builtins import BUILT_INS
from idxverify.formats.c.types import BOOL, CType, common_type, name_of

_RING = {Op.NEG, Op.ADD, Op.SUB, Op.MUL}
_CAN_OVERFLOW = {*_RING, Op.ABS, Op.GCD, Op.TRUNCDIV, Op.TRUNCMOD, Op.CEILDIV}


@dataclass(frozen=True, eq=False)
class Value:
    """An integer or a condition: one expression where its type is narrow, and one where wide."""

    type: CType
    narrow: Expr
    wide: Expr

    @staticmethod
    def of(expr: Expr, type: CType | IntType = INT32) -> "Value":
        return Value(type if isinstance(type, CType) else CType(type), expr, expr)

    @cached_property
    def expr(self) -> Expr:
        return _by_width(self.type, self.narrow, self.wide)

    @property
    def truth(self) -> Expr:
        return as_truth(self.expr)

    @property
    def integer(self) -> "Value":
        return Value.of(select(self.expr, 1, 0)) if self.expr.is_condition else self


@dataclass(frozen=True, eq=False)
class Outcome:
    """A value, and what must hold for the operation that gave it to go well."""

    value: Value
    exact: Expr  # before any wrap
    in_range: tuple[Expr, ...] = ()  # or else a signed type overflows
    wraps: bool = False  # whether that overflow is defined, as it is for <<
    allowed: Expr = TRUE  # or else it is undefined, for the reason in `fault`
    fault: str = "shifts by its type's width or more"


def as_truth(expr: Expr) -> Expr:
    return expr if expr.is_condition else expr != 0


def _by_width(type: CType, narrow: Expr, wide: Expr) -> Expr:
    return narrow if narrow is wide or not type.widths else select(type.is_wide, wide, narrow)


def _converted(expr: Expr, sources: Sequence[IntType], target: IntType) -> Expr:
    if expr.name in BUILT_INS and not expr.args:  # a launch keeps each below 2**31
        sources = [IntType(31, signed=False)]
    if all(map(target.includes, sources)):
        return expr
    return target.wrap(_low_bits(expr, target))


def _low_bits(expr: Expr, target: IntType) -> Expr:
    """Without a wrap that changes none of the bits that the target keeps."""
    wrap = as_wrap(expr)
    return wrap[0] if wrap and wrap[1].bits >= target.bits else expr


def _as_type(value: Value, target: IntType) -> Expr:
    sources = [value.type.narrow, INT64] if value.type.widths else [value.type.narrow]
    return _converted(value.expr, sources, target)


def cast(value: Value, type: CType) -> Value:
    if type.narrow == BOOL:
        return Value.of(value.truth)
    narrow = _as_type(value.integer, type.narrow)
    return Value(type.promoted(), narrow, _as_type(value.integer, INT64) if type.widths else narrow)


def _in_common_type(operands: Sequence[Value]) -> tuple[CType, list[Expr], list[Expr]]:
    """The usual conversions: the type, and the operands where it is narrow and where wide."""
    operands = [operand.integer for operand in operands]
    type = common_type(operand.type for operand in operands)
    if not type.widths:
        converted = [_as_type(operand, type.narrow) for operand in operands]
        return type, converted, converted
    narrow = [_converted(each.narrow, [each.type.narrow], type.narrow) for each in operands]
    return type, narrow, [operand.expr for operand in operands]


def _combined(build: Callable[..., Expr], operands: Sequence[Value]) -> Value:
    type, narrow, wide = _in_common_type(operands)
    return Value(type, build(*narrow), build(*wide))


def compare(op: Op, left: Value, right: Value) -> Value:
    if op in (Op.EQ, Op.NE) and left.expr.is_condition and right.expr.is_condition:
        return Value.of(apply(op, left.expr, right.expr))
    return Value.of(_combined(lambda a, b: apply(op, a, b), (left, right)).expr)


def choose(test: Value, then: Value, otherwise: Value) -> Value:
    if then.expr.is_condition and otherwise.expr.is_condition:
        return Value.of(select(test.truth, then.expr, otherwise.expr))
    return _combined(lambda a, b: select(test.truth, a, b), (then, otherwise))


def eager_choice(test: Value, then: Value, otherwise: Value) -> Outcome:
    """A function's arguments are all evaluated."""
    value = choose(test, then, otherwise)
    both = conjunction([defined(then.expr), defined(otherwise.expr)])
    return Outcome(value, value.expr, allowed=both, fault="evaluates an argument that is undefined")


def arithmetic(op: Op, *operands: Value) -> Outcome:
    type, narrow, wide = _in_common_type(operands)
    exact = Value(type, _applied(op, narrow), _applied(op, wide))
    value = exact
    if op in _RING and not type.narrow.signed:
        unwrapped = [_low_bits(operand, type.narrow) for operand in narrow]
        wrapped = type.narrow.wrap(_folded(apply(op, *unwrapped)))
        value = Value(type, wrapped, exact.wide if type.widths else wrapped)
    if op not in _CAN_OVERFLOW:
        return Outcome(value, exact.expr)
    if op is Op.TRUNCMOD:  # a % b is undefined where a / b overflows
        quotient = Value(type, apply(Op.TRUNCDIV, *narrow), apply(Op.TRUNCDIV, *wide))
        return Outcome(value, exact.expr, _in_range(quotient))
    return Outcome(value, exact.expr, _in_range(exact))


def _applied(op: Op, operands: Sequence[Expr]) -> Expr:
    """A negative literal is a constant."""
    return _folded(apply(op, *operands)) if op is Op.NEG else apply(op, *operands)


def _folded(node: Expr) -> Expr:
    return fold_top(node) if all(arg.op is Op.CONST for arg in node.args) else node


def _in_range(exact: Value) -> tuple[Expr, ...]:
    type = exact.type
    if not type.widths:
        return (type.narrow.fits(exact.narrow),) if type.narrow.signed else ()
    if not type.narrow.signed:
        return (disjunction([negate(type.is_wide), INT64.fits(exact.wide)]),)
    return disjunction([type.is_wide, INT32.fits(exact.narrow)]), INT64.fits(exact.expr)


def complement(operand: Value) -> Value:
    value = operand.integer
    ones = -1 if value.type.narrow.signed else value.type.narrow.high
    narrow = ones - value.narrow
    return Value(value.type, narrow, -1 - value.wide if value.type.widths else narrow)


def shift(op: Op, left: Value, right: Value, *, exact_int64: bool) -> Outcome:
    """The type is the left operand's. A signed << wraps: C++20 says so, and nvcc always has."""
    value, count = left.integer, right.integer.expr
    type = value.type
    widest = INT64 if type.widths else type.narrow
    if count.op is Op.CONST and count.value >= widest.bits:
        remedy = " Make that wider first, as in 1LL << 40." if widest.bits < 64 else ""
        raise InputError(f"A shift of {name_of(widest)} by {count} is undefined.{remedy}")
    allowed = count < widest.bits
    if type.widths:
        allowed = conjunction([allowed, disjunction([type.is_wide, count < type.narrow.bits])])
    if count.op is Op.CONST and count.value < type.narrow.bits:
        allowed = TRUE
    exact = Value(
        type, _folded(apply(op, value.narrow, count)), _folded(apply(op, value.wide, count))
    )
    if op is Op.SHR:
        return Outcome(exact, exact.expr, allowed=allowed)
    wide = exact.wide if exact_int64 and widest == INT64 else widest.wrap(exact.wide)
    wrapped = Value(type, type.narrow.wrap(exact.narrow) if type.widths else wide, wide)
    return Outcome(wrapped, exact.expr, _in_range(exact), wraps=True, allowed=allowed)
