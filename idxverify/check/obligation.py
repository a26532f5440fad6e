"""Something that must hold of a program, with the steps that would prove it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from idxverify.check.sites import Site
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.ir import Buffer
from idxverify.ir.faults import Kind


@dataclass(frozen=True, eq=False)
class Obligation:
    """It holds if every step is proved. Those with one statement make one line of a report.

    A step that fails proves nothing, since a hint may be wrong. Its counterexample is only where to
    look for a fault of one of the `kinds`: at these sizes and, with `sites`, at these loop indices.
    Those of a second site have primed names.
    """

    statement: str
    steps: Callable[[], Iterable[Verdict]] = tuple  # so that an interrupted proof starts again
    kinds: tuple[Kind, ...] = ()
    buffer: Buffer | None = None
    sites: tuple[Site, ...] = ()

    @cached_property
    def verdict(self) -> Verdict:
        return all_hold(self.statement, self.steps())

    @property
    def is_proved(self) -> bool:
        return self.verdict.status == "proved"


def unmet(need: str) -> Verdict:
    """What the proof needs the IR to show on its face. A program can be right without it."""
    return Verdict("unknown", f"the proof needs that {need}", "the form of the program")
