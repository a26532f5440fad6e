"""How deep a tensor can be inlined into its consumers."""

from collections.abc import Iterator

from idxverify.domain import AnySwizzle, Axis, Cute
from idxverify.errors import ScheduleError
from idxverify.expr import topological
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Reduce
from idxverify.schedule.id_model import IdModel
from idxverify.schedule.links import ancestors


def check_inlining(model: IdModel) -> None:
    for tensor, position in model.setup.positions.items():
        if (obstacle := next(_obstacles(model, tensor, position), None)) is not None:
            raise ScheduleError(
                f"Cannot inline {tensor} at {position}: {obstacle}. The deepest position that "
                f"its loops {list(model.setup.domains[tensor].loop)} allow is "
                f"{deepest(model, tensor)}."
            )


def deepest(model: IdModel, tensor: Tensor) -> int:
    positions = range(len(model.setup.domains[tensor].loop), -1, -1)
    return next(k for k in positions if not k or not any(_obstacles(model, tensor, k)))


def _obstacles(model: IdModel, tensor: Tensor, position: int) -> Iterator[str]:
    setup = model.setup
    domain = setup.domains[tensor]
    shared, held = domain.loop[:position], _held_across_reductions(model, tensor)
    swizzle, moved = setup.data_swizzles.get(tensor), _read_out_of_order(model, tensor)
    swizzled = set(() if swizzle is None or isinstance(swizzle, Cute) else swizzle.inputs)
    for axis in shared:
        sources = ancestors([axis], domain)
        if model.kinds[axis] == "reduction":
            yield f"{axis} is reduced, so the result is not ready within it"
        if setup.binding(axis) == "vectorize":
            yield f"{axis} is vectorized"
        if not held.isdisjoint(model.exact.leaders(sources)):
            yield f"{axis} is reduced later, and needed again after that reduction"
        if not moved.isdisjoint(model.exact.leaders(sources)):
            yield f"{axis} is read in another order by a consumer, such as a roll or a flip"
        if not swizzled.isdisjoint(sources):
            yield f"{axis} is in a data swizzle, which needs the whole tile in the buffer"
    yield from _cut_swizzles(model, tensor, position)
    for consumer in setup.consumers(tensor):
        yield from _mismatches(model, tensor, shared, consumer)


def _mismatches(
    model: IdModel, tensor: Tensor, shared: tuple[Axis, ...], consumer: Tensor
) -> Iterator[str]:
    theirs, own = model.setup.domains[consumer], model.setup.domains[tensor]
    related = set(model.broadcast.leaders(own.axes))
    ahead, position = iter(enumerate(theirs.loop, 1)), 0
    for axis in shared:
        for position, other in ahead:  # noqa: B007
            if model.permissive.maps(axis, other):
                if model.setup.binding(other) == "vectorize":
                    yield f"{other} of its consumer {consumer} is vectorized"
                break
            # A loop along which the tensor only repeats may enclose it.
            if not related.isdisjoint(model.broadcast.leaders(ancestors([other], theirs))):
                yield f"{axis} is not the loop {other} of {consumer}; propagate first"
                return
        else:
            yield f"{axis} is no loop of {consumer}; propagate first"
            return
    yield from _cut_swizzles(model, consumer, position)


def _cut_swizzles(model: IdModel, tensor: Tensor, position: int) -> Iterator[str]:
    domain = model.setup.domains[tensor]
    for step in (step for step in domain.transforms if isinstance(step, AnySwizzle)):
        if len({domain.loop.index(axis) < position for axis in step.far}) > 1:
            yield f"that would half inline the loop swizzle of {list(step.far)} in {tensor}"


def _read_out_of_order(model: IdModel, tensor: Tensor) -> set[Axis]:
    """The exact groups of its axes that have no counterpart in some consumer."""
    setup, found = model.setup, set[Axis]()
    sources = {tensor, *filter(setup.looks_through, setup.downstream(tensor))}
    for link in (link for link in setup.links if link.producer in sources):
        lost = set(setup.domains[link.producer].logical) - {axis for axis, _ in link.pairs}
        found.update(model.exact.leader(a) for a in lost if model.kinds[a] == "iteration")
    return found


def _held_across_reductions(model: IdModel, tensor: Tensor) -> set[Axis]:
    """The exact groups that a reduction takes, while a way round it needs them too."""
    users, held = model.setup.users, set[Axis]()
    for reduction in topological(users[tensor], users.__getitem__):
        if isinstance(reduction.operation, Reduce):
            around = topological([tensor], users.__getitem__, done={reduction})
            if not set(around).isdisjoint(topological([reduction], users.__getitem__)):
                axes = model.setup.domains[reduction].logical
                held.update(model.exact.leader(axes[k]) for k in reduction.operation.axes)
    return held
