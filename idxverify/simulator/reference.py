"""A specification evaluated with NumPy, a whole tensor at a time."""

from collections.abc import Mapping, Sequence

import numpy as np

from idxverify.expr import Evaluator, Expr, Point, evaluate, topological, var
from idxverify.expr.arrays import evaluate_arrays
from idxverify.ir import Constant
from idxverify.ir.definitions import (
    Computed,
    Counted,
    Definition,
    Gathered,
    Given,
    Moved,
    Operand,
    Total,
    Uniform,
)
from idxverify.ir.dtypes import convert
from idxverify.ir.functions import in_numpy
from idxverify.simulator.points import Array, check_size, looked_up

_NAMED = var("named'")


def evaluate_specification(
    outputs: Sequence[Definition], arrays: Sequence[Array], sizes: Point
) -> list[Array]:
    known: dict[Definition, Array] = {}
    with np.errstate(all="ignore"):
        for tensor in topological(outputs, lambda each: [x.tensor for x in _operands(each)]):
            known[tensor] = (
                arrays[tensor.number]
                if isinstance(tensor, Given)
                else _evaluate(tensor, known, sizes)
            )
    return [known[output] for output in outputs]


def _extents(tensor: Definition) -> tuple[Expr, ...]:
    return (*tensor.shape, *tensor.extents) if isinstance(tensor, Total) else tensor.shape


def _coordinates(tensor: Definition) -> tuple[Expr, ...]:
    return tuple(var(f"axis{k}'") for k in range(len(_extents(tensor))))


def _operands(tensor: Definition) -> Sequence[Operand]:
    at, rank = _coordinates(tensor), len(tensor.shape)
    match tensor:
        case Computed():
            return tensor.operands(at)
        case Moved():
            return tensor.sources(at)
        case Gathered():
            return [tensor.index(at), tensor.source(at, _NAMED)]
        case Total():
            return [tensor.term(at[:rank], at[rank:])]
    return []


def _evaluate(tensor: Definition, known: Mapping[Definition, Array], sizes: Point) -> Array:
    shape = Evaluator(*_extents(tensor))(sizes)
    check_size(int(np.prod(shape, dtype=object)))
    names = (at.name for at in _coordinates(tensor))
    columns = sizes | dict(zip(names, np.indices(shape, sparse=True), strict=True))

    def gathered(operand: Operand) -> Array:
        """An element outside its tensor is not the one that is chosen, so any will do."""
        source = known[operand.tensor]
        at = (
            np.clip(evaluate_arrays(k, columns), 0, n - 1)
            for k, n in zip(operand.at, source.shape, strict=True)
        )
        return np.broadcast_to(source[tuple(at)], shape)

    operands = _operands(tensor)
    if isinstance(tensor, Gathered):
        columns[_NAMED.name] = looked_up(gathered(operands[0]), evaluate(tensor.extent, sizes))
        return gathered(operands[1])
    arrays = list(map(gathered, operands))
    match tensor:
        case Uniform(value=scalar):
            value = (
                scalar.value
                if isinstance(scalar, Constant)
                else evaluate_arrays(scalar.expr, sizes)
            )
            result = np.broadcast_to(value, shape)
        case Counted():
            result = np.broadcast_to(
                evaluate_arrays(tensor.value_at(_coordinates(tensor)), columns), shape
            )
        case Moved():
            result = arrays[-1]
            for operand, array in zip(operands[-2::-1], arrays[-2::-1], strict=True):
                result = np.where(evaluate_arrays(operand.condition, columns), array, result)
        case Total():
            reduced = tuple(range(len(tensor.shape), len(shape)))
            result = getattr(np, tensor.function).reduce(arrays[0], axis=reduced)
        case Computed(function=function) if function != "astype":
            result = in_numpy(function)(*arrays)
        case _:
            [result] = arrays
    return convert(np.asarray(result), tensor.dtype)
