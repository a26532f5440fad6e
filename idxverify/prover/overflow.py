"""Whether every value computed on the way to an expression fits an integer type."""

import re
from collections.abc import Iterator
from dataclasses import replace

from idxverify.arith import Scope
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.evidence.solver import DEFAULT_BUDGET
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    TRUE,
    Expr,
    Op,
    apply,
    conjunction,
    evaluate,
    negate,
)
from idxverify.expr.walk import reached_when
from idxverify.prover.prove import decide


def type_range(dtype: str) -> tuple[int, int]:
    match = re.fullmatch(r"(u?)int(8|16|32|64|128)", str(dtype))
    if match is None:
        raise InputError(f"{dtype!r} is not an integer type. Name one such as int32 or uint64.")
    bits = int(match[2])
    return (0, (1 << bits) - 1) if match[1] else (-(1 << bits - 1), (1 << bits - 1) - 1)


def decide_fits(
    root: Expr, dtype: str, assumptions: tuple[Expr, ...], *, budget: int = DEFAULT_BUDGET
) -> Verdict:
    low, high = type_range(dtype)
    statement = f"every subexpression of {root} fits {dtype}"
    scope = Scope(assumptions)
    claims, undecided = [], None
    for node, reached in _reached_values(root):
        fits = apply(Op.AND, node >= low, node <= high)
        claims.append(fits if reached is TRUE else apply(Op.OR, negate(reached), fits))
        verdict = decide(Query(claims[-1], assumptions), scope, budget=budget)
        if verdict.counterexample is not None:
            value = evaluate(node, verdict.counterexample)
            details = verdict.details if value is None else (f"{node} is {value}",)
            return replace(verdict, statement=statement, details=details)
        if verdict.status == "unknown":
            undecided = replace(verdict, statement=statement, details=(f"undecided for {node}",))
    if undecided is not None:
        return undecided
    query = Query(conjunction(claims), assumptions)
    return Verdict("proved", statement, "bounding each in turn", assumptions, queries=(query,))


def _reached_values(root: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Each integer computed, innermost first, with the condition under which it is."""
    for node, reached in reached_when(root).items():
        if node.op is Op.TRUNCMOD:  # C leaves a % b undefined where a / b overflows
            yield apply(Op.TRUNCDIV, *node.args), reached
        if not node.is_condition:
            yield node, reached
