"""Any library's arrays as NumPy's and back, for the simulator and for empty arrays."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idxverify.ir import VECTOR_BYTES, DType, as_dtype
from idxverify.ir.calls import Layout
from idxverify.ir.dtypes import DTYPES


def is_torch(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_cupy(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_torch(value) or is_cupy(value)


def dtype_of(array: Any) -> DType:
    return as_dtype(array.dtype)


def layout_on_a_gpu(array: Any) -> Layout:
    """For an array that may not be on one. A NumPy array is made contiguous on its way."""
    itemsize, shape = dtype_of(array).itemsize, tuple(array.shape)
    if is_torch(array):
        strides, start = tuple(array.stride()), array.storage_offset() * itemsize
    elif is_cupy(array):
        strides, start = tuple(step // itemsize for step in array.strides), array.data.ptr
    else:
        strides, start = tuple(int(np.prod(shape[k + 1 :])) for k in range(len(shape))), 0
    return Layout(dtype_of(array).name, shape, strides, start % VECTOR_BYTES)


def to_numpy(array: Any) -> NDArray[Any]:
    if not is_torch(array):
        return np.asarray(array.get() if is_cupy(array) else array)
    torch, on_host = sys.modules["torch"], array.detach().cpu()
    is_bfloat16 = array.dtype == torch.bfloat16
    return np.asarray((on_host.view(torch.int16) if is_bfloat16 else on_host).numpy()).view(
        dtype_of(array)
    )


def from_numpy(array: NDArray[Any], like: Any) -> Any:
    if is_cupy(like):
        with like.device:
            return sys.modules["cupy"].asarray(array)
    if not is_torch(like):
        return array
    torch, is_bfloat16 = sys.modules["torch"], array.dtype == DTYPES["bfloat16"]
    result = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), device=like.device)
    source = torch.from_numpy(array.view("int16") if is_bfloat16 else array)
    return result.copy_(source.view(result.dtype))
