"""What a proof needs of a domain's transforms. Those without theorems are proved as they come."""

from collections.abc import Iterable, Iterator

from idxverify.domain import Domain, Lemma, Transform, truncating
from idxverify.domain.laws import (
    has_theorems,
    is_defined,
    keeps_extents_positive,
    proved_lemmas,
    returns_to_logical,
    returns_to_loops,
)
from idxverify.errors import InputError
from idxverify.evidence.verdict import Verdict, show_point
from idxverify.expr import Expr


def one_to_one(domain: Domain) -> Iterator[Verdict]:
    """No two live points reach one element, given the domain's assumptions."""
    if not _is_connected(domain):
        yield Verdict("unknown", "", "a hint whose transforms do not lead to its loops")
        return
    for step in _without_theorems(domain):
        yield _as_premise(step, returns_to_loops(step, domain.assumptions))


def maps_are_inverses(domain: Domain) -> Iterator[Verdict]:
    """From either side, a way that stays within the axes leads back to where it began."""
    for step in _without_theorems(domain):
        yield _as_premise(step, returns_to_loops(step, domain.assumptions))
        yield _as_premise(step, returns_to_logical(step, domain.assumptions))


def trusted_lemmas(domain: Domain, step: Transform) -> Iterable[Lemma]:
    return step.lemmas() if has_theorems(step) else proved_lemmas(step, domain.assumptions)


def trusted_relation(step: Transform) -> list[Expr]:
    return step.relation() if has_theorems(step) else Transform.relation(step)


def require_well_formed(domain: Domain) -> None:
    for step in _without_theorems(domain):
        if (verdict := keeps_extents_positive(step, domain.assumptions)).status != "proved":
            raise InputError(
                f"{step} may give an extent below 1. Add {verdict.statement} to its requirements()."
            )
        if is_defined(step, domain.assumptions).status != "proved":
            raise InputError(f"The maps of {step} may be undefined, as in a division by 0.")


def require_known_dividends(domain: Domain) -> None:
    """C's division is planned for by each transform's word on which indices it divides."""
    for step in _without_theorems(domain):
        for condition in trusted_relation(step):
            if truncating(condition, step.far) is not condition:
                raise InputError(
                    f"{step} divides an index, and no theorem says what C makes of that. "
                    'Use division="floor".'
                )


def _without_theorems(domain: Domain) -> list[Transform]:
    return [step for step in domain.transforms if not has_theorems(step)]


def _as_premise(step: Transform, verdict: Verdict) -> Verdict:
    """Whatever rests on a failed law may still be true, and its point is of this step alone."""
    if verdict.status == "proved":
        return verdict
    where = [f"they do not at {show_point(at)}"] if (at := verdict.counterexample) else []
    statement = f"the proof needs that the two maps of {step} undo each other"
    method = verdict.method if at is None else "a transform with a wrong inverse"
    return Verdict("unknown", statement, method, details=tuple(where))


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
