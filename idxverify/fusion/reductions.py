"""Sums, means, maxima and minima, with NumPy's meaning and argument names."""

import numpy as np

from idxverify.expr import ONE, product
from idxverify.expr.recipes import recorded
from idxverify.fusion.elementwise import as_type
from idxverify.fusion.movement import Axes, normalized_axes
from idxverify.fusion.operations import Reduce
from idxverify.fusion.tensor import Tensor, expect_tensor
from idxverify.ir import DType, is_float


@recorded
def sum(a: Tensor, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The sum along the given axes, or along all.

    Floats are added in at least float32 and rounded once. Other types give int64.
    """
    dtype = a.dtype if is_float(expect_tensor(a, "sum").dtype) else np.dtype("int64")
    return _reduce(a, "sum", axis, keepdims, dtype)


@recorded
def mean(a: Tensor, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean along the given axes, or along all.

    Floats are added in at least float32 and rounded once. Other types give float64.
    """
    dtype = a.dtype if is_float(expect_tensor(a, "mean").dtype) else np.dtype("float64")
    return _reduce(a, "mean", axis, keepdims, dtype)


@recorded
def max(a: Tensor, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The largest element, or NaN if there is one."""
    return _reduce(a, "max", axis, keepdims, expect_tensor(a, "max").dtype)


@recorded
def min(a: Tensor, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element, or NaN if there is one."""
    return _reduce(a, "min", axis, keepdims, expect_tensor(a, "min").dtype)


def _reduce(a: Tensor, name: str, axis: Axes | None, keepdims: bool, dtype: DType) -> Tensor:
    axes = tuple(range(a.ndim) if axis is None else sorted(normalized_axes(axis, a.ndim, name)))
    if not axes:
        return as_type(a, dtype)
    shape = [ONE if k in axes else n for k, n in enumerate(a.shape) if keepdims or k not in axes]
    count = product(a.shape[k] for k in axes) if name == "mean" else ONE
    operation = Reduce((a,), name, axes, bool(keepdims), count)
    return Tensor(shape, dtype, operation, a.requirements)
