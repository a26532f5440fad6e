"""All that a schedule has decided, as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from idxverify.domain import Allocation, AnySwizzle, Axis, Cute, Domain, Split
from idxverify.expr import topological
from idxverify.fusion import Fusion, Tensor
from idxverify.fusion.operations import Input, Reduce
from idxverify.fusion.tensor import is_unnamed
from idxverify.ir import PARALLEL_AXES, Requirement
from idxverify.ir.nodes import Memory, Spacing
from idxverify.schedule.links import Kind, Link, kinds_of

Tail = Literal["scalar", "validate"]

SWEEP = "sweep"  # a serial loop around all that a launch does
LAUNCH_LOOPS = (*PARALLEL_AXES, SWEEP)  # each is one loop, for all tensors that bind it


class Binding(NamedTuple):
    kind: str = "serial"
    tail: Tail = "scalar"


@dataclass(frozen=True, eq=False)
class Setup:
    fusion: Fusion
    requirements: tuple[Requirement, ...]
    links: tuple[Link, ...]
    domains: Mapping[Tensor, Domain]
    bindings: Mapping[Axis, Binding] = field(default_factory=dict)
    positions: Mapping[Tensor, int] = field(default_factory=dict)  # where each is inlined
    stored: Mapping[Tensor, Memory] = field(default_factory=dict)
    recomputed: frozenset[Tensor] = frozenset()
    data_swizzles: Mapping[Tensor, AnySwizzle | Cute] = field(default_factory=dict)
    circular: Mapping[Tensor, int] = field(default_factory=dict)  # how many stages each has
    named_loops: frozenset[Axis] = frozenset()
    spacings: Mapping[Tensor, Spacing] = field(default_factory=dict)  # of those in global memory
    chip_allocations: Mapping[Tensor, Allocation] = field(default_factory=dict)

    def binding(self, axis: Axis) -> str:
        return self.bindings.get(axis, Binding()).kind

    def kinds(self, tensor: Tensor) -> dict[Axis, Kind]:
        return kinds_of(tensor, self.domains[tensor])

    @cached_property
    def users(self) -> Mapping[Tensor, list[Tensor]]:
        found: dict[Tensor, list[Tensor]] = {tensor: [] for tensor in self.domains}
        for link in self.links:
            found[link.producer].append(link.consumer)
        return found

    def looks_through(self, tensor: Tensor) -> bool:
        """Whether what is inlined into it is inlined into its consumers instead."""
        return is_unnamed(tensor) or tensor in self.recomputed

    def downstream(self, tensor: Tensor) -> list[Tensor]:
        """Its consumers, and the steps on the way to them that are looked through."""
        return topological(
            self.users[tensor], lambda t: self.users[t] if self.looks_through(t) else ()
        )

    def consumers(self, tensor: Tensor) -> list[Tensor]:
        return [other for other in self.downstream(tensor) if not self.looks_through(other)]

    def is_output(self, tensor: Tensor) -> bool:
        return any(tensor is output for output in self.fusion.outputs)

    def is_put_in_global(self, tensor: Tensor) -> bool:
        """As an output, or by `store`."""
        return self.is_output(tensor) or self.stored.get(tensor) == "global"

    def is_plain_input(self, tensor: Tensor) -> bool:
        """One that is read where it lies, and so has no loops."""
        return isinstance(tensor.operation, Input) and tensor not in self.stored

    @cached_property
    def memories(self) -> Mapping[Tensor, Memory]:
        """Where consumers read each tensor. One that is not here is recomputed, or an input."""
        hosts = {c for tensor, k in self.positions.items() if k for c in self.consumers(tensor)}
        found: dict[Tensor, Memory] = {}
        for tensor in self.domains:
            reduces = isinstance(tensor.operation, Reduce)
            if tensor in self.positions or tensor in hosts or reduces:
                apart = self.is_output(tensor) or (reduces and tensor not in self.positions)
                found[tensor] = "global" if apart else "registers"
        return found | dict(self.stored)

    def validations(self) -> Iterator[Requirement]:
        """What the launcher checks for each vector with tail="validate"."""
        for split in (
            t for d in self.domains.values() for t in d.transforms if isinstance(t, Split)
        ):
            whole, _, lanes = split.tiling
            if self.bindings.get(lanes) == ("vectorize", "validate"):
                reason = f"The vector width {lanes.extent} must divide the extent {whole.extent}"
                yield Requirement(whole.extent % lanes.extent == 0, reason)
