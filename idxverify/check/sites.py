"""The places where a program computes an index or touches memory, and what is known at each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from idxverify.check.context import Context
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Expr, negate
from idxverify.ir import (
    Allocate,
    Evaluate,
    For,
    If,
    IndexValue,
    Load,
    Lookup,
    Program,
    Statement,
    Store,
    values,
)
from idxverify.ir.nodes import Fetch, loads_within


@dataclass(frozen=True, eq=False)
class Site:
    """Expressions that a statement computes in one context, and the access that they serve."""

    launch: int
    statement: Statement
    context: Context
    expressions: tuple[Expr, ...] = ()
    access: Load | Store | None = None
    obstacle: Verdict | None = None  # to the hint of a store


def sites_of(program: Program, root: Context) -> list[Site]:
    """In the order of the text, each read within an expression before that expression."""
    found, buffers = [], program.buffers
    for number, launch in enumerate(program.launches):
        for site in _walk(program, number, launch.body, root):
            for load in (x for expr in site.expressions for x in loads_within(expr, buffers)):
                found.append(Site(number, site.statement, site.context.given(load.guard), (), load))
            found.append(site)
    return found


def _walk(
    program: Program, launch: int, body: Sequence[Statement], outer: Context
) -> Iterator[Site]:
    for position, statement in enumerate(body):
        context = replace(outer, path=(*outer.path, (body, position)))
        match statement:
            case For():
                yield Site(launch, statement, context, (statement.extent,))
                yield from _fetch_sites(launch, statement, context)
                yield from _walk(program, launch, statement.body, context.inside(statement))
            case If(condition, then, otherwise):
                yield Site(launch, statement, context, (condition,))
                for arm, taken in ((then, condition), (otherwise, negate(condition))):
                    if arm:
                        yield from _walk(program, launch, arm, context.taking(taken))
            case Store():
                yield from _store_sites(program, launch, statement, context)
            case Evaluate():
                yield Site(launch, statement, context, (statement.expr,))
            case Allocate() if not program.is_lowered:
                yield Site(launch, statement, context, statement.buffer.shape)
            case _:
                yield Site(launch, statement, context)


def _fetch_sites(launch: int, loop: For, context: Context) -> Iterator[Site]:
    if (pipeline := loop.pipeline) is None:
        return
    for steps, known in ((pipeline.prologue, context), (pipeline.each_turn, context.inside(loop))):
        for fetch in (step for step in steps if isinstance(step, Fetch)):
            yield Site(launch, loop, known, (fetch.turn, fetch.guard))


def _store_sites(program: Program, launch: int, store: Store, context: Context) -> Iterator[Site]:
    hint = program.hints.stores.get(store.buffer)
    context, obstacle = (context, None) if hint is None else context.visiting(hint.whole)
    if hint is not None and hint.layout is not None and obstacle is None:
        laid_out, obstacle = context.visiting(hint.layout)
        context = replace(laid_out, element=context.element)
    writing = context.reaching(program.hints.trails.get(store, ()))
    yield Site(launch, store, writing, store.index, store, obstacle)
    for value in values(store.value):
        if isinstance(value, IndexValue):
            yield Site(launch, store, context, (value.expr,))
        elif isinstance(value, Lookup):
            yield Site(launch, store, context, (value.guard, value.extent))
            context = context.looking_up(value)
        elif isinstance(value, Load):
            yield Site(launch, store, context, (value.guard,))
            trail = program.hints.trails.get(value, ())
            reading = context.guarded(value.guard).reaching(trail)
            yield Site(launch, store, reading, value.index, value)
