"""The innermost part of a nest: a store, under only the predicates that its plan keeps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from idxverify.check.context import Context
from idxverify.check.exactly_once import stored_at
from idxverify.check.wide_accesses import wide_access
from idxverify.domain import Domain
from idxverify.errors import ScheduleError
from idxverify.expr import TRUE, ZERO, Expr, conjunction, const, fold, mentions, negate, substitute
from idxverify.ir import Body, Buffer, For, If, Store, Value
from idxverify.ir.hints import StoreHint
from idxverify.ir.nodes import Join
from idxverify.ir.rewriting import nested
from idxverify.lower.index_code import guard_code, index_code, tidy
from idxverify.plan.planning import exact_conditions

kept_bounds: Callable[[Domain], tuple[Expr, ...]] = lru_cache(maxsize=64)(exact_conditions)


@dataclass(frozen=True, eq=False)
class Write:
    buffer: Buffer
    hint: StoreHint
    guard: Expr
    value: Callable[[Context, For | None], Value]  # given the vector loop around it, if any
    label: str
    accumulate: Join | None = None

    @property
    def _position(self) -> Expr:
        return stored_at(self.buffer, self.hint)

    def under(self, loops: Sequence[For], context: Context) -> Body:
        if loops and loops[-1].binding == "vectorize":
            *loops, lanes = loops
            body = self.vectorized(context.inside(*loops), lanes)
        else:
            body = self.guarded(context.inside(*loops))
        return nested(loops, body)

    def guarded(self, context: Context) -> Body:
        guard = index_code(self.guard, context)
        return _branch(guard, (self._store(context.taking(guard), None),))

    def vectorized(self, context: Context, lanes: For) -> Body:
        """Whole, aligned vectors go as one, and anything else lane by lane."""
        in_lanes = context.inside(lanes)
        guard = guard_code(self.guard, in_lanes, lanes)
        whole = _for_every_lane(guard, in_lanes, lanes)
        fast = index_code(conjunction([whole, self._aligned(context.given(whole), lanes)]), context)
        store = self._store(context.taking(fast).inside(lanes), lanes)
        slow, one_by_one = context.taking(negate(fast)), replace(lanes, binding="serial")
        needs_tail = fast is not TRUE and not slow.inside(lanes).shows(negate(guard))
        tail = self._lane_by_lane(slow, one_by_one, guard) if needs_tail else ()
        return _branch(fast, (replace(lanes, body=(store,)),), tail)

    def _lane_by_lane(self, context: Context, lanes: For, guard: Expr) -> Body:
        """A buffer on chip may be mostly empty, so there one test skips a vector past the end."""
        any_lane, first = TRUE, fold(substitute(guard, {lanes.name: ZERO}))
        if self.buffer.memory != "global" and context.inside(lanes).given(guard).shows(first):
            any_lane = index_code(first, context)
        body = self.guarded(context.taking(any_lane).inside(lanes))
        return _branch(any_lane, (replace(lanes, body=body),))

    def _aligned(self, context: Context, lanes: For) -> Expr:
        if self.buffer.memory == "registers":
            return TRUE
        in_lanes = context.inside(lanes)
        position = tidy(self._position, in_lanes)
        contiguous, aligned = wide_access([position], lanes).args
        if not in_lanes.shows(contiguous):
            raise ScheduleError(
                f"Cannot vectorize the innermost loop of {self.label}: its {lanes.extent} lanes "
                f"are not known to store to neighbouring elements, at {position}. Vectorize an "
                "inner split of the last axis, or of the axes merged in their own order."
            )
        return TRUE if context.shows(aligned) else aligned

    def _store(self, context: Context, lanes: For | None) -> Store:
        context, _ = context.visiting(self.hint.whole)
        index = (index_code(self._position, context),)
        return Store(self.buffer, index, self.value(context, lanes), self.accumulate)


def _for_every_lane(guard: Expr, in_lanes: Context, lanes: For) -> Expr:
    """The first and last lanes speak for the rest, unless a remainder wraps between them."""
    if not mentions(guard, [lanes.name]):
        return guard
    each = [substitute(guard, {lanes.name: const(k)}) for k in range(lanes.extent.value)]
    ends = conjunction([each[-1], each[0]])
    enough = (c for c in (each[-1], ends) if in_lanes.given(c).shows(guard))
    return next(enough, conjunction(reversed(each)))


def _branch(condition: Expr, then: Body, otherwise: Body = ()) -> Body:
    return then if condition is TRUE else (If(condition, then, otherwise),)
