"""A kernel's variants as they are compiled, and the plan of a call."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from cuda_backend import driver
from cuda_backend.emit import Passing, Source, emit
from cuda_backend.index_errors import IndexErrors
from cuda_backend.launch import LaunchPlan
from cuda_backend.nvrtc import Compiler
from idxverify import lower
from idxverify.expr import Expr, Point
from idxverify.infer.report import Report
from idxverify.ir import Program
from idxverify.ir.calls import Layout


class Variant:
    """One version of a kernel, proved under its own condition and compiled on first use."""

    def __init__(self, lowered: lower.Variant, compiler: Compiler, passing: Passing) -> None:
        self._lowered, self._compiler, self._passing = lowered, compiler, passing

    @property
    def condition(self) -> Expr:
        return self._lowered.program.condition

    @property
    def report(self) -> Report:
        return self._lowered.report

    @property
    def source(self) -> str:
        return self._emitted.text

    @cached_property
    def cubin(self) -> bytes:
        return self._compiler.cubin(self.source)

    @cached_property
    def _emitted(self) -> Source:
        return emit(self._lowered.program, self._passing)

    def __repr__(self) -> str:
        return f"<variant with {self._lowered.program.index_type} indices, when {self.condition}>"


class Builds:
    """The last `floats` inputs have no axes, and are passed by value."""

    def __init__(self, lowered: lower.Variants, arch: str, floats: int = 0) -> None:
        self.lowered, self.arch, self._floats = lowered, arch, floats
        self._compiler = Compiler(arch)
        self._variants: dict[tuple[lower.Variant, Passing], Variant] = {}
        self._index_errors: dict[int, IndexErrors] = {}

    def variant(
        self, lowered: lower.Variant, in_place: tuple[tuple[int, int], ...] = ()
    ) -> Variant:
        key = lowered, passing = lowered, Passing(self._floats, in_place)
        return self._variants.setdefault(key, Variant(lowered, self._compiler, passing))

    def choose(
        self, layouts: Sequence[Layout], given: Point, updates: Mapping[int, int]
    ) -> tuple[Variant, Point]:
        """`updates` has the input that each of some outputs should replace, if that is safe."""
        hoped = Passing(self._floats, tuple(updates.items()))

        def start_compiling(unproved: Program) -> None:
            # It may be malformed, or Python may be shutting down. Either costs only the head start.
            with suppress(Exception):
                self._compiler.start(emit(unproved, hoped).text)

        lowered, sizes = self.lowered.choose(layouts, given, start_compiling)
        is_safe = all(
            not layouts[input].misalignment and lowered.may_overwrite(input, output)
            for output, input in updates.items()
        )
        return self.variant(lowered, hoped.in_place if is_safe else ()), sizes

    def plan(
        self, variant: Variant, layouts: Sequence[Layout], sizes: Point, device: int
    ) -> LaunchPlan:
        if (actual := driver.architecture(device)) != self.arch.rstrip("af"):
            raise driver.DeviceError(
                f"The kernel is for {self.arch}, but GPU {device} is {actual}. Compile with "
                f'arch="{actual}".'
            )
        program, errors = variant._lowered.program, None
        if program.gathers:
            errors = self._index_errors.get(device) or self._index_errors.setdefault(
                device, IndexErrors(device)
            )
        return LaunchPlan(program, variant._emitted, variant.cubin, layouts, sizes, device, errors)

    def check_indices(self) -> None:
        for errors in list(self._index_errors.values()):
            errors.wait()
            errors.raise_if_seen()
