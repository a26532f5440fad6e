"""Operations that move a block's lanes, and those that reduce or mix them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from idxverify.expr import ONE, ZERO, Expr, const, flatten, fold, lift, product, unflatten
from idxverify.formats.triton.arithmetic import as_tensor, common_shape
from idxverify.formats.triton.builder import Builder
from idxverify.formats.triton.types import INT32, UINT32, Type
from idxverify.formats.triton.values import (
    Floats,
    Integer,
    NotModelledError,
    Pointer,
    Shape,
    Tensor,
    lane,
    moved,
)


def as_constant(value: Any) -> Expr:
    """What Triton needs at compile time. Its versions differ in what stays a constant."""
    if isinstance(value, Integer) and not value.shape:
        return value.expr
    if isinstance(value, int | Expr):
        return lift(value)
    raise NotModelledError("a block's size is no constant")


def as_shape(*extents: Any) -> Shape:
    listed = extents[0] if len(extents) == 1 and isinstance(extents[0], tuple) else extents
    return tuple(map(as_constant, listed))


def lanes_of(shape: Shape) -> list[Expr]:
    return [ZERO if n is ONE else lane(len(shape) - 1 - axis) for axis, n in enumerate(shape)]


def broadcast_to(builder: Builder, input: Any, *shape: Any) -> Tensor:
    tensor = as_tensor(builder, input)
    return moved(
        tensor, lanes_of(tensor.shape), common_shape(builder, as_shape(*shape), tensor.shape)
    )


def reshape(builder: Builder, input: Any, *shape: Any, can_reorder: bool = False) -> Tensor:
    tensor, new = as_tensor(builder, input), as_shape(*shape)
    if can_reorder:
        return mixed(builder, tensor, new, "a reshape that may reorder")
    old_axes, new_axes = ([n for n in each if n is not ONE] for each in (tensor.shape, new))
    position = [at for at in lanes_of(new) if at is not ZERO]
    if list(map(id, old_axes)) != list(map(id, new_axes)):
        position = list(unflatten(flatten(position, new_axes), old_axes))
    return moved(tensor, [ZERO if n is ONE else position.pop(0) for n in tensor.shape], new)


def ravel(builder: Builder, x: Any, can_reorder: bool = False) -> Tensor:
    size = fold(product(as_tensor(builder, x).shape))
    return reshape(builder, x, size, can_reorder=can_reorder)


def expand_dims(builder: Builder, input: Any, axis: Any) -> Tensor:
    shape, axes = (
        list(as_tensor(builder, input).shape),
        axis if isinstance(axis, tuple) else (axis,),
    )
    rank = len(shape) + len(axes)
    for position in sorted(each % rank for each in axes):
        shape.insert(position, ONE)
    return reshape(builder, input, tuple(shape))


def subscripted(builder: Builder, tensor: Tensor, keys: Sequence[Any]) -> Tensor:
    """Each key is None or `:`."""
    if any(key is not None and key != slice(None) for key in keys):
        raise NotModelledError("a block is indexed by more than None and `:`")
    return expand_dims(builder, tensor, tuple(k for k, key in enumerate(keys) if key is None))


def permute(builder: Builder, input: Any, *dims: Any) -> Tensor:
    tensor = as_tensor(builder, input)
    rank = len(tensor.shape)
    order = list(map(int, as_shape(*dims))) or [*range(rank - 2), rank - 1, rank - 2]
    shape = tuple(tensor.shape[axis] for axis in order)
    return moved(tensor, [lanes_of(shape)[order.index(axis)] for axis in range(rank)], shape)


def mixed(builder: Builder, like: Any, shape: Shape, what: str, type: Type | None = None) -> Tensor:
    """A block whose values are not followed."""
    if isinstance(tensor := as_tensor(builder, like), Pointer):
        raise NotModelledError(f"{what} of pointers")
    type = type or tensor.type
    return Floats(type, shape) if type.is_float else builder.guess(type, shape, what)


def _reduced_shape(shape: Shape, axis: int | None, keep_dims: bool) -> Shape:
    gone = range(len(shape)) if axis is None else [axis % len(shape)]
    return tuple(ONE if k in gone else n for k, n in enumerate(shape) if keep_dims or k not in gone)


def reduced(builder: Builder, input: Any, axis: Any, keep_dims: bool, what: str) -> Any:
    if isinstance(input, tuple):
        return tuple(reduced(builder, each, axis, keep_dims, what) for each in input)
    shape = _reduced_shape(as_tensor(builder, input).shape, axis, keep_dims)
    return mixed(builder, input, shape, what)


def total(
    builder: Builder, input: Any, axis: Any = None, keep_dims: bool = False, dtype: Any = None
) -> Tensor:
    tensor = as_tensor(builder, input)
    shape = _reduced_shape(tensor.shape, axis, keep_dims)
    return mixed(builder, tensor, shape, "a sum of integers", dtype or _type_of_sum(tensor))


def _type_of_sum(tensor: Tensor) -> Type | None:
    if isinstance(tensor, Integer) and tensor.type.bits < 32:
        return INT32 if tensor.type.machine.signed else UINT32
    return None


def running_total(
    builder: Builder, input: Any, axis: Any = 0, reverse: bool = False, dtype: Any = None
) -> Tensor:
    tensor = as_tensor(builder, input)
    type = dtype or _type_of_sum(tensor)
    return mixed(builder, tensor, tensor.shape, "a running total of integers", type)


def position_of_extreme(
    builder: Builder, input: Any, axis: Any, tie_break_left: bool = True, keep_dims: bool = False
) -> Integer:
    shape = as_tensor(builder, input).shape
    found = builder.guess(INT32, _reduced_shape(shape, axis, keep_dims), "the place of an extreme")
    return replace(found, expr=found.expr % (fold(product(shape)) if axis is None else shape[axis]))


def extreme(
    builder: Builder,
    input: Any,
    axis: Any = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """Of integers, it is the one in some lane."""
    tensor = as_tensor(builder, input)
    shape = _reduced_shape(tensor.shape, axis, keep_dims)
    place = position_of_extreme(builder, tensor, axis, keep_dims=keep_dims)
    if isinstance(tensor, Integer) and len(tensor.shape) == 1 and tensor.type.bits >= 32:
        builder.require(tensor.exact.needs, tensor.shape)
        value = moved(replace(tensor.exact, needs={}), [place.expr], shape)
    elif isinstance(tensor, Pointer):
        raise NotModelledError("the extreme of pointers")
    else:
        wide = Type("float32") if tensor.type.is_float else INT32
        type = wide if tensor.type.bits < 32 and not return_indices else tensor.type
        value = mixed(builder, tensor, shape, "an extreme of integers", type)
    return (value, place) if return_indices else value


def dot(
    builder: Builder, input: Any, other: Any, acc: Any = None, *_: Any, **options: Any
) -> Tensor:
    a, b = as_tensor(builder, input), as_tensor(builder, other)
    type = options.get("out_dtype", Type("float32")) if isinstance(a, Floats) else INT32
    return mixed(builder, a, (*a.shape[:-1], b.shape[-1]), "a product of matrices", type)


def join(builder: Builder, a: Any, b: Any) -> Tensor:
    shape = common_shape(builder, as_tensor(builder, a).shape, as_tensor(builder, b).shape)
    return mixed(builder, a, (*shape, const(2)), "a join")


def interleave(builder: Builder, a: Any, b: Any) -> Tensor:
    *outer, last = as_tensor(builder, a).shape
    return mixed(builder, a, (*outer, fold(last * 2)), "an interleaving")


def split(builder: Builder, a: Any) -> tuple[Tensor, ...]:
    tensor = as_tensor(builder, a)
    shape = tensor.shape[:-1]
    return tuple(moved(tensor, [*lanes_of(shape), const(half)], shape) for half in range(2))


def scanned(builder: Builder, input: Any, *_: Any, **__: Any) -> Any:
    """For what keeps the shape and the type, as a sort does."""
    if isinstance(input, tuple):
        return tuple(scanned(builder, each) for each in input)
    tensor = as_tensor(builder, input)
    return mixed(builder, tensor, tensor.shape, "a scan or a sort of integers")
