"""Loop promotion: for each loop that tensors share, the axis that really defines it.

This is a heuristic. The checker is the authority on the kernel that comes of it.
"""

from __future__ import annotations

from collections.abc import Iterable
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
    """`steps` holds what each of the five steps found, by axis. The last is the promotion."""

    def __init__(self, model: IdModel) -> None:
        self._model, self.kinds = model, dict(model.kinds)
        self.exact, self.loop = model.exact.copy(), model.loop.copy()
        self.transforms = list(model.transforms)
        self._both = _exact_within_loops(model)
        self._uses = _uses(model)
        self._groups = model.loop.groups
        self._terminals = self._find_terminals()
        self.steps = self._promote()
        self._check()

    def __getitem__(self, axis: Axis) -> Axis:
        return self.steps[-1][axis]

    def _promote(self) -> tuple[dict[Axis, Axis], ...]:
        resolved = self._resolve_broadcasts()
        pushed = self._push(resolved, seeds={})
        chosen = self._choose(pushed)
        pushed_down = self._push_down(chosen)
        final = self._choose_again(chosen, pushed_down)
        return (
            _by_axis(resolved, self._both),
            _by_axis(pushed, self._both),
            _by_axis(chosen, self._model.loop),
            _by_axis(pushed_down or {}, self._both),
            _by_axis(final, self._model.loop),
        )

    def _resolve_broadcasts(self) -> Choices:
        """Step 1: promote each broadcast to the axis that it meets in its loop."""
        found: Choices = {}
        for broadcast, axis in self._model.resolved:
            group = self.loop.group(broadcast)
            member = next((other for other in group if self.exact.maps(other, axis)), None)
            if member is None:
                continue
            earlier = found.setdefault(self._both.leader(broadcast), member)
            if not self.exact.maps(earlier, member):
                raise ScheduleError(
                    f"{self._model.labels[broadcast]} is broadcast to two unrelated axes in one "
                    "loop. Inline its tensor less deeply."
                )
        return found

    def _push(self, start: Choices, seeds: Choices) -> Choices:
        """Step 2: run each transform on the promotions of its inputs."""
        promoted = dict(start)
        for step in self._distinct_forward_steps():
            offers = self._offers(step, promoted, seeds)
            if not any(offers):
                continue
            inputs = tuple(new or old for new, old in zip(offers, step.near, strict=True))
            twin = self._existing(step, inputs) or self._replayed(step, inputs)
            for output, counterpart in zip(step.far, twin.far, strict=True):
                if not self.exact.maps(output, counterpart):
                    promoted[self._both.leader(output)] = counterpart
                    self.loop.join(output, counterpart)
        return promoted

    def _choose(self, promoted: Choices) -> Choices:
        """Step 3: for each loop group, the first candidate that covers all of its members."""
        covers = _Covers(self)
        found: Choices = {}
        for group in self._groups:
            terminals = self._terminals[group]
            candidates = [promoted.get(self._both.leader(axis), axis) for axis in terminals]
            if len(group) > 1:
                needed = _union(map(covers, group))
                candidates = [axis for axis in candidates if _dominates(covers(axis), needed)]
            if candidates:
                found[group[0]] = candidates[0]
        return found

    def _push_down(self, chosen: Choices) -> Choices | None:
        """Step 4: carry the choices on to private loops. None if no group calls for that."""
        seeds = self._seeds(chosen)
        return self._push({}, seeds) if seeds else None

    def _choose_again(self, chosen: Choices, pushed_down: Choices | None) -> Choices:
        """Step 5: choose in view of step 4. A broadcast that meets nothing stays as it is."""
        final = dict(chosen)
        if pushed_down is not None:
            final |= self._choose(pushed_down)
        for group in self._groups:
            leader = group[0]
            if self.kinds[leader] == "broadcast" and len(set(self.exact.leaders(group))) == 1:
                final[leader] = leader
        return final

    def _distinct_forward_steps(self) -> list[Transform]:
        """Of the transforms that do the same to the same groups, the first."""
        first: dict[object, Transform] = {}
        for step in self._model.transforms:
            if not step.reversed:
                key = step.kind, self._both.leaders(step.near), self._both.leaders(step.far)
                first.setdefault(key, step)
        return list(first.values())

    def _offers(self, step: Transform, promoted: Choices, seeds: Choices) -> list[Axis | None]:
        """The promotion of each input of the step, where it has one."""
        # A merge within one group must not take that group's promotion for both its inputs.
        leaves_group = not set(self.loop.leaders(step.near)) <= set(self.loop.leaders(step.far))
        offers = []
        for axis in step.near:
            seed = seeds.get(self._model.loop.leader(axis)) if leaves_group else None
            offers.append(preferred(seed, promoted.get(self._both.leader(axis))))
        return offers

    def _existing(self, step: Transform, inputs: tuple[Axis, ...]) -> Transform | None:
        """A transform that already does to these inputs what the step does to its own."""

        def signature(transform: Transform, given: tuple[Axis, ...]) -> object:
            loops = self.loop.leaders(transform.inputs + transform.outputs)
            return self._both.leaders(given), loops

        wanted = signature(step, inputs)
        alike = (
            other for other in self.transforms if other.kind == step.kind and not other.reversed
        )
        return next((other for other in alike if signature(other, other.inputs) == wanted), None)

    def _replayed(self, step: Transform, inputs: tuple[Axis, ...]) -> Transform:
        extents = step.between(inputs, ()).output_extents()
        names = [f"{axis.name}p" for axis in step.outputs]
        outputs = [Axis(name, extent) for name, extent in zip(names, extents, strict=True)]
        for axis in outputs:
            self.kinds[axis] = derived_kind([self.kinds[source] for source in inputs])
            self.exact.add(axis)
            self.loop.add(axis)
        fresh = step.between(inputs, outputs)
        self.transforms.append(fresh)
        self.exact.close(self.transforms)
        return fresh

    def _find_terminals(self) -> dict[tuple[Axis, ...], list[Axis]]:
        """Each group's members that no consumer and no later transform in it takes further."""
        passed_on = _passed_on(self._model)
        terminals: dict[tuple[Axis, ...], list[Axis]] = {}
        for group in self._groups:
            if len(group) == 1:
                terminals[group] = list(group)
            else:
                ends = (axis for axis in group if self._ends_in(axis, group))
                terminals[group] = [axis for axis in ends if axis not in passed_on]
        return terminals

    def _ends_in(self, axis: Axis, group: tuple[Axis, ...]) -> bool:
        heirs = [heir for step in self._uses[axis] for heir in _heirs(step, axis)]
        return not heirs or any(heir not in group for heir in heirs)

    def _seeds(self, chosen: Choices) -> Choices:
        """Promotions of groups that are split into a shared part and private ones."""
        seeds = {}
        for leader, promotion in chosen.items():
            group = self._model.loop.group(leader)
            uses = [step for axis in group for step in self._uses[axis]]
            differs = not all(self.exact.maps(axis, promotion) for axis in group)
            is_split = any(isinstance(step, Split) for step in uses)
            groups_below = {self.loop.leader(axis) for step in uses for axis in step.far}
            if differs and is_split and len(groups_below) > 2:
                seeds[leader] = promotion
        return seeds

    def _check(self) -> None:
        self._model.refuse_shared_loops(self.loop)
        setup = self._model.setup
        for tensor, domain in setup.domains.items():
            if setup.looks_through(tensor):
                continue
            for axis in domain.loop:
                if axis not in self.steps[-1] or not self.loop.maps(axis, self[axis]):
                    raise ScheduleError(
                        f"No one axis covers all that share the loop {axis} of {tensor}. Inline "
                        "less deeply, or merge its broadcasts in the same way in each consumer."
                    )


def _exact_within_loops(model: IdModel) -> Partition:
    """The graph of axes that are mapped both exactly and as loops."""
    graph = Partition(model.labels)
    first: dict[tuple[Axis, Axis], Axis] = {}
    for axis in model.labels:
        leaders = model.exact.leader(axis), model.loop.leader(axis)
        graph.join(first.setdefault(leaders, axis), axis)
    return graph


def _uses(model: IdModel) -> dict[Axis, list[Transform]]:
    uses: dict[Axis, list[Transform]] = {axis: [] for axis in model.labels}
    for step in model.transforms:
        for axis in step.near:
            uses[axis].append(step)
    return uses


def _passed_on(model: IdModel) -> set[Axis]:
    """The axes that a consumer takes further: inlined ones, and those of recomputed tensors."""
    passed_on: set[Axis] = set()
    for axes in model.inlined_axes.values():
        passed_on.update(axes)
    for tensor in model.axes:
        if model.setup.looks_through(tensor):
            passed_on.update(model.axes[tensor])
    return passed_on


def _by_axis(choices: Choices, graph: Partition) -> dict[Axis, Axis]:
    """Each leader's choice, for every member of its group."""
    by_axis: dict[Axis, Axis] = {}
    for leader, choice in choices.items():
        by_axis |= dict.fromkeys(graph.group(leader), choice)
    return by_axis


def preferred(seed: Axis | None, pushed: Axis | None) -> Axis | None:
    """The seed goes first: what was pushed from above misses a broadcast that joins later."""
    return seed or pushed


def _heirs(step: Transform, axis: Axis) -> tuple[Axis, ...]:
    if isinstance(step, AnySwizzle):
        return (step.far[step.near.index(axis)],)
    return step.far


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
            itself = [] if self._kinds[axis] == "broadcast" else [Token(group)]
            self._known[group] = frozenset(itself)
            if makers := self._makers.get(group):
                parts = (self._through(step, side, group) for step, side in makers)
                self._known[group] = _union(parts)
        return self._known[group]

    def _through(self, step: Transform, side: int, group: Axis) -> frozenset[Token]:
        if isinstance(step, AnySwizzle):
            return self(step.inputs[side])
        whole = _union(map(self, step.inputs))
        if isinstance(step, Merge):
            return whole
        return frozenset([Token(group, side=(type(step), side), of=whole)])


def _union(covers: Iterable[frozenset[Token]]) -> frozenset[Token]:
    return frozenset[Token]().union(*covers)


def _dominates(cover: frozenset[Token], needed: frozenset[Token]) -> bool:
    return all(_is_covered(token, cover) for token in needed)


def _is_covered(needed: Token, cover: frozenset[Token]) -> bool:
    return any(_token_dominates(token, needed) for token in cover)


def _token_dominates(token: Token, needed: Token) -> bool:
    if token.group is needed.group:
        return True
    if needed.side is None:
        return False
    if token.side == needed.side and _dominates(token.of, needed.of):
        return True
    return all(_token_dominates(token, source) for source in needed.of)
