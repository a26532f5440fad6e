"""Choosing the bounds that a loop nest has to check."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from idxverify import display
from idxverify.arith import Scope
from idxverify.domain import Bound, Domain, Edge, truncating
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Status, Verdict, show_point
from idxverify.expr import Conditions, Expr, Op, mentions, postorder
from idxverify.expr.printing import to_c
from idxverify.plan.axis_names import Division, Predicates, bounds_named, in_loop_indices
from idxverify.plan.coverage import coverage
from idxverify.plan.hoisting import check_hoisted, hoisted_guard
from idxverify.plan.implication import Answer, Implications, implications_of
from idxverify.plan.transform_laws import require_known_dividends
from idxverify.prover import DEFAULT_BUDGET, decide
from idxverify.simplifier import Simplifier
from idxverify.simplifier.c_division import with_c_division


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The bounds that a loop nest has to check, and why the others can be dropped.

    The `kept` bounds, with any that are `given`, hold at the live loop points and nowhere else.
    """

    domain: Domain
    kept: tuple[Bound, ...]
    dropped: tuple[Bound, ...]
    division: Division = "floor"
    _budget: int = field(default=DEFAULT_BUDGET)
    given: tuple[Bound, ...] = ()

    @property
    def conditions(self) -> tuple[Expr, ...]:
        """The kept bounds' conditions, from the loops' side to the logical side."""
        return tuple(bound.condition for bound in self.kept)

    @property
    def status(self) -> Status:
        """ "proved" if each kept bound is shown to be needed. The plan is exact either way."""
        return "unknown" if any(bound.witness is None for bound in self.kept) else "proved"

    @cached_property
    def coverage(self) -> Verdict:
        """Whether the live points reach every logical element. No predicate can mend a slice."""
        return coverage(self.domain, self._budget)

    def verdict(self, bound: Bound | str) -> Verdict:
        """Whether the other kept bounds imply this one: proved if dropped, refuted if kept."""
        name = bound.name if isinstance(bound, Bound) else bound
        planned = [b for b in (*self.kept, *self.dropped) if b.name == name]
        if any(b.name == name for b in self.given):
            raise InputError(f"{name} is given, so the plan has no verdict on it.")
        if not planned:
            raise InputError(f'{bound!r} is not a bound of this plan. Name one as "iS0 upper".')
        [bound] = planned
        others = [other.condition for other in (*self.kept, *self.given) if other is not bound]
        facts = (*self.domain.assumptions, *self.domain.loop_ranges, *others)
        status: Status = "refuted" if bound.witness is not None else "unknown"
        status = status if bound in self.kept else "proved"
        query = Query(bound.condition, facts)
        return Verdict(
            status, bound.condition, bound.reason, facts, bound.witness, queries=(query,)
        )

    def hoist(self, position: int | str) -> Expr:
        """A condition on the loops before `position`, under which the rest need no predicate."""
        domain, edges = self.domain, [bound.edge for bound in (*self.kept, *self.given)]
        floor = {bound.edge: bound.condition for bound in domain.bounds}
        inner = domain.loop[domain.position(position) :]
        guard = hoisted_guard(domain, [floor[edge] for edge in edges], inner, self._budget)
        names = [axis.name for axis in inner]
        outer = Scope(
            f for f in (*domain.assumptions, *domain.loop_ranges) if not mentions(f, names)
        )
        guard = Simplifier(outer)(guard)
        return guard if self.division == "floor" else with_c_division(guard, outer)

    def check_hoisted(self, position: int | str, guard: Conditions) -> Verdict:
        """Whether the loops from `position` on need no predicate wherever the guard holds."""
        domain = self.domain
        conditions = in_loop_indices(domain, guard, self.division)
        return check_hoisted(
            domain, conditions, domain.loop[domain.position(position) :], self._budget
        )

    def show(self, condition: Expr) -> str:
        """A condition as text: in C if the plan divides as C does, and otherwise in Python."""
        return to_c(condition) if self.division == "trunc" else str(condition)

    def __repr__(self) -> str:
        lines = [f"keep {len(self.kept)} of {len(self.kept) + len(self.dropped)} bounds"]
        for bound in self.kept:
            lines.append(f"  keep {bound.name}: {self.show(bound.condition)}")
            lines.append(f"       {why_kept(bound)}")
        lines += [f"  given {bound.name}" for bound in self.given]
        loop = self.domain.loop
        lines += [f"  drop {b.name}: {b.reason}" for b in self.dropped if b.axis not in loop]
        lines.append(f"  drop both sides of each loop axis: {', '.join(a.name for a in loop)}")
        if self.domain.assumptions:
            lines.append(f"  assuming {'; '.join(map(str, self.domain.assumptions))}")
        return "\n".join(lines)

    def _repr_html_(self) -> str | None:
        return display.html(self)


def why_kept(bound: Bound) -> str:
    if bound.witness is None:
        return f"not shown to be needed: stopped by {bound.reason}"
    return f"it alone fails at {show_point(bound.witness)}"


def plan_predicates(
    domain: Domain,
    division: Division = "floor",
    *,
    budget: int = DEFAULT_BUDGET,
    given: Predicates = (),
) -> Plan:
    """An exact and irredundant set of bounds, for every size that meets the domain's assumptions.

    With division="trunc" the conditions use C's `/` and `%`, and the set is exact with those too.
    `given` names bounds that something else enforces, and the plan keeps what they leave open.
    """
    check_planning_arguments(domain, division)
    enforced = bounds_named(domain, given)
    return _Planner(Implications(domain, budget), division, budget, enforced).plan()


def exact_conditions(domain: Domain) -> tuple[Expr, ...]:
    """A plan's conditions, without the time that it takes to make their witnesses small."""
    return tuple(
        b.condition for b in _Planner(implications_of(domain), "floor", DEFAULT_BUDGET).kept()
    )


def check_planning_arguments(domain: object, division: str) -> None:
    if not isinstance(domain, Domain):
        hint = " Pick one tensor's, as in domains['T1']." if isinstance(domain, dict) else ""
        raise InputError(f"Expected a Domain, not {type(domain).__name__}.{hint}")
    if division not in ("floor", "trunc"):
        raise InputError(f'division is "floor" or "trunc", not {division!r}.')
    if division == "trunc":
        require_known_dividends(domain)


def deletion_order(domain: Domain) -> list[Bound]:
    """Those with the most divisions first, so that cheap ones stay; then from the loops' side."""
    divisions: dict[Expr, frozenset[Expr]] = {}
    for node in postorder(*(bound.condition for bound in domain.bounds)):
        own = [node] if node.op in (Op.DIV, Op.MOD) else []
        divisions[node] = frozenset(own).union(*[divisions[arg] for arg in node.args])
    inward = _from_the_loops(domain, domain.bounds)
    return sorted(inward, key=lambda bound: -len(divisions[bound.condition]))


def _from_the_loops(domain: Domain, bounds: Iterable[Bound]) -> list[Bound]:
    depth = {axis: -position for position, axis in enumerate(domain.axes)}
    return sorted(bounds, key=lambda bound: (depth[bound.axis], bound.side))


class _Planner:
    """Deletes greedily, in an order that fixes which of the irredundant sets comes out."""

    def __init__(
        self,
        implications: Implications,
        division: Division,
        budget: int,
        given: tuple[Bound, ...] = (),
    ) -> None:
        self._domain = domain = implications.domain
        self._implications, self._division, self._budget = implications, division, budget
        bounds = deletion_order(domain)
        if division == "trunc":
            bounds = [replace(b, condition=truncating(b.condition, domain.loop)) for b in bounds]
        enforced = {bound.edge for bound in given if bound.axis not in domain.loop}
        self._given = {bound.edge: bound for bound in bounds if bound.edge in enforced}
        self._kept = {bound.edge: bound for bound in bounds if bound.edge not in self._given}
        self._dropped: list[Bound] = []

    def plan(self) -> Plan:
        kept = tuple(map(self._with_small_witness, self.kept()))
        dropped, given = tuple(self._dropped), tuple(self._given.values())
        return Plan(self._domain, kept, dropped, self._division, self._budget, given)

    def kept(self) -> list[Bound]:
        for edge in [edge for edge in self._kept if edge[0] in self._domain.loop]:
            self._record(edge, Answer(True, "is the loop's own range"))
        signs = self._signs_that_c_needs() if self._division == "trunc" else []
        # A hard question often turns easy once the easy bounds are gone.
        for quickly in (True, False):
            for edge, bound in list(self._kept.items()):
                if bound.witness is None and edge not in signs:
                    self._record(
                        edge, self._implications.ask(self._others(edge), edge, quickly=quickly)
                    )
        for edge in (edge for edge in reversed(signs) if edge not in self._given):
            self._record(edge, self._ask_in_c(edge))
        return _from_the_loops(self._domain, self._kept.values())

    def _others(self, edge: Edge) -> dict[Edge, Bound]:
        return {other: x for other, x in (self._given | self._kept).items() if other != edge}

    def _record(self, edge: Edge, answer: Answer) -> None:
        bound = replace(self._kept[edge], witness=answer.witness, reason=answer.method)
        if answer.follows:
            del self._kept[edge]
            self._dropped.append(bound)
        else:
            self._kept[edge] = bound

    def _signs_that_c_needs(self) -> list[Edge]:
        """Lower bounds that keep every dividend >= 0, so that C's division rounds down."""
        signs: list[Edge] = []
        for transform in reversed(self._domain.transforms):
            for axis in transform.dividends():
                if self._implications.margins.support(signs, (axis, "lower")) is None:
                    signs.append((axis, "lower"))
        return signs

    def _ask_in_c(self, sign: Edge) -> Answer:
        """Without this sign, only the indices computed before its division are as with floor."""
        domain, others = self._domain, self._others(sign)
        at = next(k for k, t in enumerate(domain.transforms) if sign[0] in t.dividends())
        earlier = {*domain.loop, *(axis for t in domain.transforms[at + 1 :] for axis in t.near)}
        unaffected = [edge for edge in others if edge[0] in earlier]
        answer = self._implications.ask(unaffected, sign)
        if answer.follows:
            return answer
        query = self._query(sign)
        for _ in range(20):
            if answer.witness is not None and query.refuted_at(answer.witness):
                return answer
            answer = Answer(
                False, "search", self._implications.witnesses.search(sign, unaffected, 20)
            )
        verdict = decide(query, budget=self._budget // 4)
        if verdict.status == "proved":
            return Answer(True, f"follows from the other bounds, by {verdict.method}")
        return Answer(False, verdict.method, verdict.counterexample)

    def _query(self, edge: Edge) -> Query:
        others = [bound.condition for bound in self._others(edge).values()]
        facts = (*self._domain.assumptions, *self._domain.loop_ranges, *others)
        return Query(self._kept[edge].condition, facts)

    def _with_small_witness(self, bound: Bound) -> Bound:
        if bound.witness is None:
            return bound
        point = self._query(bound.edge).smallest(bound.witness)
        return replace(bound, witness=point)
