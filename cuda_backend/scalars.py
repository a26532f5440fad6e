"""Element types and operations on them as CUDA text, with NumPy's results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from idxverify.ir import DType, is_float
from idxverify.ir.functions import FLOAT_FUNCTIONS

C_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "float16",
    "bfloat16": "bfloat16",
    "int64": "long long",
    "int32": "int",
    "int16": "short",
    "int8": "signed char",
    "uint8": "unsigned char",
    "bool": "bool",
}
_HALVES = ("float16", "bfloat16")
_ANY_TYPE = {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "bitwise_and": "{0} & {1}",
    "bitwise_or": "{0} | {1}",
    "bitwise_xor": "{0} ^ {1}",
    "maximum": "{0} > {1} ? {0} : {1}",
    "minimum": "{0} < {1} ? {0} : {1}",
}
_FLOAT = _ANY_TYPE | {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "near_divide": "near_divide({0}, {1})",
    "logistic_divide": "logistic_divide({0}, {1})",
    "corrected_quotient": "corrected_quotient({0}, {1}, {2})",
    "negative": "-{0}",
    "absolute": "fabs({0})",
    **{name: f"{row.cuda}({{0}})" for name, row in FLOAT_FUNCTIONS.items()},
    "float_rank": "float_rank({0})",
    "power": "pow({0}, {1})",
    "floor_divide": "float_floor_divide({0}, {1})",
    "remainder": "float_remainder({0}, {1})",
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
}
# Signed overflow is undefined in C and wraps in NumPy, so these go through an unsigned type.
_INTEGER = _ANY_TYPE | {
    "add": "({unsigned}){0} + {1}",
    "subtract": "({unsigned}){0} - {1}",
    "multiply": "({unsigned}){0} * {1}",
    "negative": "({unsigned})0 - {0}",
    "absolute": "{0} < 0 ? ({unsigned})0 - {0} : {0}",
    "invert": "~{0}",
    "power": "integer_power({0}, {1})",
    "floor_divide": "integer_floor_divide({0}, {1})",
    "remainder": "integer_remainder({0}, {1})",
}
_BOOL = _ANY_TYPE | {
    "add": "{0} | {1}",
    "multiply": "{0} & {1}",
    "invert": "!{0}",
    "absolute": "{0}",
}


def literal(value: Any, dtype: DType) -> str:
    if dtype.name == "bool":
        return "true" if value else "false"
    bits = int(np.asarray(value, dtype).view(f"u{dtype.itemsize}"))
    if dtype.name in _HALVES:
        return f"{bits:#06x} /* {value} */"
    if not is_float(dtype):
        return str(value) if abs(int(value)) < 2**31 else f"({C_TYPES[dtype.name]}){bits:#x}ULL"
    if np.isfinite(value):
        suffix = "f" if dtype.itemsize == 4 else ""
        return f"{float(value)!r}{suffix}"
    suffix = "ULL" if dtype.itemsize == 8 else "U"
    return f"bit_cast<{C_TYPES[dtype.name]}>({bits:#x}{suffix})"


def _widened(text: str, dtype: DType) -> str:
    return f"from_{dtype.name}({text})" if dtype.name in _HALVES else text


def converted(text: str, dtype: DType) -> str:
    """Any C number as an element of this type."""
    return (
        f"to_{dtype.name}({text})" if dtype.name in _HALVES else f"({C_TYPES[dtype.name]})({text})"
    )


def operation(function: str, operands: Sequence[str], source: DType, result: DType) -> str:
    """`source` is the type of the last operand. Two-byte floats compute in float and round once."""
    if function == "where":
        return "{} ? {} : {}".format(*operands)
    args = [_widened(operand, source) for operand in operands]
    if function == "astype":
        return converted(args[0], result)
    table = _FLOAT if is_float(source) else _BOOL if source.name == "bool" else _INTEGER
    unsigned = "unsigned long long" if source.itemsize == 8 else "unsigned"
    text = table[function].format(*args, unsigned=unsigned)
    return text if is_float(result) and result.itemsize > 2 else converted(text, result)
