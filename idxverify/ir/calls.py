"""Matching a call's arrays to a program: solving the sizes, and checking the assumptions."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idxverify.errors import InputError
from idxverify.evidence.verdict import show_point
from idxverify.expr import Evaluator, Expr, Point, evaluate, variables
from idxverify.ir.nodes import Buffer
from idxverify.ir.program import Program, Signature

# What a program assumes of its inputs: all that, only that their rows are contiguous, or nothing.
InputLayout = Literal["contiguous", "pitched", "strided"]


class Layout(NamedTuple):
    """All that a launch needs to know of an array, but where it is."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    misalignment: int  # the address, modulo the width of a vector

    @property
    def is_contiguous(self) -> bool:
        expected = 1
        for extent, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if extent > 1 and stride != expected:
                return False
            expected *= extent
        return True

    @property
    def has_contiguous_rows(self) -> bool:
        return not self.shape or self.shape[-1] == 1 or self.strides[-1] == 1

    @property
    def pitch(self) -> int:
        """The most bytes that divide the distance between any two rows."""
        axes = zip(self.shape[:-1], self.strides, strict=False)
        steps = (stride for extent, stride in axes if extent > 1)
        return math.gcd(*steps) * np.dtype(self.dtype).itemsize


def given_sizes(sizes: object) -> Point:
    if not isinstance(sizes, Mapping | None):
        raise InputError(f'sizes is a dict such as {{"n": 3}}, not {sizes!r}.')
    for name, value in (sizes or {}).items():
        if not isinstance(value, numbers.Integral) or isinstance(value, bool):
            raise InputError(f"The size {name} must be an integer, not {value!r}.")
    return {str(name): int(value) for name, value in (sizes or {}).items()}


def solve_sizes(
    program: Program | Signature, layouts: Sequence[Layout], given: Mapping[str, int]
) -> Point:
    """Each size's value. Raises unless the arrays fit the inputs and every requirement is met."""
    if len(layouts) != len(program.inputs):
        names = ", ".join(buffer.name for buffer in program.inputs)
        raise InputError(f"Expected {len(program.inputs)} arrays ({names}), not {len(layouts)}.")
    for buffer, layout in zip(program.inputs, layouts, strict=True):
        _check_kind(buffer, layout)
    check_size_names(program.sizes, given)
    sizes = dict(given)
    equations = [
        (buffer, axis, layout)
        for buffer, layout in zip(program.inputs, layouts, strict=True)
        for axis in range(len(layout.shape))
    ]
    for _ in program.sizes:
        for buffer, axis, layout in equations:
            sizes |= _solve(buffer.shape[axis], layout.shape[axis], sizes)
    for buffer, axis, layout in equations:
        extent = buffer.shape[axis]
        known = {name: sizes[name] for name in variables(extent) if name in sizes}
        if len(known) == len(variables(extent)) and evaluate(extent, sizes) != layout.shape[axis]:
            raise InputError(
                f"{buffer.name} has shape {layout.shape}, but was declared {buffer.shape}: axis "
                f"{axis} is {layout.shape[axis]}, not {extent}"
                + (f" (the nearest fit has {show_point(known)})." if known else ".")
            )
    if missing := [name for name in program.sizes if name not in sizes]:
        raise InputError(
            f"The arrays do not tell {missing[0]}. Pass sizes={{{missing[0]!r}: ...}}."
        )
    check_requirements(program, sizes)
    return {name: sizes[name] for name in program.sizes}


def check_size_names(sizes: Sequence[str], given: Mapping[str, int]) -> None:
    if unknown := [name for name in given if name not in sizes]:
        raise InputError(f"There is no size {unknown[0]}. The sizes are {list(sizes)}.")


def _check_kind(buffer: Buffer, layout: Layout) -> None:
    if layout.dtype != buffer.dtype.name:
        raise InputError(
            f"{buffer.name} is {layout.dtype}, but was declared {buffer.dtype}. Convert it."
        )
    if len(layout.shape) != len(buffer.shape):
        raise InputError(
            f"{buffer.name} has shape {layout.shape}, but was declared {buffer.shape}."
        )
    if 0 in layout.shape:
        raise InputError(
            f"{buffer.name} is empty, with shape {layout.shape}, and the proofs hold for extents "
            "of 1 and more. Handle empty arrays before the call."
        )


def _solve(extent: Expr, actual: int, known: Point) -> Point:
    """The one unknown size of an extent that is linear in it, rounded down."""
    unknown = [name for name in variables(extent) if name not in known]
    if len(unknown) != 1:
        return {}
    evaluator = Evaluator(extent)
    at_0, at_1, far = (evaluator(known | {unknown[0]: value})[0] for value in (0, 1, 1 << 70))
    if None in (at_0, at_1, far) or at_0 == at_1 or far != at_0 + (at_1 - at_0 << 70):
        return {}
    return {unknown[0]: (actual - at_0) // (at_1 - at_0)}


def check_requirements(program: Program | Signature, sizes: Point) -> None:
    for condition, reason in program.requirements:
        if sizes.keys() >= set(variables(condition)) and not evaluate(condition, sizes):
            values = show_point({name: sizes[name] for name in variables(condition)})
            raise InputError(f"{reason}: that needs {condition}, but {values or 'it is false'}.")


def accepts(program: Program, layouts: Sequence[Layout], sizes: Point) -> bool:
    """Whether the variant's condition holds for this call."""
    point = dict(sizes)
    for buffer, layout in zip(program.inputs, layouts, strict=True):
        point[variables(buffer.is_contiguous)[0]] = layout.is_contiguous
        point[variables(buffer.is_aligned)[0]] = layout.misalignment
        point[variables(buffer.has_contiguous_rows)[0]] = layout.has_contiguous_rows
        point[variables(buffer.has_aligned_pitch)[0]] = layout.pitch
    return bool(evaluate(program.condition, point))


class Written(NamedTuple):
    """The memory to allocate for a buffer, and what to make of it if that is only a span."""

    shape: tuple[int, ...]
    view: Layout | None


def written_shapes(program: Program, sizes: Point) -> dict[Buffer, Written]:
    """The outputs, then the scratch buffers."""

    def written(buffer: Buffer) -> Written:
        shape = tuple(Evaluator(*buffer.shape)(sizes))
        if buffer.spacing is None:
            return Written(shape, None)
        strides = tuple(Evaluator(*buffer.spacing.strides)(sizes))
        span = evaluate(buffer.index_extents[0], sizes)
        return Written((span,), Layout(buffer.dtype.name, shape, strides, 0))

    return {buffer: written(buffer) for buffer in (*program.outputs, *program.scratch)}


def viewed(memory: NDArray[Any], view: Layout | None) -> NDArray[Any]:
    if view is None:
        return memory
    steps = [stride * memory.itemsize for stride in view.strides]
    return np.ndarray(view.shape, memory.dtype, memory, strides=steps)
