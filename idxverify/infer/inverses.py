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
from idxverify.infer.sums import Term, as_sum, by_stride

_QUOTIENTS, _REMAINDERS = (Op.DIV, Op.UDIV, Op.TRUNCDIV), (Op.MOD, Op.UMOD, Op.TRUNCMOD)


class Solver:
    """Reads each index as a number in mixed radix, and puts divided values together again."""

    def __init__(self, unknowns: Mapping[str, Expr], scope: Scope) -> None:
        """Each unknown comes with its extent. The scope knows the sizes."""
        self._unknowns, self._scope = unknowns, scope
        self._found: dict[str, Expr] = {}
        self._quotients: dict[tuple[Expr, Expr], Expr] = {}
        self._remainders: dict[tuple[Expr, Expr], Expr] = {}

    def solve(self, equations: Sequence[tuple[Expr, Expr]]) -> dict[str, Expr]:
        """Values for the unknowns that the equations tell."""
        for index, value in equations:
            self._equate(index, value)
        while pending := [*self._quotients, *self._remainders]:
            division = dividend, divisor = max(pending, key=lambda pair: len(postorder(pair[0])))
            quotient, remainder = (
                self._quotients.pop(division, None),
                self._remainders.pop(division, ZERO),
            )
            if quotient is None:  # the first value of the dividend that has this remainder
                start = as_sum(dividend, self._unknowns)[1]
                self._equate(
                    dividend, remainder if start is ZERO else start + (remainder - start) % divisor
                )
            else:
                self._equate(dividend, fold_top(fold_top(quotient * divisor) + remainder))
        return self._found

    def _equate(self, index: Expr, value: Expr) -> None:
        terms, offset = as_sum(index, self._unknowns)
        for term in (term for term in terms if term.multiple < 0):  # it counts down from its top
            offset = fold_top(offset + self._top(term.part) * term.stride * term.multiple)
        rest = fold_top(value - offset)
        for group in by_stride(terms, self._scope):
            self._take_digits(group, fold_top(rest // group[0].stride))
            rest = fold_top(rest % group[0].stride)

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
        elif (division := _as_division(part)) and not mentions(division[1], self._unknowns):
            is_quotient = part.op in (*_QUOTIENTS, Op.SHR)
            (self._quotients if is_quotient else self._remainders).setdefault(division, value)


def _as_division(part: Expr) -> tuple[Expr, Expr] | None:
    if part.op in (*_QUOTIENTS, *_REMAINDERS):
        return part.args[0], part.args[1]
    if part.op in (Op.SHR, Op.BITAND) and (amount := part.args[1]).op is Op.CONST:
        if part.op is Op.BITAND:
            return part.args[0], const(amount.value + 1)
        return (part.args[0], const(1 << amount.value)) if 0 <= amount.value < 64 else None
    return None
