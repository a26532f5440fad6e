"""How a tensor's elements lie in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from idxverify.domain.axis import Axis
from idxverify.domain.transforms import Transform
from idxverify.errors import InputError
from idxverify.expr import ONE, ZERO, Expr, ExprLike, as_integer, fold


@dataclass(frozen=True, eq=False, repr=False)
class Allocation:
    """The axes along which a tensor is stored, outermost first, with a stride for each.

    `transforms` lead to them from the logical axes. An axis that takes no room has the stride 0.
    """

    logical: tuple[Axis, ...]
    axes: tuple[Axis, ...]
    strides: tuple[Expr, ...]
    transforms: tuple[Transform, ...] = ()
    padding: tuple[Expr, ...] = ()  # what a schedule added at the end of each axis

    def offset(self, *element: ExprLike) -> Expr:
        """How many elements from the start of the tensor's memory this one lies."""
        if len(element) != len(self.logical):
            raise InputError(f"An element of {list(self.logical)} has {len(self.logical)} indices.")
        index = dict(zip(self.logical, map(as_integer, element), strict=True))
        for step in self.transforms:
            index |= zip(step.far, step.toward_loop(index, lambda size: size), strict=True)
        terms = (index[axis] * stride for axis, stride in zip(self.axes, self.strides, strict=True))
        return fold(sum(terms, ZERO))

    def renamed(self, twins: Mapping[Axis, Axis]) -> Allocation:
        return replace(
            self,
            logical=tuple(twins.get(axis, axis) for axis in self.logical),
            axes=tuple(twins.get(axis, axis) for axis in self.axes),
            transforms=tuple(step.renamed(twins) for step in self.transforms),
        )

    def __repr__(self) -> str:
        return f"stored as {list(self.axes)} with strides {list(self.strides)}"


def packed_strides(extents: Sequence[Expr]) -> tuple[Expr, ...]:
    """Row-major, with no gaps."""
    strides, step = list[Expr](), ONE
    for extent in reversed(extents):
        strides.insert(0, step)
        step = fold(extent * step)
    return tuple(strides)
