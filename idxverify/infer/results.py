"""Comparing what a lowered program computes with its specification, on random data."""

import math

import numpy as np

from idxverify.errors import InputError
from idxverify.expr import Evaluator, Point
from idxverify.ir import Buffer, Program, is_float, stores_in
from idxverify.ir.faults import Fault
from idxverify.simulator.points import Array, SimulationError
from idxverify.simulator.reference import evaluate_specification
from idxverify.simulator.running import run
from idxverify.simulator.threads import Seen

_MOST_ELEMENTS = 1 << 20
_TOLERANCE = {2: 2**-6, 4: 1e-4, 8: 1e-4}  # by an element's bytes, where sums are reordered


def wrong_result(program: Program, sizes: Point) -> Seen | None:
    buffers = (*program.parameters, *program.scratch)
    shapes = {buffer: Evaluator(*buffer.shape)(sizes) for buffer in buffers}
    if max(map(math.prod, shapes.values())) > _MOST_ELEMENTS:
        return None
    generator = np.random.default_rng(0)
    arrays = [_random(buffer, shapes[buffer], generator) for buffer in program.inputs]
    if program.gathers:  # -1 and 0 are within any axis
        arrays = [np.asarray(-(x & 1)) if x.dtype.kind == "i" else x for x in arrays]
    try:
        results = run(program, arrays, sizes)
        expected = evaluate_specification(program.specification, arrays, sizes)
    except (SimulationError, InputError):  # which is for another line to say, or too large
        return None
    reorders = any(
        s.accumulate == "add" and is_float(s.buffer.dtype) for s in stores_in(program.body)
    )
    for buffer, found, wanted in zip(program.outputs, results, expected, strict=True):
        if (at := _first_difference(found, wanted, reorders)) is not None:
            launch = next(
                k
                for k, x in enumerate(program.launches)
                if buffer in {s.buffer for s in stores_in(x.body)}
            )
            message = (
                f"on random data {buffer.name}{list(at)} is {found[at]}, but should be {wanted[at]}"
            )
            return Seen(
                Fault("value", program.launches[launch].kernel, 0, sizes, message), launch, None
            )
    return None


def _random(buffer: Buffer, shape: list[int], generator: np.random.Generator) -> Array:
    if buffer.dtype.kind == "b":
        return np.asarray(generator.integers(2, size=shape), bool)
    if is_float(buffer.dtype):
        return np.asarray(4 * generator.standard_normal(shape)).astype(buffer.dtype)
    return np.asarray(generator.integers(-100, 101, size=shape)).astype(buffer.dtype)


def _first_difference(found: Array, wanted: Array, reorders: bool) -> tuple[int, ...] | None:
    if found.shape != wanted.shape:
        return None
    if is_float(wanted.dtype):
        tolerance = _TOLERANCE[wanted.itemsize] if reorders else 0
        same = np.isclose(
            found.astype("f8"), wanted.astype("f8"), tolerance, tolerance, equal_nan=True
        )
    else:
        same = found == wanted
    return None if np.all(same) else tuple(map(int, np.argwhere(~np.asarray(same))[0]))
