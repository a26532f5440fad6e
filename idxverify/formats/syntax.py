"""Expressions in either syntax: the notation, or C as it stands in a kernel."""

from typing import Literal

from idxverify.errors import InputError
from idxverify.expr import Expr, ExprLike, as_expr
from idxverify.formats.c.plain import parse_c

Syntax = Literal["python", "c"]


def is_c(syntax: Syntax) -> bool:
    if syntax not in ("python", "c"):
        raise InputError(f'syntax is "python" or "c", not {syntax!r}.')
    return syntax == "c"


def parse(text: ExprLike, syntax: Syntax = "python") -> Expr:
    """Read an expression or a condition. The text is never executed.

    In C, a name that the text does not declare is taken to be int64_t.
    """
    return parse_c(text) if is_c(syntax) and isinstance(text, str) else as_expr(text)
