"""Queries on bits as SMT-LIB, with bit-vectors so wide that nothing wraps.

A value with no bounds is a bit-vector plus an integer times a power of two. Masks, shifts and XOR
with a bounded value reach only the bit-vector, so a swizzle is exact within any number of tiles.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from idxverify.evidence.smtlib import Encoder, number, variable_symbol
from idxverify.evidence.stated_ranges import Ends, ends_of, stated_ranges
from idxverify.expr import Expr, Op, conjunction, defined, postorder
from idxverify.expr.ops import BITWISE, DIVISIONS, QUOTIENTS, SHIFTS
from idxverify.expr.walk import compares_integers

LOW_BITS = 32  # of a variable that has no bounds
_WIDEST = 200
_SPELLING = {
    Op.ADD: "(bvadd {0} {1})",
    Op.SUB: "(bvsub {0} {1})",
    Op.MUL: "(bvmul {0} {1})",
    Op.DIV: "(bvsdiv (bvsub {0} (bvsmod {0} {1})) {1})",
    Op.MOD: "(bvsmod {0} {1})",
    Op.CEILDIV: "(bvsdiv (bvadd {0} (bvsmod (bvneg {0}) {1})) {1})",
    Op.TRUNCDIV: "(bvsdiv {0} {1})",
    Op.TRUNCMOD: "(bvsrem {0} {1})",
    Op.BITAND: "(bvand {0} {1})",
    Op.BITOR: "(bvor {0} {1})",
    Op.XOR: "(bvxor {0} {1})",
    Op.SHL: "(bvshl {0} {1})",
    Op.SHR: "(bvashr {0} {1})",
}
_SPELLING |= {Op.UDIV: _SPELLING[Op.DIV], Op.UMOD: _SPELLING[Op.MOD]}
# Most remainders wrap an index round once at most, and a divider is too hard for the solver.
_UNSIGNED_REMAINDER = (
    "(ite (bvult {0} {1}) {0} (ite (bvult (bvsub {0} {1}) {1}) (bvsub {0} {1}) {far}))"
)
_ROUNDING_DOWN = {Op.DIV: Op.DIV, Op.UDIV: Op.DIV, Op.MOD: Op.MOD, Op.UMOD: Op.MOD}
_TRUNCATING = {Op.TRUNCDIV: Op.DIV, Op.TRUNCMOD: Op.MOD}


@dataclass(frozen=True)
class _Value:
    """`low + high * 2**zeros`, where `low` is a signed bit-vector that stays within `ends`."""

    low: str
    ends: Ends
    high: str | None = None
    zeros: int = 0

    @property
    def constant(self) -> int | None:
        return self.ends[0] if self.high is None and self.ends[0] == self.ends[1] else None


@dataclass(frozen=True)
class Variable:
    """How to read one from a model."""

    low: str
    bits: int
    signed: bool
    high: str | None


@dataclass(frozen=True)
class BitQuery:
    text: str
    variables: dict[str, Variable]


def bit_query(conditions: Sequence[Expr], *, exact: bool) -> BitQuery | None:
    """That each condition is defined and true. None if that takes too many bits.

    Unless `exact`, the remainder of a far larger number by a variable is any that is in range.
    """
    roots = [conjunction([defined(condition), condition]) for condition in conditions]
    nodes, ranges = postorder(*roots), stated_ranges(conditions)
    needed = _BitEncoder(nodes, ranges, _WIDEST, exact).needed_width
    if needed > _WIDEST:
        return None
    encoder = _BitEncoder(nodes, ranges, needed, exact)
    asserted = [f"(assert {encoder.term[root]})" for root in roots]
    return BitQuery("\n".join([*encoder.lines, *asserted, ""]), encoder.variables)


def _bits_for(ends: Ends) -> int:
    """Without the sign."""
    return max(max(end, ~end).bit_length() for end in ends)


class _BitEncoder(Encoder):
    """What has no exact form in bits is left to the encoding in integers."""

    def __init__(
        self, nodes: Sequence[Expr], ranges: Mapping[str, Ends], width: int, exact: bool
    ) -> None:
        super().__init__(nodes)
        self._ranges, self._width, self._exact = ranges, width, exact
        self._values: dict[Expr, _Value] = {}
        self.variables: dict[str, Variable] = {}
        self.needed_width = 2
        for node in nodes:
            if not node.is_condition:
                self._values[node] = self._value(node)
            elif compares_integers(node):
                a, b = (self._values[arg] for arg in node.args)
                self.term[node] = self._name(self._compare(node.op, a, b), "Bool")
            else:
                self.add([node])

    def _vector(self, text: str, ends: Ends) -> _Value:
        self.needed_width = max(self.needed_width, _bits_for(ends) + 2)  # a sign, and a carry
        return _Value(self._name(text, f"(_ BitVec {self._width})"), ends)

    def _constant(self, value: int) -> _Value:
        return self._vector(f"(_ bv{value % (1 << self._width)} {self._width})", (value, value))

    def _unknown(self, symbol: str, bits: int, *, signed: bool = False) -> _Value:
        self.lines[f"(declare-const |{symbol}| (_ BitVec {bits}))"] = None
        extend = f"(_ {'sign' if signed else 'zero'}_extend {max(self._width - bits, 0)})"
        low = -(1 << bits - 1) if signed else 0
        return self._vector(f"({extend} |{symbol}|)", (low, low + (1 << bits) - 1))

    def _variable(self, name: str) -> _Value:
        symbol, ends = variable_symbol(name), self._ranges.get(name)
        low, high = f"low of {symbol}", f"high of {symbol}"
        if ends is None:
            self.variables[name] = Variable(low, LOW_BITS, signed=False, high=high)
            return replace(self._unknown(low, LOW_BITS), high=self._function(high), zeros=LOW_BITS)
        signed = ends[0] < 0
        bits = max(_bits_for(ends), 1) + signed
        self.variables[name] = Variable(low, bits, signed, high=None)
        return self._unknown(low, bits, signed=signed)

    def _value(self, node: Expr) -> _Value:
        if node.op is Op.CONST:
            return self._constant(node.value)
        if node.op is Op.VAR:
            return self._variable(node.name)
        args = [self._values[arg] for arg in node.args if not arg.is_condition]
        match node.op, args:
            case Op.NEG, [a]:
                return self._sum(Op.SUB, self._constant(0), a)
            case Op.ADD | Op.SUB, [a, b]:
                return self._sum(node.op, a, b)
            case Op.SELECT, [a, b]:
                return self._choice(self.term[node.args[0]], a, b)
            case Op.MIN | Op.MAX, [a, b]:
                return self._choice(
                    self._compare(Op.LT if node.op is Op.MIN else Op.GT, a, b), a, b
                )
            case Op.ABS, [a]:
                negated = self._sum(Op.SUB, self._constant(0), a)
                return self._choice(self._compare(Op.GT, a, negated), a, negated)
            case op, [a, b] if op in _SPELLING and (value := self._binary(op, a, b)):
                return value
        for arg in node.args:
            self.term[arg] = self._integer(self._values[arg])
        self.add([node])
        return replace(self._constant(0), high=self.term[node])

    def _binary(self, op: Op, a: _Value, b: _Value) -> _Value | None:
        if op in SHIFTS and b.constant is not None and 0 <= b.constant < _WIDEST:
            op, b = Op.MUL if op is Op.SHL else Op.DIV, self._constant(1 << b.constant)
        if op in _TRUNCATING and a.high is None and min(a.ends[0], b.ends[0]) >= 0:
            op = _TRUNCATING[op]
        if (b.constant or 0) > 0 and b.ends[0].bit_count() == 1:
            bits = b.ends[0].bit_length() - 1
            if op is Op.CEILDIV:
                op, a = Op.DIV, self._sum(Op.ADD, a, self._constant(b.ends[0] - 1))
            if op in _ROUNDING_DOWN:
                return self._by_power_of_two(_ROUNDING_DOWN[op], a, bits)
        if a.high is None and b.high is None:
            return self._bounded(op, a, b)
        unbounded, other = (a, b) if b.high is None else (b, a)
        if op is Op.MUL and other.constant is not None:
            return self._scaled(unbounded, other)
        if op in BITWISE and other.high is None:
            return self._masked(op, unbounded, other)
        return None

    def _bounded(self, op: Op, a: _Value, b: _Value) -> _Value | None:
        if op is Op.SHL and b.ends[1] >= _WIDEST:
            return None
        spelling = _SPELLING[op]
        if op in DIVISIONS and op is not Op.CEILDIV and min(a.ends[0], b.ends[0]) >= 0:
            spelling = "(bvudiv {0} {1})" if op in QUOTIENTS else self._remainder(b)
        return self._vector(spelling.format(a.low, b.low), ends_of(op, a.ends, b.ends))

    def _remainder(self, divisor: _Value) -> str:
        far = "(bvurem {0} {1})"
        if not self._exact and divisor.constant is None:
            far = self._unknown(
                f"remainder {len(self._values)}", max(_bits_for(divisor.ends), 1)
            ).low
            far = f"(ite (bvult {far} {{1}}) {far} {self._constant(0).low})"
        return _UNSIGNED_REMAINDER.replace("{far}", far)

    def _low_parts(self, op: Op, a: _Value, b: _Value) -> _Value:
        return self._vector(_SPELLING[op].format(a.low, b.low), ends_of(op, a.ends, b.ends))

    def _highs(self, a: _Value, b: _Value) -> tuple[str, str, int]:
        """In the same unit."""
        zeros = min(value.zeros for value in (a, b) if value.high is not None)
        x, y = (
            "0" if value.high is None else f"(* {1 << value.zeros - zeros} {value.high})"
            for value in (a, b)
        )
        return x, y, zeros

    def _sum(self, op: Op, a: _Value, b: _Value) -> _Value:
        low = self._low_parts(op, a, b)
        if a.high is None and b.high is None:
            return low
        x, y, zeros = self._highs(a, b)
        return replace(low, high=self._name(f"({op.value} {x} {y})"), zeros=zeros)

    def _choice(self, test: str, a: _Value, b: _Value) -> _Value:
        ends = min(a.ends[0], b.ends[0]), max(a.ends[1], b.ends[1])
        low = self._vector(f"(ite {test} {a.low} {b.low})", ends)
        if a.high is None and b.high is None:
            return low
        x, y, zeros = self._highs(a, b)
        return replace(low, high=self._name(f"(ite {test} {x} {y})"), zeros=zeros)

    def _scaled(self, value: _Value, factor: _Value) -> _Value:
        by = factor.ends[0]
        zeros = (by & -by).bit_length() - 1 if by else 0
        high = self._name(f"(* {number(by >> zeros)} {value.high})")
        return replace(self._low_parts(Op.MUL, value, factor), high=high, zeros=value.zeros + zeros)

    def _by_power_of_two(self, op: Op, value: _Value, bits: int) -> _Value:
        value = self._with_low_bits(value, bits)
        if op is Op.MOD:
            return self._low_parts(Op.BITAND, value, self._constant((1 << bits) - 1))
        low = self._low_parts(Op.SHR, value, self._constant(bits))
        return (
            low if value.high is None else replace(low, high=value.high, zeros=value.zeros - bits)
        )

    def _masked(self, op: Op, value: _Value, mask: _Value) -> _Value:
        """Past its own bits the mask is all zeros or all ones, which keeps, clears or flips."""
        value = self._with_low_bits(value, _bits_for(mask.ends))
        of_zeros, of_ones = {
            Op.BITAND: (None, value.high),
            Op.BITOR: (value.high, None),
            Op.XOR: (value.high, f"(- {value.high})"),
        }[op]
        high = of_zeros if mask.ends[0] >= 0 else of_ones
        if mask.ends[0] < 0 <= mask.ends[1]:
            is_negative = self._compare(Op.LT, mask, self._constant(0))
            high = self._name(f"(ite {is_negative} {of_ones or 0} {of_zeros or 0})")
        return replace(self._low_parts(op, value, mask), high=high, zeros=value.zeros)

    def _with_low_bits(self, value: _Value, bits: int) -> _Value:
        """The same number, with at least so many of its bits in the bit-vector."""
        if value.high is None or value.zeros >= bits:
            return value
        symbol, more = (
            f"of {value.high} by {bits - value.zeros}".replace("|", "'"),
            bits - value.zeros,
        )
        moved, high = self._unknown(f"low {symbol}", more), self._function(f"high {symbol}")
        self._state(f"(= {value.high} (+ {self._integer(moved)} (* {1 << more} {high})))")
        moved = self._low_parts(Op.MUL, moved, self._constant(1 << value.zeros))
        return replace(self._low_parts(Op.ADD, value, moved), high=high, zeros=bits)

    def _compare(self, op: Op, a: _Value, b: _Value) -> str:
        if op in (Op.GT, Op.LE):
            a, b = b, a
        if a.high is None and b.high is None:
            less, equal = f"(bvslt {a.low} {b.low})", f"(= {a.low} {b.low})"
        else:
            gap = self._sum(Op.SUB, a, b)
            whole = self._integer(self._by_power_of_two(Op.DIV, gap, gap.zeros))
            rest = self._by_power_of_two(Op.MOD, gap, gap.zeros)
            less = f"(< {whole} 0)"
            equal = f"(and (= {whole} 0) (= {rest.low} {self._constant(0).low}))"
        test = equal if op in (Op.EQ, Op.NE) else less
        return f"(not {test})" if op in (Op.NE, Op.GE, Op.LE) else test

    def _integer(self, value: _Value) -> str:
        terms = [] if value.high is None else [f"(* {1 << value.zeros} {value.high})"]
        if value.ends[0] == value.ends[1]:
            terms.append(number(value.ends[0]))
        else:
            bits = _bits_for(value.ends)
            weights = [1 << k for k in range(bits)] + ([-(1 << bits)] if value.ends[0] < 0 else [])
            for k, weight in enumerate(weights):
                terms.append(f"(ite (= ((_ extract {k} {k}) {value.low}) #b1) {number(weight)} 0)")
        return self._name(f"(+ 0 {' '.join(terms)})")
