"""Showing that a polynomial is >= 0 by eliminating its atoms one at a time.

This is Fourier-Motzkin elimination, directed by the goal, with polynomials for coefficients. Each
step replaces the goal by one that implies it, so running out of steps only loses a proof.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from idxverify.arith.interval import INF
from idxverify.arith.polynomial import ZERO_POLY, Poly
from idxverify.expr import Op

if TYPE_CHECKING:
    from idxverify.arith.facts import Facts

_DEEPEST = 24
_LONGEST = 200
_TERMS_A_STEP = 4
_EITHER_OPERAND = (Op.MIN, Op.MAX, Op.SELECT)


class Elimination:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._tried: dict[Poly, int] = {}  # the largest constant term tried with a varying part

    def shows(self, goal: Poly) -> bool:
        evident = self._evident(goal)
        return self._search(goal, _DEEPEST) if evident is None else evident

    def _evident(self, goal: Poly) -> bool | None:
        facts = self._facts
        if facts.plainly_nonnegative(goal):
            return True
        hopeless = len(goal.terms) > _LONGEST or facts.range(goal).high < 0
        return False if hopeless or facts.samples.refute(goal) else None

    def _search(self, goal: Poly, depth: int) -> bool:
        tried = self._tried.get(goal.varying, -INF) >= goal.constant
        if tried or not depth or self._facts.steps_left <= 0:
            return False
        self._tried[goal.varying] = goal.constant
        self._facts.steps_left -= 1 + len(goal.terms) // _TERMS_A_STEP
        nonlinear = {atom for monomial in goal.terms if len(monomial) > 1 for atom in monomial}
        for atom in self._pivots(goal, nonlinear):
            if self._any(self._stronger_goals(goal, atom), depth):
                return True
            if self._for_either_operand(goal, atom, depth):
                return True
            if not nonlinear or self._facts.steps_left <= 0:
                break  # a linear goal has to lose this atom sooner or later
        return False

    def _any(self, goals: list[Poly], depth: int) -> bool:
        verdicts = [self._evident(goal) for goal in goals]
        if True in verdicts:
            return True
        open_goals = [goal for goal, known in zip(goals, verdicts, strict=True) if known is None]
        open_goals.sort(key=lambda goal: len(goal.terms))
        return any(self._search(goal, depth - 1) for goal in open_goals)

    def _pivots(self, goal: Poly, nonlinear: set[int]) -> list[int]:
        atoms = self._facts.atoms
        return sorted(goal.atoms(), key=lambda a: (0, 0) if atoms[a].args else (1, a in nonlinear))

    def _for_either_operand(self, goal: Poly, number: int, depth: int) -> bool:
        atom = self._facts.atoms[number]
        if atom.op not in _EITHER_OPERAND:
            return False
        margins = [(m, -m - 1) for m in atom.args[2:]] or [(ZERO_POLY, ZERO_POLY)]
        for arg, margin in zip(atom.args[:2], margins[0], strict=True):
            case = goal.substitute(number, arg)
            # The branch's own condition is a fact within it.
            options = dict.fromkeys(option.tightened() for option in (case - margin, case))
            if not self._any(list(options), depth):
                return False
        return True

    def _sign(self, poly: Poly) -> int:
        return 1 if self._facts.nonnegative(poly) else -1 if self._facts.nonnegative(-poly) else 0

    def _stronger_goals(self, goal: Poly, atom: int) -> list[Poly]:
        facts = self._facts
        coefficient = goal.split(atom)[0]
        sign = self._sign(coefficient)
        bounds = [*facts.about.get(atom, ()), *facts.definition(atom)]
        end = facts.atom_range(atom).low if sign > 0 else facts.atom_range(atom).high
        if sign and abs(end) != INF:
            bounds.append((Poly.atom(atom) - end) * sign)
        stronger: dict[Poly, None] = {}
        for fact in dict.fromkeys(bounds):
            scale = fact.split(atom)[0]
            times = coefficient.exact_quotient(scale)
            if times is not None:
                if facts.nonnegative(times):
                    stronger[(goal - times * fact).tightened()] = None
            elif sign and facts.positive(size := scale * sign):
                # size * goal > -size is enough for an integer: theorem elimination-step.
                stronger[(goal * size - coefficient * sign * fact + size - 1).tightened()] = None
        return list(stronger)
