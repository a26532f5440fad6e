"""Queries as SMT-LIB text: what Z3 is given, and what a verdict exports."""

from collections.abc import Iterable, Sequence

from idxverify.expr import Expr, Op, conjunction, defined, postorder
from idxverify.expr.ops import BITWISE

_SPELLING = {
    Op.NEG: "(- {0})",
    Op.ADD: "(+ {0} {1})",
    Op.SUB: "(- {0} {1})",
    Op.MUL: "(* {0} {1})",
    Op.MIN: "(ite (<= {0} {1}) {0} {1})",
    Op.MAX: "(ite (<= {0} {1}) {1} {0})",
    Op.ABS: "(ite (< {0} 0) (- {0}) {0})",
    Op.LT: "(< {0} {1})",
    Op.LE: "(<= {0} {1})",
    Op.GT: "(> {0} {1})",
    Op.GE: "(>= {0} {1})",
    Op.EQ: "(= {0} {1})",
    Op.NE: "(not (= {0} {1}))",
    Op.NOT: "(not {0})",
    Op.AND: "(and {0} {1})",
    Op.OR: "(or {0} {1})",
    Op.SELECT: "(ite {0} {1} {2})",
}
_BIT = {Op.BITAND: "and", Op.BITOR: "or", Op.XOR: "xor"}
# The result when one operand is 0, when it is -1, and when both are equal; {0} is the other.
_HIGH_BITS = {
    Op.BITAND: ("0", "{0}", "{0}"),
    Op.BITOR: ("{0}", "(- 1)", "{0}"),
    Op.XOR: ("{0}", "(- (- 1) {0})", "0"),
}
_EXACT_POWERS = 65


def script(conditions: Sequence[Expr]) -> str:
    return f"(set-logic ALL)\n{assertions(conditions)}(check-sat)\n"


def assertions(conditions: Sequence[Expr]) -> str:
    """Declarations and assertions which say that each condition is defined and true."""
    roots = [conjunction([defined(condition), condition]) for condition in conditions]
    encoder = Encoder(nodes := postorder(*roots))
    encoder.add(nodes)
    asserted = [f"(assert {encoder.term[root]})" for root in roots]
    return "\n".join([*encoder.lines, *asserted, ""])


def variable_symbol(name: str) -> str:
    """The prefix keeps users' names apart from the solver's and from the encoder's."""
    return "$" + name.encode("ascii", "xmlcharrefreplace").decode().replace("|", "&#124;")


def array_symbol(name: str, rank: int) -> str:
    return f"{variable_symbol(name)}[{rank}]"


def number(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


def _chooses_a_constant(node: Expr) -> bool:
    return node.op is Op.SELECT and all(arg.op is Op.CONST for arg in node.args[1:])


class Encoder:
    """Bit operations, gcd and symbolic shifts are only constrained by true facts, not defined.

    So unsat is a proof, and a model is only a candidate until it has been replayed.
    """

    def __init__(self, sample: Iterable[Expr]) -> None:
        """The constants among the sample nodes set how many low bits are spelled out."""
        self.lines: dict[str, None] = {}
        self.term: dict[Expr, str] = {}
        self._named: dict[str, str] = {}
        widths = [node.value.bit_length() for node in sample if node.op is Op.CONST]
        self._low_bits = min(max([3, *widths]), 32)

    def add(self, nodes: Iterable[Expr]) -> None:
        """Each must come after its operands."""
        for node in nodes:
            text = self._encode(node, [self.term[arg] for arg in node.args])
            self.term[node] = self._name(text, "Bool" if node.is_condition else "Int")

    def _name(self, text: str, sort: str = "Int") -> str:
        if not text.startswith("("):
            return text
        if text not in self._named:
            self._named[text] = f"t{len(self._named)}"
            self.lines[f"(define-fun {self._named[text]} () {sort} {text})"] = None
        return self._named[text]

    def _function(self, symbol: str, *args: str, sort: str = "Int") -> str:
        self.lines[f"(declare-fun |{symbol}| ({' '.join(['Int'] * len(args))}) {sort})"] = None
        return self._name(f"(|{symbol}| {' '.join(args)})", sort) if args else f"|{symbol}|"

    def _state(self, *facts: str) -> None:
        self.lines.update(dict.fromkeys(f"(assert {fact})" for fact in facts))

    def _encode(self, node: Expr, args: list[str]) -> str:
        if node.op is Op.MUL and _chooses_a_constant(node.args[1]):  # it is linear in each case
            test, *constants = node.args[1].args
            products = (f"(* {args[0]} {number(constant.value)})" for constant in constants)
            return f"(ite {self.term[test]} {' '.join(products)})"
        if node.op in _SPELLING:
            return _SPELLING[node.op].format(*args)
        if node.op in BITWISE:
            return self._bitwise(node.op, *args)
        match node.op:
            case Op.CONST:
                return number(node.value)
            case Op.TRUTH:
                return str(node.value).lower()
            case Op.VAR:
                return self._function(variable_symbol(node.name))
            case Op.LOAD:
                return self._function(array_symbol(node.name, len(args)), *args)
            case Op.GCD:
                return self._gcd(*args)
            case Op.SHL:
                return f"(* {args[0]} {self._power_of_two(node.args[1])})"
            case Op.SHR:
                return f"(div {args[0]} {self._power_of_two(node.args[1])})"
        return self._division(node.op, args[0], args[1], node.args[1])

    def _division(self, op: Op, a: str, b: str, divisor: Expr) -> str:
        """Solvers do far better with a quotient's two inequalities than with their own `div`."""
        if divisor.op is Op.CONST and divisor.value > 0:
            quotient, rest = f"(div {a} {b})", f"(mod {a} {b})"
        else:
            quotient = self._function("floordiv", a, b)
            rest = self._name(f"(- {a} (* {b} {quotient}))")
            self._state(
                f"(=> (> {b} 0) (and (<= 0 {rest}) (< {rest} {b})))",
                f"(=> (< {b} 0) (and (< {b} {rest}) (<= {rest} 0)))",
            )
        toward_zero = f"(or (= {rest} 0) (= (< {a} 0) (< {b} 0)))"
        match op:
            case Op.DIV | Op.UDIV:
                return quotient
            case Op.MOD | Op.UMOD:
                return rest
            case Op.CEILDIV:
                return f"(ite (= {rest} 0) {quotient} (+ {quotient} 1))"
            case Op.TRUNCDIV:
                return f"(ite {toward_zero} {quotient} (+ {quotient} 1))"
        return f"(ite {toward_zero} {rest} (- {rest} {b}))"

    def _power_of_two(self, count: Expr) -> str:
        if count.op is Op.CONST and 0 <= count.value < 1 << 13:
            return str(1 << count.value)
        k = self.term[count]
        power, double = self._function("pow2", k), self._function("pow2", f"(+ {k} 1)")
        self._state(
            f"(=> (>= {k} 0) (and (> {power} {k}) (= {double} (* 2 {power}))))",
            f"(=> (>= {k} {_EXACT_POWERS}) (>= {power} {1 << _EXACT_POWERS}))",
            *(f"(=> (= {k} {n}) (= {power} {1 << n}))" for n in range(_EXACT_POWERS)),
        )
        return power

    def _gcd(self, a: str, b: str) -> str:
        """A non-negative common divisor that is an integer combination of both."""
        g, s, t = (self._function(f"gcd{part}", a, b) for part in ("", "S", "T"))
        p, q = (self._function("floordiv", operand, g) for operand in (a, b))
        self._state(
            f"(>= {g} 0)",
            f"(= {a} (* {g} {p}))",
            f"(= {b} (* {g} {q}))",
            f"(= {g} (+ (* {a} {s}) (* {b} {t})))",
            f"(= {g} {self._function('gcd', b, a)})",
        )
        return g

    def _bits(self, a: str) -> tuple[list[str], str]:
        """The low bits as booleans, and the integer above them."""
        bits = [self._function(f"bit{k}", a, sort="Bool") for k in range(self._low_bits)]
        high = self._function("high", a)
        self._state(f"(= {a} {self._from_bits(bits, high)})")
        return bits, high

    def _from_bits(self, bits: list[str], high: str) -> str:
        low = " ".join(f"(ite {bit} {1 << k} 0)" for k, bit in enumerate(bits))
        return f"(+ {low} (* {1 << self._low_bits} {high}))"

    def _bitwise(self, op: Op, a: str, b: str) -> str:
        (a_bits, x), (b_bits, y) = self._bits(a), self._bits(b)
        high = self._function(f"high_{_BIT[op]}", x, y)
        zero, ones, same = _HIGH_BITS[op]
        for this, other in ((x, y), (y, x)):
            self._state(
                f"(=> (= {this} 0) (= {high} {zero.format(other)}))",
                f"(=> (= {this} (- 1)) (= {high} {ones.format(other)}))",
            )
        both = self._function("high_and", x, y)
        self._state(
            f"(=> (= {x} {y}) (= {high} {same.format(x)}))",
            f"(= {high} {self._function(f'high_{_BIT[op]}', y, x)})",
            f"(= (< {high} 0) ({_BIT[op]} (< {x} 0) (< {y} 0)))",
            f"(=> (>= {x} 0) (and (<= 0 {both}) (<= {both} {x})))",
            f"(=> (>= {y} 0) (and (<= 0 {both}) (<= {both} {y})))",
            f"(= {self._function('high_or', x, y)} (- (+ {x} {y}) {both}))",
            f"(= {self._function('high_xor', x, y)} (- (+ {x} {y}) (* 2 {both})))",
        )
        bits = [f"({_BIT[op]} {p} {q})" for p, q in zip(a_bits, b_bits, strict=True)]
        result = self._name(self._from_bits(bits, high))
        own_bits, own_high = self._bits(result)
        same_bits = (f"(= {own} {bit})" for own, bit in zip(own_bits, bits, strict=True))
        self._state(f"(= {own_high} {high})", *same_bits)
        return result
