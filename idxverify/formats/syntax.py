"""Expressions in either syntax: the notation, or C as it stands in a kernel."""

from collections.abc import Mapping, Sequence
from typing import Literal

from idxverify.errors import InputError
from idxverify.expr import Expr, ExprLike, as_conditions, as_expr
from idxverify.formats.c.plain import IndexCode, at_width, parse_c, parse_index_code
from idxverify.formats.c.source import Source
from idxverify.formats.c.types import WIDE_BYTES
from idxverify.formats.c.values import as_truth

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


def parse_guards(
    texts: Sequence[str],
    syntax: Syntax,
    facts: Sequence[Expr] = (),
    indices: Mapping[str, Expr] | None = None,
) -> IndexCode:
    """Conditions on unbounded sizes and indices. The facts tell where C's types do not matter."""
    if not is_c(syntax):
        return IndexCode(as_conditions(texts), ())
    code = parse_index_code(texts, facts, indices)
    return code._replace(exprs=tuple(map(as_truth, code.exprs)))


def parse_conditions(texts: Sequence[str], syntax: Syntax) -> tuple[Expr, ...]:
    return parse_guards(texts, syntax).exprs


def parse_loosely(texts: Sequence[str], syntax: Syntax) -> tuple[Expr, ...]:
    """With C's undeclared names as int64_t: enough to find faults in the text, and its names."""
    if not is_c(syntax):
        return as_conditions(texts)
    return tuple(at_width(fact, WIDE_BYTES) for fact in Source(True, texts).given)
