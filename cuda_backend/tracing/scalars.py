"""The numbers that a traced function computes with: its arrays' sizes, and its float arguments."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from idxverify.errors import InputError
from idxverify.expr import Expr, Op, Point, evaluate, lift

if TYPE_CHECKING:
    from cuda_backend.tracing.trace import Trace

_LARGEST_EXPONENT = 8
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
}


def _on_floats(sign: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | float | Size | Float):
            return NotImplemented
        return Computed(sign, *((other, self) if reflected else (self, other)))

    return method


class Float:
    """A float that the host works out at each call, and passes to the kernel."""

    __add__, __radd__ = _on_floats("+"), _on_floats("+", reflected=True)
    __sub__, __rsub__ = _on_floats("-"), _on_floats("-", reflected=True)
    __mul__, __rmul__ = _on_floats("*"), _on_floats("*", reflected=True)
    __truediv__, __rtruediv__ = _on_floats("/"), _on_floats("/", reflected=True)
    __pow__, __rpow__ = _on_floats("**"), _on_floats("**", reflected=True)

    def __neg__(self) -> Float:
        return Computed("*", -1.0, self)

    def _has_no_value(self, other: Any = None) -> Any:
        if hasattr(other, "ndim"):
            return NotImplemented
        raise InputError(
            "A float argument is passed at each launch, so it has no value yet. Use + - * / and "
            "** on it, as in `eps ** 0.5`, and pass a bool for a choice."
        )

    __bool__ = __float__ = __int__ = __lt__ = __le__ = __gt__ = __ge__ = _has_no_value
    __eq__ = __ne__ = _has_no_value
    __hash__ = object.__hash__

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        from cuda_backend.tracing.dispatch import call_of_torch

        return call_of_torch(function, args, kwargs or {})


class Argument(Float):
    def __init__(self, name: str, position: int) -> None:
        self.name, self.position = name, position


class Computed(Float):
    def __init__(self, sign: str, left: Any, right: Any) -> None:
        self.sign, self.left, self.right = sign, left, right


def getter(number: Any, sizes: Point) -> Callable[[Sequence[Any]], Any]:
    """From a call's arguments to the number."""
    if isinstance(number, Argument):
        return operator.itemgetter(number.position)
    if isinstance(number, Computed):
        combine = _ARITHMETIC[number.sign]
        left, right = getter(number.left, sizes), getter(number.right, sizes)
        return lambda arguments: combine(left(arguments), right(arguments))
    value = evaluate(number.expr, sizes) if isinstance(number, Size) else number
    return lambda _: value


def _on_sizes(function: Callable[[Any, Any], Any], sign: str, reflected: bool = False) -> Any:
    def method(self: Size, other: Any) -> Any:
        if isinstance(other, float) and not sign:
            raise InputError(f"The size {self} is an integer. Compare or divide it with one.")
        if not isinstance(other, int | Size):
            return _on_floats(sign, reflected)(self, other) if sign else NotImplemented
        operands = self.expr, other.expr if isinstance(other, Size) else lift(other)
        result = function(*(operands[::-1] if reflected else operands))
        return self.trace.decide(result) if result.is_condition else Size(self.trace, result)

    return method


class Size:
    """An integer that depends on the arguments' shapes. A test of it holds for the whole trace."""

    def __init__(self, trace: Trace, expr: Expr) -> None:
        self.trace, self._expr = trace, expr

    @property
    def expr(self) -> Expr:
        return self.trace.current(self._expr)

    __add__, __radd__ = _on_sizes(operator.add, "+"), _on_sizes(operator.add, "+", reflected=True)
    __sub__, __rsub__ = _on_sizes(operator.sub, "-"), _on_sizes(operator.sub, "-", reflected=True)
    __mul__, __rmul__ = _on_sizes(operator.mul, "*"), _on_sizes(operator.mul, "*", reflected=True)
    __mod__, __rmod__ = _on_sizes(operator.mod, ""), _on_sizes(operator.mod, "", reflected=True)
    _divided = _on_sizes(operator.floordiv, "")
    __rfloordiv__ = _on_sizes(operator.floordiv, "", reflected=True)
    __truediv__, __rtruediv__ = _on_floats("/"), _on_floats("/", reflected=True)
    _power, __rpow__ = _on_floats("**"), _on_floats("**", reflected=True)
    __lt__, __le__ = _on_sizes(operator.lt, ""), _on_sizes(operator.le, "")
    __gt__, __ge__ = _on_sizes(operator.gt, ""), _on_sizes(operator.ge, "")
    __eq__, __ne__ = _on_sizes(operator.eq, ""), _on_sizes(operator.ne, "")
    __torch_function__ = Float.__torch_function__

    def __floordiv__(self, other: Any) -> Any:
        if isinstance(other, int):
            self.trace.take_as_multiple(self.expr, other)
        return self._divided(other)

    def __pow__(self, other: Any) -> Any:
        is_small_whole = isinstance(other, int) and 0 <= other <= _LARGEST_EXPONENT
        return math.prod([self] * other) if is_small_whole else self._power(other)

    def __neg__(self) -> Size:
        return Size(self.trace, -self.expr)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return self.expr.value if self.expr.op is Op.CONST else self._has_no_value()

    def __float__(self) -> float:
        return float(self.__index__())

    def _has_no_value(self) -> NoReturn:
        raise InputError(
            f"The size {self} is symbolic, so that one kernel serves every shape, and cannot be a "
            "Python number. For math.sqrt(n), write n ** 0.5; for len(x), write x.shape[0]."
        )

    def __repr__(self) -> str:
        return str(self.expr)
