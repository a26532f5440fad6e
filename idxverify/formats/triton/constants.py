"""What Triton works out at compile time, as Python would, though a constant may be a size."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from idxverify import limits
from idxverify.expr import Expr, Op, apply, fold_top, lift, select
from idxverify.formats.triton.builder import Builder
from idxverify.formats.triton.types import FLOAT32, PointerType, Type
from idxverify.formats.triton.values import Floats, NotModelledError

OPERATORS: dict[type[ast.AST], tuple[Callable[[Any, Any], Any], Op | None]] = {
    ast.Add: (operator.add, Op.ADD),
    ast.Sub: (operator.sub, Op.SUB),
    ast.Mult: (operator.mul, Op.MUL),
    ast.FloorDiv: (operator.floordiv, Op.DIV),
    ast.Mod: (operator.mod, Op.MOD),
    ast.BitAnd: (operator.and_, Op.BITAND),
    ast.BitOr: (operator.or_, Op.BITOR),
    ast.BitXor: (operator.xor, Op.XOR),
    ast.LShift: (operator.lshift, Op.SHL),
    ast.RShift: (operator.rshift, Op.SHR),
    ast.Lt: (operator.lt, Op.LT),
    ast.LtE: (operator.le, Op.LE),
    ast.Gt: (operator.gt, Op.GT),
    ast.GtE: (operator.ge, Op.GE),
    ast.Eq: (operator.eq, Op.EQ),
    ast.NotEq: (operator.ne, Op.NE),
    ast.Div: (operator.truediv, None),
    ast.Pow: (operator.pow, None),
}
_MOST_UNROLLED = 64
_CONNECTIVES = {Op.BITAND: Op.AND, Op.BITOR: Op.OR}


def plain(value: Any) -> Any:
    """A Python number, for an expression that is one."""
    if isinstance(value, Expr) and value.op in (Op.CONST, Op.TRUTH):
        return bool(value.value) if value.is_condition else value.value
    return value


def power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length() if count > 0 else 0


def next_power_of_2(builder: Builder, n: Any) -> int:
    """Each power that a size can lead to becomes a case."""
    if not isinstance(n, Expr):
        return power_of_two_from(operator.index(n))
    return next(x for x in (0, *(1 << k for k in range(64))) if builder.decide(n <= x))


def pinned(builder: Builder, count: Any) -> int:
    """For a loop that is unrolled. Each value of a size becomes a case."""
    if not isinstance(count, Expr):
        return operator.index(count)
    for value in range(_MOST_UNROLLED + 1):
        if builder.decide(count == value):
            return value
    raise NotModelledError(f"a static loop may have a bound past {_MOST_UNROLLED}")


def of_constants(kind: type[ast.AST], a: Any, b: Any) -> Any:
    in_python, op = OPERATORS[kind]
    if not isinstance(a, Expr) and not isinstance(b, Expr):
        _refuse_huge(kind, a, b)
        return in_python(a, b)
    if not all(isinstance(x, int | float | Expr) for x in (a, b)):
        return in_python(0, object()) if op in (Op.EQ, Op.NE) else _refuse(kind)
    if op is None or isinstance(a, float) or isinstance(b, float):
        is_arithmetic = kind in (ast.Add, ast.Sub, ast.Mult, ast.Div)
        is_float = is_arithmetic or (kind is ast.Pow and isinstance(b, float))
        return Floats(FLOAT32, (), is_counted=True) if is_float else _refuse(kind)
    x, y = lift(a), lift(b)
    if x.is_condition and y.is_condition and op in _CONNECTIVES:
        return plain(fold_top(apply(_CONNECTIVES[op], x, y)))
    x, y = (fold_top(select(each, 1, 0)) if each.is_condition else each for each in (x, y))
    return plain(fold_top(apply(op, x, y)))


def _refuse(kind: type[ast.AST]) -> None:
    raise NotModelledError(f"the operator {kind.__name__} has a size beside a float or an object")


def _refuse_huge(kind: type[ast.AST], a: Any, b: Any) -> None:
    """Since the text may be anyone's."""
    is_power = kind in (ast.Pow, ast.LShift) and isinstance(b, int) and abs(b) > limits.EXPONENT
    integers = [abs(x) for x in (a, b) if isinstance(x, int)]
    repeats = kind is ast.Mult and len(integers) == 1 and isinstance(a or b, str | tuple)
    is_long = any(x.bit_length() > limits.CONSTANT_BITS for x in integers)
    is_format = kind is ast.Mod and isinstance(a, str)
    if is_power or is_long or is_format or (repeats and integers[0] > limits.EXPONENT):
        raise NotModelledError("a constant is too large")


def is_true(builder: Builder, value: Any) -> bool:
    """A test of a size is settled for this case, and the other outcome becomes another."""
    if isinstance(value, Expr):
        return builder.decide(value if value.is_condition else value != 0)
    return bool(value)


def attribute_of_type(type: Type | PointerType, name: str) -> Any:
    """The answer itself, also for a method that asks about the type."""
    if isinstance(type, PointerType):
        known: dict[str, Any] = {"element_ty": type.element, "is_ptr": True}
    else:
        short = type.name.replace("bfloat", "bf").replace("float", "fp")
        known = {
            "primitive_bitwidth": type.bits,
            "int_bitwidth": type.bits,
            "itemsize": type.bits // 8,
            "element_ty": type,
            f"is_{short}": True,
            "is_floating": type.is_float,
            "is_standard_floating": type.is_float and type.bits > 8,
            "is_fp8": type.is_float and type.bits == 8,
            "is_int": not type.is_float,
            "is_int_signed": not type.is_float and type.machine.signed,
            "is_int_unsigned": not type.is_float and not type.machine.signed,
            "is_bool": type.bits == 1,
        }
    known["scalar"] = known["value"] = type
    is_a_test = name.startswith(("is_fp", "is_bf", "is_int", "is_uint", "is_ptr", "is_floating"))
    if name not in known and not is_a_test:
        raise NotModelledError(f"a type's {name} is read")
    return known.get(name, False)
