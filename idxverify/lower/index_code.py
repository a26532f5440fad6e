"""Index expressions as a kernel should compute them.

`simplify` is the wrong tool here. It prices a tree, where a kernel shares subexpressions, and it
gladly saves an operation by making a dividend negative or a term huge. So an index keeps its
written shape unless the normal form needs fewer divisions.
"""

import itertools

from idxverify.arith import Scope
from idxverify.arith.facts import LONG
from idxverify.check.context import Context
from idxverify.expr import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Expr,
    Op,
    apply,
    conjunction,
    conjuncts,
    const,
    fold,
    fold_top,
    mentions,
    postorder,
    rewrite,
    substitute,
    var,
    within,
)
from idxverify.expr.ops import DIVISIONS
from idxverify.ir import For
from idxverify.sharing import shared
from idxverify.simplifier.cost import Costs
from idxverify.simplifier.rebuild import Rebuilder

_FEW_STEPS = 4
_LEAST_GROUP = 4
_ORDERS = (Op.LT, Op.LE, Op.GT, Op.GE)
_UNSIGNED = {Op.DIV: Op.UDIV, Op.TRUNCDIV: Op.UDIV, Op.MOD: Op.UMOD, Op.TRUNCMOD: Op.UMOD}


def index_code(expr: Expr, context: Context) -> Expr:
    """The tidied expression, with the cheapest division that the proved signs allow."""
    return with_known_signs(tidy(expr, context), context)


def settled(extent: Expr, sizes: Context) -> Expr:
    """1, if the sizes leave a loop no other extent."""
    return ONE if extent.args and sizes.shows(extent == 1) else extent


def tidy(expr: Expr, context: Context) -> Expr:
    return shared(_tidy, expr, context.scope)


def _tidy(expr: Expr, scope: Scope) -> Expr:
    cost = Costs()
    rebuilder = Rebuilder(scope.facts, cost, as_written=True)

    def step(node: Expr) -> Expr:
        node = fold_top(node)
        if node.is_condition:
            known = None if node.op is Op.AND else scope.decide(node)
            return node if known is None else TRUE if known else FALSE
        poly = scope.normal(node)
        worth_a_try = len(poly.terms) <= LONG  # a longer one is a product, multiplied out
        if worth_a_try and _improves(rebuilt := rebuilder.expression(poly), node, cost):
            node = rebuilt
        rebuilder.offer(poly, node)
        return node

    tidied = rewrite(expr, step)
    if not expr.is_condition:
        return tidied
    parts = conjuncts(tidied)
    return FALSE if any(part is FALSE for part in parts) else conjunction(dict.fromkeys(parts))


def _improves(new: Expr, old: Expr, cost: Costs) -> bool:
    (new_divisions, new_differences), (divisions, differences) = _profile(new), _profile(old)
    if not new_divisions:
        return bool(divisions) or cost(new) < cost(old)
    # A new difference means terms that cancel, and those can be far larger than their sum.
    if new_divisions == divisions:
        return new_differences < differences and cost(new) < cost(old)
    return new_divisions < divisions and new_differences <= differences


def _profile(expr: Expr) -> tuple[set[tuple[int, ...]], int]:
    """Its divisions, a quotient and its remainder being one, and how often it subtracts."""
    nodes = postorder(expr)
    divisions = {tuple(map(id, node.args)) for node in nodes if node.op in DIVISIONS}
    subtracted = [node.args[-1] for node in nodes if node.op in (Op.SUB, Op.NEG)]
    factors = [node.args[1] for node in nodes if node.op is Op.MUL]
    return divisions, sum(n.op is not Op.CONST for n in subtracted) + sum(
        n.value < 0 for n in factors
    )


def guard_code(condition: Expr, context: Context, lanes: For | None) -> Expr:
    """The tidied condition, in which lanes that agree on a part all test the first of them."""
    parts = conjuncts(tidy(condition, context))
    if lanes is None:
        return conjunction(parts)
    return conjunction(_for_groups_of_lanes(part, context, lanes) for part in parts)


def _for_groups_of_lanes(test: Expr, context: Context, lanes: For) -> Expr:
    if test.op not in _ORDERS or not mentions(test, [lanes.name]):
        return test
    a, b = test.args if test.op in (Op.LT, Op.GE) else test.args[::-1]
    lane, whole = var(lanes.name), lanes.extent.value
    # The checker gets from one lane's test to another's only if they are a fixed distance apart.
    if lane_distances(a - b, lanes, context) is None:
        return test
    is_divided = any(x.op in DIVISIONS and mentions(x, [lanes.name]) for x in postorder(test))
    for group in [whole] if is_divided or whole <= _LEAST_GROUP else [whole, _LEAST_GROUP]:
        first = {lanes.name: ZERO if group == whole else lane // group * group}
        # The sign of the gap is that of its quotient by the group's size: theorem quotient-sign.
        coarse = (a - b) // group
        if context.scope.normal(coarse) == context.scope.normal(substitute(coarse, first)):
            return fold(substitute(test, first))
    return test


def lane_distances(at: Expr, lanes: For, context: Context) -> list[int] | None:
    """How far it is in each lane from what it is in the first, if those are constants."""
    first, distances = substitute(at, {lanes.name: ZERO}), []
    for lane in range(lanes.extent.value):
        distance = context.scope.normal(substitute(at, {lanes.name: const(lane)}) - first)
        if not distance.is_constant:
            return None
        distances.append(distance.constant)
    return distances


def only_step(condition: Expr, context: Context) -> tuple[str, Expr] | None:
    """A short unrolled loop and a step of it, if the condition holds at that step and no other."""
    short = (x for x in context.loops if x.binding == "unroll" and x.extent.value <= _FEW_STEPS)
    for loop in (loop for loop in short if mentions(condition, [loop.name])):
        cases = (substitute(condition, {loop.name: const(k)}) for k in range(loop.extent.value))
        outcomes = list(map(context.scope.decide, cases))
        if None not in outcomes and outcomes.count(True) == 1:
            return loop.name, const(outcomes.index(True))
    return None


def with_known_signs(expr: Expr, context: Context) -> Expr:
    def step(node: Expr) -> Expr:
        if node.op not in _UNSIGNED and node.op is not Op.CEILDIV:
            return node
        dividend, divisor = node.args
        if not (context.shows(dividend >= 0) and context.shows(divisor >= 1)):
            return node
        if node.op is Op.CEILDIV:
            return apply(Op.UDIV, fold_top(dividend + fold_top(divisor - 1)), divisor)
        return apply(_UNSIGNED[node.op], dividend, divisor)

    signed = rewrite(expr, step)
    return _with_paired_bounds(signed, context) if signed.op is Op.AND else signed


def _with_paired_bounds(guard: Expr, context: Context) -> Expr:
    """Both bounds of one index as `0 <= x < n`, which is emitted as one unsigned comparison."""
    parts, loops = conjuncts(guard), [loop.name for loop in context.loops]
    for lower, upper in itertools.permutations(list(parts), 2):
        if (lower.op, upper.op) != (Op.GE, Op.LT) or not {lower, upper} <= set(parts):
            continue
        (index, least), (other, limit) = lower.args, upper.args
        gap = context.scope.normal(index - least - other)
        if gap.is_constant and not mentions(limit, loops):
            pair = within(fold_top(index - least), fold_top(limit + gap.constant))
            parts = [pair if part is lower else part for part in parts if part is not upper]
    return conjunction(parts)
