"""One condition, on the outer loops alone, under which the inner loops need no predicate."""

from collections.abc import Collection, Iterator, Sequence

from idxverify.arith import Scope
from idxverify.domain import Axis, Domain
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    FALSE,
    ZERO,
    Expr,
    Op,
    conjunction,
    const,
    evaluate,
    evaluates,
    fold,
    negate,
    postorder,
    select,
    substitute,
    variables,
    with_args,
)
from idxverify.plan.implication import Implications
from idxverify.plan.liveness import unenforced_bound
from idxverify.prover import DEFAULT_BUDGET, decide

Span = tuple[Expr, Expr]  # the least and the greatest value over the inner loops


def hoisted_guard(
    domain: Domain,
    conditions: Sequence[Expr],
    inner: Collection[Axis],
    budget: int = DEFAULT_BUDGET,
) -> Expr:
    """It is proved to imply the conditions, which use floor division, at every inner point."""
    facts = [*domain.assumptions, *domain.loop_ranges]
    spans = {axis.index: (ZERO, fold(axis.extent - 1)) for axis in inner}
    parts: list[Expr] = []
    for condition in conditions:
        scope = Scope([*facts, *parts])
        for candidate in _candidates(condition, spans, scope):
            query = Query(condition, (*facts, *parts, candidate))
            if decide(query, budget=budget // 10).status == "proved":
                parts.append(candidate)
                break
        else:
            return FALSE
    return conjunction(parts)


def _candidates(condition: Expr, spans: dict[Expr, Span], scope: Scope) -> Iterator[Expr]:
    """The first or the last iteration is exact if it is enough. A remainder can defeat both."""
    upper = condition.op is Op.LT
    yield fold(substitute(condition, {index.name: span[upper] for index, span in spans.items()}))
    for tight in (True, False):
        if (span := _span(condition.args[0], spans, scope, tight)) is not None:
            yield fold(with_args(condition, [span[upper], condition.args[1]]))


def _span(index: Expr, spans: dict[Expr, Span], scope: Scope, tight: bool) -> Span | None:
    """A guess, for the forms that transforms give an index: each factor and divisor is a size."""
    found = dict(spans)
    for node in postorder(index, done=found):
        args = [found[arg] for arg in node.args]
        if all(low is high for low, high in args):
            found[node] = (fixed := with_args(node, [low for low, _ in args])), fixed
            continue
        (low, high), (other_low, other_high) = args[0], args[-1]
        if node.op in (Op.ADD, Op.MUL, Op.DIV):
            found[node] = with_args(node, [low, other_low]), with_args(node, [high, other_high])
        elif node.op is Op.SUB:
            found[node] = low - other_high, high - other_low
        elif node.op is Op.MOD:
            divisor = node.args[1]
            no_wrap = low // divisor == high // divisor if tight else FALSE
            found[node] = (
                fold(select(no_wrap, low % divisor, 0)),
                fold(select(no_wrap, high % divisor, divisor - 1)),
            )
        elif node.is_condition:
            found[node] = FALSE, node
        elif (ends := _constant_span(node, scope)) is not None:
            found[node] = ends
        else:
            return None
    return found[index]


def _constant_span(node: Expr, scope: Scope) -> Span | None:
    low, high = scope.range(node)
    return None if float in (type(low), type(high)) else (const(low), const(high))


def check_hoisted(
    domain: Domain, guard: Sequence[Expr], inner: Collection[Axis], budget: int = DEFAULT_BUDGET
) -> Verdict:
    names = [axis.name for axis in inner]
    inner_uses = (name for name in variables(*guard) if name in names)
    if (name := next(inner_uses, None)) is not None:
        raise InputError(
            f"A hoisted guard stands outside {', '.join(names)}, so it cannot use {name}."
        )
    whole, loops = conjunction(guard), (*domain.assumptions, *domain.loop_ranges)
    statement = f"where {whole}, the loops over {', '.join(names)} need no predicate"
    live = conjunction(bound.condition for bound in reversed(domain.bounds))
    facts = (*loops, *guard)
    fault: Verdict | None = decide(Query(evaluates(whole), loops), budget=budget)
    if fault is not None and fault.status == "proved":
        fault = unenforced_bound(Implications(domain, budget), facts, Scope(facts), budget)
    queries = (Query(evaluates(whole), loops), Query(live, facts))
    if fault is None:
        never = decide(Query(negate(whole), loops), budget=0).status == "proved"
        details: tuple[str, ...] = ("but the guard never holds",) if never else ()
        return Verdict(
            "proved",
            statement,
            "bounding each axis",
            domain.assumptions,
            None,
            details,
            queries=queries,
        )
    point, details = fault.counterexample, fault.details
    if point is not None and evaluate(whole, point):
        broken = next(b for b in reversed(domain.bounds) if not evaluate(b.condition, point))
        index = evaluate(domain.indices[broken.axis], point)
        details = (f"the guard holds, but {broken.axis.name} is {index}, outside {broken.axis}",)
    return Verdict(
        fault.status, statement, fault.method, domain.assumptions, point, details, queries=queries
    )
