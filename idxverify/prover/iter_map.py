"""Whether a map from loop indices to coordinates is one to one or onto, and its inverse."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from idxverify.arith import Scope
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.evidence.search import Search
from idxverify.evidence.solver import DEFAULT_BUDGET
from idxverify.evidence.verdict import Verdict, all_hold, show_point
from idxverify.expr import (
    TRUE,
    Conditions,
    Evaluator,
    Expr,
    ExprLike,
    Op,
    Point,
    as_conditions,
    as_integer,
    conjunction,
    const,
    defined,
    evaluate,
    evaluates,
    fold,
    mentions,
    negate,
    postorder,
    product,
    substitute,
    var,
    variables,
    within,
)
from idxverify.prover.counting import enough_points
from idxverify.prover.prove import decide, find_example, refutation
from idxverify.prover.recovery import LeftInverse, left_inverse
from idxverify.prover.residues import decide_by_residues
from idxverify.simplifier import Simplifier
from idxverify.simplifier.cost import Costs
from idxverify.simplifier.iter_form import IterForms, IterSum, NotIterMapError

_MOST_ENUMERATED = 100_000
_SHAPES_TRIED = 30
_SMALL = 64
_TERM_BY_TERM = "an inverse found term by term"


class IterMap:
    """`indices` as a function of `iterators`, each from 0 up to its extent, where `guard` holds.

    Any other variable is a size. Every extent is assumed to be at least 1.
    """

    def __init__(
        self,
        indices: Iterable[ExprLike],
        iterators: Mapping[str, ExprLike] | Mapping[Expr, ExprLike],
        guard: Conditions = (),
        assume: Conditions = (),
        *,
        budget: int = DEFAULT_BUDGET,
    ) -> None:
        self.indices = as_integers(indices, "indices")
        self._extents = as_iterators(iterators)
        self._guard, self._budget = as_conditions(guard), budget
        positive = (n >= 1 for n in self._extents.values() if fold(n >= 1) is not TRUE)
        self._assumptions = (*as_conditions(assume), *dict.fromkeys(positive))
        if guards := [fact for fact in self._assumptions if mentions(fact, self._extents)]:
            raise InputError(f"{guards[0]} names an iterator, so it belongs in the guard.")
        if find_example(self._assumptions, budget).point is None:
            raise InputError("Found no sizes that meet the assumptions. Check them.")
        self._ranges = tuple(within(var(name), n) for name, n in self._extents.items())
        self._inside = (*self._assumptions, *self._ranges, *self._guard)
        self._scope = Scope(self._inside)
        self._forms = IterForms(self._extents, self._scope)
        self._bounds: dict[Expr, Verdict] = {}

    @cached_property
    def form(self) -> tuple[IterSum, ...] | None:
        """Each index as a sum of splits, proved equal to it; None if there is no such form."""
        if self._guessed_form is None:
            return None
        pairs = zip(self.indices, self._guessed_form, strict=True)
        same = self._decide(conjunction(index == form.expr for index, form in pairs))
        return self._guessed_form if same.status == "proved" else None

    @cached_property
    def _guessed_form(self) -> tuple[IterSum, ...] | None:
        try:
            return tuple(map(self._forms.detect, self.indices))
        except NotIterMapError:
            return None

    def simplified(self) -> tuple[Expr, ...]:
        """The cheapest form found of each index, through the sum of splits if there is one."""
        if self._scope.facts.impossible:
            return self.indices
        simplify = Simplifier(self._scope.assuming(*map(defined, self.indices)))
        others = [form.expr for form in self.form] if self.form else self.indices
        pairs = zip(self.indices, others, strict=True)
        return tuple(min(map(simplify, pair), key=Costs()) for pair in pairs)

    def inverse(self, coordinates: Iterable[ExprLike]) -> dict[str, Expr] | None:
        """Each iterator, given the indices' values. None unless it is proved to undo the map."""
        values = self._one_for_each(coordinates, "coordinates")
        if self._undone is not None and self._undone.status == "proved":
            back = self._guessed_inverse(values)
        elif self._defined.status == "proved" and self._recovered is not None:
            back = self._recovered.at(values)
        else:
            return None
        simplify = Simplifier(Scope(self._assumptions))
        return {name: simplify(value) for name, value in back.items()}

    def _guessed_inverse(self, values: Sequence[Expr]) -> dict[str, Expr]:
        assert self._guessed_form is not None
        return self._forms.inverse(self._guessed_form, values)

    @cached_property
    def _undone(self) -> Verdict | None:
        if self._guessed_form is None:
            return None
        back = self._guessed_inverse(self.indices)
        return self._decide(conjunction(value == var(name) for name, value in back.items()))

    @cached_property
    def _recovered(self) -> LeftInverse | None:
        return left_inverse(self.indices, self._extents, self._inside, self._budget)

    def injective(self) -> Verdict:
        """Decide whether no two loop points have the same indices.

        A counterexample holds two loop points, the second under names that end in `.other`.
        """
        return self._injective

    @cached_property
    def _injective(self) -> Verdict:
        statement = "no two loop points share their indices"
        if (undefined := self._defined).status != "proved":
            return undefined
        if self._undone is not None and self._undone.status == "proved":
            return self._as(statement, self._undone, "an inverse from the sum of splits")
        if self._recovered is not None:
            return self._as(statement, self._recovered.verdict, _TERM_BY_TERM)
        twin = {name: var(self._fresh(f"{name}.other")) for name in self._extents}
        facts = [substitute(fact, twin) for fact in (*self._ranges, *self._guard)]
        facts += [index == substitute(index, twin) for index in self.indices]
        same = conjunction(var(name) == other for name, other in twin.items())
        verdict = self._settle(Query(same, (*self._inside, *facts)))
        if (point := verdict.counterexample) is None:
            return self._as(statement, verdict)
        first = show_point({name: point[name] for name in twin})
        second = show_point({name: point[other.name] for name, other in twin.items()})
        detail = f"({first}) and ({second}) both give {Evaluator(*self.indices)(point)}"
        return replace(self._as(statement, verdict), details=(detail,))

    def surjective(self, shape: Iterable[ExprLike]) -> Verdict:
        """Decide whether the indices reach every element of the shape.

        A counterexample holds the missed coordinates, as `index0`, `index1` and so on.
        """
        extents = self._one_for_each(shape, "extents")
        statement = f"every element of {list(extents)} is reached"
        shaped = decide(Query(evaluates(*extents), self._assumptions), budget=self._budget)
        for undefined in (self._defined, self._as("the shape is defined", shaped)):
            if undefined.status != "proved":
                return undefined
        target = [var(self._fresh(f"index{k}", *extents)) for k in range(len(extents))]
        wanted = (*self._assumptions, *map(within, target, extents))
        hit = conjunction(
            [
                *self._ranges,
                *self._guard,
                *(a == b for a, b in zip(self.indices, target, strict=True)),
            ]
        )
        suspects: list[Point] = []
        if self._guessed_form is not None:
            reached = substitute(hit, self._guessed_inverse(target))
            verdict = decide(Query(reached, wanted), budget=self._budget)
            if verdict.status == "proved":
                return self._as(statement, verdict, "an inverse from the sum of splits")
            suspects += [] if verdict.counterexample is None else [verdict.counterexample]
        names = [name for name in variables(*wanted, hit) if name not in self._extents]
        suspects = [dict.fromkeys(names, 0) | suspect for suspect in suspects]
        for suspect in suspects:
            pinned = {name: const(value) for name, value in suspect.items() if name in names}
            missed = decide(Query(negate(substitute(hit, pinned)), ()), budget=self._budget)
            if missed.status == "proved" and not self._loads:
                return self._missed(statement, suspect, target, missed.method)
        guard, count = conjunction(self._guard), product(extents)
        enough = enough_points(self._extents, guard, count, self._assumptions, self._budget)
        if (counted := self._counted(extents, enough.proof)) is not None:
            return self._as(statement, counted, "counting")
        if self._recovered is not None:
            reached = substitute(hit, self._recovered.at(target))
            verdict = decide(Query(reached, wanted), budget=self._budget)
            if verdict.status == "proved":
                return self._as(statement, verdict, _TERM_BY_TERM)
        return self._surjective_by_enumeration(statement, extents, target, enough.suspects)

    def _counted(self, extents: Sequence[Expr], enough: Verdict | None) -> Verdict | None:
        """As many distinct elements as the shape has, all within it, are all of them."""
        if enough is None or (inside := self._within(extents)).status != "proved":
            return None
        verdict = all_hold("", [inside, self._injective, enough])
        return verdict if verdict.status == "proved" else None

    def _within(self, extents: Sequence[Expr]) -> Verdict:
        claim = conjunction(map(within, self.indices, extents))
        if claim not in self._bounds:
            self._bounds[claim] = self._settle(Query(claim, self._inside))
        return self._bounds[claim]

    def bijective(self, shape: Iterable[ExprLike]) -> Verdict:
        """Decide whether the indices stay within the shape and reach each element exactly once."""
        extents = self._one_for_each(shape, "extents")

        def parts() -> Iterator[Verdict]:
            yield self._as(f"every index is within {list(extents)}", self._within(extents))
            yield self.injective()
            yield self.surjective(extents)

        verdict = all_hold(
            f"the loop points match the elements of {list(extents)} one to one", parts()
        )
        doubt = "it is false that" if verdict.status == "refuted" else "it is not known that"
        details = (*(f"{doubt} {part}" for part in verdict.details[:1]), *verdict.details[1:])
        return replace(verdict, assumptions=self._assumptions, details=details)

    def _surjective_by_enumeration(
        self,
        statement: str,
        extents: Sequence[Expr],
        target: Sequence[Expr],
        suspects: Sequence[Point],
    ) -> Verdict:
        everything = (*self._assumptions, *extents, *self.indices, *self._guard)
        sizes = [name for name in variables(*everything) if name not in self._extents]
        visit = Evaluator(conjunction(self._guard), *self.indices)
        search = Search(
            [*self._assumptions, *(var(n) == var(n) for n in sizes), *map(defined, extents)]
        )
        shapes: list[Point] = []
        if not self._loads:
            shapes += search.points(_SHAPES_TRIED if sizes else 1)
            shapes += [{name: point.get(name, 1) for name in sizes} for point in suspects]
        left = _MOST_ENUMERATED
        for point in sorted(shapes, key=lambda point: sum(map(abs, point.values()))):
            loops, shape = (
                [evaluate(n, point) for n in ns] for ns in (self._extents.values(), extents)
            )
            if (count := max(math.prod(loops), *shape, math.prod(shape), 1)) > left:
                continue
            left -= count
            visits = (
                visit(point | dict(zip(self._extents, at, strict=True)))
                for at in itertools.product(*map(range, loops))
            )
            reached = {tuple(index) for admitted, *index in visits if admitted}
            for element in itertools.product(*map(range, shape)):
                if element not in reached:
                    at = {name.name: k for name, k in zip(target, element, strict=True)}
                    return self._missed(statement, point | at, target, "trying every point")
            if not sizes:
                return Verdict("proved", statement, "trying every point", self._assumptions)
        return Verdict("unknown", statement, "finding no inverse", self._assumptions)

    def _missed(self, statement: str, point: Point, target: Sequence[Expr], method: str) -> Verdict:
        detail = f"no loop point gives {Evaluator(*target)(point)}"
        return Verdict("refuted", statement, method, self._assumptions, point, (detail,))

    @cached_property
    def _defined(self) -> Verdict:
        claim = evaluates(conjunction([*self._guard, evaluates(*self.indices)]))
        verdict = decide(Query(claim, (*self._assumptions, *self._ranges)), budget=self._budget)
        return self._as("the guard and the indices are defined", verdict)

    @cached_property
    def _loads(self) -> bool:
        return any(node.op is Op.LOAD for node in postorder(*self.indices, *self._inside))

    def _decide(self, claim: Expr) -> Verdict:
        return decide(Query(claim, self._inside), self._scope, budget=self._budget)

    def _settle(self, query: Query) -> Verdict:
        """For a claim whose verdict is the answer: try harder, and keep a counterexample small."""
        verdict = decide(query, budget=self._budget)
        if verdict.status == "unknown":
            by_residues = decide_by_residues(query, self._budget)
            verdict = verdict if by_residues is None else by_residues
        if max(map(abs, (verdict.counterexample or {}).values()), default=0) <= _SMALL:
            return verdict
        # Shrinking moves one or two values, but a program id is tied to all of the sizes.
        small = (abs(var(name)) <= _SMALL for name in variables(*query.failure))
        nearby = decide(Query(query.claim, (*query.assumptions, *small)), budget=self._budget // 10)
        point = nearby.counterexample
        return verdict if point is None else refutation(query, point, nearby.method)

    def _as(self, statement: str, verdict: Verdict, through: str = "") -> Verdict:
        method = f"{through}, and {verdict.method}" if through else verdict.method
        return replace(verdict, statement=statement, method=method, assumptions=self._assumptions)

    def _fresh(self, name: str, *others: Expr) -> str:
        taken = variables(*self.indices, *self._inside, *others)
        while name in taken:
            name += "_"
        return name

    def _one_for_each(self, values: Iterable[ExprLike], what: str) -> tuple[Expr, ...]:
        found = as_integers(values, what)
        if len(found) != len(self.indices):
            raise InputError(f"Expected {len(self.indices)} {what}, one for each index.")
        if what == "extents" and any(mentions(extent, self._extents) for extent in found):
            raise InputError(f"The shape {list(found)} must not name an iterator.")
        return found


def as_integers(values: Iterable[ExprLike], what: str) -> tuple[Expr, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"The {what} are a list, such as [{values!r}].")
    return tuple(map(as_integer, values))


def as_iterators(given: Mapping[str, ExprLike] | Mapping[Expr, ExprLike]) -> dict[str, Expr]:
    if not isinstance(given, Mapping) or any(as_integer(k).op is not Op.VAR for k in given):
        raise InputError('The iterators are a dict from a name to its extent, as {"i": "n"}.')
    return {as_integer(name).name: as_integer(extent) for name, extent in given.items()}
