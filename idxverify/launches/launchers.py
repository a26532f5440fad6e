"""Every launch that a user's launcher makes, for all sizes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from idxverify.errors import InputError
from idxverify.expr import Expr
from idxverify.expr.every import Every
from idxverify.formats.triton.builder import Contents
from idxverify.formats.triton.kernels import KernelLaunch
from idxverify.formats.triton.names import Function
from idxverify.formats.triton.values import Pointer
from idxverify.ir import Buffer
from idxverify.launches.cases import UncoveredError, each_case
from idxverify.launches.findings import Finding, together
from idxverify.launches.launched import Launched, arrays_in
from idxverify.launches.memories import Memory
from idxverify.launches.safe_sizes import with_safe_sizes
from idxverify.launches.tracing import Caught, Trace, trace

_MOST_REPEATS = 6


@dataclass(frozen=True, eq=False)
class Launcher:
    function: Callable[..., Any]
    arguments: Mapping[str, Any] | Sequence[Any]
    facts: Sequence[Expr]
    array_facts: tuple[Every, ...]
    budget: int

    @property
    def name(self) -> str:
        return getattr(self.function, "__qualname__", "the launcher")


def check_launcher(launcher: Launcher) -> tuple[dict[str, Finding], list[str]]:
    """A finding for each kernel, and the errors with which the launcher refuses some sizes.

    A power of two is first a size like any other. Where that leaves a doubt, each is tried in turn.
    """
    general = _Launches(launcher, pins_powers=False)
    findings = {kernel: general.finding(kernel) for kernel in general.kernels}
    doubted = [kernel for kernel, finding in findings.items() if finding.status == "unknown"]
    if not doubted or not general.has_powers or general.has_too_many_cases:
        return findings, list(general.refusals)
    pinned = _Launches(launcher, pins_powers=True)
    if not general.is_whole and pinned.is_whole:
        return {kernel: pinned.finding(kernel) for kernel in pinned.kernels}, list(pinned.refusals)
    for kernel in (kernel for kernel in doubted if kernel in pinned.launched):
        again = pinned.finding(kernel)
        if again.faults or (again.status == "proved" and pinned.is_whole):
            findings[kernel] = again
    return findings, list(general.refusals)


class _Launches:
    def __init__(self, launcher: Launcher, pins_powers: bool) -> None:
        self._launcher = launcher
        self._described = {name for fact in launcher.array_facts for name in arrays_in(fact)}
        self._doubts: dict[str, dict[str, str]] = {}
        self.launched: dict[str, dict[object, Launched]] = {}
        self.refusals: dict[str, None] = {}
        self.has_powers = self.has_too_many_cases = False
        runs = each_case(
            launcher.facts,
            lambda case: trace(launcher.function, launcher.arguments, case, pins_powers),
            launcher.budget,
        )
        try:
            for run in runs:
                self._add(run)
        except (UncoveredError, InputError) as error:
            self._doubt(launcher.name, str(error))
            self.has_too_many_cases = isinstance(error, UncoveredError)
        if not self.kernels:
            self._doubt(launcher.name, "; ".join(["it launches no Triton kernel", *self.refusals]))

    @property
    def kernels(self) -> list[str]:
        return list(dict.fromkeys([*self._doubts, *self.launched]))

    @property
    def is_whole(self) -> bool:
        """Whether each run came to its end, and all sizes are in some run."""
        return self._launcher.name not in self._doubts

    def finding(self, kernel: str) -> Finding:
        launches = list(self.launched.get(kernel, {}).values())
        doubts = tuple(self._doubts.get(kernel, {}).values())
        found = _while_telling(x for launched in launches for x in launched.findings())
        finding = together([*found, Finding(doubts=doubts)])
        if self.is_whole:
            return finding if doubts else with_safe_sizes(finding, launches)
        unseen = f"its launches that were seen are safe, but see {self._launcher.name}"
        return finding._replace(doubts=(unseen,)) if finding.status == "proved" else finding

    def _doubt(self, name: str, doubt: str) -> None:
        """Of those with one first line, the first is enough."""
        self._doubts.setdefault(name, {}).setdefault(doubt.partition("\n")[0], doubt)

    def _add(self, run: Trace) -> None:
        self.has_powers |= run.has_powers
        if run.refusal:
            self.refusals[run.refusal] = None
        if run.failure:
            self._doubt(self._launcher.name, run.failure)
        uses = Counter(
            memory
            for configurations, _ in run.launches
            for memory in {x for caught in configurations for x in caught.memories.values()}
        )
        # What several launches get may be filled by them together, or changed by the first.
        shared, changed = {memory for memory, count in uses.items() if count > 1}, set[Memory]()
        for configurations, facts in run.launches:
            launches = [self._add_one(caught, facts, shared, changed) for caught in configurations]
            for caught, launched in zip(configurations, launches, strict=True):
                integers = {b: x for b, x in caught.memories.items() if x in shared and x.contents}
                written = launched.written(facts) if launched and integers else None
                changed |= {x for b, x in integers.items() if written is None or b in written}

    def _add_one(
        self, caught: Caught, facts: tuple[Expr, ...], shared: set[Memory], changed: set[Memory]
    ) -> Launched | None:
        function, launch, memories, configuration = caught
        if isinstance(launch, str):
            self._doubt(function.node.name, launch)
            return None
        outputs = tuple(
            buffer
            for buffer, memory in memories.items()
            if memory.is_empty and memory.is_returned and memory not in shared
        )
        # If the user states facts on an array, its range is among them.
        steady = {
            buffer: Contents() if buffer.name in self._described else known
            for buffer, known in launch.contents.items()
            if memories[buffer] not in changed
        }
        launch = replace(launch, contents=steady)
        array_facts, budget = self._launcher.array_facts, self._launcher.budget
        launched = Launched(launch, outputs, array_facts, budget, configuration)
        alike = self.launched.setdefault(function.node.name, {})
        alike.setdefault(_key(launch, outputs), launched).cases[frozenset(facts)] = facts
        return launched


def _while_telling(findings: Iterable[Finding]) -> Iterator[Finding]:
    """A kernel that is not proved is left once several cases have only repeated why."""
    seen: set[object] = set()
    repeats = 0
    for finding in findings:
        yield finding
        reasons = {*finding.doubts, *((fault.kind, fault.line) for fault in finding.faults)}
        repeats += bool(reasons) and reasons <= seen
        seen |= reasons
        if repeats == _MOST_REPEATS:
            return


def _key(launch: KernelLaunch, outputs: Sequence[Buffer]) -> object:
    def described(value: Any) -> object:
        if isinstance(value, Pointer):
            buffer = value.buffer
            known = tuple(map(id, launch.contents.get(buffer, ["changed"])))
            return buffer.name, id(buffer.shape[0]), id(value.offset.expr), value.element, known
        if isinstance(value, tuple):
            return tuple(map(described, value))
        if isinstance(value, Expr):
            return "a size", id(value)
        return value if isinstance(value, Function) else repr(value)

    arguments = tuple(map(described, launch.arguments.values()))
    return launch.function, arguments, *map(id, launch.grid), *(buffer.name for buffer in outputs)
