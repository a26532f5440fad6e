"""The scheduler for elementwise work and data movement: one wide store for each thread."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce

from idxverify.auto.common import Shortcut, bound, has_shape, in_vectors, lanes_of, sizes_of
from idxverify.auto.precomputing import precomputing, shared_and_costly
from idxverify.auto.reads import Reads, long_axes, reads_of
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
from idxverify.fusion.operations import Elementwise, Input, Leaf, is_unit
from idxverify.ir import VECTOR_BYTES, Program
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
    widths = _widths(fusion, layout)
    if layout == "contiguous" and (shared := shared_and_costly(fusion)):
        size = product(fusion.outputs[0].shape)
        saves = [size >= _LEAST_SHARERS * product(tensor.shape) for tensor in shared]
        for when, lanes in widths.items():
            lower = partial(lower_pointwise, fusion, most_lanes=lanes, shared=shared)
            yield Shortcut(conjunction([when, size >= _LEAST_ELEMENTS, *saves]), lower)
    for when, lanes in widths.items():
        if when is not TRUE or layout != "contiguous":  # where the general variant is the same
            yield Shortcut(when, partial(lower_pointwise, fusion, most_lanes=lanes))


def _widths(fusion: Fusion, layout: InputLayout) -> dict[Expr, int]:
    """The most lanes under each condition. The best comes first, and the last may be true."""
    output, lanes = fusion.outputs[0], lanes_of(fusion.outputs[0])
    runs = _runs(fusion, layout)
    widths = {_all_multiples(fusion, runs, lanes): VECTOR_BYTES}
    is_by_rows = output.ndim and runs[0] is output.shape[-1]
    if is_by_rows and not reads_of(output, sizes_of(fusion)).pieces(output.ndim - 1):
        widths.setdefault(_all_multiples(fusion, runs[:1], lanes), _general_lanes(fusion))
    if layout == "contiguous":
        if (
            lanes > 2
            and output.ndim
            and _starts_on_pairs(fusion, are_even := _all_multiples(fusion, runs, 2))
        ):
            widths.setdefault(are_even, 2)
        widths.setdefault(TRUE, _general_lanes(fusion))
    last = next((k for k, when in enumerate(widths) if when is TRUE), len(widths))
    return dict(list(widths.items())[: last + 1])


def _runs(fusion: Fusion, layout: InputLayout) -> list[Expr]:
    """The lengths that no vector should cross."""
    outputs = (y for y in fusion.outputs if y.ndim >= max(fusion.outputs[0].ndim, 1))
    each = (reads_of(output, sizes_of(fusion)) for output in outputs)
    first = None if layout == "contiguous" else -1  # a slice's rows do not follow each other
    runs = (run for reads in each for run in reads.runs(range(len(reads.shape))[first:]))
    return list(dict.fromkeys(runs))


def _starts_on_pairs(fusion: Fusion, are_even: Expr) -> bool:
    """Whether no load along the last axis is shifted by an odd count, as by a border of 1."""
    reads = reads_of(fusion.outputs[0], sizes_of(fusion).assuming(are_even))
    start = dict.fromkeys(reads.names([-1]), ZERO)
    along = (x for x in reads.loads if x.index and mentions(x.index[-1], start))
    moving = (x.index[-1] for x in along if reads.step(x) <= 1)
    return not any(reads.scope.holds(substitute(at, start) % 2 == 1) for at in moving)


def _all_multiples(fusion: Fusion, lengths: Iterable[Expr], lanes: int) -> Expr:
    """The condition for that, less what is known or cannot be helped."""
    sizes = sizes_of(fusion)
    whole = dict.fromkeys(length % lanes == 0 for length in lengths if length.op is not Op.CONST)
    return conjunction(part for part in whole if not sizes.holds(part))


def _general_lanes(fusion: Fusion) -> int:
    """Lanes that each load their own element spread a warp's load over more lines of the cache.

    So there are fewer, the more bytes such loads span for each byte that must be moved.
    """
    output, sizes = fusion.outputs[0], sizes_of(fusion)
    if _is_flat(fusion) or not output.ndim:
        return VECTOR_BYTES
    if _all_multiples(fusion, _runs(fusion, "contiguous"), lanes_of(output)) is TRUE:
        return VECTOR_BYTES
    each = [reads_of(y, sizes) for y in fusion.outputs if has_shape(y, output.shape)]
    loads = {(x.tensor, *x.index): (reads, x) for reads in each for x in reads.loads}.values()
    large = {x.tensor for _, x in loads if long_axes(x.tensor.shape) >= long_axes(output.shape)}
    moved = len(each) * output.dtype.itemsize + sum(x.dtype.itemsize for x in large)
    spanned = sum(reads.step(x) * x.tensor.dtype.itemsize for reads, x in loads)
    return next((n for n in (16, 8, 4) if n * spanned <= _SPAN_FOR_EACH_BYTE * moved), 2)


def _is_flat(fusion: Fusion) -> bool:
    """Whether all tensors have one shape, but for single numbers."""
    shapes = {tuple(map(id, x.shape)) for x in fusion.tensors if not all(map(is_unit, x.shape))}
    operations = (tensor.operation for tensor in fusion.tensors)
    return len(shapes) <= 1 and all(isinstance(each, Leaf | Elementwise) for each in operations)


def lower_pointwise(
    fusion: Fusion,
    assume: Conditions,
    layout: InputLayout,
    most_lanes: int | None = None,
    shared: Sequence[Tensor] = (),
) -> Program:
    """The `shared` tensors are computed first, into global memory."""
    schedule, contents, stored = precomputing(fusion, shared, assume)
    schedule = reduce(schedule_output, stored, schedule)
    for output in dict.fromkeys(schedule.fusion.outputs):
        schedule = schedule_output(schedule, output, most_lanes or _general_lanes(fusion))
    return with_launches_joined(lower_schedule(schedule, layout, contents=contents))


def schedule_output(schedule: Schedule, output: Tensor, most_lanes: int = VECTOR_BYTES) -> Schedule:
    """[blocks, steps, threads, pieces, lanes].

    Of a row that is joined from equal pieces, a thread takes the same places in each, since they
    often share their loads.
    """
    if not output.ndim:
        return schedule
    # Outputs of one shape get one grid, and so one launch and one read of what they share.
    alike = (y for y in schedule.fusion.outputs if has_shape(y, output.shape))
    each_thread, sizes = min(map(lanes_of, (output, *alike))), sizes_of(schedule)
    lanes, last = min(each_thread, most_lanes), output.ndim - 1
    reads = reads_of(output, sizes)
    schedule = schedule.reorder(output, _order_for_reuse(output, reads))
    if pieces := reads.pieces(last):
        schedule = schedule.split(output, last, len(pieces), inner=False)
        schedule = schedule.reorder(output, [*range(last), last + 1, last])
        while not sizes.holds(pieces[0].shape[-1] % lanes == 0):
            lanes //= 2
    schedule = in_vectors(schedule, output, 0, output.ndim, lanes).split(output, 0, _THREADS)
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
        used = [k for k in order if any(mentions(at, reads.names([k])) for at in read.index)]
        repeats = [k for k in outer if k not in used and not is_unit(output.shape[k])]
        if isinstance(read.tensor.operation, Input) and repeats and last in used:
            return [*(k for k in outer if k != repeats[-1]), repeats[-1], last]
    return order
