"""That no element is written while something else may read or write it.

This is for buffers with no `StoreHint`. Two executions are compared in each case in which nothing
orders them. With an `InverseHint` it is enough that an element tells who touches it.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache, partial

from idxverify.check.barriers import barriers_are_uniform
from idxverify.check.context import Context
from idxverify.check.execution import Execution, equal, loops_down_to, on_one_copy, shared_depth
from idxverify.check.obligation import Obligation, unmet
from idxverify.check.separation import unseparated
from idxverify.check.sites import Site
from idxverify.check.survey import Survey, label
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.expr import (
    FALSE,
    Expr,
    conjuncts,
    disjunction,
    substitute,
    unflatten,
    var,
    variables,
)
from idxverify.ir import (
    BLOCK_AXES,
    PARALLEL_AXES,
    THREAD_AXES,
    Allocate,
    Buffer,
    For,
    Store,
    is_private,
)
from idxverify.ir.hints import digits_of


def obligations(survey: Survey) -> Iterator[Obligation]:
    for buffer in survey.accesses:
        if buffer not in survey.program.hints.stores:
            yield from _of_buffer(survey, buffer)


def has_no_race(survey: Survey, buffer: Buffer) -> Iterator[Verdict]:
    return (each.verdict for each in survey.obligations(obligations) if each.buffer is buffer)


def _of_buffer(survey: Survey, buffer: Buffer) -> Iterator[Obligation]:
    statement = f"there is no race on {label(buffer)}"
    allocation = site.statement if (site := survey.allocations.get(buffer)) else None
    if isinstance(allocation, Allocate) and allocation.fill and buffer.memory != "registers":
        yield Obligation(statement, lambda: [unmet("only registers are filled")], ("race",), buffer)

    @cache
    def ownership(site: Site) -> Verdict:
        return all_hold("", _is_its_owner(survey, buffer, site))

    def steps(a: Site, b: Site, cases: Sequence[Sequence[Expr]]) -> Iterator[Verdict]:
        if _agents(a) == _agents(b) and all(ownership(x).status == "proved" for x in (a, b)):
            yield from map(ownership, (a, b))
            return
        yield from barriers_are_uniform(survey, a.launch)
        yield from (_apart(survey, a, b, case) for case in cases)

    for a, b in itertools.combinations_with_replacement(survey.accesses[buffer], 2):
        if _conflict(a, b) and (cases := list(_unordered(survey, buffer, a, b))):
            yield Obligation(statement, partial(steps, a, b, cases), ("race",), buffer, (a, b))


def _conflict(a: Site, b: Site) -> bool:
    stores = [site.access for site in (a, b) if isinstance(site.access, Store)]
    both_atomic = len(stores) == 2 and all(store.is_atomic for store in stores)
    return a.launch == b.launch and bool(stores) and not both_atomic


def _unordered(survey: Survey, buffer: Buffer, a: Site, b: Site) -> Iterator[list[Expr]]:
    """The cases in which two executions use one copy of the buffer, and either may go first."""
    one, other = Execution.any(survey, a), Execution.any(survey, b, "'")
    loops = loops_down_to(a, shared_depth(a, b))
    in_one_grid = one.grid is not None and one.grid is other.grid
    same_copy, same_turn = on_one_copy(survey, buffer, one, other), list[Expr]()
    for _, loop in loops:
        if loop.binding == "parallel":
            yield [*same_copy, *same_turn, one.point[loop.name] != other.point[loop.name]]
        if loop.binding not in PARALLEL_AXES:
            same_turn += equal(one.point, other.point, [loop.name])
    if one.grid is None or not in_one_grid:
        return
    on_host = (loop.name for level, loop in loops if level < one.grid.depth)
    same_launch = [*same_copy, *equal(one.point, other.point, on_host)]
    blocks, threads = ([x for x in axes if x in one.thread] for axes in (BLOCK_AXES, THREAD_AXES))

    def differ(axes: Sequence[str]) -> Expr:
        shared = (axis for axis in axes if not is_private(buffer, axis))
        return disjunction(one.thread[axis] != other.thread[axis] for axis in shared)

    if differ(blocks) is not FALSE:
        yield [*same_launch, differ(blocks)]
    if differ(threads) is not FALSE:
        same_block = equal(one.thread, other.thread, blocks)
        for case in (case for case in unseparated(one, other) if case is not FALSE):
            yield [*same_launch, *same_block, *conjuncts(case), differ(threads)]


def _apart(survey: Survey, a: Site, b: Site, case: Sequence[Expr]) -> Verdict:
    one, other = Execution.any(survey, a), Execution.any(survey, b, "'")
    claim = disjunction(x != y for x, y in zip(one.index, other.index, strict=True))
    facts = [part for fact in (*one.happens, *other.happens, *case) for part in conjuncts(fact)]
    # An index into a tile seldom needs the guards on the sizes, which only slow the solver.
    named = set(variables(claim, case[-1]))
    near = [fact for fact in facts if set(variables(fact)) <= named]
    if named.isdisjoint(survey.program.sizes) and len(near) < len(facts):
        verdict = Context.of(near, survey.root.budget).decide(claim)
        if verdict.status == "proved":
            return verdict
    return survey.root.given(*facts).decide(claim)


def _agents(site: Site) -> list[tuple[str, str]]:
    return [(loop.name, loop.binding) for loop in _unordered_loops(site)]


def _unordered_loops(site: Site) -> list[For]:
    return [loop for loop in site.context.loops if not loop.is_ordered]


def _is_its_owner(survey: Survey, buffer: Buffer, site: Site) -> Iterator[Verdict]:
    """That one function of the element and the sizes gives each unordered loop's index."""
    hint, grid = survey.program.hints.inverses.get(buffer), survey.grid_around(site)
    loops, access = _unordered_loops(site), site.access
    assert access is not None
    if hint is None or not hint.writers or len(hint.radices) != len(access.index):
        yield unmet("a hint gives its inverse")
        return
    if grid is not None and not grid.extents.keys() <= {loop.binding for loop in loops}:
        yield unmet("it lies in a loop over each axis")
    digits = {
        digit.name: value
        for names, index, radices in zip(
            digits_of(hint.radices), access.index, hint.radices, strict=True
        )
        for digit, value in zip(names, unflatten(index, radices), strict=True)
    }
    owner, known = hint.writers[0].point, {*digits, *survey.program.sizes}
    radices = [radix for of_axis in hint.radices for radix in of_axis]
    if not all(x.name in owner and set(variables(owner[x.name], *radices)) <= known for x in loops):
        yield unmet("its inverse depends on the element alone")
        return
    shared = (x for x in loops if x.binding == "parallel" or not is_private(buffer, x.binding))
    for loop in shared:
        yield site.context.without_solver(substitute(owner[loop.name], digits) == var(loop.name))
