"""Which tiling a fusion of rows gets, for each range of lengths."""

from collections.abc import Iterator, Sequence
from functools import partial

from idxverify.auto.common import Shortcut
from idxverify.auto.reductions import few_long_rows
from idxverify.auto.row_fusions import Rows
from idxverify.auto.rows import Tiling, lower_rows
from idxverify.expr import Expr, conjunction, product
from idxverify.fusion import Tensor
from idxverify.ir import VECTOR_BYTES

# Shortest rows first. The last of each table holds no row, and so takes any length.
_WIDE = (
    Tiling(across=1, steps=2, beside=128),
    Tiling(across=2, steps=4, beside=64),
    Tiling(across=8, steps=4, beside=16),
    Tiling(across=32, steps=4, beside=4),
    Tiling(across=32, steps=4, teams=8),
    Tiling(across=32, steps=4, teams=32),
    Tiling(across=1024, steps=2, teams=0, unguarded=2),
)
_NARROW = (
    Tiling(across=1, steps=8, beside=256, stages_outputs=True),
    Tiling(across=4, steps=8, beside=64, stages_outputs=True),
    Tiling(across=8, steps=16, beside=16, unguarded=4),
    Tiling(across=32, steps=16, beside=4, unguarded=4),
    Tiling(across=32, steps=16, teams=8, unguarded=4),
    Tiling(across=32, steps=16, teams=32, unguarded=4),
    Tiling(across=1024, steps=8, teams=0, unguarded=8),
)
# A thread also keeps a total for each of its columns, so it takes fewer.
_WIDE_WITH_COLUMNS = (
    Tiling(across=1, steps=2, beside=128, sweeps=16),
    Tiling(across=4, steps=2, beside=32, sweeps=16),
    Tiling(across=16, steps=2, beside=8, sweeps=16),
    Tiling(across=32, steps=2, teams=8, sweeps=32),
    Tiling(across=32, steps=2, teams=16, sweeps=32),
    Tiling(across=32, steps=4, teams=32),
    _WIDE[-1],
)
_NARROW_WITH_COLUMNS = (
    Tiling(across=2, steps=4, beside=128, sweeps=32),
    Tiling(across=8, steps=4, beside=32, sweeps=32),
    Tiling(across=32, steps=8, beside=4, unguarded=4, sweeps=16),
    Tiling(across=32, steps=8, teams=8, unguarded=4, sweeps=64),
    Tiling(across=32, steps=8, teams=32, unguarded=4, sweeps=32),
    Tiling(across=32, steps=16, teams=32, unguarded=4),
    _NARROW[-1],
)
_MOST_HELD_INPUTS = 4  # past these, a block of 1,024 threads runs out of registers


def row_shortcuts(rows: Rows) -> Iterator[Shortcut]:
    fusion = rows.fusion
    full = [x for x in (*fusion.inputs, *fusion.outputs) if rows.fills_rows(x.shape)]
    lanes = VECTOR_BYTES // max((x.dtype.itemsize for x in full), default=4)
    wide, narrow = (_WIDE_WITH_COLUMNS, _NARROW_WITH_COLUMNS) if rows.columns else (_WIDE, _NARROW)
    whole = [run % lanes == 0 for run in _runs(rows, full)]
    yield from _by_length(rows, [tiling._replace(lanes=lanes) for tiling in wide], whole)
    yield from _by_length(rows, narrow, [])


def _by_length(rows: Rows, tilings: Sequence[Tiling], whole: Sequence[Expr]) -> Iterator[Shortcut]:
    inputs = sum(rows.fills_rows(x.shape) for x in rows.fusion.inputs)
    for tiling in tilings:
        if tiling.teams > 8 and inputs > _MOST_HELD_INPUTS:
            continue
        if not tiling.teams and not rows.columns:
            yield few_long_rows(rows.fusion, tiling.lanes)
        fits = [rows.length <= tiling.longest_row] if tiling.teams else []
        yield Shortcut(
            conjunction(dict.fromkeys([*whole, *fits])), partial(lower_rows, rows, tiling)
        )
        if rows.sizes.holds(conjunction(fits)):
            return


def _runs(rows: Rows, full: Sequence[Tensor]) -> Iterator[Expr]:
    """Lengths that no vector should cross: a row's, and that for which a channel's weight holds."""
    yield rows.length
    last_axes = {id(x.shape[-1]) for x in rows.fusion.inputs if x.ndim and x not in set(full)}
    for tensor in (x for x in full if not rows.starts_with_rows(x.shape) or x.ndim > rows.rank + 1):
        channels = [k for k, extent in enumerate(tensor.shape) if k and id(extent) in last_axes]
        if channels:
            yield product(tensor.shape[channels[-1] + 1 :] or tensor.shape[-1:])
