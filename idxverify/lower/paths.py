"""Ways through the exact graph, from the axes whose indices are known to those that are wanted."""

from collections.abc import Iterable, Iterator, Sequence

from idxverify.domain import Axis, Transform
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
    promoter: Promoter, wanted: Sequence[Axis], loops: Sequence[Axis]
) -> tuple[list[Axis], list[Transform]] | None:
    """The logical axes and transforms of a domain with these loops, from which the wanted follow.

    It may have more logical axes than those: the ones that promotion brought in. None means
    that the loops do not give the wanted axes.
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
    distinct = len(set(map(leader, loops))) == len(loops) and len(set(consumed)) == len(consumed)
    if not distinct or any(leader(axis) not in logical for axis in wanted):
        return None

    def named(axes: Iterable[Axis]) -> list[Axis]:
        return [names.get(axis, axis) for axis in axes]

    return named(logical), [step.between(named(step.near), named(step.far)) for step in path]
