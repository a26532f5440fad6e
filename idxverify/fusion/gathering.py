"""Taking elements at indices that are data."""

import numbers

from idxverify.errors import InputError
from idxverify.expr import ONE
from idxverify.expr.recipes import recorded
from idxverify.fusion.movement import normalized_axes, reshape
from idxverify.fusion.operations import TakeAlong, is_unit
from idxverify.fusion.sizes import Sizes
from idxverify.fusion.tensor import Tensor, expect_tensor, unnamed


@recorded
def take_along_axis(x: Tensor, indices: Tensor, axis: int = -1) -> Tensor:
    """For each place in `indices`, the element of `x` that it names along the axis.

    The two have one rank, and broadcast on the other axes. A negative index counts from the end.
    """
    along = _checked_axis(x, indices, axis, "take_along_axis")
    reason = f"The shapes {list(x.shape)} and {list(indices.shape)} must broadcast off axis {along}"
    if x.ndim != indices.ndim:
        raise InputError(f"{reason}, but differ in rank.")
    sizes, shape = Sizes([x, indices]), list(indices.shape)
    for position, extent in enumerate(x.shape):
        if position == along or is_unit(extent):
            continue
        if is_unit(shape[position]):
            shape[position] = extent
        else:
            sizes.require(extent == shape[position], reason)
    return Tensor(shape, x.dtype, TakeAlong((x, indices), along), sizes.requirements)


@recorded
def take(x: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    """The slices of `x` that `indices` names along the axis or, for None, its flat elements."""
    if axis is None:
        x, axis = unnamed(reshape(expect_tensor(x, "take"), -1)), 0
    along = _checked_axis(x, indices, axis, "take")
    before, after = x.shape[:along], x.shape[along + 1 :]
    in_line = unnamed(reshape(indices, [*[ONE] * len(before), -1, *[ONE] * len(after)]))
    taken = take_along_axis(x, in_line, along)
    return (
        taken if indices.ndim == 1 else reshape(unnamed(taken), [*before, *indices.shape, *after])
    )


def _checked_axis(x: Tensor, indices: Tensor, axis: int, function: str) -> int:
    if expect_tensor(indices, function).dtype.kind not in "iu":
        raise InputError(f"{function} takes integer indices, not {indices.dtype}.")
    if not isinstance(axis, numbers.Integral):
        raise InputError(f"{function} takes one axis, not {axis!r}.")
    return normalized_axes(axis, expect_tensor(x, function).ndim, function)[0]
