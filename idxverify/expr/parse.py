"""Reading the notation, which is a subset of Python's expressions. The text is never executed."""

import ast
import itertools
import keyword
import numbers
import re
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias, TypeVar

from idxverify import limits
from idxverify.errors import InputError
from idxverify.expr import spellings
from idxverify.expr.node import Expr, apply, conjunction, const, disjunction, load, select, var
from idxverify.expr.ops import Op
from idxverify.expr.walk import topological

ExprLike: TypeAlias = Expr | int | str
Conditions: TypeAlias = ExprLike | Iterable[ExprLike]
Read = TypeVar("Read")

_OPERATORS: dict[type[ast.AST], Op] = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUB,
    ast.Mult: Op.MUL,
    ast.FloorDiv: Op.DIV,
    ast.Mod: Op.MOD,
    ast.BitAnd: Op.BITAND,
    ast.BitOr: Op.BITOR,
    ast.BitXor: Op.XOR,
    ast.LShift: Op.SHL,
    ast.RShift: Op.SHR,
    ast.Lt: Op.LT,
    ast.LtE: Op.LE,
    ast.Gt: Op.GT,
    ast.GtE: Op.GE,
    ast.Eq: Op.EQ,
    ast.NotEq: Op.NE,
    ast.And: Op.AND,
    ast.Or: Op.OR,
}
FUNCTIONS = {
    op.value: op for op in (Op.MIN, Op.MAX, Op.ABS, Op.GCD, Op.CEILDIV, Op.TRUNCDIV, Op.TRUNCMOD)
}
_LOOKS_LIKE_C = re.compile(r"&&|\|\||!(?!=)|\?|\b\d+[uUlL]+\b|\bceilDiv\b|(?<!/)/(?!/)|\(int\w*\)")
_FENCE_TAG = re.compile(r"(?<=```)(?:python|py|text|txt|mlir|isl)(?=[ \t]*[\r\n])")
_C_HINT = ' This looks like C: pass syntax="c", or --syntax c on the command line.'


class PlacedError(InputError):
    """A fault at a node of Python's syntax tree."""

    def __init__(self, message: str, node: ast.AST) -> None:
        super().__init__(message)
        self.line: int = getattr(node, "lineno", 1)
        self.column: int = getattr(node, "col_offset", 0)


class SyntaxReader:
    """Turns Python's syntax tree into an Expr. A dialect overrides `operands` and `build`."""

    def read(self, root: ast.expr) -> Expr:
        read: dict[ast.expr, Expr] = {}
        for node in topological([root], self.operands):
            try:
                read[node] = self.build(node, [read[arg] for arg in self.operands(node)])
            except PlacedError:
                raise
            except InputError as error:
                raise PlacedError(str(error), node) from None
        return read[root]

    def operands(self, node: ast.expr) -> Sequence[ast.expr]:
        match node:
            case ast.BinOp():
                return node.left, node.right
            case ast.UnaryOp():
                return (node.operand,)
            case ast.BoolOp():
                return node.values
            case ast.Compare():
                return node.left, *node.comparators
            case ast.IfExp():
                return node.test, node.body, node.orelse
            case ast.Call(func=ast.Name(id="all")):
                return ()
            case ast.Call():
                return node.args
            case ast.Subscript():
                return node.slice.elts if isinstance(node.slice, ast.Tuple) else (node.slice,)
        return ()

    def build(self, node: ast.expr, args: list[Expr]) -> Expr:
        match node:
            case ast.Constant(value=int() as value):
                return const(value)
            case ast.Name(id=name) if name in FUNCTIONS:
                raise InputError(f"{name} is a function, so it cannot name a variable.")
            case ast.Name() | ast.Attribute():
                return var(dotted_name(node))
            case ast.UnaryOp(op=ast.USub()):
                return const(-args[0].value) if args[0].op is Op.CONST else -args[0]
            case ast.UnaryOp(op=ast.UAdd()) if not args[0].is_condition:
                return args[0]
            case ast.UnaryOp(op=ast.Invert()):
                if args[0].is_condition:
                    raise InputError("In text, ~ flips an integer's bits. For a condition: not.")
                return -1 - args[0]
            case ast.UnaryOp(op=ast.Not()):
                return apply(Op.NOT, args[0])
            case ast.BinOp(op=op) | ast.BoolOp(op=op) if type(op) in _OPERATORS:
                return reduce(lambda a, b: apply(_OPERATORS[type(op)], a, b), args)
            case ast.BinOp(op=ast.Div()):
                raise InputError("'/' is ambiguous: write // to round down, or truncdiv(a, b).")
            case ast.BinOp(op=ast.Pow()):
                return _power(*args)
            case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
                pairs = zip(ops, itertools.pairwise(args), strict=True)
                return conjunction(apply(_OPERATORS[type(op)], *pair) for op, pair in pairs)
            case ast.IfExp():
                return select(*args)
            case ast.Call(func=ast.Name(id="all")):
                raise InputError(
                    "Only prove, prove_fits, simplify and Context take all(...), and only as a "
                    "whole assumption or claim: all(... for u in range(k))."
                )
            case ast.Call(keywords=[]):
                return call_function(dotted_name(node.func), args)
            case ast.Subscript(value=ast.Subscript()):
                raise InputError("Write an element of an array of two axes as A[i, j].")
            case ast.Subscript() if args:
                return load(dotted_name(node.value), *args)
        raise InputError(f"{ast.unparse(node)[:80]} is not part of the notation for integers.")


class NotationReader(SyntaxReader):
    """The notation, with other compilers' spellings of it."""

    def operands(self, node: ast.expr) -> Sequence[ast.expr]:
        if rounded := spellings.rounded_fraction(node):
            return spellings.integers_in(rounded[1])
        if cast := spellings.as_cast(node):
            return cast[1:]
        return () if spellings.size_of_a_tensor(node) else super().operands(node)

    def build(self, node: ast.expr, args: list[Expr]) -> Expr:
        if rounded := spellings.rounded_fraction(node):
            return apply(rounded[0], *spellings.as_quotient(rounded[1], iter(args)))
        if cast := spellings.as_cast(node):
            return spellings.cast(cast[0], args[0])
        if name := spellings.size_of_a_tensor(node):
            return var(name)
        match node:
            case ast.BinOp(op=ast.MatMult()) if getattr(node, "is_respelled", False):
                return apply(Op.CEILDIV, *args)
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as op) if all(
                x.is_condition for x in args
            ):
                return conjunction(args) if isinstance(op, ast.BitAnd) else disjunction(args)
            case ast.Call(ast.Name() | ast.Attribute() as function, keywords=[]):
                if (name := dotted_name(function)) not in (*FUNCTIONS, "all"):
                    known = spellings.call(name, args)
                    return super().build(node, args) if known is None else known
        return super().build(node, args)


def call_function(function: str, args: Sequence[Expr]) -> Expr:
    op = FUNCTIONS.get(function)
    if op is None:
        raise InputError(f"Unknown function {function}. There are: {', '.join(FUNCTIONS)}.")
    if op in (Op.MIN, Op.MAX, Op.GCD) and len(args) >= 2:
        return reduce(lambda a, b: apply(op, a, b), args)
    wanted = 1 if op is Op.ABS else 2
    if len(args) != wanted:
        raise InputError(
            f"{function} takes {wanted} argument{'s' * (wanted > 1)}, not {len(args)}."
        )
    return apply(op, *args)


def _power(base: Expr, exponent: Expr) -> Expr:
    if (
        exponent.op is not Op.CONST
        or not 0 <= exponent.value <= limits.EXPONENT
        or base.is_condition
    ):
        raise InputError("An exponent must be a constant from 0 to 128. For 2**k, write 1 << k.")
    if base.op is Op.CONST:
        return const(base.value**exponent.value)
    return reduce(Expr.__mul__, [base] * exponent.value) if exponent.value else base * 0 + 1


def dotted_name(node: ast.expr) -> str:
    parts, head = [], node
    while isinstance(head, ast.Attribute):
        parts.append(head.attr)
        head = head.value
    if not isinstance(head, ast.Name):
        raise PlacedError(f"Expected a name, not {ast.unparse(node)[:80]}.", node)
    return ".".join([head.id, *reversed(parts)])


def one_line(text: str) -> str:
    """Pasted text, with its byte-order mark, line breaks and odd spaces evened out."""
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise InputError(f"An expression is limited to {limits.EXPRESSION_CHARACTERS} characters.")
    return " ".join(text.removeprefix("\ufeff").split())


def at_column(message: str, line: str, column: int) -> InputError:
    start = max(0, column - 50)
    pointer = " " * (column - start) + "^"
    return InputError(f"Column {column + 1}: {message}\n  {line[start : column + 40]}\n  {pointer}")


def parse(text: str) -> Expr:
    return read_tree(text, NotationReader().read)


def read_tree(text: str, read: Callable[[ast.expr], Read]) -> Read:
    # Comments go first: once the lines are joined, one would swallow the rest.
    line = one_line(_FENCE_TAG.sub("", re.sub(r"#.*", "", text)))
    if not line:
        raise InputError("The expression is empty.")
    try:
        return read(_tree_of(line))
    except SyntaxError as error:
        message, column = f"{error.msg}.", (error.offset or len(line) + 1) - 1
        if re.search(r"(?<![<>=!])=(?!=)", line):
            message += " Equality is written ==."
    except PlacedError as error:
        message, column = str(error), error.column
    except (RecursionError, MemoryError):
        raise InputError("The expression nests too deeply to read. Build it in Python.") from None
    except InputError as error:
        message, column = str(error), 0
    except ValueError as error:
        message, column = f"{error}.", 0
    raise at_column(message + _C_HINT * bool(_LOOKS_LIKE_C.search(line)), line, column)


def _tree_of(line: str) -> ast.expr:
    """An error is that of the text as it was written."""
    try:
        return ast.parse(line, mode="eval").body
    except SyntaxError as error:
        try:
            tree = spellings.tree_of_respelled(line)
        except SyntaxError:
            raise error from None
    for node in ast.walk(tree):
        vars(node)["is_respelled"] = "@" not in line
    return tree


def as_expr(value: ExprLike) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, str):
        return parse(value)
    if isinstance(value, numbers.Integral):
        return const(value)
    hint = " Convert it with from_sympy." if hasattr(value, "free_symbols") else ""
    raise InputError(f"Expected an Expr, an int or a string, not {value!r:.80}.{hint}")


def as_integer(value: ExprLike) -> Expr:
    expr = as_expr(value)
    if expr.is_condition:
        raise InputError(f"Expected an integer, but {expr} is a condition.")
    return expr


def as_condition(value: ExprLike) -> Expr:
    expr = as_expr(value)
    if not expr.is_condition:
        raise InputError(f"Expected a condition, but {expr} is an integer. Compare it: ... != 0.")
    return expr


def listed(value: Any) -> list[Any]:
    """One thing or several, as a list."""
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def as_conditions(values: Conditions) -> tuple[Expr, ...]:
    return tuple(map(as_condition, listed(values)))


def symbol(name: str) -> Expr:
    """A variable whose name the notation can read back."""
    parts = name.split(".")
    if name in FUNCTIONS or not all(p.isidentifier() and not keyword.iskeyword(p) for p in parts):
        raise InputError(f"{name!r} cannot name a variable: use one like n or threadIdx.x.")
    return var(name)
