"""From a normal form back to the cheapest expression that we can find for it."""

from collections.abc import Iterator

from idxverify.arith.division import floor_quotient
from idxverify.arith.facts import Facts
from idxverify.arith.polynomial import ONE_POLY, Monomial, Poly
from idxverify.expr import ONE, ZERO, Expr, Op, apply, const, load, product, select, var
from idxverify.simplifier.cost import Costs

_REMAINDER_OF = {Op.DIV: Op.MOD, Op.TRUNCDIV: Op.TRUNCMOD}
_LONGEST_SEARCHED = 24
_MOST_MOVES = 1500


class Rebuilder:
    """Climbs downhill in cost, by moves that keep the polynomial's value.

    With `as_written`, it keeps to the divisions that it has been offered wherever it can.
    """

    def __init__(self, facts: Facts, cost: Costs, *, as_written: bool = False) -> None:
        self._facts, self._cost, self._as_written = facts, cost, as_written
        self._written: dict[Poly, Expr] = {}
        self._sums: dict[Poly, Expr] = {}
        self._best: dict[Poly, Expr] = {}
        self._moves_left = _MOST_MOVES  # each nested division multiplies the forms to try

    def offer(self, poly: Poly, expr: Expr) -> None:
        """Remember a way to write a polynomial. It must be defined wherever it may be used."""
        if poly not in self._written or self._cost(expr) < self._cost(self._written[poly]):
            self._written[poly] = expr
            self._best.pop(poly, None)
            self._sums.pop(poly, None)

    def expression(self, poly: Poly) -> Expr:
        if poly not in self._best:
            self._best[poly] = self._sum(poly)  # a move may lead back here
            self._best[poly] = self._climb(poly)
        return self._best[poly]

    def _climb(self, poly: Poly) -> Expr:
        best = self._sum(self.cheapest(poly))
        return min(self._written.get(poly, best), best, key=self._cost)

    def cheapest(self, poly: Poly) -> Poly:
        """An equal polynomial, over other atoms where that costs less."""
        while len(poly.terms) <= _LONGEST_SEARCHED and self._moves_left > 0:
            moves = list(self._moves(poly))
            self._moves_left -= len(moves)
            better = min([poly, *moves], key=self._price)
            if better is poly:
                break
            poly = better
        return poly

    def _price(self, poly: Poly) -> int:
        return self._cost(self._sum(poly))

    def _moves(self, poly: Poly) -> Iterator[Poly]:
        for number in poly.atoms():
            atom = self._facts.atoms[number]
            if atom.op in _REMAINDER_OF and self._facts.nonzero(atom.args[1]):
                yield from self._with_remainder(poly, number)
                if atom.op is Op.DIV and not self._as_written:
                    yield from self._absorbing(poly, number)

            if not self._as_written:
                yield from self._mirrored(poly, number)
                yield from self._shifted(poly, number)

    def _mirrored(self, poly: Poly, number: int) -> Iterator[Poly]:
        """Signs moved between operands: theorem negate-both-operands, theorem truncated-signs."""
        facts, atom = self._facts, self._facts.atoms[number]
        match atom.op, atom.args:
            case Op.DIV, [x, d]:
                yield poly.substitute(number, facts.atom(Op.DIV, -x, -d))
            case Op.MOD, [x, d]:
                yield poly.substitute(number, -facts.atom(Op.MOD, -x, -d))
            case Op.TRUNCDIV | Op.TRUNCMOD, [x, d]:
                yield poly.substitute(number, -facts.atom(atom.op, -x, d))
            case Op.MIN | Op.MAX, [a, b]:
                other = Op.MAX if atom.op is Op.MIN else Op.MIN
                yield poly.substitute(number, -facts.atom(other, -a, -b))

    def _shifted(self, poly: Poly, number: int) -> Iterator[Poly]:
        """Terms moved into or out of both operands: theorem choices-shift."""
        atom = self._facts.atoms[number]
        coefficient, rest = poly.split(number)
        if atom.op not in (Op.MIN, Op.MAX, Op.SELECT) or number in coefficient.atoms():
            return
        a, b, *test = atom.args
        shared = Poly({m: c for m, c in a.terms.items() if b.terms.get(m) == c})
        for shift in dict.fromkeys([rest.divide(coefficient)[0], -shared]):
            if shift:
                moved = self._facts.value_of(atom._replace(args=(a + shift, b + shift, *test)))
                yield rest + coefficient * (moved - shift)

    def _with_remainder(self, poly: Poly, number: int) -> Iterator[Poly]:
        """d * (x // d) is x - x % d. By theorem unnest, a factor of d serves as the modulus too."""
        facts, atom = self._facts, self._facts.atoms[number]
        (x, d), (coefficient, rest) = atom.args, poly.split(number)
        for modulus in dict.fromkeys([d, coefficient.common_term(d), coefficient, -coefficient]):
            times, step = coefficient.exact_quotient(modulus), d.exact_quotient(modulus)
            if times is None or step is None or modulus in (ONE_POLY, -ONE_POLY):
                continue
            if step == ONE_POLY:
                dividend = x
            elif atom.op is Op.DIV and facts.positive(step) and facts.positive(modulus):
                dividend = floor_quotient(facts, x, step)
            else:
                continue
            written = self._written.get(dividend - modulus * Poly.atom(number))
            if written is None and self._as_written:
                continue
            remainder = facts.atom(_REMAINDER_OF[atom.op], dividend, modulus)
            if written is not None and not remainder.is_constant:
                self.offer(remainder, written)
            yield rest + times * (dividend - remainder)

    def _absorbing(self, poly: Poly, number: int) -> Iterator[Poly]:
        """Backward through theorem multiples-leave-a-quotient and theorem negated-quotient."""
        facts = self._facts
        (x, d), (coefficient, rest) = facts.atoms[number].args, poly.split(number)
        if number in coefficient.atoms():
            return
        whole = rest.divide(coefficient)[0]
        merging = Poly(
            {m: c for m, c in whole.terms.items() if set((d * Poly({m: 1})).terms) & set(x.terms)}
        )
        for inside in dict.fromkeys([whole, merging, merging.varying, Poly({})]):
            outside, dividend = rest - inside * coefficient, x + d * inside
            if inside:
                yield outside + coefficient * facts.atom(Op.DIV, dividend, d)
            if coefficient.leading[1] < 0 and facts.positive(d):
                yield outside - coefficient * facts.atom(Op.DIV, d - 1 - dividend, d)

    def _sum(self, poly: Poly) -> Expr:
        """The polynomial as it stands, with factors pulled out where that is cheaper."""
        if poly not in self._sums:
            options = [self._added([(c, self._term(m, abs(c))) for m, c in _in_order(poly)])]
            for factor in _shared_factors(poly):
                quotient, rest = poly.divide(factor)
                sign = -1 if all(c < 0 for c in quotient.varying.terms.values()) else 1
                inner, outer = self._sum(quotient * sign), self._sum(factor)
                options.append(self._plus(sign, inner * outer, rest))
            self._sums[poly] = min(options, key=self._cost)
        return self._sums[poly]

    def _plus(self, sign: int, expr: Expr, rest: Poly) -> Expr:
        if not rest:
            return self._added([(sign, expr)])
        rest_sign = -1 if all(c < 0 for c in rest.terms.values()) else 1
        return self._added([(sign, expr), (rest_sign, self._sum(rest * rest_sign))])

    @staticmethod
    def _added(terms: list[tuple[int, Expr]]) -> Expr:
        if not terms:
            return ZERO
        sign, total = terms.pop(next((k for k, term in enumerate(terms) if term[0] > 0), 0))
        if sign < 0:
            total = _negated(total)
        for sign, term in terms:
            total = total + term if sign > 0 else total - term
        return total

    def _term(self, monomial: Monomial, size: int) -> Expr:
        return product([*map(self._atom, monomial), const(size)])

    def _atom(self, number: int) -> Expr:
        atom = self._facts.atoms[number]
        if self._as_written and Poly.atom(number) in self._written:
            return self._written[Poly.atom(number)]
        args = [self.expression(arg) for arg in atom.args]
        if atom.op is Op.VAR:
            return var(atom.name)
        if atom.op is Op.LOAD:
            built = load(atom.name, *args)
        elif atom.op is Op.SELECT:
            built = select(args[2] >= 0 if atom.condition is None else atom.condition, *args[:2])
        else:
            built = apply(atom.op, *([ONE] if atom.op is Op.SHL else []), *args)
        return min(self._written.get(Poly.atom(number), built), built, key=self._cost)


def _negated(expr: Expr) -> Expr:
    if expr.op is Op.CONST:
        return const(-expr.value)
    if expr.op is Op.MUL and expr.args[1].op is Op.CONST:
        return expr.args[0] * -expr.args[1].value
    return -expr


def _in_order(poly: Poly) -> list[tuple[Monomial, int]]:
    """As people write it: high degrees and large strides first, the constant last."""
    return sorted(poly.terms.items(), key=lambda t: (-len(t[0]), -abs(t[1]), t[0]))


def _shared_factors(poly: Poly) -> list[Poly]:
    """Factors of two terms or more. A long polynomial gets one try, or time would explode."""
    if len(poly.terms) < 2:
        return []
    uses = {atom: sum(atom in monomial for monomial in poly.terms) for atom in poly.atoms()}
    shared = sorted((atom for atom in uses if uses[atom] > 1), key=lambda atom: -uses[atom])
    factors = list(map(Poly.atom, shared[:2]))
    for atom in shared[:2]:
        stride = poly.split(atom)[0]
        shape = stride.divide(stride.common_term())[0]
        if poly.exact_quotient(shape) is not None:
            factors.insert(0, shape)
    sizes = dict.fromkeys([poly.content(), *sorted(abs(c) for c in poly.varying.terms.values())])
    numbers = [s for s in sizes if s > 1 and sum(not c % s for c in poly.terms.values()) > 1]
    return (factors + list(map(Poly.of, numbers[:2])))[: 4 if len(poly.terms) <= 6 else 1]
