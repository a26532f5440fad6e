"""A compiled kernel: choosing a variant for a call, and launching it."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

from cuda_backend import driver
from cuda_backend.arrays import Library, library_of
from cuda_backend.emit import Source, emit
from cuda_backend.index_errors import IndexErrors
from cuda_backend.launch import LaunchPlan
from cuda_backend.nvrtc import check_arch, compile_cubin
from idxverify import lower
from idxverify.api import Runnable, variants_of
from idxverify.errors import InputError
from idxverify.expr import Expr, Point
from idxverify.infer.report import Report
from idxverify.ir.calls import given_sizes

_PLANS_KEPT = 1024


class Variant:
    """One version of a kernel, proved under its own condition and compiled on first use."""

    def __init__(self, lowered: lower.Variant, arch: str) -> None:
        self._lowered, self._arch = lowered, arch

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
        return compile_cubin(self.source, self._arch)

    @cached_property
    def _emitted(self) -> Source:
        return emit(self._lowered.program)

    def __repr__(self) -> str:
        return f"<variant with {self._lowered.program.index_type} indices, when {self.condition}>"


class Kernel:
    """Call it with NumPy, PyTorch or CuPy arrays, and get the same kind back.

    `source`, `cubin` and `report` are those of the first variant.
    """

    def __init__(self, lowered: lower.Variants, arch: str) -> None:
        self._lowered, self._arch = lowered, arch
        self._variants: dict[lower.Variant, Variant] = {}
        self._plans: dict[Hashable, LaunchPlan] = {}
        self._index_errors: dict[int, IndexErrors] = {}

    def _variant(self, lowered: lower.Variant) -> Variant:
        return self._variants.setdefault(lowered, Variant(lowered, self._arch))

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(map(self._variant, self._lowered))

    @property
    def source(self) -> str:
        return self._variant(self._lowered.first).source

    @property
    def cubin(self) -> bytes:
        return self._variant(self._lowered.first).cubin

    @property
    def report(self) -> Report:
        return self._lowered.first.report

    def __repr__(self) -> str:
        return f"<kernel for {self._arch}>"

    def __call__(
        self, *arrays: Any, out: Any = None, sizes: Mapping[str, int] | None = None
    ) -> Any:
        """Launch on the arrays' current stream. `sizes` gives any that the shapes do not.

        `out` takes the results: an array or, for several outputs, a tuple.
        """
        targets = () if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
        library = library_of(every := arrays + targets)
        given = () if sizes is None else tuple(given_sizes(sizes).items())
        key = (type(library), len(arrays), given, *map(library.key, every))
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            plan = self._plans[key] = self._plan(library, arrays, targets, dict(given))
        results = plan.run(library, arrays, targets)
        return results[0] if len(results) == 1 else tuple(results)

    def check_indices(self) -> None:
        """Wait for the GPU, and raise if an index of `take` was out of range in a call so far."""
        for errors in list(self._index_errors.values()):
            errors.wait()
            errors.raise_if_seen()

    def _plan(
        self, library: Library, arrays: Sequence[Any], targets: Sequence[Any], given: Point
    ) -> LaunchPlan:
        device, *others = {library.device(array) for array in (*arrays, *targets)} or {0}
        if others:
            raise InputError(f"The arrays must be on one GPU, not on {device} and {others[0]}.")
        layouts = list(map(library.layout, arrays))
        lowered, sizes = self._lowered.choose(layouts, given)
        if (actual := driver.architecture(device)) != self._arch.rstrip("af"):
            raise driver.DeviceError(
                f"The kernel is for {self._arch}, but GPU {device} is {actual}. Compile with "
                f'arch="{actual}".'
            )
        variant = self._variant(lowered)
        program, errors = lowered.program, None
        if program.gathers:
            errors = self._index_errors.get(device) or self._index_errors.setdefault(
                device, IndexErrors(device)
            )
        plan = LaunchPlan(program, variant._emitted, variant.cubin, layouts, sizes, device, errors)
        if targets:
            plan.check_outputs(list(map(library.layout, targets)))
        return plan


def compile(target: Runnable, arch: str | None = None) -> Kernel:
    """One kernel for every shape of a schedule, or of a fusion, which is scheduled automatically.

    A domain gives a kernel that counts its visits to each element. `arch` defaults to that of the
    first GPU; with one such as "sm_90", no GPU is needed until the kernel is called.
    """
    arch = driver.architecture(0) if arch is None else arch
    check_arch(arch)
    return Kernel(variants_of(target), arch)
