"""A kernel's variants: special sizes, contiguous or strided inputs, 32 or 64-bit indices."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from idxverify.check.checker import Checker, Report
from idxverify.check.index_width import fitting
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import FALSE, TRUE, Expr, Point, conjunction, evaluate, fold
from idxverify.ir import Program, Requirement, loads_in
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


@dataclass(frozen=True, eq=False)
class Way:
    """One way to lower a kernel. With a condition it is a shortcut, and is left out if it fails."""

    lower: Callable[[], Program]
    when: Expr | None = None


class Variants:
    """In order of preference, each lowered on first use. The last has no condition."""

    def __init__(self, signature: Program, ways: Sequence[Way]) -> None:
        """Of the signature, only the inputs, the sizes and the requirements count."""
        self._signature, self._ways = signature, ways
        self._lowered: dict[Way, list[Variant]] = {}

    @property
    def first(self) -> Variant:
        return next(iter(self))

    def __iter__(self) -> Iterator[Variant]:
        return self._variants(self._ways)

    def _variants(self, ways: Sequence[Way]) -> Iterator[Variant]:
        for way in ways:
            with _lock:
                if way not in self._lowered:
                    general = way.when is None
                    self._lowered[way] = (
                        _by_index_type(way.lower()) if general else self._shortcut(way)
                    )
            for variant in self._lowered[way]:
                yield variant
                if variant.program.condition is TRUE:
                    return

    def _shortcut(self, way: Way) -> list[Variant]:
        """In 32 bits only. What it needs beyond the signature becomes its condition."""
        try:
            variant = _by_index_type(way.lower())[0]
        except InputError:
            return []
        program, given = variant.program, set(self._signature.assumptions)
        extra = [fact for fact in program.assumptions if fact not in given]
        variant.program = replace(program, condition=conjunction([*extra, program.condition]))
        return [variant] if variant.report.status == "proved" else []

    def choose(self, layouts: Sequence[Layout], given: Point) -> tuple[Variant, Point]:
        """The first proved variant that accepts the call, and the call's sizes."""
        sizes = solve_sizes(self._signature, layouts, given)
        unproved = []
        ways = [way for way in self._ways if way.when is None or evaluate(way.when, sizes)]
        for variant in self._variants(ways):
            if accepts(variant.program, layouts, sizes):
                if variant.report.status == "proved":
                    check_requirements(variant.program, sizes)
                    return variant, sizes
                unproved += [v for v in variant.report.obligations if v.status != "proved"]
        raise ScheduleError(f"The kernel is not proved safe, so it will not run:\n{unproved[0]}")


def _by_index_type(program: Program) -> list[Variant]:
    checker, layouts, found = Checker(program), _layout_conditions(program), []
    small = fitting(checker.largest_integer, "int32")
    if fold(small) is not FALSE:
        condition = conjunction([*layouts, *[small] * (fold(small) is not TRUE)])
        found.append(replace(program, index_type="int32", condition=condition))
    if fold(small) is not TRUE:
        limit = Requirement(fitting(checker.largest_integer, "int64"), "Indices must fit 64 bits")
        requirements = (*program.requirements, limit)
        found.append(replace(program, requirements=requirements, condition=conjunction(layouts)))
    return [Variant(variant, checker) for variant in found]


def _layout_conditions(program: Program) -> list[Expr]:
    loads = [load for load in loads_in(program.body) if load.buffer in program.inputs]
    contiguous = [load.buffer.is_contiguous for load in loads if not load.buffer.strided]
    aligned = [load.buffer.is_aligned for load in loads if load.wide]
    return list(dict.fromkeys([*contiguous, *aligned]))
