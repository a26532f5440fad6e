"""How an operation relates the axes of an operand to those of its result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from idxverify.domain import Axis, Domain, Merge, Resize, Transform
from idxverify.expr import ONE, ZERO, Expr, fold
from idxverify.fusion import Tensor
from idxverify.fusion import operations as ops
from idxverify.fusion.operations import is_unit

Kind = Literal["iteration", "reduction", "broadcast"]


@dataclass(eq=False)
class Link:
    """An axis in none of these lists, such as a rolled one, has no counterpart."""

    producer: Tensor
    consumer: Tensor
    pairs: list[tuple[Axis, Axis]] = field(default_factory=list)  # the producer's, and a root axis
    transforms: list[Transform] = field(default_factory=list)  # from the root to the logical axes
    inserted: list[Axis] = field(default_factory=list)  # along which the producer repeats
    removed: list[Axis] = field(default_factory=list)  # the producer's, squeezed away


def kinds_of(tensor: Tensor, domain: Domain) -> dict[Axis, Kind]:
    reduced = tensor.operation.axes if isinstance(tensor.operation, ops.Reduce) else ()
    kinds: dict[Axis, Kind] = {
        axis: "reduction" if k in reduced else "broadcast" if is_unit(axis.extent) else "iteration"
        for k, axis in enumerate(domain.logical)
    }
    for transform in domain.transforms:
        kinds |= dict.fromkeys(transform.far, derived_kind([kinds[a] for a in transform.near]))
    return kinds


def derived_kind(sources: Sequence[Kind]) -> Kind:
    return sources[0] if len(set(sources)) == 1 else "iteration"


def made_of(axes: Sequence[Axis], domain: Domain) -> set[Axis]:
    """These logical axes, and all that derive from them alone."""
    found = set(axes)
    for transform in domain.transforms:
        found.update(transform.far if found.issuperset(transform.near) else ())
    return found


def ancestors(axes: Sequence[Axis], domain: Domain) -> list[Axis]:
    """These axes, and all between them and the logical axes."""
    found = set(axes)
    for transform in reversed(domain.transforms):
        found.update(() if found.isdisjoint(transform.far) else transform.near)
    return [axis for axis in domain.axes if axis in found]


def visible_axes(tensor: Tensor, domain: Domain) -> list[Axis | None]:
    """For each axis of its shape. What a reduction leaves behind under keepdims has none."""
    operation = tensor.operation
    if not isinstance(operation, ops.Reduce):
        return list(domain.logical)
    axes = [None if k in operation.axes else axis for k, axis in enumerate(domain.logical)]
    return [axis for axis in axes if axis is not None or operation.keepdims]


def links_into(consumer: Tensor, domains: Mapping[Tensor, Domain]) -> Iterator[Link]:
    for producer in dict.fromkeys(consumer.operation.operands):
        link = Link(producer, consumer)
        before, after = visible_axes(producer, domains[producer]), domains[consumer].logical
        # A range is computed where it is used, so its users need have no axis in common.
        if not isinstance(producer.operation, ops.Range):
            _relate(link, consumer.operation, before, after)
        yield link


def _relate(
    link: Link, operation: ops.Operation, before: Sequence[Axis | None], after: Sequence[Axis]
) -> None:
    if isinstance(operation, ops.Reshape):
        for old, new in operation.groups:
            _regroup(link, before[:old], after[:new])
            before, after = before[old:], after[new:]
        return
    if isinstance(operation, ops.Permute):
        before = [before[k] for k in operation.axes]
    padded = [None] * (len(after) - len(before))
    for position, (source, axis) in enumerate(zip([*padded, *before], after, strict=True)):
        if source is None:
            link.inserted.append(axis)
        elif (widths := _widths(operation, position, source, axis)) is None:
            continue
        elif widths[0] is widths[1] is ZERO:
            link.pairs.append((source, axis))
        elif not (is_unit(source.extent) or is_unit(axis.extent)):
            link.pairs.append((source, root := Axis(f"{axis.name}root", source.extent)))
            link.transforms.append(Resize((root,), (axis,), *widths))


def _widths(
    operation: ops.Operation, position: int, old: Axis, new: Axis
) -> tuple[Expr, Expr] | None:
    """What it adds at each end of the axis at this position, or None if it does more than that."""
    match operation:
        case ops.Pad():
            return operation.widths[position]
        case ops.Slice() if operation.steps[position] is ONE:
            start = operation.starts[position]
            whole = new.extent is old.extent and start is ZERO
            return fold(-start), ZERO if whole else fold(new.extent + start - old.extent)
        case ops.Slice():
            return None
        case ops.Extend() if any(width is not ZERO for width in operation.widths[position]):
            return None
        case ops.Roll() if operation.offsets[position] is not ZERO:
            return None
        case ops.Concat() | ops.TakeAlong() if position == operation.axis:
            return None
        case ops.Swizzled() if position == operation.axes[-1]:
            return None
    return ZERO, ZERO


def _regroup(link: Link, before: Sequence[Axis | None], after: Sequence[Axis]) -> None:
    """Both sides merge to one axis, so a split in a reshape is a merge run backward."""
    if len(before) == len(after) == 1 and before[0] is not None:
        link.pairs.append((before[0], after[0]))
        return
    link.removed += [axis for axis in before if axis is not None and is_unit(axis.extent)]
    link.inserted += [axis for axis in after if is_unit(axis.extent)]
    old = [axis for axis in before if axis is not None and not is_unit(axis.extent)]
    new = [axis for axis in after if not is_unit(axis.extent)]
    if not old or not new:
        return
    flat, splits = _merged(new)
    if len(old) == 1:
        link.pairs.append((old[0], flat))
    else:
        roots = [Axis(f"{axis.name}root", axis.extent) for axis in old]
        *merges, last = _merged(roots)[1]
        link.pairs += zip(old, roots, strict=True)
        link.transforms += [*merges, last.between(last.near, [flat])]
    link.transforms += [merge.flipped() for merge in reversed(splits)]


def _merged(axes: Sequence[Axis]) -> tuple[Axis, list[Transform]]:
    whole, merges = axes[0], list[Transform]()
    for axis in axes[1:]:
        draft = Merge((whole, axis), ())
        whole = Axis(f"{whole.name}x{axis.name}", *draft.output_extents())
        merges.append(draft.between(draft.near, [whole]))
    return whole, merges
