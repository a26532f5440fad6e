"""Translate the expressions of guards, wrappers and kernels into the claims' notation."""

import ast
from collections.abc import Mapping
from functools import reduce


class Unreadable(Exception):
    """An expression has no integer meaning; the message says why."""


Scope = Mapping[str, ast.expr | Unreadable]

TEMPLATES = {
    "Eq": "a == b",
    "Ne": "a != b",
    "Mod": "a % b",
    "PythonMod": "a % b",
    "triton_helpers.div_floor_integer": "a // b",
    "triton_helpers.remainder_integer": "a % b",
    "triton_helpers.minimum": "min(a, b)",
    "triton_helpers.maximum": "max(a, b)",
    "tl_math.abs": "abs(a)",
    "tl.where": "b if a else c",
}


def fill(template: str, **parts: ast.expr) -> ast.expr:
    """The template, with the parts in place of their names."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

    return Filler().visit(ast.parse(template, mode="eval").body)


def is_condition(term: ast.expr) -> bool:
    match term:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Constant(value=bool()):
            return True
        case ast.IfExp():
            return is_condition(term.body)
    return False


def number(term: ast.expr) -> ast.expr:
    return fill("1 if a else 0", a=term) if is_condition(term) else term


def cast(term: ast.expr, dtype: ast.expr) -> ast.expr:
    name = ast.unparse(dtype)
    if name == "tl.int1":
        return term if is_condition(term) else fill("a != 0", a=term)
    if name in ("tl.int32", "tl.int64"):
        return number(term)
    raise Unreadable("not an index type")


class Translator:
    """Reads names from a scope. In a kernel, `//` and `%` truncate; elsewhere they floor."""

    def __init__(self, scope: Scope, kernel: bool = False):
        self.scope = scope
        self.kernel = kernel

    def attempt(self, node: ast.expr) -> ast.expr | Unreadable:
        try:
            return self.term(node)
        except Unreadable as error:
            return error

    def term(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant(value=int()):
                return node
            case ast.Name(id=name):
                value = self.scope.get(name, Unreadable("unknown name"))
                if isinstance(value, Unreadable):
                    raise value
                return value
            case ast.Subscript() if self.kernel:  # Only adds axes.
                return self.term(node.value)
            case ast.UnaryOp(op=ast.USub()):
                return fill("-a", a=number(self.term(node.operand)))
            case ast.UnaryOp(op=ast.Invert()) if is_condition(operand := self.term(node.operand)):
                return fill("not a", a=operand)
            case ast.Compare(ops=[_], comparators=[right]):
                left = number(self.term(node.left))
                return ast.Compare(left, node.ops, [number(self.term(right))])
            case ast.BinOp():
                return self.binary(node.op, self.term(node.left), self.term(node.right))
            case ast.Call():
                return self.call(node)
        raise Unreadable("not an integer")

    def binary(self, op: ast.operator, a: ast.expr, b: ast.expr) -> ast.expr:
        if isinstance(op, ast.BitAnd | ast.BitOr) and is_condition(a) and is_condition(b):
            kind = ast.And if isinstance(op, ast.BitAnd) else ast.Or
            first = a.values if isinstance(a, ast.BoolOp) and isinstance(a.op, kind) else [a]
            return ast.BoolOp(kind(), [*first, b])
        a, b = number(a), number(b)
        match op, b:
            case ast.FloorDiv(), _ if self.kernel:
                return fill("truncdiv(a, b)", a=a, b=b)
            case ast.Mod(), _ if self.kernel:
                return fill("truncmod(a, b)", a=a, b=b)
            case ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv() | ast.Mod(), _:
                return ast.BinOp(a, op, b)
            case ast.Pow(), ast.Constant(value=power) if power > 0:
                return reduce(lambda x, y: ast.BinOp(x, ast.Mult(), y), [a] * power)
        raise Unreadable("not an integer")

    def call(self, node: ast.Call) -> ast.expr:
        name = ast.unparse(node.func)
        if name in TEMPLATES:
            parts = zip("abc", map(self.term, node.args), strict=False)
            return fill(TEMPLATES[name], **dict(parts))
        match name, node.args:
            case "Max" | "Min" | "max" | "min", args:
                return ast.Call(ast.Name(name.lower()), [self.term(arg) for arg in args], [])
            case "tl.load", _:
                raise Unreadable("loaded from memory")
            case "tl.full", [_, value, dtype]:
                return cast(self.term(value), dtype)
            case "tl.broadcast_to", [value, _]:
                return self.term(value)
            case "tl.program_id" | "tl.num_programs" | "tl.arange", _:
                return self.term(ast.Name(ast.unparse(node)))
            case _, [dtype] if name.endswith(".to"):
                return cast(self.term(node.func.value), dtype)
            case _ if name.endswith(".broadcast_to"):
                return self.term(node.func.value)
        for arg in node.args:  # A value from memory is the better reason.
            self.term(arg)
        raise Unreadable("not an integer")
