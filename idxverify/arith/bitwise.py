"""The normal form of bit operations: arithmetic wherever masks or ranges allow it."""

import re

from idxverify.arith.division import floor_quotient
from idxverify.arith.facts import Facts
from idxverify.arith.polynomial import ZERO_POLY, Poly
from idxverify.expr import Op
from idxverify.expr.ops import MEANING

_MOST_RUNS = 2
# x | y is x + y - (x & y), and x ^ y is x + y - 2 * (x & y): theorem or-and-xor-from-and.
_SHARED_BITS = {Op.BITOR: 1, Op.XOR: 2}


def bitwise(facts: Facts, op: Op, x: Poly, y: Poly) -> Poly:
    if x.is_constant and y.is_constant:
        return Poly.of(MEANING[op](x.constant, y.constant))
    for a, b in ((x, y), (y, x)):
        if (both := _bits_in_both(facts, a, b)) is not None:
            return both if op is Op.BITAND else x + y - both * _SHARED_BITS[op]
    return facts.atom(op, *sorted((x, y), key=Poly.sort_key))


def _bits_in_both(facts: Facts, x: Poly, y: Poly) -> Poly | None:
    """By theorem disjoint-bits, theorem complement-mask and theorem run-of-ones."""
    if x == y or not y:
        return y
    low_zeros = y.content() & -y.content()
    low, high = facts.tight_range(x)
    if low >= 0 and high < low_zeros:
        return ZERO_POLY
    if not y.is_constant:
        return None
    if y.constant < 0:
        cleared = _bits_in_both(facts, x, -y - 1)
        return None if cleared is None else x - cleared
    runs = [run.span() for run in re.finditer("1+", f"{y.constant:b}"[::-1])]
    if len(runs) > _MOST_RUNS:
        return None
    return sum((_from_bit(facts, x, a) - _from_bit(facts, x, b) for a, b in runs), ZERO_POLY)


def _from_bit(facts: Facts, x: Poly, bit: int) -> Poly:
    """x with the bits below this one cleared."""
    return floor_quotient(facts, x, Poly.of(1 << bit)) * (1 << bit)


def power_of_two(facts: Facts, count: Poly) -> Poly:
    if count.is_constant and count.constant <= 1 << 13:
        return Poly.of(1 << max(count.constant, 0))
    if 0 < count.constant <= 128 and facts.nonnegative(count.varying):
        return facts.atom(Op.SHL, count.varying) * (1 << count.constant)
    return facts.atom(Op.SHL, count)
