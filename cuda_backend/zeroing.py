"""Which buffers in registers must start as zeros, though no slot is read before it is written."""

from collections.abc import Sequence

from idxverify.expr import variables
from idxverify.ir import Buffer, Load, Statement, Store, stores_in, values


def zeroed_buffers(body: Sequence[Statement]) -> set[Buffer]:
    """Those that get a value which other code might compute too.

    If a register is set only under a guard, ptxas may use it in place of an equal value where that
    guard failed. What comes from an element that was read under the guard has no such equal.
    """
    in_registers = (store for store in stores_in(body) if store.buffer.memory == "registers")
    return {store.buffer for store in in_registers if not _reads_an_element(store)}


def _reads_an_element(store: Store) -> bool:
    return any(isinstance(x, Load) and variables(*x.index) for x in values(store.value))
