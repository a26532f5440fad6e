"""The steps that make a schedule."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

from idxverify import limits
from idxverify.domain import Cute, Domain, Transform
from idxverify.domain.swizzles import swizzle_of
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import Conditions, ExprLike
from idxverify.expr.parse import listed
from idxverify.expr.recipes import Recorded, call, code_of, recorded
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.fusion import with_assumptions
from idxverify.fusion.operations import Input, Reduce, Scalar
from idxverify.fusion.tensor import is_unnamed, loop_shape
from idxverify.ir.nodes import Memory
from idxverify.schedule.allocating import (
    as_allocation,
    chip_allocation,
    global_spacing,
    spacing_needs,
)
from idxverify.schedule.id_model import IdModel
from idxverify.schedule.inlining import check_inlining, deepest
from idxverify.schedule.links import links_into
from idxverify.schedule.naming import with_named_loops
from idxverify.schedule.propagation import propagated
from idxverify.schedule.rules import check_tensor
from idxverify.schedule.setup import LAUNCH_LOOPS, Binding, Setup, Tail

_KINDS = ("serial", "unroll", "unswitch", "vectorize", *LAUNCH_LOOPS)


class Schedule(Recorded):
    """How a fusion's loops run on a GPU, and where its tensors are kept.

    At first each tensor has one serial loop for each axis, and every step returns a new schedule.
    An intermediate is recomputed at each use until `inline` or `store` gives it a buffer.
    """

    def __init__(self, fusion: Fusion, assume: Conditions = ()) -> None:
        if not isinstance(fusion, Fusion):
            raise InputError(f"A schedule takes a Fusion, not {type(fusion).__name__}.")
        needs = with_assumptions(fusion.requirements, assume := listed(assume))
        facts = [need.condition for need in needs]
        domains = {tensor: Domain(loop_shape(tensor), facts) for tensor in fusion.tensors}
        links = tuple(link for tensor in fusion.tensors for link in links_into(tensor, domains))
        self._setup = Setup(fusion, needs, links, domains)
        arguments = (fusion, assume) if assume else (fusion,)
        self._recipe = call("iv.Schedule", *arguments)

    def __repr__(self) -> str:
        return code_of(self)

    @property
    def fusion(self) -> Fusion:
        """What it computes."""
        return self._setup.fusion

    def domain(self, tensor: Tensor) -> Domain:
        """The tensor's loop nest. That of a reduction has the reduced axes too."""
        setup = self._setup
        if not isinstance(tensor, Tensor) or tensor not in setup.domains:
            raise ScheduleError(f"{tensor!r} is not a tensor of this schedule's fusion.")
        domain, allocation = setup.domains[tensor], setup.chip_allocations.get(tensor)
        if tensor in setup.spacings:
            allocation = as_allocation(tensor, domain, setup.spacings[tensor])
        if allocation is not None:
            domain = copy.copy(domain)._stored(allocation)
            domain._recipe = ()  # which would build it without the allocation
        return domain

    # One tensor's loops

    @recorded
    def split(
        self, tensor: Tensor, position: int | str, factor: ExprLike, inner: bool = True
    ) -> Schedule:
        """Cut a loop in two. The inner has `factor` steps or, if not `inner`, the outer has."""
        return self._transformed(tensor, lambda domain: domain.split(position, factor, inner))

    @recorded
    def merge(self, tensor: Tensor, outer: int | str, inner: int | str) -> Schedule:
        """Join loops of m and n steps into one of m * n, at the place of whichever came first."""
        return self._transformed(tensor, lambda domain: domain.merge(outer, inner))

    @recorded
    def reorder(self, tensor: Tensor, permutation: Sequence[int | str]) -> Schedule:
        """The new position k takes the loop at `permutation[k]`."""
        return self._transformed(tensor, lambda domain: domain.reorder(permutation))

    @recorded
    def apply(
        self, tensor: Tensor, transform: type[Transform], *positions: int | str, **parameters: Any
    ) -> Schedule:
        """Take a step of your own on its loops, as `Domain.apply` does."""
        return self._transformed(
            tensor, lambda domain: domain.apply(transform, *positions, **parameters)
        )

    @recorded
    def name_loops(self, tensor: Tensor, names: Sequence[str | None]) -> Schedule:
        """Name each of its loops, for later steps, reports and the CUDA text."""
        self.domain(tensor)
        return self._with(with_named_loops(self._setup, tensor, names))

    @recorded
    def parallelize(
        self, tensor: Tensor, position: int | str, kind: str, tail: Tail = "scalar"
    ) -> Schedule:
        """Bind a loop to a block or thread axis, "vectorize", "unroll", "unswitch" or "sweep".

        Where a vector is not whole, tail="scalar" takes a guarded path. With tail="validate" the
        launcher instead refuses sizes that the width does not divide.
        """
        domain, setup = self.domain(tensor), self._setup
        if setup.is_plain_input(tensor) and not setup.is_output(tensor):
            raise ScheduleError(
                f"{tensor} is an input, so it has no loops to bind. Store it first."
            )
        axis = domain.loop[domain.position(position)]
        if kind not in _KINDS:
            raise ScheduleError(f"Cannot bind {axis} to {kind!r}. Choose from {', '.join(_KINDS)}.")
        if tail not in get_args(Tail):
            raise ScheduleError(f'tail is "scalar" or "validate", not {tail!r}.')
        bindings = {**setup.bindings, axis: Binding(kind, tail)}
        return self._with(replace(setup, bindings=bindings), [tensor])

    @recorded
    def swizzle(
        self,
        tensor: Tensor,
        kind: str | Cute,
        *positions: int | str,
        mode: Literal["data", "loop"] = "data",
    ) -> Schedule:
        """As "data", element (x, y) is stored at (x, f). As "loop", step (x, y) takes (x, f).

        A `Cute` swizzle takes one loop or, as data, none: it then applies to the buffer's offsets.
        """
        domain, setup = self.domain(tensor), self._setup
        if mode not in ("data", "loop"):
            raise ScheduleError(f'mode is "data" or "loop", not {mode!r}.')
        at = list(map(domain.position, positions))
        if any(k < setup.positions.get(tensor, 0) for k in at):
            raise ScheduleError(
                f"Cannot swizzle an inlined loop of {tensor}. Swizzle, then inline."
            )
        if mode == "loop":
            return self._transformed(tensor, lambda domain: domain.swizzle(kind, *at))
        if tensor in setup.data_swizzles:
            raise ScheduleError(f"{tensor} has a data swizzle already, and two do not compose.")
        axes = [domain.loop[k] for k in at]
        layout = kind if isinstance(kind, Cute) and not axes else swizzle_of(kind, axes)
        return self._with(
            replace(setup, data_swizzles={**setup.data_swizzles, tensor: layout}), [tensor]
        )

    # Across tensors

    @recorded
    def propagate(self, tensor: Tensor) -> Schedule:
        """Give every other tensor this one's loops and bindings, as far as it has the axes."""
        self.domain(tensor)
        return self._with(propagated(self._setup, tensor, to_consumers=True), self.fusion.tensors)

    @recorded
    def propagate_resize(self, tensor: Tensor) -> Schedule:
        """Give the producers of a pad or a slice its loops, so that they can be inlined."""
        self.domain(tensor)
        return self._with(propagated(self._setup, tensor, to_consumers=False), self.fusion.tensors)

    @recorded
    def store(self, tensor: Tensor, memory: Memory) -> Schedule:
        """Give it a buffer in "registers", "shared" or "global" memory. An input is copied."""
        setup = self._setup
        if memory not in get_args(Memory):
            raise ScheduleError(f'The memory is "registers", "shared" or "global", not {memory!r}.')
        self._expect_named(tensor)
        if memory != "global" and setup.is_output(tensor):
            raise ScheduleError(f"{tensor} is an output, so it lives in global memory.")
        if memory == "global" and setup.positions.get(tensor):
            raise ScheduleError(f"{tensor} is inlined, but global memory ends a kernel. Pick one.")
        if memory == "global" and isinstance(tensor.operation, Input):
            raise ScheduleError(f"{tensor} is an input, so it is in global memory already.")
        return self._with(replace(setup, stored={**setup.stored, tensor: memory}), [tensor])

    @recorded
    def allocate(
        self,
        tensor: Tensor,
        order: Sequence[int | str] | None = None,
        *,
        padding: Sequence[ExprLike] | None = None,
        strides: Sequence[ExprLike] | None = None,
    ) -> Schedule:
        """Lay it out in another `order`, outermost first, and with `padding` or `strides`.

        In global memory these list the axes of its shape. On chip they list its present loops.
        """
        domain, setup = self._expect_named(tensor), self._setup
        if setup.is_put_in_global(tensor):
            spacing = global_spacing(tensor, domain, order, padding, strides)
            spacing_needs(tensor, spacing)  # which refuses strides that always overlap
            return self._with(replace(setup, spacings={**setup.spacings, tensor: spacing}))
        if setup.is_plain_input(tensor):
            raise ScheduleError(
                f"{tensor} is read with whatever strides it comes with. Store it first."
            )
        if tensor not in setup.stored:
            raise ScheduleError(f"{tensor} has no memory yet. Store it first.")
        allocation = chip_allocation(tensor, domain, order, padding, strides)
        allocations = {**setup.chip_allocations, tensor: allocation}
        return self._with(replace(setup, chip_allocations=allocations), [tensor])

    @recorded
    def circular_buffer(self, tensor: Tensor, stages: int = 2) -> Schedule:
        """Keep several tiles of it in shared memory: one is read while the next are copied in.

        The copies run `stages - 1` turns ahead, in the serial loop that the tensor is inlined in.
        """
        if not isinstance(stages, numbers.Integral) or not 2 <= stages <= limits.STAGES:
            raise ScheduleError(f"stages is a number from 2 to {limits.STAGES}, not {stages!r}.")
        self.domain(tensor)
        setup = (self if tensor in self._setup.stored else self.store(tensor, "shared"))._setup
        circular = {**setup.circular, tensor: int(stages)}
        return self._with(replace(setup, circular=circular), [tensor])

    @recorded
    def inline(self, tensor: Tensor, position: int) -> Schedule:
        """Compute it within its consumers' loops, sharing its first `position`; -1 is all."""
        rank, setup = len(self._expect_named(tensor).loop), self._setup
        if why := self._never_inlined(tensor):
            raise ScheduleError(f"Cannot inline {tensor}: {why}.")
        if not isinstance(position, numbers.Integral) or not -rank - 1 <= position <= rank:
            raise ScheduleError(
                f"Cannot inline {tensor} at {position!r}: it has {rank} loops. Give the number of "
                "them that it shares."
            )
        position = self._without_broadcasts(tensor, int(position) % (rank + 1))
        return self._with(replace(setup, positions={**setup.positions, tensor: position}))

    @recorded
    def inline_most(self) -> Schedule:
        """Inline every intermediate as far as is legal."""
        setup, model = self._setup, IdModel(self._setup)
        candidates = (
            t
            for t in self.fusion.tensors
            if not setup.looks_through(t) and not self._never_inlined(t)
        )
        depths = {t: self._without_broadcasts(t, deepest(model, t)) for t in candidates}
        positions = {**setup.positions, **{t: k for t, k in depths.items() if k}}
        return self._with(replace(setup, positions=positions))

    @recorded
    def recompute(self, *tensors: Tensor) -> Schedule:
        """Never give these a buffer. What is inlined into one goes into its consumers."""
        setup = self._setup
        for tensor in tensors:
            self.domain(tensor)
            fixed = setup.is_output(tensor) or isinstance(tensor.operation, Input | Reduce)
            if fixed or tensor in setup.positions or tensor in setup.stored:
                raise ScheduleError(f"{tensor} has or needs a buffer, so it cannot be recomputed.")
        return self._with(replace(setup, recomputed=setup.recomputed.union(tensors)))

    def _expect_named(self, tensor: Tensor) -> Domain:
        domain = self.domain(tensor)
        if tensor in self._setup.recomputed:
            raise ScheduleError(f"{tensor} is to be recomputed, so it cannot have a buffer.")
        if is_unnamed(tensor) or isinstance(tensor.operation, Scalar):
            raise ScheduleError(f"{tensor} is a step inside another operation. Name that instead.")
        return domain

    def _never_inlined(self, tensor: Tensor) -> str:
        if self._setup.is_plain_input(tensor):
            return "it is an input. Store it in registers or shared memory first"
        if self._setup.is_put_in_global(tensor):
            return "it lives in global memory, which ends a kernel"
        return ""

    def _without_broadcasts(self, tensor: Tensor, position: int) -> int:
        loop, kinds = self.domain(tensor).loop, self._setup.kinds(tensor)
        while position and kinds[loop[position - 1]] == "broadcast":
            position -= 1
        return position

    def _transformed(self, tensor: Tensor, step: Callable[[Domain], Domain]) -> Schedule:
        self.domain(tensor)
        before, setup = self._setup.domains[tensor], self._setup
        try:
            after = step(before)
        except ScheduleError as error:
            raise ScheduleError(f"In {tensor}: {error}") from None
        position = setup.positions.get(tensor, 0)
        if before.loop[:position] != after.loop[:position]:
            raise ScheduleError(f"{tensor} shares {list(before.loop[:position])}. Inline last.")
        bindings, replaced = dict(setup.bindings), len(before.loop) == len(after.loop)
        for k, axis in enumerate(before.loop):
            if axis not in after.loop and setup.binding(axis) != "serial":
                if not replaced:
                    raise ScheduleError(
                        f"{axis} of {tensor} is bound to {setup.binding(axis)}, so it cannot be "
                        "split or merged. Transform first, and parallelize last."
                    )
                bindings[after.loop[k]] = bindings.pop(axis)
        domains = {**setup.domains, tensor: after}
        return self._with(replace(setup, domains=domains, bindings=bindings), [tensor])

    def _with(self, setup: Setup, changed: Iterable[Tensor] = ()) -> Schedule:
        for tensor in changed:
            check_tensor(setup, tensor)
        if any(setup.positions.values()):
            check_inlining(IdModel(setup))
        schedule = copy.copy(self)
        schedule._setup = setup
        for tensor in setup.spacings:
            schedule.domain(tensor)  # which refuses a stride that has an axis's name
        return schedule


def setup_of(schedule: object) -> Setup:
    if not isinstance(schedule, Schedule):
        raise InputError(f"Expected a Schedule, not {type(schedule).__name__}.")
    return schedule._setup
