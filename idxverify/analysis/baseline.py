"""A model of nvFuser's rules of thumb for predicates, to set beside a plan."""

from collections.abc import Iterator
from dataclasses import dataclass

from idxverify.analysis.implication import Implications
from idxverify.analysis.user_predicates import check_predicates
from idxverify.domain import SIDES, Axis, Bound, Domain, Edge, Merge, Resize, Split
from idxverify.evidence.verdict import Verdict
from idxverify.expr import ONE, ZERO, Op


@dataclass(frozen=True, eq=False)
class Baseline:
    """The comparisons that the rules ask for, and whether those are right."""

    bounds: tuple[Bound, ...]
    trivial: tuple[Bound, ...]  # those of them that always hold, which a simplifier would drop
    verdict: Verdict


def baseline_predicates(domain: Domain) -> Baseline:
    """Guard the logical axes, reachable splits that may not divide, and resizes that may pad."""
    bounds, implications = baseline_bounds(domain), Implications(domain)
    trivial = tuple(b for b in bounds if implications.ask((), b.edge, quickly=True).follows)
    return Baseline(bounds, trivial, check_predicates(domain, bounds))


def baseline_bounds(domain: Domain) -> tuple[Bound, ...]:
    edges = {*_logical_edges(domain), *_split_edges(domain), *_resize_edges(domain)}
    return tuple(bound for bound in domain.bounds if bound.edge in edges)


def _logical_edges(domain: Domain) -> list[Edge]:
    return [(axis, side) for axis in domain.logical for side in SIDES]


def _split_edges(domain: Domain) -> list[Edge]:
    return [(split.inputs[0], "upper") for split in flagged_splits(domain)]


def flagged_splits(domain: Domain) -> Iterator[Split]:
    """An overflow of a split's inner axis escapes the logical guards, as does one of its heirs'."""
    reachable: set[Axis] = set()
    for transform in domain.transforms:
        if isinstance(transform, Split) and not transform.reversed:
            whole, outer, inner = transform.tiling
            reachable.add(inner)
            if whole in reachable and transform.factor is not ONE and transform.holes is not ZERO:
                yield transform
            elif whole in reachable:
                reachable.add(outer)
        elif isinstance(transform, Merge) and transform.inputs[0] in reachable:
            reachable.add(transform.outputs[0])


def _resize_edges(domain: Domain) -> list[Edge]:
    """The rule passes over forward resizes, and over those known to only slice."""
    return [
        (resize.inputs[0], side)
        for resize in domain.transforms
        if isinstance(resize, Resize) and not resize.reversed
        if not all(w.op is Op.CONST and w.value <= 0 for w in (resize.left, resize.right))
        for side in SIDES
    ]
