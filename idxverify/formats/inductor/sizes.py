"""Sizes and guards, as Inductor's wrapper and Dynamo print them."""

import ast
from collections.abc import Callable, Sequence

from idxverify.errors import InputError
from idxverify.expr import Expr, Op, apply, ceildiv, conjunction, disjunction, negate, var
from idxverify.expr.parse import SyntaxReader, call_function, dotted_name, read_tree

_OPERATORS = {
    "Eq": Op.EQ,
    "Ne": Op.NE,
    "Mod": Op.MOD,
    "PythonMod": Op.MOD,
    "FloorDiv": Op.DIV,
    "CleanDiv": Op.DIV,
    "CeilDiv": Op.CEILDIV,
}
_ROUNDINGS: dict[str, Callable[[Expr, Expr], Expr]] = {
    **dict.fromkeys(("math.ceil", "CeilToInt", "ceiling"), ceildiv),
    **dict.fromkeys(("math.floor", "FloorToInt", "floor"), Expr.__floordiv__),
}


class SizeReader(SyntaxReader):
    """A quotient that is rounded at once is exact, since sizes are far below 2**53."""

    def __init__(self, value_of: Callable[[str], Expr] = var) -> None:
        self._value_of = value_of

    def operands(self, node: ast.expr) -> Sequence[ast.expr]:
        return _rounded_quotient(node) or super().operands(node)

    def build(self, node: ast.expr, args: list[Expr]) -> Expr:
        are_conditions = bool(args) and all(arg.is_condition for arg in args)
        match node:
            case ast.Name(name):
                return self._value_of(name)
            case ast.Call(function) if _rounded_quotient(node):
                return _ROUNDINGS[dotted_name(function)](*args)
            case ast.Call(ast.Name(name)) if name in _OPERATORS and len(args) == 2:
                return apply(_OPERATORS[name], *args)
            case ast.Call(ast.Name("Max" | "Min" | "Abs" as name)):
                return call_function(name.lower(), args)
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as op) if are_conditions:
                return conjunction(args) if isinstance(op, ast.BitAnd) else disjunction(args)
            case ast.UnaryOp(ast.Invert()) if are_conditions:
                return negate(args[0])
            case ast.Attribute() | ast.Subscript():
                raise InputError(f"{ast.unparse(node)} is no size.")
        return super().build(node, args)


def _rounded_quotient(node: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    match node:
        case ast.Call(
            function, [ast.BinOp(a, ast.Div(), b) | ast.Call(ast.Name("IntTrueDiv"), [a, b])]
        ):
            return (a, b) if ast.unparse(function) in _ROUNDINGS else None
    return None


def read_guard(text: str) -> Expr:
    return read_tree(text, SizeReader().read)
