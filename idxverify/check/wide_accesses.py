"""That the lanes of a wide access are neighbours and aligned, in arrays laid out as it assumes."""

from collections.abc import Iterator, Sequence
from functools import partial

from idxverify.check.obligation import Obligation, unmet
from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.evidence.verdict import Verdict
from idxverify.expr import (
    TRUE,
    ZERO,
    Expr,
    Op,
    apply,
    conjunction,
    conjuncts,
    const,
    mentions,
    substitute,
    var,
)
from idxverify.ir import Buffer, For, Load, Program, Store
from idxverify.ir.nodes import Picks, expressions_of, varying_lookups

PICKED_BYTES = (16, 8, 4)  # what one load can take as whole words


def obligations(survey: Survey) -> Iterator[Obligation]:
    if survey.program.is_lowered:
        statement = "every wide access is contiguous and aligned"
        for site in survey.sites:
            yield Obligation(statement, partial(_is_aligned, site), ("alignment",), sites=(site,))


def layout_obligations(survey: Survey, variant: Program) -> Iterator[Obligation]:
    if variant.is_lowered:
        statement = "the launcher checks each layout that is relied on"
        for site in survey.sites:
            yield Obligation(
                statement, partial(_is_checked, site, variant), ("alignment",), sites=(site,)
            )


def wide_access(index: Sequence[Expr], lane: For) -> Expr:
    """The lanes touch neighbours in one row, starting at a multiple of their number."""
    *row, first = (substitute(part, {lane.name: ZERO}) for part in index)
    in_one_row = [part == start for part, start in zip(index, row, strict=False)]
    neighbours = conjunction([*in_one_row, index[-1] == first + var(lane.name)])
    return apply(Op.AND, neighbours, first % lane.extent == 0)


def picking(load: Load, picks: Picks, lane: For) -> Expr:
    """The lanes are at their places, and the buffer is whole vectors.

    So a vector is in bounds if any of its elements is. Only those are read that have the element
    of a lane whose guard holds.
    """
    each = [substitute(load.index[0], {lane.name: const(k)}) for k in range(len(picks.places))]
    start, [size] = each[0] - picks.places[0], load.buffer.index_extents
    placed = (at == start + place for at, place in zip(each, picks.places, strict=True))
    return conjunction([*placed, start % picks.width == 0, size % picks.width == 0])


def can_pick(buffer: Buffer, picks: Picks, lane: For) -> bool:
    is_plain = buffer.memory == "global" and not buffer.strided and buffer.spacing is None
    is_a_vector = picks.width == 1 or picks.width * buffer.dtype.itemsize in PICKED_BYTES
    return is_plain and is_a_vector and len(picks.places) == lane.extent.value


def can_be_wide(buffer: Buffer) -> bool:
    has_rows = not buffer.strided or (buffer.pitched and bool(buffer.shape))
    return has_rows and buffer.memory != "registers"


def layouts_needed(load: Load) -> list[Expr]:
    buffer = load.buffer
    needs = [] if buffer.strided else [buffer.is_contiguous]
    if buffer.pitched:
        needs.append(buffer.has_contiguous_rows)
    if load.reads_vectors:
        needs.append(buffer.is_aligned)
    if load.wide and buffer.pitched:
        needs.append(buffer.has_aligned_pitch)
    return needs


def _is_aligned(site: Site) -> Iterator[Verdict]:
    access, loops = site.access, site.context.loops
    if access is None or not loops or loops[-1].binding != "vectorize":
        return
    in_registers = access.buffer.memory == "registers"
    if not (access.reads_vectors if isinstance(access, Load) else not in_registers):
        return
    guard = access.guard if isinstance(access, Load) and access.wide else TRUE
    guard_names_lane = mentions(guard, [loops[-1].name])
    assert isinstance(site.statement, Store)
    varying = varying_lookups(site.statement.value, loops[-1].name)
    gathers = isinstance(access, Load) and any(mentions(x, varying) for x in expressions_of(access))
    is_strided_store = isinstance(access, Store) and access.buffer.strided
    if not can_be_wide(access.buffer) or is_strided_store or guard_names_lane or gathers:
        yield unmet("it is in contiguous rows in memory, and no guard or lookup varies by lane")
    elif not isinstance(access, Load) or access.picks is None:
        yield site.context.decide(wide_access(access.index, loops[-1]))
    elif access.wide or not can_pick(access.buffer, access.picks, loops[-1]):
        yield unmet(
            "each lane picks from vectors that a contiguous array in global memory can give"
        )
    else:
        yield site.context.decide(picking(access, access.picks, loops[-1]))


def _is_checked(site: Site, variant: Program) -> Iterator[Verdict]:
    if isinstance(load := site.access, Load) and load.buffer in variant.inputs:
        stated = conjuncts(variant.condition)
        for need in set(layouts_needed(load)).difference(stated):
            yield site.context.given(*variant.assumptions, *stated).decide(need)
