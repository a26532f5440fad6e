"""A function's arguments as one tuple, however they were passed."""

import enum
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from idxverify.errors import InputError


class Parameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function)
        every = self._signature.parameters.values()
        if hasattr(function, "forward") or [x.name for x in every][:1] == ["self"]:
            raise InputError(
                "jit takes a plain function, not a module or its method. Write one that takes the "
                "weights as arguments too, and call it from forward."
            )
        if starred := [x for x in every if x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]:
            raise InputError(
                f"A jitted function names each parameter, so it cannot have {starred[0]}."
            )
        self.names = tuple(self._signature.parameters)
        self.count = len(self.names)
        self._positional = sum(x.kind != x.KEYWORD_ONLY for x in every)
        self._defaults = {x.name: x.default for x in every if x.default is not x.empty}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """`Signature.bind` would take as long as the launch, so it only words the errors."""
        rest, named = self.names[len(args) :], {**self._defaults, **kwargs}
        if len(args) > self.count or not kwargs.keys() <= set(rest) <= named.keys():
            self._signature.bind(*args, **kwargs)
        return (*args, *map(named.__getitem__, rest))

    def call(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        named = dict(zip(self.names[self._positional :], args[self._positional :], strict=True))
        return function(*args[: self._positional], **named)

    def check_backward(self, backward: "Parameters", name: str) -> None:
        """Gradients in the wrong places would give wrong results, and no error."""
        shared = [x for x in backward.names if x in self.names]
        is_moved = any(backward.names.index(x) != self.names.index(x) for x in shared)
        if is_moved or backward.count <= self.count:
            raise InputError(
                f"The backward function of {name} takes ({', '.join(self.names)}) in that order, "
                f"and then the gradients. This one takes ({', '.join(backward.names)})."
            )

    def check_constants(self, args: Sequence[Any], positions: Sequence[int]) -> None:
        """A trace is kept by their values, so they must not be able to change."""
        if wrong := [k for k in positions if not _is_constant(args[k])]:
            raise InputError(
                f"{self.names[wrong[0]]} is a {type(args[wrong[0]]).__name__}, which cannot be a "
                "constant of a trace. Pass a tuple for a list, and arrays and numbers one by one."
            )


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    plain = int | float | str | type | enum.Enum | np.generic | np.dtype | None
    return (
        isinstance(value, plain)
        or inspect.isroutine(value)
        or (type(value).__module__ == "torch" and not hasattr(value, "shape"))
    )


def picking(positions: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """The quickest function that gives the arguments at these positions."""
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))
