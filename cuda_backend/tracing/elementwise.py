"""Elementwise operations, with the types that PyTorch or NumPy would give."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from typing import Any

import numpy as np

from cuda_backend.tracing.array import Array
from cuda_backend.tracing.primitives import UFUNCS
from cuda_backend.tracing.scalars import Float, Size
from idxverify.errors import InputError
from idxverify.ir import DType, as_dtype, is_float
from idxverify.ir.dtypes import accumulator_type
from idxverify.ir.functions import FLOAT_FUNCTIONS

Operation = Callable[..., Any]

_BOOL, _INT64, _FLOAT32 = map(np.dtype, ("bool", "int64", "float32"))
_GIVE_FLOATS = {"divide", *(name for name, x in FLOAT_FUNCTIONS.items() if not x.keeps_integers)}


def first_array(*operands: Any) -> Array:
    for operand in operands:
        if isinstance(operand, Array):
            return operand
    raise InputError("One operand must be among the function's arrays, or be computed from them.")


def converted(value: Any, dtype: Any, beside: Array) -> Array:
    """An array of that type, also for a scalar."""
    dtype = as_dtype(dtype)
    if isinstance(value, Float):
        return Array(beside.trace, beside.trace.launch_argument(value, dtype))
    if isinstance(value, Array) and value.element_type == dtype:
        return value
    return beside.apply("astype", value, dtype)


def _category(dtype: DType) -> int:
    return 2 if is_float(dtype) else int(dtype != _BOOL)


def _promoted(a: DType, b: DType) -> DType:
    if _category(a) != _category(b):
        return max(a, b, key=_category)
    return (
        _FLOAT32 if a != b and is_float(a) and a.itemsize == b.itemsize else np.promote_types(a, b)
    )


def _scalar_type(value: Any) -> DType:
    if isinstance(value, bool | np.bool_):
        return _BOOL
    return _INT64 if isinstance(value, int | np.integer | Size) else _FLOAT32


def common_type(operands: Sequence[Any]) -> DType:
    """For PyTorch, arrays with no axes, and then scalars, count only if of a wider kind."""
    arrays = [x for x in operands if isinstance(x, Array)]
    scalars = [x for x in operands if not isinstance(x, Array)]
    if arrays[0].trace.dialect == "numpy":
        plain = (0.0 if isinstance(x, Float) else 0 if isinstance(x, Size) else x for x in scalars)
        return as_dtype(np.result_type(*(x.element_type for x in arrays), *plain))
    tiers = (
        [x.element_type for x in arrays if x.ndim],
        [x.element_type for x in arrays if not x.ndim],
        list(map(_scalar_type, scalars)),
    )
    return max((reduce(_promoted, tier) for tier in tiers if tier), key=_category)


def elementwise(name: str, *operands: Any) -> Array:
    """PyTorch computes two-byte floats in float32, and rounds each result."""
    first, dtype = first_array(*operands), common_type(operands)
    if first.trace.dialect == "numpy":
        passed = (converted(x, dtype, first) if isinstance(x, Float) else x for x in operands)
        return first.apply(name, *passed)
    dtype = _FLOAT32 if name in _GIVE_FLOATS and not is_float(dtype) else dtype
    wide = accumulator_type(dtype) if is_float(dtype) else dtype

    def operand(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if name.startswith(("less", "greater", "equal", "not_equal")) and is_float(dtype):
            value = converted(value, dtype, first)
        return converted(value, wide, first) if isinstance(value, Array | Float) else value

    result = first.apply(name, *map(operand, operands))
    return result if result.element_type == _BOOL else converted(result, dtype, first)


def in_wide_floats(function: Operation) -> Operation:
    """For an operation of several steps, which rounds only once."""

    @wraps(function)
    def widened(input: Any, *args: Any, **named: Any) -> Array:
        x = first_array(input)
        narrow = x.element_type if is_float(x.element_type) else (x / 1).element_type
        return converted(
            function(converted(x, accumulator_type(narrow), x), *args, **named), narrow, x
        )

    return widened


def where(condition: Any, input: Any, other: Any) -> Array:
    first = first_array(input, other, condition)
    if not isinstance(input, Array) and not isinstance(other, Array):
        input = scalar_array(input, first)
    dtype = common_type([input, other])
    return first.apply("where", condition, *(converted(x, dtype, first) for x in (input, other)))


def scalar_array(value: Any, beside: Array, dtype: Any = None) -> Array:
    default = _scalar_type(value)
    is_double = default == _FLOAT32 and beside.trace.dialect == "numpy"
    return converted(value, dtype or ("float64" if is_double else default), beside)


def _clip(input: Array, min: Any = None, max: Any = None) -> Array:
    raised = input if min is None else elementwise("maximum", input, min)
    return raised if max is None else elementwise("minimum", raised, max)


def _scaled(name: str, input: Any, other: Any, *, alpha: Any = None) -> Array:
    return elementwise(name, input, other if alpha is None else alpha * other)


def _divide(input: Any, other: Any, *, rounding_mode: str | None = None) -> Array:
    if rounding_mode not in (None, "floor"):
        raise InputError(f"The rounding mode {rounding_mode!r} cannot be traced.")
    return elementwise("floor_divide" if rounding_mode else "divide", input, other)


def _logical(name: str, *operands: Any) -> Array:
    return elementwise(name, *(converted(x, _BOOL, first_array(*operands)) for x in operands))


@in_wide_floats
def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())


@in_wide_floats
def _softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return where(x * beta > threshold, x, (x * beta).exp().log1p() / beta)


def _sign(x: Any) -> Any:
    sign: Any = converted(x > 0, x.element_type, x) - converted(x < 0, x.element_type, x)
    return sign if x.trace.dialect == "torch" else where(x != x, x, sign)


def _at_once(function: Operation, *arrays: Array) -> Array:
    """In their common type, rounding only once."""
    dtype = common_type(arrays)
    wide = accumulator_type(dtype) if is_float(dtype) else dtype
    return converted(function(*(converted(x, wide, x) for x in arrays)), dtype, arrays[0])


def _activation(function: Operation) -> Operation:
    def activation(input: Array, *args: Any, inplace: bool = False, **named: Any) -> Any:
        result = function(input, *args, **named)
        return input.assign(result) if inplace else result

    return activation


OPERATIONS: dict[str, Operation] = {
    **{name: partial(elementwise, name) for name in (*UFUNCS, *FLOAT_FUNCTIONS)},
    "add": partial(_scaled, "add"),
    "subtract": partial(_scaled, "subtract"),
    "divide": _divide,
    "logical_and": partial(_logical, "bitwise_and"),
    "logical_or": partial(_logical, "bitwise_or"),
    "logical_xor": partial(_logical, "bitwise_xor"),
    "logical_not": partial(_logical, "invert"),
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, converted(value, x.element_type, x), x),
    "clip": _clip,
    "clamp_min": lambda input, min: _clip(input, min),
    "clamp_max": lambda input, max: _clip(input, max=max),
    "square": lambda input: input * input,
    "reciprocal": lambda input: 1 / input,
    "sign": _sign,
    "isnan": lambda input: input != input,
    "isinf": lambda input: abs(input) == math.inf,
    "isfinite": lambda input: abs(input) < math.inf,
    "lerp": lambda x, end, weight: _at_once(lambda x, end: x + weight * (end - x), x, end),
    "addcmul": lambda x, tensor1, tensor2, value=1: _at_once(
        lambda x, a, b: x + value * a * b, x, tensor1, tensor2
    ),
    "addcdiv": lambda x, tensor1, tensor2, value=1: _at_once(
        lambda x, a, b: x + value * a / b, x, tensor1, tensor2
    ),
    "rsqrt": in_wide_floats(lambda x: 1 / x.sqrt()),
    "exp2": in_wide_floats(lambda x: 2.0**x),
    "log2": in_wide_floats(lambda x: x.log() / math.log(2)),
    "log10": in_wide_floats(lambda x: x.log() / math.log(10)),
    "sigmoid": in_wide_floats(lambda x: 1 / (1 + (-x).exp())),
    "relu": _activation(lambda x: _clip(x, 0)),
    "leaky_relu": _activation(lambda x, negative_slope=0.01: where(x > 0, x, x * negative_slope)),
    "silu": _activation(in_wide_floats(lambda x: x / (1 + (-x).exp()))),
    "gelu": _gelu,
    "softplus": _softplus,
}
