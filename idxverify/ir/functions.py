"""The mathematical functions of one float, a row each, and how NumPy computes any `Compute`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idxverify.ir.dtypes import convert


class FloatFunction(NamedTuple):
    evaluate: Callable[[NDArray[Any]], Any]
    cuda: str  # overloaded for float and double
    meaning: str
    keeps_integers: bool = False  # else an integer becomes a float first

    @property
    def is_exact(self) -> bool:
        """Whether CUDA gives NumPy's result to the last bit."""
        return self.keeps_integers or self.evaluate is np.sqrt


def _erf(x: NDArray[Any]) -> NDArray[Any]:
    return convert(np.asarray(np.vectorize(math.erf, otypes=[float])(x.astype(float))), x.dtype)


FLOAT_FUNCTIONS = {
    "exp": FloatFunction(np.exp, "exp", "e to the power of each element"),
    "expm1": FloatFunction(np.expm1, "expm1", "`exp(x) - 1`, accurate near 0"),
    "log": FloatFunction(np.log, "log", "The natural logarithm of each element"),
    "log1p": FloatFunction(np.log1p, "log1p", "`log(1 + x)`, accurate near 0"),
    "sqrt": FloatFunction(np.sqrt, "sqrt", "The square root of each element"),
    "sin": FloatFunction(np.sin, "sin", "The sine of each element"),
    "cos": FloatFunction(np.cos, "cos", "The cosine of each element"),
    "tanh": FloatFunction(np.tanh, "tanh", "The hyperbolic tangent of each element"),
    "erf": FloatFunction(_erf, "erf", "The error function of each element"),
    "round": FloatFunction(np.rint, "rint", "The nearest integer; of two, the even one", True),
    "floor": FloatFunction(np.floor, "floor", "Each element rounded down", True),
    "ceil": FloatFunction(np.ceil, "ceil", "Each element rounded up", True),
}


def _float_rank(x: NDArray[Any]) -> NDArray[Any]:
    """For each float32, an int32 in the same order. Both zeros are one, and a NaN is highest."""
    bits = np.asarray(x + np.float32(0)).view("int32")
    return np.where(x != x, np.int32(0x7FFFFFFF), bits ^ (bits >> 31 & 0x7FFFFFFF))


# The quotients stand for quicker ones on a GPU, whose errors the prelude states.
_OUR_OWN: dict[str, Callable[..., Any]] = {
    "float_rank": _float_rank,
    "near_divide": np.divide,
    "logistic_divide": np.divide,
    "corrected_quotient": lambda dividend, divisor, reciprocal: np.divide(dividend, divisor),
}


def in_numpy(function: str) -> Callable[..., Any]:
    if function in FLOAT_FUNCTIONS:
        return FLOAT_FUNCTIONS[function].evaluate
    return _OUR_OWN.get(function) or getattr(np, function)
