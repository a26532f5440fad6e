"""A report on a program: a verdict on each obligation, and the faults that were seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from idxverify.check.obligation import Obligation
from idxverify.evidence.verdict import Status, Verdict, all_hold, show_point, worst
from idxverify.expr import var
from idxverify.infer.faults import FaultFinder
from idxverify.ir import Program, stores_in
from idxverify.ir.faults import Fault
from idxverify.simulator.threads import Seen

_MOST_FAULTS = 10  # for one statement
_NOTHING_TO_CHECK = all_hold("", []).method


class LaunchReport(NamedTuple):
    kernel: str
    status: Status


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A verdict on each obligation of a program. It is true only if all of them are proved.

    `requires` holds what the reading of the program rests on, which nothing here can check.
    """

    obligations: tuple[Verdict, ...]
    faults: tuple[Fault, ...] = ()
    launches: tuple[LaunchReport, ...] = ()
    requires: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    updated: tuple[str, ...] = ()  # parameters that it writes, but was not asked to fill

    @property
    def status(self) -> Status:
        """The worst status among the obligations: "refuted", "unknown" or "proved"."""
        return worst(*(verdict.status for verdict in self.obligations))

    def __bool__(self) -> bool:
        return self.status == "proved"

    def __repr__(self) -> str:
        lines = [f"REQUIRES: {requirement}" for requirement in self.requires]
        for verdict in self.obligations:
            lines.append(
                f"proved: {verdict.statement}" if verdict.status == "proved" else str(verdict)
            )
        if self.updated:
            lines.append(f"not outputs, so taken as set by the caller: {', '.join(self.updated)}")
        if self.assumptions:
            lines.append(f"assuming {'; '.join(self.assumptions)}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON's types."""
        return {
            "status": self.status,
            "faults": [fault.to_dict() for fault in self.faults],
            "launches": [launch._asdict() for launch in self.launches],
            "obligations": [verdict.to_dict() for verdict in self.obligations],
            "requires": list(self.requires),
            "assumptions": list(self.assumptions),
            "updated": list(self.updated),
        }


def report_on(program: Program, obligations: Sequence[Obligation], budget: int) -> Report:
    finder, lines = FaultFinder(program, budget), dict[str, list[Obligation]]()
    for obligation in obligations:
        lines.setdefault(obligation.statement, []).append(obligation)
    verdicts, faults = [], dict[object, Fault]()
    statuses: list[Status] = ["proved"] * len(program.launches)
    for statement, parts in lines.items():
        found, in_doubt = _faults_among(parts, finder)
        for launch in (launch for part in in_doubt for launch in _launches(program, part)):
            statuses[launch] = worst(statuses[launch], "unknown")
        for fault, launch, *_ in found:
            statuses[launch] = "refuted"
            faults.setdefault((fault.kind, launch, fault.line, fault.message), fault)
        shown = [seen.fault for seen in found]
        verdicts.append(_refuted(statement, shown) if shown else _unrefuted(statement, parts))
    launches = map(LaunchReport, (launch.kernel for launch in program.launches), statuses)
    written = {store.buffer for store in stores_in(program.body)}
    return Report(
        obligations=tuple(verdicts),
        faults=tuple(faults.values()),
        launches=tuple(launches),
        requires=program.requires,
        assumptions=() if program.is_lowered else _assumed(program),  # a variant has its condition
        updated=tuple(buffer.name for buffer in program.inputs if buffer in written),
    )


def _faults_among(
    parts: Sequence[Obligation], finder: FaultFinder
) -> tuple[list[Seen], list[Obligation]]:
    """One fault for a line of the text is enough. Also, the parts that are not proved."""
    found: dict[object, Seen] = {}
    in_doubt = []
    for part in parts:
        place = tuple((site.launch, site.statement.line) for site in part.sites[:1])
        has_enough = place in found or len(found) >= _MOST_FAULTS
        if has_enough or not part.is_proved:
            in_doubt.append(part)
            if not has_enough and (seen := finder.find(part)) is not None:
                found[place] = seen
    return list(found.values()), in_doubt


def _assumed(program: Program) -> tuple[str, ...]:
    ranges = {
        type.fits(var(name)): f"{name} fits {'int' if type.signed else 'uint'}{type.bits}"
        for name, type in program.size_types.items()
    }
    plain = (ranges.get(fact) or str(fact) for fact in program.assumptions)
    return (*plain, *map(str, program.array_facts))


def _launches(program: Program, obligation: Obligation) -> list[int]:
    """Those that are in doubt while it is."""
    if obligation.sites:
        return [site.launch for site in obligation.sites]
    writing = [
        number
        for number, launch in enumerate(program.launches)
        if any(store.buffer is obligation.buffer for store in stores_in(launch.body))
    ]
    return writing or list(range(len(program.launches)))


def _refuted(statement: str, faults: Sequence[Fault]) -> Verdict:
    first, *others = {(fault.line, fault.message): fault for fault in faults}.values()
    details = (
        f"line {first.line}: {first.message}" if first.line else first.message,
        *(f"also {x}" for x in others),
    )
    return Verdict(
        "refuted", statement, "replaying it in plain integers", (), first.counterexample, details
    )


def _unrefuted(statement: str, parts: Sequence[Obligation]) -> Verdict:
    """A failed step's query is left out, or a second opinion on it would pass for one on all."""
    failed = next((part for part in parts if not part.is_proved), None)
    if failed is None:
        steps = [part.verdict for part in parts]
        return all_hold(
            statement, [step for step in steps if step.method != _NOTHING_TO_CHECK] or steps[:1]
        )
    step = failed.verdict
    lines = sorted({site.statement.line for site in failed.sites} - {0})
    details = (*(f"on line {line}" for line in lines), *step.details)
    if step.counterexample is None:
        return replace(step, status="unknown", details=details, queries=())
    method = "a step of the proof that fails, though no run shows a fault"
    return Verdict(
        "unknown",
        statement,
        method,
        details=(*details, f"that is at {show_point(step.counterexample)}"),
    )
