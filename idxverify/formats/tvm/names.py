"""What each name in a function stands for, and what has been learnt on the way."""

import ast
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from idxverify.expr import Expr, var
from idxverify.expr.machine import IntType
from idxverify.expr.parse import PlacedError
from idxverify.formats.tvm.machine_types import Integer, distinct
from idxverify.formats.tvm.syntax import SCALAR_TYPE, refuse
from idxverify.formats.tvm.views import View
from idxverify.ir import Buffer, DType, Fits, For, Load, Value


@dataclass(frozen=True)
class Handle:
    is_matched: bool = False


@dataclass(frozen=True)
class Thread:
    """What `T.env_thread` gives, until it is launched."""

    tag: str
    type: IntType


# A Value is a scalar of data.
Meaning: TypeAlias = Integer | Value | View | Handle | Thread | str


class Names:
    def __init__(self, outer: Mapping[str, Integer | str], written: set[str]) -> None:
        self.outer = outer
        self.written = written  # every name of a buffer that the function writes
        self._own: dict[str, Meaning] = {}  # what is bound outside every loop and block
        self._implied: dict[str, Meaning] = {}  # sizes that only a shape declares
        self.bound = ChainMap[str, Meaning](self._own, self._implied, outer)  # type: ignore[arg-type]
        self.loops: list[For] = []  # those round the statement being read, without their bodies
        self.size_types: dict[str, IntType] = {}
        self.changing: set[Buffer] = set()  # scratch, and parameters that the function writes
        self.index_reads: dict[Buffer, ast.AST] = {}
        self.elements: dict[Expr, Load] = {}  # those reads, as data
        self.copies: set[Integer] = set()  # scalars that hold an element, unconverted
        self.facts: list[Expr] = []
        self.requires: dict[str, None] = {}
        self.pending: list[Fits] = []  # for the statement being read

    @contextmanager
    def scope(self) -> Iterator[None]:
        bound, loops = self.bound, self.loops
        self.bound, self.loops = bound.new_child(), list(loops)
        yield
        self.bound, self.loops = bound, loops

    @property
    def is_at_top(self) -> bool:
        """Outside every loop, block and branch."""
        return self.bound.maps[0] is self._own

    def own(self) -> Iterator[Meaning]:
        """What the function has bound and not left, even if shadowed."""
        return (meaning for scope in self.bound.maps[:-2] for meaning in scope.values())

    def is_own(self, name: str) -> bool:
        return any(name in scope for scope in self.bound.maps[:-2])

    def size(self, name: str, kind: IntType) -> Integer:
        self.size_types[name] = kind
        return Integer(var(name), kind)

    def declare(self, name: str, size: Integer) -> None:
        """For the whole function, wherever it is first named."""
        self._implied[name] = size

    def is_outer_size(self, name: str) -> bool:
        meaning = self.outer.get(name)
        return isinstance(meaning, Integer) and meaning.expr is var(name)

    def type_of_size(self, name: str) -> IntType:
        if name in self.size_types:
            return self.size_types[name]
        meaning = self.outer[name]
        assert isinstance(meaning, Integer)
        return meaning.type

    def bind(self, name: str, integer: Integer) -> Integer:
        """A name computes nothing anew, so what had to fit is left behind."""
        self.bound[name] = bound = replace(integer, fits=(), is_python=False)
        return bound

    def take_fits(self) -> tuple[Fits, ...]:
        fits, self.pending = distinct(self.pending), []
        return fits

    def text(self, node: ast.expr) -> str:
        found: object = node.value if isinstance(node, ast.Constant) else None
        if isinstance(node, ast.Name):
            found = self.bound.get(node.id)
        return found if isinstance(found, str) else refuse(node, "is not a string")

    def view(self, node: ast.expr) -> View:
        found = self.bound.get(node.id) if isinstance(node, ast.Name) else None
        return found if isinstance(found, View) else refuse(node, "is not a buffer")

    def dtype(self, node: ast.expr) -> DType:
        """A name from outside gives an opaque type, equal only to that of the same name."""
        match node:
            case ast.Name(name) if not self.is_own(name):
                if not isinstance(self.outer.get(name), str):
                    return np.dtype([(name, "V1")])
        name = self.text(node)
        try:
            if SCALAR_TYPE.fullmatch(name):
                return np.dtype(name)
        except TypeError:
            pass
        raise PlacedError(f"The type {name!r} is not supported.", node)
