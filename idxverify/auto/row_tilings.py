"""Which tiling a fusion of rows gets, for each range of lengths and each width of load."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from idxverify import limits
from idxverify.auto import row_tables as tables
from idxverify.auto.common import Shortcut, in_rounds, possible_multiples
from idxverify.auto.row_fusions import Rows
from idxverify.auto.row_tables import Table
from idxverify.auto.rows import Tiling, lower_rows
from idxverify.expr import TRUE, Expr, conjunction, product
from idxverify.ir import VECTOR_BYTES, WARP
from idxverify.ir.calls import InputLayout
from idxverify.lower.programs import MANY_TOTALS

_WORD_BYTES = 4
_FEW_ROWS = 128  # fewer leave some multiprocessors idle, if a block takes a whole row
_LONGEST_WITH_ONE_TOTAL = 57344  # loads. Past that, a launch for the total is faster
_MOST_HELD_WORDS = 36  # of the 64 registers that each of 1,024 threads has
_FEWEST_TO_STORE = 8  # threads on a row, if its outputs cannot be staged


class _Choice(NamedTuple):
    table: Table
    whole: Sequence[Expr] = ()  # the conditions for its vectors
    lanes: int = 1
    row_lanes: int = 1


def row_shortcuts(all_rows: Sequence[Rows], layout: InputLayout) -> Iterator[Shortcut]:
    """Slices are rarer, so they get every other tiling, and only the plain wide and narrow ones."""
    rows = all_rows[0]
    full = [x for x in (*rows.fusion.inputs, *rows.outputs) if rows.fills_rows(x.shape)]
    itemsize = max((x.dtype.itemsize for x in full or rows.fusion.inputs), default=_WORD_BYTES)
    is_turned = any([*rows.loads_across(), *rows.stores_across()]) and not rows.columns
    choices = _turned if is_turned or rows.own.is_across else _straight
    for choice in choices(all_rows, itemsize, layout):
        whole = dict.fromkeys(choice.whole)
        for tiling, fits in _by_length(rows, choice, 1 if layout == "contiguous" else 2):
            tiling = tiling._replace(lanes=choice.lanes, row_lanes=choice.row_lanes)
            yield Shortcut(
                conjunction([*whole, fits]), partial(lower_rows, *_storable(all_rows, tiling))
            )
            if rows.sizes.holds(fits):
                break


def _straight(all_rows: Sequence[Rows], itemsize: int, layout: InputLayout) -> Iterator[_Choice]:
    rows, wide, words, narrow = all_rows[0], tables.WIDE, tables.WORDS, tables.NARROW
    if rows.columns:
        wide, words, narrow = tables.with_columns(_full_inputs(rows), len(rows.columns))
    yield _Choice(wide, _whole(all_rows, lanes := VECTOR_BYTES // itemsize), lanes)
    if itemsize < _WORD_BYTES and layout == "contiguous":
        yield _Choice(words, _whole(all_rows, lanes := _WORD_BYTES // itemsize), lanes)
    yield _Choice(narrow)


def _turned(all_rows: Sequence[Rows], itemsize: int, layout: InputLayout) -> Iterator[_Choice]:
    rows = all_rows[0]
    if layout != "contiguous":
        return
    if all(rows.loads_across()) and all(rows.stores_across()):
        reads, place = next(rows.passes())
        run = product(reads.shape[k] for k in reads.run(place.order[: place.rank]))
        row_lanes = tables.TURNED_WIDE.words * _WORD_BYTES // itemsize
        yield _Choice(tables.TURNED_WIDE, [run % row_lanes == 0], row_lanes=row_lanes)
        yield _Choice(tables.TURNED_NARROW)
    else:
        lanes = VECTOR_BYTES // itemsize
        yield _Choice(tables.CROSSING, [rows.length % lanes == 0], lanes)
        yield _Choice(Table([x._replace(stages_outputs=True) for x in tables.TURNED_NARROW.held]))


def _by_length(rows: Rows, choice: _Choice, every: int) -> Iterator[tuple[Tiling, Expr]]:
    table, words = choice.table, _full_inputs(rows) * choice.table.words
    held = {x.most_loads: x for x in (_fitted(tiling, words) for tiling in table.held[::-1])}
    for most in sorted(held)[::-every][::-1]:
        fits = rows.length <= most * choice.lanes
        for tiling, when in _for_many_batches(rows, held[most]):
            yield tiling, conjunction([fits, *when])
        yield held[most], fits
    if rows.inner:  # which only registers can keep
        return
    for most_loads, tiling in table.streamed:
        if most_loads is None:
            yield tiling, rows.count >= _FEW_ROWS
            continue
        longest = most_loads // max(_full_inputs(rows), 1)
        if len(in_rounds(rows.totals)) == 1:
            longest = min(longest, _LONGEST_WITH_ONE_TOTAL)
        if longest > max(held):
            fits = rows.length <= longest * choice.lanes
            yield tiling, conjunction([rows.count >= _FEW_ROWS, fits])
    if table.in_parts is not None:
        if rows.batch_rank:  # which tells the launch that joins the parts
            yield table.in_parts, rows.batches * rows.length >= MANY_TOTALS
        yield table.in_parts, TRUE


def _for_many_batches(rows: Rows, tiling: Tiling) -> Iterator[tuple[Tiling, list[Expr]]]:
    """A block takes a whole batch, and leaves no partial totals. A short batch gets one warp."""
    if not rows.batch_rank:
        return
    are_many, whole = 2 * rows.batches > tiling.blocks, tiling._replace(blocks=1)
    if tiling.across < WARP:
        is_short = product(rows.counted_by[rows.batch_rank :]) < 4 * tiling.beside
        yield whole._replace(beside=WARP // tiling.across), [are_many, is_short]
    yield whole, [are_many]


def _fitted(tiling: Tiling, words: int) -> Tiling:
    """With fewer steps, and more threads if a block has room, until registers hold its loads."""
    if tiling.blocks or tiling.steps == 1 or tiling.steps * words <= _MOST_HELD_WORDS:
        return tiling
    steps, beside = -(-tiling.steps // 2), max(tiling.beside // 2, 1)
    if tiling.across < WARP or tiling.is_turned:
        tiling = tiling._replace(across=2 * tiling.across)
    else:
        tiling = tiling._replace(teams=min(2 * tiling.teams, limits.THREADS // WARP))
    return _fitted(tiling._replace(steps=steps, beside=beside), words)


def _storable(all_rows: Sequence[Rows], tiling: Tiling) -> tuple[Sequence[Rows], Tiling]:
    """Permuted rows cannot be staged. So more threads store each, or a later launch does."""
    places = (place for rows in all_rows for place in rows.outputs.values())
    if tiling.is_turned or not tiling.stages_outputs or all(x.is_in_order for x in places):
        return all_rows, tiling
    more = max(_FEWEST_TO_STORE // tiling.across, 1)
    if tiling.steps < 3 * more:
        return [rows.leaving_permuted_outputs() for rows in all_rows], tiling
    steps, beside = math.ceil(tiling.steps / more), tiling.beside // more
    return all_rows, tiling._replace(across=tiling.across * more, steps=steps, beside=beside)


def _full_inputs(rows: Rows) -> int:
    return sum(rows.fills_rows(x.shape) for x in (*rows.fusion.inputs, *rows.inner))


def _whole(all_rows: Sequence[Rows], lanes: int) -> list[Expr]:
    """That no vector crosses a row, or one of the parts that it is read in."""
    passes = (each for rows in all_rows for each in rows.passes())
    along = ((reads, place.order[place.rank :]) for reads, place in passes)
    parts = (run for reads, axes in along if axes for run in reads.runs(axes))
    length = all_rows[0].length
    return [length % lanes == 0, *possible_multiples(all_rows[0].sizes, [length, *parts], lanes)]
