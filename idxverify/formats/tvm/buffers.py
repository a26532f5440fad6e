"""The parameters and buffers that a TVMScript function declares."""

import ast
from dataclasses import replace

import numpy as np

from idxverify.expr import Expr, Op, var, variables
from idxverify.expr.machine import IntType
from idxverify.expr.parse import PlacedError
from idxverify.expr.walk import reads_memory
from idxverify.formats.tvm.expressions import (
    INTEGER_TYPE,
    SCALAR_TYPE,
    WRAPPING_TYPE,
    Names,
    ValueReader,
    View,
    as_type,
    intrinsic,
    refuse,
)
from idxverify.ir import Allocate, Buffer, Constant, DType
from idxverify.ir.nodes import Memory

_SCOPES = {"alloc_shared": "shared", "alloc_local": "local"}
_MEMORIES: dict[str, Memory] = {"local": "registers", "shared": "shared"}
_ALLOCATIONS = ("alloc_buffer", "sblock_alloc_buffer", *_SCOPES)
DECLARATIONS = ("match_buffer", "Buffer", "decl_buffer", "view", "allocate", *_ALLOCATIONS)
# These say where the elements lie in memory, which changes nothing about their coordinates.
_PLACEMENT = ("strides", "elem_offset", "layout", "axis_separators")
_OPTIONS = ("shape", "dtype", "data", *_PLACEMENT, "scope", "align", "offset_factor")


def arguments(call: ast.Call, *parameters: str) -> dict[str, ast.expr]:
    given = dict(zip(parameters, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg not in parameters:
            refuse(keyword)
        given[str(keyword.arg)] = keyword.value
    return refuse(call, "has too many arguments") if len(call.args) > len(parameters) else given


class Buffers:
    def __init__(self, names: Names, values: ValueReader) -> None:
        self._names, self._values = names, values
        self.parameters: list[Buffer] = []
        self.scratch: list[Buffer] = []
        self.scalars: set[str] = set()
        self._placed: set[Buffer] = set()

    @property
    def sizes(self) -> list[str]:
        return variables(*(extent for buffer in self.parameters for extent in buffer.shape))

    def text(self, node: ast.expr) -> str:
        found = self._names.bound.get(node.id) if isinstance(node, ast.Name) else None
        found = node.value if isinstance(node, ast.Constant) else found  # type: ignore[assignment]
        return found if isinstance(found, str) else refuse(node, "is not a string")

    def read_signature(self, function: ast.FunctionDef) -> None:
        signature = function.args
        if signature.vararg or signature.kwarg or signature.kwonlyargs or signature.defaults:
            raise PlacedError("Only plain positional parameters are supported.", function)
        buffers = []
        for parameter in (*signature.posonlyargs, *signature.args):
            annotation, name = parameter.annotation, parameter.arg
            if isinstance(annotation, ast.Subscript):  # T.Buffer[shape, dtype]
                inside = annotation.slice
                parts = inside.elts if isinstance(inside, ast.Tuple) else [inside]
                annotation = ast.copy_location(ast.Call(annotation.value, parts, []), annotation)
            kind = intrinsic(annotation)
            if kind == "Buffer" and isinstance(annotation, ast.Call):
                buffers.append((name, annotation))
            elif kind == "handle":
                self._names.bound[name] = None
            elif SCALAR_TYPE.fullmatch(kind):
                self.declare_scalar(name, kind)
            else:
                refuse(parameter, "is not a buffer, a handle or a scalar")
        for name, call in buffers:
            self._add(name, call, arguments(call, *_OPTIONS), self.parameters)

    def declare_scalar(self, name: str, kind: str) -> None:
        self.scalars.add(name)
        is_integer = INTEGER_TYPE.fullmatch(kind)
        self._names.bound[name] = var(name) if is_integer else Constant(None, np.dtype(object))
        if WRAPPING_TYPE.fullmatch(kind):
            self._names.wrapping.add(name)
        if is_integer and int(is_integer[2]) < 32:
            self._names.facts.append(IntType(int(is_integer[2]), not is_integer[1]).fits(var(name)))
        elif is_integer and is_integer[1]:
            self._names.facts.append(var(name) >= 0)

    def declare(self, name: str, call: ast.Call) -> tuple[Allocate, ...]:
        kind = intrinsic(call)
        if kind == "match_buffer":
            given = arguments(call, "param", *_OPTIONS)
            handle = given.get("param")
            if not isinstance(handle, ast.Name) or self._names.bound.get(handle.id, 0) is not None:
                refuse(call, "is supported only once for each T.handle, and not on a region")
            self._names.bound[handle.id] = "matched"
            self._add(name, call, given, self.parameters)
        elif kind == "view" and isinstance(call.func, ast.Attribute) and not call.keywords:
            data = ast.Attribute(call.func.value, "data")
            shape = call.args[0] if len(call.args) == 1 else ast.Tuple(call.args)
            self._alias(name, call, {"data": data, "shape": shape})
        elif kind == "allocate":
            given = arguments(call, "extents", "dtype", "scope")
            self._add(name, call, {"shape": given.get("extents", call)} | given, self.scratch)
            return (Allocate(self.scratch[-1]),)
        elif "data" in (given := arguments(call, *_OPTIONS)):
            self._alias(name, call, {"dtype": ast.Constant("float32")} | given)
        else:
            scope = {"scope": ast.Constant(_SCOPES[kind])} if kind in _SCOPES else {}
            self._add(name, call, scope | given, self.scratch)
            return (Allocate(self.scratch[-1]),)
        return ()

    def temporary(self, name: str, dtype: DType) -> Buffer:
        self.scratch.append(buffer := Buffer(self._fresh(name), dtype, (), True, "registers"))
        return buffer

    def _add(self, name: str, call: ast.Call, given: dict[str, ast.expr], to: list[Buffer]) -> None:
        if "data" in given:
            refuse(call, "shares its data, which is not supported for a parameter")
        shape = self._shape(call, given, declares=to is self.parameters)
        scope = self.text(given["scope"]) if "scope" in given else "global"
        memory = _MEMORIES.get(scope.partition(".")[0], "global")
        to.append(buffer := Buffer(self._fresh(name), self._dtype(given), shape, True, memory))
        self._names.bound[name] = View(buffer, shape)
        if given.keys() & set(_PLACEMENT):
            self._placed.add(buffer)
        if "strides" in given and name in self._names.written:
            self._names.requires[f"the strides of {name} keep its elements apart"] = None

    def _alias(self, name: str, call: ast.Call, given: dict[str, ast.expr]) -> None:
        view, data = None, given["data"]
        if isinstance(data, ast.Attribute) and data.attr == "data":
            view = self._names.bound.get(ast.unparse(data.value))
        elif isinstance(data, ast.Name):  # what T.allocate gave
            view = self._names.bound.get(data.id)
        if (
            not isinstance(view, View)
            or view.buffer in self._placed
            or given.keys() & set(_PLACEMENT)
            or ("dtype" in given and view.buffer.dtype != self._dtype(given))
            or not view.buffer.shape
        ):
            refuse(call, "is supported only as a contiguous buffer of one type in another shape")
        self._names.bound[name] = replace(view, shape=self._shape(call, given))

    def _dtype(self, given: dict[str, ast.expr]) -> DType:
        node = given.get("dtype")
        return np.dtype("float32") if node is None else as_type(self.text(node), node)

    def _shape(
        self, call: ast.Call, given: dict[str, ast.expr], *, declares: bool = False
    ) -> tuple[Expr, ...]:
        if (node := given.get("shape")) is None:
            refuse(call, "needs a shape")
        extents = []
        for part in node.elts if isinstance(node, ast.Tuple | ast.List) else [node]:
            written = _unquoted(part)
            callees = {id(n.value) for n in ast.walk(written) if isinstance(n, ast.Attribute)}
            for name in (n for n in ast.walk(written) if isinstance(n, ast.Name)):
                if declares and id(name) not in callees and name.id not in self._names.bound:
                    self._names.bound.maps[-1][name.id] = var(name.id)
            extents.append(extent := self._values.index(written))
            if reads_memory(extent) or (extent.op is Op.CONST and extent.value < 1):
                refuse(part, "is not supported as an extent, which is a size of at least 1")
        return tuple(extents)

    def _fresh(self, name: str) -> str:
        while any(buffer.name == name for buffer in (*self.parameters, *self.scratch)):
            name += "_"
        return name


def _unquoted(node: ast.expr) -> ast.expr:
    """A shape may hold an expression as a string, such as "n * 3"."""
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        return node
    try:
        tree = ast.parse(node.value.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        refuse(node, "is not an expression")
    return ast.increment_lineno(tree, node.lineno - 1)
