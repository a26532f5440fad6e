"""The memory behind a tensor argument, as one flat buffer."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from idxverify.arith import Scope
from idxverify.expr import ONE, Expr, fold, product
from idxverify.formats.triton.types import BOOL, INT64, Type, type_named
from idxverify.formats.triton.values import Integer, Pointer
from idxverify.ir import Buffer


def span_of(shape: Sequence[Expr], strides: Sequence[Expr]) -> Expr:
    """The elements from a tensor's first to its last. If it is dense, as a product."""
    steps = ((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    span, count = fold(reduce(Expr.__add__, steps, ONE)), fold(product(shape))
    return count if Scope(extent >= 1 for extent in shape).holds(span == count) else span


def type_in_torch(name: str) -> Type | None:
    renamed = {"bool": "int1", "float8_e4m3fn": "float8e4nv", "float8_e5m2": "float8e5"}
    return type_named(renamed.get(name, name))


def flat_buffer(name: str, element: Type, size: Expr) -> Buffer:
    """Only an integer's type matters to a proof, so any float is one of NumPy's."""
    stand_in = f"float{max(element.bits, 16)}" if element.is_float else element.name
    return Buffer(name, np.dtype("uint8" if element == BOOL else stand_in), (size,))


def pointer_into(buffer: Buffer, element: Type, offset: Expr) -> Pointer:
    return Pointer(buffer, element, Integer(INT64, (), offset))
