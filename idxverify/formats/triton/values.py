"""What a kernel's variables hold. A block of integers is one expression in its lanes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from idxverify.expr import TRUE, Expr, conjunction, fold, substitute, var
from idxverify.expr.machine import IntType
from idxverify.formats.triton.types import Type
from idxverify.ir import Buffer

Shape: TypeAlias = tuple[Expr, ...]


class NotModelledError(Exception):
    """The kernel does something that has no meaning here, so nothing is proved of the launch."""


def lane(axis: int) -> Expr:
    """The index along an axis of a block, counted from the last, as broadcasting does."""
    return var(f"lane.{axis}")


class Step(NamedTuple):
    """An operation that may wrap, as the kernel's text has it."""

    expr: Expr
    type: IntType
    text: str
    line: int


class Need(NamedTuple):
    """Where `when` holds, the integer must fit its type."""

    expr: Expr
    type: IntType
    when: Expr = TRUE


Needs: TypeAlias = Mapping[Need, tuple[Step, ...]]


@dataclass(frozen=True, eq=False)
class Integer:
    """If its `needs` are met, the machine has `expr`, wrapped to the type. A bool is a condition.

    Sums and products may wrap and come back, so they only add to `steps`. What looks at the whole
    value, as a comparison does, turns those into a need. Needs count only if the value reaches an
    address, a mask or a branch.
    """

    type: Type
    shape: Shape
    expr: Expr
    needs: Needs = field(default_factory=dict)
    steps: tuple[Step, ...] = ()

    @property
    def exact(self) -> Integer:
        if not self.steps:
            return self
        need = Need(self.expr, self.type.machine)
        return replace(self, needs={**self.needs, need: self.steps}, steps=())

    def changed(self, change: Callable[[Expr], Expr], shape: Shape) -> Integer:
        def of_steps(steps: tuple[Step, ...]) -> tuple[Step, ...]:
            return tuple(step._replace(expr=change(step.expr)) for step in steps)

        needs = {
            Need(change(need.expr), need.type, change(need.when)): of_steps(steps)
            for need, steps in self.needs.items()
        }
        return Integer(self.type, shape, change(self.expr), needs, of_steps(self.steps))


@dataclass(frozen=True, eq=False)
class Floats:
    type: Type
    shape: Shape
    is_counted: bool = False  # made from integers, so that not any value is possible


@dataclass(frozen=True, eq=False)
class Pointer:
    buffer: Buffer
    element: Type
    offset: Integer  # in 64 bits, as the address is

    @property
    def shape(self) -> Shape:
        return self.offset.shape


@dataclass(frozen=True, eq=False)
class Window:
    """A block pointer or a tensor descriptor: a block at some offsets in a strided tensor."""

    base: Pointer
    extents: tuple[Integer, ...]
    strides: tuple[Integer, ...]
    offsets: tuple[Integer, ...]
    shape: Shape


Tensor: TypeAlias = Integer | Floats | Pointer


def joined(first: Needs, second: Needs, when: Expr = TRUE) -> Needs:
    """The second count only where `when` holds."""
    found = dict(first)
    for need, steps in second.items():
        if need not in first and need._replace(when=TRUE) not in first:
            found[need._replace(when=fold(conjunction([when, need.when])))] = steps
    return found


def moved(tensor: Tensor, lanes: Sequence[Expr], shape: Shape) -> Tensor:
    """In a new shape, with each of its old axes at the given index."""
    if isinstance(tensor, Floats):
        return replace(tensor, shape=shape)
    if isinstance(tensor, Pointer):
        offset = moved(tensor.offset, lanes, shape)
        assert isinstance(offset, Integer)
        return replace(tensor, offset=offset)
    new = {lane(axis).name: at for axis, at in enumerate(reversed(lanes))}
    return tensor.changed(lambda expr: fold(substitute(expr, new)), shape)


def map_integers(value: Any, change: Callable[[Integer], Integer]) -> Any:
    """With each integer in it changed, in a fixed order."""
    match value:
        case Integer():
            return change(value)
        case Pointer():
            return replace(value, offset=change(value.offset))
        case Window():
            parts = (value.base, value.extents, value.strides, value.offsets)
            base, extents, strides, offsets = map_integers(parts, change)
            return Window(base, extents, strides, offsets, value.shape)
        case tuple():
            return tuple(map_integers(item, change) for item in value)
    return value


def integers_in(value: Any) -> list[Integer]:
    found: list[Integer] = []

    def note(integer: Integer) -> Integer:
        found.append(integer)
        return integer

    map_integers(value, note)
    return found


def are_alike(a: Any, b: Any) -> bool:
    """Whether they differ at most in the values of their integers."""
    match a, b:
        case Integer(), Integer():
            return a.type == b.type
        case Floats(), Floats():
            return True
        case Pointer(), Pointer():
            return a.buffer is b.buffer
        case Window(), Window():
            return are_alike(a.base, b.base) and _are_same(a.shape, b.shape)
        case tuple(), tuple():
            return len(a) == len(b) and all(map(are_alike, a, b))
    return a is b or (type(a) is type(b) and not isinstance(a, Expr) and bool(a == b))


def _are_same(a: Shape, b: Shape) -> bool:
    return list(map(id, a)) == list(map(id, b))


def pointers_in(value: Any) -> list[Pointer]:
    if isinstance(value, tuple):
        return [pointer for item in value for pointer in pointers_in(item)]
    return [value] if isinstance(value, Pointer) else []
