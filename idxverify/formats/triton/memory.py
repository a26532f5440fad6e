"""Loads, stores and atomics, through pointers and block pointers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from idxverify import expr
from idxverify.expr import TRUE, ZERO, Expr, Op, conjunction, fold, postorder
from idxverify.formats.triton.arithmetic import (
    as_integer,
    as_tensor,
    binary,
    cast,
    common_shape,
    where,
)
from idxverify.formats.triton.builder import Builder
from idxverify.formats.triton.shapes import as_shape, lanes_of
from idxverify.formats.triton.types import BOOL, INT32, INT64, Type
from idxverify.formats.triton.values import (
    Floats,
    Integer,
    NotModelledError,
    Pointer,
    Shape,
    Tensor,
    Window,
    joined,
)
from idxverify.ir import Constant, Evaluate, Statement, Store

_ALL_LANES = Integer(BOOL, (), TRUE)


def load(
    builder: Builder,
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    *_: Any,
    **__: Any,
) -> Tensor:
    pointer, mask, shape = _lanes(builder, pointer, mask, boundary_check)
    element = expr.load(pointer.buffer.name, pointer.offset.expr)
    _access(builder, Evaluate(element, builder.line), pointer, mask, shape)
    if pointer.element.is_float:
        return Floats(pointer.element, shape)
    value = _loaded_integers(builder, pointer, shape)
    if mask.expr is TRUE:
        return value
    if other is None and padding_option != "zero":
        other = builder.guess(value.type, shape, "a masked load with no `other`")
    filler = (
        0 if other is None else int(other) if isinstance(other, float) and other == 0 else other
    )
    return where(builder, mask, value, cast(builder, filler, value.type))


def _loaded_integers(builder: Builder, pointer: Pointer, shape: Shape) -> Integer:
    buffer, type = pointer.buffer, pointer.element
    if buffer not in builder.contents or type.machine.signed != (buffer.dtype.kind == "i"):
        return builder.guess(
            type, shape, f"the integers in {buffer.name}, which no iv.tensor describes,"
        )
    element = builder.contents[buffer].kept_in_range(expr.load(buffer.name, pointer.offset.expr))
    return Integer(type, shape, element != 0 if type == BOOL else element, pointer.offset.needs)


def store(
    builder: Builder,
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    *_: Any,
    **__: Any,
) -> None:
    pointer, mask, shape = _lanes(builder, pointer, mask, boundary_check)
    _access(builder, _store(builder, pointer), pointer, mask, shape)


def atomic(
    builder: Builder, pointer: Any, val: Any, mask: Any = None, *_: Any, **__: Any
) -> Tensor:
    pointer, mask, shape = _lanes(builder, pointer, mask, ())
    _access(builder, replace(_store(builder, pointer), accumulate="add"), pointer, mask, shape)
    if pointer.element.is_float:
        return Floats(pointer.element, shape)
    return builder.guess(pointer.element, shape, "the result of an atomic")


def atomic_cas(builder: Builder, pointer: Any, cmp: Any, val: Any, *_: Any, **__: Any) -> Tensor:
    return atomic(builder, pointer, val)


def _store(builder: Builder, pointer: Pointer) -> Store:
    """What is stored makes no difference to any obligation."""
    value = Constant(0, pointer.buffer.dtype)
    return Store(pointer.buffer, (pointer.offset.expr,), value, line=builder.line)


def _lanes(
    builder: Builder, pointer: Any, mask: Any, checked: Any
) -> tuple[Pointer, Integer, Shape]:
    if isinstance(pointer, Window):
        pointer, mask = _in_window(
            builder, pointer, checked if isinstance(checked, tuple) else (checked,)
        )
    if not isinstance(pointer, Pointer):
        raise NotModelledError("an access is through something that is no pointer")
    mask = _ALL_LANES if mask is None else as_integer(builder, cast(builder, mask, BOOL))
    return pointer, mask, common_shape(builder, pointer.shape, mask.shape)


def _access(
    builder: Builder, statement: Statement, pointer: Pointer, mask: Integer, shape: Shape
) -> None:
    """The mask must be right in every lane, but the address only where it holds."""
    known = _assertions_on(builder, pointer.offset.expr, shape)
    builder.require(mask.needs, shape)
    when = fold(conjunction([mask.expr, *(assertion.expr for assertion in known)]))
    for assertion in known:
        builder.require(assertion.needs, shape, mask.expr)
        builder.take_as_data(assertion.expr)
    builder.require(pointer.offset.needs, shape, when)
    builder.in_lanes(statement, shape, when)


def _assertions_on(builder: Builder, address: Expr, shape: Shape) -> list[Integer]:
    """Those that have passed in these same lanes, on data that the address depends on."""
    data = {node for node in postorder(address) if node.op is Op.LOAD}

    def has_these_lanes(other: Shape) -> bool:
        pairs = zip(other[::-1], shape[::-1], strict=False)
        return len(other) <= len(shape) and all(a is b or a is expr.ONE for a, b in pairs)

    return [
        assertion
        for assertion in builder.assertions
        if has_these_lanes(assertion.shape) and not data.isdisjoint(postorder(assertion.expr))
    ]


def device_assert(builder: Builder, cond: Any, msg: str = "", mask: Any = None) -> None:
    if builder.checks_assertions and mask is None:
        builder.assertions.append(as_integer(builder, cast(builder, cond, BOOL)))


def make_block_ptr(
    builder: Builder,
    base: Any,
    shape: Any,
    strides: Any,
    offsets: Any,
    block_shape: Any,
    order: Any,
) -> Window:
    if not isinstance(base, Pointer) or base.shape:
        raise NotModelledError("the base of a block pointer is not one pointer")
    extents, steps = _as_integers(builder, shape, INT64), _as_integers(builder, strides, INT64)
    return Window(
        base, extents, steps, _as_integers(builder, offsets, INT32), as_shape(block_shape)
    )


def advance(builder: Builder, base: Any, offsets: Any) -> Window:
    if not isinstance(base, Window):
        raise NotModelledError("what is advanced is no block pointer")
    pairs = zip(base.offsets, _as_integers(builder, offsets, INT32), strict=True)
    moved = (as_integer(builder, binary(builder, Op.ADD, *pair)) for pair in pairs)
    return replace(base, offsets=tuple(moved))


def make_tensor_descriptor(
    builder: Builder, base: Any, shape: Any, strides: Any, block_shape: Any, *_: Any, **__: Any
) -> Window:
    return make_block_ptr(builder, base, shape, strides, (0,) * len(shape), block_shape, ())


def load_tensor_descriptor(builder: Builder, desc: Any, offsets: Any, **_: Any) -> Tensor:
    return load(builder, advance(builder, desc, offsets), boundary_check=tuple(range(len(offsets))))


def store_tensor_descriptor(builder: Builder, desc: Any, offsets: Any, value: Any) -> None:
    store(builder, advance(builder, desc, offsets), value, None, tuple(range(len(offsets))))


def _as_integers(builder: Builder, values: Any, type: Type) -> tuple[Integer, ...]:
    def as_typed(value: Any) -> Integer:
        return as_integer(builder, cast(builder, as_tensor(builder, value), type))

    return tuple(map(as_typed, values if isinstance(values, tuple) else (values,)))


def _in_window(builder: Builder, window: Window, checked: Sequence[Any]) -> tuple[Pointer, Integer]:
    """Triton works out the addresses in 64 bits."""
    address, tests = window.base.offset.expr, []
    address_needs, mask_needs = window.base.offset.needs, _ALL_LANES.needs
    rank = len(window.shape)
    axes = zip(window.offsets, window.strides, window.extents, lanes_of(window.shape), strict=True)
    for axis, (offset, stride, extent, lane) in enumerate(axes):
        at = offset.expr if lane is ZERO else offset.expr + lane
        address += at * stride.expr
        address_needs = joined(joined(address_needs, offset.exact.needs), stride.needs)
        if axis in {each % rank for each in checked if each is not None}:
            tests += [at >= 0, at < extent.expr]
            mask_needs = joined(joined(mask_needs, offset.exact.needs), extent.exact.needs)
    pointer = replace(
        window.base, offset=Integer(INT64, window.shape, fold(address), address_needs)
    )
    return pointer, Integer(BOOL, window.shape, fold(conjunction(tests)), mask_needs)
