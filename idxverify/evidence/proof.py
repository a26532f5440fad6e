"""The steps of a proof, as the prover records them and the auditor reads them.

Within a proof every operation is total: a quotient by zero is 0, so the remainder is the dividend,
and a negative shift count is 0. That a claim is defined is part of what gets proved.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from idxverify.expr import Expr, Op, apply, defined, disjunction, negate, rewrite, select
from idxverify.expr.ops import DIVISIONS, REMAINDERS, SHIFTS
from idxverify.expr.walk import own_precondition, substitute

# Two factors whose signs bear on a step. It is a hint: the solver finds products hard to guess.
Product: TypeAlias = tuple[Expr, Expr]


@dataclass(frozen=True, eq=False)
class Lemma:
    """The claim follows from the steps before it."""

    claim: Expr
    products: tuple[Product, ...] = ()

    def at(self, values: Mapping[str, Expr]) -> Lemma:
        products = tuple((substitute(a, values), substitute(b, values)) for a, b in self.products)
        return Lemma(substitute(self.claim, values), products)


@dataclass(frozen=True, eq=False)
class Rewrite:
    """A part of the query equals `value`, which stands for it in the steps that follow."""

    source: Expr
    value: Expr


@dataclass(frozen=True, eq=False)
class Reading:
    """A comparison of the query is read anew, with its parts as they have been rewritten."""

    comparison: Expr


@dataclass(frozen=True, eq=False)
class Case:
    """Where the conditions hold, the steps lead to the conclusion."""

    conditions: tuple[Expr, ...]
    steps: tuple[Step, ...]
    conclusion: Expr


Step: TypeAlias = Lemma | Rewrite | Reading | Case


@dataclass(frozen=True, eq=False)
class Proof:
    """Steps that end in a query's goal or, with the solver's lemmas, leave the goal to Z3."""

    steps: tuple[Step, ...] = ()
    solver_lemmas: tuple[Lemma, ...] = ()


def where_defined(condition: Expr) -> Expr:
    """What a step's truth says of the condition as a claim evaluates it."""
    return disjunction([negate(defined(condition)), condition])


def made_total(root: Expr) -> Expr:
    """An expression that is always defined, with the value that `root` has within a proof."""

    def step(node: Expr) -> Expr:
        if own_precondition(node).op is Op.TRUTH:
            return node
        a, b = node.args
        if node.op in SHIFTS:
            return apply(node.op, a, apply(Op.MAX, b, 0))
        assert node.op in DIVISIONS
        return select(b == 0, a if node.op in REMAINDERS else 0, node)

    return rewrite(root, step)
