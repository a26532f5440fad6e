"""Which tiling a fusion of rows gets, for each range of lengths and each width of load."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from idxverify import limits
from idxverify.auto.common import Shortcut
from idxverify.auto.row_fusions import Rows
from idxverify.auto.rows import Tiling, lower_rows
from idxverify.expr import TRUE, Expr, conjunction
from idxverify.fusion import Tensor
from idxverify.ir import VECTOR_BYTES, WARP
from idxverify.ir.calls import InputLayout

_WORD_BYTES = 4
_MULTIPROCESSORS = 132  # an H100's. On another card, blocks that sweep share it less evenly
_FEW_ROWS = 128  # fewer leave some of those idle, if a block takes a whole row
_MOST_HELD_WORDS = 32  # of the 64 registers that each of 1,024 threads has


class Table(NamedTuple):
    """A thread with no element costs as much as one with, so each range is half the next."""

    held: Sequence[Tiling]  # shortest rows first
    streamed: Sequence[tuple[int | None, Tiling]]  # by the most loads in a row
    in_parts: Tiling
    words: int = 1  # the registers that a load fills


_WIDE = Table(
    held=[
        *(Tiling(across, steps=2, beside=128 // across) for across in (1, 2, 4)),
        *(Tiling(across, steps=4, beside=128 // across) for across in (4, 8, 16)),
        Tiling(32, steps=4, beside=2, teams=2),
        Tiling(32, steps=4, teams=16),
        Tiling(32, steps=4, teams=32, holds_results=False),
        Tiling(32, steps=8, teams=32, holds_results=False),
    ],
    streamed=[(None, Tiling(1024, steps=4, teams=0, unguarded=4, alone=True))],
    in_parts=Tiling(128, steps=4, teams=0, unguarded=4, in_parts=True),
    words=4,
)
_WORDS = Table(
    held=[
        Tiling(1, steps=4, beside=256),
        Tiling(1, steps=8, beside=128, stages_outputs=True),
        *(Tiling(across, steps=4, beside=256 // across) for across in (4, 8)),
        *(Tiling(across, steps=8, beside=128 // across) for across in (8, 16)),
        Tiling(16, steps=16, beside=8, unguarded=4),
        Tiling(32, steps=16, teams=16, unguarded=4),
        Tiling(32, steps=32, teams=32, unguarded=8, holds_results=False),
    ],
    streamed=[(65536, Tiling(1024, steps=16, teams=0, unguarded=16, alone=True))],
    in_parts=Tiling(128, steps=8, teams=0, unguarded=8, in_parts=True),
)
_NARROW = Table(
    held=[
        Tiling(1, steps=8, beside=256, stages_outputs=True),
        Tiling(1, steps=16, beside=128, stages_outputs=True),
        *(Tiling(across, steps=8, beside=256 // across) for across in (4, 8, 16)),
        *(Tiling(across, steps=16, beside=128 // across, unguarded=4) for across in (16, 32)),
        Tiling(32, steps=16, beside=2, teams=2, unguarded=4),
        Tiling(32, steps=16, teams=32, unguarded=4),
    ],
    streamed=[
        (57344, Tiling(1024, steps=8, teams=0, unguarded=8)),
        (131072, Tiling(1024, steps=16, teams=0, unguarded=16, alone=True)),
    ],
    in_parts=Tiling(128, steps=16, teams=0, unguarded=8, in_parts=True),
)


def _sweeping(steps: int, in_parts: Tiling, words: int = 1) -> Table:
    """With totals over the rows. Two blocks of 512 threads fill each multiprocessor, and stay."""
    shared = Tiling(32, steps, blocks=2 * _MULTIPROCESSORS)
    held = [
        *(shared._replace(across=n, beside=512 // n) for n in (1, 2, 4, 8, 16)),
        *(shared._replace(teams=n, beside=16 // n) for n in (1, 2, 4, 8, 16)),
        shared._replace(teams=32, blocks=_MULTIPROCESSORS),
    ]
    in_parts = in_parts._replace(teams=0, unguarded=in_parts.steps, in_parts=True)
    return Table(held, [], in_parts, words)


def _tables_with_columns(tensors: int) -> tuple[Table, Table, Table]:
    """A thread keeps its part of each input and of each total, so with fewer it takes more."""
    more = 2 if tensors <= 2 else 1
    return (
        _sweeping(2 * more, Tiling(128, steps=2, sweeps=32), words=4),
        _sweeping(4 * more, Tiling(64, steps=4, sweeps=16)),
        _sweeping(8 * more, Tiling(64, steps=8, sweeps=16)),
    )


def row_shortcuts(rows: Rows, layout: InputLayout) -> Iterator[Shortcut]:
    """Slices are rarer, so they get every other tiling, and no table for words."""
    fusion = rows.fusion
    full = [x for x in (*fusion.inputs, *fusion.outputs) if rows.fills_rows(x.shape)]
    itemsize = max((x.dtype.itemsize for x in full), default=_WORD_BYTES)
    wide, words, narrow = _WIDE, _WORDS, _NARROW
    if rows.columns:
        wide, words, narrow = _tables_with_columns(_full_inputs(rows) + len(rows.columns))
    tables = [(wide, VECTOR_BYTES // itemsize, list(_runs(rows, full)))]
    if itemsize < _WORD_BYTES and layout == "contiguous":
        tables.append((words, _WORD_BYTES // itemsize, [rows.length]))
    for table, lanes, runs in (*tables, (narrow, 1, [])):
        whole = dict.fromkeys(run % lanes == 0 for run in runs)
        for tiling, fits in _by_length(rows, table, lanes, 1 if layout == "contiguous" else 2):
            lower = partial(lower_rows, rows, tiling._replace(lanes=lanes))
            yield Shortcut(conjunction([*whole, fits]), lower)
            if rows.sizes.holds(fits):
                break


def _by_length(rows: Rows, table: Table, lanes: int, every: int) -> Iterator[tuple[Tiling, Expr]]:
    words = _full_inputs(rows) * table.words
    held = {x.most_loads: x for x in (_fitted(tiling, words) for tiling in table.held[::-1])}
    for most in sorted(held)[::-every][::-1]:
        yield held[most], rows.length <= most * lanes
    for longest, tiling in table.streamed:
        fits = [] if longest is None else [rows.length <= longest * lanes]
        yield tiling, conjunction([rows.count >= _FEW_ROWS, *fits])
    yield table.in_parts, TRUE


def _fitted(tiling: Tiling, words: int) -> Tiling:
    """With fewer steps, and more threads if a block has room, until registers hold its loads."""
    if tiling.steps == 1 or tiling.steps * words <= _MOST_HELD_WORDS:
        return tiling
    steps, beside = tiling.steps // 2, max(tiling.beside // 2, 1)
    tiling = tiling._replace(steps=steps, unguarded=min(tiling.unguarded, steps), beside=beside)
    if tiling.across < WARP:
        return _fitted(tiling._replace(across=2 * tiling.across), words)
    return _fitted(tiling._replace(teams=min(2 * tiling.teams, limits.THREADS // WARP)), words)


def _full_inputs(rows: Rows) -> int:
    return sum(rows.fills_rows(x.shape) for x in rows.fusion.inputs)


def _runs(rows: Rows, full: Sequence[Tensor]) -> Iterator[Expr]:
    """Lengths that no vector should cross: a row's, and that for which a channel's weight holds."""
    yield rows.length
    last_axes = {id(x.shape[-1]) for x in rows.fusion.inputs if x.ndim and x not in set(full)}
    for tensor in (x for x in full if not rows.starts_with_rows(x.shape) or x.ndim > rows.rank + 1):
        channels = [k for k, extent in enumerate(tensor.shape) if k and id(extent) in last_axes]
        if channels and not rows.is_as_long_as_a_row(tensor.shape[channels[-1] + 1 :]):
            yield tensor.shape[-1]  # not the product, from whose multiples the prover gets less
