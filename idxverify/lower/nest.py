"""The loop nest of one domain, holding only the predicates that its plan keeps."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from idxverify.analysis.checker import wide_access
from idxverify.analysis.context import Context
from idxverify.analysis.plan import plan_predicates
from idxverify.domain import Axis, Domain
from idxverify.errors import ScheduleError
from idxverify.expr import (
    TRUE,
    Expr,
    conjunction,
    const,
    flatten,
    mentions,
    negate,
    substitute,
)
from idxverify.ir import Buffer, For, If, Statement, Store, Value
from idxverify.lower.index_code import guard_code, index_code, tidy

# Builds the value to store, given what is known there and the vector loop around it, if any.
ValueBuilder = Callable[[Context, For | None], Value]
Body = tuple[Statement, ...]


class Nest:
    def __init__(
        self, domain: Domain, buffer: Buffer, value: ValueBuilder, *, accumulate: bool = False
    ) -> None:
        self._domain, self._buffer, self._value = domain, buffer, value
        self._accumulate = accumulate
        self._guards = plan_predicates(domain).conditions
        self._position = flatten([domain.indices[a] for a in domain.logical], buffer.shape)

    def build(self, bindings: Mapping[Axis, str], root: Context) -> Body:
        loops = [
            For(axis.name, index_code(axis.extent, root), (), bindings.get(axis, "serial"))
            for axis in self._domain.loop
        ]
        if any(loop.binding == "vectorize" for loop in loops[:-1]):
            raise ScheduleError(
                f"Only the innermost loop of {self._buffer.name} can be vectorized. "
                "Reorder it there."
            )
        lanes = loops.pop() if loops and loops[-1].binding == "vectorize" else None
        context = root.inside(*loops)
        body = self._guarded(context) if lanes is None else self._vectorized(context, lanes)
        for loop in reversed(loops):
            body = (replace(loop, body=body),)
        return body

    def _guarded(self, context: Context) -> Body:
        guard = index_code(conjunction(self._guards), context)
        return _branch(guard, (self._store(context.taking(guard), None),))

    def _vectorized(self, context: Context, lanes: For) -> Body:
        """Whole, aligned vectors go as one, and anything else lane by lane."""
        in_lanes = context.inside(lanes)
        guard = guard_code(conjunction(self._guards), in_lanes, lanes)
        position = tidy(self._position, in_lanes)
        whole = self._for_every_lane(guard, in_lanes, lanes)
        contiguous, aligned = wide_access([position], lanes).args
        if not in_lanes.given(whole).shows(contiguous):
            raise ScheduleError(
                f"Cannot vectorize {lanes.name} of {self._buffer.name}: its lanes are not known to "
                f"store to neighbouring elements, at {position}. Vectorize an inner split of the "
                "last axis, or of the axes merged in their own order."
            )
        if context.given(whole).shows(aligned):
            aligned = TRUE
        fast = index_code(conjunction([whole, aligned]), context)
        store = self._store(context.taking(fast).inside(lanes), lanes)
        slow, one_by_one = context.taking(negate(fast)), replace(lanes, binding="serial")
        needs_tail = fast is not TRUE and not slow.inside(lanes).shows(negate(guard))
        tail = (replace(one_by_one, body=self._guarded(slow.inside(lanes))),) if needs_tail else ()
        return _branch(fast, (replace(lanes, body=(store,)),), tail)

    @staticmethod
    def _for_every_lane(guard: Expr, in_lanes: Context, lanes: For) -> Expr:
        """The first and last lanes speak for the rest, unless a remainder wraps between them."""
        if not mentions(guard, [lanes.name]):
            return guard
        each = [substitute(guard, {lanes.name: const(k)}) for k in range(lanes.extent.value)]
        ends = conjunction([each[-1], each[0]])
        enough = (c for c in (each[-1], ends) if in_lanes.given(c).shows(guard))
        return next(enough, conjunction(reversed(each)))

    def _store(self, context: Context, lanes: For | None) -> Store:
        context, _ = context.visiting(self._domain)
        index = (index_code(self._position, context),)
        return Store(
            self._buffer, index, self._value(context, lanes), self._domain, self._accumulate
        )


def _branch(condition: Expr, then: Body, otherwise: Body = ()) -> Body:
    return then if condition is TRUE else (If(condition, then, otherwise),)
