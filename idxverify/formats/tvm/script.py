"""Reading TVMScript into the loop IR. The text is parsed and never executed."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator

from idxverify import limits
from idxverify.errors import InputError
from idxverify.expr import Expr, const, var
from idxverify.expr.parse import PlacedError
from idxverify.formats.tvm.expressions import intrinsic, refuse
from idxverify.formats.tvm.function import FunctionReader
from idxverify.ir.program import Program

_FENCE = re.compile(r"^[ \t]*```\w*[ \t]*$", re.MULTILINE)
# Python 3.11 cannot parse `def f[n](...)`, which TVM prints under later versions.
_TYPE_PARAMETERS = re.compile(r"^([ \t]*(?:def|class) \w+)\[([\w ,:]*)\]", re.MULTILINE)


def read_tvmscript(text: str) -> dict[str, Program]:
    """Each `prim_func` of a function, a module or a whole file, by name."""
    if not isinstance(text, str):
        raise InputError(f"Expected the script's text, not {type(text).__name__}. Use read_text().")
    if len(text) > limits.FILE_CHARACTERS:
        raise InputError(f"A script is limited to {limits.FILE_CHARACTERS} characters.")
    text = "\n".join(text.removeprefix("\ufeff").replace("\xa0", " ").splitlines())
    declared = [
        parameter.partition(":")[0].strip()
        for _, parameters in _TYPE_PARAMETERS.findall(text)
        for parameter in parameters.split(",")
    ]
    try:
        tree = _parse(_TYPE_PARAMETERS.sub(r"\1", _FENCE.sub("", text)))
        bound, set_once = _outer_names(tree)
        sizes: dict[str, Expr | str] = {name: var(name) for name in (*declared, *bound)}
        functions: dict[str, Program] = {}
        for node in _outside_functions(tree):
            if _is_prim_func(node):
                assert isinstance(node, ast.FunctionDef)
                if node.name in functions:
                    raise PlacedError(f"Two functions are named {node.name}. Rename one.", node)
                outer = sizes | _literals(tree, node, set_once)
                functions[node.name] = FunctionReader(outer).read(node)
    except PlacedError as error:
        raise InputError(f"Line {error.line}: {error}") from None
    except (RecursionError, MemoryError):
        raise InputError("The script nests too deeply to read.") from None
    if not functions:
        raise InputError("Found no function under @T.prim_func. Include the decorator's line.")
    return functions


def is_tvmscript(text: str) -> bool:
    return bool(re.search(r"@[\w.]*prim_func\b", text))


def _parse(text: str) -> ast.AST:
    code = (line for line in text.splitlines() if line.strip() and line.strip()[0] != "#")
    indented = next(code, "").startswith((" ", "\t"))
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            tree = ast.parse("if True:\n" * indented + text)
    except SyntaxError as error:
        line = max((error.lineno or 1) - indented, 1)
        raise InputError(f"Line {line}: this is not Python: {error.msg}.") from None
    except ValueError as error:
        raise InputError(f"This is not Python: {error}.") from None
    return ast.increment_lineno(tree, -indented)


def _is_prim_func(node: ast.AST) -> bool:
    if not isinstance(node, ast.FunctionDef):
        return False
    marks = [intrinsic(mark).endswith("prim_func") for mark in node.decorator_list]
    if any(marks) and not all(marks):
        refuse(node.decorator_list[marks.index(False)], "is not supported as a decorator")
    return any(marks)


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    """Every node, without entering a prim_func."""
    yield node
    if not _is_prim_func(node):
        for child in ast.iter_child_nodes(node):
            yield from _outside_functions(child)


def _outer_names(tree: ast.AST) -> tuple[list[str], set[str]]:
    """The names that the file binds outside its prim_funcs, and those that it binds just once."""
    nodes = list(_outside_functions(tree))
    stored = (n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    times = Counter([*stored, *(node.arg for node in nodes if isinstance(node, ast.arg))])
    imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    return list(times), {name for name in times if times[name] == 1} - imported


def _literals(
    tree: ast.AST, function: ast.FunctionDef, set_once: set[str]
) -> dict[str, Expr | str]:
    """A name that is set once, to a literal and in sight of the function, is no size."""
    found: dict[str, Expr | str] = {}
    for statement in _in_sight_of(tree, function):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=value)):
                if name in set_once and isinstance(value, int | str):
                    found[name] = value if isinstance(value, str) else const(value)
    return found


def _in_sight_of(node: ast.AST, function: ast.FunctionDef) -> Iterator[ast.stmt]:
    """The statements of the blocks round the function. Those of a class are not in its sight."""
    for _, children in ast.iter_fields(node):
        for child in children if isinstance(children, list) else ():
            if isinstance(child, ast.AST) and function in _outside_functions(child):
                if not isinstance(node, ast.ClassDef):
                    yield from (each for each in children if isinstance(each, ast.stmt))
                if child is not function:
                    yield from _in_sight_of(child, function)
