"""Writing down what a scope learns, as steps for the auditor. Nothing here is trusted."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from idxverify.arith.atoms import Atoms
from idxverify.arith.interval import INF, Interval
from idxverify.arith.polynomial import Monomial, Poly
from idxverify.evidence.proof import Case, Lemma, Reading, Rewrite, Step
from idxverify.expr import FALSE, ONE, ZERO, Expr, Op, apply, conjunction, const, load, select, var

Factors = tuple[Poly, Poly]


class Record:
    """The steps of one scope. A scope that nobody audits has none, and pays only for asking."""

    def __init__(self, atoms: Atoms | None = None) -> None:
        self.steps: list[Step] = []
        self.solver_lemmas: list[Lemma] = []
        self._atoms = Atoms() if atoms is None else atoms
        self._written: dict[Poly, Expr] = {}
        self._stated: set[Expr] = set()
        self._values: dict[Expr, Expr] = {}
        self._read: set[Expr] = set()
        self._conditions: tuple[Expr, ...] = ()
        self._outer: Record | None = None

    def case(self, conditions: Iterable[Expr], atoms: Atoms) -> Record:
        """For a scope within this one. Its steps count only if it comes to a conclusion."""
        inner = Record(atoms)
        inner._outer, inner._conditions = self, tuple(conditions)
        inner._stated, inner._values = self._stated.copy(), self._values.copy()
        if atoms is self._atoms:
            inner._written = self._written
        return inner

    def conclude(self, conclusion: Expr) -> None:
        assert self._outer is not None
        self._outer.steps.append(Case(self._conditions, tuple(self.steps), conclusion))

    def rewrite(self, source: Expr, poly: Poly) -> None:
        value = self._expression(poly)
        if self._values.get(source, source if source.op is Op.VAR else None) is not value:
            self._values[source] = value
            self._read.clear()
            self.steps.append(Rewrite(source, value))

    def reading(self, comparison: Expr) -> None:
        if comparison not in self._read:
            self._read.add(comparison)
            self.steps.append(Reading(comparison))

    def contradiction(self) -> None:
        self._state(FALSE, ())

    def nonnegative(self, poly: Poly, *products: Factors) -> None:
        self._state(self._expression(poly) >= 0, products)

    def nonzero(self, poly: Poly, *products: Factors) -> None:
        self._state(self._expression(poly) != 0, products)

    def within(self, poly: Poly, bounds: Interval, *products: Factors) -> None:
        value = self._expression(poly)
        try:
            ends = [value >= bounds.low] if bounds.low != -INF else []
            ends += [value <= bounds.high] if bounds.high != INF else []
        except ValueError:  # an end is past the limit on constants
            return
        if ends:
            self._state(conjunction(ends), products)

    def product(self, a: Poly, b: Poly, of_a: Interval, of_b: Interval, found: Interval) -> None:
        """The range of a product follows from how far each factor is from its own ends."""
        self.within(a * b, found, *((a - x, b - y) for x in _ends(of_a) for y in _ends(of_b)))

    def atom_range(self, number: int, found: Interval) -> None:
        """A quotient passes an end just where its product with the divisor does."""
        atom, value = self._atoms[number], Poly.atom(number)
        divisors = atom.args[1:] if atom.op in (Op.DIV, Op.TRUNCDIV) else ()
        products = [(d, value - end) for d in divisors for end in _ends(found)]
        if atom.op is Op.UMOD:
            products = [(atom.args[1], Poly.atom(self._atoms.number(atom._replace(op=Op.DIV))) + 1)]
        self.within(value, found, *products)

    def quotient(self, op: Op, x: Poly, d: Poly, value: Poly, *products: Factors) -> None:
        """Two candidates for a quotient that differ would leave remainders a divisor apart."""
        written = apply(op, self._expression(x), self._expression(d))
        if written is not (result := self._expression(value)):
            claim = written == result
            apart = () if d.is_constant else ((written.args[1], written - result),)
            self._state(claim, products, apart)

    def rescaled_quotient(self, op: Op, one: Factors, other: Factors, value: Poly) -> None:
        """One divisor is a multiple of the other, and so, nearly, is one remainder."""
        products = []
        for (x, d), (_, larger) in ((one, other), (other, one)):
            if (scale := larger.exact_quotient(d)) is not None:
                left = x - d * value
                products += [(scale, part) for part in (left, d - left, d + left, x, d)]
        self.quotient(op, *one, value, *products)

    def _state(
        self, claim: Expr, products: Iterable[Factors], more: tuple[tuple[Expr, Expr], ...] = ()
    ) -> None:
        if claim not in self._stated:
            self._stated.add(claim)
            factors = tuple(
                (self._expression(a), self._expression(b))
                for a, b in dict.fromkeys(products)
                if not (a.is_constant or b.is_constant)
            )
            self.steps.append(Lemma(claim, factors + more))

    def _expression(self, poly: Poly) -> Expr:
        if poly not in self._written:
            terms = [self._term(*term) for term in poly.sort_key()]
            self._written[poly] = reduce(Expr.__add__, terms) if terms else ZERO
        return self._written[poly]

    def _term(self, monomial: Monomial, coefficient: int) -> Expr:
        factors = [const(coefficient)] if coefficient != 1 or not monomial else []
        return reduce(Expr.__mul__, [*factors, *map(self._atom, monomial)])

    def _atom(self, number: int) -> Expr:
        key = Poly.atom(number)
        if key not in self._written:
            atom = self._atoms[number]
            args = list(map(self._expression, atom.args))
            match atom.op:
                case Op.VAR:
                    written = var(atom.name)
                case Op.LOAD:
                    written = load(atom.name, *args)
                case Op.SHL:
                    written = ONE << args[0]
                case Op.SELECT:
                    test = args[2] >= 0 if atom.condition is None else atom.condition
                    written = select(test, *args[:2])
                case _:
                    written = apply(atom.op, *args)
            self._written[key] = written
        return self._written[key]


def _ends(bounds: Interval) -> list[int]:
    return [end for end in dict.fromkeys([*bounds, 0]) if abs(end) != INF]


def substitution(poly: Poly, atom: int, gap: Poly) -> Factors:
    """What the polynomial loses when the atom is lowered by a gap, as a multiple of that gap."""
    lost = poly - poly.substitute(atom, Poly.atom(atom) - gap)
    return gap, lost.divide(gap)[0] if gap else gap
