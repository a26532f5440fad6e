"""Symbolic tensors. An operation on them records itself and computes nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from idxverify.errors import InputError
from idxverify.expr import Expr, ExprLike, as_integer, fold, topological
from idxverify.expr.recipes import Recorded, recorded, spelled
from idxverify.fusion.operations import Elementwise, Input, Operation, Reduce, is_unit
from idxverify.fusion.sizes import Sizes
from idxverify.ir import DType, Requirement, as_dtype
from idxverify.ir.dtypes import EIGHT_BIT_FLOATS

_FUNCTION_FOR = {
    **{name: name for name in ("sum", "mean", "max", "min", "argmax", "argmin")},
    **{name: name for name in ("astype", "reshape", "clip", "round", "take")},
    **dict.fromkeys(("T", "mT", "transpose", "permute"), "permute_dims"),
}


def _operator(function: str, template: str, *, reflected: bool = False) -> Callable[..., Tensor]:
    def method(self: Tensor, *other: Any) -> Tensor:
        from idxverify.fusion.elementwise import apply_ufunc

        operands = (*other, self) if reflected else (self, *other)
        return spelled(apply_ufunc(function, *operands), template, *operands)

    return method


def _operators(function: str, sign: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    template = "({}) ** {}" if sign == "**" else f"{{}} {sign} {{}}"
    return _operator(function, template), _operator(function, template, reflected=True)


class Tensor(Recorded):
    """An array in a fusion, with a `shape` of expressions and a NumPy `dtype`.

    Make an input with `tensor`, and other tensors with operators and array operations.
    """

    _gets_a_name = True
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the operators below

    def __init__(
        self,
        shape: Iterable[Expr],
        dtype: DType,
        operation: Operation,
        requirements: Iterable[Requirement],
    ) -> None:
        self.shape = tuple(shape)
        self.dtype = dtype
        self.operation = operation
        self.requirements = tuple(requirements)
        self._is_unnamed = False
        self._name: str | None = None

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def named(self, name: str) -> Tensor:
        """The same computation under a name, which reports, errors and the CUDA text then use."""
        _check_name(name)
        if isinstance(self.operation, Input):
            raise InputError(f"{self} is an input, and keeps the name that it was declared with.")
        twin = Tensor(self.shape, self.dtype, self.operation, self.requirements)
        twin._name = name
        return spelled(twin, "{}.named({})", self, name)

    __add__, __radd__ = _operators("add", "+")
    __sub__, __rsub__ = _operators("subtract", "-")
    __mul__, __rmul__ = _operators("multiply", "*")
    __truediv__, __rtruediv__ = _operators("divide", "/")
    __floordiv__, __rfloordiv__ = _operators("floor_divide", "//")
    __mod__, __rmod__ = _operators("remainder", "%")
    __pow__, __rpow__ = _operators("power", "**")
    __and__, __rand__ = _operators("bitwise_and", "&")
    __or__, __ror__ = _operators("bitwise_or", "|")
    __xor__, __rxor__ = _operators("bitwise_xor", "^")
    __neg__ = _operator("negative", "-{}")
    __abs__ = _operator("absolute", "abs({})")
    __invert__ = _operator("invert", "~{}")
    __lt__, __le__ = _operator("less", "{} < {}"), _operator("less_equal", "{} <= {}")
    __gt__, __ge__ = _operator("greater", "{} > {}"), _operator("greater_equal", "{} >= {}")
    __eq__ = _operator("equal", "{} == {}")  # type: ignore[assignment]
    __ne__ = _operator("not_equal", "{} != {}")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __getitem__(self, key: Any) -> Tensor:
        from idxverify.fusion.slicing import subscript

        return spelled(subscript(self, key), "{}[{}]", self, key)

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name):
            function = _FUNCTION_FOR.get(name)
            advice = f" Write iv.{function}(x, ...)." if function else ""
            raise AttributeError(f"A symbolic tensor has no attribute {name!r}.{advice}")

    def __bool__(self) -> NoReturn:
        raise TypeError("A tensor has no values yet, so Python cannot branch on it. Use where.")

    def __iter__(self) -> NoReturn:
        raise TypeError("A tensor cannot be iterated. Index it, or put it in a list.")

    def __repr__(self) -> str:
        return f"{name_of(self)}: {self.dtype}{list(self.shape)}"


@recorded
def tensor(
    name: str,
    shape: Iterable[ExprLike],
    dtype: Any,
    *,
    strides: Iterable[ExprLike] | None = None,
    values: tuple[ExprLike, ExprLike] | None = None,
) -> Tensor:
    """An input of a fusion. A constant extent of 1 broadcasts; a symbolic one never does.

    As an argument for `check_triton`, it may have `strides`, and integers within `range(*values)`.
    """
    _check_name(name)
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        example = [x.strip() for x in shape.split(",")] if isinstance(shape, str) else [shape]
        raise InputError(f"The shape of {name} is a list of extents, such as {example}.")
    extents = [fold(as_integer(extent)) for extent in shape]
    sizes = Sizes([])
    for extent in extents:
        sizes.require(extent >= 1, f"{name} must not be empty")
    spelling = str(dtype).removeprefix("torch.")
    type = EIGHT_BIT_FLOATS[spelling] if spelling in EIGHT_BIT_FLOATS else as_dtype(dtype)
    steps = _sizes(strides, len(extents), f"{name} needs a stride for each axis")
    for step in steps or ():
        sizes.require(step >= 0, f"{name} must have no negative stride")
    ends = _sizes(values, 2, f"The values of {name} are a pair, such as (0, 'n')")
    if ends is not None:
        if type.kind not in "iu":
            raise InputError(f"{name} is {type}, and only integers can have `values`.")
        sizes.require(ends[0] < ends[1], f"{name} must have some values")
    source = Input((), name, steps, None if ends is None else (ends[0], ends[1]))
    return Tensor(extents, type, source, sizes.requirements)


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise InputError(f"A tensor's name is a string, not {name!r}.")


def _sizes(given: Iterable[ExprLike] | None, count: int, need: str) -> tuple[Expr, ...] | None:
    if given is None:
        return None
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    if len(sizes := tuple(fold(as_integer(x)) for x in given) if is_list else ()) != count:
        raise InputError(f"{need}, not {given!r}.")
    return sizes


def given_name(tensor: Tensor) -> str | None:
    return tensor._name


def name_of(tensor: Tensor) -> str:
    """Its own, or else that of its operation."""
    operation = tensor.operation
    function = getattr(operation, "function", type(operation).__name__.lower())
    return given_name(tensor) or str(getattr(operation, "name", function))


def unnamed(step: Tensor) -> Tensor:
    """Mark a step inside an operation. The user cannot name it, so schedules look through it."""
    step._is_unnamed = True
    return step


def is_unnamed(tensor: Tensor) -> bool:
    return tensor._is_unnamed


def function_of(tensor: Tensor) -> str:
    """Empty unless it is made elementwise."""
    return tensor.operation.function if isinstance(tensor.operation, Elementwise) else ""


def loop_shape(tensor: Tensor) -> tuple[Expr, ...]:
    """What its loops run over: for a reduction, the reduced axes too."""
    reduces = isinstance(tensor.operation, Reduce)
    return tensor.operation.operands[0].shape if reduces else tensor.shape


def has_shape(tensor: Tensor, shape: Sequence[Expr]) -> bool:
    """As it is written, with no proof."""
    return list(map(id, tensor.shape)) == list(map(id, shape))


def long_axes(shape: Sequence[Expr]) -> int:
    return sum(not is_unit(extent) for extent in shape)


def behind(tensors: Iterable[Tensor]) -> list[Tensor]:
    """These and all that they are made of, operands first."""
    return topological(tensors, lambda tensor: tensor.operation.operands)


def expect_tensor(value: Any, function: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise InputError(
            f"{function} takes symbolic tensors, not {type(value).__name__}. Declare one with "
            "tensor(name, shape, dtype), and pass the data when you run the fusion."
        )
    return value
