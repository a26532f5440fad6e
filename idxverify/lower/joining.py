"""Running launches that have one grid as one, so that a block reads its inputs from its cache."""

from dataclasses import replace

from idxverify import limits
from idxverify.ir import PARALLEL_AXES, Body, For, Launch, Program, loads_in, stores_in
from idxverify.ir.footprint import buffer_bytes, join_bytes
from idxverify.ir.rewriting import nested


def with_launches_joined(program: Program) -> Program:
    """Each joins the one before it, unless it reads what that writes."""
    bodies: list[Body] = []
    for _, body in program.launches:
        if bodies and (joined := _joined(bodies[-1], body)) is not None:
            bodies[-1] = joined
        else:
            bodies.append(body)
    launches = tuple(Launch(f"kernel{number}", body) for number, body in enumerate(bodies))
    return replace(program, launches=launches)


def _joined(first: Body, second: Body) -> Body | None:
    (grid, early), (other_grid, late) = _taken_apart(first), _taken_apart(second)
    axes, other_axes = ([(x.binding, id(x.extent)) for x in loops] for loops in (grid, other_grid))
    written = {store.buffer for store in stores_in(first)}
    if axes != other_axes or any(load.buffer in written for load in loads_in(second)):
        return None
    body = nested(grid, (*early, *late))
    shared = sum(buffer_bytes(body, "shared").values()) + join_bytes(body)
    return body if shared <= limits.SHARED_BYTES else None


def _taken_apart(body: Body) -> tuple[list[For], Body]:
    """The loops over blocks and threads, and what each thread runs."""
    loops = []
    while len(body) == 1 and isinstance(loop := body[0], For) and loop.binding in PARALLEL_AXES:
        loops.append(loop)
        body = loop.body
    return loops, body
