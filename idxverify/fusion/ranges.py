"""Tensors of indices, and the position of an extreme."""

import numbers
from collections.abc import Callable
from typing import Any

from idxverify.errors import InputError
from idxverify.expr import ExprLike, ceildiv
from idxverify.expr.recipes import recorded
from idxverify.fusion import reductions
from idxverify.fusion.elementwise import apply_ufunc, astype, where
from idxverify.fusion.movement import normalized_axes, reshape
from idxverify.fusion.operations import Elementwise, Range
from idxverify.fusion.sizes import Sizes
from idxverify.fusion.tensor import Tensor, expect_tensor, unnamed
from idxverify.ir import as_dtype, is_float

_HALF_KEY = 2**32


@recorded
def arange(
    start: ExprLike, stop: ExprLike | None = None, step: ExprLike = 1, dtype: Any = None
) -> Tensor:
    """The integers from `start` up to `stop`; with one end, from 0. All three may be sizes."""
    sizes = Sizes([])
    first, end, stride = map(
        sizes.simplify, (0, start, step) if stop is None else (start, stop, step)
    )
    sizes.require(stride != 0, "The step of arange must not be 0")
    count = sizes.simplify(ceildiv(end - first, stride))
    sizes.require(count >= 1, "arange must not be empty")
    integers = Tensor([count], as_dtype("int64"), Range((), first, stride), sizes.requirements)
    return (
        integers
        if dtype is None or as_dtype(dtype) == integers.dtype
        else astype(unnamed(integers), dtype)
    )


@recorded
def argmax(a: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """Where the largest element first is, or the first NaN. With no axis, in row-major order."""
    return _position_of(reductions.max, a, axis, keepdims, "argmax")


@recorded
def argmin(a: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """Where the smallest element first is, or the first NaN. With no axis, in row-major order."""
    return _position_of(reductions.min, a, axis, keepdims, "argmin")


def _position_of(
    extreme: Callable[..., Tensor], a: Tensor, axis: int | None, keepdims: bool, name: str
) -> Tensor:
    rank = expect_tensor(a, name).ndim
    if axis is None:
        found = _position_of(extreme, unnamed(reshape(a, -1)), 0, False, name)
        return reshape(found, [1] * rank) if keepdims else found
    if not isinstance(axis, numbers.Integral):
        raise InputError(f"{name} takes one axis, not {axis!r}.")
    [along] = normalized_axes(axis, rank, name)
    length = a.shape[along]
    positions = unnamed(reshape(unnamed(arange(length)), [length, *[1] * (rank - along - 1)]))
    if a.dtype.itemsize <= 4:
        return _by_one_reduction(a, positions, along, keepdims, extreme is reductions.max)
    is_it = unnamed(apply_ufunc("equal", a, extreme(a, along, keepdims=True)))
    if is_float(a.dtype):
        is_it = unnamed(is_it | unnamed(apply_ufunc("not_equal", a, a)))
    return reductions.min(unnamed(where(is_it, positions, length)), along, keepdims=keepdims)


def _by_one_reduction(
    a: Tensor, positions: Tensor, along: int, keepdims: bool, wants_largest: bool
) -> Tensor:
    """The largest of keys with an element's rank in the upper half, and its position below."""
    sizes = Sizes([a])
    sizes.require(a.shape[along] <= _HALF_KEY, "argmax and argmin have a longest axis")
    if is_float(a.dtype):
        floats = unnamed(astype(a, "float32")) if a.dtype.itemsize < 4 else a
        ordered = Elementwise((floats if wants_largest else unnamed(-floats),), "float_rank")
    else:
        integers = unnamed(astype(a, "int32")) if a.dtype.name != "int32" else a
        ordered = Elementwise((integers,), "astype" if wants_largest else "invert")
    ranks = unnamed(Tensor(a.shape, as_dtype("int32"), ordered, sizes.requirements))
    upper = unnamed(unnamed(astype(ranks, "int64")) * _HALF_KEY)
    keys = unnamed(upper | unnamed(_HALF_KEY - 1 - positions))
    return unnamed(~reductions.max(keys, along, keepdims=keepdims)) & _HALF_KEY - 1
