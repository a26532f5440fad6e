"""What is known about the atoms: inequalities, and the constant ranges that follow from them."""

from __future__ import annotations

import copy
from typing import Self

from idxverify.arith.atoms import Atom, Atoms, range_from_operands
from idxverify.arith.elimination import Elimination
from idxverify.arith.interval import EVERYTHING, INF, End, Interval
from idxverify.arith.polynomial import Monomial, Poly
from idxverify.arith.record import Factors, Record
from idxverify.arith.samples import Samples
from idxverify.evidence.points import Points
from idxverify.expr import Op

# Steps of elimination: for a side condition, and for a goal.
QUICK, THOROUGH = 40, 300
_ROUNDS = 3
_MOST_NESTED = 5
# A product of n sums has 2**n terms. Past this many, each step of a search would pay for them all.
LONG = 40


class Facts:
    """Each fact is a polynomial that is >= 0. A False from any test means "not shown"."""

    adds_up_halves = True

    def __init__(self) -> None:
        self.atoms = Atoms()
        self.samples = Samples(Points(), self.atoms)
        self.record: Record | None = None
        self.impossible = False
        self.least: dict[Poly, int] = {}  # the least value of a polynomial with no constant term
        self.about: dict[int, tuple[Poly, ...]] = {}
        self._long: tuple[Poly, ...] = ()  # facts that serve only goals much like them
        self._nonzero: dict[Poly, None] = {}
        self._narrowed: dict[int, Interval] = {}
        self._ranges: dict[int, Interval] = {}
        self._monomial_ranges: dict[Monomial, Interval] = {}
        self._shown: set[Poly] = set()
        self._effort_spent: dict[Poly, int] = {}
        self.steps_left = 0  # shared by a goal and the side conditions met on the way to it
        self.searching = 0  # how many searches are under way, one within the other

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.least, twin.about = self.least.copy(), self.about.copy()
        twin._nonzero, twin._narrowed = self._nonzero.copy(), self._narrowed.copy()
        twin._ranges, twin._shown, twin._effort_spent = {}, self._shown.copy(), {}
        twin._monomial_ranges, twin.record = {}, None
        return twin

    def atom(self, op: Op, *args: Poly, name: str = "") -> Poly:
        return self.value_of(Atom(op, args, name))

    def value_of(self, atom: Atom) -> Poly:
        number = self.atoms.number(atom)
        low, high = self.atom_range(number)
        return Poly.of(low) if low == high else Poly.atom(number)

    # Learning

    def add(self, fact: Poly, *products: Factors) -> None:
        """The products, here and below, are hints for the record."""
        fact = fact.tightened()
        if self.record:
            self.record.nonnegative(fact, *products)
        if self.range(fact).high < 0:
            self.contradict()
        if fact.is_constant or self.least.get(fact.varying, -INF) >= -fact.constant:
            return
        self.least[fact.varying] = -fact.constant
        self._effort_spent = {}
        if len(fact.terms) > LONG:
            self._long += (fact,)
            return
        atoms = fact.atoms()
        if list(fact.varying.terms) != [(atoms[0],)]:
            for atom in atoms:
                self.about[atom] = (*self.about.get(atom, ()), fact)
        self._narrow_by(fact)
        for atom in atoms:  # what bounds x // 8 also bounds x
            if self.atoms[atom].op is not Op.VAR:
                for definition in self.definition(atom):
                    self.add(definition)

    def contradict(self) -> None:
        self.impossible = True
        if self.record:
            self.record.contradiction()

    def remark(self, poly: Poly, *products: Factors) -> None:
        """Keep that it is >= 0, for look-up only: no search is widened by it."""
        if self.record:
            self.record.nonnegative(poly, *products)
        self._shown.add(poly.tightened())

    def plainly_nonnegative(self, poly: Poly) -> bool:
        tight = poly.tightened()
        if tight in self._shown or self.least.get(tight.varying, -INF) >= -tight.constant:
            return True
        return bool(self.range(tight).low >= 0)

    def add_nonzero(self, poly: Poly) -> None:
        if not poly:
            self.contradict()
            return
        common = poly.common_term()
        for factor in (poly.divide(common)[0], *map(Poly.atom, common.atoms())):
            self._nonzero[factor] = self._nonzero[-factor] = None
            if self.record:
                self.record.nonzero(factor, (factor, poly.divide(factor)[0]))

    def settle(self) -> None:
        """Let the facts narrow each other's ranges."""
        for _ in range(_ROUNDS):
            before = self._narrowed.copy()
            for poly in self._nonzero:
                if self.nonnegative(poly):
                    self.add(poly - 1)
            for varying, least in self.least.items():
                plain = len(varying.terms) == 1 and len(varying.leading[0]) == 1
                if not plain and len(varying.terms) <= LONG:
                    self._narrow_by(varying - least)
            if self.impossible or before == self._narrowed:
                return

    def _narrow_by(self, fact: Poly) -> None:
        for atom in fact.atoms():
            coefficient, rest = fact.split(atom)
            if (room := self.range(rest).high) == INF:
                continue
            scale = self.range(coefficient)
            sign = 1 if scale.low >= 0 else -1
            scale = scale if sign > 0 else -scale
            if scale.low < 0 or (scale.low == 0 and room >= 0):
                continue
            most = (Interval.of(room) // Interval(max(scale.low, 1), max(scale.high, 1))).high
            known = self.atom_range(atom)
            narrowed = known & (Interval(-most, INF) if sign > 0 else Interval(-INF, most))
            if self.record and narrowed != known:
                slack = Poly.atom(atom) * sign + most
                self.record.nonnegative(
                    slack, (coefficient, slack + 1), (coefficient, slack - most)
                )
            if narrowed.low > narrowed.high:
                self.contradict()
            elif narrowed != known:
                self._narrowed[atom] = narrowed
                self._ranges = {a: r for a, r in self._ranges.items() if a < atom}
                self._monomial_ranges = {}

    # Ranges

    def atom_range(self, number: int) -> Interval:
        found = self._ranges.get(number)
        if found is None:
            atom = self.atoms[number]
            found = range_from_operands(atom.op, [self.tight_range(arg) for arg in atom.args])
            if self.record:
                self.record.atom_range(number, found)
            both = found & self._narrowed.get(number, EVERYTHING)
            if both.low > both.high:
                self.contradict()
            else:
                found = both
            self._ranges[number] = found
        return found

    def range(self, poly: Poly) -> Interval:
        low: End = 0
        high: End = 0
        for monomial, coefficient in poly.terms.items():
            term = self._monomial_ranges.get(monomial) or self._monomial_range(monomial)
            least, most = term if coefficient > 0 else term[::-1]
            if type(low) is not float:
                low = -INF if type(least) is float else low + least * coefficient
            if type(high) is not float:
                high = INF if type(most) is float else high + most * coefficient
        return Interval(low, high)

    def _monomial_range(self, monomial: Monomial) -> Interval:
        if len(monomial) < 2:
            term = self.atom_range(monomial[0]) if monomial else Interval(1, 1)
        elif monomial[0] == monomial[-1] and len(monomial) % 2 == 0:
            term = self._square_range(monomial[::2])
        else:
            cut = max(monomial.index(monomial[-1]), 1)  # keeps each even power together
            term = self._product_range(monomial[:cut], monomial[cut:])
        self._monomial_ranges[monomial] = term
        return term

    def _product_range(self, a: Monomial, b: Monomial) -> Interval:
        of_a, of_b = (self._monomial_ranges.get(m) or self._monomial_range(m) for m in (a, b))
        if self.record:
            self.record.product(Poly({a: 1}), Poly({b: 1}), of_a, of_b, of_a * of_b)
        return of_a * of_b

    def _square_range(self, root: Monomial) -> Interval:
        base = self._monomial_range(root)
        square = abs(base) * abs(base)
        if self.record:
            self.record.product(Poly({root: 1}), Poly({root: 1}), base, base, square)
        return square

    def tight_range(self, poly: Poly) -> Interval:
        """Also sees the remainders in it, and the facts about the polynomial as a whole."""
        found = self.range(poly)
        if len(poly.varying.terms) < 2:
            return found
        scale = poly.varying.content()
        unit = poly.varying.divide(Poly.of(scale))[0]
        stated = Interval(self.least.get(unit, -INF), -self.least.get(-unit, -INF))
        found &= stated * scale + poly.constant
        whole, remainders = poly, Interval(0, 0)
        pending = poly.atoms()
        while pending:
            number = pending.pop(0)
            atom = self.atoms[number]
            if atom.op not in (Op.DIV, Op.TRUNCDIV) or (size := self.range(atom.args[1])).low < 1:
                continue
            coefficient, rest = poly.split(number)
            times = coefficient.exact_quotient(atom.args[1])
            if times is not None:
                top = (size - 1).high
                factor, left = self.range(times), Interval(0 if atom.op is Op.DIV else -top, top)
                if self.record:
                    remainder = atom.args[0] - atom.args[1] * Poly.atom(number)
                    self.record.product(times, remainder, factor, left, factor * left)
                remainders -= factor * left
                poly = rest + times * atom.args[0]
                found &= remainders + self.range(poly)
                pending = [other for other in poly.atoms() if other < number]
        if self.record:
            self.record.within(whole, found)
        return found if found.low <= found.high else self.range(poly) + remainders

    def definition(self, number: int) -> list[Poly]:
        """What holds of an atom by its nature: theorem remainder-range, theorem
        truncated-remainder-range, theorem gcd-is-at-most and theorem bitwise-bounds.
        """
        atom, value = self.atoms[number], Poly.atom(number)
        match atom.op, atom.args:
            case Op.DIV | Op.TRUNCDIV, [x, d] if self.positive(d):
                remainder = x - d * value
                return [remainder if atom.op is Op.DIV else remainder + d - 1, d - 1 - remainder]
            case Op.MIN, args:
                return [arg - value for arg in args]
            case Op.MAX, args:
                return [value - arg for arg in args]
            case Op.ABS, [x]:
                return [value - x, value + x]
            case Op.BITAND, args:
                return [arg - value for arg in args if self.nonnegative(arg)]
            case Op.GCD, args:
                return [arg - value for arg in args if self.positive(arg)]
            case Op.BITOR | Op.XOR, [x, y] if self.nonnegative(x) and self.nonnegative(y):
                return [x + y - value, *([value - x, value - y] if atom.op is Op.BITOR else [])]
        return []

    def bounds(self, number: int) -> list[Poly]:
        """The facts by which to eliminate an atom."""
        return [*self.about.get(number, ()), *self.definition(number)]

    # Asking

    def nonnegative(self, poly: Poly, effort: int = QUICK) -> bool:
        if poly.is_constant:
            return poly.constant >= 0
        poly = poly.tightened()
        if poly in self._shown:
            return True
        if self._effort_spent.get(poly, 0) >= effort or self.searching > _MOST_NESTED:
            return False
        self._effort_spent[poly] = effort
        if outermost := not self.searching:
            self.steps_left = effort
        self.searching += 1
        try:
            shown = any(map(self.elimination().shows, self._worth_a_search(poly, effort)))
        finally:
            self.searching -= 1
        if not outermost and self.steps_left <= 0:
            del self._effort_spent[poly]  # it did not get a fair try
        if shown:
            self.remark(poly)
        return shown

    def _worth_a_search(self, goal: Poly, effort: int) -> list[Poly]:
        """Goals of which any one implies this: a long one less a fact that cancels most of it."""
        if len(goal.terms) <= LONG or self.plainly_nonnegative(goal):
            return [goal]
        rests = (goal - fact for fact in self._long)
        short = [rest.tightened() for rest in rests if len(rest.terms) <= LONG]
        return [*short, goal] if effort > QUICK else short

    def elimination(self) -> Elimination:
        return Elimination(self)

    def positive(self, poly: Poly) -> bool:
        return self.nonnegative(poly - 1)

    def nonzero(self, poly: Poly, effort: int = QUICK) -> bool:
        if poly.is_constant:
            return bool(poly)
        if poly in self._nonzero or poly.constant % poly.varying.content():
            return True
        if self.nonnegative(poly - 1, effort) or self.nonnegative(-poly - 1, effort):
            return True
        for factor in (*map(Poly.atom, poly.common_term().atoms()), *self._nonzero):
            rest = None if factor.is_constant else poly.exact_quotient(factor)
            if rest is not None and factor != poly:
                shown = self.nonzero(factor) and self.nonzero(rest)
                if shown and self.record:
                    self.record.nonzero(poly, (factor, rest))
                return shown
        return False
