"""The gate before a launch: a program runs only if it is proved, at sizes that the proof covers."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TypeVar

from idxverify.check import in_place
from idxverify.check.checker import Checker
from idxverify.check.obligation import Obligation
from idxverify.errors import ScheduleError
from idxverify.expr import Point
from idxverify.ir import Program
from idxverify.ir.calls import Layout, accepts, check_requirements, solve_sizes
from idxverify.ir.program import Signature

# Lowering and checking keep what they have worked out in scopes that variants share.
LOCK = threading.RLock()


class Candidate:
    """A variant of a kernel, with a checker that may have seen its loops already."""

    def __init__(self, program: Program, checker: Checker) -> None:
        self.program, self._checker = program, checker
        self._in_place: dict[tuple[int, int], Obligation] = {}

    @cached_property
    def obligations(self) -> list[Obligation]:
        with LOCK:
            return self._checker.obligations(self.program)

    @cached_property
    def unproved(self) -> Obligation | None:
        with LOCK:
            return next((each for each in self.obligations if not each.is_proved), None)

    def may_overwrite(self, input: int, output: int) -> bool:
        """Whether it is proved that the output can be written over the input."""
        buffers = self.program.inputs[input], self.program.outputs[output]
        with LOCK:
            fresh = in_place.obligation(self._checker.survey, *buffers)
            return self._in_place.setdefault((input, output), fresh).is_proved

    def objection(self) -> str:
        return f"not proved: {self.unproved and self.unproved.statement}"


Chosen = TypeVar("Chosen", bound=Candidate)


def admit(
    signature: Signature,
    candidates_for: Callable[[Point], Iterable[Chosen]],
    layouts: Sequence[Layout],
    given: Point,
) -> tuple[Chosen, Point]:
    """The first proved candidate that accepts the call, and the call's sizes."""
    sizes, reasons = solve_sizes(signature, layouts, given), []
    for candidate in candidates_for(sizes):
        program = candidate.program
        if not accepts(program, layouts, sizes):
            continue
        if not _implements(program, signature):
            reasons.append("It takes other arrays or sizes, or was made for another fusion.")
        elif candidate.unproved is not None:
            reasons.append(candidate.objection())
        else:
            check_requirements(program, sizes)
            return candidate, sizes
    reason = next(iter(reasons), "No variant accepts the call.")
    raise ScheduleError(f"The kernel is not proved safe, so it will not run:\n{reason}")


def _implements(program: Program, signature: Signature) -> bool:
    def described(of: Program | Signature) -> list[object]:
        arrays = [(buffer.dtype, *map(id, buffer.shape)) for buffer in of.inputs]
        return [arrays, set(of.sizes), list(map(id, of.specification))]

    return program.is_lowered and described(program) == described(signature)
