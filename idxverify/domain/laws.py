"""Proving a transform that proofs/ has no theorems for.

Only its map toward the logical axes is taken as given, since that is the index computed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial

from idxverify.arith import INF, Interval, Scope
from idxverify.domain.axis import Axis, margin_of
from idxverify.domain.launch import Launch
from idxverify.domain.swizzles import BitSwizzle, Cute, CyclicShift, Xor, ZShape
from idxverify.domain.transforms import Lemma, Merge, Number, Resize, Size, Split, Transform
from idxverify.errors import ScheduleError
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict, show_point
from idxverify.expr import Expr, conjunction, defined, lift, var, within
from idxverify.prover import decide

PROVED_TRANSFORMS = frozenset({Split, Merge, Resize, Launch, Xor, ZShape, CyclicShift, BitSwizzle})

_Map = Callable[[Mapping[Axis, Number], Size], tuple[Number, ...]]


def has_theorems(transform: Transform) -> bool:
    """By its exact type, since a subclass can override anything."""
    if isinstance(transform, BitSwizzle) and type(transform.cute) is not Cute:
        return False
    return type(transform) in PROVED_TRANSFORMS


def require_laws(step: Transform, facts: Sequence[Expr]) -> None:
    """Raise if a law is not proved, or a lemma is false. A lemma left undecided goes unused."""
    needs = {
        "its extents must be at least 1": keeps_extents_positive(step, facts),
        "its maps must be defined at any index, with no division by 0": is_defined(step, facts),
        "to_outputs must undo to_inputs": returns_to_loops(step, facts),
        "to_inputs must undo to_outputs": returns_to_logical(step, facts),
    }
    if not step.slices:
        needs["each element must have a loop point, unless it `slices`"] = _loses_none(step, facts)
    for need, verdict in needs.items():
        if verdict.status != "proved":
            raise ScheduleError(f"In {step}: {need}, {_why_not(verdict)}")
    for lemma in step.lemmas():
        if (verdict := _lemma_verdict(step, lemma, facts)[0]).status == "refuted":
            axis, side = lemma.conclusion
            legend = " Each argument is one of its formula's, in order." if lemma.premises else ""
            raise ScheduleError(
                f"In {step}: a lemma says that {verdict.statement} on the {side} side of "
                f"{axis.name}, {_why_not(verdict)}{legend}"
            )


def _why_not(verdict: Verdict) -> str:
    if verdict.counterexample is None:
        return f"which was not proved: stopped by {verdict.method}. Try constant parameters."
    where = f" at {show_point(verdict.counterexample)}" if verdict.counterexample else ""
    return f"which fails{where}. Mend it, or rule such sizes out in its requirements()."


def keeps_extents_positive(step: Transform, facts: Sequence[Expr]) -> Verdict:
    """The lemmas of every other transform rest on this."""
    claim = conjunction(axis.extent >= 1 for axis in step.outputs)
    return decide(Query(claim, (*facts, *(axis.extent >= 1 for axis in step.inputs))))


def is_defined(step: Transform, facts: Sequence[Expr], *others: Expr) -> Verdict:
    """An assumption counts only where it is defined, so every proof that assumes a map needs this.

    Indices are computed before their bounds are tested, so it has to hold outside those too.
    """
    index = {axis: axis.index for axis in (*step.near, *step.far)}
    mapped = [at for way in (step.toward_logical, step.toward_loop) for at in way(index, lift)]
    return decide(Query(conjunction(defined(lift(x)) for x in (*mapped, *others)), tuple(facts)))


def _loses_none(step: Transform, facts: Sequence[Expr]) -> Verdict:
    mapped = step.to_outputs([axis.index for axis in step.inputs], lift)
    claim = (within(lift(at), axis.extent) for at, axis in zip(mapped, step.outputs, strict=True))
    in_bounds = (within(axis.index, axis.extent) for axis in step.inputs)
    return decide(Query(conjunction(claim), (*facts, *in_bounds)))


def returns_to_loops(step: Transform, facts: Sequence[Expr]) -> Verdict:
    """A way to the logical side that stays within the axes leads back to where it began."""
    return _returns(step, facts, step.far, step.toward_logical, step.toward_loop)


def returns_to_logical(step: Transform, facts: Sequence[Expr]) -> Verdict:
    return _returns(step, facts, step.near, step.toward_loop, step.toward_logical)


def _returns(
    step: Transform, facts: Sequence[Expr], axes: Sequence[Axis], there: _Map, back: _Map
) -> Verdict:
    if (everywhere := is_defined(step, facts)).status != "proved":
        return everywhere
    start = {axis: axis.index for axis in axes}
    others = [axis for axis in (*step.near, *step.far) if axis not in start]
    middle = dict(zip(others, map(lift, there(start, lift)), strict=True))
    end = back(middle, lift)
    same = conjunction(axis.index == at for axis, at in zip(axes, end, strict=True))
    in_bounds = (within(at, axis.extent) for axis, at in (start | middle).items())
    return decide(Query(same, (*facts, *in_bounds)))


@lru_cache(maxsize=256)
def proved_lemmas(step: Transform, facts: tuple[Expr, ...]) -> tuple[Lemma, ...]:
    """Each with the very formula that was proved, in place of the user's function."""
    judged = ((lemma, *_lemma_verdict(step, lemma, facts)) for lemma in step.lemmas())
    return tuple(
        lemma._replace(formula=partial(_on_intervals, formula))
        for lemma, verdict, formula in judged
        if verdict.status == "proved"
    )


def _lemma_verdict(step: Transform, lemma: Lemma, facts: Sequence[Expr]) -> tuple[Verdict, Expr]:
    """And its formula, in `_argument`s. It has to hold outside the axes' bounds too."""
    own = (*step.near, *step.far)
    for axis, side in (lemma.conclusion, *lemma.premises, *lemma.guards):
        if axis not in own or side not in ("lower", "upper"):
            raise ScheduleError(
                f'In {step}: an edge is one of {list(own)} with "lower" or "upper", unlike '
                f"{(axis, side)}."
            )
    count = len(lemma.premises)
    arguments = [_argument(k) for k in range(count + len(lemma.sizes))]
    formula = lift(lemma.formula(*arguments))
    if (everywhere := is_defined(step, facts, *lemma.sizes)).status != "proved":
        return everywhere, formula
    given = [
        *facts,
        *Transform.relation(step),
        *(margin_of(edge) >= least for edge, least in zip(lemma.premises, arguments, strict=False)),
        *(name == size for name, size in zip(arguments[count:], lemma.sizes, strict=True)),
        *(margin_of(edge) >= 0 for edge in lemma.guards),
    ]
    return decide(Query(margin_of(lemma.conclusion) >= formula, tuple(given))), formula


def _argument(position: int) -> Expr:
    return var(f"argument{position}'")


def _on_intervals(formula: Expr, *arguments: Interval) -> Interval:
    def ends() -> Iterator[Expr]:
        for position, (low, high) in enumerate(arguments):
            yield from [_argument(position) >= low] if low != -INF else []
            yield from [_argument(position) <= high] if high != INF else []

    return Scope(ends()).range(formula)
