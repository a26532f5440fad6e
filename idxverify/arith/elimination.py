"""Showing that a polynomial is >= 0 by eliminating its atoms one at a time.

This is Fourier-Motzkin elimination, directed by the goal, with polynomials for coefficients. Each
step replaces the goal by one that implies it, so running out of steps only loses a proof.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from idxverify.arith.interval import INF
from idxverify.arith.polynomial import ZERO_POLY, Poly
from idxverify.arith.record import Factors, substitution
from idxverify.expr import Op

if TYPE_CHECKING:
    from idxverify.arith.facts import Facts

_DEEPEST = 24
_LONGEST = 200
_TERMS_A_STEP = 4
_EITHER_OPERAND = (Op.MIN, Op.MAX, Op.SELECT, Op.ABS)

# Goals of which any one implies the goal at hand, each with the products by which it does.
_Stronger = dict[Poly, tuple[Factors, ...]]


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
        return False if hopeless or self._is_false_somewhere(goal) else None

    def _is_false_somewhere(self, goal: Poly) -> bool:
        return self._facts.samples.refute(goal)

    def _search(self, goal: Poly, depth: int) -> bool:
        tried = self._tried.get(goal.varying, -INF) >= goal.constant
        if tried or not depth or self._facts.steps_left <= 0:
            return False
        self._tried[goal.varying] = goal.constant
        self._facts.steps_left -= 1 + len(goal.terms) // _TERMS_A_STEP
        nonlinear = {atom for monomial in goal.terms if len(monomial) > 1 for atom in monomial}
        for atom in self._pivots(goal, nonlinear):
            stronger = self._stronger_goals(goal, atom)
            if (shown := self._first_shown(list(stronger), depth)) is not None:
                if self._facts.record:
                    self._facts.record.nonnegative(goal, *stronger[shown])
                return True
            if self._for_either_operand(goal, atom, depth):
                return True
            if not nonlinear or self._facts.steps_left <= 0:
                break  # a linear goal has to lose this atom sooner or later
        return False

    def _first_shown(self, goals: list[Poly], depth: int) -> Poly | None:
        verdicts = [self._evident(goal) for goal in goals]
        if True in verdicts:
            return goals[verdicts.index(True)]
        open_goals = [goal for goal, known in zip(goals, verdicts, strict=True) if known is None]
        open_goals.sort(key=lambda goal: len(goal.terms))
        return next((goal for goal in open_goals if self._search(goal, depth - 1)), None)

    def _pivots(self, goal: Poly, nonlinear: set[int]) -> list[int]:
        atoms = self._facts.atoms
        return sorted(goal.atoms(), key=lambda a: (0, 0) if atoms[a].args else (1, a in nonlinear))

    def _for_either_operand(self, goal: Poly, number: int, depth: int) -> bool:
        atom = self._facts.atoms[number]
        if atom.op not in _EITHER_OPERAND:
            return False
        margins = [(m, -m - 1) for m in atom.args[2:]] or [(ZERO_POLY, ZERO_POLY)]
        operands = (atom.args[0], -atom.args[0]) if atom.op is Op.ABS else atom.args[:2]
        for arg, margin in zip(operands, margins[0], strict=True):
            case = goal.substitute(number, arg)
            # The branch's own condition is a fact within it.
            options = dict.fromkeys(option.tightened() for option in (case - margin, case))
            if self._first_shown(list(options), depth) is None:
                return False
        if self._facts.record:
            gaps = [Poly.atom(number) - arg for arg in operands]
            self._facts.record.nonnegative(goal, *(substitution(goal, number, g) for g in gaps))
        return True

    def _sign(self, poly: Poly) -> int:
        return 1 if self._facts.nonnegative(poly) else -1 if self._facts.nonnegative(-poly) else 0

    def _stronger_goals(self, goal: Poly, atom: int) -> _Stronger:
        facts = self._facts
        coefficient = goal.split(atom)[0]
        sign = self._sign(coefficient)
        bounds = facts.bounds(atom)
        end = facts.atom_range(atom).low if sign > 0 else facts.atom_range(atom).high
        if sign and abs(end) != INF:
            bounds.append((Poly.atom(atom) - end) * sign)
        stronger: _Stronger = {}
        for fact in dict.fromkeys(bounds):
            scale = fact.split(atom)[0]
            times = coefficient.exact_quotient(scale)
            if times is not None:
                if facts.nonnegative(times):
                    stronger[(goal - times * fact).tightened()] = ((times, fact),)
            elif sign and facts.positive(size := scale * sign):
                # size * goal > -size is enough for an integer: theorem elimination-step.
                scaled = goal * size - coefficient * sign * fact + size - 1
                stronger[scaled.tightened()] = (size, goal + 1), (coefficient * sign, fact)
        return stronger
