"""Recognising outputs that read across the rows of their inputs, as a transpose does."""

from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.auto.common import sizes_of
from idxverify.auto.reads import last_axis, reads_of
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Elementwise, Permute, is_unit
from idxverify.fusion.tensor import behind, has_shape, long_axes
from idxverify.schedule import Schedule, setup_of
from idxverify.schedule.id_model import IdModel

_MOST_STAGED = 2


class Crossing(NamedTuple):
    """The output's axes that lie innermost in the inputs, and those that do in the output."""

    staged: tuple[Tensor, ...]  # computed along the first, and used along the second
    read: tuple[int, ...]
    written: tuple[int, ...]


def crossings_of(fusion: Fusion) -> dict[Tensor, Crossing]:
    """For the first output that has one, and for those that are like it."""
    if not any(isinstance(tensor.operation, Permute) for tensor in fusion.tensors):
        return {}
    if len(fusion.outputs) == 1 and (crossing := _of_inputs(fusion)) is not None:
        return {fusion.outputs[0]: crossing}
    found: dict[Tensor, Crossing] = {}
    for output in fusion.outputs:
        if (crossing := _of_results(output, sizes_of(fusion))) is not None:
            first = next(iter(found), output)
            if has_shape(output, first.shape) and crossing[1:] == found.get(first, crossing)[1:]:
                found[output] = crossing
    return found


def _of_inputs(fusion: Fusion) -> Crossing | None:
    """Where an input has the output's axes, it is staged as it is."""
    setup, [output] = setup_of(Schedule(fusion)), fusion.outputs
    exact = IdModel(setup, allow_self_mapping=True).exact
    own = {exact.leader(a): k for k, a in enumerate(setup.domains[output].logical)}
    order = [k for k, extent in enumerate(output.shape) if not is_unit(extent)]
    found: dict[tuple[tuple[int, ...], ...], list[Tensor]] = {}
    for tensor in fusion.inputs:
        axes = (axis for axis in setup.domains[tensor].logical if not is_unit(axis.extent))
        theirs = [own.get(exact.leader(axis), -1) for axis in axes]
        if len(order) > 1 and sorted(theirs) == order and theirs[-1] != order[-1]:
            read, written = _last_run(theirs, order), _last_run(order, theirs)
            found.setdefault((read, written), []).append(tensor)
    if not found:
        return None
    runs, inputs = next(iter(found.items()))
    return Crossing(tuple(inputs[:_MOST_STAGED]), *runs)


def _last_run(axes: list[int], other: list[int]) -> tuple[int, ...]:
    """The longest end of one order that stands together in the other too."""
    count = 1
    while count < len(axes) and other.index(axes[-count - 1]) == other.index(axes[-count]) - 1:
        count += 1
    return tuple(axes[-count:])


def _of_results(output: Tensor, sizes: Scope) -> Crossing | None:
    """Behind a reshape, a slice or a join, what is staged is a result with the output's shape."""
    pending, found = [output], dict[Tensor, tuple[int, ...]]()
    while pending:
        tensor = pending.pop()
        if (read := _axes_read_along(tensor, sizes)) is not None:
            found[tensor] = read
        elif isinstance(tensor.operation, Elementwise):
            pending += (x for x in tensor.operation.operands if has_shape(x, output.shape))
    if not found:
        return None
    read = next(iter(found.values()))
    staged = [tensor for tensor, axes in found.items() if axes == read][:_MOST_STAGED]
    return Crossing(tuple(staged), read, tuple(range(read[-1] + 1, output.ndim)))


def _axes_read_along(tensor: Tensor, sizes: Scope) -> tuple[int, ...] | None:
    """If every large input's rows run along the same axes, and those are not its own last."""
    if not any(isinstance(x.operation, Permute) for x in behind([tensor])):
        return None
    reads, last = reads_of(tensor, sizes), last_axis(tensor.shape)
    loads = [
        (reads.axes_in(x.index), reads.axes_in(x.index[last_axis(x.tensor.shape) or 0 :][:1]))
        for x in reads.loads
    ]
    large = {
        max(inner, default=last) for used, inner in loads if len(used) == long_axes(tensor.shape)
    }
    if len(large) != 1 or (axis := large.pop()) is None or axis == last:
        return None
    if any(last in inner and axis in used for used, inner in loads):  # it lies as the output does
        return None
    return tuple(reads.run(range(axis + 1)))
