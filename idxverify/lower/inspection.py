"""A schedule's id graphs and loop promotion, open to inspection."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from idxverify import display
from idxverify.domain import Axis
from idxverify.errors import ScheduleError
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr, product
from idxverify.fusion import Tensor
from idxverify.ir import THREAD_AXES
from idxverify.lower.need import Need, need_of
from idxverify.lower.nest import all_stages
from idxverify.lower.programs import global_tensors, size_facts
from idxverify.lower.stages import Stage, Stages
from idxverify.schedule import Schedule, setup_of
from idxverify.schedule.graph import IdGraph
from idxverify.schedule.id_model import IdModel
from idxverify.schedule.promotion import Promoter
from idxverify.schedule.promotion_steps import Steps
from idxverify.schedule.setup import LAUNCH_LOOPS


@dataclass(frozen=True, eq=False)
class IdGraphs:
    exact: IdGraph
    almost_exact: IdGraph
    broadcast: IdGraph
    permissive: IdGraph
    loop: IdGraph


def id_graphs(schedule: Schedule, *, allow_self_mapping: bool = False) -> IdGraphs:
    """Which axes of the schedule's tensors are the same, in five senses."""
    model = IdModel(setup_of(schedule), allow_self_mapping=allow_self_mapping)
    graphs = model.exact, model.almost_exact, model.broadcast, model.permissive, model.loop
    return IdGraphs(*(graph.frozen() for graph in graphs))


class PromotedLoops:
    """One tensor's loops, each with the axis that defines it."""

    def __init__(self, promotion: "Promotion", tensor: Tensor) -> None:
        self._promotion, self._tensor = promotion, tensor
        self._own = promotion._setup.domains[tensor].loop
        self.axes = tuple(promotion._promoter[axis] for axis in self._own)
        self.extents = tuple(axis.extent for axis in self.axes)

    @property
    def allocation(self) -> Expr:
        """The elements in its buffer, with promotion."""
        return self._size(self.axes)

    @property
    def own_allocation(self) -> Expr:
        """And without."""
        return self._size(self._own)

    def _size(self, axes: tuple[Axis, ...]) -> Expr:
        setup, promoter = self._promotion._setup, self._promotion._promoter
        if (memory := setup.memories.get(self._tensor, "registers")) == "global":
            return product(self._tensor.shape)

        def is_stored(position: int, own: Axis) -> bool:
            bindings = {setup.binding(member) for member in promoter.loop.group(own)}
            if promoter.kinds[own] != "iteration" or not bindings.isdisjoint(LAUNCH_LOOPS):
                threads = memory == "shared" and not bindings.isdisjoint(THREAD_AXES)
                return threads and promoter.kinds[own] == "iteration"
            return position >= setup.positions.get(self._tensor, 0)

        return product(a.extent for k, a in enumerate(axes) if is_stored(k, self._own[k]))

    @property
    def need(self) -> Need:
        """ "unneeded", "reindex" or "required"; "unknown" if none of those could be shown."""
        return self._need[0]

    @property
    def verdict(self) -> Verdict:
        """On promotion being unneeded. A refutation shows the element."""
        return self._need[1]

    @cached_property
    def _need(self) -> tuple[Need, Verdict]:
        stages, readers = self._promotion._launches
        inlined = stages.setup.positions.get(self._tensor)
        mine = [reader for reader in readers if inlined and self._tensor in reader.producers]
        return need_of(stages, self._tensor, mine)

    def __repr__(self) -> str:
        return f"{list(self._own)} run as {list(self.extents)}"


class Promotion(Mapping[Tensor, PromotedLoops]):
    """`steps[k]` maps axes to what step k + 1 of the five promotes them to. Print `steps`."""

    def __init__(self, model: IdModel) -> None:
        self._setup = setup = model.setup
        self._promoter = Promoter(model)
        self.steps = Steps.of(model, self._promoter)
        self._loops = {
            t: PromotedLoops(self, t) for t in setup.domains if not setup.looks_through(t)
        }

    @cached_property
    def _launches(self) -> tuple[Stages, list[Stage]]:
        facts = dict.fromkeys(need.condition for need in size_facts(self._setup))
        stages = Stages(self._setup, list(facts), shrink=False)
        finals = (stages.launch(tensor)[0] for tensor in global_tensors(self._setup))
        return stages, [stage for launch in finals for stage in all_stages(launch)]

    def __getitem__(self, tensor: Tensor) -> PromotedLoops:
        if not isinstance(tensor, Tensor) or tensor not in self._loops:
            raise ScheduleError(f"{tensor!r} is not a tensor of this schedule's fusion.")
        return self._loops[tensor]

    def __contains__(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor) and tensor in self._loops

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._loops)

    def __len__(self) -> int:
        return len(self._loops)

    def __repr__(self) -> str:
        return "\n".join(f"{tensor}: {loops}" for tensor, loops in self.items())

    def _repr_svg_(self) -> str | None:
        return display.svg(self)


def promote_loops(schedule: Schedule, *, allow_self_mapping: bool = False) -> Promotion:
    """For each tensor, the axes that its loops really run over, once it is inlined."""
    return Promotion(IdModel(setup_of(schedule), allow_self_mapping=allow_self_mapping))
