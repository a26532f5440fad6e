"""From pasted text to Python's syntax tree."""

import ast
import io
import re
import tokenize
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from idxverify.errors import InputError
from idxverify.formats.pasted import without_log_marks, without_prose

# Python 3.11 cannot parse `def f[n](...)`, which TVM prints under later versions.
_TYPE_PARAMETERS = re.compile(r"([ \t]*(?:def|class) \w+)\[([\w ,:]*)\]")
# Each costs one more parse of the file.
_MOST_SKIPPED = 32


class Source(NamedTuple):
    tree: ast.AST
    type_parameters: dict[int, list[str]]  # by the line of their def or class
    skipped: dict[int, InputError]  # statements that this Python cannot parse, by first line
    skipped_names: set[str]  # every name in them


def parse_source(text: str) -> Source:
    """A statement that cannot be parsed, such as one of a later Python, spoils only itself."""
    text = "\n".join(text.removeprefix("\ufeff").replace("\xa0", " ").splitlines())
    lines = without_prose(without_log_marks(text).split("\n"), r"@ *[\w.]*prim_func\b")
    type_parameters = _take_type_parameters(lines)
    skipped: dict[int, InputError] = {}
    skipped_names: set[str] = set()
    while isinstance(parsed := _parse(lines), SyntaxError):
        line = parsed.lineno or 1
        fault = InputError(f"Line {line}: this is not Python: {parsed.msg}.")
        # Where the indentation is in doubt, so is the end of each function.
        span = None if isinstance(parsed, IndentationError) else _statement_at(lines, line)
        if span is None or span.start + 1 in skipped or len(skipped) == _MOST_SKIPPED:
            raise next(iter(skipped.values()), fault)
        statement = "\n".join(lines[span])
        if "prim_func" in statement:  # to skip it might hide a function
            raise fault
        skipped[span.start + 1] = fault
        skipped_names.update(re.findall(r"\w+", statement))
        lines[span] = [_stand_in(statement), *[""] * (span.stop - span.start - 1)]
    return Source(parsed, type_parameters, skipped, skipped_names)


def _take_type_parameters(lines: list[str]) -> dict[int, list[str]]:
    taken = {}
    for k, line in enumerate(lines):
        if found := _TYPE_PARAMETERS.match(line):
            taken[k + 1] = [part.partition(":")[0].strip() for part in found[2].split(",")]
            lines[k] = found[1] + line[found.end() :]
    return taken


def _parse(lines: list[str]) -> ast.AST | SyntaxError:
    code = (line for line in lines if line.strip() and line.strip()[0] != "#")
    header = ["if True:"] if next(code, "").startswith((" ", "\t")) else []
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            return ast.increment_lineno(ast.parse("\n".join([*header, *lines])), -len(header))
    except SyntaxError as error:
        error.lineno = max((error.lineno or 1) - len(header), 1)
        return error
    except ValueError as error:
        raise InputError(f"This is not Python: {error}.") from None


def _statement_at(lines: list[str], line: int) -> slice | None:
    """The lines of the statement, or of the head of the block, that this line is part of."""
    try:
        return next((span for span in _statements(lines) if span.start < line <= span.stop), None)
    except (tokenize.TokenError, SyntaxError):
        return None


def _statements(lines: list[str]) -> Iterator[slice]:
    layout = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT)
    start = None
    for token in tokenize.generate_tokens(io.StringIO("\n".join(lines) + "\n").readline):
        if start is None and token.type not in layout:
            start = token.start[0] - 1
        if start is not None and token.type == tokenize.NEWLINE:
            yield slice(start, token.start[0])
            start = None


def _stand_in(statement: str) -> str:
    """A line that does nothing, and takes the same place among the blocks."""
    code = statement.lstrip()
    indent = statement[: len(statement) - len(code)]
    opens_block = re.search(r":\s*(#.*)?\Z", code)
    body = "" if opens_block else " pass"
    if definition := re.match(r"(?:async )?(def|class) (\w+)", code):
        return f"{indent}{definition[1]} {definition[2]}():{body}"
    if code.startswith("@"):
        return f"{indent}@skipped"
    if clause := re.match(r"(elif|except)\b", code):
        return f"{indent}{clause[1]} True:{body}"
    return f"{indent}if True:" if opens_block else f"{indent}pass"
