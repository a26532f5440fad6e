"""Light tidying that needs no assumptions and leaves every division's operands as they are."""

from collections.abc import Iterable, Sequence
from functools import reduce

from idxverify.expr.evaluate import closed_value
from idxverify.expr.node import ONE, ZERO, Expr, apply, const, lift
from idxverify.expr.ops import COMPARISONS, QUOTIENTS, REMAINDERS, Op
from idxverify.expr.walk import defined, reads_memory, rewrite

_LITERALS = {Op.CONST, Op.TRUTH}


def fold(root: Expr) -> Expr:
    """Fold constants and drop identities such as `x * 1`."""
    return rewrite(root, fold_top)


def fold_top(node: Expr) -> Expr:
    """Fold the outermost operation only."""
    if not node.args:
        return node
    if _LITERALS.issuperset([arg.op for arg in node.args]):
        value = closed_value(node)
        return node if value is None else const(value)
    if node.op is Op.SELECT and node.args[0].op is Op.TRUTH:
        return node.args[1 if node.args[0].value else 2]
    if len(node.args) != 2:
        return node
    a, b = node.args
    if node.op in (Op.AND, Op.OR):
        neutral = const(node.op is Op.AND)
        return b if a is neutral else a if b is neutral or a.op is Op.TRUTH else node
    if node.op in (Op.ADD, Op.SUB):
        return _fold_sum(node)
    if node.op in COMPARISONS and b.op is Op.CONST:
        base, offset = _split_offset(a)
        return apply(node.op, base, b.value - offset)
    if b is ONE and (node.op is Op.MUL or node.op in QUOTIENTS):
        return a
    if a is ONE and node.op is Op.MUL:
        return b
    vanishes = (a is ZERO or b is ZERO) if node.op is Op.MUL else b is ONE and node.op in REMAINDERS
    return ZERO if vanishes and defined(node).op is Op.TRUTH and not reads_memory(node) else node


def _split_offset(node: Expr) -> tuple[Expr, int]:
    if node.op is Op.CONST:
        return ZERO, node.value
    if node.op in (Op.ADD, Op.SUB) and node.args[1].op is Op.CONST:
        return node.args[0], node.args[1].value * (1 if node.op is Op.ADD else -1)
    return node, 0


def _fold_sum(node: Expr) -> Expr:
    (a, left), (b, right) = map(_split_offset, node.args)
    offset = left + right if node.op is Op.ADD else left - right
    if a is ZERO and node.op is Op.SUB:
        return offset - b if offset else -b
    base = a if b is ZERO else b if a is ZERO else apply(node.op, a, b)
    return base + offset if offset > 0 else base - -offset if offset else base


def product(factors: Iterable[Expr]) -> Expr:
    def times(a: Expr, b: Expr) -> Expr:
        return a if b is ONE else b if a is ONE and not b.is_condition else fold_top(a * b)

    return reduce(times, map(lift, factors), ONE)


def flatten(index: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    """The row-major position of an element."""
    position = index[0] if index else ZERO
    for coordinate, extent in zip(index[1:], shape[1:], strict=True):
        position = fold_top(fold_top(position * extent) + coordinate)
    return position


def unflatten(position: Expr, shape: Sequence[Expr]) -> tuple[Expr, ...]:
    """The element at a row-major position. Only the first coordinate can be out of bounds."""
    index = []
    for extent in reversed(shape[1:]):
        index.append(fold_top(position % extent))
        position = fold_top(position // extent)
    return (position, *reversed(index)) if shape else ()
