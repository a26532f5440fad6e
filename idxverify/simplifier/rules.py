"""Rewrite rules. The simplifier fires these objects, and proofs/ proves the same ones.

They cover what the polynomial normal form cannot see: comparisons, minima and bit operations.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from idxverify.arith.scope import Scope
from idxverify.expr import Expr, Op, fold, parse, substitute, variables

_COMMUTATIVE = {Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.EQ, Op.NE, Op.BITAND, Op.BITOR, Op.XOR}


@dataclass(frozen=True, eq=False)
class Rule:
    """Where `when` holds and `lhs` is defined, `rhs` is defined and equal to it."""

    name: str
    lhs: Expr
    rhs: Expr
    when: Expr

    def results(self, node: Expr, scope: Scope) -> Iterator[Expr]:
        for binding in _matches(self.lhs, node, {}):
            if scope.holds(substitute(self.when, binding)):
                yield fold(substitute(self.rhs, binding))


def rule(name: str, lhs: str, rhs: str, when: str = "True") -> Rule:
    made = Rule(name, parse(lhs), parse(rhs), parse(when))
    if unbound := set(variables(made.rhs, made.when)) - set(variables(made.lhs)):
        raise ValueError(f"The left side of {name} does not bind {sorted(unbound)}.")
    return made


def _matches(pattern: Expr, node: Expr, bound: dict[str, Expr]) -> Iterator[dict[str, Expr]]:
    if pattern.op is Op.VAR:
        if not node.is_condition and bound.get(pattern.name, node) is node:
            yield bound | {pattern.name: node}
    elif not pattern.args:
        yield from [bound] if pattern is node else []
    elif pattern.op is node.op:
        for args in (node.args, node.args[::-1])[: 1 + (node.op in _COMMUTATIVE)]:
            bindings = [bound]
            for part, arg in zip(pattern.args, args, strict=True):
                bindings = [found for so_far in bindings for found in _matches(part, arg, so_far)]
            yield from bindings


def _both_extremes() -> Iterator[Rule]:
    for this, other in (("min", "max"), ("max", "min")):
        for kind, of in (("floor", "{} // d"), ("truncated", "truncdiv({}, d)")):
            lhs = f"{this}({of.format('x')}, {of.format('y')})"
            yield rule(f"{this}-of-{kind}-quotients", lhs, of.format(f"{this}(x, y)"), "d > 0")
            name = f"{this}-of-{kind}-quotients-by-a-negative"
            yield rule(name, lhs, of.format(f"{other}(x, y)"), "d < 0")
        lhs = f"{this}(x // d + z, y // d)"
        yield rule(f"{this}-of-offset-quotients", lhs, f"{this}(x + z*d, y) // d", "d > 0")
        lhs = f"{this}(x // d - z, y // d)"
        yield rule(f"{this}-of-lowered-quotients", lhs, f"{this}(x - z*d, y) // d", "d > 0")
        yield rule(f"{this}-of-negations", f"{this}(-x, -y)", f"-{other}(x, y)")
        yield rule(f"{this}-of-a-difference", f"{this}(z - x, -y)", f"-{other}(x - z, y)")
        lhs = f"{this}({this}(x, y) * d, z)"
        yield rule(f"{this}-of-a-scaled-{this}", lhs, f"{this}(y*d, {this}(x*d, z))", "d >= 0")
        yield rule(f"{this}-of-products", f"{this}(x*d, y*d)", f"{this}(x, y) * d", "d >= 0")
        lhs = f"{this}({other}(x, y), {other}(x, z))"
        yield rule(f"{this}-distributes", lhs, f"{other}(x, {this}(y, z))")


def _truncated_comparisons() -> Iterator[Rule]:
    for name, lhs, if_positive, if_negative, edge in (
        ("below", "<", "x < c*d", "x <= c*d - d", "c > 0"),
        ("at-least", ">=", "x >= c*d", "x > c*d - d", "c > 0"),
        ("at-most", "<=", "x < c*d + d", "x <= c*d", "c >= 0"),
        ("above", ">", "x >= c*d + d", "x > c*d", "c >= 0"),
    ):
        lhs = f"truncdiv(x, d) {lhs} c"
        yield rule(f"truncated-quotient-{name}", lhs, if_positive, f"d > 0 and {edge}")
        yield rule(f"truncated-quotient-{name}-negative", lhs, if_negative, f"d > 0 and not {edge}")


# These hold for all integers, but Z3 can show that only up to a width.
_WORDS = "0 <= x < 1024 and 0 <= y < 1024"

RULES = (
    *_both_extremes(),
    *_truncated_comparisons(),
    rule("quotient-and-remainder", "x // d == q and x % d == r", "x == q*d + r", "0 <= r < d"),
    rule("remainder-and-quotient", "x % d == r and x // d == q", "x == q*d + r", "0 <= r < d"),
    rule("quotient-equals", "x // d == q", "x >= q*d and x < q*d + d", "d > 0"),
    rule("residue-of-a-sum", "(x + c) % d == r", "x % d == (r - c) % d", "0 <= r < d"),
    rule("residue-of-a-difference", "(x - c) % d == r", "x % d == (r + c) % d", "0 <= r < d"),
    rule("xor-undoes-itself", "x ^ y ^ y", "x", _WORDS),
    rule("and-absorbs-or", "x & (x | y)", "x", _WORDS),
    rule("or-absorbs-and", "x | (x & y)", "x", _WORDS),
)

_BY_OPERATOR = {op: [rule for rule in RULES if rule.lhs.op is op] for op in Op}


def rewrites(node: Expr, scope: Scope) -> Iterator[Expr]:
    for candidate in _BY_OPERATOR[node.op]:
        yield from candidate.results(node, scope)
