"""An index taken apart as it is written: into scaled terms, or into coordinates in a shape."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.evidence.search import OpenPoint
from idxverify.expr import ONE, ZERO, Expr, Op, const, evaluate, fold_top, mentions
from idxverify.ir.hints import Element
from idxverify.simplifier import Simplifier

_LARGE = 1_000_003  # sizes are taken to dwarf constants


class Term(NamedTuple):
    """`part * multiple * stride`, where the stride has the sizes and no constant factor."""

    part: Expr
    multiple: int = 1
    stride: Expr = ONE

    @property
    def expr(self) -> Expr:
        return fold_top(fold_top(self.part * self.multiple) * self.stride)


def as_sum(index: Expr, unknowns: Collection[str]) -> tuple[list[Term], Expr]:
    """The terms that name an unknown, and the rest. A sum that is scaled stays one term."""
    terms, offset, pending = [], ZERO, [Term(index)]
    while pending:
        node, multiple, stride = term = pending.pop()
        if not mentions(node, unknowns):
            offset = fold_top(offset + term.expr)
        elif node.op in (Op.ADD, Op.SUB) and abs(multiple) == 1 and stride is ONE:
            sign = 1 if node.op is Op.ADD else -1
            pending += [Term(node.args[1], sign * multiple), Term(node.args[0], multiple)]
        elif node.op is Op.NEG:
            pending.append(Term(node.args[0], -multiple, stride))
        elif node.op is Op.SHL and node.args[1].op is Op.CONST and 0 <= node.args[1].value < 64:
            pending.append(Term(node.args[0], multiple << node.args[1].value, stride))
        elif node.op is Op.MUL and not all(mentions(arg, unknowns) for arg in node.args):
            part, factor = node.args if mentions(node.args[0], unknowns) else node.args[::-1]
            if factor.op is Op.CONST:
                pending.append(Term(part, multiple * factor.value, stride))
            else:
                pending.append(Term(part, multiple, fold_top(stride * factor)))
        elif multiple:
            terms.append(term)
    return _gathered(terms), offset


def _gathered(terms: Sequence[Term]) -> list[Term]:
    """A stride that was multiplied out, as in `i + i*m + i*n + i*m*n`, is one stride again."""
    by_part: dict[Expr, list[Term]] = {}
    for term in terms:
        by_part.setdefault(term.part, []).append(term)
    found = []
    for part, alike in by_part.items():
        if len(alike) == 1 or all(term.stride is ONE for term in alike):
            found += alike
        else:
            found.append(Term(part, 1, total(fold_top(x.stride * x.multiple) for x in alike)))
    return found


def by_stride(terms: Sequence[Term], scope: Scope) -> list[list[Term]]:
    """Terms with equal strides together. The longest stride is first, and the largest multiple."""
    groups: dict[object, list[Term]] = {}
    for term in sorted(terms, key=lambda term: -abs(term.multiple)):
        # A size that happens to be 1 still parts two digits.
        known = scope.range(term.stride)
        key = term.stride if known.low == known.high else scope.normal(term.stride)
        groups.setdefault(key, []).append(term)
    return sorted(groups.values(), key=lambda group: -at_large_sizes(group[0].stride))


def at_large_sizes(size: Expr) -> int:
    return evaluate(size, OpenPoint({}, lambda _: _LARGE)) or 0


def as_element(index: Expr, extent: Expr, unknowns: Collection[str], scope: Scope) -> Element:
    """The element whose row-major position it is, as far as it shows that."""
    terms, offset = as_sum(index, unknowns)
    if terms:
        leading = by_stride(terms, scope)[0]
        if (stride := leading[0].stride) is ONE:
            leading, stride = leading[:1], const(leading[0].multiple)
            outer = leading[0].part
        else:
            outer = total(Term(term.part, term.multiple).expr for term in leading)
        rows = extent if stride is ONE else Simplifier(scope)(extent // stride)
        if (
            stride is not ONE
            and at_large_sizes(stride) > 0
            and scope.holds(rows * stride == extent)
        ):
            taken = set(map(id, leading))
            inner = total([*(term.expr for term in terms if id(term) not in taken), offset])
            halves = (
                as_element(x, n, unknowns, scope) for x, n in ((outer, rows), (inner, stride))
            )
            (first, first_shape), (second, second_shape) = halves
            return Element((*first, *second), (*first_shape, *second_shape))
    return Element((index,), (extent,))


def total(terms: Iterable[Expr]) -> Expr:
    return reduce(lambda a, b: fold_top(a + b), terms, ZERO)
