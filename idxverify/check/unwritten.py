"""That every output is filled, and that scratch memory is written before it is read.

This is for buffers with no `StoreHint`. A hint names some executions of stores, and the proof is
that one of them happens, in time, and writes the element.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from idxverify.check.context import Context
from idxverify.check.execution import Execution, equal, loops_down_to, on_one_copy, shared_depth
from idxverify.check.obligation import Obligation, unmet
from idxverify.check.races import has_no_race
from idxverify.check.sites import Site
from idxverify.check.survey import Survey, label
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    FALSE,
    ZERO,
    Expr,
    conjunction,
    conjuncts,
    const,
    disjunction,
    flatten,
    mentions,
    product,
    within,
)
from idxverify.ir import PARALLEL_AXES, Allocate, Buffer, Load, Store
from idxverify.ir.hints import Writer, digits_of, read_key


def obligations(survey: Survey) -> Iterator[Obligation]:
    program = survey.program
    for buffer, sites in survey.accesses.items():
        if buffer in (*program.inputs, *program.hints.stores) or _starts_filled(survey, buffer):
            continue
        if buffer in program.outputs:
            statement = f"every element of {buffer.name} is written"
            yield Obligation(statement, partial(_is_filled, survey, buffer), ("unwritten",), buffer)
        statement = f"{label(buffer)} is written before it is read"
        for site in sites:
            if (load := read_at(site)) is not None:
                steps = partial(_was_written, survey, site, load)
                yield Obligation(statement, steps, ("unwritten",), buffer, (site,))


def read_at(site: Site) -> Load | None:
    """A store that accumulates reads too."""
    if isinstance(access := site.access, Store):
        return Load(access.buffer, access.index) if access.accumulate else None
    return access


def _starts_filled(survey: Survey, buffer: Buffer) -> bool:
    if (site := survey.allocations.get(buffer)) is not None:
        return isinstance(site.statement, Allocate) and site.statement.fill is not None
    is_added_to = any(store.is_atomic for _, store in survey.stores_to(buffer))
    return is_added_to and survey.program.is_lowered  # whose launcher fills it with zeros


def _is_filled(survey: Survey, buffer: Buffer) -> Iterator[Verdict]:
    hint = survey.program.hints.inverses.get(buffer)
    if hint is None or len(hint.radices) != len(buffer.index_extents):
        yield unmet("a hint gives the inverse of its stores")
        return
    context, index, all_digits = survey.root, [], digits_of(hint.radices)
    names = [digit.name for digits in all_digits for digit in digits]
    for digits, radices, extent in zip(all_digits, hint.radices, buffer.index_extents, strict=True):
        if not radices or any(mentions(radix, names) for radix in radices):
            yield unmet("each radix is a size")
        yield survey.root.decide(
            conjunction([product(radices) == extent, *(r >= 1 for r in radices)])
        )
        context = context.given(*map(within, digits, radices))
        index.append(flatten(digits, radices))
    anyone = dict.fromkeys(PARALLEL_AXES, ZERO)
    writes = _executions(survey, buffer, hint.writers, anyone)
    steps = one_holds(context, [_hits(write, index) for write in writes])
    yield from (_explained(step, hint.writers) for step in steps)


def _was_written(survey: Survey, site: Site, load: Load) -> Iterator[Verdict]:
    """A write that is earlier in the program's order has happened, unless it races."""
    buffer, read = load.buffer, Execution.any(survey, site)
    writers = survey.program.hints.writers.get(read_key(site.statement, load), ())
    thread = dict.fromkeys(PARALLEL_AXES, ZERO) | read.thread
    options = [
        [
            *_hits(write, load.index),
            *_same_memory(survey, buffer, write, read),
            _precedes(write, read),
        ]
        for write in _executions(survey, buffer, writers, thread)
    ]
    steps = one_holds(site.context.given(*read.ranges), options)
    yield from (_explained(step, writers) for step in steps)
    yield from has_no_race(survey, buffer)


def _explained(step: Verdict, writers: Sequence[Writer]) -> Verdict:
    """The claim itself is full of guesses, and would tell a user nothing."""
    lines = ", ".join(map(str, sorted({writer.store.line for writer in writers} - {0})))
    where = f" on line {lines}" if lines else ""
    statement = f"it was not found which iteration of a store{where} writes each element"
    return step if step.status == "proved" else replace(step, statement=statement, details=())


def _executions(
    survey: Survey, buffer: Buffer, writers: Sequence[Writer], thread: dict[str, Expr]
) -> Iterator[Execution]:
    for writer in writers:
        for site, store in survey.stores_to(buffer):
            if store is writer.store and all(x.name in writer.point for x in site.context.loops):
                yield Execution(survey, site, writer.point, thread)


def _hits(write: Execution, index: Sequence[Expr]) -> list[Expr]:
    return [*write.happens, *(a == b for a, b in zip(write.index, index, strict=True))]


def _same_memory(survey: Survey, buffer: Buffer, write: Execution, read: Execution) -> list[Expr]:
    """An allocation forgets what its last turn wrote, and a grid what it had on chip."""
    allocation = survey.allocations.get(buffer)
    around = () if allocation is None else allocation.context.loops
    kept = [loop.name for loop in around if loop.is_ordered]
    if buffer.memory != "global" and (write.grid or read.grid):
        if write.grid is not read.grid or read.grid is None:
            return [FALSE]
        kept += [loop.name for _, loop in loops_down_to(read.site, read.grid.depth)]
    return [*on_one_copy(survey, buffer, write, read), *equal(write.point, read.point, kept)]


def _precedes(write: Execution, read: Execution) -> Expr:
    if write.site.launch != read.site.launch:
        return const(write.site.launch < read.site.launch)
    depth = shared_depth(write.site, read.site)
    (body, written_at), (other_body, read_at) = (x.site.context.path[depth] for x in (write, read))
    earlier = const(body is other_body and written_at < read_at)
    for _, loop in reversed(loops_down_to(read.site, depth)):
        then, now = write.point[loop.name], read.point[loop.name]
        if loop.binding not in PARALLEL_AXES and then is not now:
            same_turn = FALSE if earlier is FALSE else conjunction([then == now, earlier])
            earlier = disjunction([then < now, same_turn]) if loop.is_ordered else same_turn
    return earlier


def one_holds(context: Context, options: Sequence[Sequence[Expr]]) -> Iterator[Verdict]:
    """What all options need is proved first, which leaves a short disjunction."""
    possible = [
        dict.fromkeys(part for condition in option for part in conjuncts(condition))
        for option in options
        if not any(condition is FALSE for condition in option)
    ]
    undecided = set()
    for part in dict.fromkeys(part for option in possible for part in option):
        if (verdict := context.without_solver(part)).status == "proved":
            yield verdict
        elif all(part in option for option in possible):
            yield verdict if verdict.status == "refuted" else context.decide(part)
        else:
            undecided.add(part)
    rests = [[part for part in option if part in undecided] for option in possible]
    if all(rests):
        yield context.decide(disjunction(map(conjunction, rests)))
