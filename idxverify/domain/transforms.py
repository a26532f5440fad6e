"""Split, merge and resize. Each owns its extents, its index map, the inverse, and its lemmas."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

from idxverify.domain.axis import SIDES, Axis, Edge, opposite
from idxverify.expr import ZERO, Expr, Op, apply, fold_top

# The index maps run on ints and on expressions alike. `size` gives the value of a size expression.
Number = Any
Size = Callable[[Expr], Number]


class Lemma(NamedTuple):
    """How one bound of a transform's axes follows from others, which spares the planner a solver.

    An edge is an axis with "lower" or "upper", and its margin is how far inside it the index lies.
    Where the guards hold and each premise's margin is at least its m, the conclusion's margin is at
    least `formula(*m, *sizes)`.
    """

    conclusion: Edge
    premises: tuple[Edge, ...]
    formula: Callable[..., Number]
    sizes: tuple[Expr, ...] = ()
    guards: tuple[Edge, ...] = ()  # bounds that must hold as well


@dataclass(frozen=True, eq=False, repr=False)
class Transform(ABC):
    """One step of a domain: it relates the indices of its `inputs` to those of its `outputs`.

    `Domain.apply` takes a subclass of your own, which is a frozen dataclass if it has parameters.
    If `reversed`, the inputs are on the loops' side.
    """

    inputs: tuple[Axis, ...]
    outputs: tuple[Axis, ...]
    reversed: bool = field(default=False, kw_only=True)
    slices: ClassVar[bool] = False  # for one of your own that leaves some elements out on purpose

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Or a dataclass would compare its fields, and `==` on expressions builds a condition.
        for name in {"__eq__", "__hash__", "__repr__"}.difference(vars(cls)):
            setattr(cls, name, getattr(cls, name))

    @abstractmethod
    def output_extents(self) -> tuple[Expr, ...]:
        """The extent of each output, from the inputs' extents and the parameters."""

    @abstractmethod
    def to_inputs(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        """The inputs' indices, given the outputs'.

        It runs on ints, arrays and expressions. `size` turns an extent or a parameter into one.
        """

    @abstractmethod
    def to_outputs(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        """The outputs' indices, given the inputs'."""

    def lemmas(self) -> Iterator[Lemma]:
        """What it knows of how its axes' bounds follow from each other. It need know nothing."""
        return iter(())

    def requirements(self) -> tuple[Expr, ...]:
        """What it needs of the sizes, given that its inputs' extents are at least 1."""
        return ()

    def sizes(self) -> tuple[Expr, ...]:
        """What its maps ask `size` for, beside its axes' extents."""
        asked: list[Expr] = []

        def size(expr: Expr) -> Expr:
            asked.append(expr)
            return expr

        self.to_inputs([axis.index for axis in self.outputs], size)
        self.to_outputs([axis.index for axis in self.inputs], size)
        return tuple(asked)

    def dividends(self) -> tuple[Axis, ...]:
        """Axes whose index is divided on the way to the logical axes."""
        return ()

    def relation(self) -> list[Expr]:
        """The index map as conditions on the axes' own variables, for a solver."""
        near = self.toward_logical({axis: axis.index for axis in self.far}, lambda size: size)
        return [axis.index == index for axis, index in zip(self.near, near, strict=True)]

    @property
    def near(self) -> tuple[Axis, ...]:
        """Its axes on the logical side."""
        return self.outputs if self.reversed else self.inputs

    @property
    def far(self) -> tuple[Axis, ...]:
        """Its axes on the loops' side."""
        return self.inputs if self.reversed else self.outputs

    def between(self, near: Iterable[Axis], far: Iterable[Axis]) -> Self:
        """The same step on other axes."""
        inputs, outputs = (far, near) if self.reversed else (near, far)
        return replace(self, inputs=tuple(inputs), outputs=tuple(outputs))

    def renamed(self, twins: Mapping[Axis, Axis]) -> Self:
        near, far = ([twins.get(axis, axis) for axis in side] for side in (self.near, self.far))
        return self.between(near, far)

    def flipped(self) -> Self:
        """With its logical side and its loops' side swapped."""
        return replace(self, reversed=not self.reversed)

    @property
    def kind(self) -> tuple[object, ...]:
        """Equal for transforms that are alike: of one class, with the same parameters."""
        parameters = (getattr(self, name) for name in parameter_names(type(self)))
        return type(self), *(id(x) if isinstance(x, Expr) else x for x in parameters)

    def toward_logical(self, index: Mapping[Axis, Number], size: Size) -> tuple[Number, ...]:
        step = self.to_outputs if self.reversed else self.to_inputs
        return step([index[axis] for axis in self.far], size)

    def toward_loop(self, index: Mapping[Axis, Number], size: Size) -> tuple[Number, ...]:
        step = self.to_inputs if self.reversed else self.to_outputs
        return step([index[axis] for axis in self.near], size)

    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(a.name for a in axes) for axes in (self.inputs, self.outputs))
        return f"{self.label} {inputs} -> {outputs}"


@cache
def parameter_names(kind: type[Transform]) -> tuple[str, ...]:
    """The fields that it adds to those of every transform."""
    return tuple(each.name for each in fields(kind)[len(fields(Transform)) :])


def whole_margin(outer: Number, inner: Number, width: Number, holes: Number) -> Number:
    return outer * width + inner - holes


def outer_margin(whole: Number, other_inner: Number, width: Number, holes: Number) -> Number:
    return (whole + holes + other_inner) // width


def inner_margin(
    whole: Number, other_outer: Number, count: Number, width: Number, holes: Number
) -> Number:
    return whole + holes - (count - 1 - other_outer) * width


def inside(*_: Number) -> Number:
    return 0


@dataclass(frozen=True, eq=False, repr=False)
class _Tiling(Transform):
    """Split and merge are one relation: whole = outer * extent(inner) + inner."""

    @property
    @abstractmethod
    def tiling(self) -> tuple[Axis, Axis, Axis]:
        """The whole, the outer and the inner axis."""

    @property
    def holes(self) -> Expr:
        """How many pairs of outer and inner lie past the end of the whole."""
        return ZERO

    def sizes(self) -> tuple[Expr, ...]:
        return ()

    def _join(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        return (index[0] * size(self.tiling[2].extent) + index[1],)

    def _part(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        width = size(self.tiling[2].extent)
        return index[0] // width, index[0] % width

    def dividends(self) -> tuple[Axis, ...]:
        return self.far if len(self.far) == 1 else ()

    def relation(self) -> list[Expr]:
        whole, outer, inner = self.tiling
        in_bounds = [inner.index >= 0, inner.index < inner.extent] if self.dividends() else []
        return [whole.index == outer.index * inner.extent + inner.index, *in_bounds]

    def lemmas(self) -> Iterator[Lemma]:
        whole, outer, inner = self.tiling
        for side in SIDES:
            whole_edge, outer_edge, inner_edge = (whole, side), (outer, side), (inner, side)
            other = opposite(side)
            sizes = (inner.extent, self.holes if side == "upper" else ZERO)
            if self.dividends():
                yield Lemma(inner_edge, (), inside)
            yield Lemma(whole_edge, (outer_edge, inner_edge), whole_margin, sizes)
            yield Lemma(outer_edge, (whole_edge, (inner, other)), outer_margin, sizes)
            yield Lemma(
                inner_edge, (whole_edge, (outer, other)), inner_margin, (outer.extent, *sizes)
            )


@dataclass(frozen=True, eq=False, repr=False)
class Split(_Tiling):
    """Cuts an axis of n into ceildiv(n, factor) and `factor`, or if not `inner`, the reverse."""

    factor: Expr
    inner: bool = True

    to_inputs, to_outputs = _Tiling._join, _Tiling._part

    def output_extents(self) -> tuple[Expr, ...]:
        rest = fold_top(apply(Op.CEILDIV, self.inputs[0].extent, self.factor))
        return (rest, self.factor) if self.inner else (self.factor, rest)

    def requirements(self) -> tuple[Expr, ...]:
        return (self.factor >= 1,)

    @property
    def tiling(self) -> tuple[Axis, Axis, Axis]:
        return self.inputs[0], self.outputs[0], self.outputs[1]

    @property
    def holes(self) -> Expr:
        return fold_top(fold_top(-self.inputs[0].extent) % self.factor)


@dataclass(frozen=True, eq=False, repr=False)
class Merge(_Tiling):
    """Joins axes of m and n into one of m * n."""

    to_inputs, to_outputs = _Tiling._part, _Tiling._join

    def output_extents(self) -> tuple[Expr, ...]:
        return (fold_top(self.inputs[0].extent * self.inputs[1].extent),)

    @property
    def tiling(self) -> tuple[Axis, Axis, Axis]:
        return self.outputs[0], self.inputs[0], self.inputs[1]


@dataclass(frozen=True, eq=False, repr=False)
class Resize(Transform):
    """Makes an axis of n one of left + n + right. A positive width pads, a negative one slices."""

    left: Expr
    right: Expr

    def output_extents(self) -> tuple[Expr, ...]:
        return (fold_top(fold_top(self.inputs[0].extent + self.left) + self.right),)

    def to_inputs(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        return (index[0] - size(self.left),)

    def to_outputs(self, index: Sequence[Number], size: Size) -> tuple[Number, ...]:
        return (index[0] + size(self.left),)

    @property
    def only_pads(self) -> bool:
        return all(width.op is Op.CONST and width.value >= 0 for width in (self.left, self.right))

    def requirements(self) -> tuple[Expr, ...]:
        return () if self.only_pads else (self.outputs[0].extent >= 1,)

    def lemmas(self) -> Iterator[Lemma]:
        for side, width in zip(SIDES, (self.left, self.right), strict=True):
            before, after = (self.inputs[0], side), (self.outputs[0], side)
            yield Lemma(after, (before,), lambda margin, width: margin + width, (width,))
            yield Lemma(before, (after,), lambda margin, width: margin - width, (width,))
