"""What stays the same over an unrolled loop goes before it.

NVRTC unrolls first, and then finds nothing to share between steps that each have a guard.
"""

from dataclasses import replace

from idxverify.check.context import Context
from idxverify.expr import ONE, Expr, Op, postorder, variables
from idxverify.expr.ops import DIVISIONS
from idxverify.ir import Body, Evaluate, For, If, statements, stores_in, values
from idxverify.ir.nodes import expressions_of

_POLYNOMIAL = (Op.VAR, Op.CONST, Op.ADD, Op.SUB, Op.MUL)


def with_invariants_first(loop: For, context: Context) -> Body:
    """The context is that of the loop's own place."""
    if loop.binding != "unroll" or loop.extent is ONE:
        return (loop,)
    match loop.body:
        case (If(condition, then, ()),) if loop.name not in variables(condition):
            return (If(condition, (replace(loop, body=then),)),)
    if not any(isinstance(statement, If) for statement in statements(loop.body)):
        return (loop,)
    return (*map(Evaluate, _invariant_divisions(loop, context)), loop)


def _invariant_divisions(loop: For, context: Context) -> list[Expr]:
    """The largest parts of its indices that divide, and are defined without its guards."""
    stores = stores_in(loop.body)
    roots = [at for store in stores for at in store.index]
    roots += [at for store in stores for x in values(store.value) for at in expressions_of(x)]
    outside = set(variables(*context.sizes.conditions)) | {outer.name for outer in context.loops}
    nodes = postorder(*roots)
    invariant: set[Expr] = set()
    divides: set[Expr] = set()
    quotients: set[Expr] = set()  # and sums of them, which only the guards bound well
    for node in nodes:
        is_known = node.op is not Op.VAR or node.name in outside
        has_a_quotient = not quotients.isdisjoint(node.args)
        if has_a_quotient and node.op is Op.MUL:  # the product might not be shown to fit 32 bits
            continue
        if node.op is Op.UDIV or (has_a_quotient and node.op is not Op.UMOD):
            quotients.add(node)
        if is_known and invariant.issuperset(node.args) and _stands_alone(node, context):
            invariant.add(node)
            is_costly = node.op in DIVISIONS and node.args[1].op is not Op.CONST
            divides.update([node] if is_costly or not divides.isdisjoint(node.args) else [])
    used = [*roots, *(arg for node in nodes if node not in invariant for arg in node.args)]
    return [node for node in dict.fromkeys(used) if node in divides and not node.is_condition]


def _stands_alone(node: Expr, context: Context) -> bool:
    """Without the guards, a quotient by a count of tiles has no bound that would fit 32 bits."""
    if node.op not in (Op.UDIV, Op.UMOD):
        return node.op in _POLYNOMIAL
    dividend, divisor = node.args
    is_plain = all(part.op in _POLYNOMIAL for part in postorder(divisor))
    return is_plain and context.scope.holds(dividend >= 0) and context.scope.holds(divisor >= 1)
