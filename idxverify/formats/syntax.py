"""Claims in either syntax: the notation, or C as it stands in a kernel."""

from collections.abc import Iterable, Iterator
from typing import Literal

from idxverify.arith import Scope
from idxverify.errors import InputError
from idxverify.expr import (
    Conditions,
    Expr,
    ExprLike,
    as_conditions,
    as_expr,
    var,
    variables,
    within,
)
from idxverify.expr.parse import listed
from idxverify.formats.c import BUILT_IN, as_truth, cast_to_int, parse_c, unsigned_operands

Syntax = Literal["python", "c"]


def parse(text: ExprLike, syntax: Syntax = "python") -> Expr:
    """Read an expression or a condition. The text is never executed."""
    if syntax not in ("python", "c"):
        raise InputError(f'syntax is "python" or "c", not {syntax!r}.')
    return parse_c(text) if syntax == "c" and isinstance(text, str) else as_expr(text)


def parse_conditions(conditions: Conditions, syntax: Syntax) -> tuple[Expr, ...]:
    parsed = [parse(condition, syntax) for condition in listed(conditions)]
    return as_conditions(map(as_truth, parsed) if syntax == "c" else parsed)


def parse_facts(assume: Conditions, syntax: Syntax, subject: Expr) -> tuple[Expr, ...]:
    """In C, with what is true of CUDA's built-in variables."""
    facts = parse_conditions(assume, syntax)
    names = variables(subject, *facts) if syntax == "c" else []
    built_in = (var(n) >= int("Dim" in n) for n in names if BUILT_IN.fullmatch(n))
    return (*facts, *built_in)


def caveats(texts: Iterable[ExprLike], facts: tuple[Expr, ...]) -> Iterator[str]:
    """Where C's types could part from the unbounded reading of its text, as far as facts allow."""
    written, scope = [text for text in texts if isinstance(text, str)], Scope(facts)
    for operand in dict.fromkeys(x for text in written for x in unsigned_operands(text)):
        if not scope.holds(operand >= 0):
            yield (
                f"{operand} is not negative. It meets one of CUDA's built-in variables, which "
                "are unsigned; cast that to a signed type to lift this."
            )
    for operand in dict.fromkeys(x for text in written for x in cast_to_int(text)):
        if not scope.holds(within(operand + 2**31, 2**32)):
            yield f"{operand} fits int32, to which it is cast."
