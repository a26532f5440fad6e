"""Has PyTorch's symbolic sizes act in a launcher as ints would. Libraries still see the truth."""

import builtins
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import sympy
import torch
import triton
from torch._subclasses.fake_tensor import FakeTensor

from idxverify.launches.symbols import Symbols

LIBRARIES = (
    *(library.__path__[0] for library in (torch, triton, sympy)),
    inspect.__file__,
    str(Path(__file__).parents[1]),
)


def _users_place() -> str:
    """Where the caller was called, unless that is in a library."""
    frame = sys._getframe(2)
    file = frame.f_code.co_filename
    return "" if file.startswith(LIBRARIES) else f"{file}:{frame.f_lineno}"


@contextmanager
def sizes_like_ints(symbols: Symbols) -> Iterator[list[str]]:
    """Gives the places at which a size has been turned into text, which cannot be followed."""
    size_type, in_text = torch.SymInt, list[str]()
    true_len, true_isinstance = len, isinstance
    true_hash, true_repr = size_type.__hash__, size_type.__repr__

    def length(value: Any) -> Any:
        """Python's own would fix the size, to make an int of it."""
        is_users = type(value) is FakeTensor and _users_place() and value.ndim
        return value.shape[0] if is_users else true_len(value)

    def is_instance(value: Any, kind: Any) -> bool:
        return true_isinstance(0 if type(value) is size_type and _users_place() else value, kind)

    def hashed(size: Any) -> Any:
        """That fixes the size. An error might be caught, and hide a branch."""
        return hash(int(size)) if _users_place() else true_hash(size)

    def text(size: Any) -> Any:
        in_text.extend(filter(None, [_users_place()]))
        return true_repr(size)

    def bit_length(size: Any) -> int:
        return symbols.bit_length(size)

    with (
        mock.patch.multiple(size_type, bit_length=bit_length, __hash__=hashed, __repr__=text),
        mock.patch.multiple(builtins, len=length, isinstance=is_instance),
    ):
        yield in_text
