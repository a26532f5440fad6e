"""Ways through the exact graph, from the axes whose indices are known to those that are wanted."""

from collections.abc import Iterable, Iterator, Sequence

from idxverify.domain import Axis, Transform
from idxverify.errors import ScheduleError
from idxverify.fusion import Tensor
from idxverify.schedule.promotion import Promoter


def steps_from(promoter: Promoter, known: Iterable[Axis]) -> Iterator[Transform]:
    """Transforms on the groups' leaders, each with its far side known and its near side new.

    Toward the inputs goes first, since that is how loops were derived.
    """
    leaders, reached = promoter.exact.leaders, set(promoter.exact.leaders(known))
    forward = (step.flipped() if step.reversed else step for step in reversed(promoter.transforms))
    renamed = (step.between(leaders(step.near), leaders(step.far)) for step in forward)
    steps = list({(step.kind, step.near, step.far): step for step in renamed}.values())
    steps += [step.flipped() for step in steps]
    while step := next(
        (s for s in steps if reached.issuperset(s.far) and reached.isdisjoint(s.near)), None
    ):
        reached.update(step.near)
        yield step


def path_between(
    promoter: Promoter, wanted: Sequence[Axis], loops: Sequence[Axis], tensor: Tensor
) -> tuple[list[Axis], list[Transform]]:
    """The logical axes and transforms of a domain with these loops, from which the wanted follow.

    It may have more logical axes than those: the ones that promotion brought in.
    """
    leader = promoter.exact.leader
    names = {leader(axis): axis for axis in (*wanted, *loops)}
    needed, path = set(map(leader, wanted)), []
    for step in reversed(list(steps_from(promoter, loops))):
        if not needed.isdisjoint(step.near):
            needed.update(step.far)
            path.append(step)
    consumed = [axis for step in path for axis in step.far]
    reached = dict.fromkeys([*map(leader, loops), *(axis for step in path for axis in step.near)])
    logical = [axis for axis in reached if axis not in consumed]
    lost = [axis for axis in wanted if leader(axis) not in logical]
    distinct = len(set(map(leader, loops))) == len(loops) and len(set(consumed)) == len(consumed)
    if lost or not distinct:
        raise ScheduleError(
            f"The promoted loops {list(loops)} of {tensor} do not give its axes "
            f"{lost or list(wanted)}. Inline it less deeply."
        )

    def named(axes: Iterable[Axis]) -> list[Axis]:
        return [names.get(axis, axis) for axis in axes]

    return named(logical), [step.between(named(step.near), named(step.far)) for step in path]
