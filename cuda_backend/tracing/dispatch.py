"""Finding an operation by its name in PyTorch or NumPy, as a function or as a method."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cuda_backend.tracing import elementwise, indexing, movement, reductions
from cuda_backend.tracing.array import Array
from cuda_backend.tracing.elementwise import Operation, first_array
from cuda_backend.tracing.indexing import as_assigned
from cuda_backend.tracing.trace import Dialect
from idxverify.errors import InputError

__all__ = ["as_assigned"]

_IN_BOTH = {
    **elementwise.OPERATIONS,
    **reductions.OPERATIONS,
    **indexing.OPERATIONS,
    **movement.OPERATIONS,
}
OPERATIONS: dict[Dialect, dict[str, Operation]] = {
    "torch": _IN_BOTH | reductions.TORCH_OPERATIONS | movement.TORCH_OPERATIONS,
    "numpy": _IN_BOTH | reductions.NUMPY_OPERATIONS | movement.NUMPY_OPERATIONS,
}
_OTHER_NAMES = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div true_divide",
    "power": "pow",
    "negative": "neg",
    "absolute": "abs",
    "invert": "bitwise_not",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
    "round": "rint",
    "clip": "clamp",
    "sigmoid": "expit special_expit",
    "erf": "special_erf",
    "to": "type type_as",
    "clone": "copy",
    "contiguous": "ascontiguousarray",
    "reshape": "view",
    "reshape_as": "view_as",
    "flatten": "ravel",
    "permute": "permute_dims",
    "T": "t",
    "moveaxis": "movedim",
    "unsqueeze": "expand_dims",
    "expand": "broadcast_to",
    "concat": "cat concatenate",
}
_NAMES = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "axes": "dims", "a_min": "min", "a_max": "max"}
_ON_PLACEMENT = ("device", "memory_format", "non_blocking", "pin_memory", "order", "requires_grad")


def operation(name: str, array: Array, dialect: Dialect | None = None) -> Operation:
    """A name that ends in an underscore changes its first operand."""
    known = OPERATIONS[dialect or array.trace.dialect]
    is_in_place = name not in known and name.endswith("_")
    stem = name.removesuffix("_") if is_in_place else name
    if (function := known.get(_NAMES.get(stem, stem))) is None:
        is_product = stem in ("matmul", "mm", "bmm", "dot", "linear", "einsum")
        advice = " Keep matrix products outside the function." if is_product else ""
        raise InputError(f"{name} cannot be traced.{advice}")

    def call(*args: Any, out: Any = None, **named: Any) -> Any:
        try:
            result = function(*args, **_in_our_words(named))
        except TypeError as error:
            raise InputError(f"{name} cannot be traced with these arguments: {error}.") from None
        target = args[0] if is_in_place else out[0] if isinstance(out, tuple) else out
        return result if target is None else first_array(target).update(result)

    return call


def _in_our_words(named: Mapping[str, Any]) -> dict[str, Any]:
    if named.get("order", "C") not in ("C", "K") or named.get("requires_grad"):
        raise InputError("Only the order C can be traced, and no new array takes a gradient.")
    return {_KEYWORDS.get(key, key): x for key, x in named.items() if key not in _ON_PLACEMENT}


def call_of_torch(function: Any, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    items = (*args, *named.values())
    array = first_array(
        *(x for item in items for x in (item if isinstance(item, tuple | list) else [item]))
    )
    if function.__name__ == "equal":
        raise InputError("torch.equal gives a Python bool, and cannot be traced. Use ==.")
    if function.__name__.startswith("__"):  # an operator of a real tensor
        raise InputError("It uses an array that is not among its arguments. Pass it, or a number.")
    return operation(function.__name__, array, "torch")(*args, **named)


def call_of_numpy(name: str, array: Array, args: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """A function that makes an array comes here only with `like=`."""
    if name in movement.FACTORIES:
        return movement.FACTORIES[name](array, *args, **_in_our_words(named))
    return operation(name, array, "numpy")(*args, **named)


@contextmanager
def making_traced_arrays(beside: Array) -> Iterator[None]:
    """Has `torch.arange` and its like make arrays of this trace."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return

    class Factories(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined,misc]
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if (factory := movement.FACTORIES.get(function.__name__)) is not None:
                return factory(beside, *args, **_in_our_words(kwargs or {}))
            return function(*args, **kwargs or {})

    with Factories():
        yield
