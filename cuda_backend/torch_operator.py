"""A jitted function as a custom operator, for autograd and torch.compile.

One operator serves all functions. It changes no tensor: it returns the new values, and they are
copied into place.
"""

import enum
import hashlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from cuda_backend.jit_calls import finish
from cuda_backend.jitted import BY_KEY, Jitted
from cuda_backend.tracing.functions import Results, run_in_numpy, value_of
from idxverify.errors import InputError
from idxverify.ir import as_dtype

_CALLS_KEPT = 4096
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class _Place(enum.Enum):
    ARRAY = "array"
    FLOAT = "float"


class _Form(NamedTuple):
    """A call without its arrays and floats."""

    function: Jitted
    places: tuple[Any, ...]
    results: Results

    def filled(self, arrays: Sequence[Any], floats: Sequence[float]) -> tuple[Any, ...]:
        return _filled(self.places, arrays, floats)


def _filled(
    places: Sequence[Any], arrays: Sequence[Any], floats: Sequence[float]
) -> tuple[Any, ...]:
    rest = {_Place.ARRAY: iter(arrays), _Place.FLOAT: iter(floats)}
    return tuple(next(rest[x]) if isinstance(x, _Place) else x for x in places)


# By a digest that covers the outputs' types and shapes, since Inductor caches by the graph alone.
_forms: dict[str, _Form] = {}
_texts: dict[Hashable, str] = {}


def _run(arrays: list[Any], floats: list[float], form: str) -> list[Any]:
    function, args = _forms[form].function, _forms[form].filled(arrays, floats)
    return list(function._outputs(args, function._roles_of(args), arrays, in_place=False)[0])


class _Outputs(NamedTuple):
    kinds: list[tuple[Any, Any]]  # a shape and a type for each
    in_words: str
    results: Results


def _outputs_of(function: Jitted, args: Sequence[Any]) -> _Outputs:
    """For tensors that may have symbolic sizes and no data."""
    arrays = [x for x in args if isinstance(x, torch.Tensor)]
    if any(size == 0 for array in arrays for size in array.shape):
        zeros = [
            np.zeros([*map(int, x.shape)], as_dtype(x.dtype)) if isinstance(x, torch.Tensor) else x
            for x in args
        ]
        outputs, results = run_in_numpy(function._by_position, zeros, "torch")
        kinds: list[tuple[Any, Any]] = [(x.shape, x.dtype) for x in outputs]
        return _Outputs(kinds, str(kinds), results)
    specialization, sizes = function._specialized(args, _example_size)
    tensors = specialization.traced.fusion.outputs
    kinds = [([value_of(extent, sizes) for extent in x.shape], x.dtype) for x in tensors]
    return _Outputs(kinds, str(tensors), specialization.traced.results)


def _example_size(size: Any) -> int:
    """Without fixing it, as `int` would."""
    return int(size if isinstance(size, int) or size.node.hint is None else size.node.hint)


def _fake(arrays: list[Any], floats: list[float], form: str) -> list[Any]:
    kinds = _outputs_of(_forms[form].function, _forms[form].filled(arrays, floats)).kinds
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
    given = [
        gradients[k] for k in form.results.in_the_users_order(len(gradients)) if ctx.have_floats[k]
    ]
    returned = backward(*form.filled(arrays, ctx.floats), *given)
    found = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(found) != (wanted := sum(x.is_floating_point() for x in arrays)):
        raise InputError(
            f"{name} has {wanted} arrays of floats, but its backward function returns "
            f"{len(found)} gradients. Return None for one that needs none."
        )
    by_array = [found.pop(0) if array.is_floating_point() else None for array in arrays]
    if missing := [k for k, x in enumerate(by_array) if x is None and ctx.needs_input_grad[0][k]]:
        raise InputError(f"Array {missing[0]} of {name} needs a gradient, but gets None.")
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
    schema="(Tensor[] arrays, float[] floats, str form) -> Tensor[]",
)
_operator.register_fake(_fake)
_operator.register_autograd(_backward, setup_context=_save)


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating | torch.SymFloat)


def _place(value: Any) -> Any:
    if isinstance(value, torch.Tensor) or _is_float(value):
        return _Place.FLOAT if _is_float(value) else _Place.ARRAY
    return int(value) if isinstance(value, torch.SymInt) else value


def operator_for(function: Jitted, args: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
    arrays = [x for x in args if isinstance(x, torch.Tensor)]
    floats, places = [float(x) for x in args if _is_float(x)], tuple(map(_place, args))
    called = f"{function._key}{places}"
    are_plain = all(type(array) in _PLAIN for array in arrays)
    key = (called, *((x.dtype, x.shape) for x in arrays)) if are_plain else None
    if (text := _texts.get(key)) is None:
        _, in_words, results = _outputs_of(function, _filled(places, arrays, floats))
        digest = hashlib.sha256(f"{called} {in_words} {results}".encode()).hexdigest()
        _forms[text := f"{function.__name__} {digest[:32]}"] = _Form(function, places, results)
        if len(_texts) >= _CALLS_KEPT:
            _texts.clear()
        if key is not None:
            _texts[key] = text
    return torch.ops.idxverify.jitted.default, (arrays, floats, text)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call(key: str, /, *args: Any, **kwargs: Any) -> Any:
    function = BY_KEY[key]
    args = function._parameters.bind(args, kwargs)
    operator, (arrays, floats, text) = operator_for(function, args)
    results, given = _forms[text].results, arrays
    if torch.is_grad_enabled() and any(array.requires_grad for array in arrays):
        if function._backward is None:
            raise _no_backward(function)
        if results.updates and all(type(array) in _PLAIN for array in arrays):
            function._if_apart(results, function._roles_of(args), arrays)
        # The backward function needs the values from before an update.
        given = [x.clone() if k in results.updates.values() else x for k, x in enumerate(arrays)]
    return finish(results, operator(given, floats, text), arrays)
