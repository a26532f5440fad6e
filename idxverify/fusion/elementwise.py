"""Elementwise operations, with NumPy's broadcasting and type promotion."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from idxverify.errors import InputError
from idxverify.expr import ONE, Expr, Op
from idxverify.expr.recipes import recorded
from idxverify.fusion.operations import Elementwise, Reduce, Scalar, is_unit
from idxverify.fusion.sizes import Sizes
from idxverify.fusion.tensor import Tensor, behind, expect_tensor, function_of, long_axes, unnamed
from idxverify.ir import DType, as_dtype, is_float
from idxverify.ir.dtypes import accumulator_type
from idxverify.ir.functions import FLOAT_FUNCTIONS

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


def apply_ufunc(function: str, *operands: Any) -> Tensor:
    if function == "power" and (shortcut := _power_shortcut(*operands)) is not None:
        return shortcut
    kinds = [_kind(operand, function) for operand in operands]
    *inputs, output = _resolved(function, kinds)
    weak_integer = any(kind is int for kind in kinds)
    if function in _COMPARISONS and weak_integer and not is_float(inputs[0]):
        inputs = [np.dtype("int64")] * 2  # NumPy compares with a Python int by value
    if (
        function == "power"
        and not is_float(output)
        and not (type(operands[1]) is int and operands[1] >= 0)
    ):
        raise InputError("An integer tensor's exponent must be an int >= 0. Convert with astype.")
    if function == "power" and is_float(output) and _is_small_whole(operands[1]):
        return _by_multiplying(promoted(operands[0], as_dtype(output)), int(operands[1]))
    converted = [promoted(x, as_dtype(dtype)) for x, dtype in zip(operands, inputs, strict=True)]
    if function == "divide":
        return _quotient(*converted)
    return _combine(function, converted, as_dtype(output))


def _resolved(function: str, kinds: Sequence[Any]) -> tuple[Any, ...]:
    """The types of its operands, and then of its result."""
    try:
        return tuple(getattr(np, function).resolve_dtypes((*kinds, None)))
    except TypeError:
        names = " and ".join(getattr(kind, "name", None) or kind.__name__ for kind in kinds)
        raise InputError(f"NumPy has no {function} of {names}. Convert with astype.") from None


def _is_small_whole(exponent: Any) -> bool:
    return type(exponent) in (int, float) and exponent in (2, 3, 4)


def _by_multiplying(base: Tensor, exponent: int) -> Tensor:
    """A general power takes ten times the instructions. Two-byte floats still round once."""
    wide = base if exponent == 2 else promoted(base, accumulator_type(base.dtype))
    power = wide * wide
    if exponent > 2:
        power = unnamed(power) * (wide if exponent == 3 else power)
    return power if power.dtype == base.dtype else as_type(unnamed(power), base.dtype)


def _quotient(dividend: Tensor, divisor: Tensor) -> Tensor:
    """A division takes ten instructions and a branch, which most quotients can do without."""
    dtype, operands = dividend.dtype, [dividend, divisor]
    totals = [x for x in behind([divisor]) if isinstance(x.operation, Reduce)]
    axes = long_axes(divisor.shape)
    is_shared = axes < long_axes(dividend.shape) and (bool(totals) or not axes)
    if is_shared and any(map(_adds_floats, totals)):
        return _by_reciprocal(dividend, divisor, corrects=False)
    if dtype.itemsize > 4 or _is_a_power_of_two(divisor):
        return _combine("divide", operands, dtype)
    if is_shared:
        return _by_reciprocal(dividend, divisor, corrects=True)
    # With both inexact, they may be one value, and e / e and e / (1 + e) must not pass 1.
    if len(_inexact_among(operands)) != 1 or dividend is divisor:
        return _combine("divide", operands, dtype)
    function = "logistic_divide" if _is_one_plus_exp(divisor) else "near_divide"
    return _combine(function, operands, dtype)


def _constant(x: Tensor) -> float | None:
    value = x.operation.value if isinstance(x.operation, Scalar) else None
    return float(value) if isinstance(value, np.generic) else None


def _is_one_plus_exp(x: Tensor) -> bool:
    terms = x.operation.operands if function_of(x) == "add" else ()
    return {_constant(term) or function_of(term) for term in terms} == {1.0, "exp"}


def _is_a_power_of_two(x: Tensor) -> bool:
    return math.frexp(_constant(x) or 0.0)[0] in (0.5, -0.5)


def _inexact_among(numbers: Sequence[Tensor]) -> set[Tensor]:
    """Those whose every element comes from a function such as exp, so is not NumPy's to the bit."""
    inexact: set[Tensor] = set()
    for tensor in behind(numbers):
        sources = [x in inexact for x in tensor.operation.operands if is_float(x.dtype)]
        if is_float(tensor.dtype) and _is_inexact(function_of(tensor), sources):
            inexact.add(tensor)
    return inexact.intersection(numbers)


def _is_inexact(function: str, sources: Sequence[bool]) -> bool:
    if (row := FLOAT_FUNCTIONS.get(function)) is not None:
        return not row.is_exact or (any(sources) and not row.keeps_integers)
    only_chooses = function in ("", "where", "maximum", "minimum")
    return any(sources) and (all(sources) or not only_chooses)


def _adds_floats(total: Tensor) -> bool:
    """Such a sum depends on its order, so a quotient by it is not NumPy's to the last bit."""
    assert isinstance(total.operation, Reduce)
    return total.operation.function == "add" and is_float(total.operation.operands[0].dtype)


def _by_reciprocal(dividend: Tensor, divisor: Tensor, *, corrects: bool) -> Tensor:
    """The reciprocal of a subnormal number may overflow, so both are scaled up in that case."""
    dtype, is_a_root = dividend.dtype, function_of(divisor) == "sqrt"
    wide = accumulator_type(dtype)
    dividend, divisor, limits = promoted(dividend, wide), promoted(divisor, wide), np.finfo(wide)
    if not is_a_root:  # no root is so small
        is_subnormal = unnamed(unnamed(abs(divisor)) < limits.smallest_normal)
        scale = unnamed(where(is_subnormal, 1 / limits.eps, wide.type(1)))
        dividend, divisor = unnamed(dividend * scale), unnamed(divisor * scale)
    reciprocal = unnamed(_combine("divide", [promoted(1.0, wide), divisor], wide))
    if corrects:
        quotient = _combine("corrected_quotient", [dividend, divisor, reciprocal], wide)
    else:
        quotient = dividend * reciprocal
    return quotient if wide == dtype else as_type(unnamed(quotient), dtype)


def _power_shortcut(base: Any, exponent: Any) -> Tensor | None:
    """NumPy's ** has two, which differ from its power at -inf, at -0.0 and on bool."""
    if not isinstance(base, Tensor):
        return None
    if type(exponent) is float and exponent == 0.5 and base.dtype.kind == "f":
        return sqrt(base)
    squares_bool = type(exponent) is int and exponent == 2 and base.dtype.kind == "b"
    return astype(base, "int8") if squares_bool else None


def _kind(operand: Any, function: str) -> Any:
    """A dtype, or for what NumPy calls a weak scalar, its Python type."""
    if isinstance(operand, Tensor | np.generic):
        return operand.dtype
    if isinstance(operand, bool) or (isinstance(operand, Expr) and operand.is_condition):
        return np.dtype(bool)
    if isinstance(operand, int | Expr):
        return int
    return float if isinstance(operand, float) else expect_tensor(operand, function)


def promoted(operand: Any, dtype: DType) -> Tensor:
    result = as_type(operand, dtype)
    return result if result is operand else unnamed(result)


def as_type(operand: Any, dtype: DType) -> Tensor:
    if isinstance(operand, Tensor):
        return operand if operand.dtype == dtype else _combine("astype", [operand], dtype)
    if isinstance(operand, Expr) and operand.op not in (Op.CONST, Op.TRUTH):
        sizes = Sizes([])
        if not operand.is_condition and dtype.kind in "iu" and dtype.itemsize < 8:
            limits = np.iinfo(dtype)
            for bound in (operand >= int(limits.min), operand <= int(limits.max)):
                sizes.require(bound, f"{operand} must fit {dtype}")
        return Tensor((), dtype, Scalar((), operand), sizes.requirements)
    _kind(operand, "A scalar operand")
    try:
        with np.errstate(all="ignore"):
            value = np.asarray(operand.value if isinstance(operand, Expr) else operand, dtype)[()]
    except (OverflowError, TypeError, ValueError):
        raise InputError(
            f"{operand} does not fit {dtype}. Convert the tensor with astype."
        ) from None
    return Tensor((), dtype, Scalar((), value), ())


def _combine(function: str, operands: Sequence[Tensor], dtype: DType) -> Tensor:
    sizes = Sizes(operands)
    shape = [ONE] * max(operand.ndim for operand in operands)
    reason = f"The shapes {' and '.join(str(list(x.shape)) for x in operands)} must broadcast"
    for operand in operands:
        for axis, extent in enumerate(operand.shape, len(shape) - operand.ndim):
            if is_unit(shape[axis]):
                shape[axis] = extent
            elif not is_unit(extent) and extent is not shape[axis]:
                sizes.require(extent == shape[axis], reason)
    return Tensor(shape, dtype, Elementwise(tuple(operands), function), sizes.requirements)


def common_dtype(function: str, *operands: Any) -> DType:
    kinds = [_kind(operand, function) for operand in operands]
    try:
        return as_dtype(np.result_type(*(k if isinstance(k, np.dtype) else k(0) for k in kinds)))
    except TypeError:
        raise InputError(f"{function}: NumPy has no common type for {kinds}. Use astype.") from None


@recorded
def astype(x: Tensor, dtype: Any) -> Tensor:
    """`x` converted to another type."""
    return as_type(expect_tensor(x, "astype"), as_dtype(dtype))


def where(condition: Any, x: Any, y: Any) -> Tensor:
    dtype = common_dtype("where", x, y)
    operands = [promoted(condition, np.dtype(bool)), promoted(x, dtype), promoted(y, dtype)]
    return _combine("where", operands, dtype)


def _float_function(name: str) -> Callable[[Tensor], Tensor]:
    row = FLOAT_FUNCTIONS[name]

    def function(x: Tensor) -> Tensor:
        kinds_kept = "iu" if name == "round" else "iub"  # as NumPy has it
        if row.keeps_integers and expect_tensor(x, name).dtype.kind in kinds_kept:
            return x
        dtype = as_dtype(_resolved("exp", [_kind(x, name)])[0])  # they all promote alike
        return _combine(name, [promoted(x, dtype)], dtype)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{row.meaning}."
    return recorded(function)


exp, expm1, log, log1p, sqrt = map(_float_function, ("exp", "expm1", "log", "log1p", "sqrt"))
sin, cos, tanh, erf = map(_float_function, ("sin", "cos", "tanh", "erf"))
round, floor, ceil = map(_float_function, ("round", "floor", "ceil"))


@recorded
def abs(x: Tensor) -> Tensor:
    """The magnitude of each element."""
    return apply_ufunc("absolute", x)


@recorded
def clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """Each element raised to `min` and then lowered to `max`. Either may be None."""
    if expect_tensor(x, "clip").dtype.kind in "iu":  # a bound past the type's own does nothing
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    bounds = {name: at for name, at in (("maximum", min), ("minimum", max)) if at is not None}
    clipped = as_type(x, common_dtype("clip", x, *bounds.values()))
    for function, bound in bounds.items():
        clipped = apply_ufunc(function, clipped if clipped is x else unnamed(clipped), bound)
    return clipped
