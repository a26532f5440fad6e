"""Expressions as text: in the notation, which `parse` reads back, and in C."""

from collections.abc import Callable, Sequence

from idxverify.expr.node import Expr
from idxverify.expr.ops import BITWISE, COMPARISONS, SHIFTS, Op
from idxverify.expr.walk import postorder

# Text, and how tightly its outermost operator binds.
Printed = tuple[str, int]

ATOM, UNARY = 13, 12
BINDING = {
    Op.SELECT: 1,
    Op.OR: 2,
    Op.AND: 3,
    Op.NOT: 4,
    **dict.fromkeys(COMPARISONS, 5),
    Op.BITOR: 6,
    Op.XOR: 7,
    Op.BITAND: 8,
    **dict.fromkeys(SHIFTS, 9),
    **dict.fromkeys((Op.ADD, Op.SUB), 10),
    **dict.fromkeys((Op.MUL, Op.DIV, Op.MOD), 11),
}
_C_SPELLING = {Op.AND: "&&", Op.OR: "||", Op.DIV: "/", Op.CEILDIV: "ceilDiv"}
_C_OPERATOR = {Op.TRUNCDIV: Op.DIV, Op.TRUNCMOD: Op.MOD}
# Shared subexpressions can make the text exponentially longer than the DAG.
_LONGEST = 4_000_000


def to_text(root: Expr) -> str:
    return _print(root, _python_node)


def to_c(root: Expr) -> str:
    """C text with no casts, and with C's own `/` and `%`. The caller must know both to be safe."""
    return _print(root, c_node)


def _print(root: Expr, print_node: Callable[[Expr, Sequence[Printed]], Printed]) -> str:
    printed: dict[Expr, Printed] = {}
    for node in postorder(root):
        printed[node] = shortened(print_node(node, [printed[arg] for arg in node.args]))
    return printed[root][0]


def shortened(printed: Printed) -> Printed:
    return printed if len(printed[0]) <= _LONGEST else ("...", ATOM)


def operand(printed: Printed, at_least: int) -> str:
    text, binding = printed
    return text if binding >= at_least else f"({text})"


def _infix(op: Op, spelling: str, args: Sequence[Printed]) -> Printed:
    binding = BINDING[op]
    left = operand(args[0], binding + (op in COMPARISONS))
    return f"{left} {spelling} {operand(args[1], binding + 1)}", binding


def call(function: str, args: Sequence[Printed]) -> Printed:
    return f"{function}({', '.join(text for text, _ in args)})", ATOM


def _python_node(node: Expr, args: Sequence[Printed]) -> Printed:
    match node.op:
        case Op.CONST | Op.TRUTH:
            return str(node.value), UNARY if node.value < 0 else ATOM
        case Op.VAR:
            return node.name, ATOM
        case Op.LOAD:
            return f"{node.name}[{', '.join(text for text, _ in args)}]", ATOM
        case Op.NEG:
            return f"-{operand(args[0], ATOM)}", UNARY
        case Op.NOT:
            return f"not {operand(args[0], ATOM)}", BINDING[Op.NOT]
        case Op.SELECT:
            condition, then, otherwise = args
            return f"{operand(then, 2)} if {operand(condition, 2)} else {otherwise[0]}", 1
        case op if op in BINDING:
            return _infix(op, op.value, args)
    return call(node.op.value, args)


def c_node(node: Expr, args: Sequence[Printed]) -> Printed:
    op = _C_OPERATOR.get(node.op, node.op)
    match op:
        case Op.TRUTH:
            return str(node.value).lower(), ATOM
        case Op.CONST | Op.VAR | Op.NEG:
            return _python_node(node, args)
        case Op.LOAD:
            return node.name + "".join(f"[{text}]" for text, _ in args), ATOM
        case Op.NOT:
            return f"!{operand(args[0], ATOM)}", UNARY
        case Op.SELECT:
            condition, then, otherwise = (operand(arg, 2) for arg in args)
            return f"{condition} ? {then} : {otherwise}", 1
        case _ if op in BITWISE:  # C binds these more loosely than comparisons
            return f"({operand(args[0], UNARY)} {op.value} {operand(args[1], UNARY)})", ATOM
        case _ if op in BINDING:
            return _infix(op, _C_SPELLING.get(op, op.value), args)
    return call(_C_SPELLING.get(op, op.value), args)
