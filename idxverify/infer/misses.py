"""Showing that no store writes one element, at sizes too large to run."""

from idxverify.check.obligation import Obligation
from idxverify.check.survey import Survey
from idxverify.evidence.search import OpenPoint
from idxverify.expr import Evaluator, Point, conjunction, const, flatten, negate, var
from idxverify.ir import Program
from idxverify.ir.faults import Fault
from idxverify.ir.hints import digits_of
from idxverify.simulator.threads import Seen


def never_written(
    program: Program, obligation: Obligation, given: Point, budget: int
) -> Seen | None:
    """The element is the one at which the proof failed."""
    buffer, lead = obligation.buffer, obligation.verdict.counterexample
    if buffer is None or lead is None or (hint := program.hints.inverses.get(buffer)) is None:
        return None
    point = OpenPoint(lead | given, lambda _: 0)
    reader = obligation.sites[0] if obligation.sites else None
    if reader is None:
        index = list(map(flatten, digits_of(hint.radices), hint.radices))
    elif reader.access is None or not all(Evaluator(*reader.context.facts)(point)):
        return None
    else:
        index = list(reader.access.index)
    element, shape = (Evaluator(*part)(point) for part in (index, buffer.index_extents))
    if None in (*element, *shape) or not all(
        0 <= k < n for k, n in zip(element, shape, strict=True)
    ):
        return None
    stores = Survey(program, budget).stores_to(buffer)
    sizes = [var(name) == const(given[name]) for name in program.sizes]
    for site, store in stores:
        hits = conjunction(at == k for at, k in zip(store.index, element, strict=True))
        if site.context.given(*sizes).decide(negate(hits)).status != "proved":
            return None
    place = reader or stores[0][0]
    loops = {loop.name: point[loop.name] for loop in reader.context.loops} if reader else {}
    message = f"{buffer.name}{element} is {'read, but ' if reader else ''}never written"
    kernel = program.launches[place.launch].kernel
    return Seen(
        Fault("unwritten", kernel, place.statement.line, given | loops, message),
        place.launch,
        buffer,
    )
