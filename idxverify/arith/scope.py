"""Expressions in normal form, under a set of assumed conditions."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Sequence

from idxverify.arith.atoms import Atom
from idxverify.arith.bitwise import bitwise, power_of_two
from idxverify.arith.division import floor_quotient, truncated_quotient
from idxverify.arith.facts import QUICK, Facts
from idxverify.arith.interval import Interval
from idxverify.arith.polynomial import Poly
from idxverify.arith.record import Record, substitution
from idxverify.arith.samples import Samples
from idxverify.expr import Expr, Op, conjuncts, defined, negate, postorder, topological
from idxverify.expr.clamps import as_clamp
from idxverify.expr.ops import BITWISE, COMPARISONS, DIVISIONS
from idxverify.expr.walk import compares_integers

_RING = {Op.CONST, Op.NEG, Op.ADD, Op.SUB, Op.MUL}
_POLYNOMIAL = {Op.VAR, *_RING, *COMPARISONS}
_PLAIN = {Op.UDIV: Op.DIV, Op.UMOD: Op.MOD}
_KEEPS_SIGN = {Op.ADD, Op.MUL, Op.DIV, Op.UDIV, Op.MOD, Op.UMOD}
_LONGEST_PRODUCT = 600
_LONGEST_DIVISOR = 8
_HIGHEST_DEGREE = 64


def parts(condition: Expr, op: Op) -> Iterator[Expr]:
    """The conjuncts (AND) or the disjuncts (OR) of a condition, seen through `not`."""
    dual = Op.OR if op is Op.AND else Op.AND
    pending, seen = [condition], set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if node.op is op:
            pending += reversed(node.args)
        elif node.op is Op.NOT and node.args[0].op is dual:
            pending += map(negate, reversed(node.args[0].args))
        elif node.op is Op.NOT and (inner := negate(node.args[0])) is not node:
            pending.append(inner)
        else:
            yield node


class Scope:
    """Conditions that are taken to hold, and the polynomials that expressions equal there.

    An *assumed* condition was evaluated, so it is also defined: its divisors are not zero. A
    *supposed* one is a case of a proof. It speaks of total atoms, and tells nothing of the kind.
    """

    def __init__(
        self,
        conditions: Iterable[Expr] = (),
        *,
        facts: Facts | None = None,
        record: Record | None = None,
    ) -> None:
        """The scope's steps become a case of the record, if they come to a conclusion."""
        self.facts = facts or Facts()
        self.facts.record = record and record.case((), self.facts.atoms)
        self.conditions: tuple[Expr, ...] = ()
        self.lemmas: tuple[Expr, ...] = ()
        self.compound: tuple[Expr, ...] = ()  # conditions that only a case split can use
        self.forks: dict[Expr, Expr] = {}  # conditions that would remove an atom, and their nodes
        self._values: dict[int, Poly] = {}
        self._evaluated: frozenset[Expr] = frozenset()
        self._forget_normal_forms()
        self._assume(conditions)

    def copy(self) -> Scope:
        twin = copy.copy(self)
        twin.facts, twin._values = self.facts.copy(), self._values.copy()
        twin.forks, twin._normal = self.forks.copy(), self._normal.copy()
        twin._by_operands = self._by_operands.copy()
        return twin

    def isolated(self) -> Scope:
        """A copy that shares nothing which reasoning changes."""
        twin = self.copy()
        twin.facts.atoms = self.facts.atoms.copy()
        twin.facts.samples = self.facts.samples.over(twin.facts.atoms)
        return twin

    def use_disjunctions(self) -> None:
        """Of `in range or not mask`, under that mask, the first part holds."""
        for condition in self.compound:
            options = list(parts(condition, Op.OR))
            open_options = [option for option in options if not self.holds(negate(option))]
            if len(open_options) == 1 < len(options):
                self.note(*open_options)

    def assuming(self, *conditions: Expr) -> Scope:
        inner = self.copy()
        inner._assume(conditions)
        return inner._with_lemmas_of(self)

    def narrowed(self, *conditions: Expr) -> Scope:
        """Like `assuming`, but the normal forms found so far stay: cheaper, and no less true."""
        inner = self.copy()
        new = [part for c in conditions for part in parts(c, Op.AND)]
        inner.conditions += tuple(new)
        inner.facts.samples = inner._samples_meeting(new)
        for condition in new:
            inner._add(condition)
        inner.facts.settle()
        return inner

    def supposing(self, *conditions: Expr) -> Scope:
        inner = self.copy()
        inner._record_as_case(self, conditions)
        inner._suppose(conditions)
        return inner._with_lemmas_of(self)

    def in_case(self, case: Expr, instead_of: Expr | None) -> Scope:
        """Suppose one case of a split, and work every normal form out again."""
        inner = Scope()
        inner._record_as_case(self, [case])
        inner._evaluated = self._evaluated
        inner._suppose([*(c for c in self.conditions if c is not instead_of), case])
        return inner._with_lemmas_of(self)

    def _record_as_case(self, outer: Scope, conditions: Iterable[Expr]) -> None:
        if outer.facts.record:
            self.facts.record = outer.facts.record.case(conditions, self.facts.atoms)

    def _with_lemmas_of(self, outer: Scope) -> Scope:
        self.lemmas = ()
        self.note(*outer.lemmas)
        return self

    def _assume(self, conditions: Iterable[Expr]) -> None:
        if evaluated := [part for c in conditions for part in parts(c, Op.AND)]:
            self._evaluated = self._evaluated.union(evaluated)
            self._suppose(evaluated)

    def _suppose(self, conditions: Iterable[Expr]) -> None:
        known = set(self.conditions)
        new = [part for c in conditions for part in parts(c, Op.AND) if part not in known]
        self.conditions += tuple(new)
        self.facts.samples = self._samples_meeting(new)
        plain = {c: None for c in new if all(node.op in _POLYNOMIAL for node in postorder(c))}
        rest = [part for c in new if c not in plain for part in (*self._guards(c), c)]
        # Plain conditions go first, since they decide the normal forms in the others.
        for group in (plain, dict.fromkeys(rest)):
            for condition in group:
                self._add(condition)
            if group:
                self.facts.settle()
                self._forget_normal_forms()

    def _samples_meeting(self, new: Sequence[Expr]) -> Samples:
        return self.facts.samples.meeting(new)

    def _guards(self, condition: Expr) -> list[Expr]:
        return conjuncts(defined(condition)) if condition in self._evaluated else []

    def note(self, *lemmas: Expr) -> None:
        """Add comparisons that follow from the conditions, and keep the normal forms found."""
        self.lemmas += lemmas
        for lemma in lemmas:
            for part in parts(lemma, Op.AND):
                self._add(part)

    def _add(self, condition: Expr) -> None:
        if condition.op is Op.TRUTH:
            if not condition.value:
                self.facts.contradict()
        elif not compares_integers(condition):
            self.compound += (condition,)
        elif condition.op is Op.NE:
            self.facts.add_nonzero(self.margin(condition))
        elif condition.op is Op.EQ:
            self._add_zero(self.margin(condition))
        else:
            self.facts.add(self.margin(condition))

    def _add_zero(self, zero: Poly) -> None:
        self.facts.add(zero)
        self.facts.add(-zero)
        for atom in zero.atoms():
            coefficient, rest = zero.split(atom)
            solvable = coefficient.is_constant and abs(coefficient.constant) == 1
            if solvable and self.facts.atoms[atom].op in (Op.VAR, Op.LOAD):
                value = rest * -coefficient.constant
                if not self._may_stand_for_a_variable(value):
                    continue
                self._values = {a: v.substitute(atom, value) for a, v in self._values.items()}
                self._values[atom] = value
                self._forget_normal_forms()
                for varying, least in list(self.facts.least.items()):
                    gap = Poly.atom(atom) - value
                    products = [substitution(varying, atom, gap)] if self.facts.record else []
                    self.facts.add(varying.substitute(atom, value) - least, *products)
                return

    def _may_stand_for_a_variable(self, value: Poly) -> bool:
        return True

    def margin(self, comparison: Expr) -> Poly:
        """For an inequality, what is >= 0 where it holds. For == and !=, the difference."""
        difference = self.normal(comparison.args[0]) - self.normal(comparison.args[1])
        if self.facts.record:
            self.facts.record.reading(comparison)
        if comparison.op in (Op.LT, Op.LE):
            difference = -difference
        return difference - 1 if comparison.op in (Op.LT, Op.GT) else difference

    def holds(self, condition: Expr, effort: int = QUICK) -> bool:
        """Whether the condition follows without a case split. Definedness is not asked."""
        if self.facts.impossible:
            return True
        if condition.op is Op.TRUTH:
            return bool(condition.value)
        if compares_integers(condition):
            margin, facts = self.margin(condition), self.facts
            if condition.op is Op.NE:
                return facts.nonzero(margin, effort)
            sides = (margin, -margin) if condition.op is Op.EQ else (margin,)
            return all(facts.nonnegative(side, effort) for side in sides)
        if any(condition is known for known in self.compound):
            return True
        for op, combine in ((Op.AND, all), (Op.OR, any)):
            pieces = list(parts(condition, op))
            if pieces[0] is not condition:
                # The last disjunct is what the others only guard, and most often holds outright.
                ordered = pieces if op is Op.AND else reversed(pieces)
                return combine(self.holds(piece, effort) for piece in ordered)
        return False

    def decide(self, condition: Expr) -> bool | None:
        return True if self.holds(condition) else False if self.holds(negate(condition)) else None

    def range(self, expr: Expr) -> Interval:
        return self.facts.tight_range(self.normal(expr))

    def normal(self, expr: Expr) -> Poly:
        normal = self._normal
        if expr not in normal:
            for node in topological([expr], _integer_operands, normal):
                args = [normal[arg] for arg in _integer_operands(node)]
                if node.op is Op.ADD and len(args) == 1:  # a clamp, spelled out
                    normal[node] = args[0]
                    if self.facts.record:
                        self.facts.record.rewrite(node, args[0])
                    continue
                key = self._key(node, args)
                if key not in self._by_operands:
                    self._by_operands[key] = self._combine(node, args)
                normal[node] = self._by_operands[key]
                if self.facts.record and node.op not in _RING:
                    self.facts.record.rewrite(node, normal[node])
                self._remark_sign(node.op, args, normal[node])
        return normal[expr]

    def _key(self, node: Expr, args: list[Poly]) -> tuple[object, ...]:
        """Equal operands get one normal form, though more may be known by the second time."""
        if node.op is Op.SELECT:
            test = node.args[0]
            same_test = self.margin(test) if compares_integers(test) else id(test)
            return node.op, test.op if test.op in (Op.EQ, Op.NE) else None, same_test, *args
        return _PLAIN.get(node.op, node.op), node.name, node.value, *args

    def _forget_normal_forms(self) -> None:
        self._normal: dict[Expr, Poly] = {}
        self._by_operands: dict[tuple[object, ...], Poly] = {}

    def _remark_sign(self, op: Op, args: list[Poly], result: Poly) -> None:
        """Keep what is plain from the written form, and hard to see once terms have cancelled."""
        facts = self.facts
        if len(result.terms) < 2 or op not in _KEEPS_SIGN:
            return
        if op in (Op.MOD, Op.UMOD):
            if facts.positive(args[1]):
                facts.remark(result)
                facts.remark(args[1] - 1 - result)
        elif all(map(facts.plainly_nonnegative, args)):
            facts.remark(result, (args[1], args[0] if op is Op.MUL else result))

    def _combine(self, node: Expr, args: list[Poly]) -> Poly:
        facts, op = self.facts, node.op
        match op:
            case Op.CONST:
                return Poly.of(node.value)
            case Op.VAR | Op.LOAD:
                atom = Atom(op, tuple(args), node.name)
                value = self._values.get(facts.atoms.number(atom))
                return facts.value_of(atom) if value is None else value
            case Op.ADD:
                return args[0] + args[1]
            case Op.SUB:
                return args[0] - args[1]
            case Op.NEG:
                return -args[0]
            case Op.MUL:
                return self._multiply(*args)
            case Op.SHL:
                return args[0] * power_of_two(facts, args[1])
            case Op.SHR:
                return floor_quotient(facts, args[0], power_of_two(facts, args[1]))
            case Op.GCD:
                return self._gcd(*args)
        if op in DIVISIONS:
            return self._divide(node, *args)
        return bitwise(facts, op, *args) if op in BITWISE else self._choose(node, args)

    def _multiply(self, a: Poly, b: Poly) -> Poly:
        if a.is_constant or b.is_constant:
            product = a * b
        elif len(a.terms) * len(b.terms) > _LONGEST_PRODUCT:
            return self.facts.atom(Op.MUL, a, b)
        else:
            product = a * b
        if product and len(product.leading[0]) > _HIGHEST_DEGREE:
            return self.facts.atom(Op.MUL, a, b)
        return product

    def _divide(self, node: Expr, x: Poly, d: Poly) -> Poly:
        facts, (dividend, divisor) = self.facts, node.args
        if node.op in (Op.TRUNCDIV, Op.TRUNCMOD):
            quotient = truncated_quotient(facts, x, d)
            if not (facts.nonnegative(x) or facts.nonnegative(-x)):
                self.forks[dividend >= 0] = node
        elif node.op is not Op.CEILDIV:
            nested = self._stays_nested(x, d)
            quotient = facts.atom(Op.DIV, x, d) if nested else floor_quotient(facts, x, d)
        elif facts.positive(d):
            quotient = floor_quotient(facts, x + d - 1, d)  # theorem ceiling-by-adding
        else:
            quotient = -floor_quotient(facts, -x, d)  # theorem ceiling-by-negating
        if not (facts.positive(d) or facts.positive(-d)):
            self.forks[divisor > 0] = node
        return x - d * quotient if node.op in (Op.MOD, Op.TRUNCMOD, Op.UMOD) else quotient

    def _stays_nested(self, x: Poly, d: Poly) -> bool:
        """Unnesting `y // (a + 2) // (b + 2) // ...` doubles the divisor's terms at each step."""
        if len(d.terms) < 2 or len(atoms := x.atoms()) != 1 or x != Poly.atom(atoms[0]):
            return False
        inner = self.facts.atoms[atoms[0]]
        return inner.op is Op.DIV and len(inner.args[1].terms) * len(d.terms) > _LONGEST_DIVISOR

    def _gcd(self, a: Poly, b: Poly) -> Poly:
        if a.is_constant and b.is_constant:
            return Poly.of(math.gcd(a.constant, b.constant))
        facts, common = self.facts, a.common_term(b)
        a, b = a.divide(common)[0], b.divide(common)[0]
        for small, large in ((a, b), (b, a)):  # theorem gcd-is-unique, theorem gcd-scales
            if large.exact_quotient(small) is not None:
                return self._magnitude(common * small)
        return self._magnitude(common) * facts.atom(Op.GCD, *sorted((a, b), key=Poly.sort_key))

    def _magnitude(self, poly: Poly) -> Poly:
        if self.facts.nonnegative(poly):
            return poly
        poly = -poly if poly.leading[1] < 0 else poly
        return -poly if self.facts.nonnegative(-poly) else self.facts.atom(Op.ABS, poly)

    def _choose(self, node: Expr, args: list[Poly]) -> Poly:
        """min, max, abs and select: each is one of two values, according to a condition."""
        if node.op is Op.SELECT:
            fork, (then, otherwise) = node.args[0], args
            known = self.decide(fork)
            if compares_integers(fork) and fork.op not in (Op.EQ, Op.NE):
                atom = Atom(Op.SELECT, (then, otherwise, self.margin(fork).tightened()))
            else:
                atom = Atom(Op.SELECT, (then, otherwise), condition=fork)
        else:
            then, otherwise = (args[0], -args[0]) if node.op is Op.ABS else args
            other = node.args[1] if len(args) == 2 else 0
            fork = node.args[0] <= other if node.op is Op.MIN else node.args[0] >= other
            lead = otherwise - then if node.op is Op.MIN else then - otherwise
            nonnegative = self.facts.nonnegative
            known = True if nonnegative(lead) else False if nonnegative(-lead) else None
            atom = Atom(node.op, tuple(sorted(args, key=Poly.sort_key)))
        if known is not None or then == otherwise:
            return then if known else otherwise
        self.forks[fork] = node
        return self.facts.value_of(atom)


def _integer_operands(node: Expr) -> tuple[Expr, ...]:
    if node.op is Op.ADD and (clamp := as_clamp(node)) is not None:
        return (clamp,)
    return node.args[1:] if node.op is Op.SELECT else node.args
