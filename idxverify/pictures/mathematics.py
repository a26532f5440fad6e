"""Expressions as LaTeX.

sympy sets the sums and products, and sees every other operation as a symbol. Given a division or
a comparison itself it would rewrite it, and show the answer in place of the question.
"""

import re

from idxverify.errors import InputError
from idxverify.expr import Expr, Op, postorder, var, with_args
from idxverify.expr.ops import COMPARISONS
from idxverify.expr.sympy_bridge import to_sympy

_POLYNOMIAL = {Op.CONST, Op.NEG, Op.ADD, Op.SUB, Op.MUL}
_INFIX = {
    Op.MOD: r"\bmod",
    Op.BITAND: r"\mathbin{\&}",
    Op.BITOR: r"\mathbin{|}",
    Op.XOR: r"\oplus",
    Op.SHL: r"\ll",
    Op.SHR: r"\gg",
    Op.LT: r"\lt",
    Op.LE: r"\leq",
    Op.GT: r"\gt",
    Op.GE: r"\geq",
    Op.EQ: "=",
    Op.NE: r"\neq",
    Op.AND: r"\wedge",
    Op.OR: r"\vee",
}
_FORMS = {
    Op.DIV: r"\left\lfloor \frac{%s}{%s} \right\rfloor",
    Op.CEILDIV: r"\left\lceil \frac{%s}{%s} \right\rceil",
    Op.TRUNCDIV: r"\operatorname{trunc}\left(\frac{%s}{%s}\right)",
    Op.ABS: r"\left| %s \right|",
    Op.NOT: r"\neg \left(%s\right)",
}


def to_latex(root: Expr) -> str:
    import sympy

    written: dict[Expr, str] = {}
    polynomials: dict[Expr, Expr] = {}
    symbols: dict[object, str] = {}

    def write(node: Expr) -> str:
        if node not in written:
            converted = to_sympy(polynomials[node], lambda _: "", lambda _: False)
            written[node] = sympy.latex(converted, symbol_names=symbols, mul_symbol="dot")
        return written[node]

    for node in postorder(root):
        if node.op in _POLYNOMIAL:
            polynomials[node] = with_args(node, [polynomials[arg] for arg in node.args])
            continue
        text = written[node] = _operation(node, [write(arg) for arg in node.args])
        name = f"x{len(symbols):04}"  # sympy sorts by name, which keeps the author's order
        polynomials[node] = var(name)
        symbols[sympy.Symbol(name, integer=True)] = _bracketed(text) if node.op in _INFIX else text
    return write(root)


def _operation(node: Expr, args: list[str]) -> str:
    match node.op:
        case Op.VAR:
            return _name(node.name)
        case Op.TRUTH:
            return rf"\mathrm{{{node.value}}}"
        case Op.LOAD:
            return rf"{_name(node.name)}\left[{', '.join(args)}\right]"
        case Op.SELECT:
            cases = rf"{args[1]} & \text{{if }} {args[0]} \\ {args[2]} & \text{{otherwise}}"
            return rf"\left.\begin{{cases}} {cases} \end{{cases}}\right\}}"
        case op if op in _FORMS:
            return _FORMS[op] % tuple(args)
        case op if op in _INFIX:
            pairs = zip(node.args, args, strict=True)
            sides = (text if _stands_bare(arg, op) else _bracketed(text) for arg, text in pairs)
            return f" {_INFIX[op]} ".join(sides)
    return rf"\operatorname{{{node.op.value}}}{_bracketed(', '.join(args))}"


def _stands_bare(operand: Expr, op: Op) -> bool:
    if op in (Op.AND, Op.OR):
        return operand.op is op or operand.op not in (Op.AND, Op.OR)
    if operand.op in _POLYNOMIAL:
        return op in COMPARISONS or (operand.op is Op.CONST and operand.value >= 0)
    return operand.op not in _INFIX or (op in COMPARISONS and operand.op is Op.MOD)


def _bracketed(text: str) -> str:
    return rf"\left({text}\right)"


def _name(name: str) -> str:
    """As it is spelled: `alpha` is no Greek letter, and `a_b` has no subscript."""
    if not re.fullmatch(r"[\w.]+", name):
        raise InputError(f"{name!r} cannot be written in LaTeX.")
    escaped = name.replace("_", r"\_")
    return name if len(escaped) == 1 else rf"\mathit{{{escaped}}}"
