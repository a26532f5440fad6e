"""The loop IR and its simulator."""

from idxverify.ir.dtypes import DType, as_dtype, is_float
from idxverify.ir.nodes import (
    BLOCK_AXES,
    PARALLEL_AXES,
    THREAD_AXES,
    VECTOR_BYTES,
    Buffer,
    Compute,
    Constant,
    Element,
    For,
    If,
    IndexValue,
    Load,
    Program,
    Requirement,
    Statement,
    Store,
    Value,
    parallel_extents,
    statements,
    values,
)

__all__ = [
    "BLOCK_AXES", "PARALLEL_AXES", "THREAD_AXES", "VECTOR_BYTES", "Buffer", "Compute", "Constant",
    "DType", "Element", "For", "If", "IndexValue", "Load", "Program", "Requirement", "Statement",
    "Store", "Value", "as_dtype", "is_float", "parallel_extents", "statements", "values",
]  # fmt: skip
