"""That the loops form a launch. Every other proof takes this for granted."""

from collections.abc import Iterator

from idxverify.check.obligation import Obligation, unmet
from idxverify.check.sites import Site
from idxverify.check.survey import Grid, Survey
from idxverify.expr import Op, mentions, variables
from idxverify.ir import (
    PARALLEL_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Buffer,
    Combine,
    Fits,
    For,
    Load,
    Program,
    Store,
    is_private,
    loads_in,
)
from idxverify.ir.nodes import loads_within, lookups_in

_ONLY_LOWERED = "only a lowered program has store hints, vectors, joins, lookups or accumulators"


def obligations(survey: Survey) -> Iterator[Obligation]:
    yield Obligation("the loops form a valid launch", lambda: map(unmet, _needs(survey)))


def _needs(survey: Survey) -> Iterator[str]:
    """Those that the program does not meet."""
    program = survey.program
    allocations = [site for site in survey.sites if isinstance(site.statement, Allocate)]
    if len(allocations) > len(survey.allocations) or set(program.parameters) & {
        *survey.allocations
    }:
        yield "each buffer but a parameter is allocated in at most one place"
    hinted = [x for hint in program.hints.stores.values() for x in (hint.whole, hint.layout) if x]
    named = {*variables(*program.assumptions), *(name for x in hinted for name in x.sizes)}
    if not named <= set(program.sizes):
        yield "requirements and hinted domains name only sizes"
    if any(len({axis.name for axis in domain.loop}) < len(domain.loop) for domain in hinted):
        yield "no hinted domain has one loop twice"
    if not all(_is_well_spaced(program, buffer) for buffer in survey.accesses):
        yield "only an output or scratch with a hint has strides of its own, one for each axis"
    for site in survey.sites:
        needs = [*_of_names(survey, site), *_of_threads(survey, site), *_of_access(survey, site)]
        needs += _of_lowered(survey, site) if program.is_lowered else _of_read_program(site)
        line = site.statement.line
        yield from (f"{need} (line {line})" if line else need for need in needs)
    if program.is_lowered:
        yield from _of_global_memory(survey)
    elif program.hints.stores or program.specification:
        yield _ONLY_LOWERED


def _is_well_spaced(program: Program, buffer: Buffer) -> bool:
    if (spacing := buffer.spacing) is None:
        return True
    hint, rank = program.hints.stores.get(buffer), len(buffer.shape)
    return (
        buffer in (*program.outputs, *program.scratch)
        and hint is not None
        and len(hint.element) == len(spacing.strides) == rank
        and sorted(spacing.order) == list(range(rank))
        and set(variables(*spacing.strides)) <= set(program.sizes)
    )


def _of_names(survey: Survey, site: Site) -> Iterator[str]:
    """A prime marks the names that the proofs make up."""
    names = [*survey.program.sizes, *(loop.name for loop in site.context.loops)]
    statement = site.statement
    if isinstance(statement, Store) and site.access is statement:
        looked_up = [lookup.name for lookup in lookups_in(statement.value)]
        if len({*names, *looked_up}) < len(names) + len(looked_up):
            yield "each lookup has a name of its own"
        if looked_up and not survey.program.is_lowered:
            yield _ONLY_LOWERED
    names += [lookup.name for lookup in site.context.lookups]
    used = (statement.expr, statement.when) if isinstance(statement, Fits) else site.expressions
    primed = any(name.endswith("'") for name in names)
    if primed or len(set(names)) < len(names) or not set(variables(*used)) <= set(names):
        yield "each variable is a size or the index of one loop around it"


def _of_threads(survey: Survey, site: Site) -> Iterator[str]:
    loops, grid = site.context.loops, survey.grid_around(site)
    if grid is not None:
        yield from _of_tests_of_data(survey, site, grid)
    if isinstance(site.statement, For):
        loops = (*loops, site.statement)
    for loop in loops:
        if not (loop.is_ordered or loop.binding in (*PARALLEL_AXES, "parallel")):
            yield f"no loop is bound to {loop.binding}, which is not modelled"
    if isinstance(site.statement, Barrier):
        if site.statement.scope != "block":
            yield f"no barrier has the scope {site.statement.scope!r}, which is not modelled"
        if any(loop.binding == "parallel" for loop in loops):
            yield "no barrier stands in a parallel loop"
    bound = [loop for loop in loops if loop.binding in PARALLEL_AXES]
    if grid is None or not bound:
        return
    if len({loop.binding for loop in bound}) < len(bound):
        yield "no loop over a block or thread axis lies in another over that axis"
    if any(loop.extent is not grid.extents[loop.binding] for loop in bound):
        yield "loops over one block or thread axis have one extent"
    on_device = loops if survey.program.is_lowered else loops[loops.index(bound[0]) :]
    if any(mentions(loop.extent, [other.name for other in on_device]) for loop in bound):
        yield "the extent of a block or thread axis is known at the launch"


def _of_tests_of_data(survey: Survey, site: Site, grid: Grid) -> Iterator[str]:
    """A test's outcome depends on the loops around it, which must then tell the threads apart."""
    unnamed = grid.extents.keys() - {loop.binding for loop in site.context.loops}
    for expr in site.expressions if unnamed else ():
        for load in loads_within(expr, survey.program.buffers):
            if axes := sorted(axis for axis in unnamed if is_private(load.buffer, axis)):
                yield f"a test of {load.buffer.name} lies in a loop over {axes[0]}"


def _of_access(survey: Survey, site: Site) -> Iterator[str]:
    if (access := site.access) is None:
        return
    program, buffer = survey.program, access.buffer
    if len(access.index) != len(buffer.index_extents):
        yield f"{buffer.name} gets one index for each of its axes"
    if (allocation := survey.allocations.get(buffer)) is not None:
        if not _follows(site, allocation):
            yield f"{buffer.name} is used only after its allocation, in the same body"
    elif buffer not in (*program.parameters, *program.scratch):
        yield f"{buffer.name} is a parameter, or is allocated"
    elif buffer.memory != "global" and (buffer in program.scratch or survey.grid_around(site)):
        yield f"{buffer.name} is in global memory, or is allocated"


def _follows(site: Site, allocation: Site) -> bool:
    *outer, (body, position) = allocation.context.path
    path = site.context.path
    if site.launch != allocation.launch or len(path) <= len(outer):
        return False
    same_way = all(a is b and j == k for (a, j), (b, k) in zip(outer, path, strict=False))
    return same_way and path[len(outer)][0] is body and path[len(outer)][1] > position


def _of_read_program(site: Site) -> Iterator[str]:
    statement = site.statement
    is_vector_loop = isinstance(statement, For) and statement.binding == "vectorize"
    accumulates = isinstance(statement, Store) and statement.accumulate and not statement.is_atomic
    if is_vector_loop or accumulates or isinstance(statement, Combine):
        yield _ONLY_LOWERED


def _of_lowered(survey: Survey, site: Site) -> Iterator[str]:
    """What the emitter and the proofs through a `StoreHint` rely on."""
    statement, loops, grid = site.statement, site.context.loops, survey.grid_around(site)
    assert grid is not None
    if isinstance(statement, Fits) or any(x.binding == "parallel" for x in loops):
        yield "it holds only what the emitter prints"
    if isinstance(statement, For) and statement.binding == "vectorize":
        yield from _of_vector_loop(statement)
    if isinstance(statement, Allocate):
        buffer = statement.buffer
        if (
            buffer.memory == "global"
            or buffer.strided
            or buffer.index_extents[0].op is not Op.CONST
        ):
            yield "each allocated buffer is on chip, of constant size and indexed by position"
    if isinstance(statement, Combine):
        allocation = survey.allocations.get(statement.buffer)
        is_allocated = allocation is not None and _follows(site, allocation)
        across_threads = set(statement.axes) <= grid.extents.keys() & set(THREAD_AXES)
        if not (is_allocated and across_threads and statement.buffer.memory == "registers"):
            yield "a join is of registers that are allocated, across the block's threads"
    if isinstance(statement, Store) and statement.is_atomic and statement.accumulate != "add":
        yield "an atomic store adds"
    if isinstance(statement, Store | Allocate | Barrier | Combine) and (
        {loop.binding for loop in loops} & set(PARALLEL_AXES) != grid.extents.keys()
    ):
        yield "each access lies in exactly one loop over each block and thread axis"
    is_wide = isinstance(site.access, Load) and site.access.reads_vectors
    if is_wide and not (loops and loops[-1].binding == "vectorize"):
        yield "a wide load lies in a vector loop"


def _of_vector_loop(loop: For) -> Iterator[str]:
    stores = [inner for inner in loop.body if isinstance(inner, Store)]
    plain = all(store.buffer.memory == "registers" or not store.accumulate for store in stores)
    is_power_of_two = loop.extent.op is Op.CONST and loop.extent.value.bit_count() == 1
    if not (plain and is_power_of_two and len(stores) == len(loop.body)):
        yield "a vector loop has a power of two for its extent and holds plain stores only"
    if {store.buffer for store in stores} & {load.buffer for load in loads_in(loop.body)}:
        yield "a vector loop reads nothing that it writes"


def _of_global_memory(survey: Survey) -> Iterator[str]:
    program = survey.program
    for buffer in (*program.parameters, *program.scratch):
        writing = {site.launch for site, _ in survey.stores_to(buffer)}
        reading = {site.launch for site in survey.accesses[buffer] if isinstance(site.access, Load)}
        if buffer in program.inputs:
            in_order = not writing
        else:
            in_order = len(writing) <= 1 and all(
                writing and launch > max(writing) for launch in reading
            )
        if not in_order:
            yield "global memory is written in one launch, and read only after it"
