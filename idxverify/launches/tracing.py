"""One run of a launcher on tensors that have shapes but no data, and the launches that it makes."""

import logging
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_leaves, tree_map

from idxverify.evidence.verdict import show_point
from idxverify.expr import ONE, Expr, Point, evaluate, product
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
from idxverify.launches.fake_gpu import Address, pretending_to_have_a_gpu
from idxverify.launches.like_ints import LIBRARIES, sizes_like_ints
from idxverify.launches.memories import Memories, Memory
from idxverify.launches.symbols import PlainSizes, Symbols
from idxverify.launches.triton_objects import Call, as_constant, catching_launches

Arguments = Mapping[str, Any] | Sequence[Any]

_LONGEST_MESSAGE = 200


class Caught(NamedTuple):
    """A launch with one configuration, or why it is not modelled."""

    function: Function
    launch: KernelLaunch | str
    memories: Mapping[Buffer, Memory]
    configuration: Point


@dataclass
class Trace:
    launches: list[tuple[list[Caught], tuple[Expr, ...]]] = field(default_factory=list)  # and facts
    has_powers: bool = False
    refusal: str = ""  # an error that the launcher raises itself
    failure: str = ""  # any other


def trace(
    launcher: Callable[..., Any], arguments: Arguments, case: Case, pins_powers: bool
) -> Trace:
    """Code can tell a symbol from an int, so a second run with ints must do the same."""
    # PyTorch's strides can differ where a symbol is 1. By the second try, that size is an int.
    for _ in range(2):
        symbols = Symbols(case, pins_powers)
        found = _Tracer(symbols).run(launcher, arguments)
        found.has_powers = bool(symbols.powers)
        if found.failure:
            return found
        with_ints = _Tracer(PlainSizes(case)).run(launcher, arguments)
        if not with_ints.failure and _outline(found, case) == _outline(with_ints, case):
            return found
    return Trace(
        failure=with_ints.failure
        or f"at {show_point(dict(case.point))} it acts differently on symbolic sizes than on ints, "
        "as after `type(n) is int`"
    )


def _outline(run: Trace, case: Case) -> list[object]:
    outline: list[object] = [run.refusal]
    for function, launch, *_ in (x for configurations, _ in run.launches for x in configurations):
        numbers = () if isinstance(launch, str) else (*launch.grid, *launch.arguments.values())
        outline += [function, *(x for x in (_at(n, case) for n in numbers) if isinstance(x, int))]
    return outline


def _at(value: Any, case: Case) -> Any:
    return evaluate(value, case.point) if isinstance(value, Expr) else value


class _Tracer:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols, self._memories = symbols, Memories(symbols)
        self._given: dict[int, Any] = {}
        self._trace = Trace()

    def run(self, launcher: Callable[..., Any], arguments: Arguments) -> Trace:
        symbols = self._symbols
        with (
            mock.patch.object(logging.getLogger("torch.__trace"), "disabled", new=True),
            FakeTensorMode(shape_env=symbols.environment, allow_non_fake_inputs=True),
        ):
            given = tree_map(self._fake, arguments)
            try:
                with (
                    self._memories,
                    pretending_to_have_a_gpu(symbols.multiprocessors),
                    sizes_like_ints(symbols) as in_text,
                    catching_launches(self._on_launch, symbols.next_power_of_2),
                ):
                    result = launcher(**given) if isinstance(given, Mapping) else launcher(*given)
                if in_text:
                    self._trace.failure = f"{in_text[0]} turns a size into text"
                for tensor in (x for x in tree_leaves(result) if isinstance(x, torch.Tensor)):
                    self._note_returned(tensor)
            except Exception as error:
                self._note_error(error)
            finally:
                symbols.clear_caches()
        if operator := self._memories.foreign_operator:
            self._trace.failure = f"the operator {operator} may launch kernels, which are not seen"
        symbols.take_guards()
        return self._trace

    def _fake(self, value: Any) -> Any:
        if isinstance(value, Expr):
            return self._symbols.in_torch(value)
        if not isinstance(value, Tensor):
            return value
        if id(value) not in self._given:  # a tensor that is passed twice is one tensor
            self._given[id(value)] = self._fake_tensor(value)
        return self._given[id(value)]

    def _fake_tensor(self, ours: Tensor) -> Any:
        source, shape, in_torch = ours.operation, ours.shape, self._symbols.in_torch
        assert isinstance(source, Input)
        strides = source.strides or [product(shape[axis + 1 :]) for axis in range(ours.ndim)]
        flat = torch.empty(in_torch(span_of(shape, strides)), dtype=getattr(torch, ours.dtype.name))
        memory = self._memories.of(flat)
        memory.name, memory.dtype = source.name, flat.dtype
        if not flat.is_floating_point():
            memory.contents = Contents(*source.values or ())
        return flat.as_strided(list(map(in_torch, shape)), list(map(in_torch, strides)))

    def _size(self, tensor: Any) -> Expr:
        """Of its whole memory, in its own elements."""
        return self._symbols.of_torch(tensor.untyped_storage().nbytes() // tensor.element_size())

    def _note_returned(self, tensor: Any) -> None:
        is_whole = self._symbols.of_torch(tensor.numel()) == self._size(tensor)
        self._memories.of(tensor).is_returned |= self._symbols.case.scope.holds(is_whole)

    def _note_error(self, error: Exception) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [x for x in frames if not x.filename.startswith(LIBRARIES)]
        last = (theirs or frames)[-1]
        place = f"{last.filename}:{last.lineno}" if theirs else "the call"
        raised = f"{place} raises {type(error).__name__}"
        is_meant = last is frames[-1] and (last.line or "").startswith(("raise", "assert"))
        # An error while another is handled may only stand for that one.
        if theirs and is_meant and error.__context__ is None:
            self._trace.refusal = raised
        else:
            message = self._symbols.in_our_names(str(error).strip().partition("\n")[0])
            sizes = show_point(dict(self._symbols.case.point))
            self._trace.failure = (
                f"{raised}: {message[:_LONGEST_MESSAGE]}\n  at {sizes}, on tensors with no data"
            )

    def _on_launch(self, calls: list[Call]) -> None:
        with torch._C.DisableTorchFunction():
            caught = list(map(self._caught, calls))
        self._symbols.take_guards()
        self._trace.launches.append((caught, tuple(self._symbols.case.facts)))

    def _caught(self, call: Call) -> Caught:
        buffers: dict[Memory, tuple[Buffer, Any]] = {}

        def argument(name: str, value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return self._pointer(name, Address(value), value.dtype, buffers)
            if hasattr(value, "data_ptr") and isinstance(address := value.data_ptr(), Address):
                return self._pointer(name, address, value.dtype, buffers)
            if isinstance(value, Address):
                raise NotModelledError(f"{name} is an address that is passed as an integer")
            if isinstance(value, torch.SymInt | torch.SymBool):
                return plain(self._symbols.of_torch(value))
            if isinstance(value, torch.SymFloat):
                return Floats(FLOAT32, (), is_counted=True)
            if isinstance(value, tuple | list):
                return tuple(argument(f"{name}{k}", item) for k, item in enumerate(value))
            return as_constant(value)

        try:
            arguments = {name: argument(name, value) for name, value in call.arguments.items()}
            x, y, z = (*map(self._symbols.of_torch, call.grid), ONE, ONE)[:3]
        except NotModelledError as error:
            return Caught(call.function, str(error), {}, {})
        contents = {
            buffer: memory.contents
            for memory, (buffer, dtype) in buffers.items()
            if memory.contents is not None and memory.dtype == dtype
        }
        memories = {buffer: memory for memory, (buffer, _) in buffers.items()}
        exempt = set(call.unspecialized)
        specialized = {name for k, name in enumerate(arguments) if exempt.isdisjoint((k, name))}
        launch = KernelLaunch(call.function, arguments, (x, y, z), contents, specialized)
        return Caught(call.function, launch, memories, call.configuration)

    def _pointer(
        self, name: str, address: Address, dtype: Any, buffers: dict[Memory, tuple[Buffer, Any]]
    ) -> Any:
        tensor, memory = address.tensor, self._memories.of(address.tensor)
        if (element := type_in_torch(str(dtype).removeprefix("torch."))) is None:
            raise NotModelledError(f"{name} is {dtype}, which is not modelled")
        memory.was_launched = True
        if memory not in buffers:
            while name in {*self._memories.names, *(x.name for x, _ in buffers.values())}:
                name += "_"  # since facts on a user's tensor go by its name
            buffers[memory] = flat_buffer(memory.name or name, element, self._size(tensor)), dtype
        buffer, first_dtype = buffers[memory]
        itemsize = tensor.element_size()
        if {first_dtype.itemsize, dtype.itemsize} != {itemsize} or address.bytes_past % itemsize:
            raise NotModelledError(f"{name} views a tensor with elements of another size")
        offset = tensor.storage_offset() + address.bytes_past // itemsize
        return pointer_into(buffer, element, self._symbols.of_torch(offset))
