"""A kernel's variants: contiguous or strided inputs, and 32-bit or 64-bit indices."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from idxverify.analysis.checker import Checker, Report
from idxverify.analysis.index_width import fitting
from idxverify.errors import ScheduleError
from idxverify.expr import FALSE, TRUE, Expr, Point, conjunction, fold
from idxverify.ir import Load, Program, Requirement, Store, statements, values
from idxverify.ir.calls import Layout, accepts, check_requirements, solve_sizes

# Lowering and checking keep what they have worked out in scopes that variants share.
_lock = threading.RLock()


class Variant:
    """A program, and the report on it once someone asks."""

    def __init__(self, program: Program, checker: Checker) -> None:
        self.program, self._checker = program, checker

    @cached_property
    def report(self) -> Report:
        with _lock:
            return self._checker.report(self.program)


class Variants:
    """In order of preference, each lowered on first use. The last has no condition."""

    def __init__(self, *lowerings: Callable[[], Program]) -> None:
        self._lowerings = lowerings
        self._lowered: dict[int, list[Variant]] = {}
        self.first = next(iter(self))

    def __iter__(self) -> Iterator[Variant]:
        for number, lower in enumerate(self._lowerings):
            with _lock:
                if number not in self._lowered:
                    self._lowered[number] = list(_by_index_type(lower()))
            yield from self._lowered[number]
            if self._lowered[number][-1].program.condition is TRUE:
                return

    def choose(self, layouts: Sequence[Layout], given: Point) -> tuple[Variant, Point]:
        """The first proved variant that accepts the call, and the call's sizes."""
        sizes = solve_sizes(self.first.program, layouts, given)
        unproved = []
        for variant in self:
            if accepts(variant.program, layouts, sizes):
                if variant.report.status == "proved":
                    check_requirements(variant.program, sizes)
                    return variant, sizes
                unproved.append(variant.report)
        raise ScheduleError(f"The kernel is not proved safe, so it will not run:\n{unproved[0]}")


def _by_index_type(program: Program) -> Iterator[Variant]:
    checker = Checker(program)
    layouts = _layout_conditions(program)
    small = fold(fitting(checker.largest_integer, "int32"))
    if small is not FALSE:
        condition = conjunction(
            [*layouts, fitting(checker.largest_integer, "int32")] if small is not TRUE else layouts
        )
        yield Variant(replace(program, index_type="int32", condition=condition), checker)
    if small is not TRUE:
        limit = Requirement(fitting(checker.largest_integer, "int64"), "Indices must fit 64 bits")
        requirements = (*program.requirements, limit)
        yield Variant(
            replace(program, requirements=requirements, condition=conjunction(layouts)), checker
        )


def _layout_conditions(program: Program) -> list[Expr]:
    stores = (s for launch in program.launches for s in statements(launch) if isinstance(s, Store))
    loads = [value for store in stores for value in values(store.value) if isinstance(value, Load)]
    contiguous = [load.buffer.is_contiguous for load in loads if not load.buffer.strided]
    return list(
        dict.fromkeys([*contiguous, *(load.buffer.is_aligned for load in loads if load.wide)])
    )
