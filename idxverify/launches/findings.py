"""Putting one kernel's IR to the checker, and saying what it finds in the kernel's own terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from idxverify.check.checker import Checker
from idxverify.check.survey import Survey
from idxverify.evidence.query import Query
from idxverify.evidence.search import OpenPoint
from idxverify.evidence.verdict import Status, Verdict
from idxverify.expr import Expr, Point, const, evaluate, variables
from idxverify.expr.every import Every
from idxverify.expr.walk import reads_memory
from idxverify.formats.triton.builder import Notes
from idxverify.formats.triton.kernels import KernelLaunch
from idxverify.formats.triton.values import Pointer, pointers_in
from idxverify.infer.hints import with_hints
from idxverify.infer.programs import depends_on_data
from idxverify.infer.report import report_on
from idxverify.ir import Body, Buffer, For, Launch, Program, statements, stores_in
from idxverify.ir.faults import Fault
from idxverify.ir.program import assumed
from idxverify.ir.rewriting import expressions
from idxverify.launches.tile_order import in_plain_order

ITEM = "tensor.item"  # and a number: the integers that a launcher reads from tensors


class Finding(NamedTuple):
    faults: tuple[Fault, ...] = ()
    doubts: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()
    refuted: tuple[Query, ...] = ()  # the claims that failed

    @property
    def status(self) -> Status:
        return "refuted" if self.faults else "unknown" if self.doubts else "proved"

    def at(self, settings: Point) -> "Finding":
        faults = (replace(x, counterexample=x.counterexample | settings) for x in self.faults)
        return self._replace(faults=tuple(faults))


def together(findings: Iterable[Finding]) -> Finding:
    """Of the faults of one kind on one line, the smallest is enough."""
    findings, faults = list(findings), dict[tuple[int, str], Fault]()
    for fault in (fault for finding in findings for fault in finding.faults):
        kept = faults.setdefault(key := (fault.line, fault.kind), fault)
        faults[key] = min(kept, fault, key=lambda each: each.memory or 0)
    return Finding(
        tuple(faults[key] for key in sorted(faults)),
        tuple(dict.fromkeys(doubt for finding in findings for doubt in finding.doubts)),
        tuple(dict.fromkeys(promise for finding in findings for promise in finding.trusted)),
        tuple(query for finding in findings for query in finding.refuted),
    )


@dataclass(frozen=True, eq=False)
class Question:
    """Whether a launch, read as this body, is right under some facts."""

    launch: KernelLaunch
    body: Body
    notes: Notes
    facts: Sequence[Expr]
    outputs: tuple[Buffer, ...] = ()
    array_facts: tuple[Every, ...] = ()

    @property
    def trusted(self) -> tuple[str, ...]:
        return tuple(self.notes.trusted)

    def program(self) -> Program:
        name, facts = self.launch.function.node.name, self.facts
        buffers = tuple(dict.fromkeys(pointer.buffer for pointer in self._pointers))
        loops = {loop.name for loop in statements(self.body) if isinstance(loop, For)}
        named = variables(*facts, *expressions(self.body), *(b.shape[0] for b in buffers))
        program = Program(
            name=name,
            parameters=buffers,
            sizes=tuple(size for size in named if size not in loops),
            launches=(Launch(name, self.body),),
            outputs=self.outputs,
            requirements=assumed(facts),
            array_facts=self.array_facts,
        )
        if self.outputs and any(map(reads_memory, expressions(self.body))):
            survey = Survey(program, budget=0)
            filled = (x for x in self.outputs if not depends_on_data(survey, x))
            return replace(program, outputs=tuple(filled))
        return program

    def is_proved(self, budget: int) -> bool:
        return (self._in_plain_order(budget) or self)._is_proved_as_it_is(budget)

    def _is_proved_as_it_is(self, budget: int) -> bool:
        program = with_hints(self.program())
        return all(each.is_proved for each in Checker(program, budget).obligations(program))

    def _in_plain_order(self, budget: int) -> "Question | None":
        body = in_plain_order(self.body, self.facts, budget)
        return None if body is None else replace(self, body=body)

    def answer(self, budget: int) -> Finding:
        """A fault counts only in the program as it is written."""
        if (plain := self._in_plain_order(budget)) and plain._is_proved_as_it_is(budget):
            return Finding(trusted=self.trusted)
        program = with_hints(self.program())
        obligations = Checker(program, budget).obligations(program)
        report = report_on(program, obligations, budget)
        doubts = [_in_a_line(x) for x in report.obligations if x.status == "unknown"]
        faults = []
        for fault in report.faults:
            if (guess := self._guess_behind(fault)) is not None:
                doubts.append(f"line {fault.line} depends on {guess}, which is not modelled")
            else:
                faults.append(self._in_its_own_terms(fault))
        steps = (x.verdict for x in obligations if faults and x.kinds == ("bounds",))
        failed = next((step.queries for step in steps if step.status == "refuted"), ())
        return Finding(tuple(faults), tuple(doubts), self.trusted, failed)

    @property
    def _pointers(self) -> list[Pointer]:
        return pointers_in(tuple(self.launch.arguments.values()))

    def _guess_behind(self, fault: Fault) -> str | None:
        """A fault is real only if no made-up value leads to it. A race has two lines."""
        used = variables(*expressions(self.body), *(x.buffer.shape[0] for x in self._pointers))
        if any(ITEM in name for name in used):
            return "a number that the launcher reads from a tensor"
        lines = [fault.line]
        if fault.kind in ("race", "unwritten"):
            lines += [store.line for store in stores_in(self.body)]
        return next(filter(None, map(self.notes.doubts.get, lines)), None)

    def _in_its_own_terms(self, fault: Fault) -> Fault:
        point = OpenPoint(fault.counterexample, lambda _: 0)
        sizes = {x.buffer: (x.element.bits + 7) // 8 * x.buffer.shape[0] for x in self._pointers}
        memory = sum(evaluate(size, point) or 0 for size in sizes.values())
        shown, file = self._shown(point), self.launch.function.file
        fault = replace(fault, counterexample=shown, file=file, memory=memory)
        steps = self.notes.steps.get(fault.line, ()) if fault.kind == "overflow" else ()
        for step in steps:  # the innermost first, which is the one to widen
            value = evaluate(step.expr, point)
            if value is not None and not step.type.low <= value <= step.type.high:
                type = f"{'int' if step.type.signed else 'uint'}{step.type.bits}"
                remedy = " Widen an operand with .to(tl.int64)." if step.type.bits < 64 else ""
                message = f"`{step.text}` is {value}, which does not fit {type}.{remedy}"
                return replace(fault, line=step.line, message=message)
        return fault

    def _shown(self, point: Point) -> Point:
        """The sizes, the program, and the integers that it reads from the user's tensors."""
        known, shown = {x.name: contents for x, contents in self.launch.contents.items()}, {}
        for name, value in point.items():
            if (array := name.partition("[")[0]) in known:
                shown[name] = evaluate(known[array].kept_in_range(const(value)), point) or 0
            elif name.startswith("program.") or not {".", "["} & set(name):
                shown[name] = value
        return shown


def _in_a_line(verdict: Verdict) -> str:
    """Without the sizes at which a step failed, so that cases with one doubt share a line."""
    places = [x for x in verdict.details if x.startswith(("on line", "it was not found"))]
    return "; ".join([f"it was not shown that {verdict.statement}", *places])
