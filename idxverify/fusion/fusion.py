"""A fusion: inputs, outputs, and the operations between them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from idxverify.errors import InputError
from idxverify.expr import Conditions, Expr, Op, as_conditions, postorder, topological
from idxverify.expr.parse import listed
from idxverify.expr.recipes import Recorded, call, code_of
from idxverify.fusion.operations import Input, Range, Scalar
from idxverify.fusion.tensor import Tensor, expect_tensor
from idxverify.ir import Requirement, as_dtype
from idxverify.prover import find_example


class Fusion(Recorded):
    """The computation of `outputs` from `inputs`, for all sizes that meet `assume`.

    `tensors` has those and every tensor between them, each after its operands.
    """

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    tensors: tuple[Tensor, ...]

    def __init__(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], assume: Conditions = ()
    ) -> None:
        inputs, outputs = _tensors(inputs, "inputs"), _tensors(outputs, "outputs")
        if not outputs:
            raise InputError("A fusion needs at least one output.")
        # Set first, so that pickling never goes deep.
        self.tensors = tuple(topological([*inputs, *outputs], _operands))
        self.inputs, self.outputs, assume = inputs, outputs, listed(assume)
        optional = [assume] if assume else []
        self._recipe = call("iv.Fusion", list(inputs), list(outputs), *optional)
        self._check_inputs()
        needs = [need for tensor in (*self.inputs, *self.outputs) for need in tensor.requirements]
        self.requirements = with_assumptions(needs, assume)

    def _check_inputs(self) -> None:
        declared = set(self.inputs)
        for tensor in self.tensors:
            if isinstance(tensor.operation, Input) and tensor not in declared:
                raise InputError(f"The outputs depend on {tensor}. List it among the inputs.")
            if tensor in declared and not isinstance(tensor.operation, Input):
                raise InputError(f"{tensor} is computed, so it cannot be an input. Use tensor().")
            if isinstance(source := tensor.operation, Input):
                as_dtype(tensor.dtype)
                if source.strides is not None or source.values is not None:
                    raise InputError(f"{tensor} has strides or values, which a fusion cannot use.")
        for name, count in Counter(map(input_name, self.inputs)).items():
            if count > 1:
                raise InputError(f"{count} inputs are named {name}. Give each its own name.")

    @property
    def size_expressions(self) -> list[Expr]:
        """Shapes, and whatever else of the operations is written in the sizes."""
        found = [extent for tensor in self.tensors for extent in tensor.shape]
        for tensor in self.tensors:
            operation = tensor.operation
            for read in operation.reads(tensor.shape, tensor.shape):
                found += read.index
            if isinstance(operation, Scalar) and isinstance(operation.value, Expr):
                found.append(operation.value)
            elif isinstance(operation, Range):
                found += [operation.start, operation.step]
        return found

    def __repr__(self) -> str:
        return code_of(self)


def input_name(tensor: Tensor) -> str:
    assert isinstance(tensor.operation, Input)
    return tensor.operation.name


def with_assumptions(needs: Iterable[Requirement], assume: Conditions) -> tuple[Requirement, ...]:
    stated = [Requirement(fact, "The sizes must be as assumed") for fact in as_conditions(assume)]
    distinct = {need.condition: need for need in (*needs, *stated)}
    loads = (node for node in postorder(*distinct) if node.op is Op.LOAD)
    if (load := next(loads, None)) is not None:
        raise InputError(f"A size cannot depend on data, as {load} does.")
    find_example(list(distinct))
    return tuple(distinct.values())


def _operands(tensor: Tensor) -> tuple[Tensor, ...]:
    return tensor.operation.operands


def _tensors(given: Any, role: str) -> tuple[Tensor, ...]:
    if not isinstance(given, Sequence):
        raise InputError(f"A fusion's {role} are a list of tensors.")
    return tuple(expect_tensor(tensor, "Fusion") for tensor in given)
