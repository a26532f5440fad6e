"""Judging an author's own predicates."""

import itertools
import math
from dataclasses import dataclass

from idxverify.arith import Scope
from idxverify.domain import Domain
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Status, Verdict, all_hold, show_point
from idxverify.expr import (
    Expr,
    Point,
    conjunction,
    defined,
    evaluate,
)
from idxverify.expr.evaluate import why_undefined
from idxverify.plan.axis_names import Division, Predicates, in_loop_indices, visit_under
from idxverify.plan.implication import Implications
from idxverify.plan.liveness import excluded_live_point, unenforced_bound
from idxverify.plan.planning import check_planning_arguments, plan_predicates
from idxverify.plan.transform_laws import maps_are_inverses
from idxverify.plan.witnesses import Shape
from idxverify.prover import DEFAULT_BUDGET, decide

_STATEMENT = "the predicates visit each element of the domain exactly once, and nothing else"
_MOST_ENUMERATED = 200_000


def check_predicates(
    domain: Domain,
    conditions: Predicates,
    division: Division = "floor",
    *,
    budget: int = DEFAULT_BUDGET,
) -> Verdict:
    """Whether the conditions let through the elements that live points reach, once each."""
    check_planning_arguments(domain, division)
    judge = _Judge(domain, in_loop_indices(domain, conditions, division), division, budget)
    laws = all_hold(_STATEMENT, maps_are_inverses(domain))
    return judge.verdict() if laws.status == "proved" else laws


@dataclass(frozen=True)
class _Fault:
    point: Point
    details: tuple[str, ...]


class _Judge:
    """Predicates that hold exactly at the live points are right.

    Others can be right too, if a dead point stands in for a live one. So a difference counts only
    once it is seen to harm an element.
    """

    def __init__(self, domain: Domain, conditions: list[Expr], division: Division, budget: int):
        self._domain, self._conditions = domain, conditions
        self._division, self._budget = division, budget
        self._implications = Implications(domain, budget)
        self._admitted = conjunction(conditions)
        self._visit = visit_under(domain, self._admitted, division)

    def verdict(self) -> Verdict:
        domain, budget = self._domain, self._budget
        loops = (*domain.assumptions, *domain.loop_ranges)
        safe = decide(Query(defined(self._admitted), loops), budget=budget)
        if safe.counterexample is not None:
            point = safe.counterexample
            return self._refuted(
                _Fault(point, (why_undefined(self._admitted, point),)), safe.method
            )
        facts = (*loops, *self._conditions)
        too_many = unenforced_bound(self._implications, facts, Scope(facts), budget)
        if too_many is not None and too_many.counterexample is not None:
            point = too_many.counterexample
            if fault := self._harm(self._shape(point), self._loop_point(point)):
                return self._refuted(fault, too_many.method)
        doubts = [safe] if safe.status == "unknown" else []
        if too_many is not None:
            doubts.append(too_many)
        for condition in self._conditions:
            too_few = excluded_live_point(self._implications, condition, budget)
            if too_few is None:
                continue
            if too_few.counterexample is not None and not doubts:
                point = too_few.counterexample
                fault = self._missed(self._shape(point), self._loop_point(point))
                return self._refuted(fault, too_few.method)
            doubts.append(too_few)
        if not doubts:
            return self._verdict("proved", "their holding exactly at the live points")
        return self._by_enumeration(doubts)

    def _by_enumeration(self, doubts: list[Verdict]) -> Verdict:
        suspects = [self._shape(d.counterexample) for d in doubts if d.counterexample is not None]
        left = _MOST_ENUMERATED
        for shape in (*suspects, *self._implications.witnesses.shapes):
            count = math.prod(shape.extent[axis] for axis in self._domain.loop)
            if count > left:
                continue
            left -= count
            if fault := self._first_fault(shape):
                return self._refuted(fault, "trying every point of one shape")
            if not self._domain.sizes:
                return self._verdict("proved", "trying every point")
        stopped = [doubt.method for doubt in doubts if doubt.status == "unknown"]
        reason = (
            "predicates that differ from the live points, yet harm no element at the sizes tried"
        )
        return self._verdict("unknown", stopped[0] if stopped else reason)

    def _first_fault(self, shape: Shape) -> _Fault | None:
        first_visit: dict[tuple[int, ...], tuple[int, ...]] = {}
        unvisited = []
        for at in itertools.product(*(range(shape.extent[axis]) for axis in self._domain.loop)):
            admitted, *coordinates = self._visit(shape.point(at))
            element = tuple(coordinates)
            if admitted is None:
                return _Fault(shape.point(at), (why_undefined(self._admitted, shape.point(at)),))
            if not admitted:
                unvisited += [] if shape.broken(shape.indices(at)) else [(element, at)]
            elif fault := self._harm(shape, at):
                return fault
            elif first_visit.setdefault(element, at) != at:
                return self._twice(shape, element, at, first_visit[element])
        return next((self._missed(shape, at) for e, at in unvisited if e not in first_visit), None)

    def _harm(self, shape: Shape, at: tuple[int, ...]) -> _Fault | None:
        """What an admitted point does wrong, as far as that shows without trying all others."""
        domain = self._domain
        element = tuple(self._visit(shape.point(at))[1:])
        index = dict(zip(domain.logical, element, strict=True))
        if shape.broken(index):
            extents = [shape.extent[axis] for axis in domain.logical]
            return self._mended(shape, at, f"element {list(element)} is out of bounds of {extents}")
        index = domain.walk_to_loop(index, shape.size)
        if shape.broken(index):
            return self._mended(
                shape, at, f"element {list(element)} is visited, but is sliced away"
            )
        home = tuple(index[axis] for axis in domain.loop)
        if home != at and self._visit(shape.point(home))[0]:
            return self._twice(shape, element, at, home)
        return None

    def _twice(
        self, shape: Shape, element: tuple[int, ...], at: tuple[int, ...], other: tuple[int, ...]
    ) -> _Fault:
        if not shape.broken(shape.indices(at)):
            at, other = other, at
        there = show_point({a.name: k for a, k in zip(self._domain.loop, other, strict=True)})
        return self._mended(shape, at, f"element {list(element)} is visited twice: also at {there}")

    def _mended(self, shape: Shape, at: tuple[int, ...], harm: str) -> _Fault:
        plan, point = plan_predicates(self._domain, self._division), shape.point(at)
        mend = next(bound for bound in plan.kept if not evaluate(bound.condition, point))
        return _Fault(point, (harm, f"to mend it, guard {mend.name}: {plan.show(mend.condition)}"))

    def _missed(self, shape: Shape, at: tuple[int, ...]) -> _Fault:
        point = shape.point(at)
        strict = next(c for c in self._conditions if not evaluate(c, point))
        harm = f"element {self._visit(point)[1:]} is missed"
        return _Fault(point, (harm, f"to mend it, loosen or drop {strict}"))

    def _shape(self, point: Point) -> Shape:
        shape = self._implications.witnesses.shape(point)
        assert shape is not None, "a counterexample meets the domain's assumptions"
        return shape

    def _loop_point(self, point: Point) -> tuple[int, ...]:
        return tuple(point[axis.name] for axis in self._domain.loop)

    def _refuted(self, fault: _Fault, method: str) -> Verdict:
        return self._verdict("refuted", method, fault)

    def _verdict(self, status: Status, method: str, fault: _Fault | None = None) -> Verdict:
        domain = self._domain
        live = conjunction(bound.condition for bound in reversed(domain.bounds))
        query = Query(self._admitted == live, (*domain.assumptions, *domain.loop_ranges))
        point, details = (fault.point, fault.details) if fault else (None, ())
        exact = status != "proved" or "exactly" in method
        return Verdict(
            status,
            _STATEMENT,
            method,
            domain.assumptions,
            point,
            details,
            queries=(query,) if exact else (),
        )
