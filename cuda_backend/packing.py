"""Which buffers in registers can keep their elements packed, as a wide load brings them."""

from collections.abc import Sequence

from idxverify.arith import Scope
from idxverify.check.wide_accesses import wide_access
from idxverify.expr import TRUE
from idxverify.ir import Allocate, Buffer, For, Load, Statement, Store, stores_in
from idxverify.ir.nodes import statements

_REGISTER_BYTES = 4


def packed_buffers(body: Sequence[Statement]) -> set[Buffer]:
    """Those of narrow elements into which a wide load is copied."""
    everything = list(statements(body))
    unfilled = {x.buffer for x in everything if isinstance(x, Allocate) and x.fill is None}
    return {
        store.buffer
        for loop in everything
        if isinstance(loop, For) and loop.binding == "vectorize"
        for store in stores_in(loop.body)
        if store.buffer in unfilled and _is_narrow(store.buffer) and loads_words(store, loop)
    }


def _is_narrow(buffer: Buffer) -> bool:
    is_small = buffer.dtype.itemsize < _REGISTER_BYTES and buffer.dtype.name != "bool"
    return is_small and buffer.memory == "registers"


def loads_words(store: Store, lanes: For) -> bool:
    load = store.value
    is_copy = isinstance(load, Load) and load.wide and load.guard is TRUE and not store.accumulate
    return is_copy and is_whole_words(store, lanes)


def is_whole_words(access: Load | Store, lanes: For) -> bool:
    """Whatever the values of its variables, so that no proof is needed."""
    fills_words = lanes.extent.value * access.buffer.dtype.itemsize % _REGISTER_BYTES == 0
    return fills_words and Scope(()).holds(wide_access(access.index, lanes))
