"""A CuTe layout as a function from coordinates to an offset, and what can be proved of it."""

from collections.abc import Sequence
from typing import Any

from idxverify import display
from idxverify.errors import InputError
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Conditions,
    Expr,
    as_conditions,
    as_integer,
    conjunction,
    fold,
    product,
    var,
    variables,
    within,
)
from idxverify.formats.cute.text import Nest, in_text, leaves, read_layout
from idxverify.prover import DEFAULT_BUDGET
from idxverify.prover.iter_map import IterMap
from idxverify.prover.questions import Questions


class Layout:
    """A CuTe layout, which maps coordinates to offsets, from text such as "(_6,_2):(_8,_2)".

    Extents and strides may be expressions. Every extent is assumed to be at least 1.
    """

    def __init__(self, text: str) -> None:
        self.shape, self.stride, self.swizzle, self.offset = read_layout(text)
        if empty := [extent for extent in leaves(self.shape) if fold(extent >= 1) is FALSE]:
            raise InputError(f"An extent is at least 1, not {empty[0]}.")

    def __call__(self, *coordinates: Any) -> Expr:
        """The offset of one index, or of a coordinate for each mode, which may be a tuple too."""
        coordinate = coordinates[0] if len(coordinates) == 1 else coordinates
        return self._placed(_inner_product(coordinate, self.shape, self.stride))

    def _placed(self, position: Expr) -> Expr:
        moved = fold(self.offset + position)
        return moved if self.swizzle is None else fold(self.swizzle(moved))

    @property
    def size(self) -> Expr:
        """The number of coordinates, which is the product of the extents."""
        return fold(product(leaves(self.shape)))

    @property
    def cosize(self) -> Expr:
        """As in CuTe: the span of its offsets, before any swizzle."""
        pairs = zip(leaves(self.shape), leaves(self.stride), strict=True)
        return fold(sum(((extent - 1) * abs(stride) for extent, stride in pairs), ONE))

    def injective(self, assume: Conditions = (), *, budget: int = DEFAULT_BUDGET) -> Verdict:
        """Whether no two coordinates share an offset. A swizzle makes no difference to that."""
        extents = {self._fresh(f"mode{k}", assume): n for k, n in enumerate(leaves(self.shape))}
        terms = (index * stride for index, stride in zip(extents, leaves(self.stride), strict=True))
        return IterMap([fold(sum(terms, ZERO))], extents, assume=assume, budget=budget).injective()

    def equals(
        self, other: "Layout", assume: Conditions = (), *, budget: int = DEFAULT_BUDGET
    ) -> Verdict:
        """Whether both have one size, and one offset at each index."""
        if not isinstance(other, Layout):
            raise InputError(f"Expected a Layout, not {other!r}.")
        index = self._fresh("i", assume, *other._parts)
        facts = [*self._facts(assume), *other._facts(()), within(index, self.size)]
        claim = conjunction([self.size == other.size, self(index) == other(index)])
        return Questions(facts, budget).prove(claim, budget)

    def vector_width(self, assume: Conditions = (), *, most: int = 16) -> int:
        """The largest power of two whose runs of indices are proved contiguous and aligned."""
        run, width = self._fresh("run", assume), 1
        while 2 * width <= most:
            facts = [*self._facts(assume), within(2 * width * run, self.size)]
            first, middle = self(2 * width * run), self(2 * width * run + width)
            claims = [
                self.size % (2 * width) == 0,
                first % (2 * width) == 0,
                middle == first + width,
            ]
            verdict = Questions(facts, DEFAULT_BUDGET).prove(conjunction(claims), DEFAULT_BUDGET)
            if verdict.status != "proved":
                break
            width *= 2
        return width

    @property
    def _parts(self) -> list[Expr]:
        return [*leaves(self.shape), *leaves(self.stride), self.offset]

    def _facts(self, assume: Conditions) -> list[Expr]:
        positive = (extent >= 1 for extent in leaves(self.shape))
        return [*as_conditions(assume), *(fact for fact in positive if fold(fact) is not TRUE)]

    def _fresh(self, name: str, assume: Conditions, *more: Expr) -> Expr:
        taken = variables(*self._parts, *as_conditions(assume), *more)
        while name in taken:
            name += "_"
        return var(name)

    def _repr_svg_(self) -> str | None:
        return display.svg(self)

    def __str__(self) -> str:
        plain, cute = f"{in_text(self.shape)}:{in_text(self.stride)}", self.swizzle
        if cute is None:
            return plain
        return f"Sw<{cute.bits},{cute.base},{cute.shift}> o {self.offset} o {plain}"

    def __repr__(self) -> str:
        return f"iv.Layout({str(self)!r})"


def _inner_product(coordinate: Any, shape: Nest, stride: Nest) -> Expr:
    if not isinstance(coordinate, tuple | list):
        return _of_index(as_integer(coordinate), list(leaves(shape)), list(leaves(stride)))
    modes, steps = (x if isinstance(x, tuple) else (x,) for x in (shape, stride))
    if len(coordinate) != len(modes):
        raise InputError(
            f"{in_text(shape)} takes one index or {len(modes)}, not {len(coordinate)}."
        )
    return sum(map(_inner_product, coordinate, modes, steps), ZERO)


def _of_index(index: Expr, extents: Sequence[Expr], strides: Sequence[Expr]) -> Expr:
    """The first mode is the fastest, and the last takes all that is left."""
    total, below = ZERO, ONE
    for extent, stride in zip(extents[:-1], strides, strict=False):
        total, below = total + index // below % extent * stride, fold(below * extent)
    return total + index // below * strides[-1]
