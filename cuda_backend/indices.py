"""Index expressions as CUDA text, with each repeated part computed once."""

from collections import ChainMap, Counter
from collections.abc import Sequence
from typing import Any

from cuda_backend.text import Text
from idxverify.expr import Expr, Op, apply, topological, variables
from idxverify.expr.printing import ATOM, BINDING, UNARY, Printed, c_node, call
from idxverify.ir import Program

_HELPERS = {
    Op.DIV: "floor_div<Index>",
    Op.MOD: "floor_mod<Index>",
    Op.CEILDIV: "ceil_div",
    Op.MIN: "index_min",
    Op.MAX: "index_max",
    Op.ABS: "index_abs",
    Op.GCD: "index_gcd",
}
_LONGEST_INLINE = 60


def division_constants(divisor: int, bits: int) -> tuple[int, int]:
    """The multiplier and shift for `divide_by`: theorem multiply-high-divides."""
    shift = (divisor - 1).bit_length()
    return -(-(1 << bits - 1 + shift) // divisor), shift


def _is_range_test(node: Expr) -> bool:
    """Whether it is `x >= 0 and x < n`."""
    if node.op is not Op.AND or node.args[1].op is not Op.LT:
        return False
    return node.args[0] is (node.args[1].args[0] >= 0)


def _operands(node: Expr) -> tuple[Expr, ...]:
    return node.args[1].args if _is_range_test(node) else node.args


class IndexPrinter:
    """A temporary is declared where its expression stands, never further out: the checker has
    proved it safe only there."""

    def __init__(self, program: Program, text: Text) -> None:
        self._text, self._sizes = text, set(program.sizes)
        self._suffix = "LL" if program.index_type == "int64" else ""
        self.divisors: dict[Expr, int] = {}  # those whose constants the host must pass

    def __call__(self, root: Expr, *, named: bool = False) -> str:
        known: ChainMap[Any, str] = self._text.variables
        nodes = topological([root], _operands, known)
        uses = Counter(arg for node in nodes for arg in _operands(node))
        printed: dict[Expr, Printed] = {}
        for node in nodes:
            args = [printed.get(arg) or (known[arg], ATOM) for arg in _operands(node)]
            printed[node] = self._node(node, args)
            shared = uses[node] > 1 or node.op is Op.UDIV or (named and node is root)
            long = len(printed[node][0]) > _LONGEST_INLINE and node is not root
            if node.args and (shared or long):
                printed[node] = self._declare(node, printed[node][0]), ATOM
        return printed[root][0] if nodes else known[root]

    def _declare(self, node: Expr, code: str) -> str:
        return self._text.declare(node, "bool" if node.is_condition else "Index", code)

    def _node(self, node: Expr, args: Sequence[Printed]) -> Printed:
        if node.op is Op.CONST:
            return f"{node.value}{self._suffix}", UNARY if node.value < 0 else ATOM
        if node.op is Op.VAR:
            return self._text.identifier(node, node.name), ATOM
        if node.op in (Op.UDIV, Op.UMOD):
            return self._unsigned_division(node, args)
        if _is_range_test(node):  # theorem unsigned-comparison
            return f"(UIndex)({args[0][0]}) < (UIndex)index_max({args[1][0]}, 0)", BINDING[Op.LT]
        if node.op is Op.SHL:  # C leaves a shift of a negative number undefined
            return f"({args[0][0]}) * ((Index)1 << ({args[1][0]}))", BINDING[Op.MUL]
        return call(_HELPERS[node.op], args) if node.op in _HELPERS else c_node(node, args)

    def _unsigned_division(self, node: Expr, args: Sequence[Printed]) -> Printed:
        dividend, divisor = node.args
        top, bottom = (text if binding == ATOM else f"({text})" for text, binding in args)
        if divisor.op is Op.CONST or not set(variables(divisor)) <= self._sizes:
            return f"Index((UIndex){top} {'/' if node.op is Op.UDIV else '%'} {bottom})", ATOM
        number = self.divisors.setdefault(divisor, len(self.divisors))
        if node.op is Op.UDIV:
            return f"divide_by({args[0][0]}, multiplier{number}, shift{number})", ATOM
        if args[0][1] != ATOM:
            top = self._declare(dividend, args[0][0])
        quotient = apply(Op.UDIV, dividend, divisor)
        if quotient not in self._text.variables:
            self._declare(quotient, f"divide_by({top}, multiplier{number}, shift{number})")
        return f"{top} - {self._text.variables[quotient]} * {bottom}", BINDING[Op.SUB]
