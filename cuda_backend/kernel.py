"""A compiled kernel: choosing a variant for a call, and launching it."""

from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import Any

from cuda_backend import driver
from cuda_backend.arrays import Library, device_of, library_of
from cuda_backend.builds import Builds, Variant
from cuda_backend.export import export
from cuda_backend.launch import LaunchPlan
from cuda_backend.nvrtc import check_arch
from idxverify.api import Runnable, variants_of
from idxverify.expr import Point
from idxverify.infer.report import Report
from idxverify.ir.calls import given_sizes

_PLANS_KEPT = 1024


class Kernel:
    """A proved kernel, as `compile` gives it.

    Call it with NumPy, PyTorch or CuPy arrays, and get the same kind back. `source`, `cubin` and
    `report` are those of the first variant or, for elementwise work, of that for contiguous
    inputs of any size.
    """

    def __init__(self, target: Runnable, arch: str) -> None:
        self._target, self._builds = target, Builds(variants_of(target), arch)
        self._plans: dict[Hashable, LaunchPlan] = {}

    @property
    def variants(self) -> tuple[Variant, ...]:
        """Its versions for different sizes and strides, each with the condition for its use."""
        return tuple(map(self._builds.variant, self._builds.lowered))

    @property
    def source(self) -> str:
        """The CUDA text."""
        return self._builds.variant(self._builds.lowered.first).source

    @property
    def cubin(self) -> bytes:
        """The compiled binary."""
        return self._builds.variant(self._builds.lowered.first).cubin

    @property
    def report(self) -> Report:
        """The proof, with a verdict on each obligation."""
        return self._builds.lowered.first.report

    def export(self, path: str | PathLike[str]) -> None:
        """Write `path` with the suffixes .cu and .h: every variant, and a launcher in C++."""
        export(self._builds.lowered, path)

    def __reduce__(self) -> Any:
        """Its proofs are made again where it arrives."""
        return Kernel, (self._target, self._builds.arch)

    def __repr__(self) -> str:
        return f"<kernel for {self._builds.arch}>"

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
        self._builds.check_indices()

    def _plan(
        self, library: Library, arrays: Sequence[Any], targets: Sequence[Any], given: Point
    ) -> LaunchPlan:
        device, layouts = device_of(library, (*arrays, *targets)), list(map(library.layout, arrays))
        variant, sizes = self._builds.choose(layouts, given, {})
        plan = self._builds.plan(variant, layouts, sizes, device)
        if targets:
            plan.check_outputs(list(map(library.layout, targets)), are_copied=library.copies)
        return plan


def compile(target: Runnable, arch: str | None = None) -> Kernel:
    """One kernel for every shape of a schedule, or of a fusion, which is scheduled automatically.

    A domain gives a kernel that counts its visits to each element. `arch` defaults to that of the
    first GPU; with one such as "sm_90", no GPU is needed until the kernel is called.
    """
    arch = driver.architecture(0) if arch is None else arch
    check_arch(arch)
    return Kernel(target, arch)
