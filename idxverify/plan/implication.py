"""Whether some of a domain's bounds imply another: lemmas, then search, then Z3."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

from idxverify.arith import Scope
from idxverify.domain import Domain, Edge, bound_on
from idxverify.errors import InputError
from idxverify.expr import Expr, Point, const, fold, negate, substitute
from idxverify.plan.margins import Closure, Margins
from idxverify.plan.transform_laws import require_well_formed, trusted_relation
from idxverify.plan.witnesses import Shape, Witnesses
from idxverify.prover import DEFAULT_BUDGET, find_example, solve
from idxverify.sharing import shared

_FIRST_TRIES, _MORE_TRIES = 200, 3000
_SOLVED_SHAPES = 6


@dataclass(frozen=True)
class Answer:
    """It follows, or there is a replayed point where it does not, or neither is known."""

    follows: bool
    method: str
    witness: Point | None = None


class Implications:
    """Questions about one domain, for all sizes that meet its assumptions."""

    def __init__(self, domain: Domain, budget: int = DEFAULT_BUDGET) -> None:
        self.domain, self._budget = domain, budget
        example = shared(find_example, domain.assumptions, budget)
        if example.point is None:
            raise InputError(
                f"Found no sizes that meet {'; '.join(map(str, domain.assumptions))} "
                f"(stopped by {example.stopped_by}). Check them, or raise the budget."
            )
        require_well_formed(domain)
        self.sizes = shared(Scope, domain.assumptions)
        self.margins = Margins(domain, self.sizes)
        self.witnesses = Witnesses(domain, example.point)

    def ask(self, given: Collection[Edge], goal: Edge, *, quickly: bool = False) -> Answer:
        support = self.margins.support(given, goal)
        if support is not None:
            names = [f"{axis.name} {side}" for axis, side in given if (axis, side) in support]
            return Answer(True, f"follows from {', '.join(names) or 'the loop ranges'}")
        if (point := self.witnesses.search(goal, given, _FIRST_TRIES)) is not None:
            return Answer(False, "search", point)
        if quickly:
            return Answer(False, "a quick look")
        if (point := self.witnesses.search(goal, given, _MORE_TRIES)) is not None:
            return Answer(False, "search", point)
        return self._ask_solver(given, goal)

    def _ask_solver(self, given: Collection[Edge], goal: Edge) -> Answer:
        """One variable for each axis suits Z3 far better than indices written out in full."""
        domain = self.domain
        relations = [part for step in domain.transforms for part in trusted_relation(step)]
        failure = [*domain.loop_ranges, *map(_stated, given), negate(_stated(goal)), *relations]
        lemmas = list(_margin_facts(self.margins.close(given, violated=goal)))
        shapes = self.witnesses.shapes if domain.sizes else []
        # First a short try at all sizes; then single shapes, where the question is linear.
        attempts: list[tuple[Shape | None, int]] = [(None, self._budget // 40)]
        attempts += [(shape, self._budget // 10) for shape in _spread(shapes)]
        attempts.append((None, self._budget))
        for shape, budget in attempts:
            if shape is None:
                outcome = solve([*domain.assumptions, *failure], budget, lemmas)
                if outcome.impossible:
                    return Answer(True, "follows from the other bounds, by Z3")
            else:
                outcome = solve(_at(shape, failure), budget, _at(shape, lemmas))
            if outcome.point is not None:
                found = outcome.point | (shape.sizes if shape else {})
                point = {n: found[n] for n in (*domain.sizes, *(a.name for a in domain.loop))}
                if self.witnesses.shows(point, goal, given):
                    return Answer(False, "Z3", point)
        return Answer(False, outcome.stopped_by)


@lru_cache(maxsize=64)
def implications_of(domain: Domain) -> Implications:
    """For lowering and the checker, which come back to a domain many times."""
    return Implications(domain)


def _stated(edge: Edge) -> Expr:
    axis, side = edge
    return bound_on(side, axis.index, axis.extent)


def _margin_facts(closure: Closure) -> Iterable[Expr]:
    for (axis, side), least in closure.least.items():
        yield axis.index >= least if side == "lower" else axis.index + least < axis.extent


def _spread(shapes: list[Shape]) -> list[Shape]:
    middle = shapes[len(shapes) // 3 : len(shapes) * 5 // 6 + 1]
    return middle[:: max(1, len(middle) // _SOLVED_SHAPES)][:_SOLVED_SHAPES]


def _at(shape: Shape, conditions: Iterable[Expr]) -> list[Expr]:
    values = {name: const(value) for name, value in shape.sizes.items()}
    return [fold(substitute(condition, values)) for condition in conditions]
