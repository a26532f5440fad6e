"""How much memory on chip a launch takes, with what its joins across threads need."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from idxverify import limits
from idxverify.expr import ONE, Expr, Op
from idxverify.ir.dtypes import DType
from idxverify.ir.nodes import (
    THREAD_AXES,
    VECTOR_BYTES,
    WARP,
    Allocate,
    Buffer,
    Combine,
    For,
    Statement,
    parallel_extents,
    statements,
)


class JoinPlan(NamedTuple):
    """How a `Combine` is carried out. Equal joins use one array in shared memory."""

    function: str
    dtype: DType
    axes: frozenset[str]
    width: int  # threads along x that are joined by shuffles
    parts: int  # totals that the shuffles leave in a block
    shuffles_suffice: bool

    @property
    def shared_bytes(self) -> int:
        return 0 if self.shuffles_suffice else _padded(self.parts * self.dtype.itemsize)


def join_of(combine: Combine, grid: Mapping[str, Expr]) -> JoinPlan:
    """Shuffles take as much of threadIdx.x as lies within whole warps."""
    block = [grid.get(axis, ONE) for axis in THREAD_AXES]
    axes = frozenset(axis for axis in combine.axes if grid[axis] is not ONE)
    constants = [extent.value for extent in block if extent.op is Op.CONST]
    threads = math.prod(constants) if len(constants) == len(block) else limits.THREADS
    is_whole_warps = block[0].op is Op.CONST and math.prod(constants) % WARP == 0
    width = math.gcd(block[0].value, WARP) if "threadIdx.x" in axes and is_whole_warps else 1
    in_one_warp = block[0].op is Op.CONST and block[0].value == width
    suffice = not axes or (axes == {"threadIdx.x"} and in_one_warp)
    return JoinPlan(combine.function, combine.buffer.dtype, axes, width, threads // width, suffice)


def buffer_bytes(launch: Sequence[Statement], memory: str) -> dict[Buffer, int]:
    buffers = (s.buffer for s in statements(launch) if isinstance(s, Allocate))
    sizes = {b: int(b.shape[0]) * b.dtype.itemsize for b in buffers if b.memory == memory}
    if memory != "shared":
        return sizes
    loops = (s for s in statements(launch) if isinstance(s, For))
    stages = {b: loop.pipeline.stages for loop in loops if loop.pipeline for b in loop.staged}
    return {b: _padded(size) * stages.get(b, 1) for b, size in sizes.items()}


def join_bytes(launch: Sequence[Statement]) -> int:
    grid = parallel_extents(launch)
    joins = {join_of(s, grid) for s in statements(launch) if isinstance(s, Combine)}
    return sum(join.shared_bytes for join in joins)


def _padded(size: int) -> int:
    """A shared buffer starts on a vector's boundary, so the gap before the next one is lost."""
    return size + -size % VECTOR_BYTES
