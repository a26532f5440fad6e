"""Which tiling a reduction with a launch of its own gets, for each range of sizes."""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from idxverify.auto.common import (
    Shortcut,
    in_rounds,
    lanes_of,
    possible_multiples,
    reductions_of,
    sizes_of,
)
from idxverify.auto.reads import Reads, reads_of
from idxverify.auto.reductions import (
    ANY_ROWS,
    COLUMNS_IN_PARTS,
    FEW_COLUMNS,
    FEW_COLUMNS_IN_PARTS,
    FEW_ROWS,
    ROW_IN_PARTS,
    SHORT_LENGTH,
    Tiling,
    axes_of,
    count_and_length,
    is_a_window,
    is_along_rows,
    lower_separately,
    written_alongside,
    written_together,
)
from idxverify.expr import TRUE, Expr, conjunction, fold, product
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Reduce, is_unit
from idxverify.fusion.tensor import long_axes
from idxverify.lower.programs import MANY_TOTALS

# By the most loads in a row.
_WIDE_ROWS = {
    2: Tiling(1, 128, 1),
    8: Tiling(4, 32, 1),
    32: Tiling(16, 8, 1),
    256: Tiling(32, 4, 2),
}
_NARROW_ROWS = {16: Tiling(1, 128, 4), 128: Tiling(8, 16, 4), 512: Tiling(32, 4, 4)}
_SHORT_COLUMNS, _WIDE_COLUMNS_IN_PARTS = Tiling(1, 128, 4), Tiling(8, 32, 8, steps=8)
_WINDOWS = Tiling(1, 128, 4, lanes=2)
_LONG_ROW = 16384
_CACHED_VECTORS = 4  # of each thread, while all blocks' loads still fit L2


def reduction_shortcuts(fusion: Fusion) -> Iterator[Shortcut]:
    """The conditions are on the first reduction, which as a rule reads the most."""
    first = reductions_of(fusion)[0]
    reads, length = reads_of(first, sizes_of(fusion)), fold(count_and_length(first)[1])
    most_axes = max((long_axes(x.tensor.shape) for x in reads.loads), default=0)
    largest = [x.tensor for x in reads.loads if long_axes(x.tensor.shape) == most_axes]
    lanes = lanes_of(*largest or [first])
    parts = _whole_parts(fusion, reads, lanes)
    stores, shares = bool(written_alongside(fusion)), len(written_together(fusion)) > 1
    for tiling, width, when in _tilings(fusion, first, lanes):
        if shares and (tiling.steps or stores) and not is_a_window(first):
            unroll = min(tiling.unroll, _CACHED_VECTORS * lanes // max(width, tiling.lanes))
            steps = tiling.steps * tiling.unroll // unroll
            tiling = tiling._replace(sweeps=True, unroll=unroll, steps=steps)
        runs = _runs(first, reads) if width > tiling.lanes else []
        when = [*when, *(parts if runs else ())]
        unroll = min(tiling.unroll, length.value or tiling.unroll)
        tiling = tiling._replace(lanes=max(width, tiling.lanes), unroll=unroll)
        for whole in [run % width == 0 for run in runs] or [TRUE]:
            yield Shortcut(
                conjunction([whole, *when]), partial(lower_separately, fusion, first=tiling)
            )


def _tilings(fusion: Fusion, first: Tensor, lanes: int) -> Iterator[tuple[Tiling, int, list[Expr]]]:
    """Each with a width that no run may break, and its other conditions."""
    (kept, reduced), (count, length) = axes_of(first), count_and_length(first)
    if is_a_window(first):
        if kept[-1] > reduced[-1]:
            yield _WINDOWS, lanes, []
        yield _WINDOWS, 1, []
    elif not is_along_rows(first):
        # Lanes that cross from one row to the next can gather, but cannot store.
        stores = bool(written_alongside(fusion))
        is_short = length <= SHORT_LENGTH
        yield _SHORT_COLUMNS, lanes, [is_short]
        gathers = _SHORT_COLUMNS._replace(lanes=max(lanes // 2, 1))
        yield _SHORT_COLUMNS._replace(unroll=8) if stores else gathers, 1, [is_short]
        yield _WIDE_COLUMNS_IN_PARTS, lanes, [count >= MANY_TOTALS]
        yield _WIDE_COLUMNS_IN_PARTS, lanes, [count >= _WIDE_COLUMNS_IN_PARTS.beside * lanes]
        yield FEW_COLUMNS_IN_PARTS, lanes, [count >= FEW_COLUMNS_IN_PARTS.beside // 2 * lanes]
        # A short column would leave a wide team without a whole step, which needs no predicates.
        narrow = COLUMNS_IN_PARTS._replace(across=2, unroll=8, steps=16)
        yield narrow, 1, [count >= MANY_TOTALS]
        yield COLUMNS_IN_PARTS, 1, [count >= FEW_COLUMNS]
        yield FEW_COLUMNS_IN_PARTS, 1, []
    else:
        # A block's part of a row is still in its cache for a second reduction.
        are_few = [count < FEW_ROWS] if len(in_rounds(reductions_of(fusion))[0]) == 1 else []
        for width, tilings in ((lanes, _WIDE_ROWS), (1, _NARROW_ROWS)):
            for most, tiling in tilings.items():
                yield tiling, width, [length <= most * width]
            yield ROW_IN_PARTS, width, [*are_few, length > _LONG_ROW]
            yield ANY_ROWS, width, []


def _whole_parts(fusion: Fusion, terms: Reads, lanes: int) -> list[Expr]:
    """That no vector crosses a slice or a piece of a row, in the terms or in an output."""
    sizes = sizes_of(fusion)
    outputs = (y for y in fusion.outputs if y.ndim and not isinstance(y.operation, Reduce))
    each = [terms, *(reads_of(output, sizes) for output in outputs)]
    runs = [reads.runs(range(len(reads.shape))) for reads in each if reads.shape]
    return possible_multiples(
        sizes, [x for own, *parts in runs for x in parts if x is not own], lanes
    )


def _runs(first: Tensor, reads: Reads) -> list[Expr]:
    """Lengths of which any one will do, if vectors divide it. The easier to prove comes first."""
    axes = [k for k, extent in enumerate(reads.shape) if not is_unit(extent)] or [0]
    reduced = axes_of(first)[1]
    alike = [k for k in axes if (k in reduced) == (axes[-1] in reduced)]
    run = reads.run([*takewhile(alike.__contains__, reversed(axes))][::-1])
    lengths = [reads.shape[axes[-1]], product(reads.shape[k] for k in run)]
    return lengths[1:] if run == alike else list(dict.fromkeys(lengths))
