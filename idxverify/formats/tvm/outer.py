"""The Python round the functions: where they stand, and what its names mean to them."""

import ast
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias, TypeGuard

from idxverify.expr import var
from idxverify.expr.machine import INT32, INT64
from idxverify.formats.tvm.machine_types import Integer, literal
from idxverify.formats.tvm.source import Source
from idxverify.formats.tvm.syntax import assigned_pairs, declared_type, intrinsic, named_type

Meanings: TypeAlias = dict[str, Integer | str]
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Found(NamedTuple):
    node: ast.FunctionDef
    path: tuple[str, ...]  # the classes and functions round it, then its own name
    outer: Mapping[str, Integer | str]


def find_functions(source: Source) -> list[Found]:
    nodes = list(_walk(source.tree, stop_at=_is_prim_func))
    times = Counter(name for node in nodes if (name := _name_bound_by(node)))
    times.update(name for names in source.type_parameters.values() for name in names)
    doubtful = {*source.skipped_names, *map(_name_taken_by, nodes)}
    set_once = {name for name, count in times.items() if count == 1 and name not in doubtful}

    def search(
        node: ast.AST, path: tuple[str, ...], outer: ChainMap[str, Integer | str]
    ) -> Iterator[Found]:
        if isinstance(node, _DEFINITIONS):
            path = (*path, node.name)
            parameters = source.type_parameters.get(node.lineno, ())
            outer = outer.new_child({name: Integer(var(name), INT64) for name in parameters})
        if _is_prim_func(node):
            yield Found(node, path, outer)
            return
        # What the body of a class binds is not in sight of its functions.
        is_class = isinstance(node, ast.ClassDef)
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and not is_class:
            outer = outer.new_child(_sizes(node))
        for block in (value for _, value in ast.iter_fields(node) if isinstance(value, list)):
            literals = {} if is_class else _literals(block, set_once)
            in_sight = outer.new_child(literals) if literals else outer
            for child in block:
                if isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
                    yield from search(child, path, in_sight)

    anywhere: Meanings = {name: Integer(var(name), INT32) for name in times}
    return list(search(source.tree, (), ChainMap(anywhere)))


def _is_prim_func(node: ast.AST) -> TypeGuard[ast.FunctionDef]:
    return isinstance(node, ast.FunctionDef) and any(
        intrinsic(mark).endswith("prim_func") for mark in node.decorator_list
    )


def _literals(block: Iterable[ast.AST], set_once: set[str]) -> Meanings:
    """A name that is set once, to a literal, is no size."""
    found: Meanings = {}
    for name, value in (pair for statement in block for pair in assigned_pairs(statement)):
        match value:
            case ast.Constant(int() | str() as given) if name in set_once:
                found[name] = given if isinstance(given, str) else literal(given)
    return found


def _sizes(scope: ast.AST) -> Meanings:
    """A name is an int64 if it is only ever declared as one. Python's numbers become int32."""
    nodes = list(_walk(scope, stop_at=lambda n: n is not scope and isinstance(n, _DEFINITIONS)))
    times = Counter(name for node in nodes if (name := _name_bound_by(node)))
    pairs = (pair for node in nodes for pair in assigned_pairs(node))
    wide = Counter(name for name, value in pairs if _declares_int64(value))
    return {n: Integer(var(n), INT64 if wide[n] == times[n] else INT32) for n in times}


def _declares_int64(value: ast.expr) -> bool:
    if not isinstance(value, ast.Call):
        return False
    maker = intrinsic(value).rpartition(".")[2]
    if maker in ("Var", "SizeVar", "var", "size_var"):
        return named_type(value) == "int64"
    return maker == "TypeVar" or declared_type(value) == "int64"


def _walk(root: ast.AST, stop_at: Callable[[ast.AST], bool]) -> Iterator[ast.AST]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if not stop_at(node):
            pending += ast.iter_child_nodes(node)


def _name_bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return name
    return None


def _name_taken_by(node: ast.AST) -> str | None:
    """Such a name is no constant, but that does not make it a size."""
    match node:
        case ast.alias():
            return node.asname or node.name
        case ast.MatchAs() | ast.ExceptHandler():
            return node.name
    return None
