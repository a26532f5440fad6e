"""Recognising TVMScript's spellings in Python's syntax tree."""

import ast
import re
from typing import NoReturn

from idxverify.expr.parse import PlacedError, dotted_name

SCALAR_TYPE = re.compile(r"(u?int|b?float)\d\w*|bool")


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


def arguments(call: ast.Call, *parameters: str) -> dict[str, ast.expr]:
    given = dict(zip(parameters, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg not in parameters:
            refuse(keyword)
        given[str(keyword.arg)] = keyword.value
    return refuse(call, "has too many arguments") if len(call.args) > len(parameters) else given


def items(node: ast.expr) -> list[ast.expr]:
    """Those of a tuple or a list. Anything else is one item."""
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def target_names(target: ast.expr) -> list[str]:
    return [
        part.id if isinstance(part, ast.Name) else refuse(part, "is not a name")
        for part in items(target)
    ]


def assigned_pairs(statement: ast.AST) -> list[tuple[str, ast.expr]]:
    """Each name with its value, in `a = x` or `a, b = x, y`."""
    match statement:
        case ast.Assign([ast.Name(name)], value):
            return [(name, value)]
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            if not any(isinstance(part, ast.Starred) for part in (*targets, *values)):
                pairs = zip(targets, values, strict=True)
                return [(name.id, value) for name, value in pairs if isinstance(name, ast.Name)]
    return []


def shape_owner(node: ast.expr) -> ast.expr | None:
    """The `A` of `A.shape`."""
    return node.value if isinstance(node, ast.Attribute) and node.attr == "shape" else None


def is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def as_cast(node: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    """The type and operand of `T.Cast("t", x)`, `T.cast(x, "t")`, `x.astype("t")` or `T.t(x)`."""
    if not isinstance(node, ast.Call) or node.keywords:
        return None
    if isinstance(node.func, ast.Attribute) and node.func.attr == "astype":
        return (node.args[0], node.func.value) if len(node.args) == 1 else None
    match intrinsic(node), node.args:
        case name, [operand] if SCALAR_TYPE.fullmatch(name):
            return ast.copy_location(ast.Constant(name), node), operand
        case "Cast" | "cast", [ast.Constant(str()) as kind, operand]:
            return kind, operand
        case "Cast" | "cast", [operand, ast.Constant(str()) as kind]:
            return kind, operand
        case "Cast", [kind, operand]:
            return kind, operand
        case "cast", [operand, kind]:
            return kind, operand
    return None


def declared_type(node: ast.expr) -> str | None:
    """The type of the variable that `T.int64()`, `T.var("int64")` or `T.SizeVar(...)` makes."""
    if not isinstance(node, ast.Call):
        return None
    kind = intrinsic(node)
    if SCALAR_TYPE.fullmatch(kind):
        return None if node.args else kind
    if kind not in ("var", "SizeVar"):
        return None
    return named_type(node) or "int32"


def named_type(call: ast.Call) -> str | None:
    """The type that one of its arguments spells out."""
    for argument in (*(keyword.value for keyword in call.keywords), *reversed(call.args)):
        match argument:
            case ast.Constant(str(kind)) if SCALAR_TYPE.fullmatch(kind):
                return kind
    return None


def unquoted(node: ast.expr) -> ast.expr:
    """A shape may hold an expression as a string, such as "n * 3"."""
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        return node
    try:
        tree = ast.parse(node.value.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        refuse(node, "is not an expression")
    return ast.increment_lineno(tree, node.lineno - 1)
