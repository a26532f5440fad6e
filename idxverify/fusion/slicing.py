"""NumPy's basic indexing: slices, integers, None and `...`."""

from typing import Any

import numpy as np

from idxverify.errors import InputError
from idxverify.expr import ONE, ZERO, Expr, Op, apply, as_integer, ceildiv, select
from idxverify.fusion.movement import expand_dims, squeeze
from idxverify.fusion.operations import Slice
from idxverify.fusion.sizes import Sizes
from idxverify.fusion.tensor import Tensor, unnamed


def subscript(source: Tensor, key: Any) -> Tensor:
    items = _without_ellipsis(source, key if isinstance(key, tuple) else (key,))
    if any(isinstance(item, list | Tensor | np.ndarray | bool) for item in items):
        raise InputError("Indexing by a list, an array or a mask is not supported. Use take.")
    indexers = [item for item in items if item is not None]
    sizes = Sizes([source])
    ranges = [
        (_slice if isinstance(item, slice) else _single)(item, extent, sizes)
        for item, extent in zip(indexers, source.shape, strict=True)
    ]
    starts, steps, shape = (tuple(part[k] for part in ranges) for k in range(3))
    result = Tensor(shape, source.dtype, Slice((source,), starts, steps), sizes.requirements)
    if dropped := [k for k, item in enumerate(indexers) if not isinstance(item, slice)]:
        result = squeeze(unnamed(result), dropped)
    remaining = [item for item in items if item is None or isinstance(item, slice)]
    added = [k for k, item in enumerate(remaining) if item is None]
    return expand_dims(unnamed(result), added) if added else result


def _without_ellipsis(source: Tensor, key: tuple[Any, ...]) -> list[Any]:
    ellipses = [k for k, item in enumerate(key) if item is Ellipsis]
    spare = source.ndim - sum(item is not None and item is not Ellipsis for item in key)
    if spare < 0 or len(ellipses) > 1:
        raise InputError(f"Too many indices for {source}, which has {source.ndim} axes.")
    at = ellipses[0] if ellipses else len(key)
    return [*key[:at], *[slice(None)] * spare, *key[at + 1 :]]


def _single(item: Any, extent: Expr, sizes: Sizes) -> tuple[Expr, Expr, Expr]:
    index = as_integer(item)
    position = sizes.simplify(select(index < 0, index + extent, index))
    for bound in (position >= 0, position < extent):
        sizes.require(bound, f"Index {index} must lie within its axis of {extent}")
    return position, ONE, ONE


def _slice(item: slice, extent: Expr, sizes: Sizes) -> tuple[Expr, Expr, Expr]:
    """Python clamps each end on both sides. The clamps left out here would only empty the slice."""

    def end(given: Any, default: Expr, floor: int | None, ceiling: Expr | None) -> Expr:
        if given is None:
            return default
        at = as_integer(given)
        from_end = at + extent if floor is None else apply(Op.MAX, at + extent, floor)
        return select(at < 0, from_end, at if ceiling is None else apply(Op.MIN, at, ceiling))

    step = ONE if item.step is None else sizes.simplify(item.step)
    if sizes.scope.holds(step < 0):
        start = end(item.start, extent - 1, None, extent - 1)
        length = ceildiv(start - end(item.stop, ZERO - 1, -1, None), -step)
    else:
        sizes.require(step >= 1, "A slice's step must be positive, or known to be negative")
        start = end(item.start, ZERO, 0, None)
        length = ceildiv(end(item.stop, extent, None, extent) - start, step)
    length = sizes.simplify(length)
    sizes.require(length >= 1, f"The slice of an axis of {extent} must not be empty")
    return sizes.simplify(start), step, sizes.simplify(length)
