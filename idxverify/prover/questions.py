"""Deciding claims with just the facts that bear on them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from idxverify.arith import Scope, follows
from idxverify.evidence.query import Query
from idxverify.evidence.solver import Outcome, check_budget
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Conditions, Expr, ExprLike, Op, as_expr, defined, postorder, var
from idxverify.expr.every import Every, Fact, as_fact, as_facts, fresh_positions
from idxverify.expr.walk import check_nesting
from idxverify.prover.arrays import array_example, instances, judge_with_arrays
from idxverify.prover.overflow import decide_fits
from idxverify.prover.prove import decide, find_example
from idxverify.simplifier import Simplifier

_FEW = 8  # facts, which are not worth telling apart
_MOST_KEPT = 256  # digested selections of facts


def _names(fact: Fact) -> frozenset[str]:
    """Of its variables and arrays."""
    parts = fact.parts if isinstance(fact, Every) else [fact]
    bound = [span.name for span in fact.spans] if isinstance(fact, Every) else []
    leaves = (x for x in postorder(*parts) if x.name and (x.op is Op.LOAD or x.name not in bound))
    return frozenset(leaf.name for leaf in leaves)


class _Group:
    """Some of the facts, digested when first needed."""

    def __init__(self, facts: Iterable[Fact], budget: int) -> None:
        self.facts, self._budget = tuple(facts), budget
        self.plain = tuple(fact for fact in self.facts if isinstance(fact, Expr))
        self.on_arrays = tuple(fact for fact in self.facts if isinstance(fact, Every))

    @cached_property
    def example(self) -> Outcome:
        if self.on_arrays:
            return array_example(self.plain, self.on_arrays, self._budget)
        return find_example(self.plain, self._budget)

    @cached_property
    def _digest(self) -> Scope:
        return Scope(self.plain)

    def scope(self) -> Scope:
        """A copy, so that no answer depends on what was asked before, or in another thread."""
        return self._digest.isolated()


class Questions:
    """Facts in groups that share no name. A claim is decided with the groups that it names."""

    def __init__(self, facts: Conditions, budget: int) -> None:
        check_budget(budget)
        self.budget = budget
        self.plain: tuple[Expr, ...] = ()
        self.on_arrays: tuple[Every, ...] = ()
        self._names: dict[Fact, frozenset[str]] = {}
        self._place: dict[Fact, int] = {}
        self.groups: list[_Group] = []
        self._group_of: dict[str, _Group] = {}
        self._selections: dict[tuple[int, ...], _Group] = {}
        self._add(as_facts(facts))

    def with_more(self, facts: Sequence[Fact]) -> Questions:
        wider = copy.copy(self)
        wider._add(facts)
        return wider

    def _add(self, facts: Sequence[Fact]) -> None:
        """This rebinds each attribute, so that a shallow copy can be extended."""
        self._doubt: str | None = None
        new = _Group(facts, self.budget)
        check_nesting(*new.plain, *(part for fact in new.on_arrays for part in fact.parts))
        self.plain, self.on_arrays = self.plain + new.plain, self.on_arrays + new.on_arrays
        self._names = self._names | {fact: _names(fact) for fact in facts}
        self._place = {fact: place for place, fact in enumerate(self._names)}
        known = {self._key(group.facts): group for group in self.groups}
        linked = [list(self._names)] if len(self._names) <= _FEW else self._linked()
        self.groups = [known.get(self._key(each)) or _Group(each, self.budget) for each in linked]
        self._group_of = {
            name: group
            for group in self.groups
            for fact in group.facts
            for name in self._names[fact]
        }
        self._selections = {self._key(group.facts): group for group in self.groups}

    def _key(self, facts: Iterable[Fact]) -> tuple[int, ...]:
        return tuple(self._place[fact] for fact in facts)

    def _linked(self) -> list[list[Fact]]:
        naming: dict[str, list[Fact]] = {}
        for fact, names in self._names.items():
            for name in names:
                naming.setdefault(name, []).append(fact)
        left, groups = dict.fromkeys(self._names), []
        while left:
            group = [left.popitem()[0]]
            for fact in group:
                for other in (x for name in self._names[fact] for x in naming.pop(name, ())):
                    if other in left:
                        del left[other]
                        group.append(other)
            groups.append(sorted(group, key=self._place.__getitem__))
        return groups

    def _selection(self, facts: Iterable[Fact]) -> _Group:
        ordered = sorted(facts, key=self._place.__getitem__)
        if (found := self._selections.get(key := self._key(ordered))) is None:
            found = _Group(ordered, self.budget)
            if len(self._selections) < len(self.groups) + _MOST_KEPT:
                self._selections[key] = found
        return found

    def _bearing_on(self, names: Iterable[str]) -> list[_Group]:
        if len(self.groups) == 1:
            return self.groups
        return list(dict.fromkeys(self._group_of[name] for name in names if name in self._group_of))

    def _joined(self, groups: Sequence[_Group]) -> _Group:
        if len(groups) == 1:
            return groups[0]
        return self._selection(fact for group in groups for fact in group.facts)

    def doubt(self) -> str:
        """What kept values that meet the facts from being found. Raises if there are none."""
        if self._doubt is None:
            self._doubt = next(filter(None, [g.example.stopped_by for g in self.groups]), "")
        return self._doubt

    def prove(self, claim: ExprLike, budget: int) -> Verdict:
        stated = as_fact(claim)
        goal = stated if isinstance(stated, Expr) else self._at_any_position(stated)
        check_nesting(goal)
        groups = self._bearing_on(names := _names(goal))
        group = self._joined(groups)
        if (verdict := self._from_near_facts(goal, names, group)) is None:
            if group.on_arrays:
                verdict = judge_with_arrays(
                    lambda given: decide(Query(goal, given), budget=budget),
                    goal,
                    group.plain,
                    group.on_arrays,
                    budget,
                )
            else:
                verdict = decide(Query(goal, group.plain), group.scope, budget=budget)
        return self._under_all_facts(replace(verdict, statement=_shown(stated)), groups)

    def _at_any_position(self, claim: Every) -> Expr:
        return claim.instance(fresh_positions(claim, *map(var, self._group_of)))

    def _from_near_facts(self, goal: Expr, names: frozenset[str], group: _Group) -> Verdict | None:
        """Facts on other loops are linked to the claim by a size, and are seldom needed."""
        if len(group.facts) <= _FEW:
            return None
        near = [fact for fact in group.plain if self._names[fact] <= names]
        if len(group.facts) - len(near) <= max(_FEW, len(near)):
            return None
        selection = self._selection(near)
        query = Query(goal, selection.plain)
        if not follows(selection.scope(), query.goal):
            return None
        return Verdict("proved", goal, "the normal form", queries=(query,))

    def prove_fits(self, root: Expr, dtype: str, budget: int) -> Verdict:
        check_nesting(root)
        group = self._joined(groups := self._bearing_on(_names(root)))

        def judge(given: tuple[Expr, ...]) -> Verdict:
            return decide_fits(root, dtype, given, budget=budget)

        if group.on_arrays:
            verdict = judge_with_arrays(judge, root, group.plain, group.on_arrays, budget)
        else:
            verdict = judge(group.plain)
        return self._under_all_facts(verdict, groups)

    def _under_all_facts(self, verdict: Verdict, used: Sequence[_Group]) -> Verdict:
        """A proof needs some values that meet the facts, and a counterexample needs them all."""
        verdict = replace(verdict, assumptions=self.plain, array_facts=self.on_arrays)
        if verdict.counterexample is None:
            if self.doubt() and verdict.status == "proved":
                return _undecided(verdict, self.doubt(), "It follows")
            return verdict
        point = verdict.counterexample
        for example in (group.example for group in self.groups if group not in used):
            if example.point is None:
                method = example.stopped_by or "arrays too long to write out"
                return _undecided(verdict, method, "It fails under the facts that bear on it")
            point = point | example.point
        return replace(verdict, counterexample=point)

    def simplify(self, expr: ExprLike) -> Expr:
        """Facts that no values are known to meet go unused, since anything might follow."""
        check_nesting(root := as_expr(expr))
        group = self._joined(self._bearing_on(_names(root)))
        scope = Scope() if self.doubt() else group.scope()
        if group.on_arrays and not self.doubt():
            scope = scope.assuming(*instances(group.on_arrays, [root]))
            scope.use_disjunctions()
        scope = scope.assuming(defined(root))
        return root if scope.facts.impossible else Simplifier(scope)(root)


def _shown(claim: Fact) -> str | Expr:
    return claim if isinstance(claim, Expr) else str(claim)


def _undecided(verdict: Verdict, method: str, finding: str) -> Verdict:
    doubt = f"{finding}, but no values were found that meet the assumptions."
    return replace(verdict, status="unknown", method=method, counterexample=None, details=(doubt,))
