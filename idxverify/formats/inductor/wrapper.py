"""The wrapper: which memory each name stands for when a kernel is launched."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from idxverify.errors import InputError
from idxverify.expr import ZERO, Expr, fold, var, variables
from idxverify.formats.inductor.sizes import SizeReader
from idxverify.formats.triton.storage import span_of

_SYMBOL = re.compile(r"[su]\d+")


@dataclass(frozen=True, eq=False)
class Storage:
    name: str
    size: Expr  # in elements
    dtype: str | None  # PyTorch's name, if the wrapper gives it


@dataclass(frozen=True, eq=False)
class View:
    storage: Storage
    offset: Expr = ZERO


class Run(NamedTuple):
    """An argument is None if the wrapper does not tell what it is."""

    kernel: str
    arguments: tuple[Expr | View | None, ...]
    line: int


class Wrapper:
    def __init__(self, tree: ast.Module, kernels: Collection[str]) -> None:
        self.runs: list[Run] = []
        self.extents: dict[Expr, None] = {}  # of the tensors that it is given
        self._kernels = kernels
        self._values: dict[str, Expr | View | None] = {}
        self._inputs: set[str] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                self._values, self._inputs = {}, _inputs_of(node)
                self._read(node.body)

    def _read(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            match statement:
                case ast.With(_, inner):
                    self._read(inner)
                case ast.Assign([ast.Name(name)], value) if not self._runs_in(value):
                    known = self._value(value)
                    self._values[name] = (
                        var(name) if known is None and _SYMBOL.fullmatch(name) else known
                    )
                case ast.Expr(
                    ast.Call(ast.Name("assert_size_stride"), [ast.Name(name), shape, strides, *_])
                ):
                    if self._values.get(name) is None:
                        self._values[name] = self._given(name, shape, strides)
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "run"), args)) if (
                    name in self._kernels
                ):
                    self.runs.append(Run(name, tuple(map(self._value, args)), statement.lineno))
                case ast.FunctionDef() | ast.ClassDef():
                    pass
                case _:
                    self._skip(statement)

    def _runs_in(self, node: ast.AST) -> list[ast.Name]:
        return [x for x in ast.walk(node) if isinstance(x, ast.Name) and x.id in self._kernels]

    def _skip(self, statement: ast.stmt) -> None:
        """What it assigns is unknown from here on, and so is any launch in it."""
        self.runs += [Run(name.id, (), name.lineno) for name in self._runs_in(statement)]
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self._values.pop(node.id, None)

    def _value(self, node: ast.expr) -> Expr | View | None:
        match node:
            case ast.Name(name):
                return self._values.get(name)
            case ast.Call(ast.Name(name), [shape, strides, dtype]) if name.startswith(
                "empty_strided"
            ):
                size, type = self._span(shape, strides), ast.unparse(dtype).removeprefix("torch.")
                return None if size is None else View(Storage(f"line {node.lineno}", size, type))
            case ast.Call(ast.Name("reinterpret_tensor"), [source, _, _, offset]):
                view, start = self._value(source), self._size(offset)
                if isinstance(view, View) and start is not None:
                    return replace(view, offset=fold(view.offset + start))
                return None
            case ast.Call(ast.Name("copy_if_misaligned" | "copy_misaligned"), [source]):
                return self._value(source)
        return self._size(node)

    def _given(self, name: str, shape: ast.expr, strides: ast.expr) -> View | None:
        if (size := self._span(shape, strides)) is None:
            return None
        if name in self._inputs:
            self.extents |= dict.fromkeys(x for x in self._sizes(shape) or () if variables(x))
        return View(Storage(name, size, None))

    def _span(self, shape: ast.expr, strides: ast.expr) -> Expr | None:
        extents, steps = self._sizes(shape), self._sizes(strides)
        is_known = extents is not None and steps is not None and len(extents) == len(steps)
        return span_of(extents or (), steps or ()) if is_known else None

    def _sizes(self, node: ast.expr) -> list[Expr] | None:
        if not isinstance(node, ast.Tuple | ast.List):
            return None
        found = [size for size in map(self._size, node.elts) if size is not None]
        return found if len(found) == len(node.elts) else None

    def _size(self, node: ast.expr) -> Expr | None:
        def value_of(name: str) -> Expr:
            if isinstance(value := self._values.get(name), Expr):
                return value
            raise InputError(f"{name} is no size.")

        try:
            return SizeReader(value_of).read(node)
        except InputError:
            return None


def _inputs_of(function: ast.FunctionDef) -> set[str]:
    """Those of the whole graph. A part of it may also get what an earlier part has made."""
    match function.name, function.body:
        case "call", [ast.Assign([ast.Tuple(names)], ast.Name("args")), *_]:
            return {name.id for name in names if isinstance(name, ast.Name)}
    return set()
