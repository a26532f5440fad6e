"""Giving names to a tensor's loops."""

from collections.abc import Sequence
from dataclasses import replace

from idxverify.domain import Cute
from idxverify.errors import ScheduleError
from idxverify.fusion import Tensor
from idxverify.schedule.links import links_into
from idxverify.schedule.setup import Setup


def with_named_loops(setup: Setup, tensor: Tensor, names: Sequence[str | None]) -> Setup:
    """A named axis is a new one, so all that refers to the old one follows it."""
    before = setup.domains[tensor]
    try:
        after = before.name_loops(names)
    except ScheduleError as error:
        raise ScheduleError(f"In {tensor}: {error}") from None
    twins = {old: new for old, new in zip(before.loop, after.loop, strict=True) if old is not new}
    if bound := [axis.name[1:-1] for axis in twins.values() if "." in axis.name]:
        raise ScheduleError(f"In a schedule, parallelize binds a loop to {bound[0]}.")
    domains = {**setup.domains, tensor: after}
    return replace(
        setup,
        domains=domains,
        links=tuple(link for each in setup.fusion.tensors for link in links_into(each, domains)),
        bindings={twins.get(axis, axis): binding for axis, binding in setup.bindings.items()},
        data_swizzles={
            owner: swizzle if isinstance(swizzle, Cute) else swizzle.renamed(twins)
            for owner, swizzle in setup.data_swizzles.items()
        },
        chip_allocations={owner: x.renamed(twins) for owner, x in setup.chip_allocations.items()},
        named_loops=setup.named_loops.union(twins.values()),
    )
