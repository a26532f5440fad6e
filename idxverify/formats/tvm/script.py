"""Reading TVMScript into the loop IR. The text is parsed and never executed."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from idxverify import limits
from idxverify.errors import InputError
from idxverify.expr.parse import PlacedError
from idxverify.formats.tvm.function import read_function
from idxverify.formats.tvm.outer import Found, find_functions
from idxverify.formats.tvm.source import Source, parse_source
from idxverify.ir.program import Program


class Functions(dict[str, Program]):
    """Those that could be read. Looking up another raises the error that `unread` has for it."""

    def __init__(self, results: Mapping[str, Program | InputError]) -> None:
        super().__init__({n: r for n, r in results.items() if isinstance(r, Program)})
        self.unread = {n: r for n, r in results.items() if isinstance(r, InputError)}

    def __missing__(self, name: str) -> Program:
        raise self.unread.get(name) or KeyError(name)

    def __repr__(self) -> str:
        unread = f", unread: {', '.join(self.unread)}" if self.unread else ""
        return super().__repr__() + unread


def read_tvmscript(text: str) -> Functions:
    """Each `prim_func` of a function, a module or a whole file, by name."""
    functions = Functions(read_each(text))
    if not functions:
        raise next(iter(functions.unread.values()))
    return functions


def read_each(text: str) -> dict[str, Program | InputError]:
    """Each `prim_func`, or why it cannot be read. A name that several have gets its path."""
    if not isinstance(text, str):
        raise InputError(f"Expected the script's text, not {type(text).__name__}. Use read_text().")
    if len(text) > limits.FILE_CHARACTERS:
        raise InputError(f"A script is limited to {limits.FILE_CHARACTERS} characters.")
    try:
        source = parse_source(text)
        found = find_functions(source)
    except (RecursionError, MemoryError):
        raise InputError("The script nests too deeply to read.") from None
    if not found:
        none = InputError("Found no function under @T.prim_func. Include the decorator's line.")
        raise next(iter(source.skipped.values()), none)
    return {key: _read(each, source) for key, each in zip(_keys(found), found, strict=True)}


def is_tvmscript(text: str) -> bool:
    return bool(re.search(r"@[\w.]*prim_func\b", text))


def _read(function: Found, source: Source) -> Program | InputError:
    node = function.node
    for line, fault in source.skipped.items():
        if node.lineno <= line <= (node.end_lineno or node.lineno):
            return fault
    try:
        return read_function(node, function.outer)
    except PlacedError as error:
        return InputError(f"Line {error.line}: {error}")
    except InputError as error:
        return InputError(f"Line {node.lineno}: {error}")
    except (RecursionError, MemoryError):
        return InputError(f"Line {node.lineno}: {node.name} nests too deeply to read.")


def _keys(functions: Sequence[Found]) -> list[str]:
    """The name, or else the path, or else the path and the line."""
    names = Counter(function.node.name for function in functions)
    paths = Counter(function.path for function in functions)
    keys = []
    for node, path, _ in functions:
        key = node.name if names[node.name] == 1 else ".".join(path)
        keys.append(key if paths[path] == 1 else f"{key}:{node.lineno}")
    return keys
