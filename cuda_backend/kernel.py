"""A compiled kernel: choosing a variant for a call, and launching it."""

import ctypes
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from cuda_backend import driver
from cuda_backend.arrays import library_of
from cuda_backend.emit import Source, emit
from cuda_backend.nvrtc import check_arch, compile_cubin
from idxverify import lower
from idxverify.analysis.checker import Report
from idxverify.api import Runnable, variants_of
from idxverify.expr import Expr
from idxverify.ir import VECTOR_BYTES, Buffer, Store, statements
from idxverify.ir.calls import Layout, given_sizes, written_shapes

_PLANS_KEPT = 256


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


@dataclass(frozen=True)
class _Plan:
    """All of a call that does not depend on where the arrays are."""

    outputs: list[tuple[Buffer, tuple[int, ...]]]
    zeroed: set[Buffer]
    launches: list[tuple[Any, list[int], list[Any]]]  # function, dimensions, scalar arguments


class Kernel:
    """Call it with NumPy, PyTorch or CuPy arrays, and get the same kind back.

    `source`, `cubin` and `report` are those of the first variant.
    """

    def __init__(self, lowered: lower.Variants, arch: str) -> None:
        self._lowered, self._arch = lowered, arch
        self._variants: dict[lower.Variant, Variant] = {}
        self._plan = lru_cache(maxsize=_PLANS_KEPT)(self._make_plan)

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

    def __call__(self, *arrays: Any, sizes: Mapping[str, int] | None = None) -> Any:
        """Launch on the arrays' current stream. `sizes` gives any that the shapes do not."""
        library = library_of(arrays)
        layouts = tuple(map(library.layout, arrays))
        plan = self._plan(layouts, tuple(given_sizes(sizes).items()), library.device)
        with driver.on_device(library.device):
            try:
                outputs = [library.empty(shape, buffer.dtype) for buffer, shape in plan.outputs]
                addresses = list(map(library.address, (*arrays, *outputs)))
                for (buffer, shape), address in zip(
                    plan.outputs, addresses[len(arrays) :], strict=True
                ):
                    if address % VECTOR_BYTES:
                        raise driver.DeviceError("The allocator gave a misaligned output.")
                    if buffer in plan.zeroed:
                        size = math.prod(shape) * buffer.dtype.itemsize
                        driver.call("cuMemsetD8Async", address, 0, size, library.stream)
                pointers = list(map(ctypes.c_void_p, addresses))
                for function, dimensions, scalars in plan.launches:
                    driver.launch(function, dimensions, library.stream, [*pointers, *scalars])
                library.finish(outputs)
            finally:
                library.close()
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _make_plan(
        self, layouts: tuple[Layout, ...], given: tuple[tuple[str, int], ...], device: int
    ) -> _Plan:
        lowered, sizes = self._lowered.choose(layouts, dict(given))
        if (actual := driver.architecture(device)) != self._arch.rstrip("af"):
            raise driver.DeviceError(
                f"The kernel is for {self._arch}, but GPU {device} is {actual}. Compile with "
                f'arch="{actual}".'
            )
        variant, program = self._variant(lowered), lowered.program
        launches = [
            (
                driver.load_function(variant.cubin, entry.name, device),
                entry.dimensions(sizes),
                [
                    np.ctypeslib.as_ctypes_type(t)(value)
                    for t, value in entry.scalars(layouts, sizes)
                ],
            )
            for entry in variant._emitted.entries
        ]
        body = [statement for launch in program.launches for statement in statements(launch)]
        zeroed = {store.buffer for store in body if isinstance(store, Store) and store.accumulate}
        outputs = list(written_shapes(program, sizes).items())
        return _Plan(outputs, zeroed, launches)


def compile(target: Runnable, arch: str | None = None) -> Kernel:
    """One kernel for every shape of a schedule, or of a fusion, which is scheduled automatically.

    A domain gives a kernel that counts its visits to each element. `arch` defaults to that of the
    first GPU; with one such as "sm_90", no GPU is needed until the kernel is called.
    """
    arch = driver.architecture(0) if arch is None else arch
    check_arch(arch)
    return Kernel(variants_of(target), arch)
