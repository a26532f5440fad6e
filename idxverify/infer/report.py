"""A report on a program: a verdict on each obligation, and the faults that were seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from idxverify.check.obligation import Obligation
from idxverify.evidence.verdict import Status, Verdict, all_hold, show_point, worst
from idxverify.infer.faults import FaultFinder
from idxverify.ir import Program, stores_in
from idxverify.ir.faults import Fault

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

    @property
    def status(self) -> Status:
        return worst(*(verdict.status for verdict in self.obligations))

    def __bool__(self) -> bool:
        return self.status == "proved"

    def __repr__(self) -> str:
        lines = [f"REQUIRES: {requirement}" for requirement in self.requires]
        for verdict in self.obligations:
            lines.append(
                f"proved: {verdict.statement}" if verdict.status == "proved" else str(verdict)
            )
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
        }


def report_on(program: Program, obligations: Sequence[Obligation], budget: int) -> Report:
    finder, lines = FaultFinder(program, budget), dict[str, list[Obligation]]()
    for obligation in obligations:
        lines.setdefault(obligation.statement, []).append(obligation)
    verdicts, faults = [], dict[object, Fault]()
    statuses: list[Status] = ["proved"] * len(program.launches)
    for statement, parts in lines.items():
        found: dict[object, Fault] = {}
        for part in parts:
            # One fault for each line of the text is enough.
            place = tuple((site.launch, site.statement.line) for site in part.sites[:1])
            if (place in found or len(found) >= _MOST_FAULTS) or part.is_proved:
                concerned = (
                    [] if place in found or len(found) < _MOST_FAULTS else _launches(program, part)
                )
            elif (seen := finder.find(part)) is None:
                concerned = _launches(program, part)
            else:
                found[place], statuses[seen.launch] = seen.fault, "refuted"
                concerned = _launches(program, part)
            for launch in concerned:
                statuses[launch] = worst(statuses[launch], "unknown")
        verdicts.append(
            _refuted(statement, [*found.values()]) if found else _unrefuted(statement, parts)
        )
        for fault in found.values():
            faults.setdefault((fault.kind, fault.kernel, fault.line, fault.message), fault)
    launches = map(LaunchReport, (launch.kernel for launch in program.launches), statuses)
    # A variant shows its own condition.
    assumed = () if program.is_lowered else (*program.assumptions, *program.array_facts)
    return Report(
        tuple(verdicts),
        tuple(faults.values()),
        tuple(launches),
        program.requires,
        tuple(map(str, assumed)),
    )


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
