"""One report on all launches of a launcher or a file."""

from collections.abc import Iterable, Iterator, Mapping

from idxverify.evidence.verdict import Verdict
from idxverify.infer.report import LaunchReport, Report
from idxverify.ir.faults import Fault
from idxverify.launches.findings import Finding

_PROPERTIES = {
    "bounds": "stays in bounds",
    "overflow": "has no index that overflows",
    "division": "does not divide by zero",
    "race": "has no race",
    "grid": "has a grid that a GPU can launch",
    "unwritten": "writes its outputs",
}
_MOST_DOUBTS = 10
_UNITS = (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10))


def report_of(findings: Mapping[str, Finding], assumptions: Iterable[str]) -> Report:
    return Report(
        obligations=tuple(x for pair in findings.items() for x in _verdicts(*pair)),
        faults=tuple(fault for finding in findings.values() for fault in finding.faults),
        launches=tuple(LaunchReport(name, finding.status) for name, finding in findings.items()),
        requires=tuple(f"in {name}, {x}" for name, each in findings.items() for x in each.trusted),
        assumptions=tuple(assumptions),
    )


def _verdicts(kernel: str, finding: Finding) -> Iterator[Verdict]:
    for fault in finding.faults:
        statement = f"{kernel} {_PROPERTIES[fault.kind]}"
        method = "replaying it in plain integers"
        yield Verdict(
            "refuted", statement, method, (), fault.counterexample, tuple(_details(fault))
        )
    if finding.doubts:
        yield Verdict(
            "unknown",
            f"{kernel} is safe",
            "the doubts above",
            details=finding.doubts[:_MOST_DOUBTS],
        )
    elif not finding.faults:
        yield Verdict("proved", f"{kernel} is safe", "the checker, for each case of its sizes")


def _details(fault: Fault) -> Iterator[str]:
    yield f"{f'{fault.file}:' if fault.file else 'line '}{fault.line}: {fault.message}"
    if fault.memory is not None:
        shown = (
            f"{fault.memory / 2**bits:.1f} {unit}" for unit, bits in _UNITS if fault.memory >> bits
        )
        yield f"its tensors then take {next(shown, f'{fault.memory} bytes')}"
    if fault.safe_when:
        yield f"(the kernel is safe when {fault.safe_when})"
