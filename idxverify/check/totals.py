"""That an accumulator's stores run over just the terms of the total that it is said to hold."""

from idxverify.check.survey import Survey
from idxverify.expr import ONE, ZERO
from idxverify.ir import BLOCK_AXES, Store
from idxverify.ir.definitions import Definition, JoinedParts, Operand, PartTotals, Total
from idxverify.ir.hints import StoreHint


def term_of(survey: Survey, store: Store, hint: StoreHint) -> Operand | None:
    """The term that the store must add. `on_chip` proves that each point is added just once."""
    held, reduced = hint.holds, hint.reduced
    assert reduced is not None
    allocation = survey.allocations.get(store.buffer)
    if allocation is None:
        return None
    blocks = {loop.name for loop in allocation.context.loops if loop.binding in BLOCK_AXES}
    parts = tuple(axis for axis in reduced.loop if axis.name in blocks)
    total: Definition | None
    if isinstance(held, PartTotals):
        named = all(at is loop.index for at, loop in zip(hint.element, parts, strict=False))
        total = held.total if held.domain is reduced and held.loops == parts and named else None
    elif parts:
        return None
    else:
        total = held.as_total if isinstance(held, JoinedParts) else held
    if not isinstance(total, Total) or store.accumulate != total.function:
        return None
    # Lowering may drop an axis of extent 1, on either side.
    axes = [axis for axis in reduced.logical if axis.extent is not ONE]
    if [id(axis.extent) for axis in axes] != [id(n) for n in total.extents if n is not ONE]:
        return None
    indices = (reduced.indices[axis] for axis in axes)
    point = tuple(ZERO if extent is ONE else next(indices) for extent in total.extents)
    return total.term(hint.element[len(parts) :], point)
