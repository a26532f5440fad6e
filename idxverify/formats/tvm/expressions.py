"""TVMScript's expressions: indices and conditions as Expr, and data as values of the IR."""

from __future__ import annotations

import ast
import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from idxverify.errors import InputError
from idxverify.expr import (
    TRUE,
    Expr,
    Op,
    apply,
    conjunction,
    defined,
    disjunction,
    evaluates,
    flatten,
    fold,
    fold_top,
    load,
    negate,
    select,
    unflatten,
    var,
    variables,
    within,
)
from idxverify.expr.machine import IntType
from idxverify.expr.parse import PlacedError, SyntaxReader, dotted_name
from idxverify.expr.walk import reads_memory
from idxverify.ir import Buffer, Compute, Constant, DType, IndexValue, Load, Value, values
from idxverify.ir.program import data_test

_OPERATORS = {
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
_CASTS, _CHOICES = ("Cast", "cast"), ("if_then_else", "Select")
_MATH = re.compile(
    r"f?abs|exp(2|10|m1)?|log(2|10|1p)?|r?sqrt|pow(er)?|erf|sigmoid|a?(sin|cos|tan)h?|atan2|floor"
    r"|ceil(div)?|round|nearbyint|trunc|fmod|hypot|copysign|is(nan|inf|finite)|popcount|clz"
    rf"|bitwise_not|Not|likely|reinterpret|{'|'.join(_OPERATORS)}"
)
_OVERFLOWS = re.compile(r"Add|Sub|Mul|Pow|LShift|Invert|shift_left|bitwise_not|ceildiv|abs")
_LIMITS = ("min_value", "max_value", "infinity")
INTEGER_TYPE = re.compile(r"(u?)int(8|16|32|64)")
WRAPPING_TYPE = re.compile(r"uint\d+|int(8|16)")
SCALAR_TYPE = re.compile(r"(u?int|b?float)\d\w*|bool")


@dataclass(frozen=True, eq=False)
class View:
    """A name for a buffer's elements, perhaps in another shape."""

    buffer: Buffer
    shape: tuple[Expr, ...]

    def index(self, coordinates: Sequence[Expr], name: str) -> tuple[Expr, ...]:
        if len(coordinates) != len(self.shape):
            raise InputError(f"{name} has {len(self.shape)} axes, not {len(coordinates)}.")
        if self.shape is self.buffer.shape:
            return tuple(coordinates)
        # Coordinates outside the view's own shape are put outside the buffer.
        inside = fold(conjunction(map(within, coordinates, self.shape)))
        position = fold_top(select(inside, flatten(coordinates, self.shape), -1))
        return unflatten(position, self.buffer.shape)


@dataclass
class Names:
    """What each name stands for. A Value is a scalar of data, and None a handle."""

    bound: ChainMap[str, Expr | View | Value | str | None] = field(default_factory=ChainMap)
    index_reads: dict[Buffer, ast.AST] = field(default_factory=dict)
    elements: dict[Expr, Load] = field(default_factory=dict)  # those reads, as data
    written: set[str] = field(default_factory=set)  # buffers, by the names that stores give them
    wrapping: set[str] = field(default_factory=set)  # scalars of a type whose arithmetic wraps
    copies: set[str] = field(default_factory=set)  # scalars that hold an element, unconverted
    facts: list[Expr] = field(default_factory=list)
    requires: dict[str, None] = field(default_factory=dict)


def refuse(node: ast.AST, why: str = "is not supported") -> NoReturn:
    raise PlacedError(f"{ast.unparse(node).splitlines()[0][:80].rstrip(':')} {why}.", node)


def intrinsic(node: ast.AST | None) -> str:
    """For `T.axis.spatial(...)`, "axis.spatial". The module may be imported under any name."""
    head = node.func if isinstance(node, ast.Call) else node
    if not isinstance(head, ast.Name | ast.Attribute):
        return ""
    try:
        return re.sub(r"^(tvm\.script\.)?\w+\.", "", dotted_name(head))
    except PlacedError:
        return ""


def as_type(name: str, node: ast.AST) -> DType:
    try:
        if SCALAR_TYPE.fullmatch(name):
            return np.dtype(name)
    except TypeError:
        pass
    raise PlacedError(f"The type {name!r} is not supported.", node)


def _cast(node: ast.expr) -> tuple[str, ast.expr] | None:
    """The type and operand of `T.Cast("t", x)`, `T.cast(x, "t")`, `x.astype("t")` or `T.t(x)`."""
    if not isinstance(node, ast.Call) or node.keywords:
        return None
    args, name = list(node.args), intrinsic(node)
    if isinstance(node.func, ast.Attribute) and node.func.attr == "astype":
        args, name = [node.func.value, *args], "cast"
    if SCALAR_TYPE.fullmatch(name) and len(args) == 1:
        return name, args[0]
    if name in _CASTS and len(args) == 2:
        for kind, operand in (args, args[::-1]):
            if isinstance(kind, ast.Constant) and isinstance(kind.value, str):
                return kind.value, operand
    return None


def after_evaluating(operands: Sequence[Expr], test: Expr) -> Expr:
    """TVM's and, or and Select evaluate every operand, so one cannot guard another."""
    risky = (x for x in operands if reads_memory(x) or defined(x) is not TRUE)
    return conjunction([evaluates(*risky), test])


class _DataError(PlacedError):
    """The expression is on data that is not an integer, so it cannot be an Expr."""


class IndexReader(SyntaxReader):
    def __init__(self, names: Names) -> None:
        self._names = names
        self._wrapping: set[ast.expr] = set()

    def wraps(self, node: ast.expr) -> bool:
        """Whether what has been read is of an unsigned or narrow type."""
        return node in self._wrapping

    def _note_type(self, node: ast.expr, args: list[Expr]) -> None:
        """Such a value can be compared, divided or cast, with its like or a constant. No more."""
        if cast := _cast(node):
            wraps = bool(WRAPPING_TYPE.fullmatch(cast[0]))
        elif isinstance(node, ast.Subscript):
            wraps = bool(WRAPPING_TYPE.fullmatch(self.view(node.value).buffer.dtype.name))
        elif isinstance(node, ast.Name):
            wraps = node.id in self._names.wrapping
        else:
            pairs = [
                (n, a) for n, a in zip(self.operands(node), args, strict=True) if not a.is_condition
            ]
            wraps = any(self.wraps(operand) for operand, _ in pairs)
            alike = all(self.wraps(n) or (a.op is Op.CONST and a.value >= 0) for n, a in pairs)
            operation = type(getattr(node, "op", None)).__name__ + intrinsic(node)
            if wraps and (not alike or _OVERFLOWS.search(operation)):
                raise _DataError("Arithmetic in an unsigned or narrow type is not supported.", node)
        if wraps:
            self._wrapping.add(node)

    def operands(self, node: ast.expr) -> Sequence[ast.expr]:
        return (cast[1],) if (cast := _cast(node)) else super().operands(node)

    def build(self, node: ast.expr, args: list[Expr]) -> Expr:
        self._note_type(node, args)
        if cast := _cast(node):
            return self._converted(cast[0], args[0], node)
        match node:
            case ast.Constant(value=float() | str()):
                raise _DataError(f"{node.value!r} is not an integer.", node)
            case ast.Name():
                return self._scalar(node)
            case ast.Attribute():
                refuse(node)
            case ast.Subscript():
                return self._element(node, args)
            case ast.Call() if all(keyword.arg == "dtype" for keyword in node.keywords):
                return self._call(node, intrinsic(node), args)
        built = fold_top(super().build(node, args))
        if isinstance(node, ast.BoolOp | ast.Compare):
            return after_evaluating(args[1 if isinstance(node, ast.BoolOp) else 2 :], built)
        return built

    def view(self, node: ast.expr) -> View:
        found = self._names.bound.get(node.id) if isinstance(node, ast.Name) else None
        return found if isinstance(found, View) else refuse(node, "is not a buffer")

    def _scalar(self, node: ast.Name) -> Expr:
        if node.id not in self._names.bound:
            refuse(node, "is not defined")
        found = self._names.bound[node.id]
        if isinstance(found, Expr):
            return found
        if isinstance(found, Value):
            raise _DataError(f"{node.id} is data, where an integer is needed.", node)
        refuse(node, "is not a number")

    def _element(self, node: ast.Subscript, index: list[Expr]) -> Expr:
        view = self.view(node.value)
        buffer = view.buffer
        if buffer.dtype.kind not in "iub":
            raise _DataError(f"{buffer.name} holds {buffer.dtype}, not integers.", node)
        if ast.unparse(node.value) in self._names.written:
            why = f"{ast.unparse(node)} is not supported as an index: the function writes it."
            raise _DataError(why, node)
        self._names.index_reads.setdefault(buffer, node)
        at = view.index(index, buffer.name)
        element = load(buffer.name, *at)
        if WRAPPING_TYPE.fullmatch(buffer.dtype.name):
            element = IntType(8 * buffer.dtype.itemsize, buffer.dtype.kind == "i").wrap(element)
        element = element != 0 if buffer.dtype.kind == "b" else element
        self._names.elements[element] = Load(buffer, at)
        return element

    def _converted(self, kind: str, operand: Expr, node: ast.expr) -> Expr:
        if kind == "bool":
            return operand if operand.is_condition else fold_top(operand != 0)
        if not (integer := INTEGER_TYPE.fullmatch(kind)):
            raise _DataError(f"{kind} is not an integer type.", node)
        if operand.is_condition:
            return select(operand, 1, 0)
        bits, half = int(integer[2]), 0 if integer[1] else 1 << int(integer[2]) - 1
        if bits < 32 or integer[1] or operand.op is Op.CONST:
            return fold_top(fold_top(fold_top(operand + half) % (1 << bits)) - half)
        if bits == 32:
            self._names.requires["what is cast to int32 fits it"] = None
        return operand

    def _call(self, node: ast.Call, name: str, args: list[Expr]) -> Expr:
        if name in _OPERATORS and len(args) == 2:
            built = fold_top(apply(_OPERATORS[name], *args))
            return after_evaluating(args[1:], built) if name in ("And", "Or") else built
        match name, args:
            case "ceildiv", [a, b]:
                return (a + b - 1) // b
            case "if_then_else", [test, then, otherwise]:
                return select(test, then, otherwise)
            case "Select", [test, then, otherwise]:
                return select(after_evaluating([then, otherwise], test), then, otherwise)
            case "likely", [test]:
                return test
            case "Not", [test]:
                return apply(Op.NOT, test)
            case "abs", [a]:
                return abs(a)
            case "bitwise_not", [a]:
                return ~a
        if _MATH.fullmatch(name) or name in _LIMITS:
            raise _DataError(f"{name} is not supported in an index.", node)
        refuse(node)


class ValueReader:
    """Data stays opaque: all that matters is which elements are read, and whether it is a copy."""

    def __init__(self, names: Names) -> None:
        self._names, self._index = names, IndexReader(names)
        self._tests = 0

    def index(self, node: ast.expr) -> Expr:
        expr = self._index.read(node)
        return refuse(node, "is a condition, not an integer") if expr.is_condition else expr

    def wraps(self, node: ast.expr) -> bool:
        return self._index.wraps(node)

    def integer(self, node: ast.expr) -> Expr | None:
        """None if it is other data."""
        reads = dict(self._names.index_reads)
        try:
            return self._index.read(node)
        except _DataError:
            self._names.index_reads = reads
            return None

    def is_copy(self, node: ast.expr) -> bool:
        """Whether it is an element, with no conversion on the way."""
        inner = node
        while cast := _cast(inner):
            inner = cast[1]
        return isinstance(inner, ast.Subscript | ast.Name) and isinstance(self.value(node), Load)

    def place(self, node: ast.Subscript) -> tuple[Buffer, tuple[Expr, ...]]:
        view, coordinates = self._index.view(node.value), self._index.operands(node)
        try:
            return view.buffer, view.index(list(map(self.index, coordinates)), view.buffer.name)
        except PlacedError:
            raise
        except InputError as error:
            raise PlacedError(str(error), node) from None

    def condition(self, node: ast.expr) -> Expr:
        """A test of data can go either way, each time."""
        match node, intrinsic(node):
            case (ast.BoolOp(ast.And(), parts), _) | (ast.Call(_, [*parts], []), "And"):
                tests = list(map(self.condition, parts))
                return after_evaluating(tests[1:], conjunction(tests))
            case (ast.BoolOp(ast.Or(), parts), _) | (ast.Call(_, [*parts], []), "Or"):
                tests = list(map(self.condition, parts))
                return after_evaluating(tests[1:], disjunction(tests))
            case (ast.UnaryOp(ast.Not(), test), _) | (ast.Call(_, [test], []), "Not"):
                return negate(self.condition(test))
            case ast.Call(_, [test], []), "likely":
                return self.condition(test)
        if (expr := self.integer(node)) is not None:
            return expr if expr.is_condition else expr != 0
        self._tests += 1
        scalars = (v for v in self._names.bound.values() if isinstance(v, Expr))
        reads = _reads(self.value(node))
        return data_test(self._tests, *reads, *map(var, variables(*scalars)))

    def value(self, node: ast.expr, guard: Expr = TRUE) -> Value:
        name, opaque = intrinsic(node) if isinstance(node, ast.Call) else "", np.dtype(object)
        if isinstance(node, ast.Call):
            unread = (keyword for keyword in node.keywords if keyword.arg != "dtype")
            if (keyword := next(unread, None)) is not None:
                refuse(keyword, "is not supported: pass the operand by position")
        if isinstance(node, ast.Subscript):
            return Load(*self.place(node), guard)
        if isinstance(node, ast.Constant) or name in _LIMITS:
            return Constant(None, opaque)
        if isinstance(node, ast.Name):
            if isinstance(known := self._names.bound.get(node.id), Value):
                return known
            expr = self._index.read(node)
            element = self._names.elements.get(expr) if node.id in self._names.copies else None
            return element or IndexValue(expr, opaque)
        if cast := _cast(node):
            operand = self.value(cast[1], guard)
            same = operand.dtype.name == cast[0]
            return operand if same else Compute("astype", (operand,), opaque)
        operands = self._index.operands(node)
        if (name in _CHOICES or isinstance(node, ast.IfExp)) and len(operands) == 3:
            return self._choice(operands, guard, lazy=name != "Select")
        if operands and (
            _MATH.fullmatch(name) or isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare)
        ):
            return Compute("math", tuple(self.value(arg, guard) for arg in operands), opaque)
        if isinstance(node, ast.BoolOp):
            return IndexValue(conjunction([guard, self.condition(node)]), opaque)
        refuse(node)

    def _choice(self, operands: Sequence[ast.expr], guard: Expr, *, lazy: bool) -> Value:
        test = self.condition(operands[0])
        then, otherwise = (
            self.value(arm, conjunction([guard, taken]) if lazy else guard)
            for arm, taken in zip(operands[1:], (test, negate(test)), strict=True)
        )
        reached = IndexValue(conjunction([guard, test]), np.dtype(bool))
        dtype = then.dtype if then.dtype == otherwise.dtype else np.dtype(object)
        return Compute("where", (reached, then, otherwise), dtype)


def _reads(value: Value) -> list[Expr]:
    """Integers whose evaluation reads what the value does."""
    found = []
    for part in values(value):
        if isinstance(part, Load):
            found.append(fold_top(select(part.guard, load(part.buffer.name, *part.index), 0)))
        elif isinstance(part, IndexValue):
            found.append(select(part.expr, 1, 0) if part.expr.is_condition else part.expr)
    return found
