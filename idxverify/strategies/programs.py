"""Making fusions and schedules from choices."""

from collections.abc import Callable, Sequence
from typing import Any

from idxverify.errors import ScheduleError
from idxverify.expr import Op
from idxverify.fusion import Fusion, Tensor, movement, reductions
from idxverify.fusion.operations import Leaf, is_unit
from idxverify.fusion.tensor import is_unnamed, tensor
from idxverify.schedule import Schedule
from idxverify.strategies.choices import Choices
from idxverify.strategies.shapes import make_extent, make_step

OPERATION_KINDS = ("elementwise", "broadcast", "reshape", "pad", "reduce", "move")
_BINDINGS = ("blockIdx.x", "threadIdx.x", "threadIdx.y", "unroll", "unswitch", "vectorize")


class _Operations:
    """A method for each kind. Each keeps small integers exact, but for a mean."""

    def __init__(self, choose: Choices, symbolic: bool) -> None:
        self._choose, self._symbolic = choose, symbolic
        self.inputs: list[Tensor] = []

    def input(self, shape: Sequence[Any]) -> Tensor:
        extents = [make_extent(self._choose, self._symbolic) if n is None else n for n in shape]
        self.inputs.append(tensor(f"x{len(self.inputs)}", extents, "float32"))
        return self.inputs[-1]

    def elementwise(self, x: Tensor) -> Tensor:
        return x * 2 - 1 if self._choose.one_in(2) else -x

    def broadcast(self, x: Tensor) -> Tensor:
        if x.ndim < 4 and self._choose.below(5):
            x = movement.expand_dims(x, self._choose.below(x.ndim + 1))
        return x + self.input([None if is_unit(extent) else extent for extent in x.shape])

    def reshape(self, x: Tensor) -> Tensor:
        axis, shape = self._choose.below(x.ndim), x.shape
        if axis + 1 < x.ndim:
            return movement.reshape(x, [*shape[:axis], -1, *shape[axis + 2 :]])
        even = shape[axis].op is Op.CONST and shape[axis].value % 2 == 0
        return movement.reshape(x, [*shape[:axis], 1 + even, -1])

    def pad(self, x: Tensor) -> Tensor:
        widths = [[self._choose.pick((0, 0, 1, 2)) for _ in range(2)] for _ in x.shape]
        return movement.pad(x, widths, constant_values=3)

    def reduce(self, x: Tensor) -> Tensor:
        function = self._choose.pick((reductions.sum, reductions.max, reductions.mean))
        keepdims = self._choose.one_in(2)
        result = function(x, self._choose.below(x.ndim), keepdims=keepdims)
        return x - result if keepdims and self._choose.one_in(2) else result

    def move(self, x: Tensor) -> Tensor:
        if (kind := self._choose.below(3)) == 1:
            return movement.roll(x, 1, -1)
        if kind == 2 and not is_unit(x.shape[0]):
            return x[1:]
        return movement.permute_dims(x, self._choose.order(x.ndim))


def make_fusion(choose: Choices, depth: int, kinds: Sequence[str], symbolic: bool) -> Fusion:
    operations = _Operations(choose, symbolic)
    made = [operations.input([None for _ in choose.repeat(1, 3)])]
    for _ in choose.repeat(1, depth):
        kind = choose.pick(kinds) if made[-1].ndim else "elementwise"
        made.append(latest := getattr(operations, kind)(made[-1]))
        alike = [other for other in made[:-1] if str(other.shape) == str(latest.shape)]
        if alike and choose.one_in(3):
            made.append(latest + choose.pick(alike))
    return Fusion(operations.inputs, made[-1:])


def make_schedule(choose: Choices, fusion: Fusion, depth: int, kinds: Sequence[str]) -> Schedule:
    """Each step is legal on its own. Lowering may still refuse the whole."""
    schedule, [output] = Schedule(fusion), fusion.outputs
    named = [t for t in fusion.tensors if not is_unnamed(t) and not isinstance(t.operation, Leaf)]

    def attempt(step: Callable[..., Schedule], *arguments: Any, **options: Any) -> bool:
        nonlocal schedule
        try:
            schedule = step(*arguments, **options)
        except ScheduleError:
            return False
        return True

    def transform(tensor: Tensor) -> None:
        if rank := len(schedule.domain(tensor).loop):
            method, *arguments = make_step(choose, rank, kinds)
            options = {"mode": choose.pick(("loop", "data"))} if method == "swizzle" else {}
            attempt(getattr(schedule, method), tensor, *arguments, **options)

    reference = choose.pick(named) if choose.one_in(3) else output
    for _ in choose.repeat(0, depth):
        transform(reference)
    for _ in choose.repeat(0, 2):
        kind, rank = choose.pick(_BINDINGS), len(schedule.domain(reference).loop)
        position = {"blockIdx.x": 0, "vectorize": -1}.get(kind, choose.below(max(rank, 1)))
        attempt(schedule.parallelize, reference, position, kind)
    attempt(schedule.propagate, reference)
    if choose.one_in(5):
        transform(choose.pick(named))
    for stored in (t for t in named if choose.one_in(7)):
        attempt(schedule.store, stored, choose.pick(("shared", "registers", "global")))
    if (style := choose.below(8)) > 3:
        attempt(schedule.inline_most)
    for inlined in reversed(named) if 0 < style <= 3 else ():
        any(attempt(schedule.inline, inlined, k) for k in range(1 + choose.below(4), 0, -1))
    return schedule
