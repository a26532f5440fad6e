"""Loop promotion: for each loop that tensors share, the axis that really defines it.

This is a heuristic. The checker is the authority on the kernel that comes of it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from idxverify.domain import AnySwizzle, Axis, Merge, Split, Transform
from idxverify.errors import ScheduleError
from idxverify.schedule.graph import Partition
from idxverify.schedule.id_model import IdModel
from idxverify.schedule.links import derived_kind

# From the leader of a group, in the graph that the step works on, to an axis.
Choices = dict[Axis, Axis]


class Token(NamedTuple):
    """An unscheduled axis or, with a `side`, a part that is cut from what `of` covers."""

    group: Axis
    side: object = None
    of: frozenset[Token] = frozenset()


class Promoter:
    def __init__(self, model: IdModel) -> None:
        self._model, self.kinds = model, dict(model.kinds)
        self.exact, self.loop = model.exact.copy(), model.loop.copy()
        self.transforms = list(model.transforms)
        self._both = both = Partition(model.labels)  # mapped both exactly and as loops
        first: dict[tuple[Axis, Axis], Axis] = {}
        for axis in model.labels:
            both.join(
                first.setdefault((self.exact.leader(axis), self.loop.leader(axis)), axis), axis
            )
        self._uses: dict[Axis, list[Transform]] = {axis: [] for axis in model.labels}
        for step in model.transforms:
            for axis in step.near:
                self._uses[axis].append(step)
        self._groups = model.loop.groups
        self._terminals = {group: list(self._terminals_of(group)) for group in self._groups}

        resolved = self._resolve_broadcasts()
        pushed = self._push(dict(resolved), {})
        chosen = self._choose(pushed)
        seeds = self._seeds(chosen)
        pushed_down = self._push({}, seeds) if seeds else {}
        final = chosen | (self._choose(pushed_down) if seeds else {})
        for group in self._groups:
            if self.kinds[group[0]] == "broadcast" and len(set(self.exact.leaders(group))) == 1:
                final[group[0]] = group[0]
        by_both, by_loop = both, model.loop
        steps = zip(
            (resolved, pushed, chosen, pushed_down, final),
            (by_both, by_both, by_loop, by_both, by_loop),
            strict=True,
        )
        self.steps = tuple(
            {axis: to for leader, to in choices.items() for axis in graph.group(leader)}
            for choices, graph in steps
        )
        self._check()

    def __getitem__(self, axis: Axis) -> Axis:
        return self.steps[-1][axis]

    def _resolve_broadcasts(self) -> Choices:
        found: Choices = {}
        for broadcast, axis in self._model.resolved:
            members = (m for m in self.loop.group(broadcast) if self.exact.maps(m, axis))
            if (member := next(members, None)) is None:
                continue
            if not self.exact.maps(found.setdefault(self._both.leader(broadcast), member), member):
                raise ScheduleError(
                    f"{self._model.labels[broadcast]} is broadcast to two unrelated axes in one "
                    "loop. Inline its tensor less deeply."
                )
        return found

    def _push(self, promoted: Choices, seeds: Choices) -> Choices:
        """Run each transform on the promotions of its inputs."""
        both, done = self._both, set()
        for step in (step for step in self._model.transforms if not step.reversed):
            if (key := (step.kind, both.leaders(step.near), both.leaders(step.far))) in done:
                continue
            done.add(key)
            # A merge within one group must not take that group's promotion for both its inputs.
            leaves_group = not set(self.loop.leaders(step.near)) <= set(self.loop.leaders(step.far))
            offers = [
                preferred(
                    seeds.get(self._model.loop.leader(axis)) if leaves_group else None,
                    promoted.get(both.leader(axis)),
                )
                for axis in step.near
            ]
            if any(offers):
                inputs = tuple(new or old for new, old in zip(offers, step.near, strict=True))
                twin = self._existing(step, inputs) or self._replayed(step, inputs)
                for output, counterpart in zip(step.far, twin.far, strict=True):
                    if not self.exact.maps(output, counterpart):
                        promoted[both.leader(output)] = counterpart
                        self.loop.join(output, counterpart)
        return promoted

    def _existing(self, step: Transform, inputs: tuple[Axis, ...]) -> Transform | None:
        def signature(t: Transform, given: tuple[Axis, ...]) -> object:
            return t.kind, self._both.leaders(given), self.loop.leaders(t.inputs + t.outputs)

        wanted = signature(step, inputs)
        alike = (t for t in self.transforms if t.kind == step.kind and not t.reversed)
        return next((t for t in alike if signature(t, t.inputs) == wanted), None)

    def _replayed(self, step: Transform, inputs: tuple[Axis, ...]) -> Transform:
        extents = step.between(inputs, ()).output_extents()
        outputs = [Axis(f"{a.name}p", n) for a, n in zip(step.outputs, extents, strict=True)]
        for axis in outputs:
            self.kinds[axis] = derived_kind([self.kinds[source] for source in inputs])
            self.exact.add(axis)
            self.loop.add(axis)
        self.transforms.append(fresh := step.between(inputs, outputs))
        self.exact.close(self.transforms)
        return fresh

    def _terminals_of(self, group: tuple[Axis, ...]) -> Iterator[Axis]:
        """Members that no consumer and no later transform in the group takes further."""
        model = self._model
        passed_on = {axis for axes in model.inlined_axes.values() for axis in axes}
        passed_on |= {
            a
            for tensor, axes in model.axes.items()
            if model.setup.looks_through(tensor)
            for a in axes
        }
        for axis in group:
            heirs = [heir for step in self._uses[axis] for heir in _heirs(step, axis)]
            ends = not heirs or any(heir not in group for heir in heirs)
            if len(group) == 1 or (ends and axis not in passed_on):
                yield axis

    def _choose(self, promoted: Choices) -> Choices:
        covers, found = _Covers(self), {}
        for group in self._groups:
            candidates = [promoted.get(self._both.leader(a), a) for a in self._terminals[group]]
            if len(group) > 1:
                needed = frozenset[Token]().union(*map(covers, group))
                candidates = [axis for axis in candidates if _dominates(covers(axis), needed)]
            if candidates:
                found[group[0]] = candidates[0]
        return found

    def _seeds(self, chosen: Choices) -> Choices:
        """Promotions of groups that are split into a shared part and private ones."""
        seeds = {}
        for leader, promotion in chosen.items():
            group = self._model.loop.group(leader)
            uses = [step for axis in group for step in self._uses[axis]]
            differs = not all(self.exact.maps(axis, promotion) for axis in group)
            spanned = {self.loop.leader(axis) for step in uses for axis in step.far}
            if differs and any(isinstance(step, Split) for step in uses) and len(spanned) > 2:
                seeds[leader] = promotion
        return seeds

    def _check(self) -> None:
        self._model.refuse_shared_loops(self.loop)
        for tensor, domain in self._model.setup.domains.items():
            for axis in () if self._model.setup.looks_through(tensor) else domain.loop:
                if axis not in self.steps[-1] or not self.loop.maps(axis, self[axis]):
                    raise ScheduleError(
                        f"No one axis covers all that share the loop {axis} of {tensor}. Inline "
                        "less deeply, or merge its broadcasts in the same way in each consumer."
                    )


def preferred(seed: Axis | None, pushed: Axis | None) -> Axis | None:
    """The seed goes first: what was pushed from above misses a broadcast that joins later."""
    return seed or pushed


def _heirs(step: Transform, axis: Axis) -> tuple[Axis, ...]:
    return (step.far[step.near.index(axis)],) if isinstance(step, AnySwizzle) else step.far


class _Covers:
    """Which unscheduled axes, or parts of them, an axis runs over."""

    def __init__(self, promoter: Promoter) -> None:
        self._exact, self._kinds = promoter.exact, promoter.kinds
        self._known: dict[Axis, frozenset[Token]] = {}
        self._makers: dict[Axis, list[tuple[Transform, int]]] = {}
        for step in promoter.transforms:
            for side, axis in enumerate(step.outputs):
                self._makers.setdefault(self._exact.leader(axis), []).append((step, side))

    def __call__(self, axis: Axis) -> frozenset[Token]:
        group = self._exact.leader(axis)
        if group not in self._known:
            # This stands if the axis is unscheduled, and ends a cycle if it is not.
            self._known[group] = frozenset(
                [] if self._kinds[axis] == "broadcast" else [Token(group)]
            )
            if makers := self._makers.get(group):
                parts = (self._through(step, side, group) for step, side in makers)
                self._known[group] = frozenset[Token]().union(*parts)
        return self._known[group]

    def _through(self, step: Transform, side: int, group: Axis) -> frozenset[Token]:
        if isinstance(step, AnySwizzle):
            return self(step.inputs[side])
        whole = frozenset[Token]().union(*map(self, step.inputs))
        return (
            whole
            if isinstance(step, Merge)
            else frozenset([Token(group, (type(step), side), whole)])
        )


def _dominates(cover: frozenset[Token], other: frozenset[Token]) -> bool:
    return all(any(_token_dominates(x, y) for x in cover) for y in other) if cover else not other


def _token_dominates(x: Token, y: Token) -> bool:
    if x.group is y.group:
        return True
    if y.side is None:
        return False
    return (x.side == y.side and _dominates(x.of, y.of)) or all(
        _token_dominates(x, z) for z in y.of
    )
