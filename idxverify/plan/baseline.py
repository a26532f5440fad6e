"""Rules of thumb for predicates, to set beside a plan.

"nvfuser" models nvFuser's code at `NVFUSER_COMMIT`. "proposed" is a draft for nvFuser that guards
the input of a resize too, and that does not follow a split through a merge that runs backward.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from idxverify.domain import SIDES, Axis, Bound, Domain, Edge, Launch, Merge, Resize, Split
from idxverify.errors import InputError
from idxverify.evidence.verdict import Verdict
from idxverify.expr import ONE, ZERO, Op
from idxverify.plan.implication import Implications
from idxverify.plan.planning import check_planning_arguments
from idxverify.plan.user_predicates import check_predicates

Rules = Literal["proposed", "nvfuser"]
NVFUSER_COMMIT = "81c4b22"


@dataclass(frozen=True, eq=False)
class Baseline:
    """The comparisons that the rules ask for, and whether those are right."""

    bounds: tuple[Bound, ...]
    trivial: tuple[Bound, ...]  # those of them that always hold, which a simplifier would drop
    verdict: Verdict


def baseline_predicates(domain: Domain, rules: Rules = "proposed") -> Baseline:
    """Guard the logical axes, idle threads, and reachable splits that may not divide.

    The "proposed" rules add resizes that may pad. Those of "nvfuser", as of its commit 81c4b22,
    add splits that may not divide and that feed a merge on the way to the logical axes.
    """
    check_planning_arguments(domain, "floor")
    if rules not in get_args(Rules):
        raise InputError(f'rules is "proposed" or "nvfuser", not {rules!r}.')
    bounds, implications = baseline_bounds(domain, rules), Implications(domain)
    trivial = tuple(b for b in bounds if implications.ask((), b.edge, quickly=True).follows)
    return Baseline(bounds, trivial, check_predicates(domain, bounds))


def baseline_bounds(domain: Domain, rules: Rules) -> tuple[Bound, ...]:
    edges = {*_logical_edges(domain), *_thread_edges(domain), *_split_edges(domain, rules)}
    if rules == "proposed":
        edges.update(_resize_edges(domain))
    return tuple(bound for bound in domain.bounds if bound.edge in edges)


def _logical_edges(domain: Domain) -> list[Edge]:
    return [(axis, side) for axis in domain.logical for side in SIDES]


def _thread_edges(domain: Domain) -> list[Edge]:
    return [(step.inputs[0], "upper") for step in domain.transforms if isinstance(step, Launch)]


def _split_edges(domain: Domain, rules: Rules) -> list[Edge]:
    return [(split.inputs[0], "upper") for split in flagged_splits(domain, rules)]


def flagged_splits(domain: Domain, rules: Rules) -> Iterator[Split]:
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
        elif isinstance(transform, Merge) and transform.reversed and rules == "nvfuser":
            # Run backward, a merge joins two indices just as a split does.
            whole, outer, inner = transform.tiling
            reachable.update((outer, inner) if whole in reachable else (inner,))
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
