"""Operators and casts, with Triton's types. Constants stay exact until they meet a tensor."""

from dataclasses import replace
from functools import reduce
from typing import Any

from idxverify.expr import (
    ONE,
    ZERO,
    Expr,
    Op,
    apply,
    conjunction,
    const,
    fold_top,
    lift,
    negate,
    select,
)
from idxverify.expr.ops import BITWISE, COMPARISONS, SHIFTS
from idxverify.formats.triton.builder import Builder
from idxverify.formats.triton.types import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    LITERAL_TYPES,
    Type,
    promoted,
)
from idxverify.formats.triton.values import (
    Floats,
    Integer,
    NotModelledError,
    Pointer,
    Shape,
    Tensor,
    are_alike,
    integers_in,
    joined,
    map_integers,
)

_MAY_WRAP = (Op.ADD, Op.SUB, Op.MUL)
_TRUNCATING = {Op.DIV: Op.TRUNCDIV, Op.MOD: Op.TRUNCMOD}


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Expr)


def as_tensor(builder: Builder, value: Any, types: tuple[Type, ...] = LITERAL_TYPES) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, float):
        return Floats(FLOAT32, ())
    if not is_number(value):
        raise NotModelledError(f"{value!r} stands where a tensor should")
    if (expr := lift(value)).is_condition:
        return Integer(BOOL, (), expr)
    for type in types:
        if builder.decide(expr >= type.machine.low) and builder.decide(expr <= type.machine.high):
            return Integer(type, (), expr)
    raise NotModelledError(f"{expr} does not fit 64 bits")


def as_integer(builder: Builder, value: Any) -> Integer:
    if not isinstance(tensor := as_tensor(builder, value), Integer):
        raise NotModelledError("a float or a pointer stands where an integer should")
    return tensor


def common_shape(builder: Builder, *shapes: Shape) -> Shape:
    def of_two(a: Expr, b: Expr) -> Expr:
        if a is ONE or b is ONE or a is b or builder.scope.holds(a == b):
            return b if a is ONE else a
        raise NotModelledError(f"blocks of {a} and of {b} lanes meet")

    rank = max(map(len, shapes), default=0)
    padded = ((ONE,) * (rank - len(shape)) + shape for shape in shapes)
    return tuple(reduce(of_two, extents) for extents in zip(*padded, strict=True))


def cast(builder: Builder, value: Any, type: Type) -> Integer | Floats:
    tensor = as_tensor(builder, value)
    if isinstance(tensor, Pointer):
        raise NotModelledError("a pointer is cast to a number")
    if type.is_float:
        return Floats(type, tensor.shape, isinstance(tensor, Integer) or tensor.is_counted)
    if isinstance(tensor, Floats):
        if type == BOOL:
            return builder.test_of_floats(tensor.shape)
        return builder.guess(type, tensor.shape, "an integer that is made from a float")
    return _cast_integer(builder, tensor, type)


def _cast_integer(builder: Builder, value: Integer, type: Type) -> Integer:
    if value.type == type:
        return value
    if type == BOOL:
        return replace(value.exact, type=type, expr=fold_top(value.expr != 0))
    if value.type == BOOL:
        return replace(value, type=type, expr=fold_top(select(value.expr, 1, 0)))
    value = value.exact if type.bits > value.type.bits else value
    return _computed(builder, replace(value, type=type), type.machine.includes(value.type.machine))


def _computed(builder: Builder, result: Integer, fits: bool = False) -> Integer:
    machine, expr = result.type.machine, result.expr
    if expr.op is Op.CONST and machine.low <= expr.value <= machine.high:
        return replace(result, steps=())
    if fits:
        return result
    return replace(result, steps=(*dict.fromkeys(result.steps), builder.step(expr, result.type)))


def _in_one_type(builder: Builder, a: Any, b: Any) -> tuple[Any, Any]:
    """A constant takes the type of the tensor beside it, if that is of its kind or a wider one."""

    def beside(value: Any, other: Any) -> Tensor:
        is_integer = is_number(value) and not isinstance(value, float)
        if is_number(value) and isinstance(other, Floats):
            return Floats(other.type, (), isinstance(value, Expr))
        if is_integer and isinstance(other, Integer) and other.type != BOOL:
            return _computed(builder, Integer(other.type, (), _as_number(lift(value))))
        return as_tensor(builder, value)

    x, y = beside(a, b), beside(b, a)
    if isinstance(x, Pointer) or isinstance(y, Pointer):
        raise NotModelledError("pointers are compared or multiplied")
    type = promoted(x.type, y.type)
    for wide, other in (
        ((x, y), (y, x)) if isinstance(x, Integer) and isinstance(y, Integer) else ()
    ):
        if isinstance(wide, Integer) and other.type not in (BOOL, INT32, INT64):
            builder.tell_from_constants(wide)
    return cast(builder, x, type), cast(builder, y, type)


def _as_number(expr: Expr) -> Expr:
    return fold_top(select(expr, 1, 0)) if expr.is_condition else expr


def binary(builder: Builder, op: Op, a: Any, b: Any) -> Tensor:
    if op in (Op.ADD, Op.SUB) and isinstance(a, Pointer):
        return _advanced(builder, a, op, b)
    if op is Op.ADD and isinstance(b, Pointer):
        return _advanced(builder, b, op, a)
    # These make tensors of their constants first, though the last two only in some versions.
    if op in COMPARISONS or (op in (Op.MIN, Op.MAX) and not (_holds(a, b) or _holds(b, a))):
        a, b = as_tensor(builder, a), as_tensor(builder, b)
    a, b = _in_one_type(builder, a, b)
    shape = common_shape(builder, a.shape, b.shape)
    if isinstance(a, Floats):
        return _of_floats(builder, op, a, b, shape)
    if a.type == BOOL:
        return replace(_of_bools(builder, op, a, b), shape=shape)
    if op is Op.SHL and b.expr.op is Op.CONST and 0 <= b.expr.value < a.type.bits:
        op, b = Op.MUL, replace(b, expr=const(1 << b.expr.value))
    if op in _MAY_WRAP:
        expr, needs = fold_top(apply(op, a.expr, b.expr)), joined(a.needs, b.needs)
        builder.refuse_huge(expr)
        return _computed(builder, Integer(a.type, shape, expr, needs, (*a.steps, *b.steps)))
    return replace(_of_whole_values(builder, op, a.exact, b.exact), shape=shape)


def _holds(tensor: Any, constant: Any) -> bool:
    if not isinstance(tensor, Integer) or not is_number(constant) or isinstance(constant, float):
        return False
    machine = tensor.type.machine
    return (
        machine.low <= constant <= machine.high if isinstance(constant, int) else machine.bits < 32
    )


def _of_floats(builder: Builder, op: Op, a: Floats, b: Floats, shape: Shape) -> Tensor:
    is_counted = a.is_counted or b.is_counted
    if op not in COMPARISONS:
        is_widened = op is Op.MOD or (op in (Op.MIN, Op.MAX) and a.type.name == "bfloat16")
        return Floats(promoted(a.type, FLOAT32) if is_widened else a.type, shape, is_counted)
    if is_counted:
        return builder.guess(BOOL, shape, "a test of floats that come from integers")
    return builder.test_of_floats(shape)


def _of_whole_values(builder: Builder, op: Op, a: Integer, b: Integer) -> Integer:
    if op in SHIFTS and not builder.scope.holds(conjunction([b.expr >= 0, b.expr < a.type.bits])):
        shape = common_shape(builder, a.shape, b.shape)
        return builder.guess(a.type, shape, "a shift by a count that may be out of range")
    is_natural = op in _TRUNCATING and all(builder.scope.holds(x.expr >= 0) for x in (a, b))
    if op in _TRUNCATING and not is_natural:
        builder.tell_from_constants(a, b)
    expr = fold_top(apply(op if is_natural else _TRUNCATING.get(op, op), a.expr, b.expr))
    result = Integer(BOOL if op in COMPARISONS else a.type, (), expr, joined(a.needs, b.needs))
    may_wrap = op is Op.SHL or (op is Op.DIV and not builder.scope.holds(b.expr >= 0))
    return _computed(builder, result) if may_wrap else result


def _of_bools(builder: Builder, op: Op, a: Integer, b: Integer) -> Integer:
    """Where one side settles it, the other may have wrapped. So the plainer side goes first."""
    a, b = (b, a) if len(b.needs) < len(a.needs) and op in BITWISE else (a, b)
    if op in (Op.BITAND, Op.MUL):
        return Integer(
            BOOL, (), fold_top(apply(Op.AND, a.expr, b.expr)), joined(a.needs, b.needs, a.expr)
        )
    if op is Op.BITOR:
        needs = joined(a.needs, b.needs, negate(a.expr))
        return Integer(BOOL, (), fold_top(apply(Op.OR, a.expr, b.expr)), needs)
    # In one bit, a sum and a difference are both exclusive or.
    op = Op.NE if op in (Op.XOR, Op.ADD, Op.SUB) else op
    x, y = (_cast_integer(builder, side, INT32) for side in (a, b))
    return _cast_integer(builder, _of_whole_values(builder, op, x, y), BOOL)


def _advanced(builder: Builder, pointer: Pointer, op: Op, amount: Any) -> Pointer:
    if op is Op.ADD and is_number(amount) and not isinstance(amount, float):
        step = Integer(INT64, (), _as_number(lift(amount)))
    elif (step := as_integer(builder, amount)).type == BOOL:
        raise NotModelledError("a bool is added to a pointer")
    if op is Op.SUB:  # which Triton negates in its own type
        step = as_integer(builder, binary(builder, op, Integer(step.type, (), ZERO), step))
    step, offset = _cast_integer(builder, step, INT64), pointer.offset
    shape = common_shape(builder, offset.shape, step.shape)
    total = Integer(
        INT64, shape, fold_top(offset.expr + step.expr), joined(offset.needs, step.needs)
    )
    return replace(pointer, offset=total)


def inverted(builder: Builder, value: Any) -> Integer:
    integer = as_integer(builder, value)
    if integer.type == BOOL:
        return replace(integer, expr=fold_top(negate(integer.expr)))
    return _computed(builder, replace(integer, expr=fold_top(-1 - integer.expr)))


def where(builder: Builder, condition: Any, a: Any, b: Any) -> Tensor:
    test = as_integer(builder, cast(builder, condition, BOOL))
    if not (isinstance(a, Pointer) and isinstance(b, Pointer)):
        a, b = _in_one_type(builder, a, b)
    if isinstance(a, Floats):
        return Floats(a.type, common_shape(builder, test.shape, a.shape, b.shape))
    chosen: Tensor = either(builder, test, a, b)
    return chosen


def either(builder: Builder, test: Integer, a: Any, b: Any) -> Any:
    """Of two values of one type, as the arms of a branch leave them."""
    if a is b and not test.shape:
        return a
    if not are_alike(a, b):
        raise NotModelledError("a choice between pointers into two tensors, or between two types")
    others = iter(integers_in(b))

    def chosen(x: Integer) -> Integer:
        y = next(others)
        needs = joined(joined(test.needs, x.needs, test.expr), y.needs, negate(test.expr))
        expr = x.expr if x.expr is y.expr else fold_top(select(test.expr, x.expr, y.expr))
        shape = common_shape(builder, test.shape, x.shape, y.shape)
        return Integer(x.type, shape, expr, needs, (*x.steps, *y.steps))

    return map_integers(a, chosen)
