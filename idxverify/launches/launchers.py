"""Checking every launch that a user's launcher makes, for all sizes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from idxverify import limits
from idxverify.errors import InputError
from idxverify.expr import Expr
from idxverify.expr.every import Every
from idxverify.formats.triton.builder import Notes
from idxverify.formats.triton.kernels import KernelLaunch, grid_loops, read_kernel
from idxverify.formats.triton.library import DoesNotCompileError
from idxverify.formats.triton.values import NotModelledError, Pointer
from idxverify.infer.programs import names_in
from idxverify.ir import BLOCK_AXES, Buffer, stores_in
from idxverify.ir.rewriting import nested
from idxverify.launches.cases import Case, UncoveredError, each_case
from idxverify.launches.findings import Finding, Question, together
from idxverify.launches.tracing import Memory, Trace, trace

_MOST_POWERS = 64  # combinations of block sizes to try one by one


@dataclass
class Launched:
    """One launch, as each of several cases of the launcher makes it."""

    launch: KernelLaunch
    outputs: tuple[Buffer, ...]
    cases: dict[frozenset[Expr], tuple[Expr, ...]] = field(default_factory=dict)


class LauncherCheck:
    def __init__(self, facts: Sequence[Expr], array_facts: Sequence[Every], budget: int) -> None:
        self._facts, self._array_facts, self._budget = facts, array_facts, budget
        self.launched: dict[str, dict[object, Launched]] = {}
        self.doubts: dict[str, dict[str, None]] = {}
        self.refusals: dict[str, None] = {}
        self._powers: dict[str, set[int]] = {}

    def run(self, launcher: Callable[..., Any], arguments: Any) -> None:
        name = getattr(launcher, "__qualname__", "the launcher")
        try:
            for each in each_case(
                self._facts, lambda case: trace(launcher, arguments, case), self._budget
            ):
                self._add(each)
                if each.failure:
                    self._doubt(name, each.failure)
        except (UncoveredError, InputError) as error:
            self._doubt(name, str(error))
        if not self.launched and not self.doubts:
            self._doubt(name, "; ".join(["it launches no Triton kernel", *self.refusals]))

    def _doubt(self, name: str, doubt: str) -> None:
        self.doubts.setdefault(name, {})[doubt] = None

    def _add(self, run: Trace) -> None:
        self.refusals |= dict.fromkeys(filter(None, [run.refusal]))
        for name, values in run.powers.items():
            self._powers.setdefault(name, set()).update(values)
        uses = Counter(
            x
            for caught, _ in run.launches
            for x in {m for each in caught for m in each.memories.values()}
        )
        written: set[Memory] = set()
        for configurations, facts in run.launches:
            for function, launch, memories in configurations:
                if isinstance(launch, str):
                    self._doubt(function.node.name, launch)
                    continue
                # What several launches get may be filled by them together, or changed by the first.
                outputs = tuple(
                    b for b, x in memories.items() if x.is_empty and x.is_returned and uses[x] == 1
                )
                steady = {b: x for b, x in launch.contents.items() if memories[b] not in written}
                launch = replace(launch, contents=steady)
                known = self.launched.setdefault(function.node.name, {})
                known.setdefault(_key(launch, outputs), Launched(launch, outputs)).cases[
                    frozenset(facts)
                ] = facts
            written |= {
                memories[b]
                for _, launch, memories in configurations[:1]
                for b in self._may_write(launch, memories, facts)
            }

    def _may_write(
        self, launch: KernelLaunch | str, memories: Mapping[Buffer, Memory], facts: Sequence[Expr]
    ) -> set[Buffer]:
        """Of the user's integer tensors."""
        integers = {
            b for b, x in memories.items() if x.contents is not None and b.dtype.kind != "f"
        }
        if not integers or isinstance(launch, str):
            return integers
        try:
            questions = [each for each, _ in self._questions(Launched(launch, ()), facts)]
        except (NotModelledError, UncoveredError):
            return integers
        return integers & {store.buffer for each in questions for store in stores_in(each.body)}

    def finding(self, kernel: str) -> Finding:
        found = (self._finding(each) for each in self.launched.get(kernel, {}).values())
        return together([*found, Finding(doubts=tuple(self.doubts.get(kernel, ())))])

    def is_proved(self, kernel: str, more: Expr) -> bool:
        """Whether every launch of it is, with one more assumption."""
        try:
            return kernel not in self.doubts and all(
                question.is_proved(known, self._budget)
                for launched in self.launched[kernel].values()
                for facts in launched.cases.values()
                for question, known in self._questions(launched, (*facts, more))
            )
        except (NotModelledError, UncoveredError, InputError):
            return False

    def _finding(self, launched: Launched) -> Finding:
        """What the cases have in common is often enough for a proof."""
        first, *others = launched.cases.values()
        try:
            if others:
                common = [fact for fact in first if all(fact in each for each in launched.cases)]
                pairs = self._questions(launched, common)
                if all(question.is_proved(facts, self._budget) for question, facts in pairs):
                    return Finding()
        except (NotModelledError, UncoveredError, InputError):
            pass
        found: list[Finding] = []
        for facts in (first, *others):
            try:
                found += (self._answer(*pair) for pair in self._questions(launched, facts))
            except (NotModelledError, UncoveredError, InputError) as error:
                found.append(Finding(doubts=(str(error),)))
        return together(found)

    def _answer(self, question: Question, facts: Sequence[Expr]) -> Finding:
        return question.answer(facts, self._budget)

    def _questions(
        self, launched: Launched, facts: Sequence[Expr]
    ) -> Iterator[tuple[Question, list[Expr]]]:
        """One for each way in which Triton compiles it, such as with 32-bit or 64-bit arguments."""
        launch = launched.launch

        def read(case: Case) -> tuple[Question, list[Expr]] | None:
            if not all(case.decide(extent >= 1) for extent in launch.grid):
                return None  # Triton launches nothing
            limited = zip(launch.grid, BLOCK_AXES, strict=True)
            if not all(case.decide(extent <= limits.GRID[axis]) for extent, axis in limited):
                loops = grid_loops(launch.grid, launch.function.node.lineno)
                return Question(launch, nested(loops, ()), Notes()), case.facts
            try:
                kernel = read_kernel(launch, case.scope, case.decide)
            except DoesNotCompileError:
                return None
            stores = stores_in(kernel.body)
            filled = {x.buffer for x in stores} - {x.buffer for x in stores if x.is_atomic}
            outputs = tuple(buffer for buffer in launched.outputs if buffer in filled)
            names = {buffer.name for buffer in launch.contents} - {x.buffer.name for x in stores}
            on_arrays = tuple(x for x in self._array_facts if arrays_in(x) <= names)
            return Question(launch, kernel.in_grid, kernel.notes, outputs, on_arrays), case.facts

        return filter(None, each_case(facts, read, self._budget))


def arrays_in(fact: Every) -> set[str]:
    return {element.name for element in names_in(fact)[1]}


def _key(launch: KernelLaunch, outputs: Sequence[Buffer]) -> object:
    def described(value: Any) -> object:
        if isinstance(value, Pointer):
            buffer = value.buffer
            known = tuple(map(id, launch.contents.get(buffer, ["changed"])))
            return buffer.name, id(buffer.shape[0]), id(value.offset.expr), value.element, known
        if isinstance(value, tuple):
            return tuple(map(described, value))
        return repr(value)

    arguments = tuple(map(described, launch.arguments.values()))
    return launch.function, arguments, *map(id, launch.grid), *(buffer.name for buffer in outputs)
