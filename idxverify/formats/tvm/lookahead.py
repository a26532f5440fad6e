"""What has to be known of a whole function before its first statement is read."""

import ast
from collections import defaultdict

from idxverify.expr import topological
from idxverify.formats.tvm.buffers import DECLARATIONS
from idxverify.formats.tvm.syntax import assigned_pairs, declared_type, intrinsic


def written_names(function: ast.FunctionDef) -> set[str]:
    """The names that stores go through, and those of every other view of the same data."""
    stored: list[str] = []
    shares_with: defaultdict[str, list[str]] = defaultdict(list)
    for node in ast.walk(function):
        match node:
            case ast.Subscript(ast.Name(name), ctx=ast.Store()):
                stored.append(name)
            case ast.Assign([ast.Name(name)], ast.Call() as call) | ast.AnnAssign(
                ast.Name(name), _, ast.Call() as call
            ):
                for viewed in _viewed(call):
                    shares_with[name].append(viewed)
                    shares_with[viewed].append(name)
    return set(topological(stored, shares_with.__getitem__))


def declared_types(function: ast.FunctionDef) -> dict[str, str]:
    """A shape in the signature may name a size that the body declares."""
    pairs = (pair for statement in function.body for pair in assigned_pairs(statement))
    return {name: kind for name, value in pairs if (kind := declared_type(value))}


def _viewed(call: ast.Call) -> list[str]:
    match call.func:
        case ast.Attribute(ast.Name(name), "view"):
            return [name]
    if intrinsic(call) not in DECLARATIONS:
        return []
    given = [*call.args[2:3], *(each.value for each in call.keywords if each.arg == "data")]
    owners = (data.value if isinstance(data, ast.Attribute) else data for data in given)
    return [owner.id for owner in owners if isinstance(owner, ast.Name)]
