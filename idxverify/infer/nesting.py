"""An index written again as nested digits, `(b*T + t)*H + h`, however its author grouped it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from idxverify.expr import ONE, Expr, Op, fold, fold_top, mentions, product
from idxverify.infer.sums import at_large_sizes, total

_MOST_TERMS = 24


class _Term(NamedTuple):
    """`part * multiple * the product of the factors`. For an offset, the part is 1."""

    part: Expr
    multiple: int
    factors: Counter[Expr]

    @property
    def expr(self) -> Expr:
        return fold_top(fold_top(self.part * self.multiple) * product(self.factors.elements()))

    def is_multiple_of(self, other: "_Term") -> bool:
        return self.multiple % other.multiple == 0 and self.factors >= other.factors

    def over(self, other: "_Term") -> "_Term":
        return _Term(self.part, self.multiple // other.multiple, self.factors - other.factors)


def as_nested_digits(index: Expr, unknowns: Collection[str]) -> Expr:
    """It has the same value. If an unknown has two strides, it is left as it is."""
    terms = list(_multiplied_out(_Term(index, 1, Counter()), unknowns))
    parts = [term.part for term in terms if term.part is not ONE]
    is_plain = len(terms) <= _MOST_TERMS and len(set(parts)) == len(parts)
    return _nested([term for term in terms if term.multiple]) if is_plain else index


def _multiplied_out(term: _Term, unknowns: Collection[str]) -> Iterator[_Term]:
    node, multiple, factors = term
    if not mentions(node, unknowns):
        yield _scaled(_Term(ONE, multiple, factors), node)
    elif node.op in (Op.ADD, Op.SUB):
        sign = 1 if node.op is Op.ADD else -1
        yield from _multiplied_out(_Term(node.args[0], multiple, factors), unknowns)
        yield from _multiplied_out(_Term(node.args[1], sign * multiple, factors), unknowns)
    elif node.op is Op.MUL and not all(mentions(arg, unknowns) for arg in node.args):
        part, factor = node.args if mentions(node.args[0], unknowns) else node.args[::-1]
        yield from _multiplied_out(_scaled(_Term(part, multiple, factors), factor), unknowns)
    else:
        yield term


def _scaled(term: _Term, factor: Expr) -> _Term:
    if factor.op is Op.MUL:
        return reduce(_scaled, factor.args, term)
    if factor.op is Op.NEG:
        return _scaled(term._replace(multiple=-term.multiple), factor.args[0])
    if factor.op is Op.CONST:
        return term._replace(multiple=term.multiple * factor.value)
    if at_large_sizes(factor) < 0:  # as in -(-m // n)
        term, factor = term._replace(multiple=-term.multiple), -factor
    return term._replace(factors=term.factors + Counter([factor]))


def _nested(terms: Sequence[_Term]) -> Expr:
    """The shortest stride that divides all longer ones parts the last digit from the others."""
    varying = sorted((term for term in terms if term.part is not ONE), key=_length)
    for position, term in enumerate(varying):
        radix = _Term(ONE, abs(term.multiple), term.factors)
        if _length(radix) > (0, 1) and all(x.is_multiple_of(radix) for x in varying[position:]):
            outer = [x.over(radix) for x in terms if x.is_multiple_of(radix)]
            inner = [x for x in terms if not x.is_multiple_of(radix)]
            if _counts_down_from_the_next(inner):
                outer, inner = [*outer, _Term(ONE, -1, Counter())], [*inner, radix]
            return fold_top(
                fold_top(_nested(outer) * fold(radix.expr)) + total(x.expr for x in inner)
            )
    return total(term.expr for term in terms)


def _counts_down_from_the_next(digit: Sequence[_Term]) -> bool:
    """As in `(b + 1)*T - 1 - k`, which is `b*T + (T - 1 - k)`."""
    return any(x.part is not ONE for x in digit) and all(x.multiple < 0 for x in digit)


def _length(term: _Term) -> tuple[int, int]:
    """Sizes are taken to dwarf constants."""
    return term.factors.total(), abs(term.multiple)
