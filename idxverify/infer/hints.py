"""Hints for a program that brings none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from idxverify.arith import Scope
from idxverify.check.execution import loops_down_to, shared_depth
from idxverify.check.sites import Site
from idxverify.check.survey import Survey
from idxverify.check.unwritten import read_at
from idxverify.evidence.bit_solver import has_bit_operations
from idxverify.expr import (
    ONE,
    ZERO,
    Expr,
    Op,
    conjuncts,
    flatten,
    fold,
    mentions,
    rewrite,
    substitute,
    topological,
    var,
    within,
)
from idxverify.expr.ops import REMAINDERS
from idxverify.infer.inverses import Solver
from idxverify.infer.nesting import as_nested_digits
from idxverify.infer.sums import as_element
from idxverify.infer.tables import writer_by_table
from idxverify.ir import PARALLEL_AXES, Buffer, For, Load, Program, Store, is_private
from idxverify.ir.hints import Element, Hints, InverseHint, Writer, digits_of, read_key
from idxverify.simplifier import Simplifier


def with_hints(program: Program) -> Program:
    survey, hints = Survey(program, budget=0), Hints()
    for buffer, sites in survey.accesses.items():
        if (stores := survey.stores_to(buffer)) and all(map(_has_right_rank, sites)):
            hints.inverses[buffer] = _inverse(survey, buffer, stores)
            for site in sites if buffer not in program.inputs else ():
                if (load := read_at(site)) is not None:
                    writers = (x for pair in stores for x in _writers(survey, *pair, site, load))
                    hints.writers[read_key(site.statement, load)] = tuple(writers)
    for site in survey.sites:
        if (access := site.access) and len(access.index) == 1 and _has_right_rank(site):
            names = [loop.name for loop in site.context.loops]
            [index], [extent] = _index(survey, site), access.buffer.index_extents
            element = as_element(index, extent, names, survey.root.scope)
            hints.trails[access] = _trail(element, names)
    return replace(program, hints=hints)


def _index(survey: Survey, site: Site) -> Sequence[Expr]:
    """Lowering writes an index as its digits already."""
    assert site.access is not None
    index, names = site.access.index, [loop.name for loop in site.context.loops]
    return index if survey.program.is_lowered else [as_nested_digits(at, names) for at in index]


def _has_right_rank(site: Site) -> bool:
    return site.access is not None and len(site.access.index) == len(
        site.access.buffer.index_extents
    )


def _trail(element: Element, loops: Sequence[str]) -> tuple[Element, ...]:
    """A coordinate that is made of remainders is in range because they are, so they go first."""
    if len(element.shape) < 2:
        return ()
    parts = topological(element.coordinates, lambda x: () if x.op in REMAINDERS else x.args)
    remainders = [x for x in parts if x.op in REMAINDERS and not mentions(x.args[1], loops)]
    if not remainders:
        return (element,)
    return Element(tuple(remainders), tuple(x.args[1] for x in remainders)), element


def _inverse(survey: Survey, buffer: Buffer, stores: Sequence[tuple[Site, Store]]) -> InverseHint:
    site, _ = stores[0]
    names = [loop.name for loop in site.context.loops]
    pairs = zip(_index(survey, site), buffer.index_extents, strict=True)
    radices = tuple(
        as_element(index, extent, names, survey.root.scope).shape for index, extent in pairs
    )
    element = list(map(flatten, digits_of(radices), radices))
    writers = (_solved(survey, *pair, element, {}) for pair in stores)
    ranges = (
        within(*pair)
        for axis in zip(digits_of(radices), radices, strict=True)
        for pair in zip(*axis, strict=True)
    )
    simplify = Simplifier(Scope([*survey.root.facts, *ranges]))
    tidied = (
        Writer(x.store, {name: simplify(at) for name, at in x.point.items()}) for x in writers
    )
    return InverseHint(radices, tuple(tidied))


def _solved(
    survey: Survey,
    site: Site,
    store: Store,
    element: Sequence[Expr],
    fixed: Mapping[str, Expr],
    index: Sequence[Expr] = (),
) -> Writer:
    """A loop that nothing tells is taken at 0, and so is one of a single trip."""
    fixed = {loop.name: ZERO for loop in site.context.loops if loop.extent is ONE} | dict(fixed)
    loops = [loop for loop in site.context.loops if loop.name not in fixed]
    # The element may be in terms of a reader's loops, which can have the same names.
    unknown = {loop.name: var(f"{loop.name}'") for loop in loops}
    renamed = {**fixed, **unknown}
    extents = {unknown[loop.name].name: substitute(loop.extent, renamed) for loop in loops}
    pairs = zip(index or _index(survey, site), element, strict=True)
    equations = [(substitute(at, renamed), wanted) for at, wanted in pairs]
    for part in (part for branch in site.context.branches for part in conjuncts(branch)):
        if part.op is Op.EQ and not part.args[0].is_condition:
            left, right = (substitute(side, renamed) for side in part.args)
            if not mentions(right, extents):
                equations.append((left, right))
    found = Solver(extents, survey.root.scope).solve(equations)
    at_zero = dict.fromkeys(extents, ZERO)
    point = {
        name: fold(substitute(found.get(x.name, ZERO), at_zero)) for name, x in unknown.items()
    }
    return Writer(store, {**fixed, **point})


def _writers(
    survey: Survey, site: Site, store: Store, reader: Site, load: Load
) -> Iterator[Writer]:
    """In this turn of the loops around both, in the turn before, or in any."""
    threads = {loop.binding: var(loop.name) for loop in reader.context.loops}
    own_copy = {
        loop.name: threads.get(loop.binding, var(loop.binding))
        for loop in site.context.loops
        if loop.binding in PARALLEL_AXES and is_private(store.buffer, loop.binding)
    }
    around = [loop for _, loop in loops_down_to(site, shared_depth(site, reader))]
    allocation = survey.allocations.get(store.buffer)
    since_allocation = 0 if allocation is None else len(allocation.context.loops)
    found: dict[tuple[int, ...], Writer] = {}
    for turns in _turns(around, since_allocation):
        fixed = own_copy | turns
        writer = _solved(survey, site, store, load.index, fixed)
        if not _plainly_hits(writer, reader, load) and not found:
            tabled = _by_table(site, store, reader, load, fixed)
            if has_bit_operations(store.index):
                if tabled is not None:
                    return iter([tabled])
                if has_bit_operations(load.index):
                    return iter([_past_the_swizzle(survey, site, store, reader, load, fixed)])
            writer = tabled or writer
        found.setdefault(tuple(id(writer.point[x.name]) for x in site.context.loops), writer)
    return iter(found.values())


def _past_the_swizzle(
    survey: Survey, site: Site, store: Store, reader: Site, load: Load, fixed: Mapping[str, Expr]
) -> Writer:
    """If both indices go through one swizzle, they meet where they would without it."""

    def unswizzled(index: Sequence[Expr], at: Site) -> tuple[Expr, ...]:
        simplify = Simplifier(at.context.scope)
        plain = (rewrite(x, lambda n: n.args[0] if n.op is Op.XOR else n) for x in index)
        return tuple(map(simplify, plain))

    written, read = unswizzled(store.index, site), unswizzled(load.index, reader)
    return _solved(survey, site, store, read, fixed, written)


def _plainly_hits(writer: Writer, reader: Site, load: Load) -> bool:
    pairs = zip(writer.store.index, load.index, strict=True)
    return all(reader.context.scope.holds(substitute(a, writer.point) == b) for a, b in pairs)


def _turns(around: Sequence[For], least: int) -> Iterator[dict[str, Expr]]:
    """The outermost `least` loops stay as they are."""
    for count in range(len(around), least - 1, -1):
        same = {x.name: var(x.name) for x in around[:count] if x.binding not in PARALLEL_AXES}
        yield same
        if count < len(around):
            loop = around[count]
            if loop.is_ordered:
                yield same | {loop.name: var(loop.name) - 1}
    yield {x.name: var(x.name) for x in around}


def _by_table(
    site: Site, store: Store, reader: Site, load: Load, fixed: Mapping[str, Expr]
) -> Writer | None:
    written, read = (flatten(x.index, x.buffer.index_extents) for x in (store, load))
    point = writer_by_table(written, site.context.loops, read, reader.context.loops)
    if point is None:
        return None
    return Writer(
        store, dict.fromkeys((loop.name for loop in site.context.loops), ZERO) | point | dict(fixed)
    )
