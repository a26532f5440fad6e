"""The few operations that all others are made of, on symbolic tensors and on NumPy's arrays."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import idxverify as iv
from idxverify.fusion.elementwise import apply_ufunc, as_type
from idxverify.ir.dtypes import convert
from idxverify.ir.functions import FLOAT_FUNCTIONS, in_numpy

UFUNCS = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "negative", "absolute"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "maximum", "minimum"),
)
_AS_IN_NUMPY = (
    *("reshape", "permute_dims", "broadcast_to", "concat", "pad", "roll", "arange", "where"),
    *("sum", "mean", "max", "min", "argmax", "argmin", "take", "take_along_axis"),
)


class Primitive(NamedTuple):
    symbolic: Callable[..., Any]
    concrete: Callable[..., Any]


PRIMITIVES = {
    **{name: Primitive(partial(apply_ufunc, name), getattr(np, name)) for name in UFUNCS},
    **{name: Primitive(getattr(iv, name), in_numpy(name)) for name in FLOAT_FUNCTIONS},
    **{name: Primitive(getattr(iv, name), getattr(np, name)) for name in _AS_IN_NUMPY},
    "astype": Primitive(as_type, lambda x, dtype: convert(np.asarray(x), dtype)),
    "subscript": Primitive(operator.getitem, operator.getitem),
}
