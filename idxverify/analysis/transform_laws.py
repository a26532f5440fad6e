"""What a proof needs of a domain's transforms.

proofs/ has theorems for the built-in ones. Of any other, only the map toward the logical axes is
taken as given, since that is the index computed: its inverse is proved here, and its lemmas and
its relation go unused.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from idxverify.analysis.coverage import coverage
from idxverify.arith import Scope
from idxverify.domain import Axis, Cute, Domain, Merge, Resize, Split, Transform
from idxverify.domain.swizzles import BitSwizzle, CyclicShift, Xor, ZShape
from idxverify.domain.transforms import Number, Size
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr, conjunction, lift, within
from idxverify.prover import DEFAULT_BUDGET, decide

PROVED_TRANSFORMS = frozenset({Split, Merge, Resize, Xor, ZShape, CyclicShift, BitSwizzle})

_Map = Callable[[Mapping[Axis, Number], Size], tuple[Number, ...]]


def has_theorems(transform: Transform) -> bool:
    """By its exact type, since a subclass can override anything."""
    if isinstance(transform, BitSwizzle) and type(transform.cute) is not Cute:
        return False
    return type(transform) in PROVED_TRANSFORMS


def one_to_one(domain: Domain) -> Iterator[Verdict]:
    """No two live points reach one element, given the domain's assumptions."""
    if not _is_connected(domain):
        yield Verdict("unknown", "", "a hint whose transforms do not lead to its loops")
        return
    for step in domain.transforms:
        if not has_theorems(step):
            yield _comes_back(domain, step, step.far, step.toward_logical, step.toward_loop)


def onto(domain: Domain) -> Iterator[Verdict]:
    """Some live point reaches each element, given the domain's assumptions."""
    unproved = [step for step in domain.transforms if not has_theorems(step)]
    if not unproved:
        yield coverage(domain)
        return
    yield decide(Query(conjunction(a.extent >= 1 for a in domain.logical), domain.assumptions))
    for step in unproved:
        yield _comes_back(domain, step, step.near, step.toward_loop, step.toward_logical)
    element = {axis: axis.index for axis in domain.logical}
    facts = (*domain.assumptions, *_in_bounds(element))
    way = domain.walk_to_loop(dict(element), lambda size: size)
    yield from each_in_turn(_in_bounds(way), facts, Scope(facts))


def each_in_turn(
    claims: Iterable[Expr], facts: Sequence[Expr], scope: Scope, budget: int = DEFAULT_BUDGET
) -> Iterator[Verdict]:
    """Each claim that is proved helps with the later ones."""
    for claim in claims:
        yield (verdict := decide(Query(claim, tuple(facts)), scope, budget=budget))
        if verdict.status == "proved":
            facts, scope = (*facts, claim), scope.assuming(claim)


def _comes_back(
    domain: Domain, step: Transform, axes: Sequence[Axis], there: _Map, back: _Map
) -> Verdict:
    start = {axis: axis.index for axis in axes}
    others = [axis for axis in (*step.near, *step.far) if axis not in start]
    middle = dict(zip(others, map(lift, there(start, lambda size: size)), strict=True))
    end = back(middle, lambda size: size)
    same = conjunction(axis.index == at for axis, at in zip(axes, end, strict=True))
    verdict = decide(Query(same, (*domain.assumptions, *_in_bounds(start | middle))))
    return replace(verdict, statement=f"the two maps of {step} must undo each other")


def _in_bounds(index: Mapping[Axis, Number]) -> list[Expr]:
    return [within(lift(at), axis.extent) for axis, at in index.items()]


def _is_connected(domain: Domain) -> bool:
    """Each step takes axes that are there and makes new ones, and what is left are the loops."""
    if len({axis.name for axis in domain.axes}) < len(domain.axes):
        return False
    left = list(domain.logical)
    for step in domain.transforms:
        kept = [axis for axis in left if axis not in step.near]
        if len(kept) + len(step.near) != len(left):
            return False
        left = [*kept, *step.far]
    return set(left) == set(domain.loop)
