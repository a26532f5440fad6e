"""Reductions, and the layers that are made of them."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cuda_backend.tracing.array import Array
from cuda_backend.tracing.elementwise import Operation, converted, in_wide_floats, where
from idxverify.errors import InputError


class Extreme(NamedTuple):
    values: Array
    indices: Array


def _reduce(
    name: str, input: Array, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if not isinstance(keepdim, bool | np.bool_):
        raise InputError("Pass a type as dtype=, and keepdim as a bool.")
    if input.trace.dialect == "torch" and isinstance(dim, tuple | list) and not dim:
        dim = None
    x = input if dtype is None else converted(input, dtype, input)
    total = x.apply(name, x, tuple(dim) if isinstance(dim, list) else dim, keepdims=keepdim)
    return total if dtype is None else converted(total, dtype, x)


def _extreme(name: str, input: Array, dim: Any = None, keepdim: bool = False) -> Any:
    """PyTorch's, which with an axis also tells where it is, and with an array is elementwise."""
    if isinstance(dim, Array):
        return getattr(input, f"{name}imum")(dim)
    values = _reduce(name, input, dim, keepdim)
    return values if dim is None else Extreme(values, _reduce(f"arg{name}", input, dim, keepdim))


def _truth(name: str, input: Array, dim: Any = None, keepdim: bool = False) -> Any:
    return _reduce(name, converted(input != 0, "int32", input), dim, keepdim) != 0


@in_wide_floats
def _variance(x: Any, dim: Any, keepdim: bool, correction: Any) -> Any:
    axes = range(x.ndim) if dim is None else dim if isinstance(dim, tuple | list) else [dim]
    count, deviation = math.prod(x.shape[axis] for axis in axes), x - x.mean(dim, keepdim=True)
    return (deviation * deviation).sum(dim, keepdim=keepdim) / _at_least_zero(count - correction, x)


def _at_least_zero(count: Any, beside: Array) -> Any:
    return converted(count, beside.element_type, beside).clip(min=0)


def _torch_variance(
    input: Array,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: Any = None,
) -> Any:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    return _variance(input, dim, keepdim, int(unbiased) if correction is None else correction)


def _numpy_variance(input: Array, dim: Any = None, *, ddof: Any = 0, keepdim: bool = False) -> Any:
    return _variance(input, dim, keepdim, ddof)


@in_wide_floats
def _norm(x: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, p: Any = None) -> Any:
    if (ord := ord if p is None else p) not in (1, 2, "fro", None):
        raise InputError(f"Only the norms 1 and 2 can be traced, not {ord!r}.")
    return abs(x).sum(dim, keepdim) if ord == 1 else (x * x).sum(dim, keepdim).sqrt()


def _numpy_norm(input: Array, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Any:
    if ord is not None and not isinstance(dim, int) and input.ndim > 1:
        raise InputError("The norms of matrices cannot be traced. Name one axis.")
    return _norm(input, ord, dim, keepdim)


@in_wide_floats
def _log_sum_exp(x: Any, dim: Any, keepdim: bool = False) -> Any:
    top = x.amax(dim, keepdim=True)
    top = where(top.isinf(), 0.0, top)
    total = (x - top).exp().sum(dim, keepdim=True).log() + top
    return total if keepdim else total.squeeze(dim)


def _softmax(
    is_logarithm: bool, input: Array, dim: int, dtype: Any = None, *, _stacklevel: int = 0
) -> Any:
    @in_wide_floats
    def softmax(x: Any) -> Any:
        shifted = x - x.amax(dim, keepdim=True)
        total = (weights := shifted.exp()).sum(dim, keepdim=True)
        return shifted - total.log() if is_logarithm else weights / total

    if dim is None:
        raise InputError("softmax needs its axis, as in dim=-1.")
    return softmax(input if dtype is None else converted(input, dtype, input))


def _last_axes(x: Array, shape: Any) -> tuple[int, ...]:
    extents = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if x.shape[-len(extents) :] != extents:
        raise InputError(f"An array of shape {x.shape} does not end in {extents}.")
    return tuple(range(-len(extents), 0))


def _rms_norm(input: Array, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    @in_wide_floats
    def norm(x: Any) -> Any:
        mean = (x * x).mean(_last_axes(x, normalized_shape), keepdim=True)
        scaled = x * (mean + (float(np.finfo(x.element_type).eps) if eps is None else eps)).rsqrt()
        return scaled if weight is None else scaled * weight

    return norm(input)


@in_wide_floats
def _layer_norm(
    x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Any:
    centred = x - x.mean(_last_axes(x, normalized_shape), keepdim=True)
    scaled = _rms_norm(centred, normalized_shape, weight, eps)
    return scaled if bias is None else scaled + bias


@in_wide_floats
def _normalize(x: Any, p: Any = 2, dim: Any = 1, eps: Any = 1e-12) -> Any:
    return x / _norm(x, p, dim, keepdim=True).clip(min=eps)


OPERATIONS: dict[str, Operation] = {
    **{name: partial(_reduce, name) for name in ("sum", "mean", "argmax", "argmin")},
    "amax": partial(_reduce, "max"),
    "amin": partial(_reduce, "min"),
    "any": partial(_truth, "max"),
    "all": partial(_truth, "min"),
    "logsumexp": _log_sum_exp,
    "softmax": partial(_softmax, False),
    "log_softmax": partial(_softmax, True),
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "normalize": _normalize,
}
TORCH_OPERATIONS: dict[str, Operation] = {
    "max": partial(_extreme, "max"),
    "min": partial(_extreme, "min"),
    "var": _torch_variance,
    "std": lambda *args, **named: _torch_variance(*args, **named).sqrt(),
    "norm": _norm,
    "linalg_vector_norm": _norm,
}
NUMPY_OPERATIONS: dict[str, Operation] = {
    "max": OPERATIONS["amax"],
    "min": OPERATIONS["amin"],
    "var": _numpy_variance,
    "std": lambda *args, **named: _numpy_variance(*args, **named).sqrt(),
    "norm": _numpy_norm,
}
