"""One call of a jitted function: on a GPU, in the simulator, or on empty arrays."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cuda_backend import driver
from cuda_backend.arrays import Library, device_of
from cuda_backend.builds import Builds, Variant
from cuda_backend.host_arrays import from_numpy, is_torch, to_numpy
from cuda_backend.parameters import picking
from cuda_backend.tracing.functions import Results, Traced
from cuda_backend.tracing.scalars import Argument, Float, getter
from idxverify import lower
from idxverify.auto import automatic_variants
from idxverify.errors import InputError
from idxverify.expr import Point
from idxverify.ir.calls import Layout
from idxverify.simulator import running as simulator

SIMULATE = "IDXVERIFY_SIMULATE"


def is_simulating() -> bool:
    return os.environ.get(SIMULATE, "0") not in ("", "0")


def expect_a_gpu(arrays: Sequence[Any]) -> None:
    if not driver.gpu_available():
        raise driver.DeviceError(
            f"A jitted function runs on a GPU, or in the simulator if {SIMULATE}=1 is in the "
            f"environment, and there is neither. {driver.why_no_gpu()}"
        )
    if any(is_torch(array) and not array.is_cuda for array in arrays):
        raise InputError(f"A tensor is not on the GPU. Use .cuda(), or set {SIMULATE}=1.")


class Specialization:
    """One trace of a function, with its kernels."""

    def __init__(self, traced: Traced) -> None:
        self.traced = traced
        self.lowered: lower.Variants = automatic_variants(traced.fusion)
        self.builds: dict[str, Builds] = {}
        self.float_types = [
            x.dtype for x in traced.fusion.inputs[len(traced.fusion.inputs) - len(traced.floats) :]
        ]

    def builds_for(self, arch: str) -> Builds:
        return self.builds.setdefault(arch, Builds(self.lowered, arch, len(self.traced.floats)))

    def with_floats(self, layouts: Sequence[Layout]) -> list[Layout]:
        return [*layouts, *(Layout(dtype.name, (), (), 0) for dtype in self.float_types)]

    def variant(
        self, layouts: Sequence[Layout], sizes: Point, arch: str, in_place: bool
    ) -> Variant:
        updates = self.traced.results.updates if in_place else {}
        return self.builds_for(arch).choose(self.with_floats(layouts), sizes, updates)[0]

    def simulate(self, arrays: Sequence[Any], arguments: Sequence[Any], sizes: Point) -> list[Any]:
        pairs = zip(self.traced.floats, self.float_types, strict=True)
        with np.errstate(over="ignore"):
            floats = [
                np.asarray(getter(number, sizes)(arguments), dtype) for number, dtype in pairs
            ]
        inputs = [*map(to_numpy, arrays), *floats]
        variant, sizes = self.lowered.choose(list(map(simulator.layout_of, inputs)), sizes)
        return [from_numpy(x, arrays[0]) for x in simulator.run(variant.program, inputs, sizes)]


class GpuCall:
    """For arrays of given shapes and strides. It runs in place only where that is proved safe."""

    def __init__(
        self,
        specialization: Specialization,
        library: Library,
        arrays: Sequence[Any],
        sizes: Point,
        in_place: bool,
    ) -> None:
        device, layouts = device_of(library, arrays), list(map(library.layout, arrays))
        arch = driver.architecture(device)
        variant = specialization.variant(layouts, sizes, arch, in_place and not library.copies)
        every = specialization.with_floats(layouts)
        self.plan = specialization.builds_for(arch).plan(variant, every, sizes, device)
        self.floats_of = _getter_of_all(specialization.traced.floats, sizes)
        self.results = specialization.traced.results


def _getter_of_all(
    floats: Sequence[Float], sizes: Point
) -> Callable[[Sequence[Any]], Sequence[Any]]:
    positions = [number.position for number in floats if isinstance(number, Argument)]
    if len(positions) == len(floats):
        return picking(positions)
    getters = [getter(number, sizes) for number in floats]
    return lambda arguments: [get(arguments) for get in getters]


def finish(results: Results, outputs: Sequence[Any], arrays: Sequence[Any]) -> Any:
    """What was not updated in place is copied there."""
    for output, changed in results.updates.items():
        if outputs[output] is not arrays[changed]:
            arrays[changed][...] = outputs[output]
    return results.arranged(outputs, arrays)


def refuse_overlap(results: Results, arrays: Sequence[Any], names: Sequence[str]) -> None:
    """The trace has taken its arguments to be apart."""
    spans = list(map(_span, arrays))
    for changed in results.updates.values():
        low, high = spans[changed]
        for other, (start, stop) in enumerate(spans):
            if other != changed and start < high and low < stop:
                raise InputError(
                    f"{names[changed]} is changed in place, and shares memory with {names[other]}. "
                    "Pass a copy of one."
                )


def _span(array: Any) -> tuple[int, int]:
    """Its first byte's address, and that past its last."""
    if is_torch(array):
        start, steps = array.data_ptr(), [step * array.itemsize for step in array.stride()]
    else:
        start, steps = (
            array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr,
            array.strides,
        )
    reach = [(extent - 1) * step for extent, step in zip(array.shape, steps, strict=True)]
    return start + sum(min(x, 0) for x in reach), start + array.itemsize + sum(
        max(x, 0) for x in reach
    )
