"""Which inputs a launch asks the L2 cache for ahead of time.

A block that waits at barriers has no loads in flight meanwhile. Prefetches keep memory busy then.
Transposes get none: their tiles do not go through an input in order, and some lost a quarter.
"""

from dataclasses import replace

from idxverify.auto.common import sizes_of
from idxverify.expr import Expr, product
from idxverify.fusion import Fusion
from idxverify.fusion.operations import TakeAlong
from idxverify.fusion.tensor import behind
from idxverify.ir import Program, loads_in

# For all inputs together. At 12 MB, an H100 drops lines before they are used.
_LEAD_BYTES = 2_000_000


def with_prefetches(program: Program, fusion: Fusion, size: Expr) -> Program:
    """For a first launch whose blocks go in order through the inputs that have so many elements."""
    sizes, read = sizes_of(fusion), {x.buffer for x in loads_in(program.launches[0].body)}
    takes = (x.operation for x in fusion.tensors if isinstance(x.operation, TakeAlong))
    tables = set(behind(take.operands[0] for take in takes))
    whole = [
        buffer
        for tensor, buffer in zip(fusion.inputs, program.inputs, strict=True)
        if buffer in read and not buffer.strided and tensor not in tables
        if sizes.holds(product(tensor.shape) == size)
    ]
    itemsizes = sum(buffer.dtype.itemsize for buffer in whole)
    leads = {buffer: _LEAD_BYTES * buffer.dtype.itemsize // itemsizes for buffer in whole}
    return replace(program, hints=replace(program.hints, prefetches=leads))
