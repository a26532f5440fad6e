"""NumPy, PyTorch and CuPy arrays, as a launch sees them."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from cuda_backend.driver import call
from idxverify.errors import InputError
from idxverify.ir import VECTOR_BYTES, DType
from idxverify.ir.calls import Layout, viewed


class Library(ABC):
    """One call's view of an array library. `layout` and `device` run once for each `key`."""

    copies = False  # to the device and back, so that arrays may overlap

    @abstractmethod
    def key(self, array: Any) -> Hashable: ...

    @abstractmethod
    def layout(self, array: Any) -> Layout: ...

    @abstractmethod
    def device(self, array: Any) -> int: ...

    @abstractmethod
    def stream(self, device: int) -> int: ...

    @abstractmethod
    def address(self, array: Any) -> int: ...

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any: ...

    @abstractmethod
    def viewed(self, memory: Any, view: Layout) -> Any: ...

    def overwrite(self, targets: Sequence[Any]) -> None:  # noqa: B027
        """Tell the library that a launch is about to write to the caller's arrays."""

    def finish(self, outputs: Sequence[Any]) -> None:  # noqa: B027
        """Make the outputs hold their results."""

    def close(self) -> None:  # noqa: B027
        """Free what the call borrowed."""


class _Torch(Library):
    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._dtypes: dict[DType, Any] = {}

    def key(self, array: Any) -> Hashable:
        if array.layout is not self._torch.strided or array.is_nested:
            raise InputError(
                "Sparse and nested tensors are not supported. Use .to_dense() or .unbind()."
            )
        try:
            address = array.data_ptr()
        except (RuntimeError, ValueError) as error:
            raise _no_storage(array) from error
        # Without storage, a view's address is its offset from null.
        if address <= array.storage_offset() * array.element_size() and array.numel():
            raise _no_storage(array)
        if array.is_neg():
            raise InputError("Lazily negated tensors are not supported. Use .clone().")
        return array.dtype, array.shape, array.stride(), array.get_device(), address % VECTOR_BYTES

    def layout(self, array: Any) -> Layout:
        dtype = str(array.dtype).removeprefix("torch.")
        return Layout(dtype, tuple(array.shape), array.stride(), array.data_ptr() % VECTOR_BYTES)

    def device(self, array: Any) -> int:
        if not array.is_cuda:
            raise InputError(f"The tensors must be on one GPU, not on {array.device}. Use .cuda().")
        return int(array.get_device())

    def stream(self, device: int) -> int:
        # The public current_stream builds a Stream object, which costs more than the launch.
        return int(self._torch._C._cuda_getCurrentRawStream(device))

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any:
        if dtype not in self._dtypes:
            self._dtypes[dtype] = getattr(self._torch, dtype.name)
        return self._torch.empty(shape, dtype=self._dtypes[dtype], device=device)

    def viewed(self, memory: Any, view: Layout) -> Any:
        return memory.as_strided(view.shape, view.strides)

    def overwrite(self, targets: Sequence[Any]) -> None:
        for target in targets:
            if target.requires_grad and self._torch.is_grad_enabled():
                base = target if target._base is None else target._base
                if base.grad_fn is not None:
                    raise InputError(
                        "out is a result that autograd has recorded, so gradients would flow to "
                        "what it held before. Give it its own memory, or pass out.detach()."
                    )
        for target in targets:  # so that a backward pass that saved the old values raises
            self._torch.autograd.graph.increment_version(target)


def _no_storage(tensor: Any) -> InputError:
    return InputError(
        f"This {type(tensor).__name__} has no storage of its own for a kernel to use: it is a "
        "wrapper, a meta or fake tensor, or was freed. Pass the plain tensor that holds the data, "
        "such as a DTensor's .to_local() or a MaskedTensor's .get_data()."
    )


class _CuPy(Library):
    def __init__(self) -> None:
        self._cupy = sys.modules["cupy"]

    def key(self, array: Any) -> Hashable:
        place = array.data.device_id, array.data.ptr % VECTOR_BYTES
        return array.dtype, array.shape, array.strides, place

    def layout(self, array: Any) -> Layout:
        if any(offset % array.itemsize for offset in (array.data.ptr, *array.strides)):
            raise InputError("An array's elements lie off their natural boundaries. Use .copy().")
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return Layout(array.dtype.name, array.shape, strides, array.data.ptr % VECTOR_BYTES)

    def device(self, array: Any) -> int:
        return int(array.data.device_id)

    def stream(self, device: int) -> int:
        return int(self._cupy.cuda.get_current_stream(device).ptr)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any:
        with self._cupy.cuda.Device(device):
            return self._cupy.empty(shape, dtype)

    def viewed(self, memory: Any, view: Layout) -> Any:
        steps = tuple(stride * memory.itemsize for stride in view.strides)
        return self._cupy.ndarray(view.shape, memory.dtype, memory.data, steps)


class _NumPy(Library):
    """Host arrays are copied to the first GPU and back, and become contiguous on the way."""

    copies = True

    def __init__(self) -> None:
        self._mirrors: dict[int, int] = {}

    def key(self, array: Any) -> Hashable:
        return array.dtype, array.shape

    def layout(self, array: Any) -> Layout:
        strides = tuple(int(np.prod(array.shape[k + 1 :])) for k in range(array.ndim))
        return Layout(array.dtype.name, array.shape, strides, 0)

    def device(self, array: Any) -> int:
        return 0

    def stream(self, device: int) -> int:
        return 0

    def address(self, array: Any) -> int:
        if id(array) not in self._mirrors:
            packed = np.ascontiguousarray(
                array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None
            )
            call("cuMemcpyHtoD", self._mirror(array), packed.ctypes.data, packed.nbytes)
        return self._mirrors[id(array)]

    def empty(self, shape: tuple[int, ...], dtype: DType, device: int) -> Any:
        self._mirror(array := np.empty(shape, dtype))
        return array

    def viewed(self, memory: Any, view: Layout) -> Any:
        return viewed(memory, view)

    def _mirror(self, array: Any) -> int:
        self._mirrors[id(array)] = int(call("cuMemAlloc", array.nbytes))
        return self._mirrors[id(array)]

    def finish(self, outputs: Sequence[Any]) -> None:
        for array in outputs:
            call("cuMemcpyDtoH", array.ctypes.data, self._mirrors[id(array)], array.nbytes)

    def close(self) -> None:
        for address in self._mirrors.values():
            call("cuMemFree", address)


_on_device: dict[tuple[type, ...], Library] = {}  # these keep nothing of a call


def library_of(arrays: Sequence[Any]) -> Library:
    if (types := tuple(map(type, arrays))) in _on_device:
        return _on_device[types]
    if all(isinstance(array, np.ndarray | np.generic) for array in arrays):
        return _NumPy()
    for module, name, library in (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy)):
        kind = getattr(sys.modules.get(module), name, ())
        if all(isinstance(array, kind) for array in arrays):
            return _on_device.setdefault(types, library())
    kinds = ", ".join(f"{kind.__module__}.{kind.__name__}" for kind in types)
    raise InputError(f"Pass arrays that are all NumPy, all PyTorch or all CuPy, not {kinds}.")


def device_of(library: Library, arrays: Sequence[Any]) -> int:
    device, *others = {library.device(array) for array in arrays} or {0}
    if others:
        raise InputError(f"The arrays must be on one GPU, not on {device} and {others[0]}.")
    return device
