"""Making expressions and domains from choices."""

from collections.abc import Sequence
from typing import Any

from idxverify.domain import SWIZZLES, Domain
from idxverify.errors import InputError
from idxverify.expr import Expr, Op, apply, const, select
from idxverify.prover import find_example
from idxverify.strategies.choices import Choices

TRANSFORM_KINDS = ("split", "merge", "resize", "reorder", "swizzle")
_ARITHMETIC = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.MIN, Op.MAX, Op.CEILDIV, Op.XOR)
_CHAINING_WEIGHT, _ODDS_OF_GOING_ON = 8, 60
_COMPARISONS = (Op.LT, Op.LE, Op.EQ, Op.NE)


def make_expression(choose: Choices, depth: int, names: Sequence[Expr], condition: bool) -> Expr:
    def operand(condition: bool = False) -> Expr:
        return make_expression(choose, depth - 1, names, condition)

    if condition:
        if depth > 1 and choose.one_in(3):
            return apply(choose.pick((Op.AND, Op.OR)), operand(True), operand(True))
        return apply(choose.pick(_COMPARISONS), operand(), operand())
    if depth < 1 or not choose.below(4):
        return choose.pick([*names, *names, *map(const, (1, 2, 3, 0, -1, 8))])
    if depth > 1 and choose.one_in(8):
        return select(operand(True), operand(), operand())
    return apply(choose.pick(_ARITHMETIC), operand(), operand())


def make_extent(choose: Choices, symbolic: bool) -> int | str:
    names = "mnmnmn" if symbolic else ""  # repeated, so that about half the extents are symbolic
    return choose.pick((2, 1, 3, 4, 5, 6, 8, *names))


def make_step(
    choose: Choices, rank: int, kinds: Sequence[str], favoured: Sequence[int] = ()
) -> tuple[Any, ...]:
    """The name of a method of `Domain`, and its arguments. It may not be legal."""
    kind, axis = choose.pick(kinds), choose.pick([*range(rank), *favoured])
    if kind == "split":
        factor = choose.pick((2, 3, 4, 5, 1))
        is_outer = choose.one_in(4)
        return (kind, axis, factor, False) if is_outer else (kind, axis, factor)
    if kind == "resize":
        return kind, axis, *(choose.pick((0, 1, 2, -1, -2)) for _ in range(2))
    if kind == "reorder":
        return kind, choose.order(rank)
    other = (axis + 1 + choose.below(max(rank - 1, 1))) % rank
    return (kind, axis, other) if kind == "merge" else (kind, choose.pick([*SWIZZLES]), axis, other)


def make_domain(choose: Choices, depth: int, kinds: Sequence[str], symbolic: bool) -> Domain:
    """Most steps take an axis that the last one made, since bugs hide in such chains."""
    domain = Domain([make_extent(choose, symbolic) for _ in choose.repeat(1, 3)])
    often = [kind for kind in kinds for _ in range(1 if kind == "reorder" else _CHAINING_WEIGHT)]
    for _ in choose.repeat(0, depth, odds=_ODDS_OF_GOING_ON):
        alone = [kind for kind in often if kind in ("split", "resize")] or often
        rank, newest = len(domain.loop), domain.transforms[-1].far if domain.transforms else ()
        in_chain = [domain.loop.index(axis) for axis in newest] * _CHAINING_WEIGHT * rank
        method, *arguments = make_step(choose, rank, often if rank > 1 else alone, in_chain)
        try:
            after: Domain = getattr(domain, method)(*arguments)
            if find_example(after.assumptions).point is not None:
                domain = after
        except InputError:
            continue
    return domain
