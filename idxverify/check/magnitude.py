"""One polynomial in the sizes that bounds every value computed on the way to some expressions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, or_

from idxverify.arith.atoms import Atom
from idxverify.arith.interval import INF
from idxverify.arith.polynomial import Poly
from idxverify.arith.scope import Scope
from idxverify.errors import InputError
from idxverify.expr import ZERO, Expr, Op, const, mentions, postorder, product
from idxverify.expr.ops import BITWISE


@dataclass(frozen=True)
class Ceiling:
    """poly / scale, where no coefficient and no atom is negative."""

    poly: Poly
    scale: int = 1

    @staticmethod
    def above(poly: Poly, scale: int = 1) -> Ceiling:
        kept = {monomial: c for monomial, c in poly.terms.items() if c > 0}
        common = math.gcd(scale, *kept.values())
        return Ceiling(Poly({m: c // common for m, c in kept.items()}), scale // common)

    def __add__(self, other: Ceiling) -> Ceiling:
        total = self.poly * other.scale + other.poly * self.scale
        return Ceiling.above(total, self.scale * other.scale)

    def __mul__(self, other: Ceiling) -> Ceiling:
        return Ceiling.above(self.poly * other.poly, self.scale * other.scale)

    def __or__(self, other: Ceiling) -> Ceiling:
        """At least as high as both."""
        if not other.poly:
            return self
        excess = other.poly * self.scale - self.poly * other.scale
        return self + Ceiling.above(excess, self.scale * other.scale)


_NONE, _ONE = Ceiling(Poly.of(0)), Ceiling(Poly.of(1))
# How far below zero and how far above it a value can be.
Reach = tuple[Ceiling, Ceiling]


class Magnitudes:
    def __init__(self, root: Scope) -> None:
        """Every scope given later must descend from this one, which knows the sizes alone."""
        self._root = root
        self._ceilings: dict[Ceiling, None] = {}  # most recur, from site to site
        self._sizes: dict[int, Expr] = {}  # by the numbers of their atoms

    def largest(self) -> Expr:
        highest = reduce(or_, self._ceilings, _NONE)
        poly, scale = highest.poly, highest.scale
        terms = []
        for monomial in sorted(poly.terms, key=lambda monomial: (-len(monomial), monomial)):
            coefficient = const(-(-poly.terms[monomial] // scale))
            terms.append(product([coefficient, *map(self._sizes.__getitem__, monomial)]))
        return reduce(add, terms) if terms else ZERO

    def include(
        self, roots: Sequence[Expr], scope: Scope, loops: Mapping[str, Expr], facts: Sequence[Expr]
    ) -> None:
        """`loops` gives each loop variable's extent. Facts of the form `index < size` tighten."""
        limits = {
            scope.normal(fact.args[0]).varying: fact
            for fact in facts
            if fact.op is Op.LT
            and mentions(fact.args[0], loops)
            and not mentions(fact.args[1], loops)
            and not scope.normal(fact.args[0]).is_constant  # or it would stand for every constant
        }
        sizes = (*loops.values(), *(fact.args[1] for fact in limits.values()))
        reach: dict[Expr, Reach] = {}
        for node in postorder(*sizes, *roots):
            if node.is_condition:
                continue
            below, above = self._reach(node, reach, scope, loops)
            fact = limits.get(scope.normal(node).varying)
            if fact is not None and fact.args[1] in reach:
                offset = (scope.normal(node) - scope.normal(fact.args[0])).constant
                above = reach[fact.args[1]][1] + Ceiling.above(Poly.of(offset))
            nonnegative = not below.poly or scope.range(node).low >= 0
            reach[node] = (_NONE if nonnegative else below), above
        for node in postorder(*roots):
            if not node.is_condition:
                self._ceilings.update(dict.fromkeys(reach[node]))

    def _reach(
        self, node: Expr, reach: dict[Expr, Reach], scope: Scope, loops: Mapping[str, Expr]
    ) -> Reach:
        args = [reach[arg] for arg in node.args if not arg.is_condition]
        match node.op, args:
            case Op.CONST, _:
                return Ceiling.above(Poly.of(-node.value)), Ceiling.above(Poly.of(node.value))
            case Op.VAR, _:
                return (
                    (_NONE, reach[loops[node.name]][1]) if node.name in loops else self._size(node)
                )
            case Op.NEG, [(below, above)]:
                return above, below
            case Op.ADD, [a, b]:
                return a[0] + b[0], a[1] + b[1]
            case Op.SUB, [a, b]:
                return a[0] + b[1], a[1] + b[0]
            case Op.MUL, [a, b]:
                return a[0] * b[1] | a[1] * b[0], a[0] * b[0] | a[1] * b[1]
            case Op.MIN | Op.MAX | Op.SELECT, [a, b]:
                return a[0] | b[0], a[1] | b[1]
            case Op.UMOD, [_, d]:
                return _NONE, d[1]
            case Op.MOD | Op.TRUNCMOD, [_, d]:
                return d[0] | d[1], d[0] | d[1]
            case Op.DIV | Op.UDIV | Op.CEILDIV | Op.TRUNCDIV, [x, _]:
                return self._quotient(node, x, scope)
            case Op.SHL, [x, _] if (count := scope.range(node.args[1]).high) < 64:
                power = Ceiling(Poly.of(1 << max(count, 0)))
                return x[0] * power, x[1] * power
            case Op.ABS | Op.GCD | Op.SHR, _:
                size = args[0][0] | args[0][1] | args[-1][0] | args[-1][1]
                return size, size
            case op, [a, b] if op in BITWISE:
                size = (a[0] | a[1]) + (b[0] | b[1])
                return size, size
        raise InputError(f"Cannot bound {node} by the sizes, so no kernel may compute it.")

    def _size(self, node: Expr) -> Reach:
        facts = self._root.facts
        number = facts.atoms.number(Atom(Op.VAR, name=node.name))
        if facts.nonnegative(itself := Poly.atom(number)):
            self._sizes[number] = node
            return _NONE, Ceiling(itself)
        number = facts.atoms.number(Atom(Op.ABS, (itself,)))
        self._sizes[number] = abs(node)
        return Ceiling(Poly.atom(number)), Ceiling(Poly.atom(number))

    def _quotient(self, node: Expr, dividend: Reach, scope: Scope) -> Reach:
        least = scope.range(node.args[1]).low
        if least == -INF or least < 1:
            return dividend[0] | dividend[1], dividend[0] | dividend[1]
        divisor = scope.normal(node.args[1])

        def divided(ceiling: Ceiling, rounds_away: bool) -> Ceiling:
            whole, rest = Poly.of(0), ceiling.poly
            if set(divisor.atoms()) <= set(rest.atoms()):
                whole, rest = rest.divide(divisor)
            bound = Ceiling.above(whole, ceiling.scale) + Ceiling.above(rest, ceiling.scale * least)
            return bound + _ONE if rounds_away and ceiling.poly else bound

        return divided(dividend[0], True), divided(dividend[1], node.op is Op.CEILDIV)
