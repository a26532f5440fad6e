"""A program laid out for its obligations: its sites, its buffers' uses, and who runs what."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from idxverify.check.context import Context
from idxverify.check.data import Data
from idxverify.check.magnitude import Magnitudes
from idxverify.check.obligation import Obligation
from idxverify.check.sites import Site, sites_of
from idxverify.expr import Expr
from idxverify.ir import PARALLEL_AXES, Allocate, Buffer, For, Program, Store, parallel_extents


class Grid(NamedTuple):
    """The blocks and threads that all run some statements."""

    depth: int  # of those statements, in the path of a site among them
    extents: dict[str, Expr]


class Survey:
    def __init__(self, program: Program, budget: int) -> None:
        self.program = program
        self.root = Context.of(program.assumptions, budget, Data.of(program))
        self.sites = sites_of(program, self.root)
        self.allocations = {
            site.statement.buffer: site
            for site in self.sites
            if isinstance(site.statement, Allocate)
        }
        self.accesses: dict[Buffer, list[Site]] = {
            buffer: [] for buffer in (*program.parameters, *program.scratch, *self.allocations)
        }
        for site in self.sites:
            if site.access is not None:
                self.accesses.setdefault(site.access.buffer, []).append(site)
        self._grids: dict[object, Grid] = {}
        self._obligations: dict[Source, list[Obligation]] = {}

    def obligations(self, source: Source) -> list[Obligation]:
        """Kept, so that a proof can rest on another without repeating it."""
        if source not in self._obligations:
            self._obligations[source] = list(source(self))
        return self._obligations[source]

    @cached_property
    def largest_integer(self) -> Expr:
        """A bound, in the sizes, on the magnitude of everything computed, by idle threads too."""
        magnitudes = Magnitudes(self.root.scope)
        for site in self.sites:
            context = site.context
            loops = {loop.name: loop.extent for loop in context.loops}
            loops |= {lookup.name: lookup.extent for lookup in context.lookups}
            known = (*context.facts, *context.lemmas)
            magnitudes.include(site.expressions, context.scope, loops, known)
        return magnitudes.largest()

    def stores_to(self, buffer: Buffer) -> list[tuple[Site, Store]]:
        return [(s, s.access) for s in self.accesses[buffer] if isinstance(s.access, Store)]

    def grid_around(self, site: Site) -> Grid | None:
        """None for what the host runs. Sites with one grid get the same object."""
        if self.program.is_lowered:
            return self._grid(site.launch, 0, site)
        for depth, (body, position) in enumerate(site.context.path[:-1]):
            if isinstance(loop := body[position], For) and loop.binding in PARALLEL_AXES:
                place = [(id(outer), at) for outer, at in site.context.path[: depth + 1]]
                return self._grid((site.launch, *place), depth, site)
        return None

    def _grid(self, key: object, depth: int, site: Site) -> Grid:
        if key not in self._grids:
            body, position = site.context.path[depth]
            run = body if self.program.is_lowered else [body[position]]
            self._grids[key] = Grid(depth, parallel_extents(run))
        return self._grids[key]


Source = Callable[[Survey], Iterable[Obligation]]


def label(buffer: Buffer) -> str:
    return buffer.name if buffer.tensor is None else f"{buffer.name} ({buffer.tensor})"
