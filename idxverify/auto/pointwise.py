"""The scheduler for elementwise work and data movement: one wide store for each thread."""

from collections.abc import Iterator, Sequence
from functools import partial

from idxverify.arith import Scope
from idxverify.auto.common import Shortcut, bound, in_vectors, lanes_of, multiples, sizes_of
from idxverify.auto.precomputing import precomputing, shared_and_costly
from idxverify.auto.reads import Reads, reads_of
from idxverify.expr import (
    TRUE,
    ZERO,
    Conditions,
    Expr,
    Op,
    conjunction,
    mentions,
    product,
    substitute,
)
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Elementwise, Input, Leaf, Reduce, is_unit
from idxverify.fusion.tensor import has_shape, long_axes
from idxverify.ir import Program
from idxverify.ir.calls import InputLayout
from idxverify.lower import lower_schedule
from idxverify.lower.joining import with_launches_joined
from idxverify.schedule import Schedule

_THREADS = 128
_CACHE_LINE_BYTES = 128
_SPAN_FOR_EACH_BYTE = 6
# What another launch must save, to be worth its few microseconds.
_LEAST_ELEMENTS, _LEAST_SHARERS = 1 << 22, 32


def pointwise_shortcuts(fusion: Fusion, layout: InputLayout) -> Iterator[Shortcut]:
    """Where no vector crosses a row, its lanes share their divisions, and more loads are wide."""
    if layout == "contiguous" and _is_flat(fusion):
        return
    conditions = _conditions(fusion, layout)
    if layout == "contiguous" and (shared := shared_and_costly(fusion)):
        size = product(fusion.outputs[0].shape)
        saves = [size >= _LEAST_SHARERS * product(tensor.shape) for tensor in shared]
        for when in conditions:
            lower = partial(lower_pointwise, fusion, shared=shared)
            yield Shortcut(conjunction([when, size >= _LEAST_ELEMENTS, *saves]), lower)
    each = (reads_of(y, sizes_of(fusion)).pieces(y.ndim - 1) for y in fusion.outputs if y.ndim)
    is_general = layout == "contiguous" and not any(each)
    for when in conditions:
        if when is not TRUE or not is_general:
            yield Shortcut(when, partial(lower_pointwise, fusion))


def _conditions(fusion: Fusion, layout: InputLayout) -> list[Expr]:
    """The best comes first, and only the last may be true."""
    output, sizes = fusion.outputs[0], sizes_of(fusion)
    if not output.ndim:
        return [TRUE]
    each = [reads_of(y, sizes) for y in fusion.outputs if y.ndim >= output.ndim]
    # A slice's rows do not follow each other, so no run goes on into the next.
    runs, lanes = _runs(each, last_only=layout != "contiguous"), lanes_of(output)
    options = [multiples(sizes, runs, lanes)]
    if runs[0] is output.shape[-1] and not each[0].pieces(output.ndim - 1):
        options.append(multiples(sizes, runs[:1], lanes))
    if layout == "contiguous":
        are_even = multiples(sizes, runs, 2)
        if lanes > 2 and _starts_on_pairs(reads_of(output, sizes.assuming(*are_even))):
            options.append(are_even)
        options.append([])
    count = next((k + 1 for k, option in enumerate(options) if not option), len(options))
    return list(dict.fromkeys(map(conjunction, options[:count])))


def _runs(each: Sequence[Reads], *, last_only: bool = False) -> list[Expr]:
    """The lengths that no vector should cross."""
    first = -1 if last_only else None
    return [run for reads in each for run in reads.runs(range(len(reads.shape))[first:])]


def _starts_on_pairs(reads: Reads) -> bool:
    """Whether no load along the last axis is shifted by an odd count, as by a border of 1."""
    start = dict.fromkeys(reads.names([-1]), ZERO)
    along = (x for x in reads.loads if x.index and mentions(x.index[-1], start))
    moving = (x.index[-1] for x in along if reads.step(x) <= 1)
    return not any(reads.scope.holds(substitute(at, start) % 2 == 1) for at in moving)


def _most_lanes(outputs: Sequence[Tensor], sizes: Scope) -> int:
    """Lanes that each load their own element spread a warp's load over more lines of the cache.

    So there are fewer, the more bytes such loads span for each byte that must be moved.
    """
    each, widest = [reads_of(y, sizes) for y in outputs], min(map(lanes_of, outputs))
    loads = {(x.tensor, *x.index): (reads, x) for reads in each for x in reads.loads}.values()
    spanned = sum(reads.step(x) * x.tensor.dtype.itemsize for reads, x in loads)
    is_flat = len(each[0].run(range(outputs[0].ndim))) == outputs[0].ndim
    if is_flat or not multiples(sizes, runs := _runs(each), widest):
        return widest
    if (
        widest > 2
        and not multiples(sizes, runs, 2)
        and multiples(sizes, runs[:1], widest)
        and _starts_on_pairs(each[0])
    ):
        return 2
    rank = long_axes(outputs[0].shape)
    large = {x.tensor for _, x in loads if long_axes(x.tensor.shape) >= rank}
    moved = sum(tensor.dtype.itemsize for tensor in (*outputs, *large))
    return min(
        next((n for n in (16, 8, 4) if n * spanned <= _SPAN_FOR_EACH_BYTE * moved), 2), widest
    )


def _is_flat(fusion: Fusion) -> bool:
    """Whether all tensors have one shape, but for single numbers."""
    shapes = {tuple(map(id, x.shape)) for x in fusion.tensors if not all(map(is_unit, x.shape))}
    operations = (tensor.operation for tensor in fusion.tensors)
    return len(shapes) <= 1 and all(isinstance(each, Leaf | Elementwise) for each in operations)


def lower_pointwise(
    fusion: Fusion,
    assume: Conditions,
    layout: InputLayout,
    shared: Sequence[Tensor] = (),
    *,
    in_pieces: bool = True,
) -> Program:
    """The `shared` tensors are computed first, into global memory."""
    schedule, contents, stored = precomputing(fusion, shared, assume)
    for tensor in dict.fromkeys([*stored, *schedule.fusion.outputs]):
        schedule = schedule_output(schedule, tensor, in_pieces=in_pieces)
    return with_launches_joined(lower_schedule(schedule, layout, contents=contents))


def schedule_output(schedule: Schedule, output: Tensor, *, in_pieces: bool = True) -> Schedule:
    """[blocks, steps, threads, pieces, lanes].

    Of a row that is joined from equal pieces, a thread takes the same places in each, since they
    often share their loads.
    """
    if not output.ndim:
        return schedule
    # Outputs of one shape get one grid, and so one launch and one read of what they share.
    others = (y for y in schedule.fusion.outputs if has_shape(y, output.shape))
    alike = [y for y in dict.fromkeys([*others, output]) if not isinstance(y.operation, Reduce)]
    each_thread, sizes = min(map(lanes_of, alike)), sizes_of(schedule)
    lanes, last = _most_lanes(alike, sizes), output.ndim - 1
    reads = reads_of(output, sizes)
    schedule = schedule.reorder(output, _order_for_reuse(output, reads))
    if pieces := reads.pieces(last) if in_pieces else ():
        schedule = schedule.split(output, last, len(pieces), inner=False)
        schedule = schedule.reorder(output, [*range(last), last + 1, last])
        while not sizes.holds(pieces[0].shape[-1] % lanes == 0):
            lanes //= 2
    schedule = in_vectors(schedule, output, 0, output.ndim, lanes, is_padded=reads.is_padded)
    schedule = schedule.split(output, 0, _THREADS)
    kinds = ["blockIdx.x", "threadIdx.x", "vectorize"]
    if pieces:
        schedule = schedule.reorder(output, [0, 1, 3, 2])
        kinds.insert(2, "unroll")
    if (steps := each_thread // lanes // (2 if pieces else 1)) > 1:
        schedule = schedule.split(output, 0, steps)
        kinds.insert(1, "unswitch")
    return bound(schedule, output, kinds)


def _order_for_reuse(output: Tensor, reads: Reads) -> list[int]:
    """Put an axis along which an input repeats next to the rows, so that its reads hit in L1.

    That scatters the rows of the output, which costs nothing only if each is whole cache lines.
    """
    *outer, last = order = list(range(output.ndim))
    row = output.shape[last]
    if row.op is not Op.CONST or row.value * output.dtype.itemsize % _CACHE_LINE_BYTES:
        return order
    for read in reversed(reads.loads):
        used = reads.axes_in(read.index)
        repeats = [k for k in outer if k not in used and not is_unit(output.shape[k])]
        if isinstance(read.tensor.operation, Input) and repeats and last in used:
            return [*(k for k in outer if k != repeats[-1]), repeats[-1], last]
    return order
