"""What is known at a place in the loop IR."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce

from idxverify.arith import Scope, follows
from idxverify.check.data import Data
from idxverify.domain import Domain
from idxverify.evidence.query import Query
from idxverify.evidence.search import Search
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    TRUE,
    Expr,
    Op,
    conjunction,
    conjuncts,
    flatten,
    mentions,
    negate,
    postorder,
    product,
    var,
    with_args,
    within,
)
from idxverify.expr.ops import REMAINDERS
from idxverify.ir import (
    For,
    Lookup,
    Statement,
)
from idxverify.ir.hints import Element
from idxverify.plan.implication import implications_of
from idxverify.plan.liveness import unenforced_bound
from idxverify.prover import DEFAULT_BUDGET, decide
from idxverify.sharing import shared

_CASES = 16
_STARTS = 10
_NO_ELEMENT = Element((), ())


@dataclass(frozen=True, eq=False)
class Context:
    """The loops and branches around a place, and lemmas from hints, each admitted once proved."""

    sizes: Scope
    scope: Scope
    facts: tuple[Expr, ...]
    loops: tuple[For, ...] = ()
    lookups: tuple[Lookup, ...] = ()
    branches: tuple[Expr, ...] = ()
    element: Element = _NO_ELEMENT  # the last one proved to be within its shape
    budget: int = DEFAULT_BUDGET
    data: Data | None = None
    path: tuple[tuple[Sequence[Statement], int], ...] = ()  # each body around it, and where in that
    # The reads of one statement share guards, and the first elements on the way to them.
    _guarded: dict[Expr, Context] = field(default_factory=dict, init=False)
    _reached: dict[Expr, Context] = field(default_factory=dict, init=False)

    @staticmethod
    def of(
        assumptions: Sequence[Expr], budget: int = DEFAULT_BUDGET, data: Data | None = None
    ) -> Context:
        sizes = shared(Scope, tuple(assumptions))
        return Context(sizes, sizes, tuple(assumptions), budget=budget, data=data)

    @property
    def lemmas(self) -> tuple[Expr, ...]:
        return self.scope.lemmas

    def decide(self, claim: Expr) -> Verdict:
        return shared(_decide, claim, self.scope, self.facts, self.budget, self.data)

    def shows(self, claim: Expr) -> bool:
        """Without a solver. The claim must be defined here."""
        if self.scope.holds(claim):
            return True
        refuted = Search([*self.facts, negate(claim)]).find(_STARTS) is not None
        return not refuted and follows(self.scope, claim, _CASES)

    def given(self, *conditions: Expr) -> Context:
        parts = [part for condition in conditions for part in conjuncts(condition)]
        if not parts:
            return self
        scope = shared(Scope.assuming, self.scope, *parts)
        return replace(self, scope=scope, facts=(*self.facts, *parts))

    def guarded(self, guard: Expr) -> Context:
        """Where a load's guard holds. It seldom simplifies the element, whose forms are kept."""
        if guard is TRUE or self.element is _NO_ELEMENT:
            return self.given(guard)
        if guard not in self._guarded:
            parts = conjuncts(guard)
            scope = shared(Scope.narrowed, self.scope, *parts)
            self._guarded[guard] = replace(self, scope=scope, facts=(*self.facts, *parts))
        return self._guarded[guard]

    def without_solver(self, claim: Expr) -> Verdict:
        context = self._without_divisibility
        if context is not self and (verdict := context.decide(claim)).status == "proved":
            return verdict
        return replace(self, budget=0).decide(claim)

    @cached_property
    def _without_divisibility(self) -> Context:
        """A fact such as `n % 4 == 0` can hide that a quotient undoes a product."""
        facts = [x for x in self.facts if not (x.op is Op.EQ and x.args[0].op in REMAINDERS)]
        return self if len(facts) == len(self.facts) else Context.of(facts, 0, self.data)

    def inside(self, *loops: For) -> Context:
        """One loop at a time, as the checker will enter them."""
        context = reduce(Context.given, (within(var(x.name), x.extent) for x in loops), self)
        return replace(context, loops=(*self.loops, *loops))

    def looking_up(self, lookup: Lookup) -> Context:
        """Its range is known only if it is not empty."""
        is_in_range = (
            within(var(lookup.name), lookup.extent) if self.shows(lookup.extent >= 1) else TRUE
        )
        return replace(self.given(is_in_range), lookups=(*self.lookups, lookup))

    def taking(self, branch: Expr) -> Context:
        return replace(self.given(branch), branches=(*self.branches, branch))

    def visiting(self, domain: Domain) -> tuple[Context, Verdict | None]:
        """Admit all of the domain's bounds, or give the verdict that stands in the way."""
        # The lemmas about the domain hold under its own assumptions, so those come first.
        premises = self.decide(conjunction([*domain.assumptions, *domain.loop_ranges]))
        if premises.status != "proved":
            return self, premises
        obstacle = shared(unenforced_bound, implications_of(domain), self.facts, self.scope)
        if obstacle is not None:
            return self, obstacle
        inner = [b.condition for b in reversed(domain.bounds) if b.axis not in domain.loop]
        index = tuple(domain.indices[axis] for axis in domain.logical)
        element = Element(index, tuple(axis.extent for axis in domain.logical))
        return self._admitting(element, inner)._with_position, None

    def noting(self, *lemmas: Expr) -> Context:
        """They must have been proved here."""
        known = set(self.lemmas)
        if not (new := [lemma for lemma in lemmas if lemma not in known]):
            return self
        return replace(self, scope=shared(_noting, self.scope, *new))

    def reaching(self, elements: Iterable[Element]) -> Context:
        """Admit that each element is within its shape, as far as that can be proved in turn."""
        context = self
        for element in (e for e in elements if len(e.coordinates) == len(e.shape)):
            bounds = conjunction(map(within, *element))
            if bounds not in context._reached:
                context._reached[bounds] = context._reach(element, conjuncts(bounds))
            context = context._reached[bounds]
        return self if context is self else context._with_position

    def _reach(self, element: Element, bounds: Sequence[Expr]) -> Context:
        context, known = self, {*self.facts, *self.lemmas}
        for bound in bounds:
            if not (bound in known or self._is_plain(bound) or self._follows_from_element(bound)):
                context = self._with_position
                if not context.shows(bound) and self.without_solver(bound).status != "proved":
                    return self
        return context._admitting(element, bounds)

    def _is_plain(self, bound: Expr) -> bool:
        """Whether it is a known inequality in other words, or a weaker one."""
        return bound.op in (Op.GE, Op.LT) and self.scope.facts.plainly_nonnegative(
            self.scope.margin(bound)
        )

    def _follows_from_element(self, claim: Expr) -> bool:
        """Whether it holds for any element of the last one's shape, which is far easier to show."""
        stand_ins = {at: var(f"coordinate{k}'") for k, at in enumerate(self.element.coordinates)}
        general = {at: name for at, name in stand_ins.items() if at.op is not Op.CONST}
        for node in postorder(claim, done=general):
            general[node] = with_args(node, [general[arg] for arg in node.args])
        if mentions(general[claim], [loop.name for loop in self.loops]):
            return False
        ranges = [within(stand_ins[at], n) for at, n in zip(*self.element, strict=True)]
        return _follows_for_any(self.sizes, conjunction(ranges), general[claim])

    def _admitting(self, element: Element, bounds: Sequence[Expr]) -> Context:
        return replace(self.noting(*bounds), element=element)

    @cached_property
    def _with_position(self) -> Context:
        """The element's position is within the size as well: theorem row-major-in-bounds.

        That is a long fact, which most elements on the way to a load can do without.
        """
        if self.element is _NO_ELEMENT:
            return self
        return self.noting(*conjuncts(within(flatten(*self.element), product(self.element.shape))))


def _decide(
    claim: Expr, scope: Scope, facts: tuple[Expr, ...], budget: int, data: Data | None
) -> Verdict:
    query = Query(claim, (*facts, *scope.lemmas))
    if data is not None and data.bears_on(query):
        return data.decide(query, budget)
    return decide(query, scope, budget=budget)


def _noting(outer: Scope, *lemmas: Expr) -> Scope:
    scope = outer.copy()
    scope.note(*lemmas)
    return scope


@lru_cache(maxsize=1024)
def _follows_for_any(sizes: Scope, ranges: Expr, claim: Expr) -> bool:
    return _any_element(sizes, ranges).shows(claim)


@lru_cache(maxsize=64)
def _any_element(sizes: Scope, ranges: Expr) -> Context:
    return Context(sizes, sizes, sizes.conditions).given(ranges)
