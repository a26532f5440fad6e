"""A call with all worked out that does not depend on where its arrays are."""

import ctypes
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from cuda_backend import driver
from cuda_backend.arrays import Library
from cuda_backend.emit import Source
from cuda_backend.index_errors import IndexErrors
from idxverify.errors import InputError
from idxverify.expr import Point
from idxverify.ir import VECTOR_BYTES, Program, stores_in
from idxverify.ir.calls import Layout, written_shapes


class LaunchPlan:
    def __init__(
        self,
        program: Program,
        source: Source,
        cubin: bytes,
        layouts: Sequence[Layout],
        sizes: Point,
        device: int,
        index_errors: IndexErrors | None = None,
    ) -> None:
        if program.gathers and index_errors is None:
            index_errors = IndexErrors(device)
        self._index_errors = index_errors
        self._device, self._outputs = device, len(program.outputs)
        shapes = written_shapes(program, sizes)
        self._written = [(each.shape, buffer.dtype) for buffer, each in shapes.items()]
        self._views = {
            k: x.view for k, x in enumerate(map(shapes.get, program.outputs)) if x and x.view
        }
        self._bytes = [math.prod(shape) * dtype.itemsize for shape, dtype in self._written]
        arrays = len(layouts) - source.passing.floats
        self._in_place = dict(source.passing.in_place)
        self._reaches = [_reach(layout) for layout in layouts[:arrays]] + [
            (0, n) for n in self._bytes
        ]
        added_to = {store.buffer for store in stores_in(program.body) if store.accumulate}
        self._zeroed = [k for k, buffer in enumerate(shapes) if buffer in added_to]
        # Every launch reads its pointers from this one table, which a call fills under the lock.
        count, self._lock = arrays + len(shapes), threading.Lock()
        self._pointers: Any = (ctypes.c_uint64 * count)()
        table = [ctypes.addressof(self._pointers) + 8 * k for k in range(count)]
        self._floats = [np.ctypeslib.as_ctypes_type(x.dtype)() for x in layouts[arrays:]]
        table[arrays:arrays] = map(ctypes.addressof, self._floats)
        self._launches, self._kept_alive = [], []
        for entry in source.entries:
            typed = entry.scalars(layouts, sizes, index_errors.address if index_errors else 0)
            scalars = [np.ctypeslib.as_ctypes_type(kind)(value) for kind, value in typed]
            addresses = [*table, *map(ctypes.addressof, scalars)]
            arguments = (ctypes.c_void_p * len(addresses))(*addresses)
            function = driver.load_function(cubin, entry.name, device)
            self._launches.append((function, entry.dimensions(sizes), ctypes.addressof(arguments)))
            self._kept_alive.append((scalars, arguments))

    def check_outputs(self, given: Sequence[Layout], *, are_copied: bool) -> None:
        if len(given) != self._outputs:
            raise InputError(f"out needs {self._outputs} arrays, not {len(given)}.")
        for k, (layout, (shape, dtype)) in enumerate(zip(given, self._written, strict=False)):
            view = self._views.get(k)
            shape = shape if view is None else view.shape
            if (layout.shape, layout.dtype) != (shape, dtype.name):
                raise InputError(f"out must be {dtype}{shape}, not {layout.dtype}{layout.shape}.")
            if view is not None and layout != view and not are_copied:
                raise InputError(
                    f"out must have the allocated strides {view.strides}, and be aligned to "
                    f"{VECTOR_BYTES} bytes."
                )
            if view is None and (layout.misalignment or not layout.is_contiguous):
                raise InputError(f"out must be contiguous, and aligned to {VECTOR_BYTES} bytes.")

    def run(
        self,
        library: Library,
        arrays: Sequence[Any],
        out: Sequence[Any],
        floats: Sequence[float] = (),
    ) -> Sequence[Any]:
        device, direct = self._device, () if library.copies else out
        if self._index_errors is not None:  # of an earlier call
            self._index_errors.raise_if_seen()
        changed = driver.enter(device)
        try:
            if self._in_place:
                written = self._with_inputs_as_outputs(library, arrays)
            else:
                fresh = [library.empty(*kind, device) for kind in self._written[len(direct) :]]
                written = [*direct, *fresh]
            addresses = [library.address(array) for array in (*arrays, *written)]
            if 0 in addresses:  # as a new output's is, under a mode that fakes tensors
                raise InputError("An array has no storage. Call the kernel outside any tracing.")
            if direct:
                self._refuse_overlap(addresses, len(arrays))
                library.overwrite(direct)
            for address in addresses[len(arrays) :]:
                if address % VECTOR_BYTES:
                    raise driver.DeviceError("The allocator gave a misaligned output.")
            stream = driver.stream_at(library.stream(device))
            for k in self._zeroed:
                driver.call(
                    "cuMemsetD8Async", addresses[len(arrays) + k], 0, self._bytes[k], stream
                )
            with self._lock:
                self._pointers[:] = addresses
                for number, value in enumerate(floats):
                    self._floats[number].value = value
                for function, dimensions, arguments in self._launches:
                    driver.call("cuLaunchKernel", function, *dimensions, 0, stream, arguments, 0)
            library.finish(results := written[: self._outputs])
            for k, view in () if direct else self._views.items():
                results[k] = library.viewed(results[k], view)
        finally:
            library.close()
            driver.leave(changed)
        if self._index_errors is not None and library.copies:  # which has waited for the GPU
            self._index_errors.raise_if_seen()
        for target, result in zip(out if library.copies else (), results, strict=False):
            target[...] = result
        return out or results

    def _with_inputs_as_outputs(self, library: Library, arrays: Sequence[Any]) -> list[Any]:
        library.overwrite([arrays[input] for input in self._in_place.values()])
        return [
            arrays[self._in_place[k]] if k in self._in_place else library.empty(*kind, self._device)
            for k, kind in enumerate(self._written)
        ]

    def _refuse_overlap(self, addresses: Sequence[int], inputs: int) -> None:
        pairs = zip(addresses, self._reaches, strict=True)
        spans = [(address + low, address + high) for address, (low, high) in pairs]
        for k in range(inputs, inputs + self._outputs):
            if any(low < spans[k][1] and spans[k][0] < high for low, high in spans[:k]):
                raise InputError("out overlaps an input or another output. Give it its own memory.")


def _reach(layout: Layout) -> tuple[int, int]:
    """The bytes that an array spans, from its first element."""
    steps = [(n - 1) * stride for n, stride in zip(layout.shape, layout.strides, strict=True)]
    size = np.dtype(layout.dtype).itemsize
    return size * sum(min(step, 0) for step in steps), size * (1 + sum(max(s, 0) for s in steps))
