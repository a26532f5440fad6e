"""Operations that change an array's shape or type, join arrays, or make new ones."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from cuda_backend.tracing.array import Array
from cuda_backend.tracing.elementwise import (
    Operation,
    common_type,
    converted,
    first_array,
    scalar_array,
)
from idxverify.errors import InputError
from idxverify.fusion.movement import normalized_axes


def _listed(items: Sequence[Any]) -> list[Any]:
    """Of `f(2, 3)` and of `f((2, 3))`."""
    return list(items[0] if len(items) == 1 and isinstance(items[0], tuple | list) else items)


def _axis(axis: int, ndim: int) -> int:
    return normalized_axes(axis, ndim, "The axis")[0]


def _reshape(input: Array, *extents: Any, shape: Any = None) -> Array:
    new = _listed(extents if shape is None else [shape])
    return input.viewed(lambda x: x.apply("reshape", x, new))


def _flatten(input: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    shape = input.shape or (1,)
    start, stop = _axis(start_dim, len(shape)), _axis(end_dim, len(shape)) + 1
    return _reshape(input, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


def _unflatten(input: Array, dim: int, sizes: Sequence[Any]) -> Array:
    axis = _axis(dim, input.ndim)
    known = math.prod(size for size in sizes if not _is_minus_one(size))
    inner = (input.shape[axis] // known if _is_minus_one(size) else size for size in sizes)
    return _reshape(input, (*input.shape[:axis], *inner, *input.shape[axis + 1 :]))


def _is_minus_one(size: Any) -> bool:
    return isinstance(size, int) and size == -1


def _permute(input: Array, *axes: Any, dims: Any = None) -> Array:
    given = _listed(axes if dims is None else [dims])
    order = [_axis(k, input.ndim) for k in given if k is not None] or [*range(input.ndim)][::-1]
    back = sorted(range(len(order)), key=order.__getitem__)
    return input.viewed(
        lambda x: x.apply("permute_dims", x, order), lambda _, x: x.apply("permute_dims", x, back)
    )


def _swap_axes(input: Array, dim0: int, dim1: int) -> Array:
    order, (a, b) = list(range(input.ndim)), (_axis(k, input.ndim) for k in (dim0, dim1))
    order[a], order[b] = b, a
    return _permute(input, order)


def _move_axis(input: Array, source: int, destination: int) -> Array:
    order = [k for k in range(input.ndim) if k != _axis(source, input.ndim)]
    order.insert(_axis(destination, input.ndim), source)
    return _permute(input, order)


def _unsqueeze(input: Array, dim: Any) -> Any:
    ndim = input.ndim + len(_listed([dim]))
    new = normalized_axes(dim, ndim, "The axis")
    return input[tuple(None if k in new else slice(None) for k in range(ndim))]


def _squeeze(input: Array, dim: Any = None) -> Any:
    axes = range(input.ndim) if dim is None else normalized_axes(dim, input.ndim, "squeeze")
    return input[
        tuple(0 if k in axes and n == 1 else slice(None) for k, n in enumerate(input.shape))
    ]


def _expand(input: Array, *extents: Any, shape: Any = None) -> Array:
    given = _listed(extents if shape is None else [shape])
    new = [input.shape[k] if _is_minus_one(n) else n for k, n in enumerate(given, -len(given))]
    return input.viewed(lambda x: x.apply("broadcast_to", x, new))


def _concat(tensors: Sequence[Any], dim: Any = 0) -> Array:
    first, dtype = first_array(*tensors), common_type(tensors)
    return first.apply("concat", [converted(x, dtype, first) for x in tensors], dim)


def _stack(tensors: Sequence[Any], dim: int = 0) -> Array:
    return _concat([_unsqueeze(x, dim) for x in tensors], dim)


def _between(x: Array, ends: Sequence[Any], axis: int) -> tuple[Array, ...]:
    before = [slice(None)] * _axis(axis, x.ndim)
    return tuple(
        x[(*before, slice(a, b))] for a, b in zip([None, *ends], [*ends, None], strict=True)
    )


def _chunk(input: Array, chunks: int, dim: int = 0) -> tuple[Array, ...]:
    extent = input.shape[dim]
    length = extent // chunks if extent % chunks == 0 else extent // chunks + 1
    return _between(input, [k * length for k in range(1, chunks) if k * length < extent], dim)


def _torch_split(tensor: Array, split_size_or_sections: Any, dim: int = 0) -> tuple[Array, ...]:
    lengths = split_size_or_sections
    if isinstance(lengths, tuple | list):
        if sum(lengths) != tensor.shape[dim]:
            raise InputError(f"The lengths {lengths} do not add up to {tensor.shape[dim]}.")
        return _between(tensor, [sum(lengths[:k]) for k in range(1, len(lengths))], dim)
    ends: list[Any] = []
    while 0 < (end := (len(ends) + 1) * lengths) < tensor.shape[dim]:
        ends.append(end)
    return _between(tensor, ends, dim)


def _numpy_split(input: Array, indices_or_sections: Any, dim: int = 0) -> list[Array]:
    if not isinstance(indices_or_sections, int):
        return list(_between(input, indices_or_sections, dim))
    if input.shape[dim] % indices_or_sections:
        raise InputError(f"split needs an axis that {indices_or_sections} divides.")
    return list(_chunk(input, indices_or_sections, dim))


def _unbind(input: Array, dim: int = 0) -> tuple[Array, ...]:
    return tuple(_squeeze(part, dim) for part in _torch_split(input, 1, dim))


def _flip(input: Array, *axes: Any, dims: Any = None, dim: Any = None) -> Any:
    given = [k for k in _listed(axes or [dim if dims is None else dims]) if k is not None]
    flipped = normalized_axes(given, input.ndim, "flip") if given else range(input.ndim)
    key = tuple(slice(None, None, -1 if k in flipped else 1) for k in range(input.ndim))
    return input[key] if input.trace.dialect == "numpy" else input.apply("subscript", input, key)


def _roll(
    input: Array, shifts: Any = None, dims: Any = None, *, shift: Any = None, dim: Any = None
) -> Array:
    return input.apply(
        "roll", input, shift if shifts is None else shifts, dim if dims is None else dims
    )


def _tile(input: Array, *repeats: Any) -> Array:
    counts = _listed(repeats)
    counts = [1] * (input.ndim - len(counts)) + counts
    shape = [1] * (len(counts) - input.ndim) + list(input.shape)
    pairs = list(zip(counts, shape, strict=True))
    spread = _expand(
        _reshape(input, [n for _, size in pairs for n in (1, size)]),
        [n for pair in pairs for n in pair],
    )
    return input.apply("reshape", spread, [count * size for count, size in pairs])


def _repeat_each(input: Array, repeats: Any, dim: int | None = None) -> Array:
    x, axis = (_flatten(input), 0) if dim is None else (input, _axis(dim, input.ndim))
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    spread = _expand(_unsqueeze(x, axis + 1), (*before, extent, repeats, *after))
    return x.apply("reshape", spread, (*before, extent * repeats, *after))


def _numpy_pad(array: Array, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    return array.apply("pad", array, pad_width, mode, **options)


def _torch_pad(
    input: Array, pad: Sequence[Any], mode: str = "constant", value: Any = None
) -> Array:
    widths = [(0, 0)] * (input.ndim - len(pad) // 2) + [*zip(pad[::2], pad[1::2], strict=True)][
        ::-1
    ]
    fill = {} if value is None else {"constant_values": value}
    return _numpy_pad(input, widths, "edge" if mode == "replicate" else mode, **fill)


def _triangle(is_lower: bool, input: Any, diagonal: Any = 0, *, k: Any = None) -> Any:
    rows, columns = (input.apply("arange", extent) for extent in input.shape[-2:])
    distance, edge = columns - rows[:, None], diagonal if k is None else k
    return input.masked_fill(distance > edge if is_lower else distance < edge, 0)


def _to(input: Array, *targets: Any, dtype: Any = None, copy: bool = False) -> Array:
    """A device changes nothing, since all arrays are on one."""
    for target in targets:
        is_device = type(target).__name__ == "device" or str(target).startswith(("cuda", "cpu"))
        if not is_device and not isinstance(target, bool):
            dtype = target.element_type if isinstance(target, Array) else target
    result = input if dtype is None else converted(input, dtype, input)
    flags = [target for target in targets if isinstance(target, bool)]  # non_blocking, and copy
    return _clone(result) if copy or any(flags[1:]) else result


def _clone(input: Array) -> Array:
    return Array(input.trace, input.step)


def full(beside: Array, shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    return beside.apply("broadcast_to", scalar_array(fill_value, beside, dtype), _listed([shape]))


def _full_like(input: Array, fill_value: Any, dtype: Any = None) -> Array:
    return full(input, input.shape, fill_value, dtype or input.element_type)


def _new(fill_value: Any, input: Array, *shape: Any, dtype: Any = None) -> Array:
    return full(input, _listed(shape), fill_value, dtype or input.element_type)


def arange(beside: Array, *ends: Any, step: Any = None, dtype: Any = None) -> Array:
    given = [*([0, *ends] if len(ends) == 1 else ends), *([] if step is None else [step])]
    whole = [int(x) if isinstance(x, float) and x.is_integer() else x for x in given]
    if dtype is None and any(isinstance(x, float) for x in given):
        dtype = scalar_array(0.0, beside).element_type
    return _to(beside.apply("arange", *whole), dtype=dtype)


def _filled(fill_value: float, beside: Array, *shape: Any, dtype: Any = None) -> Array:
    return full(beside, _listed(shape), fill_value, dtype)


_CASTS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "bool": "bool",
}
# These get some array of the trace first, since their own arguments may have none.
FACTORIES: dict[str, Operation] = {
    "arange": arange,
    "full": full,
    "zeros": partial(_filled, 0.0),
    "ones": partial(_filled, 1.0),
}
OPERATIONS: dict[str, Operation] = {
    **{name: partial(_to, dtype=dtype) for name, dtype in _CASTS.items()},
    "to": _to,
    "astype": partial(_to, copy=True),
    "clone": _clone,
    "detach": lambda input: input,
    "contiguous": lambda input: input.viewed(lambda x: x),
    "dim": lambda input: input.ndim,
    "ndim": lambda input: input.ndim,
    "shape": lambda input: input.shape,
    "numel": lambda input: math.prod(input.shape),
    "reshape": _reshape,
    "reshape_as": lambda input, other: _reshape(input, other.shape),
    "flatten": _flatten,
    "unflatten": _unflatten,
    "permute": _permute,
    "T": _permute,
    "mT": lambda input: _swap_axes(input, -1, -2),
    "swapaxes": _swap_axes,
    "moveaxis": _move_axis,
    "unsqueeze": _unsqueeze,
    "squeeze": _squeeze,
    "expand": _expand,
    "expand_as": lambda input, other: _expand(input, other.shape),
    "concat": _concat,
    "stack": _stack,
    "chunk": _chunk,
    "unbind": _unbind,
    "flip": _flip,
    "roll": _roll,
    "tile": _tile,
    "repeat_interleave": _repeat_each,
    "tril": partial(_triangle, True),
    "triu": partial(_triangle, False),
    "full_like": _full_like,
    "zeros_like": partial(_full_like, fill_value=0),
    "ones_like": partial(_full_like, fill_value=1),
    "new_zeros": partial(_new, 0),
    "new_ones": partial(_new, 1),
}
TORCH_OPERATIONS: dict[str, Operation] = {
    "transpose": _swap_axes,
    "split": _torch_split,
    "repeat": _tile,
    "pad": _torch_pad,
}
NUMPY_OPERATIONS: dict[str, Operation] = {
    "transpose": _permute,
    "split": _numpy_split,
    "repeat": _repeat_each,
    "pad": _numpy_pad,
    "flatten": lambda input: _clone(_flatten(input)),
}
