"""The benchmark's workloads, with small arrays that suit a given variant."""

import itertools
import math

import numpy as np
from suite import CORE, MORE

from idxverify.expr import Evaluator
from idxverify.ir import parallel_extents
from idxverify.ir.calls import accepts, solve_sizes
from idxverify.simulator.running import layout_of

# One of each function and type: the others differ only in the sizes at which they are timed.
SUITE = {
    name: w
    for name, w in (CORE | MORE).items()
    if name not in ("rms_norm_short", "softmax_odd", "nchw_nhwc_c256")
}
VALUES = (3, 6, 8, 40, 67, 136, 520, 1031, 2056, 16392, 16411)


def arrays_for(workload, program):
    """The largest of a modest size that meet the variant's requirements."""
    meets = Evaluator(*program.assumptions)
    threads = Evaluator(*parallel_extents(program.launches[0].body).values())
    grid = itertools.product(VALUES, repeat=len(workload.sizes))
    points = (dict(zip(workload.sizes, at, strict=True)) for at in grid)

    def elements(sizes):
        return max(math.prod(shape) for _, shape in workload.shapes(sizes))

    def is_modest(sizes):
        return elements(sizes) < 60_000 and math.prod(threads(sizes)) < 200_000

    fitting = sorted((point for point in points if all(meets(point))), key=elements)
    sizes = next(filter(is_modest, reversed(fitting)), fitting[0])
    generator = np.random.default_rng(0)
    arrays = [generator.standard_normal(shape).astype(t) for t, shape in workload.shapes(sizes)]
    if program.inputs[0].pitched:
        arrays = list(map(as_a_slice, arrays))
    layouts = list(map(layout_of, arrays))
    assert solve_sizes(program, layouts, {}) == sizes and accepts(program, layouts, sizes)
    return arrays, sizes


def as_a_slice(array):
    """The same values in rows that are further apart, and aligned."""
    length = array.shape[-1]
    widths = [(0, 0)] * (array.ndim - 1) + [(0, 32 - length % 16)]
    return np.pad(array, widths)[..., :length]


def all_agree(results, expected):
    results = results if isinstance(results, tuple | list) else (results,)
    return all(agrees(*pair) for pair in zip(results, expected, strict=True))


def agrees(got, want):
    tolerance = 2e-2 if want.itemsize == 2 else 1e-3
    alike = (got.shape, got.dtype) == (want.shape, want.dtype)
    return alike and np.allclose(got.astype("f8"), want.astype("f8"), tolerance, tolerance)
