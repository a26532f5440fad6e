"""Many questions under one set of facts."""

from __future__ import annotations

from idxverify.evidence.solver import DEFAULT_BUDGET
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Conditions, Expr, ExprLike
from idxverify.expr.every import Fact, as_facts
from idxverify.prover.questions import Questions


class Context:
    """Facts to ask many questions under. A context never changes.

    Each fact is digested once, and a claim pays only for those that bear on it. Facts that nothing
    meets are an error.
    """

    def __init__(self, facts: Conditions = (), *, budget: int = DEFAULT_BUDGET) -> None:
        self._questions = Questions(facts, budget)
        self._questions.doubt()

    def __repr__(self) -> str:
        return f"iv.Context({list(map(str, self.facts))})"

    def __reduce__(self) -> tuple[object, ...]:
        return _rebuilt, (self.facts, self._questions.budget)

    @property
    def facts(self) -> tuple[Fact, ...]:
        """The facts that it holds, with those on arrays last."""
        return (*self._questions.plain, *self._questions.on_arrays)

    def prove(self, claim: ExprLike, *, budget: int | None = None) -> Verdict:
        """Decide a claim under the facts. The budget is the context's, unless one is given."""
        return self._questions.prove(claim, self._questions.budget if budget is None else budget)

    def simplify(self, expr: ExprLike) -> Expr:
        """Simplify an expression under the facts, as `simplify(expr, facts)` does."""
        return self._questions.simplify(expr)

    def assuming(self, *more: Conditions) -> Context:
        """A context with these facts too. It shares the digest of those that they leave alone."""
        context = Context.__new__(Context)
        context._questions = self._questions.with_more([f for each in more for f in as_facts(each)])
        context._questions.doubt()
        return context


def _rebuilt(facts: Conditions, budget: int) -> Context:
    return Context(facts, budget=budget)
