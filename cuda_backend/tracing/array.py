"""What a traced function gets in place of an array."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

from cuda_backend.tracing.trace import Step, Trace
from idxverify.errors import InputError
from idxverify.ir import DType, is_float

_MAY_COPY = "This was reshaped, expanded or made contiguous, which may or may not copy. Clone it."


class View(NamedTuple):
    """How an array is read from its base and, if that is possible, written back to it."""

    base: Array
    read: Callable[[Array], Array]
    write: Callable[[Array, Array], Array] | None = None  # the base, with these elements


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Array, *other: Any) -> Any:
        return _dispatch().operation(name, self)(*((*other, self) if reflected else (self, *other)))

    return method


def _operators(name: str) -> tuple[Callable[..., Any], ...]:
    """As in `x + y`, `y + x` and `x += y`."""
    plain = _operator(name)
    return plain, _operator(name, reflected=True), lambda x, y: x.update(plain(x, y))


def _dispatch() -> Any:
    from cuda_backend.tracing import dispatch  # whose operations make arrays

    return dispatch


class Array:
    def __init__(self, trace: Trace, step: Step, view: View | None = None) -> None:
        self.trace, self._step, self._view = trace, step, view
        self._read_from = view and view.base.step

    @property
    def step(self) -> Step:
        """That of its value now. A view follows what has been assigned to its base."""
        if self._view is not None and self._view.base.step is not self._read_from:
            if self._view.write is None:
                raise InputError(f"An array is read after its source has changed. {_MAY_COPY}")
            self._step, self._read_from = (
                self._view.read(self._view.base).step,
                self._view.base.step,
            )
        return self._step

    def apply(self, primitive: str, *args: Any, **named: Any) -> Array:
        """In this array's trace. It is an operand only if it is among `args`."""
        return Array(self.trace, self.trace.apply(primitive, *_steps(args, self.trace), **named))

    def viewed(
        self, read: Callable[[Array], Array], write: Callable[[Array, Array], Array] | None = None
    ) -> Array:
        return Array(self.trace, read(self).step, View(self, read, write))

    def assign(self, value: Any) -> Array:
        new = _dispatch().as_assigned(value, self)
        if self._view is None:
            self._step = new.step
        elif self._view.write is None:
            raise InputError(
                f"Only an array, or a slice or a transpose of one, can be changed. {_MAY_COPY}"
            )
        else:
            self._view.base.assign(self._view.write(self._view.base, new))
        return self

    @property
    def element_type(self) -> DType:
        dtype: DType = self.step.value.dtype
        return dtype

    @property
    def dtype(self) -> Any:
        is_torch = self.trace.dialect == "torch"
        return (
            getattr(sys.modules["torch"], self.element_type.name) if is_torch else self.element_type
        )

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(self.trace.size, self.step.value.shape))

    @property
    def ndim(self) -> int:
        return len(self.step.value.shape)

    @property
    def size(self) -> Any:
        if self.trace.dialect == "numpy":
            return math.prod(self.shape)
        return lambda dim=None: self.shape if dim is None else self.shape[dim]

    @property
    def device(self) -> Any:
        return sys.modules["torch"].device("cuda") if self.trace.dialect == "torch" else "cpu"

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __neg__, __abs__, __invert__ = map(_operator, ("negative", "absolute", "invert"))
    __lt__, __le__, __gt__ = map(_operator, ("less", "less_equal", "greater"))
    __ge__, __eq__, __ne__ = map(_operator, ("greater_equal", "equal", "not_equal"))
    __matmul__ = __rmatmul__ = _operator("matmul")
    __getitem__, __setitem__ = _operator("getitem"), _operator("setitem")
    __hash__ = object.__hash__

    def __pos__(self) -> Array:
        return self if self.trace.dialect == "torch" else Array(self.trace, self.step)

    def where(self, condition: Any, other: Any) -> Any:
        return _dispatch().operation("where", self)(condition, self, other)

    def update(self, value: Array) -> Array:
        """With the result of an operation on it, which must be of its kind."""
        if is_float(value.element_type) and not is_float(self.element_type):
            raise InputError(f"An array of {self.element_type} cannot hold a result in floats.")
        return self.assign(value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = partial(_dispatch().operation(name, self), self)
        return method() if name in ("T", "mT") else method

    def __len__(self) -> int:
        return int(self.shape[0])

    def _has_no_values(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "An array has no values while it is traced, so it cannot become a Python number, a "
            "list or a real array, or decide a branch. Use where."
        )

    __bool__ = __float__ = __int__ = __iter__ = __array__ = item = tolist = equal = _has_no_values

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        return _dispatch().call_of_torch(function, args, kwargs or {})

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _dispatch().call_of_numpy(function.__name__, self, args, kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return _dispatch().call_of_numpy(name, self, args, kwargs)

    def __repr__(self) -> str:
        return f"<traced array: {self.element_type}{list(self.shape)}>"


def _steps(value: Any, trace: Trace) -> Any:
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(_steps(x, trace) for x in value)
    if isinstance(value, Array) and value.trace is trace:
        return value.step
    if hasattr(value, "__dlpack__") or isinstance(value, Array):
        raise InputError("It uses an array that is not among its arguments. Pass it, or a number.")
    return value
