"""`jit`: a plain function of arrays as one kernel for every shape."""

import functools
import itertools
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from os import PathLike
from typing import Any

import numpy as np

from cuda_backend.arrays import library_of
from cuda_backend.export import export
from cuda_backend.host_arrays import dtype_of, from_numpy, is_array, is_torch, to_numpy
from cuda_backend.inspection import Inspection, inspect_call
from cuda_backend.jit_calls import (
    GpuCall,
    Specialization,
    expect_a_gpu,
    finish,
    is_simulating,
    refuse_overlap,
)
from cuda_backend.parameters import Parameters, picking
from cuda_backend.tracing.functions import Example, Results, run_in_numpy, trace_function
from cuda_backend.tracing.trace import Dialect
from idxverify.errors import InputError

BY_KEY: "weakref.WeakValueDictionary[str, Jitted]" = weakref.WeakValueDictionary()

_CALLS_KEPT = 1024
_MOST_TRACES = 64
_numbers = itertools.count()


class Roles:
    """For arguments of some types: which are arrays, and which a trace takes as they are."""

    def __init__(self, args: Sequence[Any], name: str) -> None:
        self.arrays = tuple(k for k, value in enumerate(args) if is_array(value))
        if not self.arrays:
            raise InputError(f"{name} needs an array among its arguments.")
        self.constants = tuple(
            k for k, x in enumerate(args) if k not in self.arrays and not _is_float(x)
        )
        self.arrays_of, self.constants_of = picking(self.arrays), picking(self.constants)
        # Tuples are equal even where their items differ in type.
        has_tuple = any(isinstance(x, tuple) for x in self.constants_of(args))
        self.key_of: Callable[[Sequence[Any]], Any] = (
            self._in_words if has_tuple else self.constants_of
        )
        library = library_of(arrays := self.arrays_of(args))
        self.library = None if library.copies else library  # that one keeps what a call borrows
        self.torch = sys.modules["torch"] if is_torch(arrays[0]) else None
        plain = () if self.torch is None else (self.torch.Tensor, self.torch.nn.Parameter)
        self.are_plain = all(type(array) in plain for array in arrays)
        self.calls: dict[Hashable, GpuCall] = {}

    def _in_words(self, args: Sequence[Any]) -> str:
        return repr(self.constants_of(args))


class Jitted:
    """A function that `jit` has decorated.

    Call it with PyTorch, CuPy or NumPy arrays, and get the same kind back.
    """

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise InputError(f"jit takes a function, not {function!r}.")
        self.__name__ = self.__qualname__ = type(function).__name__
        functools.update_wrapper(self, function, updated=())
        self._function, self._parameters = function, Parameters(function)
        self._backward: Jitted | None = None
        self._key = f"{self.__name__} {next(_numbers)}"  # text, which Dynamo keeps constant
        self._roles: dict[tuple[type, ...], Roles] = {}
        self._traces: dict[Hashable, list[Specialization]] = {}
        self._lock = threading.RLock()
        BY_KEY[self._key] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run the kernel. It is first traced, proved and compiled, if no earlier call did that."""
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            from cuda_backend import torch_operator

            return torch_operator.call(self._key, *args, **kwargs)
        if kwargs or len(args) != self._parameters.count:
            args = self._parameters.bind(args, kwargs)
        roles = self._roles.get(tuple(map(type, args))) or self._roles_of(args)
        arrays = roles.arrays_of(args)
        # PyTorch must see the call if it is to differentiate it, or if it is tracing.
        if roles.torch is not None and (
            (roles.torch.is_grad_enabled() and roles.torch._C._any_requires_grad(*arrays))
            or not roles.are_plain
            or roles.torch._C._len_torch_dispatch_stack()
        ):
            from cuda_backend import torch_operator

            return torch_operator.call(self._key, *args)
        outputs, results = self._outputs(args, roles, arrays, True)
        if results.container is None and not results.updates:
            return outputs[0]
        return finish(results, outputs, arrays)

    def backward(self, function: Callable[..., Any]) -> "Jitted":
        """A decorator for the function that gives the gradients, which is jitted too.

        It takes this one's arguments, and then a gradient for each result that has floats. It
        returns a gradient, or None, for each array argument that has floats.
        """
        backward = function if isinstance(function, Jitted) else Jitted(function)
        self._parameters.check_backward(backward._parameters, self.__name__)
        self._backward = backward
        return backward

    def inspect(self, *args: Any, arch: str | None = None, **kwargs: Any) -> Inspection:
        """The variant that these arguments get, and why. It is built, but not run."""
        args = self._parameters.bind(args, kwargs)
        arrays = self._roles_of(args).arrays_of(args)
        return inspect_call(*self._specialized(args), arrays, arch)

    def prepare(self, *args: Any, arch: str | None = None, **kwargs: Any) -> None:
        """Prove and compile every variant for arguments like these, so that no call has to."""
        self.inspect(*args, arch=arch, **kwargs).build_all()

    def export(self, path: str | PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Write `path` with the suffixes .cu and .h, for arguments like these in any shape."""
        args = self._parameters.bind(args, kwargs)
        specialization, _ = self._specialized(args)
        export(specialization.lowered, path, specialization.traced.floats)

    def custom_op(self, *args: Any, **kwargs: Any) -> tuple[Any, tuple[Any, ...]]:
        """PyTorch's operator for this call and its arguments, as `opcheck` takes them."""
        from cuda_backend import torch_operator

        return torch_operator.operator_for(self, self._parameters.bind(args, kwargs))

    def check_indices(self) -> None:
        """Wait for the GPU, and raise if an index was out of range in a call so far."""
        for specialization in itertools.chain(*self._traces.values()):
            for builds in specialization.builds.values():
                builds.check_indices()

    def __reduce__(self) -> Any:
        """By name, as a function is."""
        home: Any = sys.modules.get(self.__module__)
        named = functools.reduce(
            lambda x, name: getattr(x, name, None), self.__qualname__.split("."), home
        )
        return (
            self.__qualname__
            if named is self
            else (_with_backward, (self._function, self._backward))
        )

    def __repr__(self) -> str:
        return f"<jitted function {self.__name__}>"

    def _roles_of(self, args: Sequence[Any]) -> Roles:
        types = tuple(map(type, args))
        if types not in self._roles:
            roles = Roles(args, self.__name__)
            self._parameters.check_constants(args, roles.constants)
            self._roles[types] = roles
        return self._roles[types]

    def _outputs(
        self, args: Sequence[Any], roles: Roles, arrays: Sequence[Any], in_place: bool
    ) -> tuple[Sequence[Any], Results]:
        library = roles.library or library_of(arrays)
        call = roles.calls.get(key := (in_place, roles.key_of(args), *map(library.key, arrays)))
        if call is None:
            if any(0 in array.shape for array in arrays):
                return self._of_empty_arrays(args)
            specialization, sizes = self._specialized(args)
            if is_simulating():
                results = self._if_apart(specialization.traced.results, roles, arrays)
                return specialization.simulate(arrays, args, sizes), results
            expect_a_gpu(arrays)
            if len(roles.calls) >= _CALLS_KEPT:
                roles.calls.clear()
            call = roles.calls[key] = GpuCall(specialization, library, arrays, sizes, in_place)
        if call.results.updates:
            self._if_apart(call.results, roles, arrays)
        return call.plan.run(library, arrays, (), call.floats_of(args)), call.results

    def _if_apart(self, results: Results, roles: Roles, arrays: Sequence[Any]) -> Results:
        refuse_overlap(results, arrays, [self._parameters.names[k] for k in roles.arrays])
        return results

    def _of_empty_arrays(self, args: Sequence[Any]) -> tuple[Sequence[Any], Results]:
        first = next(filter(is_array, args))
        on_host = [to_numpy(x) if is_array(x) else x for x in args]
        outputs, results = run_in_numpy(self._by_position, on_host, _dialect(first))
        return [from_numpy(output, first) for output in outputs], results

    def _by_position(self, *args: Any) -> Any:
        return self._parameters.call(self._function, args)

    def _specialized(
        self, args: Sequence[Any], example_size: Callable[[Any], int] = int
    ) -> tuple[Specialization, dict[str, Any]]:
        """The first trace that serves these arguments, and the sizes that it has for them."""
        roles = self._roles_of(args)
        arrays = roles.arrays_of(args)
        self._parameters.check_constants(args, roles.constants)
        key = (
            roles.arrays,
            roles.constants,
            repr(roles.constants_of(args)),
            *((x.dtype, x.ndim) for x in arrays),
        )
        shapes = [array.shape for array in arrays]
        with self._lock:
            known = self._traces.setdefault(key, [])
            for specialization in known:
                if (sizes := specialization.traced.sizes_for(shapes)) is not None:
                    return specialization, sizes
            if len(known) >= _MOST_TRACES:
                raise InputError(
                    f"{self.__name__} has been traced {_MOST_TRACES} times for arrays of these "
                    "ranks and types. Its branches or loops depend on the sizes too closely."
                )
            examples = [
                Example(tuple(map(example_size, x.shape)), dtype_of(x)) if is_array(x) else x
                for x in args
            ]
            traced = trace_function(
                self._by_position, self._parameters.names, examples, _dialect(arrays[0])
            )
            known.append(specialization := Specialization(traced))
        sizes = traced.sizes_for(shapes)
        assert sizes is not None
        return specialization, sizes


def jit(function: Callable[..., Any]) -> Jitted:
    """A decorator: the function of arrays becomes a proved kernel that serves every shape.

    It is traced once for each set of ranks and types. Floats are passed at each launch, and other
    arguments, such as ints and bools, are constants of a trace.
    """
    return Jitted(function)


def _is_float(value: Any) -> bool:
    return isinstance(value, float | np.floating)


def _dialect(array: Any) -> Dialect:
    return "torch" if is_torch(array) else "numpy"


def _with_backward(function: Callable[..., Any], backward: Jitted | None) -> Jitted:
    jitted = Jitted(function)
    jitted._backward = backward
    return jitted
