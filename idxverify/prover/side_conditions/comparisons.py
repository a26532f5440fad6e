"""The comparisons that a condition may be made of, drawn from the claim's own subterms."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

from idxverify.evidence.query import Query
from idxverify.expr import ONE, ZERO, Expr, Op, Point, conjuncts, const, fold, postorder, var
from idxverify.expr.ops import BITWISE, COMPARISONS, DIVISIONS, QUOTIENTS

_SUMS = {Op.ADD, Op.SUB, Op.NEG}
_POLYNOMIAL = {Op.VAR, Op.CONST, Op.LOAD, Op.MUL, *_SUMS}
_LARGEST_TERM = 12  # in nodes: nobody wants to read more
_MOST_TERMS, _MOST_CONSTANTS, _MOST_DIVISORS = 16, 8, 6


def size(root: Expr) -> int:
    return _sizes(postorder(root))[root]


def _sizes(nodes: Sequence[Expr]) -> dict[Expr, int]:
    """As written, so a shared subterm counts each time."""
    sizes: dict[Expr, int] = {}
    for node in nodes:
        sizes[node] = 1 + sum(sizes[arg] for arg in node.args)
    return sizes


def comparisons(query: Query, counterexample: Point) -> list[Expr]:
    """Smallest first and, among those of one size, in the spelling that an author would choose."""
    nodes = postorder(query.claim)
    facts = [part for fact in query.assumptions for part in conjuncts(fact)]
    sides = [side for fact in facts if fact.op in COMPARISONS for side in fact.args]
    own = _terms(nodes)
    terms = list(dict.fromkeys([*own, *_terms(postorder(*sides))]))
    plain = [term for term in terms if _is_polynomial(term)][:_MOST_TERMS]
    found = [
        *_signs(terms[: 2 * _MOST_TERMS]),
        *_orderings(plain),
        *_between_operands(nodes),
        *_divisibility([*nodes, *postorder(*sides)], plain),
        *_quotient_ranges(nodes),
        *_constant_bounds([*nodes, *sides], plain, counterexample),
    ]
    small = (c for c in dict.fromkeys(found) if max(map(size, c.args)) <= _LARGEST_TERM)
    return sorted(small, key=size)


def is_plain(comparison: Expr) -> bool:
    """Whether it compares polynomials, or says that one divides another."""
    left, right = comparison.args
    if left.op is Op.MOD and right is ZERO and comparison.op is Op.EQ:
        left, right = left.args
    return _is_polynomial(left) and _is_polynomial(right)


def _terms(nodes: Sequence[Expr]) -> list[Expr]:
    """The short integer subterms that are not constant, shortest first."""
    sizes = _sizes(nodes)
    varying: set[Expr] = set()
    for node in nodes:
        if node.op in (Op.VAR, Op.LOAD) or not varying.isdisjoint(node.args):
            varying.add(node)
    terms = (node for node in nodes if node in varying and not node.is_condition)
    return sorted((t for t in terms if sizes[t] <= _LARGEST_TERM), key=sizes.__getitem__)


def _is_polynomial(term: Expr) -> bool:
    return all(node.op in _POLYNOMIAL for node in postorder(term))


def _signs(terms: Sequence[Expr]) -> Iterator[Expr]:
    for term in terms:
        yield from (term > 0, term >= 0, term != 0, term < 0, term <= 0, term == 0)


def _order(a: Expr, b: Expr) -> tuple[Expr, ...]:
    if b.op is Op.CONST:
        return a < b, a <= b, a > b, a >= b
    return _order(b, a) if a.op is Op.CONST else (a < b, a <= b, b < a, b <= a)


def _orderings(terms: Sequence[Expr]) -> Iterator[Expr]:
    for a, b in combinations(terms, 2):
        if a not in set(postorder(b)):
            yield from _order(a, b)
            yield a == b
        if a.op is b.op is Op.VAR:
            yield a != b


def _between_operands(nodes: Sequence[Expr]) -> Iterator[Expr]:
    """Which way a choice goes, and whether a dividend is below its divisor."""
    choices = {Op.MIN, Op.MAX, *COMPARISONS, *DIVISIONS}
    pairs = [node for node in nodes if node.op in choices and not node.args[0].is_condition]
    for node in pairs[:_MOST_TERMS]:
        a, b = node.args
        if a.op is not Op.CONST or b.op is not Op.CONST:
            yield from (*_order(a, b), a == b, a != b)


def _divisors(nodes: Sequence[Expr]) -> list[Expr]:
    found = []
    for node in nodes:
        if node.op in DIVISIONS:
            found.append(node.args[1])
        elif node.op is Op.SHR and node.args[1].op is Op.CONST and 0 < node.args[1].value < 64:
            found.append(const(1 << node.args[1].value))
        elif node.op in BITWISE:
            masks = (fold(arg) for arg in node.args)
            found += [
                const(1 << (~m.value if m.value < 0 else m.value).bit_length()) for m in masks
            ]
    # A stride or an extent, as in 0 <= j < 8, may be what another term must be a multiple of.
    found += [node for node in nodes if node.op is Op.CONST and node.value > 1]
    return [d for d in dict.fromkeys(found) if d is not ZERO and d is not ONE][:_MOST_DIVISORS]


def _divisibility(nodes: Sequence[Expr], terms: Sequence[Expr]) -> Iterator[Expr]:
    divisors = _divisors(nodes)
    # A quotient that is divided again, as in x // 4 % 8, has the product for its period.
    periods = [
        fold(node.args[0].args[1] * node.args[1])
        for node in nodes
        if node.op in DIVISIONS and node.args[0].op in QUOTIENTS
    ]
    for divisor in [*divisors, *periods[:_MOST_DIVISORS]]:
        for term in [*terms, *divisors]:
            if term is not divisor and not term.op is divisor.op is Op.CONST:
                yield from (term % divisor == 0, term % divisor != 0, term < divisor)


def _quotient_ranges(nodes: Sequence[Expr]) -> Iterator[Expr]:
    """Where a quotient is compared with a term, the dividends at which the answer changes."""
    compared = [node for node in nodes if node.op in COMPARISONS]
    for node in compared[:_MOST_TERMS]:
        for quotient, other in permutations(node.args):
            if quotient.op in QUOTIENTS and _is_polynomial(other):
                dividend, divisor = quotient.args
                for edge in (other * divisor, other * divisor + divisor, other * divisor - divisor):
                    yield from (*_order(dividend, fold(edge)), dividend == fold(edge))


def _constant_bounds(
    nodes: Sequence[Expr], terms: Sequence[Expr], counterexample: Point
) -> Iterator[Expr]:
    written = list(dict.fromkeys(n.value for n in nodes if n.op is Op.CONST and n.value))
    written = written[:_MOST_CONSTANTS]
    ratios = [a // b for a, b in permutations(written, 2) if a % b == 0]
    for term in terms:
        if term.op in (Op.VAR, Op.LOAD):
            yield term == 1
            for value in [*written, *ratios[:_MOST_CONSTANTS]]:
                yield from _order(term, const(value))
    # The counterexample is shrunk, so it tends to lie just past a bound.
    for name, value in counterexample.items():
        if abs(value) > 1 and var(name) in set(terms):
            yield from _order(var(name), const(value))
