"""The element types."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from idxverify.errors import InputError

DType: TypeAlias = np.dtype[Any]

_NAMES = ("float32", "float16", "float64", "int64", "int32", "int16", "int8", "uint8", "bool")
DTYPES: dict[str, DType] = {name: np.dtype(name) for name in _NAMES}
DTYPES["bfloat16"] = np.dtype(ml_dtypes.bfloat16)
# A Triton launcher may take these, but a fusion cannot.
EIGHT_BIT_FLOATS = {x: np.dtype(getattr(ml_dtypes, x)) for x in ("float8_e4m3fn", "float8_e5m2")}


def as_dtype(dtype: Any) -> DType:
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    try:
        name = dtype if isinstance(dtype, str) and dtype in DTYPES else np.dtype(dtype).name
    except (TypeError, ValueError):
        name = None
    if name not in DTYPES or dtype is None:
        raise InputError(f"The type {dtype!r} is not supported. Use one of {', '.join(DTYPES)}.")
    return DTYPES[name]


def is_float(dtype: DType) -> bool:
    return "float" in dtype.name


def accumulator_type(dtype: DType) -> DType:
    return (
        DTYPES["float32" if dtype.itemsize < 8 else "float64"]
        if is_float(dtype)
        else DTYPES["int64"]
    )


def neutral(function: str, dtype: DType) -> Any:
    """What "add", "maximum" or "minimum" can be given without changing the result."""
    if function == "add":
        return dtype.type(0)
    ends = (-np.inf, np.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return dtype.type(ends[0] if function == "maximum" else ends[1])


def convert(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """Rounded once. Some releases of ml_dtypes reach bfloat16 through float32, and round twice."""
    if dtype.name == "bfloat16" and array.dtype.name in ("int32", "int64", "float64"):
        array = _odd_float32(array)
    return array.astype(dtype)


def _odd_float32(array: NDArray[Any]) -> NDArray[np.float32]:
    """An inexact value becomes its neighbour whose last bit is set, which is never a tie."""
    if array.dtype.name == "int64":  # a float64 drops up to 11 bits
        inexact = (np.abs(array.astype(np.float64)) >= 2**53) & (array & 2047 != 0)
        array = np.where(inexact, array & ~2047 | 2048, array)
    wide = array.astype(np.float64)
    nearest = wide.astype(np.float32)
    toward_zero = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(wide))
    odd: NDArray[np.float32] = (toward_zero | (nearest != wide)).view(np.float32)
    return odd
