"""Recognising a fusion that goes row by row, and how its tensors lie along the rows.

A row is the elements that one total is made of, whichever axes they lie along.
"""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from idxverify.auto.common import in_rounds, needing, reductions_of, sizes_of
from idxverify.auto.reads import MOST_PIECES, Reads, last_axis, reads_of
from idxverify.expr import Expr, Op, flatten, fold, mentions, product
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.movement import reshape
from idxverify.fusion.operations import Index, Input, Permute, Reduce, is_unit
from idxverify.fusion.tensor import behind, long_axes, loop_shape
from idxverify.sharing import shared

_LONGEST_INNER = 16


class Placement(NamedTuple):
    """A tensor, cut to `shape`, goes row by row with its axes in `order`. `rank` count the rows."""

    shape: Index
    order: tuple[int, ...]
    rank: int

    @property
    def is_in_order(self) -> bool:
        return list(self.order) == sorted(self.order)

    @property
    def is_across(self) -> bool:
        """Whether its neighbours in memory belong to different rows."""
        return last_axis(self.shape) in self.order[: self.rank]


class Rows:
    def __init__(self, fusion: Fusion, shape: Index, axes: Collection[int]) -> None:
        """They lie along these axes."""
        kept = [k for k in range(len(shape)) if k not in axes]
        self.fusion, self.sizes = fusion, sizes_of(fusion)
        self.own = Placement(shape, (*kept, *sorted(axes)), len(kept))
        self.counted_by = tuple(shape[k] for k in kept)
        self.count, self.length = product(self.counted_by), product(shape[k] for k in sorted(axes))
        self.totals: list[Tensor] = []  # one for each row
        self.columns: list[Tensor] = []  # totals over the rows, which the same launch keeps
        self.batch_rank = 0  # axes along which those start anew, as for each image of a batch
        self.inner: list[Tensor] = []  # short totals for each element, as over a token's experts
        self.outputs: dict[Tensor, Placement] = {}  # those that it writes
        self._times_filled: dict[Expr, int] = {}

    def placement(self, shape: Index) -> Placement:
        """That of a tensor which nothing has permuted."""
        is_alike = len(shape) == len(self.own.shape)
        return Placement(
            shape, self.own.order if is_alike else (*range(len(shape)),), self.own.rank
        )

    def _in_order(self, shape: Index) -> list[Expr]:
        return [shape[k] for k in self.placement(shape).order]

    def starts_with_rows(self, shape: Index) -> bool:
        pairs = zip(self._in_order(shape), self.counted_by, strict=False)
        return len(shape) >= self.own.rank and all(self.are_equal(*pair) for pair in pairs)

    def fills_rows(self, shape: Index) -> bool:
        """Whether it has an element for each place in each row, however its axes cut them."""
        return self.times_filled(shape) == 1

    def times_filled(self, shape: Index) -> int:
        """How many elements it has for each place in a row, if that is a few. Otherwise 0."""
        size, places = product(shape), self.count * self.length
        if size not in self._times_filled:
            counts = (n for n in range(1, MOST_PIECES + 1) if self.are_equal(size, n * places))
            self._times_filled[size] = next(counts, 0)
        return self._times_filled[size]

    def is_in_rows(self, shape: Index) -> bool:
        return self.starts_with_rows(shape) and self.fills_rows(shape)

    def is_one_a_row(self, shape: Index) -> bool:
        along = self._in_order(shape)[self.own.rank :]
        return self.starts_with_rows(shape) and all(map(is_unit, along))

    def are_equal(self, a: Expr, b: Expr) -> bool:
        return a is b or self.sizes.holds(a == b)

    def take(self, reductions: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """Those that their launch can compute, which needs each from what it has on chip."""
        for tensor in reductions:
            assert isinstance(tensor.operation, Reduce)
            shape, axes = loop_shape(tensor), tensor.operation.axes
            place = self.placement(shape)
            reads = reads_of(tensor, self.sizes)
            if is_short(tensor) and self.own.is_in_order and self.is_in_rows(tensor.shape):
                if not any(isinstance(x.tensor.operation, Reduce) for x in reads.loads):
                    self.inner.append(tensor)
                continue
            if not (self.starts_with_rows(shape) and self._stays_in_its_row(reads, place)):
                continue
            if axes == place.order[place.rank :]:
                self.totals.append(tensor)
            elif place.is_in_order and self.fills_rows(shape) and self._are_across_rows(axes):
                self.columns.append(tensor)
                self.batch_rank = axes[0]
        for output in (x for x in outputs if x not in set(self.columns)):
            for place in self._placements(output):
                if self._stays_in_its_row(self._reads(output, place), place):
                    self.outputs[output] = place
                    break

    def _are_across_rows(self, axes: Sequence[int]) -> bool:
        first = self.batch_rank if self.columns else axes[0]
        return list(axes) == list(range(first, self.own.rank))

    @property
    def batches(self) -> Expr:
        return product(self.counted_by[: self.batch_rank])

    def _placements(self, output: Tensor) -> Iterator[Placement]:
        """A permutation of what the rows give is undone by the order of the output's loops."""
        for tensor in reversed(behind([output])):
            operation, size = tensor.operation, product(tensor.shape)
            if tensor in self.permuted and isinstance(operation, Permute):
                before = self.placement(operation.operands[0].shape).order
                order = tuple(operation.axes.index(k) for k in before)
                counts = (
                    product(tensor.shape[k] for k in order[:n]) for n in range(len(order) + 1)
                )
                rank = next((n for n, x in enumerate(counts) if self.are_equal(x, self.count)), 0)
                if rank and not self.batch_rank and self.are_equal(size, product(output.shape)):
                    yield Placement(tensor.shape, order, rank)
        if self.starts_with_rows(output.shape):
            # Rows of another length have a better schedule, unless they need what these rows do.
            is_alike = self.fills_rows(output.shape) or self.is_one_a_row(output.shape)
            if (
                is_alike
                or self._shares_reads(output)
                or output in needing(self.fusion, self.totals)
            ):
                yield self.placement(output.shape)
        elif self.fills_rows(output.shape):
            yield self.own

    def _shares_reads(self, output: Tensor) -> bool:
        """Whether its rows are a few times as long, and made of an input that the totals read."""
        inputs = set(self.fusion.inputs).intersection(behind([output]), behind(self.totals))
        is_longer = self.own.is_in_order and self.times_filled(output.shape) > 1
        return is_longer and any(self.times_filled(x.shape) for x in inputs)

    @cached_property
    def permuted(self) -> set[Tensor]:
        """Those whose axes have been permuted since they met a total."""
        met = needing(self.fusion, self.totals)
        return needing(self.fusion, [x for x in met if isinstance(x.operation, Permute)])

    def _stays_in_its_row(self, reads: Reads, place: Placement) -> bool:
        """Whether it needs no total but those of its own row and place."""
        places = dict.fromkeys(self.totals, reads.position(place.order[: place.rank]))
        places |= dict.fromkeys(self.inner, reads.position(place.order))
        return all(
            read.tensor in places
            and reads.scope.holds(flatten(read.index, read.tensor.shape) == places[read.tensor])
            for read in reads.loads
            if isinstance(read.tensor.operation, Reduce)
        )

    def _reads(self, tensor: Tensor, place: Placement) -> Reads:
        """Through a reshape, so that an output that is a total reads it and not its terms."""
        return reads_of(shared(reshape, tensor, place.shape), self.sizes)

    def passes(self) -> Iterator[tuple[Reads, Placement]]:
        """What each loop along the rows reads."""
        for tensor in (*self.totals, *self.columns):
            yield reads_of(tensor, self.sizes), self.placement(loop_shape(tensor))
        for output, place in self.outputs.items():
            yield self._reads(output, place), place

    @cached_property
    def pieces(self) -> int:
        """How many equal parts a row is joined from, or 1."""
        whole = (
            x
            for x, place in self.passes()
            if self.are_equal(place.shape[place.order[-1]], self.length) and not place.is_across
        )
        return max((len(reads.pieces(len(reads.shape) - 1)) for reads in whole), default=0) or 1

    def loads_across(self) -> Iterator[bool]:
        """For each load of a whole input, whether its neighbours belong to different rows."""
        for reads, place in self.passes():
            rows, along = (
                reads.names(place.order[: place.rank]),
                reads.names(place.order[place.rank :]),
            )
            for read in reads.loads:
                shape = read.tensor.shape
                if isinstance(read.tensor.operation, Input) and shape and self.fills_rows(shape):
                    innermost = read.index[last_axis(shape) or 0]
                    yield mentions(innermost, rows) and not mentions(innermost, along)

    def leaving_permuted_outputs(self) -> Rows:
        """The same, but a later launch writes those."""
        rows = copy.copy(self)
        rows.outputs = {
            y: x for y, x in self.outputs.items() if x.is_in_order or not self.fills_rows(x.shape)
        }
        return rows

    def stores_across(self) -> Iterator[bool]:
        return (x.is_across for x in self.outputs.values() if self.fills_rows(x.shape))


def rows_of(fusion: Fusion) -> list[Rows]:
    """A launch for each. All have one length, as the heads of queries and keys do."""
    # A short total may be a step on the way to the rows' own.
    long = [x for x in reductions_of(fusion) if not is_short(x)] or reductions_of(fusion)
    first_round = in_rounds(long)[0]
    along = ((x, _rows_along(fusion, x, across=False)) for x in first_round)
    across = ((x, _rows_along(fusion, x, across=True)) for x in first_round if not is_short(x))
    most_axes = max(long_axes(loop_shape(x)) for x in long)
    return _launches(fusion, along, most_axes) or _launches(fusion, across, most_axes)


def _launches(
    fusion: Fusion, candidates: Iterable[tuple[Tensor, Rows | None]], most_axes: int
) -> list[Rows]:
    """Each takes what is left. The first is for a reduction over as many axes as any."""
    reductions, outputs = reductions_of(fusion), list(dict.fromkeys(fusion.outputs))
    found: list[Rows] = []
    for tensor, rows in candidates:
        if rows is None or tensor not in set(reductions):
            continue
        if found:
            is_suitable = rows.are_equal(rows.length, found[0].length)
        else:
            is_suitable = long_axes(loop_shape(tensor)) == most_axes
        if is_suitable:
            rows.take(reductions, outputs)
        if is_suitable and _are_worth_a_launch(rows):
            found.append(rows)
            taken = {*rows.totals, *rows.columns, *rows.inner}
            reductions = [x for x in reductions if x not in taken]
            outputs = [x for x in outputs if x not in {*rows.outputs, *rows.columns}]
    return found


def is_short(reduction: Tensor) -> bool:
    """Over a few elements that are not neighbours, so that a thread takes all of them."""
    assert isinstance(reduction.operation, Reduce)
    shape, axes = loop_shape(reduction), reduction.operation.axes
    length = fold(product(shape[k] for k in axes))
    return length.op is Op.CONST and length.value <= _LONGEST_INNER and last_axis(shape) not in axes


def _rows_along(fusion: Fusion, reduction: Tensor, *, across: bool) -> Rows | None:
    """Along its axes or, if `across`, those that it adds up, as a bias's gradient does."""
    assert isinstance(reduction.operation, Reduce)
    shape, axes = loop_shape(reduction), reduction.operation.axes
    others = [k for k in range(len(shape)) if k not in axes]
    after = [k for k in others if k > axes[-1]]
    if not all(long_axes([shape[k] for k in x]) for x in (axes, after if across else others)):
        return None
    rows = Rows(fusion, shape, after if across else axes)
    return rows if rows.own.is_in_order or rows.own.is_across else None


def _are_worth_a_launch(rows: Rows) -> bool:
    """Other reductions than along the last axes have a scheduler that reads the input once too."""
    full = [x for x in rows.outputs if rows.fills_rows(x.shape)]
    if not rows.totals:
        return len(rows.columns) > (0 if full else 1)
    meets_a_total = not needing(rows.fusion, rows.totals).isdisjoint(full)
    return rows.own.is_in_order or meets_a_total or len(in_rounds(rows.totals)) > 1
