"""Proving a condition from a scope: normal forms first, then case splits."""

from collections.abc import Sequence

from idxverify.arith.facts import THOROUGH
from idxverify.arith.scope import Scope, parts
from idxverify.expr import FALSE, Expr, Op, apply, negate, postorder
from idxverify.expr.walk import compares_integers


def follows(scope: Scope, goal: Expr, cases: int = 0) -> bool:
    """Whether the goal is shown to hold, in at most so many cases. Definedness is not asked."""
    try:
        return _Deduction(cases).proves(scope, goal)
    except RecursionError:
        return False


def concludes(scope: Scope, goal: Expr, cases: int = 0) -> bool:
    """`follows`, for a scope whose record is a case of a longer one."""
    shown = follows(scope, goal, cases)
    if shown and scope.facts.record:
        scope.facts.record.conclude(goal)
    return shown


def _spelled_out(condition: Expr) -> Expr:
    """==, != and if between conditions, in terms of and and or."""
    negated = condition.op is Op.NOT
    node = condition.args[0] if negated else condition
    if node.op is Op.SELECT:
        test, then, otherwise = node.args
    elif node.op in (Op.EQ, Op.NE) and not compares_integers(node):
        test, then, otherwise = node.args[0], node.args[1], negate(node.args[1])
        negated ^= node.op is Op.NE
    else:
        return condition
    if negated:
        then, otherwise = negate(then), negate(otherwise)
    return apply(Op.AND, apply(Op.OR, negate(test), then), apply(Op.OR, test, otherwise))


class _Deduction:
    def __init__(self, cases: int) -> None:
        self._cases = cases

    def proves(self, scope: Scope, goal: Expr) -> bool:
        return all(self._proves_part(scope, part) for part in parts(goal, Op.AND))

    def _proves_part(self, scope: Scope, goal: Expr) -> bool:
        if (spelled := _spelled_out(goal)) is not goal:
            return self.proves(scope, spelled)
        if scope.holds(goal, THOROUGH):
            return True
        *others, last = parts(goal, Op.OR)
        if others:
            return self._concludes(scope.supposing(*map(negate, others)), last)
        if goal.op in (Op.NE, Op.LT, Op.LE, Op.GT, Op.GE) and self._absurd(scope, negate(goal)):
            return True
        compound, cases = self._split(scope, goal)
        self._cases -= len(cases)
        if not cases or self._cases < 0:
            return False
        return all(
            scope.holds(negate(case)) or self._concludes(scope.in_case(case, compound), goal)
            for case in cases
        )

    def _concludes(self, case: Scope, goal: Expr) -> bool:
        shown = self.proves(case, goal)
        if shown and case.facts.record:
            case.facts.record.conclude(goal)
        return shown

    def _absurd(self, scope: Scope, condition: Expr) -> bool:
        case = scope.supposing(condition)
        return case.facts.impossible and self._concludes(case, FALSE)

    @staticmethod
    def _split(scope: Scope, goal: Expr) -> tuple[Expr | None, Sequence[Expr]]:
        """Cases of which one must hold, after the condition that they use up, if any."""
        assumed = set(scope.conditions)
        compound = next((c for c in scope.compound if c in assumed), None)
        if compound is not None:
            cases = list(parts(compound, Op.OR))
            return compound, cases if len(cases) > 1 else [_spelled_out(compound)]
        in_goal = set(postorder(goal))
        for fork in sorted(scope.forks, key=lambda fork: scope.forks[fork] not in in_goal):
            if fork not in assumed and negate(fork) not in assumed and scope.decide(fork) is None:
                return None, (fork, negate(fork))
        return None, ()
