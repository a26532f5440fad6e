"""From C text to declarations and a syntax tree."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from idxverify.errors import InputError
from idxverify.expr.parse import at_column, one_line
from idxverify.formats.c.types import TYPE_WORDS, CType, type_named

_TYPE_WORD = rf"(?:std::)?(?:{'|'.join(sorted(TYPE_WORDS))})\b"
_DECLARATION = re.compile(rf" ?((?:{_TYPE_WORD} ?)+)(?=[*A-Za-z_])(?!{_TYPE_WORD} ?\()([^;]*);?")
_DECLARATOR = re.compile(
    r"[* ]*(?:(?:const|__restrict__)\b[* ]*)*([A-Za-z_][\w.]*) ?(?:\[\w*\])* ?"
)


class Text(NamedTuple):
    line: str
    declarations: list[tuple[str, CType]]
    start: int  # of the expression
    tree: Any  # None if there are only declarations

    def error(self, message: str, position: int) -> InputError:
        return at_column(message, self.line, self.start + position)

    def part(self, tree: Any) -> str:
        return self.line[self.start + tree.meta.start_pos : self.start + tree.meta.end_pos]


def read_text(text: str) -> Text:
    """Declarations such as `unsigned n;` may come before the expression, or stand alone."""
    line = one_line(re.sub(r"/\*.*?\*/", " ", text, flags=re.DOTALL)).rstrip("; ")
    if statement := re.fullmatch(r"(?:\} ?)?(?:else )?(?:if|while) ?(\(.*\)) ?\{?", line):
        line = statement[1]
    if not line:
        raise InputError("The expression is empty.")
    if found := re.search(r"//|\+\+|--|\b(and|or|not|if)\b", line):
        remedy = 'For Python\'s notation, leave out syntax="c" or --syntax c.'
        raise at_column(f"{found[0]} has no place in a C expression. {remedy}", line, found.start())
    declarations: list[tuple[str, CType]] = []
    start = 0
    while match := _DECLARATION.match(line, start):
        try:
            declarations += _declared(*match.groups())
        except InputError as error:
            raise at_column(str(error), line, match.start(1)) from None
        start = match.end()
    return Text(line, declarations, start, _tree(line, start) if start < len(line) else None)


def _declared(type_name: str, declarators: str) -> Iterator[tuple[str, CType]]:
    for declarator in declarators.split(","):
        if (match := _DECLARATOR.fullmatch(declarator)) is None:
            raise InputError(
                "A declaration gives a type and names, as in `unsigned i, n;`. "
                "To give one a value, assume it with C's cast, as in i == (int)(a + b)."
            )
        yield match[1], type_named(type_name)


def _tree(line: str, start: int) -> Any:
    from lark import UnexpectedInput

    try:
        return _parser().parse(line[start:])
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", "") == "$END":
            raise at_column("The C expression ends too soon.", line, len(line)) from None
        column = start + error.column - 1
        raise at_column("This is not a C integer expression.", line, column) from None


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark.open_from_package(
        __name__, "grammar.lark", start="ternary", parser="lalr", propagate_positions=True
    )
