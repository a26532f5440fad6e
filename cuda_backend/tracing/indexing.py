"""Reading and assigning parts of an array, and gathers."""

from functools import partial
from typing import Any

from cuda_backend.tracing.array import Array
from cuda_backend.tracing.elementwise import Operation, converted, where
from cuda_backend.tracing.scalars import Size
from idxverify.errors import InputError


def as_assigned(value: Any, target: Array) -> Array:
    """In the target's type and shape."""
    return target.apply("broadcast_to", converted(value, target.element_type, target), target.shape)


def _for_each_axis(x: Array, key: Any) -> list[Any]:
    """With `...` written out. A None stays, and takes no axis."""
    items = list(key) if isinstance(key, tuple) else [key]
    rest = [slice(None)] * (x.ndim - sum(item is not None and item is not ... for item in items))
    at = next((k for k, item in enumerate(items) if item is ...), len(items))
    return [*items[:at], *rest, *items[at + 1 :]]


def _part(x: Array, key: Any) -> Array:
    return x.viewed(lambda base: base.apply("subscript", base, key), partial(_with_part, key))


def _getitem(x: Array, key: Any) -> Array:
    items = _for_each_axis(x, key)
    arrays = [k for k, item in enumerate(items) if isinstance(item, Array)]
    if not arrays and x.trace.dialect == "numpy" and all(isinstance(k, int | Size) for k in items):
        return x.apply("subscript", x, key)  # NumPy copies a single element
    if not arrays:
        return _part(x, key)
    axis, others = arrays[0], [item for k, item in enumerate(items) if k != arrays[0]]
    if not all(isinstance(item, slice) for item in others) or _is_a_mask(items[axis]):
        raise InputError(
            "An index may have one integer array, beside slices. For a mask use where, and for an "
            "element of each row use gather or take_along_axis."
        )
    sliced = x.apply("subscript", x, (*items[:axis], slice(None), *items[axis + 1 :]))
    return x.apply("take", sliced, items[axis], axis)


def _is_a_mask(index: Array) -> bool:
    return index.element_type.kind in ("bu" if index.trace.dialect == "torch" else "b")


def _setitem(x: Array, key: Any, value: Any) -> None:
    if isinstance(key, Array) and key.element_type.kind == "b" and not getattr(value, "ndim", 0):
        mask = key[(..., *[None] * (x.ndim - key.ndim))]
        x.assign(where(mask, converted(value, x.element_type, x), x))
    elif any(isinstance(item, Array) for item in _for_each_axis(x, key)):
        raise InputError(
            "Assigning through an array of indices is a scatter, which no kernel does."
        )
    else:
        _part(x, key).assign(value)


def _with_part(key: Any, x: Array, part: Array) -> Array:
    items = [item for item in _for_each_axis(x, key) if item is not None]
    if any(isinstance(item, slice) and item.step not in (None, 1) for item in items):
        raise InputError("A slice with a step cannot be assigned to. Use stack or where.")
    shape = x[tuple(item if isinstance(item, slice) else _as_slice(item) for item in items)].shape
    starts = [_start(item, extent) for item, extent in zip(items, x.shape, strict=True)]
    widths = [(a, n - a - length) for a, length, n in zip(starts, shape, x.shape, strict=True)]
    part = x.apply("reshape", part, shape)
    if not widths:
        return part
    inside = x.apply("broadcast_to", converted(True, "bool", x), shape)
    return where(x.apply("pad", inside, widths), x.apply("pad", part, widths), x)


def _as_slice(index: int | Size) -> slice:
    return slice(index, None if index == -1 else index + 1)


def _start(item: Any, extent: Any) -> Any:
    start = item.start if isinstance(item, slice) else item
    if start is None:
        return 0
    return start if start >= 0 else max(start + extent, 0)


def _gather(input: Array, dim: int, index: Array) -> Array:
    """PyTorch's does not broadcast, and an index may be shorter than its source."""
    pairs = enumerate(zip(input.shape, index.shape, strict=True))
    key = tuple(slice(None if k == dim % input.ndim or n == m else m) for k, (n, m) in pairs)
    return input.apply("take_along_axis", input[key], index, dim)


def _embedding(
    input: Array, weight: Array, padding_idx: Any = None, max_norm: Any = None, **_: Any
) -> Array:
    if max_norm is not None:
        raise InputError("An embedding with max_norm changes its table, and cannot be traced.")
    return input.apply("take", weight, input, 0)


def _take_along_dim(input: Any, indices: Any, dim: int | None = None) -> Any:
    return input.take(indices.flatten()) if dim is None else input.take_along_axis(indices, dim)


def _narrow(input: Array, dim: int, start: Any, length: Any) -> Any:
    first = start if start >= 0 else start + input.shape[dim]
    if first < 0 or first + length > input.shape[dim]:
        raise InputError(f"narrow reaches past an axis of {input.shape[dim]}.")
    return input[(*[slice(None)] * (dim % input.ndim), slice(first, first + length))]


def _one_hot(tensor: Any, num_classes: Any) -> Array:
    """The gather is there to report an index that is out of range."""
    classes = tensor.apply("arange", num_classes)
    return converted(classes[tensor][..., None] == classes, "int64", tensor)


OPERATIONS: dict[str, Operation] = {
    "getitem": _getitem,
    "setitem": _setitem,
    "take": lambda x, indices, dim=None: x.apply("take", x, indices, dim),
    "take_along_axis": lambda x, indices, dim=-1: x.apply("take_along_axis", x, indices, dim),
    "take_along_dim": _take_along_dim,
    "index_select": lambda input, dim, index: input.apply("take", input, index, dim),
    "gather": _gather,
    "embedding": _embedding,
    "one_hot": _one_hot,
    "narrow": _narrow,
    "copy_": Array.assign,
    "fill_": Array.assign,
    "zero_": lambda input: input.assign(0),
}
