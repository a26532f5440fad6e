"""Machine integers in terms of unbounded ones. Every reader writes a wrap in this one way."""

from collections.abc import Callable
from typing import NamedTuple

from idxverify.expr.node import Expr, apply, const, with_args
from idxverify.expr.ops import Op
from idxverify.expr.walk import topological


class IntType(NamedTuple):
    bits: int
    signed: bool

    @property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def high(self) -> int:
        return self.low + (1 << self.bits) - 1

    def includes(self, other: "IntType") -> bool:
        return self.low <= other.low and other.high <= self.high

    def fits(self, value: Expr) -> Expr:
        return apply(Op.AND, value >= self.low, value <= self.high)

    def wrap(self, value: Expr) -> Expr:
        """The number of this type that has the same low bits."""
        half, span = -self.low, 1 << self.bits
        if value.op is Op.CONST:
            return const((value.value + half) % span - half)
        return (value + half) % span - half if self.signed else value % span


INT32, UINT32 = IntType(32, signed=True), IntType(32, signed=False)
INT64, UINT64 = IntType(64, signed=True), IntType(64, signed=False)
INT128 = IntType(128, signed=True)
_BITS_OF_SPAN = {1 << bits: bits for bits in (8, 16, 32, 64, 128)}


def as_wrap(node: Expr) -> tuple[Expr, IntType] | None:
    """What is wrapped and to which type, if the node has the form that `wrap` gives."""
    signed = node.op is Op.SUB
    remainder = node.args[0] if signed else node
    if remainder.op is not Op.MOD or remainder.args[1].value not in _BITS_OF_SPAN:
        return None
    value, target = remainder.args[0], IntType(_BITS_OF_SPAN[remainder.args[1].value], signed)
    if not signed:
        return value, target
    half = const(-target.low)
    shifted = node.args[1] is half and value.op is Op.ADD and value.args[1] is half
    return (value.args[0], target) if shifted else None


def without_wraps(root: Expr, needless: Callable[[Expr, IntType], bool]) -> Expr:
    """Innermost first, so that `needless` sees an operand whose own needless wraps are gone."""
    new: dict[Expr, Expr] = {}
    for node in topological([root], operands_through_wraps):
        operands = [new[operand] for operand in operands_through_wraps(node)]
        if (wrap := as_wrap(node)) is None:
            new[node] = with_args(node, operands)
        else:
            new[node] = operands[0] if needless(operands[0], wrap[1]) else wrap[1].wrap(operands[0])
    return new[root]


def operands_through_wraps(node: Expr) -> tuple[Expr, ...]:
    """A wrap counts as one operation."""
    wrap = as_wrap(node)
    return node.args if wrap is None else wrap[:1]
