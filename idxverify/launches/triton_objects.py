"""Triton's own objects: catching a launch, and what the names in a kernel stand for."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import torch
import triton
import triton.language as tl
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import ConstexprFunction, JITFunction, KernelInterface

from idxverify.formats.triton import names
from idxverify.formats.triton.names import Builtin, Function, Module
from idxverify.formats.triton.types import PointerType, Type, type_in_signature, type_named
from idxverify.formats.triton.values import NotModelledError


class Call(NamedTuple):
    """A launch with one configuration, and its arguments by name."""

    function: Function
    arguments: dict[str, Any]
    grid: tuple[Any, ...]
    configuration: dict[str, int]
    unspecialized: Collection[str | int] = ()


@contextmanager
def catching_launches(
    on_launch: Callable[[list[Call]], None], next_power_of_2: Callable[[Any], Any]
) -> Iterator[None]:
    def run(kernel: Any, *args: Any, grid: Any, warmup: bool = False, **named: Any) -> None:
        if not warmup:
            on_launch(list(_calls(kernel, grid, args, named)))

    def with_grid(kernel: Any, grid: Any) -> Callable[..., None]:
        return lambda *args, **named: run(kernel, *args, grid=grid, **named)

    # A library may have imported the function by name, so what it wraps is replaced.
    is_wrapped = hasattr(triton.next_power_of_2, "fn")
    power = (triton.next_power_of_2, "fn") if is_wrapped else (triton, "next_power_of_2")
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(KernelInterface, "__getitem__", with_grid))
        patches.enter_context(mock.patch.object(JITFunction, "run", run))
        patches.enter_context(mock.patch.object(*power, next_power_of_2))
        yield


def _calls(kernel: Any, grid: Any, args: tuple[Any, ...], named: dict[str, Any]) -> Iterator[Call]:
    """Through heuristics and the autotuner, whose every configuration may be the one chosen."""
    if inspect.isfunction(kernel):
        parameters = inspect.signature(kernel).parameters
        bound = inspect.signature(kernel).bind(
            *args, **{k: named[k] for k in parameters if k in named}
        )
        bound.apply_defaults()
        extents = grid(named | bound.arguments) if callable(grid) else grid
        yield Call(_function(kernel), dict(bound.arguments), tuple(extents), {})
        return
    by_position = dict(zip(getattr(kernel, "arg_names", ()), args, strict=False))
    if isinstance(kernel, Heuristics):
        for name, heuristic in kernel.values.items():
            named = named | {name: heuristic(by_position | named)}
    if not isinstance(kernel, Autotuner):
        options = getattr(kernel, "kwargs", vars(kernel))  # the interpreter keeps them apart
        unspecialized = options.get("do_not_specialize") or ()
        for call in _calls(kernel.fn, grid, args, named):
            yield call._replace(unspecialized=(*call.unspecialized, *unspecialized))
        return
    for name in kernel.reset_to_zero:
        if isinstance(zeroed := (by_position | named).get(name), torch.Tensor):
            zeroed.zero_()
    for configuration in _configurations(kernel, by_position, named):
        settings = named | configuration.all_kwargs()
        if configuration.pre_hook is not None:
            configuration.pre_hook(by_position | settings)
        chosen = {name: x for name, x in configuration.kwargs.items() if type(x) is int}
        for call in _calls(kernel.fn, grid, args, settings):
            yield call._replace(configuration=call.configuration | chosen)


def _configurations(tuner: Any, by_position: dict[str, Any], named: dict[str, Any]) -> Any:
    """A choice is kept for all calls with one key, so pruning counts only if it reads no more."""
    if tuner.early_config_prune is None or len(tuner.configs) == 1:
        return tuner.configs

    def keyed(arguments: dict[str, Any]) -> dict[str, Any]:
        return {name: x if name in tuner.keys else _type_alone(x) for name, x in arguments.items()}

    try:
        return tuner.early_config_prune(tuner.configs, keyed(by_position), **keyed(named))
    except (AttributeError, TypeError):
        return tuner.configs


def _type_alone(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        itemsize = value.element_size()
        return SimpleNamespace(dtype=value.dtype, element_size=lambda: itemsize)
    return _Unreadable() if isinstance(value, torch.SymInt | int) else value


class _Unreadable:
    def __eq__(self, other: object) -> bool:
        raise TypeError

    def __bool__(self) -> bool:
        raise TypeError


@lru_cache(maxsize=256)
def _function(source: Any) -> Function:
    lines, first = inspect.getsourcelines(source)
    [node] = ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), first - 1).body
    assert isinstance(node, ast.FunctionDef)
    cells = zip(source.__code__.co_freevars, source.__closure__ or (), strict=True)
    enclosed = {name: cell.cell_contents for name, cell in cells}

    def outer(name: str) -> Any:
        return as_constant(enclosed[name] if name in enclosed else source.__globals__[name])

    return Function(node, source.__code__.co_filename, outer)


def as_constant(value: Any) -> Any:
    """What the reader takes for an object that a kernel names, or gets at compile time."""
    if isinstance(value, tl.constexpr):
        is_function = inspect.isfunction(value.value)
        return _at_compile_time(value.value) if is_function else as_constant(value.value)
    if isinstance(value, tl.pointer_type):
        return PointerType(as_constant(value.element_ty))
    if isinstance(value, tl.dtype):
        return type_named(value.name) or type_in_signature(value.name)
    if isinstance(value, ModuleType):
        return _module(value)
    if isinstance(value, tuple | list):
        return tuple(map(as_constant, value))
    if not callable(value):
        return value
    source = getattr(value, "fn", value)
    while isinstance(source, KernelInterface):
        source = source.fn
    home, name = getattr(source, "__module__", "") or "", getattr(source, "__name__", "")
    if home.startswith("triton.language"):
        return (names.LIBDEVICE if "libdevice" in home else names.LANGUAGE).attribute(name)
    if isinstance(value, KernelInterface):
        return _function(source)
    if value in (triton.cdiv, triton.next_power_of_2):
        return names.LANGUAGE.attribute("cdiv" if value is triton.cdiv else "next_power_of_2")
    return _at_compile_time(source) if isinstance(value, ConstexprFunction) else Builtin(name)


def _at_compile_time(function: Callable[..., Any]) -> Builtin:
    """One that Triton runs as plain Python."""

    def theirs(value: Any) -> Any:
        if isinstance(value, Type):
            return getattr(tl, value.name)
        if value is None or isinstance(value, int | float | str):
            return value
        raise NotModelledError(f"{function.__name__} gets what is not a plain constant")

    def call(_: Any, *args: Any, **named: Any) -> Any:
        return as_constant(function(*map(theirs, args), **{k: theirs(x) for k, x in named.items()}))

    return Builtin(function.__name__, call)


def _module(module: ModuleType) -> Module:
    name = module.__name__
    if name.startswith("triton.language"):
        return names.LIBDEVICE if "libdevice" in name else names.LANGUAGE

    def attribute(member: str) -> Any:
        if not hasattr(module, member):
            raise NotModelledError(f"{name} has no {member}")
        return as_constant(getattr(module, member))

    return Module(name, attribute)
