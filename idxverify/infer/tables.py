"""Guessing who wrote a slot of a tile by trying every point, which sees through any swizzle."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from idxverify.expr import ZERO, Expr, Op, fold_top, var, variables
from idxverify.expr.arrays import evaluate_arrays
from idxverify.expr.walk import reads_memory
from idxverify.ir import For

_MOST_POINTS = 1 << 17


def writer_by_table(
    written: Expr, writing: Sequence[For], read: Expr, reading: Sequence[For]
) -> dict[str, Expr] | None:
    """The writer's loops as sums of bits of the reader's, if they are such sums."""
    writers, readers = _every_point(written, writing), _every_point(read, reading)
    if not writers or not readers:
        return None
    slots, wanted = evaluate_arrays(written, writers), evaluate_arrays(read, readers)
    order = np.argsort(slots, kind="stable")
    rows = order[np.searchsorted(slots, wanted, sorter=order) % len(order)]
    if (slots[rows] != wanted).any():
        return None
    fitted = {name: _fit(column[rows], readers) for name, column in writers.items()}
    found = {name: formula for name, formula in fitted.items() if formula is not None}
    return found if len(found) == len(fitted) else None


def _every_point(index: Expr, loops: Sequence[For]) -> dict[str, Any]:
    """Empty unless the index has only loops of constant extents, and few enough points."""
    constant = {x.name: x.extent.value for x in loops if x.extent.op is Op.CONST}
    extents = [constant.get(name, 0) for name in variables(index)]
    if reads_memory(index) or min(extents, default=0) < 1 or math.prod(extents) > _MOST_POINTS:
        return {}
    return dict(zip(variables(index), (at.ravel() for at in np.indices(extents)), strict=True))


def _fit(target: Any, columns: Mapping[str, Any]) -> Expr | None:
    formula = fold_top(ZERO + int(target[0]))
    for name, column in columns.items():
        # The first row with a given value in this column has 0 in all the others.
        bits = range(int(column.max()).bit_length())
        weights = [int(target[np.argmax(column == 1 << bit)] - target[0]) for bit in bits]
        for term in _runs_of_bits(var(name), weights):
            formula = fold_top(formula + term)
    return formula if (evaluate_arrays(formula, columns) == target).all() else None


def _runs_of_bits(value: Expr, weights: Sequence[int]) -> list[Expr]:
    """Neighbouring bits whose weights double make one digit."""
    terms, start = [], 0
    for end in range(1, len(weights) + 1):
        if end == len(weights) or weights[end] != 2 * weights[end - 1]:
            digit = fold_top(value // (1 << start))
            digit = digit if end == len(weights) else digit % (1 << end - start)
            terms.append(fold_top(digit * weights[start]))
            start = end
    return terms
