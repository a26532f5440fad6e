"""A buffer under one of its names: which element an index means, and how TVM addresses it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from idxverify.errors import InputError
from idxverify.expr import (
    ZERO,
    Expr,
    Op,
    conjunction,
    flatten,
    fold,
    fold_top,
    select,
    unflatten,
    within,
)
from idxverify.formats.tvm.machine_types import Integer, computed, fits_of, literal
from idxverify.ir import Buffer, Fits


@dataclass(frozen=True, eq=False)
class View:
    buffer: Buffer
    shape: tuple[Integer, ...]
    strides: tuple[Integer, ...] = ()
    elem_offset: Integer | None = None
    is_alias: bool = False  # it has a shape of its own

    def access(self, coordinates: Sequence[Integer]) -> tuple[tuple[Expr, ...], tuple[Fits, ...]]:
        """The index into the buffer, and what must fit to get there."""
        if len(coordinates) != len(self.shape):
            name, rank = self.buffer.name, len(self.shape)
            raise InputError(f"{name} has {rank} axes, not {len(coordinates)}.")
        index = self._index([coordinate.expr for coordinate in coordinates])
        return index, fits_of([*coordinates, self._offset(coordinates)])

    def _index(self, coordinates: Sequence[Expr]) -> tuple[Expr, ...]:
        if not self.is_alias:
            return tuple(coordinates)
        # Coordinates outside the view's own shape are put outside the buffer.
        shape = [extent.expr for extent in self.shape]
        inside = fold(conjunction(map(within, coordinates, shape)))
        position = fold_top(select(inside, flatten(coordinates, shape), -1))
        return unflatten(position, self.buffer.shape)

    def _offset(self, coordinates: Sequence[Integer]) -> Integer:
        """Each step has the type of its own operands, so a wide axis widens only later steps."""
        offset = literal(0)
        # TVM flattens after the axes of blocks are gone.
        coordinates = [replace(each, narrows_constants=False) for each in coordinates]
        if self.strides:
            for coordinate, stride in zip(coordinates, self.strides, strict=True):
                offset = computed(Op.ADD, offset, computed(Op.MUL, coordinate, stride))
        else:
            for coordinate, extent in zip(coordinates, self.shape, strict=True):
                rows = computed(Op.MUL, offset, extent)
                offset = computed(Op.ADD, rows, coordinate)
        if self.elem_offset is None or self.elem_offset.expr is ZERO:
            return offset
        return computed(Op.ADD, offset, self.elem_offset)
