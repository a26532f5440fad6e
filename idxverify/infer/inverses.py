"""Guessing the loop point at which a store writes a given element. The checker tests the guess."""

from collections.abc import Mapping, Sequence

from idxverify.arith import Scope
from idxverify.expr import (
    ZERO,
    Expr,
    Op,
    const,
    fold_top,
    mentions,
    postorder,
)
from idxverify.infer.sums import Term, as_sum, at_large_sizes, by_stride, total

_QUOTIENTS, _REMAINDERS = (Op.DIV, Op.UDIV, Op.TRUNCDIV), (Op.MOD, Op.UMOD, Op.TRUNCMOD)


class Solver:
    """Reads each index as a number in mixed radix, and puts divided values together again."""

    def __init__(self, unknowns: Mapping[str, Expr], scope: Scope) -> None:
        """Each unknown comes with its extent. The scope knows the sizes."""
        self._unknowns, self._scope = unknowns, scope
        self._found: dict[str, Expr] = {}
        self._divisions: list[tuple[Expr, Expr]] = []  # those whose dividend is yet to be found
        self._by_normal_form: dict[object, Expr] = {}

    def solve(self, equations: Sequence[tuple[Expr, Expr]]) -> dict[str, Expr]:
        """Values for the unknowns that the equations tell."""
        for index, value in equations:
            self._equate(index, value)
        while self._divisions:
            ranks = [self._readiness(*division) for division in self._divisions]
            dividend, divisor = self._divisions.pop(ranks.index(max(ranks)))
            self._equate(dividend, self._dividend(dividend, divisor))
        return self._found

    def _known(self, part: Expr) -> Expr | None:
        """By normal form, since `p % (n * c) % c` is written as `p % c`."""
        return self._by_normal_form.get(self._scope.normal(part))

    def _readiness(self, dividend: Expr, divisor: Expr) -> tuple[bool, int]:
        parts = (self._known(dividend // divisor), self._known(dividend % divisor))
        return all(part is not None for part in parts), len(postorder(dividend))

    def _dividend(self, dividend: Expr, divisor: Expr) -> Expr:
        quotient, remainder = self._known(dividend // divisor), self._known(dividend % divisor)
        remainder = ZERO if remainder is None else remainder
        if quotient is not None:
            return fold_top(fold_top(quotient * divisor) + remainder)
        start = as_sum(dividend, self._unknowns)[1]  # its first value with this remainder
        return remainder if start is ZERO else start + (remainder - start) % divisor

    def _equate(self, index: Expr, value: Expr) -> None:
        terms, offset = as_sum(index, self._unknowns)
        if offset is not ZERO and len(groups := by_stride(terms, self._scope)) > 1:
            outer, stride = groups[0], groups[0][0].stride
            if [x.multiple for x in outer] == [1] and 0 < at_large_sizes(offset) < at_large_sizes(
                stride
            ):
                # The offset belongs to the inner digit.
                self._assign(outer[0].part, fold_top(value // stride))
                inner = total([*(term.expr for group in groups[1:] for term in group), offset])
                self._equate(inner, fold_top(value % stride))
                return
        for term in (term for term in terms if term.multiple < 0):  # it counts down from its top
            offset = fold_top(offset + self._top(term.part) * term.stride * term.multiple)
        rest = fold_top(value - offset)
        for group in by_stride(terms, self._scope):
            self._take_digits(group, fold_top(rest // group[0].stride))
            rest = fold_top(rest % fold_top(group[0].stride * abs(group[-1].multiple)))

    def _take_digits(self, terms: Sequence[Term], value: Expr) -> None:
        for term in terms:
            digit, value = (
                fold_top(x) for x in (value // abs(term.multiple), value % abs(term.multiple))
            )
            self._assign(term.part, digit if term.multiple > 0 else self._top(term.part) - digit)

    def _top(self, part: Expr) -> Expr:
        if part.op is Op.VAR:
            return fold_top(self._unknowns[part.name] - 1)
        return fold_top(part.args[1] - 1) if part.op in _REMAINDERS else ZERO

    def _assign(self, part: Expr, value: Expr) -> None:
        if part.op is Op.VAR:
            self._found.setdefault(part.name, value)
        elif part.op in (Op.ADD, Op.SUB):
            self._equate(part, value)
        elif part.op is Op.XOR and not mentions(part.args[1], self._unknowns):
            self._equate(part.args[0], value ^ part.args[1])
        elif part.op is Op.SELECT:  # as for an element of a view, which is -1 outside it
            self._equate(part.args[1], value)
        elif (division := _as_division(part)) and not mentions(division[1], self._unknowns):
            dividend, divisor = division
            floored = (
                dividend // divisor if part.op in (*_QUOTIENTS, Op.SHR) else dividend % divisor
            )
            self._by_normal_form.setdefault(self._scope.normal(floored), value)
            if not any(a is dividend and b is divisor for a, b in self._divisions):
                self._divisions.append(division)


def _as_division(part: Expr) -> tuple[Expr, Expr] | None:
    if part.op in (*_QUOTIENTS, *_REMAINDERS):
        return part.args[0], part.args[1]
    if part.op in (Op.SHR, Op.BITAND) and (amount := part.args[1]).op is Op.CONST:
        if part.op is Op.BITAND:
            return part.args[0], const(amount.value + 1)
        return (part.args[0], const(1 << amount.value)) if 0 <= amount.value < 64 else None
    return None
