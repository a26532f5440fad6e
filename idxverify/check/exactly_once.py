"""That the stores to a buffer write each of its elements exactly once.

A solver cannot find this proof, so it goes through the stores' hint, a domain. A domain's live
points map one to one onto the elements that they reach, by the laws of its transforms. It remains
to check that the stores run at just those points, one each, and write those elements.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from idxverify.check.context import Context
from idxverify.check.obligation import Obligation, unmet
from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.domain import Domain
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr, conjunction, disjunction, flatten, negate, product, var, within
from idxverify.ir import Buffer
from idxverify.ir.hints import StoreHint
from idxverify.ir.nodes import Spacing
from idxverify.plan.coverage import coverage
from idxverify.plan.transform_laws import one_to_one


def obligations(survey: Survey) -> Iterator[Obligation]:
    program = survey.program
    for buffer in (*program.outputs, *program.scratch):
        if (hint := program.hints.stores.get(buffer)) is not None:
            statement = f"{buffer.name} is written exactly once at each live point"
            steps = partial(_written_once, survey, buffer, hint)
            yield Obligation(statement, steps, ("rewritten", "unwritten"), buffer)


def position_in(domain: Domain) -> Expr:
    """The row-major position of the element that a loop point reaches."""
    return flatten([domain.indices[a] for a in domain.logical], [a.extent for a in domain.logical])


def stored_at(buffer: Buffer, hint: StoreHint) -> Expr:
    if buffer.spacing is not None:
        return buffer.position(hint.element)
    return position_in(hint.layout or hint.domain)


def _written_once(survey: Survey, buffer: Buffer, hint: StoreHint) -> Iterator[Verdict]:
    root, stores, domain = survey.root, survey.stores_to(buffer), hint.whole
    if hint.layout is not None or hint.reduced is not None:
        yield unmet("its hint is one for global memory")
        return
    if not stores or buffer.strided:
        yield unmet("some store writes it, by position")
        return
    yield root.decide(product(axis.extent for axis in domain.logical) == product(buffer.shape))
    yield from one_to_one(domain)
    yield from once_at_each_live_point([site for site, _ in stores], domain, root)
    for site, store in stores:
        yield site.context.decide(store.index[0] == stored_at(buffer, hint))
    if buffer.spacing is not None:
        yield from _spaced_apart(survey, buffer, hint, buffer.spacing)
    if not all(store.accumulate for _, store in stores):  # a count may stay at zero
        yield coverage(domain)


def _spaced_apart(
    survey: Survey, buffer: Buffer, hint: StoreHint, spacing: Spacing
) -> Iterator[Verdict]:
    """The hinted element is the one that the domain reaches, and no other has its place."""
    yield survey.root.decide(conjunction(spacing.conditions(buffer.shape)))
    for site, _ in survey.stores_to(buffer):
        yield site.context.decide(conjunction(map(within, hint.element, buffer.shape)))
        yield site.context.decide(flatten(hint.element, buffer.shape) == position_in(hint.domain))


def once_at_each_live_point(
    sites: Sequence[Site], domain: Domain, outer: Context, private: Collection[str] = ()
) -> Iterator[Verdict]:
    """In each iteration of the private loops. Any other loop that the domain lacks counts at 0."""
    own = {axis.name: axis for axis in domain.loop}
    nests = [{loop.name: loop.extent for loop in site.context.loops} for site in sites]
    if any(nest.keys() != nests[0].keys() or own.keys() - nest.keys() for nest in nests):
        yield Verdict("unknown", "", "stores whose loops are not those of the hinted domain")
        return
    # At the stores this is not enough: at sizes that break it, no store may be reached.
    yield outer.decide(conjunction(domain.assumptions))
    pinned = [var(name) == 0 for name in nests[0] if name not in own and name not in private]
    for site in sites:
        yield site.context.decide(conjunction(pinned)) if site.obstacle is None else site.obstacle
    inner = (b.condition for b in reversed(domain.bounds) if b.axis not in domain.loop)
    copies = (within(var(name), nests[0][name]) for name in private)
    in_loops = outer.given(*copies, *domain.loop_ranges, *pinned)
    ranges = (within(var(name), extent) for nest in nests for name, extent in nest.items())
    yield in_loops.decide(conjunction(dict.fromkeys(ranges)))
    paths = [site.context.branches[len(outer.branches) :] for site in sites]
    for one, other in itertools.combinations(paths, 2):
        if not any(a is negate(b) or b is negate(a) for a, b in zip(one, other, strict=False)):
            yield in_loops.decide(negate(conjunction([*one, *other])))
    yield from _one_is_taken(paths, in_loops.given(*inner))


def _one_is_taken(paths: Sequence[Sequence[Expr]], context: Context) -> Iterator[Verdict]:
    if not all(paths):
        return
    firsts = list(dict.fromkeys(path[0] for path in paths))
    if not any(a is negate(b) for a, b in itertools.permutations(firsts, 2)):
        yield context.decide(disjunction(firsts))
    for first in firsts:
        if all(rests := [path[1:] for path in paths if path[0] is first]):
            yield from _one_is_taken(rests, context.given(first))
