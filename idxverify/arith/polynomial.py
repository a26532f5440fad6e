"""Polynomials with integer coefficients over numbered atoms."""

from __future__ import annotations

import math
from collections.abc import Iterable

Monomial = tuple[int, ...]  # atoms in ascending order, repeated for powers; () is the constant


def monomial_quotient(monomial: Monomial, divisor: Monomial) -> Monomial | None:
    if not divisor:
        return monomial
    rest = list(monomial)
    for atom in divisor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def _common_monomial(a: Monomial, b: Monomial) -> Monomial:
    return tuple(atom for atom in sorted(set(a)) for _ in range(min(a.count(atom), b.count(atom))))


def _graded(monomial: Monomial) -> tuple[int, Monomial]:
    return len(monomial), monomial[::-1]


class Poly:
    """Immutable. `terms` holds no zero coefficient."""

    __slots__ = ("_hash", "_tightened", "_varying", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = 0
        self._varying: Poly | None = None
        self._tightened: Poly | None = None

    @staticmethod
    def of(value: int) -> Poly:
        return Poly({(): value} if value else {})

    @staticmethod
    def atom(atom: int) -> Poly:
        return Poly({(atom,): 1})

    @staticmethod
    def total(terms: Iterable[tuple[Monomial, int]]) -> Poly:
        sums: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            sums[monomial] = sums.get(monomial, 0) + coefficient
        return Poly({monomial: total for monomial, total in sums.items() if total})

    def __hash__(self) -> int:
        self._hash = self._hash or hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __repr__(self) -> str:
        return f"Poly({self.terms})"

    def _plus(self, other: Poly | int, sign: int) -> Poly:
        terms = self.terms.copy()
        for monomial, coefficient in (
            [((), other)] if isinstance(other, int) else other.terms.items()
        ):
            if total := terms.get(monomial, 0) + sign * coefficient:
                terms[monomial] = total
            else:
                terms.pop(monomial, None)
        return Poly(terms)

    def __add__(self, other: Poly | int) -> Poly:
        return self._plus(other, 1)

    def __sub__(self, other: Poly | int) -> Poly:
        return self._plus(other, -1)

    def __neg__(self) -> Poly:
        return self * -1

    def __mul__(self, other: Poly | int) -> Poly:
        if isinstance(other, int):
            if other == 1:
                return self
            return Poly({m: c * other for m, c in self.terms.items()} if other else {})
        if other.is_constant:
            return self * other.constant
        if self.is_constant:
            return other * self.constant
        return Poly.total(
            (tuple(sorted(m + n)), c * d)
            for m, c in self.terms.items()
            for n, d in other.terms.items()
        )

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    @property
    def is_constant(self) -> bool:
        return len(self.terms) == (() in self.terms)

    @property
    def varying(self) -> Poly:
        """Everything but the constant term."""
        if () not in self.terms:
            return self
        if self._varying is None:
            self._varying = Poly({m: c for m, c in self.terms.items() if m})
        return self._varying

    @property
    def leading(self) -> tuple[Monomial, int]:
        monomial = max(self.terms, key=_graded) if len(self.terms) > 1 else max(self.terms)
        return monomial, self.terms[monomial]

    def atoms(self) -> list[int]:
        """Latest first, so that an atom comes before those that it is made of."""
        return sorted({atom for monomial in self.terms for atom in monomial}, reverse=True)

    def sort_key(self) -> list[tuple[Monomial, int]]:
        return sorted(self.terms.items(), reverse=True)

    def split(self, atom: int) -> tuple[Poly, Poly]:
        """(c, r) such that self = c * atom + r, and r is free of the atom."""
        coefficient, rest = {}, {}
        for monomial, value in self.terms.items():
            if atom in monomial:
                at = monomial.index(atom)
                coefficient[monomial[:at] + monomial[at + 1 :]] = value
            else:
                rest[monomial] = value
        return Poly(coefficient), Poly(rest)

    def substitute(self, atom: int, value: Poly) -> Poly:
        coefficient, rest = self.split(atom)
        return coefficient.substitute(atom, value) * value + rest if coefficient else self

    def divide(self, divisor: Poly) -> tuple[Poly, Poly]:
        """(q, r) such that self = q * divisor + r, where the leading term divides no term of r."""
        if len(divisor.terms) == 1:
            return self._divide_by_term(*divisor.leading)
        lead, scale = divisor.leading
        quotient: dict[Monomial, int] = {}
        rest = self
        while True:
            step = Poly(
                {
                    reduced: coefficient // scale
                    for monomial, coefficient in rest.terms.items()
                    if not coefficient % scale
                    and (reduced := monomial_quotient(monomial, lead)) is not None
                }
            )
            if not step:
                return Poly(quotient), rest
            quotient, rest = (Poly(quotient) + step).terms, rest - step * divisor

    def _divide_by_term(self, lead: Monomial, scale: int) -> tuple[Poly, Poly]:
        quotient, rest = {}, {}
        for monomial, coefficient in self.terms.items():
            if coefficient % scale or (reduced := monomial_quotient(monomial, lead)) is None:
                rest[monomial] = coefficient
            else:
                quotient[reduced] = coefficient // scale
        return Poly(quotient), Poly(rest)

    def exact_quotient(self, divisor: Poly) -> Poly | None:
        if not divisor:
            return None
        quotient, rest = self.divide(divisor)
        return None if rest else quotient

    def content(self) -> int:
        return math.gcd(*self.terms.values())

    def common_term(self, *others: Poly) -> Poly:
        """The largest positive term that divides all their terms. There must be a term."""
        terms = [term for poly in (self, *others) for term in poly.terms.items()]
        monomial = terms[0][0]
        for other, _ in terms:
            monomial = monomial and _common_monomial(monomial, other)
        return Poly({monomial: math.gcd(*(coefficient for _, coefficient in terms))})

    def tightened(self) -> Poly:
        """With smaller coefficients, and >= 0 exactly where this is: theorem quotient-sign."""
        if (step := self.varying.content()) <= 1:
            return self
        if self._tightened is None:
            self._tightened = Poly({m: c // step for m, c in self.terms.items() if c // step})
        return self._tightened


ZERO_POLY, ONE_POLY = Poly.of(0), Poly.of(1)
