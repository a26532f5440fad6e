"""A jitted function as a custom operator, for autograd and torch.compile.

One operator serves all functions. A number stands for the function with its constant arguments.
It changes no tensor: it returns the new values, and they are copied into place.
"""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from cuda_backend.jit_calls import finish
from cuda_backend.jitted import BY_KEY, Jitted
from cuda_backend.tracing.functions import Results, run_in_numpy, value_of
from idxverify.errors import InputError
from idxverify.ir import as_dtype

_ARRAY, _FLOAT = object(), object()


class _Form(NamedTuple):
    """A call without its arrays and floats."""

    function: Jitted
    arguments: tuple[Any, ...]

    def filled(self, arrays: Sequence[Any], floats: Sequence[float]) -> tuple[Any, ...]:
        rest = {id(_ARRAY): iter(arrays), id(_FLOAT): iter(floats)}
        return tuple(next(rest[id(x)]) if id(x) in rest else x for x in self.arguments)


_forms: dict[int, _Form] = {}
_numbers: dict[Hashable, int] = {}
_counter = itertools.count()


def _run(arrays: list[Any], floats: list[float], form: int) -> list[Any]:
    function, args = _forms[form].function, _forms[form].filled(arrays, floats)
    return list(function._outputs(args, function._roles_of(args), arrays, in_place=False)[0])


def _described(function: Jitted, args: Sequence[Any]) -> tuple[list[tuple[Any, Any]], Results]:
    """The shape and type of each output, for tensors that may have symbolic sizes and no data."""
    arrays = [x for x in args if isinstance(x, torch.Tensor)]
    if any(size == 0 for array in arrays for size in array.shape):
        zeros = [
            np.zeros([*map(int, x.shape)], as_dtype(x.dtype)) if isinstance(x, torch.Tensor) else x
            for x in args
        ]
        outputs, results = run_in_numpy(function._by_position, zeros, "torch")
        return [(x.shape, x.dtype) for x in outputs], results
    specialization, sizes = function._specialized(args, _example_size)
    tensors = specialization.traced.fusion.outputs
    kinds = [([value_of(extent, sizes) for extent in x.shape], x.dtype) for x in tensors]
    return kinds, specialization.traced.results


def _example_size(size: Any) -> int:
    """Without fixing it, as `int` would."""
    return int(size if isinstance(size, int) or size.node.hint is None else size.node.hint)


def _fake(arrays: list[Any], floats: list[float], form: int) -> list[Any]:
    kinds, _ = _described(_forms[form].function, _forms[form].filled(arrays, floats))
    return [arrays[0].new_empty(shape, dtype=getattr(torch, dtype.name)) for shape, dtype in kinds]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Any]) -> None:
    arrays, ctx.floats, ctx.form = inputs
    ctx.save_for_backward(*arrays)
    ctx.have_floats = [x.is_floating_point() for x in output]


def _backward(ctx: Any, gradients: list[Any]) -> tuple[Any, ...]:
    arrays, form = ctx.saved_tensors, _forms[ctx.form]
    name, backward = form.function.__name__, form.function._backward
    if backward is None:
        raise _no_backward(form.function)
    given = [x for x, has_floats in zip(gradients, ctx.have_floats, strict=True) if has_floats]
    returned = backward(*form.filled(arrays, ctx.floats), *given)
    found = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(found) != (wanted := sum(x.is_floating_point() for x in arrays)):
        raise InputError(
            f"{name} has {wanted} arrays of floats, but its backward function returns "
            f"{len(found)} gradients. Return None for one that needs none."
        )
    by_array = [found.pop(0) if array.is_floating_point() else None for array in arrays]
    needed = ctx.needs_input_grad[0]
    if missing := [k for k, x in enumerate(by_array) if x is None and needed[k]]:
        raise InputError(
            f"Array {missing[0]} of {name} needs a gradient, but gets None. Detach it."
        )
    # PyTorch takes a list with no floats for a list of tensors.
    return by_array, None if ctx.floats else [], None


def _no_backward(function: Jitted) -> InputError:
    return InputError(
        f"An input of {function.__name__} needs a gradient. Give it a function for that with "
        f"@{function.__name__}.backward, or call it under torch.no_grad()."
    )


_operator = torch.library.custom_op(
    "idxverify::jitted",
    _run,
    mutates_args=(),
    schema="(Tensor[] arrays, float[] floats, int form) -> Tensor[]",
)
_operator.register_fake(_fake)
_operator.register_autograd(_backward, setup_context=_save)


def operator_for(function: Jitted, args: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
    def is_float(value: Any) -> bool:
        return isinstance(value, float | np.floating | torch.SymFloat)

    def place(value: Any) -> Any:
        if isinstance(value, torch.Tensor) or is_float(value):
            return _FLOAT if is_float(value) else _ARRAY
        return int(value) if isinstance(value, torch.SymInt) else value

    form = _Form(function, tuple(map(place, args)))
    key = (*form, *map(type, form.arguments))
    try:
        number = _numbers.get(key)
    except TypeError:
        raise function._parameters.unhashable(form.arguments, range(len(args))) from None
    if number is None:
        _forms[number := next(_counter)] = form
        _numbers[key] = number
    arrays = [x for x in args if isinstance(x, torch.Tensor)]
    return torch.ops.idxverify.jitted.default, (
        arrays,
        [float(x) for x in args if is_float(x)],
        number,
    )


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call(key: str, /, *args: Any, **kwargs: Any) -> Any:
    function = BY_KEY[key]
    operator, (arrays, floats, form) = operator_for(
        function, function._parameters.bind(args, kwargs)
    )
    _, results = _described(function, _forms[form].filled(arrays, floats))
    is_recorded = torch.is_grad_enabled() and any(array.requires_grad for array in arrays)
    if is_recorded and function._backward is None:
        raise _no_backward(function)
    # The backward function needs the values from before the update.
    changed = results.updates.values() if is_recorded else ()
    given = [array.clone() if k in changed else array for k, array in enumerate(arrays)]
    return finish(results, operator(given, floats, form), arrays)
