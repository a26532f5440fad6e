"""The cheapest form that we can find of an expression or a condition, within a scope."""

from collections.abc import Iterator

from idxverify.arith.deduce import follows
from idxverify.arith.division import floor_quotient
from idxverify.arith.polynomial import ONE_POLY, Poly
from idxverify.arith.scope import Scope
from idxverify.expr import (
    FALSE,
    TRUE,
    Expr,
    Op,
    apply,
    conjunction,
    const,
    defined,
    disjunction,
    fold_top,
    negate,
    operands,
    select,
    topological,
    with_args,
)
from idxverify.expr.walk import compares_integers
from idxverify.simplifier.cost import Costs
from idxverify.simplifier.rebuild import Rebuilder
from idxverify.simplifier.rules import rewrites

_CASES = 4
_DEEPEST_REWRITE = 3
_BRANCHING = (Op.AND, Op.OR, Op.SELECT)


class Simplifier:
    """The result equals the input wherever the scope's conditions hold and the input is defined."""

    def __init__(self, scope: Scope, cost: Costs | None = None, nesting: int = 0) -> None:
        self.scope, self._nesting = scope, nesting
        self._cost = cost or Costs()
        self._rebuilder = Rebuilder(scope.facts, self._cost)
        self._simplest: dict[Expr, Expr] = {}

    def __call__(self, expr: Expr) -> Expr:
        simplest = self._simplest
        for node in topological([expr], _strict_operands, simplest):
            forms = list(self._forms(node))
            simplest[node] = best = min(forms, key=self._cost)
            simplest[node] = min([best, *self._rewritten(node, forms[0], best)], key=self._cost)
            if not node.is_condition and self._always_defined(simplest[node]):
                self._rebuilder.offer(self.scope.normal(node), simplest[node])
        return simplest[expr]

    def _rewritten(self, node: Expr, *forms: Expr) -> Iterator[Expr]:
        """What the rules make of it, simplified in turn. Nesting is limited, so this ends."""
        if self._nesting >= _DEEPEST_REWRITE:
            return
        self._nesting += 1
        try:
            for form in dict.fromkeys([node, *forms]):
                yield from map(self, list(rewrites(form, self.scope)))
        finally:
            self._nesting -= 1

    def assuming(self, *conditions: Expr) -> "Simplifier":
        return Simplifier(self.scope.assuming(*conditions), self._cost, self._nesting)

    def _always_defined(self, expr: Expr) -> bool:
        return self.scope.holds(defined(expr))

    def _forms(self, node: Expr) -> Iterator[Expr]:
        """Ties go to the first, which is the nearest to what the author wrote."""
        if node.op in _BRANCHING:
            written = self._branches(node) if node.op is Op.SELECT else self._connective(node)
        else:
            written = fold_top(with_args(node, [self._simplest[arg] for arg in node.args]))
        yield written
        if not node.is_condition:
            forms = [self._rebuilder.expression(self.scope.normal(e)) for e in (node, written)]
        elif compares_integers(written):
            forms = list(self._comparisons(written))
        else:
            forms = [negate(written.args[0])] if written.op is Op.NOT else []
            forms += [
                const(t) for t in (True, False) if follows(self.scope, node if t else negate(node))
            ]
        # The normal form forgets which branch a division was in.
        yield from (form for form in forms if form is written or self._always_defined(form))

    def _branches(self, node: Expr) -> Expr:
        condition = self(node.args[0])
        if condition.op is Op.TRUTH:
            return self(node.args[1 if condition.value else 2])
        then = self._where(condition, node.args[1])
        otherwise = self._where(negate(condition), node.args[2])
        return then if then is otherwise else select(condition, then, otherwise)

    def _where(self, condition: Expr, expr: Expr) -> Expr:
        """Simplify what is evaluated only where the condition holds."""
        return self.assuming(condition, defined(expr))(expr) if expr.args else expr

    def _connective(self, node: Expr) -> Expr:
        both = node.op is Op.AND
        decisive = FALSE if both else TRUE
        kept: list[Expr] = []
        reached = self
        for operand in operands(node, node.op):
            simplest = reached(operand)
            if simplest is decisive:
                return decisive
            if simplest.op is not Op.TRUTH:
                kept += operands(simplest, node.op)
                reached = reached.assuming(simplest if both else negate(simplest))
        for operand in kept[-2::-1] if all(map(self._always_defined, kept)) else ():
            others = [other for other in kept if other is not operand]
            given = self.scope.assuming(*(others if both else map(negate, others)))
            if given.holds(operand if both else negate(operand)):
                kept = others
        return conjunction(kept) if both else disjunction(kept)

    def _comparisons(self, comparison: Expr) -> Iterator[Expr]:
        known = self.scope.decide(comparison)
        if known is None and self.scope.forks:
            proofs = (
                t
                for t in (True, False)
                if follows(self.scope, comparison if t else negate(comparison), _CASES)
            )
            known = next(proofs, None)
        if known is not None:
            yield const(known)
            return
        margin = self.scope.margin(comparison)
        if comparison.op in (Op.EQ, Op.NE):
            content = Poly.of(margin.content())
            yield from self._sides(comparison.op, margin.divide(content)[0])
            return
        for poly in self._same_sign(margin.tightened()):
            for same in dict.fromkeys([poly, self._rebuilder.cheapest(poly)]):
                yield from self._sides(Op.GE, same)
                yield from self._sides(Op.LT, -same - 1)
                yield from self._sides(Op.LE, -same)
                yield from self._sides(Op.GT, same + 1)

    def _same_sign(self, margin: Poly) -> Iterator[Poly]:
        """Polynomials that are >= 0 exactly where this one is: theorem quotient-sign."""
        facts = self.scope.facts
        yield margin
        for number in margin.atoms():
            coefficient, rest = margin.split(number)
            atom = facts.atoms[number]
            if coefficient in (ONE_POLY, -ONE_POLY):
                if atom.op is Op.DIV and facts.positive(d := atom.args[1]):
                    x = atom.args[0] if coefficient == ONE_POLY else d - 1 - atom.args[0]
                    yield from self._same_sign((x + d * rest).tightened())
                    return
                continue
            stride = coefficient if coefficient.leading[1] > 0 else -coefficient
            if facts.positive(stride):
                coarse = floor_quotient(facts, margin, stride)
                if set(coarse.atoms()) < set(margin.atoms()):
                    yield from self._same_sign(coarse.tightened())
                    return

    def _sides(self, op: Op, difference: Poly) -> Iterator[Expr]:
        """`difference op 0`, with its terms shared out between the sides in several ways."""
        if difference.is_constant:
            yield fold_top(apply(op, difference.constant, 0))
            return
        positive = Poly({m: c for m, c in difference.varying.terms.items() if c > 0})
        for left in dict.fromkeys([positive, positive + difference.constant, difference.varying]):
            if not left.is_constant:
                yield apply(op, *map(self._rebuilder.expression, (left, left - difference)))


def _strict_operands(node: Expr) -> tuple[Expr, ...]:
    return () if node.op in _BRANCHING else node.args
