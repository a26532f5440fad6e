"""NumPy, PyTorch and CuPy arrays, as a launch sees them."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from cuda_backend.driver import call
from idxverify.errors import InputError
from idxverify.ir import VECTOR_BYTES, DType
from idxverify.ir.calls import Layout


class Library(ABC):
    """The arrays of one call, which all come from one library and live on one device."""

    device: int
    stream: int

    @abstractmethod
    def layout(self, array: Any) -> Layout: ...

    @abstractmethod
    def address(self, array: Any) -> int: ...

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any: ...

    def finish(self, outputs: Sequence[Any]) -> None:  # noqa: B027
        """Make the outputs hold their results."""

    def close(self) -> None:  # noqa: B027
        """Free what the call borrowed."""


class _Torch(Library):
    def __init__(self, arrays: Sequence[Any]) -> None:
        self._torch, self._place = sys.modules["torch"], arrays[0].device
        if not all(array.is_cuda and array.device == self._place for array in arrays):
            places = ", ".join(str(array.device) for array in arrays)
            raise InputError(f"The tensors must be on one GPU, not on {places}. Use .to('cuda').")
        if any(array.layout != self._torch.strided or array.is_neg() for array in arrays):
            raise InputError("Sparse and lazily negated tensors are not supported. Use .clone().")
        self.device = self._place.index
        self.stream = self._torch.cuda.current_stream(self._place).cuda_stream

    def layout(self, array: Any) -> Layout:
        dtype = str(array.dtype).removeprefix("torch.")
        return Layout(dtype, tuple(array.shape), array.stride(), array.data_ptr() % VECTOR_BYTES)

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype.name), device=self._place)


class _CuPy(Library):
    def __init__(self, arrays: Sequence[Any]) -> None:
        self._cupy, self._place = sys.modules["cupy"], arrays[0].device
        if any(array.device != self._place for array in arrays):
            places = ", ".join(str(array.device.id) for array in arrays)
            raise InputError(f"The arrays must be on one GPU, not on {places}. Copy them to one.")
        self.device = self._place.id
        self.stream = self._cupy.cuda.get_current_stream(self.device).ptr

    def layout(self, array: Any) -> Layout:
        if any(offset % array.itemsize for offset in (array.data.ptr, *array.strides)):
            raise InputError("An array's elements lie off their natural boundaries. Use .copy().")
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return Layout(array.dtype.name, array.shape, strides, array.data.ptr % VECTOR_BYTES)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        with self._place:
            return self._cupy.empty(shape, dtype)


class _NumPy(Library):
    """Host arrays are copied to the first GPU and back, and become contiguous on the way."""

    device = stream = 0

    def __init__(self) -> None:
        self._mirrors: dict[int, int] = {}

    def layout(self, array: Any) -> Layout:
        strides = tuple(int(np.prod(array.shape[k + 1 :])) for k in range(array.ndim))
        return Layout(array.dtype.name, array.shape, strides, 0)

    def address(self, array: Any) -> int:
        if id(array) not in self._mirrors:
            packed = np.ascontiguousarray(
                array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None
            )
            call("cuMemcpyHtoD", self._mirror(array), packed.ctypes.data, packed.nbytes)
        return self._mirrors[id(array)]

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        self._mirror(array := np.empty(shape, dtype))
        return array

    def _mirror(self, array: Any) -> int:
        self._mirrors[id(array)] = int(call("cuMemAlloc", array.nbytes))
        return self._mirrors[id(array)]

    def finish(self, outputs: Sequence[Any]) -> None:
        for array in outputs:
            call("cuMemcpyDtoH", array.ctypes.data, self._mirrors[id(array)], array.nbytes)

    def close(self) -> None:
        for address in self._mirrors.values():
            call("cuMemFree", address)


def library_of(arrays: Sequence[Any]) -> Library:
    if all(isinstance(array, np.ndarray | np.generic) for array in arrays):
        return _NumPy()
    for module, name, library in (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy)):
        kind = getattr(sys.modules.get(module), name, ())
        if all(isinstance(array, kind) for array in arrays):
            return library(arrays)
    kinds = ", ".join(f"{type(a).__module__}.{type(a).__name__}" for a in arrays)
    raise InputError(f"Pass arrays that are all NumPy, all PyTorch or all CuPy, not {kinds}.")
