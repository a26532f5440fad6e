"""The normal form of a quotient."""

from collections.abc import Iterator

from idxverify.arith.facts import Facts
from idxverify.arith.polynomial import ONE_POLY, ZERO_POLY, Poly
from idxverify.expr import Op


def floor_quotient(facts: Facts, x: Poly, d: Poly) -> Poly:
    quotient = _floor_quotient(facts, x, d)
    if facts.record:
        facts.record.quotient(Op.DIV, x, d, quotient)
    return quotient


def _floor_quotient(facts: Facts, x: Poly, d: Poly) -> Poly:
    if not x or not d:
        return ZERO_POLY
    if d.is_constant and x.is_constant:
        return Poly.of(x.constant // d.constant)
    positive = facts.positive(d)
    if not positive and facts.positive(-d):
        return floor_quotient(facts, -x, -d)  # theorem negate-both-operands
    if not positive and not facts.nonzero(d):
        return facts.atom(Op.DIV, x, d)
    whole, rest = x.divide(d)  # theorem multiples-leave-a-quotient
    if not rest:
        return whole
    if not d.is_constant and len(d.terms) > 1 and len(rest.varying.terms) > len(x.varying.terms):
        whole, rest = ZERO_POLY, x
    if positive:
        # Facts speak of the dividend as it was written, so look before reducing it.
        for base, part in dict.fromkeys([(whole, rest), (ZERO_POLY, x)]):
            if (known := _constant_quotient(facts, part, d)) is not None:
                return base + known
            if d.is_constant and (line := _through_two_values(facts, part, d.constant)) is not None:
                return base + line
    if d == Poly.of(2) and rest.constant == 1 and facts.adds_up_halves:  # theorem halves-add-up
        return whole + rest - 1 - floor_quotient(facts, rest - 1, d)
    if d.is_constant:
        more, least = _least_residues(rest, d.constant)
        if more:
            return whole + more + floor_quotient(facts, least, d)
    simpler = _cancel(rest, d)
    if positive:
        simpler = simpler or _drop_fine_part(facts, rest, d) or _unnest(facts, rest, d)
    if not simpler:
        return whole + facts.atom(Op.DIV, rest, d)
    quotient = floor_quotient(facts, *simpler)
    if facts.record:
        facts.record.rescaled_quotient(Op.DIV, (rest, d), simpler, quotient)
    return whole + quotient


def _constant_quotient(facts: Facts, x: Poly, d: Poly) -> int | None:
    """x // d, for d > 0, where the facts leave it one value: theorem quotient-from-bounds."""
    low, high = facts.tight_range(x) // facts.range(d)
    if low == high:
        return int(low)
    if d.is_constant and not any(
        atom in facts.about or facts.atoms[atom].args for atom in x.atoms()
    ):
        return None  # the ranges were all that is known
    for k in (0, -1):
        if low <= k <= high and facts.nonnegative(d * (k + 1) - 1 - x):
            return k if facts.nonnegative(x - d * k) else _constant_below(facts, x, d, k)
    return None


def _constant_below(facts: Facts, x: Poly, d: Poly, k: int) -> int | None:
    below = facts.nonnegative(d * k - 1 - x) and facts.nonnegative(x - d * (k - 1))
    return k - 1 if below else None


def _through_two_values(facts: Facts, x: Poly, d: int) -> Poly | None:
    """Any function of something with two neighbouring values is linear: theorem two-values."""
    if x.is_constant:
        return None
    step = x.varying.content()
    unit = x.varying.divide(Poly.of(step))[0]
    low, high = facts.tight_range(unit)
    if type(low) is float or high != low + 1:
        return None
    first, second = ((step * value + x.constant) // d for value in (low, high))
    return (unit - int(low)) * int(second - first) + int(first)


def _least_residues(x: Poly, d: int) -> tuple[Poly, Poly]:
    """(q, r) with x = q * d + r, r's coefficients nearest to zero and its constant in [0, d)."""
    whole = Poly.total((m, (c + (d - 1) // 2 * bool(m)) // d) for m, c in x.terms.items())
    return whole, x - whole * d


def _cancel(x: Poly, d: Poly) -> tuple[Poly, Poly] | None:
    """Both without a common factor: theorem cancel-a-factor and theorem truncated-cancel."""
    shapes = (poly.divide(poly.common_term())[0] for poly in (d, x))
    for factor in (x.common_term(d), *shapes):
        if factor.is_constant and abs(factor.constant) == 1:
            continue
        top, bottom = x.exact_quotient(factor), d.exact_quotient(factor)
        if top is not None and bottom is not None:
            return top, bottom
    return None


def _factors_in_common(x: Poly, d: Poly) -> Iterator[Poly]:
    """Factors of the divisor that some part of the dividend shares."""
    own = d.atoms()
    for atom in x.atoms():
        if atom not in own:
            stride = x.split(atom)[0]
            yield stride.common_term(d)
            if len(stride.terms) > 1:
                shape = stride.divide(stride.common_term())[0]
                yield shape if shape.leading[1] > 0 else -shape


def _drop_fine_part(facts: Facts, x: Poly, d: Poly) -> tuple[Poly, Poly] | None:
    """(g*a + b) // (g*e) is (a + b // g) // e, theorem coarse-and-fine. b // g may be constant."""
    for factor in dict.fromkeys(_factors_in_common(x, d)):
        rest_of_d = None if factor in (ONE_POLY, d) else d.exact_quotient(factor)
        if rest_of_d is None or not facts.positive(factor):
            continue
        coarse, fine = x.divide(factor)
        carry = _constant_quotient(facts, fine, factor)
        if carry is not None:
            if facts.record:
                facts.record.quotient(Op.DIV, fine, factor, Poly.of(carry))
            return coarse + carry, rest_of_d
    return None


def _unnest(facts: Facts, x: Poly, d: Poly) -> tuple[Poly, Poly] | None:
    """(y // a + z) // d is (y + a*z) // (a*d): theorem unnest, and theorem negated-quotient."""
    for number in x.atoms():
        atom = facts.atoms[number]
        coefficient, rest = x.split(number)
        if atom.op is Op.DIV and coefficient in (ONE_POLY, -ONE_POLY):
            y, a = atom.args
            if facts.positive(a):
                return (y if coefficient == ONE_POLY else a - 1 - y) + a * rest, a * d
    return None


def truncated_quotient(facts: Facts, x: Poly, d: Poly) -> Poly:
    """By theorem truncated-signs, theorem truncated-exact and theorem truncated-unnest."""
    quotient = _truncated_quotient(facts, x, d)
    if facts.record:
        facts.record.quotient(Op.TRUNCDIV, x, d, quotient)
    return quotient


def _truncated_quotient(facts: Facts, x: Poly, d: Poly) -> Poly:
    if not x or not d:
        return ZERO_POLY
    if facts.positive(-d) and not facts.positive(d):  # both hold where the facts contradict
        return -truncated_quotient(facts, x, -d)
    if facts.nonnegative(d):
        if facts.nonnegative(x):
            return floor_quotient(facts, x, d)
        if facts.nonnegative(-x):
            return -floor_quotient(facts, -x, d)
    if facts.nonzero(d):
        if (exact := x.exact_quotient(d)) is not None:
            return exact
        if cancelled := _cancel(x, d):
            return _truncated_as(facts, (x, d), cancelled)
    if x.leading[1] < 0:
        return -truncated_quotient(facts, -x, d)
    if (
        x == Poly.atom(number := max(x.atoms(), default=0))
        and facts.atoms[number].op is Op.TRUNCDIV
    ):
        inner, a = facts.atoms[number].args
        return _truncated_as(facts, (x, d), (inner, a * d))
    if facts.nonnegative(d - 1 - x) and facts.nonnegative(d - 1 + x):
        return ZERO_POLY  # theorem truncated-small
    return facts.atom(Op.TRUNCDIV, x, d)


def _truncated_as(facts: Facts, written: tuple[Poly, Poly], simpler: tuple[Poly, Poly]) -> Poly:
    quotient = truncated_quotient(facts, *simpler)
    if facts.record:
        facts.record.rescaled_quotient(Op.TRUNCDIV, written, simpler, quotient)
    return quotient
