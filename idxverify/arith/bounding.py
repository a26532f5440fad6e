"""Bounding a polynomial in indices by polynomials in sizes, outermost index first."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from idxverify.arith.division import floor_quotient
from idxverify.arith.elimination import Elimination
from idxverify.arith.facts import QUICK, THOROUGH, Facts
from idxverify.arith.interval import INF
from idxverify.arith.polynomial import Poly
from idxverify.expr import Op

_MORE_EFFORT = 6  # the polynomials are longer here, and the search is narrower
_MOST_ENDS = 3
_CHOICES = (Op.MIN, Op.MAX, Op.SELECT, Op.ABS)


class DigitFacts(Facts):
    """An atom is an *index* if an index variable or an array is in it. The others are sizes."""

    adds_up_halves = False  # so that (n + 1) // 2 stays one atom

    def __init__(self, indices: frozenset[str]) -> None:
        super().__init__()
        self._index_names = indices
        self._is_index: dict[int, bool] = {}
        self._derived: dict[int, list[Poly]] = {}
        self._derived_from = 0  # how many facts there were

    def copy(self) -> DigitFacts:
        twin = super().copy()
        twin._derived = self._derived.copy()
        return twin

    def is_index(self, number: int) -> bool:
        if number not in self._is_index:
            atom = self.atoms[number]
            own = atom.name in self._index_names or atom.op is Op.LOAD or atom.condition is not None
            self._is_index[number] = own or any(map(self.has_index, atom.args))
        return self._is_index[number]

    def has_index(self, poly: Poly) -> bool:
        return self.last_index(poly) is not None

    def last_index(self, poly: Poly) -> int | None:
        return next(filter(self.is_index, poly.atoms()), None)

    def digits(self, x: Poly, d: Poly) -> tuple[Poly, Poly]:
        return self.atom(Op.DIV, x, d), self.atom(Op.UMOD, x, d)

    # What is known of one atom

    def definition(self, number: int) -> list[Poly]:
        atom, value = self.atoms[number], Poly.atom(number)
        if atom.op is Op.UMOD:  # theorem remainder-range
            return [value, atom.args[1] - 1 - value]
        return super().definition(number)

    def bounds(self, number: int) -> list[Poly]:
        """The facts by which to eliminate it. None brings in an index that is further out."""
        last = number if self.is_index(number) else None
        stated = [fact for fact in self.about.get(number, ()) if self.last_index(fact) == last]
        found = [*stated, *self._derived.get(number, ()), *self.definition(number)]
        atom = self.atoms[number]
        if atom.op is Op.UMOD:
            found += [(zero := self._put_together(*atom.args)), -zero]
        elif atom.op is Op.DIV and last is None:
            found += self._between_quotients(number)
        return found

    def _put_together(self, x: Poly, d: Poly) -> Poly:
        """Zero, written with the digits."""
        quotient, remainder = self.digits(x, d)
        return d * quotient + remainder - x

    def _between_quotients(self, number: int) -> Iterator[Poly]:
        """(n - 1) // 4 is about half of (n - 1) // 2, more nearly than either is a share of n."""
        for pair in ((number, other) for other in range(len(self.atoms)) if other != number):
            atoms = [self.atoms[each] for each in pair]
            if atoms[1].op is not Op.DIV or not atoms[1].args[1].is_constant:
                continue
            (x, d), (y, e) = (atom.args for atom in atoms)
            if x.varying != y.varying or not d.is_constant:
                continue
            step = min(d.constant, e.constant)
            if step > 0 and not d.constant % step and not e.constant % step:
                gap = (x - d * Poly.atom(pair[0])) - (y - e * Poly.atom(pair[1]))
                for fact in ((gap + e - 1).tightened(), (d - 1 - gap).tightened()):
                    self.remark(fact)  # by theorem remainder-range, for both
                    yield fact

    # Bounds in sizes alone, found for each index before a search needs them

    def _derive(self, number: int) -> None:
        derived = self._derived[number] = []
        atom, value = self.atoms[number], Poly.atom(number)
        for fact in self.about.get(number, ()):
            scale, rest = fact.split(number)
            if not self.has_index(scale) and not self.has_index(rest):
                derived += self._rounded(value, scale, rest)
        for sign in (1, -1):
            if atom.op is Op.DIV and not self.has_index(atom.args[1]):
                derived += self._of_quotient(number, sign)
            elif atom.op in _CHOICES:
                operands = [atom.args[0], -atom.args[0]] if atom.op is Op.ABS else atom.args[:2]
                ends = dict.fromkeys(end for x in operands for end in self._ends(x, sign))
                derived += filter(self.nonnegative, ((end - value) * sign for end in ends))

    def _rounded(self, value: Poly, scale: Poly, rest: Poly) -> Iterator[Poly]:
        """From scale * value + rest >= 0: theorem quotient-order."""
        for sign in (1, -1):
            if self.nonnegative(scale * sign - 2) or (
                not scale.is_constant and self.positive(scale * sign)
            ):
                fact = value * sign + floor_quotient(self, rest, scale * sign)
                self.remark(fact, (scale, fact + 1))
                yield fact

    def _of_quotient(self, number: int, sign: int) -> Iterator[Poly]:
        """Division by a positive number keeps order: theorem quotients-are-monotone."""
        x, d = self.atoms[number].args
        for end in self._ends(x, sign):
            if end.is_constant and d.is_constant:
                continue  # the range has it
            if self.positive(d) and self.nonnegative((end - x) * sign):
                fact = (floor_quotient(self, end, d) - Poly.atom(number)) * sign
                self.remark(fact, (d, fact + 1))
                yield fact

    def _ends(self, poly: Poly, sign: int) -> list[Poly]:
        """Guesses at its greatest value, or with a sign of -1 its least."""
        guesses = itertools.islice(self._guess_ends(poly, sign), 4 * _MOST_ENDS)
        return list(dict.fromkeys(guesses))[:_MOST_ENDS]

    def _guess_ends(self, poly: Poly, sign: int) -> Iterator[Poly]:
        number = self.last_index(poly)
        if number is None:
            yield poly
            return
        coefficient, value = poly.split(number)[0], Poly.atom(number)
        low, high = self.atom_range(number)
        constant = [value - low] if low != -INF else []
        constant += [-value + high] if high != INF else []
        for fact in [*self.bounds(number), *constant]:
            times = coefficient.exact_quotient(fact.split(number)[0] * -sign)
            if times is not None and self.plainly_nonnegative(times):
                moved = poly + times * fact * sign
                if number not in moved.atoms():
                    yield from self._guess_ends(moved, sign)

    # Asking

    def nonnegative(self, poly: Poly, effort: int = QUICK) -> bool:
        if self.searching or self.plainly_nonnegative(poly) or not self.has_index(poly):
            return super().nonnegative(poly, effort if self.searching else effort * _MORE_EFFORT)
        if self._derived_from != len(self.least):
            self._derived, self._derived_from = {}, len(self.least)
        return any(self._bounded(form, poly, effort) for form in self._forms(poly, effort))

    def _forms(self, poly: Poly, effort: int) -> Iterator[Poly]:
        """Then with a whole index in terms of the digits that a mask speaks of."""
        yield poly
        masked = [Poly.atom(number) for number in self.about if self.is_index(number)]
        masked += [Poly.atom(number) for number in self._narrowed if self.is_index(number)]
        expanded = poly
        for number in self.atoms.inside(sum(masked, Poly.of(0))) if effort >= THOROUGH else ():
            op, args, *_ = self.atoms[number]
            if op in (Op.DIV, Op.UMOD) and (last := self.last_index(args[0])) is not None:
                times = expanded.split(last)[0].exact_quotient(args[0].split(last)[0])
                if times and not self.has_index(args[1]) and self.positive(args[1]):
                    expanded += times * self._put_together(*args)
        if expanded != poly:
            yield expanded

    def _bounded(self, form: Poly, poly: Poly, effort: int) -> bool:
        for number in self.atoms.inside(form):
            if number not in self._derived and self.is_index(number):
                self._derive(number)
        shown = super().nonnegative(form, effort * _MORE_EFFORT)
        if shown and form is not poly:
            self.remark(poly)
        return shown

    def elimination(self) -> Elimination:
        return _OutermostFirst(self)


class _OutermostFirst(Elimination):
    _facts: DigitFacts

    def _pivots(self, goal: Poly, nonlinear: set[int]) -> list[int]:
        last = self._facts.last_index(goal)
        return super()._pivots(goal, nonlinear) if last is None else [last]

    def _is_false_somewhere(self, goal: Poly) -> bool:
        """The samples meet only the facts on sizes."""
        return not self._facts.has_index(goal) and super()._is_false_somewhere(goal)
