"""TVMScript's indices and conditions, as Expr with the types that TVM gives them."""

import ast
import re
from collections.abc import Sequence
from dataclasses import replace

from idxverify.errors import InputError
from idxverify.expr import (
    TRUE,
    Expr,
    Op,
    apply,
    conjunction,
    defined,
    evaluates,
    fold_top,
    load,
    negate,
    select,
    topological,
)
from idxverify.expr.machine import INT32
from idxverify.expr.parse import PlacedError, SyntaxReader
from idxverify.expr.walk import reads_memory
from idxverify.formats.tvm.machine_types import (
    CAN_OVERFLOW,
    Integer,
    common_type,
    computed,
    converted,
    integer_type,
    is_wrapping,
    literal,
    only_when,
    result,
)
from idxverify.formats.tvm.names import Names
from idxverify.formats.tvm.syntax import as_cast, intrinsic, refuse, shape_owner
from idxverify.ir import Load, Value
from idxverify.ir.program import CAST_FITS

_CALLED_OPERATORS = {
    name: op
    for op, names in {
        Op.ADD: "Add",
        Op.SUB: "Sub",
        Op.MUL: "Mul",
        Op.DIV: "floordiv FloorDiv indexdiv",
        Op.MOD: "floormod FloorMod indexmod",
        Op.TRUNCDIV: "truncdiv Div div",
        Op.TRUNCMOD: "truncmod Mod",
        Op.MIN: "min Min",
        Op.MAX: "max Max",
        Op.BITAND: "bitwise_and",
        Op.BITOR: "bitwise_or",
        Op.XOR: "bitwise_xor",
        Op.SHL: "shift_left",
        Op.SHR: "shift_right",
        Op.AND: "And",
        Op.OR: "Or",
        **{op: op.name for op in (Op.LT, Op.LE, Op.GT, Op.GE, Op.EQ, Op.NE)},
    }.items()
    for name in names.split()
}
# Those that can fail in a machine type.
_WRITTEN_OPERATORS: dict[type[ast.AST], Op] = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUB,
    ast.Mult: Op.MUL,
    ast.Pow: Op.MUL,
    ast.USub: Op.NEG,
    ast.FloorDiv: Op.DIV,
    ast.Mod: Op.MOD,
    ast.LShift: Op.SHL,
    ast.RShift: Op.SHR,
}
MATH = re.compile(
    r"f?abs|exp(2|10|m1)?|log(2|10|1p)?|r?sqrt|pow(er)?|erf|sigmoid|a?(sin|cos|tan)h?|atan2|floor"
    r"|ceil(div)?|round|nearbyint|trunc|fmod|hypot|copysign|is(nan|inf|finite)|popcount|clz"
    rf"|bitwise_not|Not|likely|reinterpret|{'|'.join(_CALLED_OPERATORS)}"
)
LIMITS = ("min_value", "max_value", "infinity")


class DataError(PlacedError):
    """The expression is on data that is not an integer, so it cannot be an Expr."""


def can_fail(expr: Expr) -> bool:
    """Other than by overflow."""
    return reads_memory(expr) or defined(expr) is not TRUE


def after_evaluating(operands: Sequence[Expr], test: Expr) -> Expr:
    """TVM's and, or and Select evaluate every operand, so one cannot guard another."""
    return conjunction([evaluates(*filter(can_fail, operands)), test])


def operands_of(node: ast.expr) -> Sequence[ast.expr]:
    if isinstance(node, ast.Slice):
        refuse(node, "is a slice or a vector, which is not supported")
    return (cast[1],) if (cast := as_cast(node)) else SyntaxReader().operands(node)


def rounded_up(dividend: Integer, divisor: Integer) -> Integer:
    """As TVM builds ceildiv: `(a + b - 1) // b`, in which it folds a constant `b - 1`."""
    if divisor.expr.op is Op.CONST:
        total = computed(Op.ADD, dividend, computed(Op.SUB, divisor, literal(1)))
    else:
        total = computed(Op.SUB, computed(Op.ADD, dividend, divisor), literal(1))
    return computed(Op.DIV, total, divisor)


class IntegerReader:
    def __init__(self, names: Names) -> None:
        self._names = names

    def read(self, root: ast.expr) -> Integer:
        read: dict[ast.expr, Integer] = {}
        for node in topological([root], operands_of):
            try:
                read[node] = self._build(node, [read[arg] for arg in operands_of(node)])
            except PlacedError:
                raise
            except InputError as error:
                raise PlacedError(str(error), node) from None
        return read[root]

    def _build(self, node: ast.expr, args: list[Integer]) -> Integer:
        if cast := as_cast(node):
            return self._cast(cast[0], args[0], node)
        match node:
            case ast.Constant(value=float() | str()):
                raise DataError(f"{node.value!r} is not an integer.", node)
            case ast.Name():
                return self._scalar(node)
            case ast.Attribute():
                refuse(node)
            case ast.Subscript(array) if owner := shape_owner(array):
                return _extent(self._names.view(owner).shape, args, node)
            case ast.Subscript():
                return self._element(node, args)
        _refuse_wrapping(node, args)
        if isinstance(node, ast.Call) and all(each.arg == "dtype" for each in node.keywords):
            return _call(node, args)
        if isinstance(node, ast.IfExp):
            return _lazy_choice(*args)
        return _operator(node, args)

    def _scalar(self, node: ast.Name) -> Integer:
        if node.id not in self._names.bound:
            refuse(node, "is not defined")
        found = self._names.bound[node.id]
        if isinstance(found, Integer):
            return found
        if isinstance(found, Value):
            raise DataError(f"{node.id} is data, where an integer is needed.", node)
        return refuse(node, "is not a number")

    def _element(self, node: ast.Subscript, coordinates: list[Integer]) -> Integer:
        view = self._names.view(node.value)
        buffer = view.buffer
        if buffer.dtype.kind not in "iub":
            holds = buffer.dtype.names[0] if buffer.dtype.names else buffer.dtype
            raise DataError(f"{buffer.name} holds {holds}, not integers.", node)
        if ast.unparse(node.value) in self._names.written:
            why = f"{ast.unparse(node)} is not supported as an index: the function writes it."
            raise DataError(why, node)
        self._names.index_reads.setdefault(buffer, node)
        index, fits = view.access(coordinates)
        element, kind = load(buffer.name, *index), integer_type(buffer.dtype.name)
        if kind is None:
            element = element != 0
        elif is_wrapping(kind):
            element = kind.wrap(element)
        self._names.elements[element] = Load(buffer, index)
        return Integer(element, kind or INT32, fits)

    def _cast(self, to: ast.expr, operand: Integer, node: ast.expr) -> Integer:
        name = str(to.value) if isinstance(to, ast.Constant) else self._names.dtype(to).name
        value = operand.expr
        if name == "bool":
            return result(value if value.is_condition else fold_top(value != 0), [operand])
        if (kind := integer_type(name)) is None:
            shown = name if isinstance(to, ast.Constant) else ast.unparse(to)
            raise DataError(f"{shown} is not an integer type.", node)
        if value.is_condition:
            return Integer(select(value, 1, 0), kind, operand.fits)
        if is_wrapping(kind) or value.op is Op.CONST:
            return Integer(kind.wrap(value), kind, operand.fits)
        if kind == INT32:
            self._names.requires[CAST_FITS] = None
        return converted(operand, kind)


def _extent(shape: Sequence[Integer], index: list[Integer], node: ast.expr) -> Integer:
    axis = index[0].expr
    if len(index) > 1 or axis.op is not Op.CONST or not -len(shape) <= axis.value < len(shape):
        refuse(node, f"is not one of its {len(shape)} extents")
    return replace(shape[axis.value], is_python=False)


def _operator(node: ast.expr, args: list[Integer]) -> Integer:
    exprs = [arg.expr for arg in args]
    built = fold_top(SyntaxReader().build(node, exprs))
    if built.op is Op.CONST and all(arg.is_python for arg in args):
        return literal(built.value)
    if isinstance(node, ast.BoolOp | ast.Compare):
        built = after_evaluating(exprs[1 if isinstance(node, ast.BoolOp) else 2 :], built)
    return result(built, args, _op_of(node))


def _call(node: ast.Call, args: list[Integer]) -> Integer:
    name, exprs = intrinsic(node), [arg.expr for arg in args]
    if name in _CALLED_OPERATORS and len(args) == 2:
        built = computed(_CALLED_OPERATORS[name], *args)
        if name in ("And", "Or"):
            return replace(built, expr=after_evaluating(exprs[1:], built.expr))
        return built
    match name, exprs:
        case "ceildiv", [a, b]:
            return replace(rounded_up(*args), expr=(a + b - 1) // b)
        case "if_then_else", [_, _, _]:
            return _lazy_choice(*args)
        case "Select", [test, then, otherwise]:
            return result(select(after_evaluating([then, otherwise], test), then, otherwise), args)
        case "likely", [_]:
            return args[0]
        case "Not", [test]:
            return result(apply(Op.NOT, test), args)
        case "abs", [_]:
            return computed(Op.ABS, *args)
        case "bitwise_not", [a]:
            return result(~a, args)
    if MATH.fullmatch(name) or name in LIMITS:
        raise DataError(f"{name} is not supported in an index.", node)
    return refuse(node)


def _lazy_choice(test: Integer, then: Integer, otherwise: Integer) -> Integer:
    expr = fold_top(select(test.expr, then.expr, otherwise.expr))
    then = replace(then, fits=only_when(test.expr, then.fits))
    otherwise = replace(otherwise, fits=only_when(negate(test.expr), otherwise.fits))
    return result(expr, [test, then, otherwise])


def _op_of(node: ast.expr) -> Op | None:
    return _WRITTEN_OPERATORS.get(type(node.op)) if hasattr(node, "op") else None


def _refuse_wrapping(node: ast.expr, args: list[Integer]) -> None:
    """An unsigned or narrow value can be compared or divided, with its like or a constant."""
    numbers = [arg for arg in args if not arg.expr.is_condition]
    if not any(arg.wraps for arg in numbers):
        return
    kind, name = common_type(*numbers), intrinsic(node)
    keep_their_values = all(
        (arg.wraps and kind.includes(arg.type)) or (arg.expr.op is Op.CONST and arg.expr.value >= 0)
        for arg in numbers
    )
    may_wrap = (
        (_op_of(node) or _CALLED_OPERATORS.get(name)) in CAN_OVERFLOW
        or name in ("bitwise_not", "ceildiv", "abs")
        or isinstance(getattr(node, "op", None), ast.Invert)
    )
    if may_wrap or not keep_their_values:
        raise DataError("Arithmetic in an unsigned or narrow type is not supported.", node)
