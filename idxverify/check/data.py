"""What is known of the integers in a program's buffers: their types, and facts on whole arrays."""

from collections.abc import Mapping
from dataclasses import dataclass

from idxverify.evidence.proof import where_defined
from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr, Op, postorder
from idxverify.expr.every import Every
from idxverify.expr.machine import IntType
from idxverify.ir import Program
from idxverify.prover import decide
from idxverify.prover.arrays import judge_with_arrays


@dataclass(frozen=True, eq=False)
class Data:
    types: Mapping[str, IntType]
    facts: tuple[Every, ...]

    @staticmethod
    def of(program: Program) -> "Data | None":
        if program.is_lowered:  # its expressions read nothing
            return None
        types = {
            name: IntType(8 * buffer.dtype.itemsize, signed=buffer.dtype.kind == "i")
            for name, buffer in program.buffers.items()
            if buffer.dtype.kind in "iu"
        }
        return Data(types, program.array_facts)

    def bears_on(self, query: Query) -> bool:
        return bool(self.facts or self._elements(query))

    def decide(self, query: Query, budget: int) -> Verdict:
        ranges = (where_defined(self.types[x.name].fits(x)) for x in self._elements(query))
        known = (*query.assumptions, *ranges)

        def judge(facts: tuple[Expr, ...]) -> Verdict:
            return decide(Query(query.claim, facts), budget=budget)

        if not self.facts:
            return judge(known)
        return judge_with_arrays(judge, query.claim, known, self.facts, budget)

    def _elements(self, query: Query) -> list[Expr]:
        nodes = postorder(query.claim, *query.assumptions)
        return [node for node in nodes if node.op is Op.LOAD and node.name in self.types]
