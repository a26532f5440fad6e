"""A partition of axes into groups."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from idxverify.domain import Axis, Merge, Transform
from idxverify.errors import InputError


class IdGraph:
    """`maps(a, b)` says whether two axes are in one group; `groups` lists them all."""

    def __init__(self, labels: Mapping[Axis, str]) -> None:
        self._labels = labels
        self._members: dict[Axis, list[Axis]] = {axis: [axis] for axis in labels}

    def maps(self, a: Axis, b: Axis) -> bool:
        return self._group(a) is self._group(b)

    def group(self, axis: Axis) -> tuple[Axis, ...]:
        return tuple(self._group(axis))

    @property
    def groups(self) -> tuple[tuple[Axis, ...], ...]:
        return tuple(tuple(group) for axis, group in self._members.items() if group[0] is axis)

    def __repr__(self) -> str:
        joined = (group for group in self.groups if len(group) > 1)
        return "\n".join(" = ".join(self._labels.get(a) or repr(a) for a in g) for g in joined)

    def _group(self, axis: Axis) -> list[Axis]:
        if not isinstance(axis, Axis) or axis not in self._members:
            raise InputError(f"{axis!r} is not of this schedule. Take one from its domain(tensor).")
        return self._members[axis]


class Partition(IdGraph):
    """A graph that is still being built."""

    def copy(self) -> Partition:
        twin = Partition(self._labels)
        twin._members = {}
        for group in map(list, self.groups):
            twin._members |= dict.fromkeys(group, group)
        return twin

    def frozen(self) -> IdGraph:
        graph = IdGraph(self._labels)
        graph._members = self.copy()._members
        return graph

    def add(self, axis: Axis) -> None:
        self._members[axis] = [axis]

    def leader(self, axis: Axis) -> Axis:
        """What stands for the group, until the group is joined to an earlier one."""
        return self._members[axis][0] if axis in self._members else axis

    def leaders(self, axes: Iterable[Axis]) -> tuple[Axis, ...]:
        return tuple(map(self.leader, axes))

    def join(self, a: Axis, b: Axis) -> bool:
        """Whether they were apart."""
        kept, other = self._members[a], self._members[b]
        if kept is other:
            return False
        kept += other
        self._members |= dict.fromkeys(other, kept)
        return True

    def close(self, transforms: Sequence[Transform]) -> None:
        """Alike transforms that agree on one side agree on the other."""
        while self._pass(transforms, True) | self._pass(transforms, False):
            pass

    def _pass(self, transforms: Sequence[Transform], forward: bool) -> bool:
        seen: dict[tuple[object, ...], list[Transform]] = {}
        pairs: list[tuple[Axis, Axis]] = []
        for step in transforms:
            agreed = self.leaders(step.inputs if forward else step.outputs)
            for other in (alike := seen.setdefault((step.kind, agreed), [])):
                if forward or not isinstance(step, Merge) or self._shares_a_side(step, other):
                    sides = (t.outputs if forward else t.inputs for t in (other, step))
                    pairs += zip(*sides, strict=True)
                    break
            else:
                alike.append(step)
        return sum(self.join(*pair) for pair in pairs) > 0

    def _shares_a_side(self, a: Transform, b: Transform) -> bool:
        pairs = zip(a.inputs, b.inputs, strict=True)
        return any(x.extent is y.extent or self.maps(x, y) for x, y in pairs)

    def repeated(self, axes: Sequence[Axis]) -> tuple[Axis, Axis] | None:
        """Two of the axes that share a group."""
        first: dict[Axis, Axis] = {}
        pairs = ((first.setdefault(self.leader(axis), axis), axis) for axis in axes)
        return next((pair for pair in pairs if pair[0] is not pair[1]), None)
