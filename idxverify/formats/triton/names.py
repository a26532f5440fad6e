"""What the names outside a kernel stand for: modules, functions of the library, other kernels."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from idxverify.formats.triton import library
from idxverify.formats.triton.types import type_named
from idxverify.formats.triton.values import NotModelledError


@dataclass(frozen=True, eq=False)
class Function:
    """One that is marked `triton.jit`. Its nodes have their lines in the file."""

    node: ast.FunctionDef
    file: str
    outer: Callable[[str], Any]  # raises KeyError for a name that it does not have


@dataclass(frozen=True, eq=False)
class Module:
    name: str
    attribute: Callable[[str], Any]


@dataclass(frozen=True, eq=False)
class Builtin:
    """With no `call`, it is not modelled, or only has a meaning in a statement, as `range` does."""

    name: str
    call: Callable[..., Any] | None = None


def _of_libdevice(name: str) -> Builtin:
    return Builtin(f"libdevice.{name}", library.LIBDEVICE.get(name, library.of_floats))


def _of_language(name: str) -> Any:
    if name in ("math", "core", "standard", "extra", "cuda"):
        return LANGUAGE
    if name == "libdevice":
        return LIBDEVICE
    if name == "PropagateNan":
        return Module(name, str)
    return type_named(name) or Builtin(f"tl.{name}", library.LANGUAGE.get(name))


def _of_inductor_helpers(name: str) -> Builtin:
    return Builtin(f"triton_helpers.{name}", library.INDUCTOR_HELPERS.get(name))


LANGUAGE, LIBDEVICE = Module("tl", _of_language), Module("libdevice", _of_libdevice)
INDUCTOR_HELPERS = Module("triton_helpers", _of_inductor_helpers)


def look_up(function: Function, name: str) -> Any:
    try:
        return function.outer(name)
    except KeyError:
        if name in (*library.BUILTINS, "range"):
            return Builtin(name, library.BUILTINS.get(name))
    raise NotModelledError(f"the name {name} is not known")
