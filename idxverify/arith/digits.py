"""A second normal form, for the accesses of kernels: an index's digits stay as they were written.

A kernel takes a flat index apart with // and %, and puts the digits together with other strides.
The first normal form expands each remainder, which proves equalities but hides that a digit is
below its radix. Here each digit is an atom, and `bounding.py` replaces one at a time by a bound.
"""

from __future__ import annotations

from collections.abc import Sequence

from idxverify.arith.bounding import DigitFacts
from idxverify.arith.deduce import concludes
from idxverify.arith.polynomial import Poly
from idxverify.arith.record import Record
from idxverify.arith.samples import Samples
from idxverify.arith.scope import Scope
from idxverify.arith.sizes import SortedFacts, sort_facts
from idxverify.evidence.query import Query
from idxverify.expr import Expr, Op
from idxverify.expr.ops import REMAINDERS


def follows_by_digits(query: Query, record: Record | None = None) -> bool:
    facts = sort_facts(query.goal, query.assumptions)
    if not facts.on_indices:
        return False
    try:
        return concludes(DigitScope(facts, record), query.goal)
    except RecursionError:
        return False


class DigitScope(Scope):
    """It leaves out the guards that are unlikely to bear on a bound."""

    facts: DigitFacts

    def __init__(self, facts: SortedFacts, record: Record | None = None) -> None:
        known = DigitFacts(facts.indices)
        self._samples = known.samples.meeting([*facts.on_one_size, *facts.on_sizes])
        super().__init__(facts=known, record=record)
        self._assume(facts.on_one_size)
        self._solve_for_sizes(facts.on_one_size)
        self._assume(facts.on_sizes)
        self._assume(facts.on_indices)
        self.use_disjunctions()

    def _samples_meeting(self, new: Sequence[Expr]) -> Samples:
        return self._samples

    def _may_stand_for_a_variable(self, value: Poly) -> bool:
        """Not n // 2 * (n // (n // 2)): a later guard may tell that the second factor is 2."""
        products = (monomial for monomial in value.terms if len(monomial) > 1)
        return not any(self.facts.atoms[atom].args for monomial in products for atom in monomial)

    def _solve_for_sizes(self, conditions: Sequence[Expr]) -> None:
        """Where a size's remainder is known, write the size by its quotient: n as 2 * (n // 2)."""
        for equality in (c for c in conditions if c.op is Op.EQ):
            self._add(equality)  # again, now that more of its parts are known to be constants
        facts = self.facts
        for number in range(len(facts.atoms)):
            op, args, *_ = facts.atoms[number]
            if op is Op.DIV and args[1].is_constant and self._is_unsolved_size(args[0].varying):
                remainder = args[0] - args[1] * Poly.atom(number)
                for zero in (remainder, args[1] - 1 - remainder):
                    if facts.nonnegative(-zero):
                        self._add_zero(zero)
                        break

    def _is_unsolved_size(self, poly: Poly) -> bool:
        atom, *others = poly.atoms()
        return not others and self.facts.atoms[atom].op is Op.VAR and atom not in self._values

    def _divide(self, node: Expr, x: Poly, d: Poly) -> Poly:
        facts = self.facts
        is_digit = facts.has_index(x) and not facts.has_index(d) and facts.positive(d)
        truncates = node.op in (Op.TRUNCDIV, Op.TRUNCMOD)
        if not is_digit or (truncates and not facts.nonnegative(x)):
            return super()._divide(node, x, d)
        if node.op is Op.CEILDIV:
            x += d - 1  # theorem ceiling-by-adding
        quotient, remainder = facts.digits(x, d)
        if facts.record and node.op is Op.CEILDIV:
            facts.record.quotient(Op.CEILDIV, x - d + 1, d, quotient)
        elif facts.record and truncates:
            facts.record.quotient(Op.TRUNCDIV, x, d, quotient)
        return remainder if node.op in REMAINDERS else quotient
