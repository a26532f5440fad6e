"""Checking one launch, in each way in which Triton compiles it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from idxverify import limits
from idxverify.errors import InputError
from idxverify.expr import FALSE, ONE, Expr, Point
from idxverify.expr.every import Every
from idxverify.formats.triton.builder import Notes
from idxverify.formats.triton.kernels import KernelLaunch, grid_loops, read_kernel
from idxverify.formats.triton.library import DoesNotCompileError
from idxverify.formats.triton.values import NotModelledError
from idxverify.infer.programs import names_in
from idxverify.ir import BLOCK_AXES, Buffer, If, stores_in
from idxverify.ir.rewriting import nested
from idxverify.launches.cases import Case, UncoveredError, each_case
from idxverify.launches.findings import Finding, Question

NO_ANSWER = (NotModelledError, UncoveredError, InputError)


@dataclass(eq=False)
class Launched:
    """One launch, as each of several cases of the launcher makes it."""

    launch: KernelLaunch
    outputs: tuple[Buffer, ...]
    array_facts: tuple[Every, ...]
    budget: int
    configuration: Point  # what the autotuner has chosen
    cases: dict[frozenset[Expr], tuple[Expr, ...]] = field(default_factory=dict)

    def findings(self) -> Iterator[Finding]:
        """What the cases have in common is often enough for a proof."""
        first, *others = self.cases.values()
        common = [fact for fact in first if all(fact in each for each in self.cases)]
        if others and (proved := self.proof(common)) is not None:
            yield from proved
            return
        for facts in (first, *others):
            try:
                for question in self.questions(facts):
                    yield question.answer(self.budget).at(self.configuration)
            except NO_ANSWER as error:
                yield Finding(doubts=(str(error),))

    def proof(self, facts: Sequence[Expr]) -> list[Finding] | None:
        """A finding for each question, if all are proved. It is empty if nothing is launched."""
        found = []
        try:
            for question in self.questions(facts):
                if not question.is_proved(self.budget):
                    return None
                found.append(Finding(trusted=question.trusted))
        except NO_ANSWER:
            return None
        return found

    def written(self, facts: Sequence[Expr]) -> set[Buffer] | None:
        """None if that is not known."""
        try:
            return {x.buffer for each in self.questions(facts) for x in stores_in(each.body)}
        except NO_ANSWER:
            return None

    def questions(self, facts: Sequence[Expr]) -> Iterator[Question]:
        """Several if, for example, an argument has 32 bits at some sizes and 64 at others."""
        return filter(None, each_case(facts, self._question, self.budget))

    def _question(self, case: Case) -> Question | None:
        launch = self.launch
        if not all(case.decide(extent >= 1) for extent in launch.grid):
            return self._with_no_program(case)
        limited = zip(launch.grid, BLOCK_AXES, strict=True)
        if not all(case.decide(extent <= limits.GRID[axis]) for extent, axis in limited):
            loops = grid_loops(launch.grid, launch.function.node.lineno)
            return Question(launch, nested(loops, ()), Notes(), case.facts)
        return self._read(launch, case)

    def _with_no_program(self, case: Case) -> Question | None:
        """Triton launches nothing, so what the kernel would have filled stays as it is."""
        if not self.outputs or not all(case.decide(x.shape[0] >= 1) for x in self.outputs):
            return None
        question = self._read(replace(self.launch, grid=(ONE, ONE, ONE)), case)
        return question and replace(question, body=(If(FALSE, question.body),))

    def _read(self, launch: KernelLaunch, case: Case) -> Question | None:
        try:
            kernel = read_kernel(launch, case.scope, case.decide)
        except DoesNotCompileError as refusal:
            return Question(launch, (), Notes(trusted={str(refusal): None}), case.facts)
        stores = stores_in(kernel.body)
        filled = {x.buffer for x in stores} - {x.buffer for x in stores if x.is_atomic}
        outputs = tuple(buffer for buffer in self.outputs if buffer in filled)
        steady = {buffer.name for buffer in launch.contents} - {x.buffer.name for x in stores}
        on_arrays = tuple(fact for fact in self.array_facts if arrays_in(fact) <= steady)
        return Question(launch, kernel.in_grid, kernel.notes, case.facts, outputs, on_arrays)


def arrays_in(fact: Every) -> set[str]:
    return {element.name for element in names_in(fact)[1]}
