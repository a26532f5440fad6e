"""Operations that move elements, with NumPy's meaning and argument names."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from idxverify.errors import InputError
from idxverify.expr import ONE, ZERO, Expr, ExprLike, Op, as_integer, product
from idxverify.expr.parse import listed
from idxverify.expr.recipes import recorded
from idxverify.fusion.elementwise import common_dtype, promoted
from idxverify.fusion.operations import (
    Broadcast,
    Concat,
    Extend,
    Pad,
    Permute,
    Reshape,
    Roll,
    is_unit,
)
from idxverify.fusion.sizes import Sizes
from idxverify.fusion.tensor import Tensor, expect_tensor, unnamed

ShapeLike = ExprLike | Iterable[ExprLike]
Axes = int | Sequence[int]


def normalized_axes(
    axis: Axes, ndim: int, function: str, *, repeats: bool = False
) -> tuple[int, ...]:
    try:
        return tuple(normalize_axis_tuple(listed(axis), ndim, allow_duplicate=repeats))
    except (TypeError, ValueError) as error:
        raise InputError(f"{function}: {error}.") from None


@recorded
def reshape(a: Tensor, shape: ShapeLike) -> Tensor:
    """The same elements in row-major order. One extent may be -1, to be worked out."""
    sizes = Sizes([expect_tensor(a, "reshape")])
    extents = [sizes.simplify(extent) for extent in listed(shape)]
    reason = f"Reshaping {list(a.shape)} to {extents} must keep the number of elements"
    free = [k for k, extent in enumerate(extents) if extent.op is Op.CONST and extent.value == -1]
    if len(free) > 1:
        raise InputError(f"reshape can work out one extent, but {extents} leaves {len(free)} open.")
    known = [extent for k, extent in enumerate(extents) if k not in free]
    for extent in known:
        sizes.require(extent >= 1, f"The shape {extents} must not be empty")
    total = product(a.shape)
    if free:
        extents[free[0]] = sizes.simplify(total // product(known))
        sizes.require(total % product(known) == 0, reason)
        sizes.require(extents[free[0]] >= 1, reason)
    else:
        sizes.require(total == product(extents), reason)
    groups = _matching_runs(a.shape, extents, sizes)
    return Tensor(extents, a.dtype, Reshape((a,), groups), sizes.requirements)


def _matching_runs(
    old: Sequence[Expr], new: Sequence[Expr], sizes: Sizes
) -> tuple[tuple[int, int], ...]:
    """Cut both shapes wherever they agree, so that an axis that is left alone keeps its index."""
    runs = []
    while old and new:
        counts = ((i, j) for i in range(len(old) + 1) for j in range(len(new) + 1) if i + j)
        same = (
            c
            for c in sorted(counts, key=sum)
            if sizes.equal(product(old[: c[0]]), product(new[: c[1]]))
        )
        runs.append(run := next(same, (len(old), len(new))))
        old, new = old[run[0] :], new[run[1] :]
    return (*runs, (len(old), len(new)))


@recorded
def permute_dims(a: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Axis k of the result is axis `axes[k]` of `a`. By default the axes are reversed."""
    ndim = expect_tensor(a, "permute_dims").ndim
    order = (
        tuple(reversed(range(ndim)))
        if axes is None
        else normalized_axes(axes, ndim, "permute_dims")
    )
    if len(order) != ndim:
        raise InputError(f"permute_dims: {axes} must name each of the {ndim} axes of {a} once.")
    return Tensor([a.shape[k] for k in order], a.dtype, Permute((a,), order), a.requirements)


@recorded
def expand_dims(a: Tensor, axis: Axes) -> Tensor:
    """`a` with new axes of extent 1, which broadcast, at these positions of the result."""
    ndim = expect_tensor(a, "expand_dims").ndim + len(listed(axis))
    new, extents = normalized_axes(axis, ndim, "expand_dims"), iter(a.shape)
    shape = [ONE if k in new else next(extents) for k in range(ndim)]
    groups = tuple((int(k not in new), 1) for k in range(ndim))
    return Tensor(shape, a.dtype, Reshape((a,), groups), a.requirements)


@recorded
def squeeze(a: Tensor, axis: Axes | None = None) -> Tensor:
    """`a` without the given axes of extent 1; by default, without all that are the constant 1."""
    sizes = Sizes([expect_tensor(a, "squeeze")])
    units = [k for k, extent in enumerate(a.shape) if is_unit(extent)]
    gone = units if axis is None else normalized_axes(axis, a.ndim, "squeeze")
    for k in gone:
        sizes.require(a.shape[k] == 1, f"Axis {k} of {list(a.shape)} must be 1 to be squeezed")
    shape = [extent for k, extent in enumerate(a.shape) if k not in gone]
    groups = tuple((1, int(k not in gone)) for k in range(a.ndim))
    return Tensor(shape, a.dtype, Reshape((a,), groups), sizes.requirements)


@recorded
def broadcast_to(array: Tensor, shape: ShapeLike) -> Tensor:
    """`array` repeated along its broadcast axes and along new leading ones."""
    sizes = Sizes([expect_tensor(array, "broadcast_to")])
    extents = [sizes.simplify(extent) for extent in listed(shape)]
    reason = f"{list(array.shape)} must broadcast to {extents}"
    if len(extents) < array.ndim:
        raise InputError(f"{reason}, which has fewer axes.")
    for extent in extents:
        sizes.require(extent >= 1, f"The shape {extents} must not be empty")
    for old, new in zip(reversed(array.shape), reversed(extents), strict=False):
        if not is_unit(old):
            sizes.require(old == new, reason)
    return Tensor(extents, array.dtype, Broadcast((array,)), sizes.requirements)


@recorded
def concat(arrays: Sequence[Tensor], axis: int | None = 0) -> Tensor:
    """The tensors one after another along an axis or, for None, flattened."""
    if not isinstance(arrays, Sequence) or not arrays:
        raise InputError("concat takes a list of one tensor or more.")
    dtype = common_dtype("concat", *(expect_tensor(array, "concat") for array in arrays))
    parts = [promoted(unnamed(reshape(x, -1)) if axis is None else x, dtype) for x in arrays]
    [along] = normalized_axes(axis or 0, parts[0].ndim, "concat")
    sizes, shape = Sizes(parts), list(parts[0].shape)
    reason = f"Shapes {[list(part.shape) for part in parts]} must agree on all axes but {along}"
    for part in parts[1:]:
        if part.ndim != len(shape):
            raise InputError(f"{reason}, but differ in rank.")
        for k in (k for k in range(part.ndim) if k != along):
            sizes.require(part.shape[k] == shape[k], reason)
        shape[along] = sizes.simplify(shape[along] + part.shape[along])
    return Tensor(shape, dtype, Concat(tuple(parts), along), sizes.requirements)


@recorded
def stack(arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Tensors of one shape, side by side along a new axis."""
    if not isinstance(arrays, Sequence) or not arrays or not isinstance(axis, numbers.Integral):
        raise InputError("stack takes a list of one tensor or more, and one axis.")
    return concat([unnamed(expand_dims(expect_tensor(x, "stack"), axis)) for x in arrays], axis)


@recorded
def pad(array: Tensor, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Tensor:
    """`array` with a border: `(before, after)` for each axis, or for all.

    The mode is "constant", "edge" or "reflect". A reflection is narrower than its axis.
    """
    sizes = Sizes([expect_tensor(array, "pad")])
    if mode not in ("constant", "edge", "reflect"):
        raise InputError(f'pad has the modes "constant", "edge" and "reflect", not {mode!r}.')
    if not isinstance(constant_values, numbers.Number | np.generic):
        raise InputError("pad takes one scalar for constant_values. Build others with concat.")
    try:
        pairs = np.broadcast_to(np.array(pad_width, dtype=object), (array.ndim, 2))
    except ValueError:
        raise InputError(
            f"pad_width needs (before, after) for each of {array.ndim} axes."
        ) from None
    widths = tuple((sizes.simplify(left), sizes.simplify(right)) for left, right in pairs)
    for width in (width for pair in widths for width in pair):
        sizes.require(width >= 0, "A pad's width must not be negative; slice instead")
    shape = [
        sizes.simplify(n + left + right)
        for n, (left, right) in zip(array.shape, widths, strict=True)
    ]
    if mode != "constant":
        for extent, pair in zip(array.shape, widths, strict=True) if mode == "reflect" else ():
            for width in pair:
                sizes.require(width < extent, "A reflection must be narrower than its axis")
        return Tensor(
            shape, array.dtype, Extend((array,), widths, mode == "reflect"), sizes.requirements
        )
    operation = Pad((array, promoted(constant_values, array.dtype)), widths)
    return Tensor(shape, array.dtype, operation, sizes.requirements)


@recorded
def roll(a: Tensor, shift: ShapeLike, axis: Axes | None = None) -> Tensor:
    """Elements moved along axes, with those that fall off one end coming back at the other."""
    sizes = Sizes([expect_tensor(a, "roll")])
    if axis is None:
        return reshape(unnamed(roll(unnamed(reshape(a, -1)), shift, 0)), a.shape)
    axes, shifts = normalized_axes(axis, a.ndim, "roll", repeats=True), listed(shift)
    count = max(len(axes), len(shifts))
    if {len(axes), len(shifts)} - {1, count}:
        raise InputError(f"roll got {len(shifts)} shifts for {len(axes)} axes. Give one for each.")
    totals = [ZERO] * a.ndim
    for k in range(count):
        totals[axes[k % len(axes)]] -= as_integer(shifts[k % len(shifts)])
    offsets = tuple(sizes.simplify(total % n) for total, n in zip(totals, a.shape, strict=True))
    return Tensor(a.shape, a.dtype, Roll((a,), offsets), sizes.requirements)


@recorded
def flip(m: Tensor, axis: Axes | None = None) -> Tensor:
    """The elements in reverse order along the given axes, or along all."""
    ndim = expect_tensor(m, "flip").ndim
    flipped = range(ndim) if axis is None else normalized_axes(axis, ndim, "flip")
    return m[tuple(slice(None, None, -1 if k in flipped else 1) for k in range(ndim))]
