"""Whether each access of a function stays within its buffer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from idxverify.check.context import Context, Site, sites
from idxverify.errors import InputError
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.expr import (
    Conditions,
    Evaluator,
    Expr,
    Op,
    as_conditions,
    conjunction,
    evaluates,
    load,
    variables,
    within,
)
from idxverify.expr.walk import reached_when, reads_memory
from idxverify.infer.ragged import find_ragged, with_offsets_in_range
from idxverify.ir import Buffer
from idxverify.ir.program import Program, assumed
from idxverify.prover import DEFAULT_BUDGET, find_example


def assuming(function: object, assume: Conditions, budget: int) -> Program:
    if not isinstance(function, Program):
        hint = " Pick one, as in functions['main']." if isinstance(function, dict) else ""
        raise InputError(f"Expected a function, not {type(function).__name__}.{hint}")
    facts = as_conditions(assume)
    for name in (name for name in variables(*facts) if name not in function.sizes):
        raise InputError(
            f"An assumption names {name}, but the sizes of {function.name} are "
            f"{list(function.sizes)}."
        )
    function = replace(function, requirements=(*function.requirements, *assumed(facts)))
    if find_example(function.assumptions, budget).point is None:
        raise InputError(f"Found no sizes of {function.name} that meet the assumptions.")
    return function


def check_bounds(
    function: Program, assume: Conditions = (), *, budget: int = DEFAULT_BUDGET
) -> Verdict:
    """Decide whether every index that is reached is defined and within its buffer."""
    function = assuming(function, assume, budget)
    verdict = _all_in_bounds(function, budget)
    if verdict.status != "proved" and (ragged := find_ragged(function)):
        return _all_in_bounds(with_offsets_in_range(function, ragged), budget)
    return verdict


def _all_in_bounds(function: Program, budget: int) -> Verdict:
    buffers = {buffer.name: buffer for buffer in (*function.parameters, *function.scratch)}
    root = Context.of(function.assumptions, budget)
    parts = (part for site in sites(function.body, root) for part in _at_site(site, buffers))
    verdict = all_hold(f"every access of {function.name} is in bounds", parts)
    return replace(verdict, assumptions=function.assumptions, requires=function.requires)


def _at_site(site: Site, buffers: dict[str, Buffer]) -> Iterator[Verdict]:
    place = f"line {site.line}: " if site.line else ""
    for expr in site.expressions:
        if reads_memory(expr):
            for node, reached in reached_when(expr).items():
                if node.op is Op.LOAD and node.name in buffers:
                    context = site.context.given(reached)
                    yield _within(buffers[node.name], node.args, context, place)
        yield replace(site.context.decide(evaluates(expr)), statement=place + "an index")
    if site.access is not None:
        yield _within(site.access.buffer, site.access.index, site.context, place)


def _within(buffer: Buffer, index: Sequence[Expr], context: Context, place: str) -> Verdict:
    verdict = context.decide(conjunction(map(within, index, buffer.index_extents)))
    verdict = replace(verdict, statement=f"{place}{load(buffer.name, *index)}")
    if verdict.counterexample is None:
        return verdict
    at, shape = (Evaluator(*part)(verdict.counterexample) for part in (index, buffer.index_extents))
    return verdict if None in at else replace(verdict, details=(f"{at} is outside {shape}",))
