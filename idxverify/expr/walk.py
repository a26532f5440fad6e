"""Traversals. None recurses, so depth costs no stack."""

import operator
from collections.abc import Callable, Container, Iterable, Mapping
from typing import TypeVar

from idxverify import limits
from idxverify.errors import InputError
from idxverify.expr.node import (
    FALSE,
    TRUE,
    Expr,
    apply,
    conjunction,
    disjunction,
    select,
    with_args,
)
from idxverify.expr.ops import COMPARISONS, CONNECTIVES, DIVISIONS, OPPOSITE, SHIFTS, Op

Node = TypeVar("Node")
_FLAT = {Op.NEG, Op.ADD, Op.SUB, Op.MUL, *OPPOSITE, *CONNECTIVES}


def topological(
    roots: Iterable[Node], children: Callable[[Node], Iterable[Node]], done: Container[Node] = ()
) -> list[Node]:
    """Each node of a DAG once, after its children. Those in `done` are not entered."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen and node not in done:
                seen.add(node)
                path.append(node)
                pending.append(iter(children(node)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def _args(node: Expr) -> tuple[Expr, ...]:
    return node.args


def postorder(*roots: Expr, done: Container[Expr] = ()) -> list[Expr]:
    return topological(roots, _args, done)


def variables(*roots: Expr) -> list[str]:
    """Names, in order of first appearance."""
    return [node.name for node in postorder(*roots) if node.op is Op.VAR]


def mentions(root: Expr, names: Container[str]) -> bool:
    return any(name in names for name in variables(root))


def compares_integers(node: Expr) -> bool:
    """Two conditions can be compared too, with == or !=."""
    return node.op in COMPARISONS and not node.args[0].is_condition


def rewrite(root: Expr, step: Callable[[Expr], Expr], new: dict[Expr, Expr] | None = None) -> Expr:
    """Apply `step` to every node, bottom up. Calls that pass the same `new` share their work."""
    new = {} if new is None else new
    for node in postorder(root, done=new):
        args = [new[arg] for arg in node.args]
        new[node] = step(node if all(map(operator.is_, args, node.args)) else with_args(node, args))
    return new[root]


def substitute(root: Expr, values: Mapping[str, Expr]) -> Expr:
    return rewrite(root, lambda node: values.get(node.name, node) if node.op is Op.VAR else node)


def operands(root: Expr, op: Op) -> list[Expr]:
    """The operands of a nest of one associative operator, left to right."""
    found, pending = [], [root]
    while pending:
        node = pending.pop()
        if node.op is op:
            pending.extend(reversed(node.args))
        else:
            found.append(node)
    return found


def conjuncts(condition: Expr) -> list[Expr]:
    return [part for part in operands(condition, Op.AND) if part is not TRUE]


def negate(condition: Expr) -> Expr:
    """`not condition`, without the `not` where the outermost operator can absorb it."""
    if condition.op is Op.TRUTH:
        return FALSE if condition.value else TRUE
    if condition.op is Op.NOT:
        return condition.args[0]
    if condition.op in OPPOSITE:
        return apply(OPPOSITE[condition.op], *condition.args)
    return apply(Op.NOT, condition)


def own_precondition(node: Expr) -> Expr:
    """What this operation alone needs of its operands."""
    if node.op in DIVISIONS:
        divisor = node.args[1]
        return TRUE if divisor.op is Op.CONST and divisor.value else divisor != 0
    if node.op in SHIFTS:
        count = node.args[1]
        return TRUE if count.op is Op.CONST and count.value >= 0 else count >= 0
    return TRUE


def defined(root: Expr) -> Expr:
    """The condition, itself always defined, under which evaluating `root` raises nothing."""
    safe: dict[Expr, Expr] = {}
    for node in postorder(root):
        parts = [safe[arg] for arg in node.args]
        if node.op is Op.SELECT and not (parts[1] is parts[2] is TRUE):
            parts[1:] = [select(node.args[0], parts[1], parts[2])]
        elif node.op in (Op.AND, Op.OR) and parts[1] is not TRUE:
            skipped = node.args[0] if node.op is Op.OR else negate(node.args[0])
            parts[1] = apply(Op.OR, skipped, parts[1])
        parts.append(own_precondition(node))
        distinct = dict.fromkeys(piece for part in parts for piece in conjuncts(part))
        safe[node] = conjunction(distinct)
    return safe[root]


def evaluates(*roots: Expr) -> Expr:
    """A claim that fails only by being undefined, so that its refutation names the operation."""
    return conjunction(apply(Op.OR, r, TRUE) if r.is_condition else r == r for r in roots)


def reached_when(root: Expr) -> dict[Expr, Expr]:
    """Each node, innermost first, with the condition under which evaluation reaches it."""
    nodes = postorder(root)
    ways: dict[Expr, dict[Expr, None]] = {root: {TRUE: None}}
    reached: dict[Expr, Expr] = {}
    for node in reversed(nodes):
        reached[node] = here = TRUE if TRUE in ways[node] else disjunction(ways[node])
        for position, arg in enumerate(node.args):
            way = here
            if position and node.op in (Op.AND, Op.OR, Op.SELECT):
                taken = node.op is Op.AND or (node.op is Op.SELECT and position == 1)
                way = conjunction([here, node.args[0] if taken else negate(node.args[0])])
            ways.setdefault(arg, {})[way] = None
    return {node: reached[node] for node in nodes}


def reads_memory(root: Expr) -> bool:
    return any(node.op is Op.LOAD for node in postorder(root))


def check_nesting(*roots: Expr) -> None:
    depth: dict[Expr, int] = {}
    for node in postorder(*roots):
        own = bool(node.args) and node.op not in _FLAT
        depth[node] = own + max((depth[arg] for arg in node.args), default=0)
    if max(depth.values(), default=0) > limits.NESTED_DIVISIONS:
        raise InputError(
            f"Divisions, choices and bit operations can nest {limits.NESTED_DIVISIONS} deep. "
            "Name an inner part with a variable, and assume what is known of it."
        )
