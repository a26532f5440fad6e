"""The functions that a kernel can call, by name. Each takes the builder, then its arguments."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from idxverify.expr import ONE, ZERO, Expr, Op, apply, fold, fold_top, lift
from idxverify.formats.triton import constants, memory, shapes
from idxverify.formats.triton.arithmetic import (
    as_integer,
    as_tensor,
    binary,
    cast,
    common_shape,
    is_number,
    where,
)
from idxverify.formats.triton.builder import Builder
from idxverify.formats.triton.types import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    UINT32,
    PointerType,
    Type,
    promoted,
)
from idxverify.formats.triton.values import Floats, Integer, NotModelledError, Pointer, Tensor, lane


class DoesNotCompileError(Exception):
    """A static assertion fails, so nothing is launched."""


def _program_id(builder: Builder, axis: int) -> Integer:
    return Integer(INT32, (), ZERO if builder.grid[axis] is ONE else builder.programs[axis])


def _arange(builder: Builder, start: Any, end: Any) -> Integer:
    first, extent = (
        shapes.as_constant(start),
        fold(shapes.as_constant(end) - shapes.as_constant(start)),
    )
    return Integer(INT32, (extent,), first if extent is ONE else fold_top(first + lane(0)))


def _full(builder: Builder, shape: Any, value: Any, dtype: Type) -> Tensor:
    if (
        is_number(value)
        and not isinstance(value, float)
        and dtype.bits == 64
        and not dtype.is_float
    ):
        value = Integer(INT64, (), lift(value + 0))
    if isinstance(value, float) and value.is_integer() and not dtype.is_float:
        value = int(value)
    return shapes.broadcast_to(builder, cast(builder, value, dtype), shapes.as_shape(shape))


def _zeros_like(builder: Builder, input: Any) -> Tensor:
    if isinstance(tensor := as_tensor(builder, input), Pointer):
        raise NotModelledError("zeros are made like pointers")
    return _full(builder, tensor.shape, 0, tensor.type)


def _to(
    builder: Builder,
    input: Any,
    dtype: Any,
    fp_downcast_rounding: Any = None,
    bitcast: bool = False,
) -> Tensor:
    if isinstance(input, Pointer) and isinstance(dtype, PointerType):
        if max(dtype.element.bits, 8) != max(input.element.bits, 8):
            raise NotModelledError("a pointer is cast to one with elements of another size")
        return replace(input, element=dtype.element)
    if not isinstance(dtype, Type):
        raise NotModelledError("a number is cast to a pointer")
    return cast(builder, input, dtype)


def _cdiv(builder: Builder, x: Any, div: Any) -> Any:
    if is_number(x) and is_number(div):
        return fold((lift(x) + (lift(div) - 1)) // lift(div))
    less = fold(lift(div) - 1) if is_number(div) else binary(builder, Op.SUB, div, 1)
    return binary(builder, Op.DIV, binary(builder, Op.ADD, x, less), div)


def _rounded_down(op: Op, builder: Builder, a: Any, b: Any) -> Tensor:
    """Inductor's helpers divide as Python does."""
    typed = as_integer(builder, binary(builder, Op.MIN, a, b))
    x, y = (as_integer(builder, cast(builder, side, typed.type)).expr for side in (a, b))
    result = replace(typed, expr=fold_top(apply(op, x, y)))
    may_wrap = op is Op.DIV and not builder.scope.holds(y >= 0)
    return replace(result, steps=(builder.step(result.expr, result.type),)) if may_wrap else result


def _of_two(op: Op, builder: Builder, x: Any, y: Any, *_: Any, **__: Any) -> Tensor:
    return binary(builder, op, x, y)


def _builtin_extreme(op: Op, builder: Builder, *operands: Any) -> Any:
    if all(isinstance(x, int | float) for x in operands):
        return min(operands) if op is Op.MIN else max(operands)
    if all(map(is_number, operands)) and not any(isinstance(x, float) for x in operands):
        return reduce(partial(apply, op), map(lift, operands))
    return reduce(partial(binary, builder, op), operands)


def _abs(builder: Builder, x: Any) -> Tensor:
    if not isinstance(tensor := as_tensor(builder, x), Integer) or not tensor.type.machine.signed:
        return tensor
    result = replace(tensor.exact, expr=fold_top(abs(tensor.expr)))
    return replace(result, steps=(builder.step(result.expr, result.type),))


def _clamp(builder: Builder, x: Any, min: Any, max: Any, *_: Any, **__: Any) -> Tensor:
    return binary(builder, Op.MIN, binary(builder, Op.MAX, x, min), max)


def of_floats(builder: Builder, *operands: Any, **_: Any) -> Floats:
    tensors = [x for x in operands if isinstance(x, Tensor)]
    types = [x.type for x in tensors if isinstance(x, Floats)]
    shape = common_shape(builder, *(x.shape for x in tensors))
    is_counted = any(
        isinstance(x, Integer) or x.is_counted for x in tensors if not isinstance(x, Pointer)
    )
    return Floats(reduce(promoted, types) if types else FLOAT32, shape, is_counted)


def quotient(builder: Builder, a: Any, b: Any) -> Floats:
    """Triton divides in at least 32 bits."""
    floats = of_floats(builder, a, b)
    return replace(floats, type=promoted(floats.type, FLOAT32))


def _unfollowed(type: Type | None, what: str, builder: Builder, *operands: Any, **_: Any) -> Tensor:
    """Lane by lane. With no type, it has that of the first operand."""
    shape = of_floats(builder, *operands).shape
    if type == BOOL:
        return builder.test_of_floats(shape)
    return shapes.mixed(builder, operands[0], shape, what, type)


def _random(
    type: Type, count: int, builder: Builder, seed: Any, offset: Any, *_: Any, **__: Any
) -> Any:
    shape = as_tensor(builder, offset).shape
    drawn = tuple(
        shapes.mixed(builder, offset, shape, "a random integer", type) for _ in range(count)
    )
    return drawn if count > 1 else drawn[0]


def _reduce(
    builder: Builder, input: Any, axis: Any = None, combine_fn: Any = None, keep_dims: bool = False
) -> Any:
    return shapes.reduced(builder, input, axis, keep_dims, "a reduction of integers")


def _swizzle2d(builder: Builder, i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> Any:
    of = partial(binary, builder)
    position, in_a_group = of(Op.ADD, of(Op.MUL, i, size_j), j), of(Op.MUL, size_g, size_j)
    first = of(Op.MUL, of(Op.DIV, position, in_a_group), size_g)
    rows, position = of(Op.MIN, of(Op.SUB, size_i, first), size_g), of(Op.MOD, position, in_a_group)
    return of(Op.ADD, first, of(Op.MOD, position, rows)), of(Op.DIV, position, rows)


def _static_assert(builder: Builder, cond: Any, msg: str = "") -> None:
    """One that fails at any size may only mean that a float's type was not followed."""
    if not isinstance(cond, Expr) and not cond:
        raise NotModelledError("a static assertion fails")
    if not constants.is_true(builder, cond):
        raise DoesNotCompileError(f"the static assertion on line {builder.line} holds")


def _inline_assembly(
    builder: Builder, asm: str, constraints: str, args: Any, dtype: Any, is_pure: bool, pack: int
) -> Any:
    if not is_pure or any(isinstance(x, Pointer) for x in args):
        raise NotModelledError("inline assembly may touch memory")
    types = dtype if isinstance(dtype, tuple) else (dtype,)
    found = tuple(_unfollowed(type, "inline assembly", builder, *args) for type in types)
    return found if isinstance(dtype, tuple) else found[0]


def _promise(name: str, builder: Builder, input: Any, *_: Any, **__: Any) -> Any:
    """The compiler relies on it. A proof does not, and does not check it."""
    builder.notes.trusted[f"tl.{name} on line {builder.line} is true"] = None
    return input


def _nothing(*_: Any, **__: Any) -> None:
    return None


def _each(names: str, function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return dict.fromkeys(names.split(), function)


LANGUAGE: dict[str, Callable[..., Any]] = {
    "program_id": _program_id,
    "num_programs": lambda builder, axis: Integer(INT32, (), builder.grid[axis]),
    "arange": _arange,
    "full": _full,
    "zeros": lambda builder, shape, dtype: _full(builder, shape, 0, dtype),
    "zeros_like": _zeros_like,
    **_each("cast to", _to),
    "to_tensor": as_tensor,
    "pointer_type": lambda builder, element_ty, *_: PointerType(element_ty),
    "where": lambda builder, condition, x, y: where(builder, condition, x, y),
    "cdiv": _cdiv,
    "next_power_of_2": constants.next_power_of_2,
    "minimum": partial(_of_two, Op.MIN),
    "maximum": partial(_of_two, Op.MAX),
    "add": partial(_of_two, Op.ADD),
    "sub": partial(_of_two, Op.SUB),
    "mul": partial(_of_two, Op.MUL),
    "logical_and": partial(_of_two, Op.BITAND),
    "logical_or": partial(_of_two, Op.BITOR),
    "abs": _abs,
    "clamp": _clamp,
    "swizzle2d": _swizzle2d,
    **_each(
        "exp exp2 log log2 cos sin sqrt sqrt_rn rsqrt erf floor ceil sigmoid softmax", of_floats
    ),
    **_each("fdiv div_rn fma uint_to_uniform_float", of_floats),
    "umulhi": partial(_unfollowed, None, "the high half of a product"),
    **_each("rand randn", partial(_random, FLOAT32, 1)),
    **_each("rand4x randn4x", partial(_random, FLOAT32, 4)),
    "randint": partial(_random, UINT32, 1),
    "randint4x": partial(_random, UINT32, 4),
    "philox": partial(_random, UINT32, 4),
    "inline_asm_elementwise": _inline_assembly,
    "broadcast_to": shapes.broadcast_to,
    "reshape": shapes.reshape,
    "view": partial(shapes.reshape, can_reorder=True),
    "ravel": shapes.ravel,
    **_each(
        "expand_dims unsqueeze", lambda b, x, axis=0, dim=0: shapes.expand_dims(b, x, axis or dim)
    ),
    **_each("permute trans", shapes.permute),
    "join": shapes.join,
    "interleave": shapes.interleave,
    "split": shapes.split,
    "sum": shapes.total,
    **_each("max min", shapes.extreme),
    **_each("argmax argmin", shapes.position_of_extreme),
    "reduce": _reduce,
    **_each(
        "xor_sum reduce_or",
        lambda b, x, axis=None, keep_dims=False: _reduce(b, x, axis, None, keep_dims),
    ),
    **_each("cumsum cumprod", shapes.running_total),
    **_each("associative_scan sort flip", shapes.scanned),
    "gather": lambda builder, src, index, axis: shapes.mixed(builder, src, index.shape, "a gather"),
    "dot": shapes.dot,
    "load": memory.load,
    "store": memory.store,
    **{
        f"atomic_{name}": memory.atomic
        for name in ("add", "max", "min", "and", "or", "xor", "xchg")
    },
    "atomic_cas": memory.atomic_cas,
    "make_block_ptr": memory.make_block_ptr,
    "advance": memory.advance,
    "make_tensor_descriptor": memory.make_tensor_descriptor,
    "load_tensor_descriptor": memory.load_tensor_descriptor,
    "store_tensor_descriptor": memory.store_tensor_descriptor,
    "device_assert": memory.device_assert,
    "static_assert": _static_assert,
    "constexpr": lambda builder, value: value,
    **{
        name: partial(_promise, name)
        for name in ("multiple_of", "max_contiguous", "max_constancy", "assume")
    },
    **_each("debug_barrier static_print device_print", _nothing),
}

# Any other function of libdevice is taken to give floats, of which nothing is assumed.
LIBDEVICE: dict[str, Callable[..., Any]] = {
    "abs": _abs,
    **_each("isnan isinf finitef isfinited signbit", partial(_unfollowed, BOOL, "")),
    **_each("clz popc ffs ilogb", partial(_unfollowed, INT32, "a function of libdevice")),
    **_each("llrint llround", partial(_unfollowed, INT64, "a function of libdevice")),
}


def _reductions(builder: Builder, *operands: Any, dim: Any = None, keep_dims: bool = False) -> Any:
    *blocks, axis = operands if dim is None else (*operands, dim)
    found = shapes.reduced(builder, tuple(blocks), axis, keep_dims, "a reduction of integers")
    return found if len(found) > 1 else found[0]


def _as_first(count: int, builder: Builder, *operands: Any, **_: Any) -> tuple[Tensor, ...]:
    """For the steps of a reduction, which give new accumulators."""
    shape = of_floats(builder, *operands).shape
    return tuple(shapes.mixed(builder, x, shape, "an accumulator") for x in operands[:count])


# What Inductor's kernels import as triton_helpers.
INDUCTOR_HELPERS: dict[str, Callable[..., Any]] = {
    "div_floor_integer": partial(_rounded_down, Op.DIV),
    "remainder_integer": partial(_rounded_down, Op.MOD),
    "minimum": LANGUAGE["minimum"],
    "maximum": LANGUAGE["maximum"],
    "promote_to_tensor": lambda builder, x: shapes.broadcast_to(builder, x, 1),
    **_each("max2 min2 any prod xor_sum welford max_with_index min_with_index", _reductions),
    "select_one": lambda b, x, mask, dim, keep_dims=False: _reductions(
        b, x, dim=dim, keep_dims=keep_dims
    ),
    "online_softmax_reduce": lambda builder, top, total, dim, _: _reductions(
        builder, top, total, dim
    ),
    **_each("welford_reduce welford_combine", partial(_as_first, 3)),
    **_each("online_softmax_combine maximum_with_index minimum_with_index", partial(_as_first, 2)),
    "sort_with_index": partial(_as_first, 2),
    "randint64": partial(_random, INT64, 1),
}

BUILTINS: dict[str, Callable[..., Any]] = {
    "min": partial(_builtin_extreme, Op.MIN),
    "max": partial(_builtin_extreme, Op.MAX),
    "len": lambda builder, items: len(items),
    "float": lambda builder, x: (
        float(x) if isinstance(x, int | float | str) else Floats(FLOAT32, ())
    ),
    "int": lambda builder, x: int(x) if isinstance(x, int | float | str) else x,
    "print": _nothing,
}
