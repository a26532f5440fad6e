"""One tensor's loop nest: its logical axes, its loop axes, and the transforms between them."""

from __future__ import annotations

import functools
import itertools
import numbers
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from idxverify import display, limits
from idxverify.domain.allocation import Allocation, packed_strides
from idxverify.domain.axis import SIDES, Axis, Bound, bound_on
from idxverify.domain.laws import has_theorems, require_laws
from idxverify.domain.swizzles import Cute, swizzle_of
from idxverify.domain.transforms import Merge, Number, Resize, Size, Split, Transform
from idxverify.domain.user_input import check_on_numbers, drafted, named_twins, own_code
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import (
    FALSE,
    TRUE,
    Conditions,
    Expr,
    ExprLike,
    Op,
    apply,
    as_conditions,
    as_integer,
    fold,
    fold_top,
    lift,
    rewrite,
    variables,
)
from idxverify.expr.recipes import Recorded, call, code_of, recorded

_TRUNCATING = {Op.DIV: Op.TRUNCDIV, Op.MOD: Op.TRUNCMOD}


class Domain(Recorded):
    """A loop nest over a tensor, built from one loop for each of the tensor's `logical` axes.

    Each step returns a new domain, and takes a loop by its position or its name. `transforms` lead
    from the logical axes to the `loop` axes, and new axes are named iS0, iS1 and so on. Every
    extent and factor is assumed to be at least 1.
    """

    logical: tuple[Axis, ...]
    loop: tuple[Axis, ...]
    transforms: tuple[Transform, ...]  # from the logical axes to the loops
    assumptions: tuple[Expr, ...]
    _stored_as: Allocation | str | None = None  # as text, why a dump does not tell

    def __init__(self, extents: Iterable[ExprLike], assume: Conditions = ()) -> None:
        if isinstance(extents, str) or not isinstance(extents, Iterable):
            raise InputError(f"A domain takes a list of extents, such as [{extents!r}].")
        axes = tuple(Axis(f"iS{k}", fold(as_integer(extent))) for k, extent in enumerate(extents))
        self._set(axes, axes, (), facts := as_conditions(assume))
        shape = [int(a.extent) if a.extent.op is Op.CONST else str(a.extent) for a in axes]
        arguments = (shape, list(map(str, facts))) if facts else (shape,)
        self._recipe = call("iv.Domain", *arguments)

    @classmethod
    def _of(
        cls,
        logical: Sequence[Axis],
        loop: Sequence[Axis],
        transforms: Sequence[Transform],
        assumptions: Sequence[Expr],
    ) -> Domain:
        domain = cls.__new__(cls)
        domain._set(logical, loop, transforms, assumptions)
        return domain

    def _set(
        self,
        logical: Sequence[Axis],
        loop: Sequence[Axis],
        transforms: Sequence[Transform],
        assumptions: Sequence[Expr],
    ) -> None:
        if len(transforms) > limits.TRANSFORMS:
            raise InputError(f"A domain is limited to {limits.TRANSFORMS} transforms.")
        self.logical, self.loop, self.transforms = tuple(logical), tuple(loop), tuple(transforms)
        made = {axis for transform in transforms for axis in transform.outputs}
        needs: list[tuple[object, Expr]] = [(a, a.extent >= 1) for a in self.axes if a not in made]
        needs += [(t, need) for t in transforms for need in t.requirements()]
        needs += [
            (t, axis.extent == extent)
            for t in transforms
            for axis, extent in zip(t.outputs, map(lift, t.output_extents()), strict=True)
            if axis.extent is not extent
        ]
        stated = dict.fromkeys(assumptions)
        for owner, need in needs:
            if need not in stated and fold(need) is FALSE:
                raise ScheduleError(f"{owner} needs {need}: extents and factors start at 1.")
            stated[need] = None
        self.assumptions = tuple(a for a in stated if variables(a) or fold(a) is not TRUE)
        _refuse_clash(self.axes, self.sizes)

    # Steps

    @recorded
    def split(self, axis: int | str, factor: ExprLike, inner: bool = True) -> Domain:
        """Cut a loop into two, of which the inner has `factor` steps or, if not `inner`, the outer.

        The other has ceildiv(n, factor), so the two may run past the end of the axis.
        """
        source, size = self.loop[self.position(axis)], fold(as_integer(factor))
        if size.op is Op.CONST and size.value < 1:
            raise ScheduleError(f"Cannot split {source} by {size}: a factor must be at least 1.")
        if not isinstance(inner, bool):
            raise ScheduleError(f"inner is True or False, not {inner!r}.")
        return self._then(Split((source,), (), size, inner))

    @recorded
    def merge(self, outer: int | str, inner: int | str) -> Domain:
        """Join loops of m and n steps into one of m * n, at the place of whichever came first."""
        pair = self.loop[self.position(outer)], self.loop[self.position(inner)]
        if pair[0] is pair[1]:
            raise ScheduleError(f"Cannot merge {pair[0]} with itself. Name two loop axes.")
        return self._then(Merge(pair, ()))

    @recorded
    def resize(self, axis: int | str, left: ExprLike, right: ExprLike) -> Domain:
        """Lengthen a loop by `left` steps at its start and `right` at its end, or shorten it."""
        widths = fold(as_integer(left)), fold(as_integer(right))
        return self._then(Resize((self.loop[self.position(axis)],), (), *widths))

    @recorded
    def swizzle(self, kind: str | Cute, *axes: int | str) -> Domain:
        """Iteration (x, y) takes element (x, f(x, y)), for "xor", "zshape" or "cyclic_shift".

        A `Cute` swizzle takes one axis.
        """
        return self._then(swizzle_of(kind, [self.loop[self.position(axis)] for axis in axes]))

    @recorded
    def apply(self, transform: type[Transform], *axes: int | str, **parameters: Any) -> Domain:
        """Take a step of your own, once its maps and lemmas are proved for every size.

        A parameter that is an int or a string reaches the transform as an expression.
        """
        inputs = tuple(self.loop[self.position(axis)] for axis in axes)
        with own_code(transform):
            domain = self._then(drafted(transform, inputs, parameters))
            check_on_numbers(step := domain.transforms[-1])
            if not has_theorems(step):
                require_laws(step, domain.assumptions)
        return domain

    @recorded
    def name_loops(self, names: Sequence[str | None]) -> Domain:
        """Name each loop, for predicates, plans and later steps. None leaves a name as it is."""
        twins = named_twins(self.loop, names, {*(axis.name for axis in self.axes), *self.sizes})
        logical, loop = ([twins.get(a, a) for a in axes] for axes in (self.logical, self.loop))
        steps = [step.renamed(twins) for step in self.transforms]
        stored = self._stored_as
        return Domain._of(logical, loop, steps, self.assumptions)._stored(
            stored.renamed(twins) if isinstance(stored, Allocation) else stored
        )

    @recorded
    def reorder(self, permutation: Sequence[int | str]) -> Domain:
        """The new position k takes the loop axis `permutation[k]`."""
        if not isinstance(permutation, Iterable):
            raise ScheduleError(f"reorder takes a list of loop axes, not {permutation!r}.")
        positions = [self.position(axis) for axis in permutation]
        if sorted(positions) != list(range(len(self.loop))):
            raise ScheduleError(f"{list(permutation)} must name each of {list(self.loop)} once.")
        loop = [self.loop[position] for position in positions]
        return self._looping(loop, self.transforms)

    @recorded
    def inverse(self) -> Domain:
        """The same transforms run backward: the loop axes become logical, and the logical loop.

        This is a consumer that loops over its producer's axes, as with a forward resize.
        """
        flipped = [t.flipped() for t in self.transforms]
        return Domain._of(self.loop, self.logical, flipped[::-1], self.assumptions)

    def position(self, axis: int | str) -> int:
        """Where a loop axis stands."""
        names = [loop.name for loop in self.loop]
        if isinstance(axis, numbers.Integral) and -len(names) <= int(axis) < len(names):
            return int(axis) % len(names)
        if isinstance(axis, str) and axis in names:
            return names.index(axis)
        raise ScheduleError(f"No loop axis {axis!r}. The loop axes are {list(self.loop)}.")

    def _then(self, draft: Transform, extents: Sequence[Expr] = ()) -> Domain:
        """The draft has only its axes on the logical side. `extents` are those of the others."""
        taken = {*(axis.name for axis in self.axes), *self.sizes}
        names = (f"iS{number}" for number in itertools.count(len(self.axes)))
        fresh = (name for name in names if name not in taken)
        far = tuple(
            Axis(next(fresh), extent) for extent in extents or map(lift, draft.output_extents())
        )
        step = draft.between(draft.near, far)
        if len(far) == len(step.near):
            heirs = dict(zip(step.near, far, strict=True))
            loop = [heirs.get(axis, axis) for axis in self.loop]
        else:
            at = min(self.loop.index(axis) for axis in step.near)
            loop = [*self.loop[:at], *far, *(a for a in self.loop[at:] if a not in step.near)]
        return self._looping(loop, (*self.transforms, step))

    def _looping(self, loop: Sequence[Axis], transforms: Sequence[Transform]) -> Domain:
        return Domain._of(self.logical, loop, transforms, self.assumptions)._stored(self._stored_as)

    def _stored(self, allocation: Allocation | str | None) -> Domain:
        """For a domain that has just been made."""
        strides = allocation.strides if isinstance(allocation, Allocation) else ()
        _refuse_clash(self.axes, variables(*strides))
        self._stored_as = allocation
        return self

    # Walking it

    def axis(self, name: str) -> Axis:
        """The axis of this name, be it logical, a loop or in between."""
        if (found := next((axis for axis in self.axes if axis.name == name), None)) is None:
            raise InputError(f"There is no axis {name!r}. The axes are {list(self.axes)}.")
        return found

    def made_by(self, axis: Axis | str) -> Transform | None:
        """The step on the axis's logical side. A logical axis has none."""
        own = self._own(axis)
        return next((step for step in self.transforms if own in step.far), None)

    def used_by(self, axis: Axis | str) -> Transform | None:
        """The step on the axis's loop side. A loop axis has none."""
        own = self._own(axis)
        return next((step for step in self.transforms if own in step.near), None)

    def _own(self, axis: Axis | str) -> Axis:
        if isinstance(axis, Axis) and axis not in self.axes:
            raise InputError(f"{axis} belongs to another domain.")
        return axis if isinstance(axis, Axis) else self.axis(axis)

    # What follows from them

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """Every axis, from the logical ones to the loops."""
        return (*self.logical, *(axis for transform in self.transforms for axis in transform.far))

    @cached_property
    def sizes(self) -> tuple[str, ...]:
        """The names of its symbolic sizes."""
        return tuple(variables(*self.size_expressions, *self.assumptions))

    @cached_property
    def size_expressions(self) -> tuple[Expr, ...]:
        """The extents, and the other sizes that the index maps use."""
        others = (size for step in self.transforms for size in step.sizes())
        return tuple(dict.fromkeys([*(axis.extent for axis in self.axes), *others]))

    @property
    def allocation(self) -> Allocation:
        """How the tensor is stored: row-major, unless its dump or its schedule says otherwise."""
        if isinstance(self._stored_as, str):
            raise InputError(self._stored_as)
        if self._stored_as is not None:
            return self._stored_as
        strides = packed_strides([axis.extent for axis in self.logical])
        return Allocation(self.logical, self.logical, strides)

    @property
    def offset(self) -> Expr:
        """Where in the tensor's memory a live loop point's element lies, in the loop indices."""
        return self.allocation.offset(*(self.indices[axis] for axis in self.logical))

    @cached_property
    def indices(self) -> Mapping[Axis, Expr]:
        """The index of each axis, written in the loop indices."""
        return self.indices_from([axis.index for axis in self.loop])

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        """Both sides of every axis. A loop point is live where they all hold."""
        return tuple(
            Bound(axis, side, fold_top(bound_on(side, self.indices[axis], axis.extent)))
            for axis in self.axes
            for side in SIDES
        )

    @property
    def loop_ranges(self) -> tuple[Expr, ...]:
        """That each loop index is within its extent, as conditions to assume."""
        return tuple(bound_on(side, a.index, a.extent) for a in self.loop for side in SIDES)

    def indices_from(self, loop_index: Sequence[Expr]) -> dict[Axis, Expr]:
        """The index of each axis, given an expression for each loop's."""
        index = self.walk_to_logical(dict(zip(self.loop, loop_index, strict=True)), lambda e: e)
        folded: dict[Expr, Expr] = {}
        return {axis: rewrite(lift(value), fold_top, folded) for axis, value in index.items()}

    def walk_to_logical(self, index: dict[Axis, Number], size: Size) -> dict[Axis, Number]:
        """Given the loop axes' indices, add all the others."""
        for transform in reversed(self.transforms):
            index.update(zip(transform.near, transform.toward_logical(index, size), strict=True))
        return index

    def walk_to_loop(
        self, index: dict[Axis, Number], size: Size, start: int = 0
    ) -> dict[Axis, Number]:
        """Given the indices of the axes that exist after `start` transforms, add the later ones."""
        for transform in self.transforms[start:]:
            index.update(zip(transform.far, transform.toward_loop(index, size), strict=True))
        return index

    def __getstate__(self) -> dict[str, object]:
        """Without what is worked out on demand."""
        return {
            name: value for name, value in vars(self).items() if name not in ("indices", "bounds")
        }

    def _repr_svg_(self) -> str | None:
        return display.svg(self)

    def __repr__(self) -> str:
        """The code that builds it, unless a schedule derived it."""
        return code_of(self) if self._recipe else f"<{self}>"

    def __str__(self) -> str:
        steps = (
            f"  {step} (backward)" if step.reversed else f"  {step}" for step in self.transforms
        )
        return "\n".join([f"logical {list(self.logical)}", *steps, f"loop {list(self.loop)}"])


def _refuse_clash(axes: Iterable[Axis], sizes: Iterable[str]) -> None:
    if clash := {axis.name for axis in axes}.intersection(sizes):
        raise InputError(f"{min(clash)} names an axis, so it cannot be a size. Rename the size.")


@functools.lru_cache(maxsize=64)
def side_by_side(a: Domain, b: Domain) -> Domain:
    """Two domains with no axis in common, as one."""
    if not a.logical:
        return b
    transforms, assumptions = (*a.transforms, *b.transforms), (*a.assumptions, *b.assumptions)
    return Domain._of((*a.logical, *b.logical), (*a.loop, *b.loop), transforms, assumptions)


def truncating(expr: Expr, loop: Iterable[Axis]) -> Expr:
    """The expression with C's `/` and `%` wherever an index is divided."""
    indexed = {axis.index for axis in loop}

    def step(node: Expr) -> Expr:
        if any(arg in indexed for arg in node.args):
            node = apply(_TRUNCATING[node.op], *node.args) if node.op in _TRUNCATING else node
            indexed.add(node)
        return node

    return rewrite(expr, step)
