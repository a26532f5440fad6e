"""Telling a kernel's sizes from its indices, and its useful guards from the rest. All is guesswork:
a wrong guess loses a proof, and no more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from idxverify.arith.scope import parts
from idxverify.expr import Expr, Op, postorder, variables
from idxverify.expr.ops import DIVISIONS
from idxverify.expr.walk import compares_integers, reads_memory

_A_TYPES_LIMIT = 1 << 30


@dataclass(frozen=True, eq=False)
class SortedFacts:
    indices: frozenset[str]
    on_one_size: list[Expr]
    on_sizes: list[Expr]
    on_indices: list[Expr]


def sort_facts(goal: Expr, assumptions: Sequence[Expr]) -> SortedFacts:
    facts = {part: set(variables(part)) for c in assumptions for part in parts(c, Op.AND)}
    indices = _bounded_above(list(facts)) - _surely_sizes(goal, list(facts))
    on_indices = [fact for fact, names in facts.items() if names & indices or reads_memory(fact)]
    chosen = set(on_indices)
    named = set(variables(goal, *on_indices))
    asks_for_a_limit = any(abs(node.value) >= _A_TYPES_LIMIT for node in postorder(goal))
    on_sizes = [
        fact
        for fact, names in facts.items()
        if names & named and fact not in chosen and _may_help(fact, names, asks_for_a_limit)
    ]
    return SortedFacts(
        frozenset(indices),
        on_one_size=[fact for fact in on_sizes if len(facts[fact]) == 1],
        on_sizes=[fact for fact in on_sizes if len(facts[fact]) > 1],
        on_indices=on_indices,
    )


def _sides(fact: Expr) -> tuple[Expr, Expr] | None:
    """Of an inequality: the smaller, then the larger."""
    if fact.op in (Op.LT, Op.LE):
        return fact.args[0], fact.args[1]
    return (fact.args[1], fact.args[0]) if fact.op in (Op.GT, Op.GE) else None


def _bounded_above(facts: Sequence[Expr]) -> set[str]:
    return set(variables(*(sides[0] for sides in map(_sides, facts) if sides)))


def _surely_sizes(goal: Expr, facts: Sequence[Expr]) -> set[str]:
    """Divisors, and variables that start above zero."""
    sizes = [node.args[1] for node in postorder(goal, *facts) if node.op in DIVISIONS]
    for fact in facts:
        if (sides := _sides(fact)) and (sides[0].op, sides[1].op) == (Op.CONST, Op.VAR):
            least = sides[0].value + (fact.op in (Op.LT, Op.GT))
            sizes += [sides[1]] if least > 0 else []
    return set(variables(*sizes))


def _may_help(fact: Expr, names: set[str], asks_for_a_limit: bool) -> bool:
    """Compilers leave many guards that say only that some product is above 1 or below 2**31."""
    if not compares_integers(fact):
        return False
    if fact.op is Op.EQ:
        return True
    if fact.op is Op.NE:
        return len(names) == 1 and not _has_a_product(fact)
    if constants := [side.value for side in fact.args if side.op is Op.CONST]:
        return asks_for_a_limit or not (_has_a_product(fact) or max(constants) >= _A_TYPES_LIMIT)
    return not _has_a_product(fact) or Op.VAR in (side.op for side in fact.args)


def _has_a_product(root: Expr) -> bool:
    products = (node for node in postorder(root) if node.op is Op.MUL)
    return any(all(arg.op is not Op.CONST for arg in node.args) for node in products)
