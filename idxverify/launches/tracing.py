"""One run of a launcher on tensors that have shapes but no data, and the launches that it makes."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from idxverify.expr import ONE, Expr, product
from idxverify.formats.triton.builder import Contents
from idxverify.formats.triton.constants import plain
from idxverify.formats.triton.kernels import KernelLaunch
from idxverify.formats.triton.names import Function
from idxverify.formats.triton.storage import flat_buffer, pointer_into, span_of, type_in_torch
from idxverify.formats.triton.types import FLOAT32
from idxverify.formats.triton.values import Floats, NotModelledError
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Input
from idxverify.ir import Buffer
from idxverify.launches.cases import Case
from idxverify.launches.fake_gpu import pretending_to_have_a_gpu
from idxverify.launches.symbols import Symbols
from idxverify.launches.triton_objects import Call, as_constant, catching_launches


@dataclass(eq=False)
class Memory:
    """What is behind a tensor and its views."""

    storage: Any  # kept, so that its address is not used again
    name: str = ""  # if the user gave it
    contents: Contents | None = None  # while it has the user's integers
    is_empty: bool = False  # as allocated, and no operation of PyTorch's has written it
    is_returned: bool = False  # whole


class Caught(NamedTuple):
    """A launch with one configuration, or why it is not modelled."""

    function: Function
    launch: KernelLaunch | str
    memories: Mapping[Buffer, Memory]


@dataclass
class Trace:
    launches: list[tuple[list[Caught], tuple[Expr, ...]]] = field(default_factory=list)  # and facts
    powers: Mapping[str, list[int]] = field(default_factory=dict)
    refusal: str = ""  # an error that the launcher raises itself
    failure: str = ""  # any other


def trace(
    launcher: Callable[..., Any], arguments: Mapping[str, Any] | Sequence[Any], case: Case
) -> Trace:
    return _Tracer(case).run(launcher, arguments)


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, case: Case) -> None:
        super().__init__()
        self._symbols, self._memories = Symbols(case), dict[int, Memory]()
        self._given: dict[int, Any] = {}
        self._trace = Trace(powers=self._symbols.powers)

    def run(
        self, launcher: Callable[..., Any], arguments: Mapping[str, Any] | Sequence[Any]
    ) -> Trace:
        symbols = self._symbols
        with FakeTensorMode(shape_env=symbols.environment, allow_non_fake_inputs=True):
            given = tree_map(self._fake, arguments)
            try:
                with (
                    self,
                    torch.no_grad(),
                    pretending_to_have_a_gpu(symbols.multiprocessors),
                    catching_launches(self._on_launch, symbols.next_power_of_2),
                ):
                    result = launcher(**given) if isinstance(given, Mapping) else launcher(*given)
                for tensor in (x for x in tree_leaves(result) if isinstance(x, torch.Tensor)):
                    self._note_returned(tensor)
            except Exception as error:
                self._note_error(error)
        symbols.take_guards()
        return self._trace

    def _fake(self, value: Any) -> Any:
        if isinstance(value, Expr):
            return self._symbols.in_torch(value)
        if not isinstance(value, Tensor):
            return value
        if id(value) not in self._given:  # a tensor that is passed twice is one tensor
            source = value.operation
            assert isinstance(source, Input)
            shape, dense = value.shape, [product(value.shape[k + 1 :]) for k in range(value.ndim)]
            strides, dtype = source.strides or dense, getattr(torch, value.dtype.name)
            size, steps, extents = (
                list(map(self._symbols.in_torch, each))
                for each in ([span_of(shape, strides)], strides, shape)
            )
            tensor = self._given[id(value)] = torch.empty(size, dtype=dtype).as_strided(
                extents, steps
            )
            memory = self._memory(tensor)
            memory.name, memory.contents = source.name, Contents(*source.values or ())
        return self._given[id(value)]

    def _memory(self, tensor: Any) -> Memory:
        storage = tensor.untyped_storage()
        return self._memories.setdefault(storage._cdata, Memory(storage))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if "empty" in func.__name__ and isinstance(result, torch.Tensor):
            self._memory(result).is_empty = True
        elif func._schema.is_mutable:
            for tensor in (x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)):
                if (
                    any(
                        self._memory(tensor) is self._memory(x)
                        for x in tree_leaves(result)
                        if x is not None
                    )
                    or result is None
                ):
                    self._memory(tensor).is_empty, self._memory(tensor).contents = False, None
        return result

    def _size(self, tensor: Any) -> Expr:
        """Of its whole memory, in its own elements."""
        size = tensor.untyped_storage().nbytes() // tensor.element_size()
        return self._symbols.of_torch(size)

    def _note_returned(self, tensor: Any) -> None:
        count = self._symbols.of_torch(tensor.numel())
        self._memory(tensor).is_returned |= self._symbols.case.scope.holds(
            count == self._size(tensor)
        )

    def _note_error(self, error: Exception) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [x for x in frames if not _is_ours_or_pytorchs(x.filename)] or frames
        message = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
        place = f"{theirs[-1].filename}:{theirs[-1].lineno}"
        is_meant = theirs[-1] is frames[-1] and (frames[-1].line or "").startswith(
            ("raise", "assert")
        )
        # An error while another is handled may only stand for that one.
        if is_meant and error.__context__ is None:
            self._trace.refusal = f"{place} raises {type(error).__name__}"
        else:
            self._trace.failure = f"{place} cannot be run without data: {message}"

    def _on_launch(self, calls: list[Call]) -> None:
        with torch._C.DisableTorchFunction():
            caught = list(map(self._caught, calls))
        self._symbols.take_guards()
        self._trace.launches.append((caught, tuple(self._symbols.case.facts)))

    def _caught(self, call: Call) -> Caught:
        buffers: dict[Memory, tuple[Buffer, int]] = {}

        def argument(name: str, value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return self._pointer(name, value, buffers)
            if isinstance(value, torch.SymInt | torch.SymBool):
                return plain(self._symbols.of_torch(value))
            if isinstance(value, torch.SymFloat):
                return Floats(FLOAT32, ())
            if isinstance(value, tuple | list):
                return tuple(argument(f"{name}{k}", item) for k, item in enumerate(value))
            return as_constant(value)

        try:
            arguments = {name: argument(name, value) for name, value in call.arguments.items()}
            x, y, z = (*map(self._symbols.of_torch, call.grid), ONE, ONE)[:3]
        except NotModelledError as error:
            return Caught(call.function, str(error), {})
        memories = {buffer: memory for memory, (buffer, _) in buffers.items()}
        contents = {
            b: memory.contents for b, memory in memories.items() if memory.contents is not None
        }
        return Caught(
            call.function, KernelLaunch(call.function, arguments, (x, y, z), contents), memories
        )

    def _pointer(self, name: str, tensor: Any, buffers: dict[Memory, tuple[Buffer, int]]) -> Any:
        memory, element = (
            self._memory(tensor),
            type_in_torch(str(tensor.dtype).removeprefix("torch.")),
        )
        if element is None:
            raise NotModelledError(f"{name} is {tensor.dtype}, which is not modelled")
        own = flat_buffer(memory.name or name, element, self._size(tensor))
        while any(
            own.name == buffer.name for other, (buffer, _) in buffers.items() if other is not memory
        ):
            own = replace(own, name=f"{own.name}_")
        buffer, itemsize = buffers.setdefault(memory, (own, tensor.element_size()))
        if itemsize != tensor.element_size():
            raise NotModelledError(f"{name} views another argument with elements of another size")
        return pointer_into(buffer, element, self._symbols.of_torch(tensor.storage_offset()))


def _is_ours_or_pytorchs(file: str) -> bool:
    homes = (torch.__path__[0], __file__.rpartition("launches")[0])
    return file.startswith(homes) or "sympy" in file or "contextlib" in file
