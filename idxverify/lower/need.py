"""Whether a tensor's loop promotion is needed, or its own loops would hold all that is read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from idxverify.check.context import Context
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.expr import ZERO, Evaluator, Expr, Point, conjunction, evaluate, var, within
from idxverify.expr.arrays import evaluate_arrays
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Index
from idxverify.lower.stages import Stage, Stages, own_indices
from idxverify.lower.storage import writer_point
from idxverify.plan.implication import implications_of
from idxverify.schedule.links import visible_axes

Need = Literal["unneeded", "reindex", "required", "unknown"]
_MOST_POINTS = 1 << 22
_STATEMENT = "its own loops hold each element that is read, in that element's own slot"


def need_of(stages: Stages, tensor: Tensor, readers: Sequence[Stage]) -> tuple[Need, Verdict]:
    reads = [
        _Read(stages, reader, tensor, *read)
        for reader in readers
        for read in stages.reads(reader, tensor)
    ]
    answers = [read.need() for read in reads]
    for need in ("required", "unknown", "reindex"):
        matching = (answer for answer in answers if answer[0] == need)
        if (answer := next(matching, None)) is not None:
            return answer
    return "unneeded", all_hold(_STATEMENT, (verdict for _, verdict in answers))


class _Read:
    def __init__(
        self, stages: Stages, reader: Stage, tensor: Tensor, context: Context, element: Index
    ) -> None:
        self._stages, self._reader, self._tensor = stages, reader, tensor
        self._context, self._element = context, element
        self._domain, self._kinds = stages.setup.domains[tensor], stages.setup.kinds(tensor)
        loops = stages.shared_loops(tensor, reader.path)
        self._shared = [ZERO if loop is None else var(loop.name) for loop in loops.values()]
        self._inner = self._domain.loop[len(loops) :]

    def _held(self, slot: Sequence[Expr]) -> list[tuple[Expr, Expr]]:
        """Each coordinate of what the slot holds, beside the wanted one. A broadcast has none."""
        index = self._domain.indices_from([*self._shared, *slot])
        pairs = zip(visible_axes(self._tensor, self._domain), self._element, strict=True)
        return [(index[a], at) for a, at in pairs if a and self._kinds[a] != "broadcast"]

    def _holds(self, slot: Sequence[Expr]) -> Expr:
        ranges = (within(at, axis.extent) for at, axis in zip(slot, self._inner, strict=True))
        return conjunction([*ranges, *(held == wanted for held, wanted in self._held(slot))])

    @cached_property
    def _in_own_slot(self) -> Expr:
        home = own_indices(self._stages.setup, self._tensor, self._element)
        return self._holds([home[axis] for axis in self._inner])

    def need(self) -> tuple[Need, Verdict]:
        own = replace(self._context.decide(self._in_own_slot), statement=_STATEMENT)
        if own.status == "proved":
            return "unneeded", own
        other = self._context.decide(self._holds(self._promoted_slot()))
        if own.counterexample is not None and other.status == "proved":
            return "reindex", self._shown(own.counterexample, "sits in another slot")
        suspects = [v.counterexample for v in (own, other) if v.counterexample is not None]
        absent = (point for point in suspects if self._is_absent(point))
        if (point := next(absent, None)) is not None:
            return "required", self._shown(point, "is in no slot")
        return self._by_enumeration(own)

    def _promoted_slot(self) -> list[Expr]:
        promoter, writer = self._stages.promoter, self._reader.producers[self._tensor]
        assert promoter is not None
        at = writer_point(self._stages, self._reader, writer, self._element, self._context)
        copies = (
            writer.copies.get(promoter[axis]) or writer.copies.get(axis) for axis in self._inner
        )
        return [ZERO if copy is None else at.get(copy.name, ZERO) for copy in copies]

    def _slots(self, sizes: Point) -> dict[str, Any] | None:
        extents = [evaluate(axis.extent, sizes) for axis in self._inner]
        if math.prod(extents) > _MOST_POINTS:
            return None
        return {f"#{k}": at.ravel() for k, at in enumerate(np.indices(extents))}

    def _is_absent(self, point: Point) -> bool:
        if (slots := self._slots(point)) is None or max(map(abs, point.values())) > _MOST_POINTS:
            return False
        return not np.any(evaluate_arrays(self._holds(list(map(var, slots))), point | slots))

    def _by_enumeration(self, own: Verdict) -> tuple[Need, Verdict]:
        domain, misplaced, left = self._reader.whole, None, _MOST_POINTS
        for shape in implications_of(domain).witnesses.shapes:
            extents = [shape.extent[axis] for axis in domain.loop]
            if math.prod(extents) > left or (slots := self._slots(shape.sizes)) is None:
                continue
            left -= math.prod(extents)
            for point, is_absent in self._misplaced(shape.sizes, extents, slots):
                if is_absent:
                    return "required", self._shown(point, "is in no slot")
                misplaced = point
            if not domain.sizes and misplaced is not None:
                return "reindex", self._shown(misplaced, "sits in another slot")
            if not domain.sizes:
                return "unneeded", Verdict("proved", _STATEMENT, "trying every point")
        return "unknown", own

    def _misplaced(
        self, sizes: Point, extents: Sequence[int], slots: dict[str, Any]
    ) -> Iterator[tuple[Point, bool]]:
        """For each value of the shared loops with a read that misses its slot, the worst read."""
        loops = self._reader.whole.loop
        columns = {a.name: at.ravel() for a, at in zip(loops, np.indices(extents), strict=True)}

        def on(expr: Expr, point: Point, more: dict[str, Any]) -> Any:
            count = max((len(column) for column in more.values()), default=1)
            return np.broadcast_to(evaluate_arrays(expr, point | more), count)

        wrong = on(conjunction([*self._context.facts, ~self._in_own_slot]), sizes, columns)
        columns = {name: column[wrong] for name, column in columns.items()}
        pairs = self._held(list(map(var, slots)))
        keys = [on(expr, sizes, columns) for expr in (*self._shared, *(at for _, at in pairs))]
        present: dict[tuple[int, ...], set[tuple[int, ...]]] = {}
        for row in np.unique(np.transpose(keys), axis=0, return_index=True)[1]:
            point = sizes | {name: int(column[row]) for name, column in columns.items()}
            key = tuple(int(column[row]) for column in keys)
            if (shared := key[: len(self._shared)]) not in present:
                held = [on(coordinate, point, slots).tolist() for coordinate, _ in pairs]
                present[shared] = set(zip(*held, strict=True))
            yield point, key[len(self._shared) :] not in present[shared]

    def _shown(self, point: Point, fate: str) -> Verdict:
        shared, element = (Evaluator(*part)(point) for part in (self._shared, self._element))
        detail = f"in iteration {shared} of the shared loops, element {element} is read, but {fate}"
        return Verdict("refuted", _STATEMENT, "search", self._stages.facts, point, (detail,))
