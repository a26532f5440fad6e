"""A fusion as definitions of its elements. No schedule has a say in them."""

from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

from idxverify.expr import ONE, TRUE, Expr
from idxverify.fusion.fusion import Fusion
from idxverify.fusion.operations import Elementwise, Index, Input, Range, Reduce, Scalar, TakeAlong
from idxverify.fusion.tensor import Tensor
from idxverify.ir import Constant, DType, IndexValue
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
from idxverify.ir.dtypes import accumulator_type


class Specification(NamedTuple):
    outputs: tuple[Definition, ...]
    tensors: Mapping[Tensor, Definition]
    totals: Mapping[Tensor, Total]  # of each reduction, before it is divided and rounded


# The checker compares definitions by identity, so all variants must get the same ones.
_known: WeakKeyDictionary[Fusion, Specification] = WeakKeyDictionary()


def specification_of(fusion: Fusion) -> Specification:
    if fusion not in _known:
        _known.setdefault(fusion, _specify(fusion))
    return _known[fusion]


def _specify(fusion: Fusion) -> Specification:
    tensors: dict[Tensor, Definition] = {}
    totals: dict[Tensor, Total] = {}
    numbers = {tensor: number for number, tensor in enumerate(fusion.inputs)}
    for tensor in fusion.tensors:
        shape, dtype = tensor.shape, tensor.dtype
        match operation := tensor.operation:
            case Input():
                tensors[tensor] = Given(shape, dtype, numbers[tensor])
            case Scalar(value=Expr() as size):
                tensors[tensor] = Uniform(shape, dtype, IndexValue(size, dtype))
            case Scalar():
                tensors[tensor] = Uniform(shape, dtype, Constant(operation.value, dtype))
            case Range():
                tensors[tensor] = Counted(shape, dtype, operation.value_at)
            case TakeAlong():
                tensors[tensor] = _gathered(tensor, operation, tensors)
            case Reduce():
                totals[tensor] = _total(tensor, operation, tensors[operation.operands[0]])
                tensors[tensor] = _converted(_divided(totals[tensor], operation.count), dtype)
            case _:
                tensors[tensor] = _from_reads(tensor, tensors)
    return Specification(tuple(tensors[output] for output in fusion.outputs), tensors, totals)


def _from_reads(tensor: Tensor, known: Mapping[Tensor, Definition]) -> Definition:
    def operands(index: Index) -> list[Operand]:
        reads = tensor.operation.reads(index, tensor.shape)
        *others, last = (Operand(known[x.tensor], x.index, x.condition) for x in reads)
        return [*others, last._replace(condition=TRUE)]

    if isinstance(tensor.operation, Elementwise):
        return Computed(tensor.shape, tensor.dtype, tensor.operation.function, operands)
    return Moved(tensor.shape, tensor.dtype, operands)


def _gathered(tensor: Tensor, take: TakeAlong, known: Mapping[Tensor, Definition]) -> Gathered:
    source, indices = (known[operand] for operand in take.operands)
    return Gathered(
        tensor.shape,
        tensor.dtype,
        index=lambda at: Operand(indices, take.index_read(at).index),
        extent=take.extent,
        source=lambda at, named: Operand(source, take.source_read(at, named).index),
    )


def _total(tensor: Tensor, reduce: Reduce, operand: Definition) -> Total:
    dtype = accumulator_type(tensor.dtype)
    terms, rank = _converted(operand, dtype), len(operand.shape)
    axes_of_result = [k for k in range(rank) if reduce.keepdims or k not in reduce.axes]

    def term(element: Index, point: Index) -> Operand:
        at = dict(zip(axes_of_result, element, strict=True))
        at.update(zip(reduce.axes, point, strict=True))
        return Operand(terms, tuple(at[k] for k in range(rank)))

    extents = tuple(operand.shape[k] for k in reduce.axes)
    return Total(tensor.shape, dtype, reduce.function, extents, term)


def _divided(total: Total, count: Expr) -> Definition:
    if count is ONE:
        return total
    divisor = Operand(Uniform((), total.dtype, IndexValue(count, total.dtype)), ())
    return Computed(total.shape, total.dtype, "divide", lambda at: [Operand(total, at), divisor])


def _converted(tensor: Definition, dtype: DType) -> Definition:
    if tensor.dtype == dtype:
        return tensor
    return Computed(tensor.shape, dtype, "astype", lambda at: [Operand(tensor, at)])
