"""The parameters and buffers that a TVMScript function declares."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from idxverify.expr import ZERO, Op, var, variables
from idxverify.expr.machine import INT32
from idxverify.expr.parse import PlacedError
from idxverify.expr.walk import reads_memory
from idxverify.formats.tvm.data import OPAQUE, ValueReader
from idxverify.formats.tvm.machine_types import Integer, computed, integer_type, literal
from idxverify.formats.tvm.names import Handle, Names
from idxverify.formats.tvm.syntax import (
    SCALAR_TYPE,
    arguments,
    intrinsic,
    is_none,
    items,
    refuse,
    unquoted,
)
from idxverify.formats.tvm.views import View
from idxverify.ir import PARALLEL_AXES, Allocate, Buffer, Constant, DType
from idxverify.ir.nodes import Memory

_SCOPES = {"alloc_shared": "shared", "alloc_local": "local"}
_MEMORIES: dict[str, Memory] = {"local": "registers", "shared": "shared"}
_ALLOCATIONS = ("alloc_buffer", "sblock_alloc_buffer", *_SCOPES)
DECLARATIONS = ("match_buffer", "Buffer", "decl_buffer", "view", "allocate", *_ALLOCATIONS)
# These say where the elements lie in memory, which changes nothing about their coordinates.
_PLACEMENT = ("strides", "elem_offset", "layout", "axis_separators")
_OPTIONS = ("shape", "dtype", "data", *_PLACEMENT, "scope", "align", "offset_factor")

Options = Mapping[str, ast.expr]


class Buffers:
    def __init__(self, names: Names, values: ValueReader, declared: Mapping[str, str]) -> None:
        self._names, self._values = names, values
        self._declared = declared  # the types of the sizes that the body declares
        self.parameters: list[Buffer] = []
        self.scratch: list[Buffer] = []
        self._scalars: set[str] = set()
        self._placed: set[Buffer] = set()

    @property
    def sizes(self) -> list[str]:
        return variables(*(extent for buffer in self.parameters for extent in buffer.shape))

    def read_signature(self, function: ast.FunctionDef) -> None:
        signature = function.args
        if signature.vararg or signature.kwarg or signature.kwonlyargs or signature.defaults:
            raise PlacedError("Only plain positional parameters are supported.", function)
        buffers = []
        for parameter in (*signature.posonlyargs, *signature.args):
            annotation, name = parameter.annotation, parameter.arg
            if isinstance(annotation, ast.Subscript):  # T.Buffer[shape, dtype]
                call = ast.Call(annotation.value, items(annotation.slice), [])
                annotation = ast.copy_location(call, annotation)
            kind = intrinsic(annotation)
            if kind in ("Buffer", "buffer") and isinstance(annotation, ast.Call):
                buffers.append((name, annotation))
            elif kind in ("handle", "ptr", "Ptr"):
                self._names.bound[name] = Handle()
            elif SCALAR_TYPE.fullmatch(kind):
                self._add_scalar(name, kind)
            else:
                refuse(parameter, "is not a buffer, a handle or a scalar")
        for name, call in buffers:
            self._add(name, call, arguments(call, *_OPTIONS), self.parameters)

    def declare_scalar(self, target: ast.Name, kind: str) -> None:
        from_outside = target.id in self._names.outer and target.id in self.sizes
        if target.id in self._scalars or from_outside:
            refuse(target, "is declared twice, and TVM takes that for two sizes. Rename one")
        self._add_scalar(target.id, kind)

    def declare(self, name: str, call: ast.Call) -> tuple[Allocate, ...]:
        kind = intrinsic(call)
        if kind == "match_buffer":
            self._match(name, call)
        elif kind == "view" and isinstance(call.func, ast.Attribute) and not call.keywords:
            data = ast.Attribute(call.func.value, "data")
            shape = call.args[0] if len(call.args) == 1 else ast.Tuple(call.args)
            self._alias(name, call, {"data": data, "shape": shape})
        elif kind == "allocate":
            given = arguments(call, "extents", "dtype", "scope")
            return (self._allocate(name, call, {"shape": given.get("extents", call)} | given),)
        elif "data" in (given := arguments(call, *_OPTIONS)):
            self._on_data(name, call, given)
        else:
            scope = {"scope": ast.Constant(_SCOPES[kind])} if kind in _SCOPES else {}
            return (self._allocate(name, call, scope | given),)
        return ()

    def temporary(self, name: str, dtype: DType) -> Buffer:
        """One that the host sets reaches a kernel as an argument, so it is not on chip."""
        in_kernel = any(loop.binding in PARALLEL_AXES for loop in self._names.loops)
        memory: Memory = "registers" if in_kernel else "global"
        self.scratch.append(buffer := Buffer(self._fresh(name), dtype, (), True, memory))
        self._names.changing.add(buffer)
        return buffer

    def _add_scalar(self, name: str, type_name: str) -> None:
        self._scalars.add(name)
        if (kind := integer_type(type_name)) is None:
            self._names.bound[name] = Constant(None, OPAQUE)
            return
        self._names.bound[name] = self._names.size(name, kind)
        if kind.bits < 32:
            self._names.facts.append(kind.fits(var(name)))
        elif not kind.signed:
            self._names.facts.append(var(name) >= 0)

    def _match(self, name: str, call: ast.Call) -> None:
        given = arguments(call, "param", *_OPTIONS)
        handle = given.get("param")
        if not isinstance(handle, ast.Name) or self._names.bound.get(handle.id) != Handle():
            refuse(call, "is supported only once for each T.handle, and not on a region")
        self._names.bound[handle.id] = Handle(is_matched=True)
        self._add(name, call, given, self.parameters)

    def _on_data(self, name: str, call: ast.Call, given: dict[str, ast.expr]) -> None:
        """The first buffer on a pointer that was passed in is a parameter. Others are views."""
        pointer = ast.unparse(given["data"])
        if self._names.bound.get(pointer) != Handle() or not self._names.is_at_top:
            self._alias(name, call, {"dtype": ast.Constant("float32")} | given)
            return
        self._names.bound[pointer] = Handle(is_matched=True)
        # TVM checks the shape of a matched buffer at each call, but cannot check this one.
        self._names.requires[f"{pointer} points to all of {name}"] = None
        del given["data"]
        self._add(name, call, given, self.parameters)

    def _allocate(self, name: str, call: ast.Call, given: Options) -> Allocate:
        view = self._add(name, call, given, self.scratch)
        count = reduce(partial(computed, Op.MUL), view.shape, literal(1))
        self._names.pending += count.fits
        self._names.changing.add(view.buffer)
        return Allocate(view.buffer, line=call.lineno)

    def _add(self, name: str, call: ast.Call, given: Options, to: list[Buffer]) -> View:
        if "data" in given:
            refuse(call, "shares its data, which is not supported for a parameter")
        shape = self._shape(call, given, declares=to is self.parameters)
        scope = self._names.text(given["scope"]) if "scope" in given else "global"
        buffer = Buffer(
            self._fresh(name),
            self._dtype(given),
            tuple(extent.expr for extent in shape),
            strided=True,
            memory=_MEMORIES.get(scope.partition(".")[0], "global"),
        )
        to.append(buffer)
        self._names.bound[name] = view = self._place(View(buffer, shape), given)
        if name in self._names.written:
            self._names.changing.add(buffer)
            if "strides" in given:
                self._names.requires[f"the strides of {name} keep its elements apart"] = None
        return view

    def _place(self, view: View, given: Options) -> View:
        name = view.buffer.name
        if given.keys() & set(_PLACEMENT):
            self._placed.add(view.buffer)
        given = {option: node for option, node in given.items() if not is_none(node)}
        if any(
            not _is_default(given[key]) for key in ("layout", "axis_separators") if key in given
        ):
            self._names.requires[f"the offsets in the layout of {name} fit their type"] = None
        # The variables that TVM makes up take the type of the first extent.
        made_up = partial(self._names.size, kind=view.shape[0].type if view.shape else INT32)
        strides = []
        for stride in items(given["strides"]) if "strides" in given else ():
            match stride:
                case ast.Constant(str(text)) if text.isidentifier():
                    strides.append(made_up(self._unused(text)))
                case _:
                    strides.append(self._computed_once(stride))
        if strides and len(strides) != len(view.shape):
            refuse(given["strides"], f"is not one stride for each axis of {name}")
        offset = None
        if "elem_offset" in given:
            offset = self._computed_once(given["elem_offset"])
        elif view.buffer in self.parameters and self._has_offset_factor(given):
            offset = made_up(self._unused(f"{name}_elem_offset"))
        return replace(view, strides=tuple(strides), elem_offset=offset)

    def _has_offset_factor(self, given: Options) -> bool:
        factor = given.get("offset_factor")
        return factor is not None and self._values.annotation(factor).expr is not ZERO

    def _alias(self, name: str, call: ast.Call, given: Options) -> None:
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
        self._names.bound[name] = replace(view, shape=self._shape(call, given), is_alias=True)

    def _dtype(self, given: Options) -> DType:
        return self._names.dtype(given["dtype"]) if "dtype" in given else np.dtype("float32")

    def _shape(
        self, call: ast.Call, given: Options, *, declares: bool = False
    ) -> tuple[Integer, ...]:
        if (node := given.get("shape")) is None:
            refuse(call, "needs a shape")
        extents = []
        for part in items(node):
            written = unquoted(part)
            if declares:
                self._declare_sizes_in(written)
            extents.append(extent := self._computed_once(written))
            if reads_memory(extent.expr) or (extent.expr.op is Op.CONST and extent.expr.value < 1):
                refuse(part, "is not supported as an extent, which is a size of at least 1")
        return tuple(extents)

    def _declare_sizes_in(self, extent: ast.expr) -> None:
        modules = {node.value for node in ast.walk(extent) if isinstance(node, ast.Attribute)}
        for name in (
            n.id for n in ast.walk(extent) if isinstance(n, ast.Name) and n not in modules
        ):
            if name not in self._names.bound:
                kind = integer_type(self._declared.get(name, "")) or INT32
                self._names.declare(name, self._names.size(name, kind))

    def _computed_once(self, node: ast.expr) -> Integer:
        """What must fit in it stands at the declaration, and not again at each access."""
        return replace(self._values.index(node), fits=())

    def _fresh(self, name: str) -> str:
        while any(buffer.name == name for buffer in (*self.parameters, *self.scratch)):
            name += "_"
        return name

    def _unused(self, name: str) -> str:
        while name in self._names.bound or name in self._names.size_types or name in self._declared:
            name += "_"
        return name


def _is_default(layout: ast.expr) -> bool:
    return ast.unparse(layout) in ("'default'", "[]")
