"""Putting one kernel's IR to the checker, and saying what it finds in the kernel's own terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from idxverify.check.checker import Checker
from idxverify.evidence.search import OpenPoint
from idxverify.evidence.verdict import Status, Verdict
from idxverify.expr import Expr, evaluate, variables
from idxverify.expr.every import Every
from idxverify.formats.triton.builder import Notes
from idxverify.formats.triton.kernels import KernelLaunch
from idxverify.formats.triton.values import Pointer, pointers_in
from idxverify.infer.hints import with_hints
from idxverify.infer.report import report_on
from idxverify.ir import Body, Buffer, For, Launch, Program, statements, stores_in
from idxverify.ir.faults import Fault
from idxverify.ir.program import assumed
from idxverify.ir.rewriting import expressions


class Finding(NamedTuple):
    faults: tuple[Fault, ...] = ()
    doubts: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        return "refuted" if self.faults else "unknown" if self.doubts else "proved"


def together(findings: Iterable[Finding]) -> Finding:
    """Of the faults of one kind on one line, the smallest is enough."""
    faults: dict[tuple[str, int], Fault] = {}
    doubts: dict[str, None] = {}
    for finding in findings:
        doubts |= dict.fromkeys(finding.doubts)
        for fault in finding.faults:
            kept = faults.setdefault(key := (fault.kind, fault.line), fault)
            faults[key] = min(kept, fault, key=lambda each: each.memory or 0)
    return Finding(tuple(sorted(faults.values(), key=lambda fault: fault.line)), tuple(doubts))


@dataclass(frozen=True, eq=False)
class Question:
    """Whether a launch, read as this body, is right under some facts."""

    launch: KernelLaunch
    body: Body
    notes: Notes
    outputs: tuple[Buffer, ...] = ()
    array_facts: tuple[Every, ...] = ()

    def program(self, facts: Sequence[Expr]) -> Program:
        name = self.launch.function.node.name
        buffers = tuple(dict.fromkeys(pointer.buffer for pointer in self._pointers))
        loops = {loop.name for loop in statements(self.body) if isinstance(loop, For)}
        named = variables(*facts, *expressions(self.body), *(b.shape[0] for b in buffers))
        return Program(
            name=name,
            parameters=buffers,
            sizes=tuple(size for size in named if size not in loops),
            launches=(Launch(name, self.body),),
            outputs=self.outputs,
            requirements=assumed(facts),
            array_facts=self.array_facts,
        )

    def is_proved(self, facts: Sequence[Expr], budget: int) -> bool:
        program = with_hints(self.program(facts))
        return all(each.is_proved for each in Checker(program, budget).obligations(program))

    def answer(self, facts: Sequence[Expr], budget: int) -> Finding:
        program = with_hints(self.program(facts))
        report = report_on(program, Checker(program, budget).obligations(program), budget)
        doubts = [
            _in_a_line(verdict) for verdict in report.obligations if verdict.status == "unknown"
        ]
        faults = []
        for fault in report.faults:
            if (guess := self._guess_behind(fault)) is not None:
                doubts.append(f"line {fault.line} depends on {guess}, which is not modelled")
            else:
                faults.append(self._in_its_own_terms(fault))
        return Finding(tuple(faults), tuple(doubts))

    @property
    def _pointers(self) -> list[Pointer]:
        return pointers_in(tuple(self.launch.arguments.values()))

    def _guess_behind(self, fault: Fault) -> str | None:
        """A fault is real only if no made-up value leads to it. A race has two lines."""
        lines = [fault.line]
        if fault.kind in ("race", "unwritten"):
            lines += [store.line for store in stores_in(self.body)]
        return next(filter(None, map(self.notes.doubts.get, lines)), None)

    def _in_its_own_terms(self, fault: Fault) -> Fault:
        point = OpenPoint(fault.counterexample, lambda _: 0)
        sizes = {x.buffer: (x.element.bits + 7) // 8 * x.buffer.shape[0] for x in self._pointers}
        memory = sum(evaluate(size, point) or 0 for size in sizes.values())
        shown = {name: at for name, at in fault.counterexample.items() if "unknown." not in name}
        fault = replace(fault, counterexample=shown, file=self.launch.function.file, memory=memory)
        steps = self.notes.steps.get(fault.line, ()) if fault.kind == "overflow" else ()
        for step in steps:  # the innermost first, which is the one to widen
            value = evaluate(step.expr, point)
            if value is not None and not step.type.low <= value <= step.type.high:
                type = f"{'int' if step.type.signed else 'uint'}{step.type.bits}"
                remedy = " Widen an operand with .to(tl.int64)." if step.type.bits < 64 else ""
                message = f"`{step.text}` is {value}, which does not fit {type}.{remedy}"
                return replace(fault, line=step.line, message=message)
        return fault


def _in_a_line(verdict: Verdict) -> str:
    return f"not shown: {verdict.statement} ({'; '.join([*verdict.details, verdict.method])})"
