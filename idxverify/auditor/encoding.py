"""The steps of a proof as SMT-LIB, a piece at a time, with every operation total."""

from collections.abc import Iterable

from idxverify.evidence.smtlib import Encoder
from idxverify.expr import Expr, Op, apply, postorder, topological
from idxverify.expr.ops import REMAINDERS, SHIFTS
from idxverify.expr.walk import compares_integers

# All that the auditor tells Z3 of a product. It is true of any two integers.
SIGNS_OF_A_PRODUCT = (
    "(define-fun signs ((a Int) (b Int)) Bool (and"
    " (=> (and (>= a 0) (>= b 0)) (>= (* a b) 0)) (=> (and (<= a 0) (<= b 0)) (>= (* a b) 0))"
    " (=> (and (>= a 0) (<= b 0)) (<= (* a b) 0)) (=> (and (<= a 0) (>= b 0)) (<= (* a b) 0))"
    " (=> (and (>= a 1) (>= b 1)) (>= (* a b) (- (+ a b) 1)))"
    " (=> (and (<= a (- 1)) (<= b (- 1))) (>= (* a b) (- (- a) b 1)))"
    " (=> (and (>= a 1) (<= b (- 1))) (<= (* a b) (+ (- b a) 1)))"
    " (=> (and (<= a (- 1)) (>= b 1)) (<= (* a b) (+ (- a b) 1)))))"
)
_LONGEST_UNNAMED = 300
# a >= b is "not a < b", and so on, so that a comparison and its opposite share one letter.
_NEGATED = {Op.GE: Op.LT, Op.GT: Op.LE, Op.NE: Op.EQ}
_CONNECTIVES = {
    Op.NOT: "not",
    Op.AND: "and",
    Op.OR: "or",
    Op.SELECT: "ite",
    Op.EQ: "=",
    Op.NE: "xor",
}


class StepEncoder(Encoder):
    """Definitions last for a whole audit. Axioms go with the case that met their term."""

    def __init__(self, sample: Iterable[Expr]) -> None:
        super().__init__(sample)
        self._axioms: dict[Expr, list[str]] = {}
        self._pending: list[str] = []
        self._outlines: dict[Expr, str] = {}
        self._letters: dict[Expr, int] = {}
        self._sent = 0

    def new_definitions(self) -> list[str]:
        if self._sent == len(self.lines):
            return []
        lines, self._sent = list(self.lines)[self._sent :], len(self.lines)
        return lines

    def axioms(self, root: Expr, met: set[Expr]) -> list[str]:
        """What is true by nature of the parts of `root` that were not yet met. They now are."""
        found = []
        for node in postorder(root, done=met):
            if node not in self.term:
                self._pending = self._axioms[node] = []
                self.add([node])
            found += self._axioms[node]
            met.add(node)
        return found

    def outline(self, condition: Expr) -> str:
        """Its logic alone, with a letter for each comparison of integers."""
        outlines = self._outlines
        for node in topological([condition], _logical_operands, outlines):
            if node.op is Op.TRUTH:
                text = str(node.value).lower()
            elif not compares_integers(node):
                text = f"({_CONNECTIVES[node.op]} {' '.join(outlines[a] for a in node.args)})"
            elif node.op in _NEGATED:
                text = f"(not {self.outline(apply(_NEGATED[node.op], *node.args))})"
            else:
                number = self._letters.setdefault(node, len(self._letters))
                text = self._function(f"comparison{number}", sort="Bool")
            outlines[node] = self._name(text, "Bool")
        return outlines[condition]

    def _name(self, text: str, sort: str = "Int") -> str:
        return text if len(text) <= _LONGEST_UNNAMED else super()._name(text, sort)

    def _state(self, *facts: str) -> None:
        self._pending += facts

    def _division(self, op: Op, a: str, b: str, divisor: Expr) -> str:
        if op is Op.CEILDIV:
            return f"(- {self._division(Op.DIV, f'(- {a})', b, divisor)})"
        truncates = op in (Op.TRUNCDIV, Op.TRUNCMOD)
        quotient = self._function("truncdiv" if truncates else "floordiv", a, b)
        rest = self._name(f"(- {a} (* {b} {quotient}))")
        sign = a if truncates else b  # of the remainder
        self._state(
            f"(=> (= {b} 0) (= {quotient} 0))",
            f"(=> (> {b} 0) (< (- {b}) {rest} {b}))",
            f"(=> (< {b} 0) (< {b} {rest} (- {b})))",
            f"(=> (> {sign} 0) (>= {rest} 0))",
            f"(=> (< {sign} 0) (<= {rest} 0))",
        )
        return rest if op in REMAINDERS else quotient

    def _encode(self, node: Expr, args: list[str]) -> str:
        if node.op not in SHIFTS:
            return super()._encode(node, args)
        power, count = self._power_of_two(node.args[1]), args[1]
        self._state(f"(=> (< {count} 0) (= {power} 1))")
        if node.op is Op.SHL:
            return f"(* {args[0]} {power})"
        return self._division(Op.DIV, args[0], power, node.args[1])


def _logical_operands(node: Expr) -> tuple[Expr, ...]:
    return () if compares_integers(node) else node.args
