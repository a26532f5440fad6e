"""The loops of each tensor of a fusion, and what each loop is bound to."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from idxverify.domain import Axis, Domain
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import Conditions, ExprLike, Op
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.fusion import with_assumptions
from idxverify.ir import PARALLEL_AXES, THREAD_AXES

MOST_THREADS = 1024
_WIDEST_VECTOR = 64
_KINDS = ("serial", "unroll", "vectorize", *PARALLEL_AXES)

Tail = Literal["scalar", "validate"]


class Binding(NamedTuple):
    kind: str = "serial"
    tail: Tail = "scalar"


class Schedule:
    """At first each tensor has one serial loop for each axis. Every step returns a new schedule.

    An intermediate is recomputed at each use, so the loops that run are those of the outputs.
    """

    def __init__(self, fusion: Fusion, assume: Conditions = ()) -> None:
        if not isinstance(fusion, Fusion):
            raise InputError(f"A schedule takes a Fusion, not {type(fusion).__name__}.")
        self.fusion = fusion
        self.requirements = with_assumptions(fusion.requirements, assume)
        self._bindings: dict[Axis, Binding] = {}
        facts = [requirement.condition for requirement in self.requirements]
        self._domains = {tensor: Domain(tensor.shape, facts) for tensor in fusion.tensors}

    def domain(self, tensor: Tensor) -> Domain:
        """The tensor's loop nest."""
        if not isinstance(tensor, Tensor) or tensor not in self._domains:
            raise ScheduleError(f"{tensor!r} is not a tensor of this schedule's fusion.")
        return self._domains[tensor]

    def binding(self, axis: Axis) -> Binding:
        return self._bindings.get(axis, Binding())

    def split(
        self, tensor: Tensor, position: int, factor: ExprLike, inner: bool = True
    ) -> Schedule:
        """[n] -> [ceildiv(n, factor), factor], or the other way round if not `inner`."""
        return self._transformed(tensor, lambda domain: domain.split(position, factor, inner))

    def merge(self, tensor: Tensor, outer: int, inner: int) -> Schedule:
        """[m, n] -> [m * n], at the place of whichever came first."""
        return self._transformed(tensor, lambda domain: domain.merge(outer, inner))

    def reorder(self, tensor: Tensor, permutation: Sequence[int]) -> Schedule:
        """The new position k takes the loop at `permutation[k]`."""
        return self._transformed(tensor, lambda domain: domain.reorder(permutation))

    def parallelize(
        self, tensor: Tensor, position: int, kind: str, tail: Tail = "scalar"
    ) -> Schedule:
        """Bind a loop to a block or thread axis, or to "vectorize", "unroll" or "serial".

        Where a vector is not whole, tail="scalar" takes a guarded path. With tail="validate" the
        launcher instead refuses sizes that the width does not divide.
        """
        domain = self.domain(tensor)
        if tensor in set(self.fusion.inputs) - set(self.fusion.outputs):
            raise ScheduleError(
                f"{tensor} is an input, so it has no loops to bind. Name an output."
            )
        axis = domain.loop[domain.position(position)]
        if kind not in _KINDS:
            raise ScheduleError(f"Cannot bind {axis} to {kind!r}. Choose from {', '.join(_KINDS)}.")
        if tail not in ("scalar", "validate"):
            raise ScheduleError(f'tail is "scalar" or "validate", not {tail!r}.')
        schedule = copy.copy(self)
        schedule._bindings = self._bindings | {axis: Binding(kind, tail)}
        schedule._check_bindings(tensor, axis)
        return schedule

    def _transformed(self, tensor: Tensor, step: Callable[[Domain], Domain]) -> Schedule:
        before = self.domain(tensor)
        try:
            after = step(before)
        except ScheduleError as error:
            raise ScheduleError(f"In {tensor}: {error}") from None
        for axis in before.loop:
            if axis not in after.loop and self.binding(axis).kind != "serial":
                raise ScheduleError(
                    f"{axis} of {tensor} is bound to {self.binding(axis).kind}, so it cannot be "
                    "split or merged. Transform first, and parallelize last."
                )
        schedule = copy.copy(self)
        schedule._domains = self._domains | {tensor: after}
        return schedule

    def _check_bindings(self, tensor: Tensor, axis: Axis) -> None:
        kind, extent, loop = self.binding(axis).kind, axis.extent, self.domain(tensor).loop
        place = f"Cannot bind {axis} of {tensor} to {kind}"
        rivals = [other for other in loop if other is not axis and self.binding(other).kind == kind]
        if rivals and kind not in ("serial", "unroll"):
            raise ScheduleError(f"{place}: {rivals[0]} already is. Merge the two, or pick another.")
        if kind in ("unroll", "vectorize") and extent.op is not Op.CONST:
            raise ScheduleError(f"{place}: its extent is not a constant. Split it first.")
        if kind == "vectorize" and (extent.value.bit_count() != 1 or extent.value > _WIDEST_VECTOR):
            raise ScheduleError(f"{place}: a width is a power of two up to {_WIDEST_VECTOR}.")
        threads = 1
        for other in loop:
            if self.binding(other).kind in THREAD_AXES and other.extent.op is Op.CONST:
                threads *= other.extent.value
        if threads > MOST_THREADS:
            raise ScheduleError(
                f"{place}: a block of {threads} threads is past {MOST_THREADS}. Split it further."
            )
