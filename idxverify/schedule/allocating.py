"""From the arguments of `Schedule.allocate` to an allocation."""

from collections.abc import Iterable, Sequence
from typing import Any

from idxverify.domain import Allocation, Axis, Domain
from idxverify.domain.allocation import packed_strides
from idxverify.errors import ScheduleError
from idxverify.expr import FALSE, ZERO, Expr, Op, as_integer, evaluate, fold, variables
from idxverify.fusion import Tensor
from idxverify.ir import Requirement
from idxverify.ir.nodes import Spacing
from idxverify.schedule.links import visible_axes

_LARGE = 1 << 20  # any size, where symbolic strides are put in order


def global_spacing(
    tensor: Tensor, domain: Domain, order: Any, padding: Any, strides: Any
) -> Spacing:
    """The arguments speak of the axes of its shape."""
    order = _by_position(order, visible_axes(tensor, domain))
    if strides is None:
        axes = _permutation(order, tensor.ndim, f"axes of {tensor}")
        extra = _paddings(padding, tensor.ndim, f"axes of {tensor}")
        steps = packed_strides([fold(tensor.shape[k] + extra[k]) for k in axes])
        return Spacing(tuple(steps[axes.index(k)] for k in range(tensor.ndim)), axes)
    if padding is not None:
        raise ScheduleError("Give strides or padding, not both: strides say where the gaps are.")
    steps = _sizes(strides, tensor.ndim, f"strides needs one for each of the axes of {tensor}")
    order = _widest_first(steps) if order is None else order
    return Spacing(steps, _permutation(order, tensor.ndim, f"axes of {tensor}"))


def spacing_needs(tensor: Tensor, spacing: Spacing) -> list[Requirement]:
    reason = f"The strides {list(spacing.strides)} must keep the elements of {tensor} apart"
    needs = []
    for stated in spacing.conditions(tensor.shape):
        if (need := fold(stated)) is FALSE:
            raise ScheduleError(f"{reason}: that needs {stated}.")
        needs.append(Requirement(need, reason))
    return needs


def as_allocation(tensor: Tensor, domain: Domain, spacing: Spacing) -> Allocation:
    visible = visible_axes(tensor, domain)
    stored = {axis: spacing.strides[k] for k in spacing.order if (axis := visible[k]) is not None}
    return Allocation(domain.logical, tuple(stored), tuple(stored.values()))


def chip_allocation(
    tensor: Tensor, domain: Domain, order: Any, padding: Any, strides: Any
) -> Allocation:
    """The arguments speak of its loops."""
    if strides is not None:
        raise ScheduleError(f"{tensor} is on chip, where its tile takes an order and padding.")
    count, owner = len(domain.loop), f"loops {list(domain.loop)} of {tensor}"
    positions = _permutation(_by_position(order, domain.loop), count, owner)
    extra = _paddings(padding, count, owner)
    if any(width.op is not Op.CONST for width in extra):
        raise ScheduleError(f"{tensor} is on chip, so its padding is constant, unlike {padding}.")
    axes, widths = tuple(domain.loop[k] for k in positions), tuple(extra[k] for k in positions)
    steps = packed_strides([fold(a.extent + width) for a, width in zip(axes, widths, strict=True)])
    return Allocation(domain.logical, axes, steps, domain.transforms, widths)


def _by_position(order: Any, axes: Sequence[Axis | None]) -> Any:
    if not isinstance(order, Sequence) or isinstance(order, str):
        return order
    positions = {axis.name: k for k, axis in enumerate(axes) if axis is not None}
    if unknown := [x for x in order if isinstance(x, str) and x not in positions]:
        raise ScheduleError(f"order takes positions or the names {list(positions)}, not {unknown}.")
    return [positions[x] if isinstance(x, str) else x for x in order]


def _permutation(order: Any, count: int, owner: str) -> tuple[int, ...]:
    given = _sizes(
        range(count) if order is None else order, count, f"order names each of the {owner}"
    )
    positions = [x.value % count for x in given if x.op is Op.CONST and -count <= x.value < count]
    if sorted(positions) != list(range(count)):
        raise ScheduleError(f"order names each of the {owner} once, unlike {list(given)}.")
    return tuple(positions)


def _paddings(padding: Any, count: int, owner: str) -> tuple[Expr, ...]:
    need = f"padding needs a number for each of the {owner}"
    widths = (ZERO,) * count if padding is None else _sizes(padding, count, need)
    if any(fold(width >= 0) is FALSE for width in widths):
        raise ScheduleError(f"Padding cannot be negative, as in {list(widths)}.")
    return widths


def _sizes(given: Any, count: int, need: str) -> tuple[Expr, ...]:
    is_listed = isinstance(given, Iterable) and not isinstance(given, str | dict)
    if not is_listed or len(sizes := tuple(fold(as_integer(x)) for x in given)) != count:
        raise ScheduleError(f"{need}, unlike {given!r}.")
    return sizes


def _widest_first(strides: Sequence[Expr]) -> list[int]:
    """A guess at their order, which the launcher then checks."""
    point = dict.fromkeys(variables(*strides), _LARGE)
    return sorted(range(len(strides)), key=lambda k: -(evaluate(strides[k], point) or 0))
