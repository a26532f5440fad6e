"""Claims in either syntax: the notation, or C as it stands in a kernel."""

from collections.abc import Iterable, Iterator
from typing import Literal

from idxverify.arith import Scope
from idxverify.errors import InputError
from idxverify.expr import Conditions, Expr, ExprLike, as_conditions, as_expr, var, variables
from idxverify.expr.parse import listed
from idxverify.formats.c import BUILT_IN, as_truth, parse_c, unsigned_operands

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


def sign_caveats(texts: Iterable[ExprLike], facts: tuple[Expr, ...]) -> Iterator[str]:
    """Where CUDA's unsigned arithmetic could part from the signed reading of C text."""
    written = (text for text in texts if isinstance(text, str))
    operands = dict.fromkeys(operand for text in written for operand in unsigned_operands(text))
    scope = Scope(facts) if operands else None
    for operand in operands:
        if scope is not None and not scope.holds(operand >= 0):
            yield (
                f"{operand} is not negative. It meets one of CUDA's built-in variables, which "
                "are unsigned; cast that to a signed type to lift this."
            )
