"""Whether every value computed on the way to an expression fits an integer type."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from idxverify.arith import Scope
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.evidence.search import OpenPoint
from idxverify.evidence.solver import DEFAULT_BUDGET
from idxverify.evidence.verdict import Verdict
from idxverify.expr import TRUE, Expr, Op, apply, evaluate, negate
from idxverify.expr.machine import IntType
from idxverify.expr.walk import reached_when
from idxverify.prover.prove import decide


@dataclass(frozen=True, eq=False)
class Limit:
    """A claim about one operation. A refutation says `name`, and then the value, if any."""

    claim: Expr
    name: str | Expr = ""
    value: Expr | None = None


def integer_type(dtype: str) -> IntType:
    match = re.fullmatch(r"(u?)int(8|16|32|64|128)(_t)?", str(dtype))
    if match is None:
        raise InputError(
            f"{dtype!r} is not an integer type. Name one such as int32 or uint64, or write c "
            "for each operation's own type in C."
        )
    return IntType(int(match[2]), signed=not match[1])


def type_range(dtype: str) -> tuple[int, int]:
    type = integer_type(dtype)
    return type.low, type.high


def decide_fits(
    root: Expr, dtype: str, assumptions: tuple[Expr, ...], *, budget: int = DEFAULT_BUDGET
) -> Verdict:
    fits = integer_type(dtype).fits
    limits = (
        Limit(
            fits(node) if reached is TRUE else apply(Op.OR, negate(reached), fits(node)), node, node
        )
        for node, reached in _reached_values(root)
    )
    return decide_limits(f"every subexpression of {root} fits {dtype}", limits, assumptions, budget)


def decide_limits(
    statement: str, limits: Iterable[Limit], assumptions: tuple[Expr, ...], budget: int
) -> Verdict:
    scope = Scope(assumptions)
    queries, undecided = [], None
    for limit in limits:
        queries.append(Query(limit.claim, assumptions))
        verdict = decide(queries[-1], scope, budget=budget)
        if verdict.counterexample is not None:
            return replace(verdict, statement=statement, details=_details(limit, verdict))
        if verdict.status == "unknown":
            details = (f"undecided for {str(limit.name) or limit.claim}",)
            undecided = replace(verdict, statement=statement, details=details)
    if undecided is not None:
        return undecided
    checked = tuple(queries) or (Query(TRUE, assumptions),)
    return Verdict("proved", statement, "bounding each in turn", assumptions, queries=checked)


def _details(limit: Limit, refuted: Verdict) -> tuple[str, ...]:
    point = OpenPoint(refuted.counterexample or {}, lambda _: 0)
    if evaluate(limit.claim, point) is None:  # it divides by zero, as the verdict says already
        return refuted.details
    if limit.value is None:
        return (str(limit.name),)
    return (f"{limit.name} is {evaluate(limit.value, point)}",)


def _reached_values(root: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Each integer computed, innermost first, with the condition under which it is."""
    for node, reached in reached_when(root).items():
        if node.op is Op.TRUNCMOD:  # C leaves a % b undefined where a / b overflows
            yield apply(Op.TRUNCDIV, *node.args), reached
        if not node.is_condition:
            yield node, reached
