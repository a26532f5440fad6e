"""The few operations that all others are made of, on symbolic tensors and on NumPy's arrays."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import idxverify as iv
from idxverify.fusion.elementwise import apply_ufunc, as_type
from idxverify.ir.dtypes import accumulator_type, convert, is_float, neutral
from idxverify.ir.functions import FLOAT_FUNCTIONS, in_numpy

UFUNCS = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "negative", "absolute"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "maximum", "minimum"),
)
_AS_IN_NUMPY = (
    *("reshape", "permute_dims", "broadcast_to", "concat", "pad", "roll", "arange", "where"),
    *("argmax", "argmin", "take", "take_along_axis"),
)


class Primitive(NamedTuple):
    symbolic: Callable[..., Any]
    concrete: Callable[..., Any]


def _total(name: str, x: Any, axis: Any, keepdims: bool) -> Any:
    wide = accumulator_type(x.dtype) if is_float(x.dtype) else None
    total = getattr(np, name)(x, axis, wide, keepdims=keepdims)
    return total if wide is None else convert(np.asarray(total), x.dtype)


def _extreme(name: str, x: Any, axis: Any, keepdims: bool) -> Any:
    """An empty axis has one too, as softmax needs."""
    initial = name == "min" if x.dtype.kind == "b" else neutral(f"{name}imum", x.dtype)
    return getattr(np, name)(x, axis, keepdims=keepdims, initial=initial)


PRIMITIVES = {
    **{name: Primitive(partial(apply_ufunc, name), getattr(np, name)) for name in UFUNCS},
    **{name: Primitive(getattr(iv, name), in_numpy(name)) for name in FLOAT_FUNCTIONS},
    **{name: Primitive(getattr(iv, name), getattr(np, name)) for name in _AS_IN_NUMPY},
    **{name: Primitive(getattr(iv, name), partial(_total, name)) for name in ("sum", "mean")},
    **{name: Primitive(getattr(iv, name), partial(_extreme, name)) for name in ("max", "min")},
    "astype": Primitive(as_type, lambda x, dtype: convert(np.asarray(x), dtype)),
    "subscript": Primitive(operator.getitem, operator.getitem),
}
