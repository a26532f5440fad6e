"""Judging under facts on arrays, and finding arrays that meet them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from idxverify.errors import InputError
from idxverify.evidence.proof import where_defined
from idxverify.evidence.query import Query
from idxverify.evidence.search import OpenPoint
from idxverify.evidence.solver import Outcome, solve
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    Evaluator,
    Expr,
    Op,
    Point,
    const,
    disjunction,
    fold,
    negate,
    rewrite,
    substitute,
    var,
    variables,
)
from idxverify.expr.every import Every, fresh_positions
from idxverify.prover.arrays.distance import at_a_distance
from idxverify.prover.arrays.instances import elements, instances
from idxverify.prover.prove import decide, find_example

Judge = Callable[[tuple[Expr, ...]], Verdict]

_LENGTHS = (2, 4, 8, 16, 64)
_MOST_ELEMENTS = 300
_MOST_REPLAYED, _MOST_FILLERS = 10_000, 4


def judge_with_arrays(
    judge: Judge, subject: Expr, plain: Sequence[Expr], facts: Sequence[Every], budget: int
) -> Verdict:
    """`judge` decides about the subject under plain assumptions."""
    steps, consequences = _consequences(plain, facts, subject)
    verdict = judge((*plain, *consequences))
    if verdict.status == "proved":
        return replace(verdict, queries=(*verdict.queries, *steps))
    for written_out in _short_arrays(facts):
        given = (*plain, *written_out)
        if solve(given, budget).impossible:
            continue
        short = judge(given)
        if short.counterexample is not None:
            point = _replayed(short.counterexample, [subject, *plain], facts)
            assert point is not None
            return replace(short, counterexample=point)
    if (found := verdict.counterexample) and (point := _filled(found, [subject, *plain], facts)):
        return replace(verdict, counterexample=point)
    verdict = replace(verdict, queries=())  # they say less than the facts, so may well be false
    if verdict.status == "unknown":
        return verdict
    method = "finding neither a proof nor a counterexample with short arrays"
    return replace(verdict, status="unknown", method=method, counterexample=None, details=())


def _consequences(
    plain: Sequence[Expr], facts: Sequence[Every], *roots: Expr
) -> tuple[list[Query], list[Expr]]:
    read = elements([*roots, *plain], facts)
    at_ends = [part for fact in facts for part in _at_ends(fact)]
    steps, found = [], [*instances(facts, [*roots, *plain]), *at_ends]
    for fact in facts:
        for step, lemmas in at_a_distance(fact, [x for x in facts if x is not fact], read, plain):
            steps.append(step)
            found += lemmas
    return steps, list(dict.fromkeys(found))


def _short_arrays(facts: Sequence[Every]) -> Iterator[list[Expr]]:
    """The facts written out in full, for spans of growing length."""
    for length in _LENGTHS:
        if sum(length ** len(fact.spans) for fact in facts) <= _MOST_ELEMENTS:
            yield [part for fact in facts for part in _written_out(fact, length, ())]


def _written_out(fact: Every, length: int, values: tuple[Expr, ...]) -> Iterator[Expr]:
    if len(values) == len(fact.spans):
        yield fold(fact.instance(values))
        return
    bound = {span.name: value for span, value in zip(fact.spans, values, strict=False)}
    start, stop = (substitute(end, bound) for end in fact.spans[len(values)][1:])
    inside, _ = replace(fact, spans=fact.spans[: len(values)]).at(values)
    yield disjunction([negate(inside), fold(stop - start) <= length])
    for offset in range(length):
        yield from _written_out(fact, length, (*values, fold(start + offset)))


def _filled(point: Point, roots: Sequence[Expr], facts: Sequence[Every]) -> Point | None:
    """Where the arrays must be long: the point's own elements, and one value for all the rest."""
    fillers = itertools.islice(dict.fromkeys([0, *point.values()]), _MOST_FILLERS)
    return next(filter(None, (_replayed(point, roots, facts, filler) for filler in fillers)), None)


def _replayed(
    point: Point, roots: Sequence[Expr], facts: Sequence[Every], filler: int = 0
) -> Point | None:
    """With just the elements that the facts span and that the roots read, if it meets the facts."""
    scalars = {name: value for name, value in point.items() if "[" not in name}
    unset = (name for fact in facts for name in fact.free_variables if name not in scalars)
    replay = OpenPoint(scalars | dict.fromkeys(unset, 0), lambda name: point.get(name, filler))
    Evaluator(*roots)(replay)
    if not all(fact.holds_at(replay, _MOST_REPLAYED) for fact in facts):
        return None
    in_order = sorted(replay, key=lambda name: (name.partition("[")[0], len(name), name))
    return {name: replay[name] for name in in_order}


def array_example(plain: Sequence[Expr], facts: Sequence[Every], budget: int) -> Outcome:
    """Raises if no arrays meet the facts. Where only long ones do, there is no point."""
    for written_out in _short_arrays(facts):
        if (point := solve([*plain, *written_out], budget).point) is not None:
            return Outcome(point=_replayed(point, plain, facts))
    find_example(plain, budget)
    given = [*plain, *_consequences(plain, facts)[1]]
    if solve(given, budget).impossible:
        raise InputError(
            "No values meet these assumptions, so they would prove anything: "
            f"{'; '.join(map(str, [*facts, *plain]))}. Correct or drop one of them."
        )
    if _arithmetic_progressions_will_do(given, facts, budget):
        return Outcome()
    return Outcome(stopped_by="finding no arrays that meet the assumptions")


def _at_ends(fact: Every) -> Iterator[Expr]:
    for sides in itertools.product((0, 1), repeat=len(fact.spans)):
        bound: dict[str, Expr] = {}
        for (name, start, stop), side in zip(fact.spans, sides, strict=True):
            bound[name] = fold(substitute(stop - 1 if side else start, bound))
        yield where_defined(fold(fact.instance(list(bound.values()))))


def _arithmetic_progressions_will_do(
    plain: Sequence[Expr], facts: Sequence[Every], budget: int
) -> bool:
    """Choose A[u] = a + b * u to meet the plain facts, then prove that it meets the others."""

    def progression(node: Expr) -> Expr:
        if node.op is not Op.LOAD:
            return node
        terms = (var(f"step {axis} of {node.name}") * index for axis, index in enumerate(node.args))
        return reduce(Expr.__add__, terms, var(f"start of {node.name}"))

    claims = []
    for fact in facts:
        anywhere = fresh_positions(fact, *plain)
        claims.append((rewrite(fact.instance(anywhere), progression), variables(*anywhere)))
    point = solve([rewrite(each, progression) for each in plain], budget).point
    if point is None:
        return False
    for claim, bound in claims:
        values = {name: const(point.get(name, 0)) for name in variables(claim) if name not in bound}
        if decide(Query(substitute(claim, values), ()), budget=budget).status != "proved":
            return False
    return True
