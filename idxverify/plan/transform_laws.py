"""What a proof needs of a domain's transforms.

proofs/ has theorems for the built-in ones. Of any other, only the map toward the logical axes is
taken as given, since that is the index computed: its inverse is proved here, and its lemmas and
its relation go unused.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from idxverify.domain import Axis, Cute, Domain, Lemma, Merge, Resize, Split, Transform, truncating
from idxverify.domain.launch import Launch
from idxverify.domain.swizzles import BitSwizzle, CyclicShift, Xor, ZShape
from idxverify.domain.transforms import Number, Size
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict, show_point
from idxverify.expr import Expr, conjunction, lift, within
from idxverify.prover import decide

PROVED_TRANSFORMS = frozenset({Split, Merge, Resize, Launch, Xor, ZShape, CyclicShift, BitSwizzle})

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
    for step in _without_theorems(domain):
        yield _comes_back(domain, step, step.far, step.toward_logical, step.toward_loop)


def maps_are_inverses(domain: Domain) -> Iterator[Verdict]:
    """From either side, a way that stays within the axes leads back to where it began."""
    for step in _without_theorems(domain):
        yield _comes_back(domain, step, step.far, step.toward_logical, step.toward_loop)
        yield _comes_back(domain, step, step.near, step.toward_loop, step.toward_logical)


def trusted_lemmas(step: Transform) -> Iterable[Lemma]:
    return step.lemmas() if has_theorems(step) else ()


def trusted_relation(step: Transform) -> list[Expr]:
    return step.relation() if has_theorems(step) else Transform.relation(step)


def require_positive_extents(domain: Domain) -> None:
    """The lemmas of every other transform rest on this."""
    for step in _without_theorems(domain):
        claim = conjunction(axis.extent >= 1 for axis in step.outputs)
        facts = (*domain.assumptions, *(axis.extent >= 1 for axis in step.inputs))
        if decide(Query(claim, facts)).status != "proved":
            raise InputError(
                f"{step} may give an extent below 1. Add {claim} to its requirements()."
            )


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


def _comes_back(
    domain: Domain, step: Transform, axes: Sequence[Axis], there: _Map, back: _Map
) -> Verdict:
    start = {axis: axis.index for axis in axes}
    others = [axis for axis in (*step.near, *step.far) if axis not in start]
    middle = dict(zip(others, map(lift, there(start, lambda size: size)), strict=True))
    end = back(middle, lambda size: size)
    same = conjunction(axis.index == at for axis, at in zip(axes, end, strict=True))
    verdict = decide(Query(same, (*domain.assumptions, *_in_bounds(start | middle))))
    if verdict.status == "proved":
        return verdict
    # Whatever rests on this may still be true, and the point is of this step's axes alone.
    where = [f"they do not at {show_point(at)}"] if (at := verdict.counterexample) else []
    statement = f"the proof needs that the two maps of {step} undo each other"
    method = verdict.method if at is None else "a transform with a wrong inverse"
    return Verdict("unknown", statement, method, details=tuple(where))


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
