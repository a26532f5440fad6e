"""The bank conflicts of a kernel's own accesses to shared memory."""

import math
from dataclasses import dataclass

from idxverify import limits
from idxverify.banks.accesses import Conflict, SharedAccess
from idxverify.check.context import Context
from idxverify.check.sites import Site, sites_of
from idxverify.errors import InputError
from idxverify.expr import (
    Expr,
    Op,
    Point,
    conjuncts,
    const,
    fold,
    substitute,
    var,
    variables,
)
from idxverify.ir import THREAD_AXES, VECTOR_BYTES, Load, Program, Store


@dataclass(frozen=True)
class BufferConflicts:
    """The worst read and the worst write of one tensor's shared buffer."""

    read: Conflict
    write: Conflict

    @property
    def read_ways(self) -> int:
        return self.read.ways

    @property
    def write_ways(self) -> int:
        return self.write.ways


def conflicts_of(program: Program, sizes: Point) -> dict[object, BufferConflicts]:
    found: dict[object, dict[type, list[Conflict]]] = {}
    root = Context.of(program.assumptions)
    for site in sites_of(program, root):
        if site.access is not None and site.access.buffer.memory == "shared":
            seen = found.setdefault(site.access.buffer.tensor, {Load: [], Store: []})
            seen[type(site.access)].append(_as_access(site, site.access, sizes).conflict())

    def worst(conflicts: list[Conflict]) -> Conflict:
        return max(conflicts, key=lambda conflict: conflict.ways, default=Conflict(0))

    return {t: BufferConflicts(worst(seen[Load]), worst(seen[Store])) for t, seen in found.items()}


def _as_access(site: Site, access: Load | Store, sizes: Point) -> SharedAccess:
    """A predicate that cannot be enumerated is taken to hold, which can only add conflicts."""
    given, loops = {name: const(value) for name, value in sizes.items()}, site.context.loops
    extents = {loop.name: fold(substitute(loop.extent, given)) for loop in loops}
    vector, size = 1, access.buffer.dtype.itemsize
    if loops[-1:] and loops[-1].binding == "vectorize" and getattr(access, "wide", True):
        lanes = loops[-1]
        vector = min(int(lanes.extent), VECTOR_BYTES // size)
        given[lanes.name] = var(lanes.name) * vector
        extents[lanes.name] = const(int(lanes.extent) // vector)
    known = {name: extent.value for name, extent in extents.items() if extent.op is Op.CONST}

    def fits(names: set[str]) -> bool:
        return (
            names <= known.keys() and math.prod(map(known.__getitem__, names)) <= limits.BANK_POINTS
        )

    index = substitute(access.index[0], given)
    names = {*variables(index), *(name for name in extents if name in THREAD_AXES)}
    if not fits(names):
        needed = variables(*(extents.get(name, var(name)) for name in sorted(names)))
        raise InputError(
            f"The banks of {access.buffer.tensor} depend on the sizes {needed}. Pass "
            "sizes={...}, with small values."
        )
    guard: list[Expr] = []
    conditions = (*site.context.branches, *([access.guard] if isinstance(access, Load) else []))
    for part in (substitute(part, given) for whole in conditions for part in conjuncts(whole)):
        if fits(wider := names | set(variables(part))):
            names, guard = wider, [*guard, part]
    block = [known.get(axis, 1) for axis in THREAD_AXES]
    serial = {name: n for name, n in known.items() if name in names and name not in THREAD_AXES}
    return SharedAccess(index, size, block, serial, guard, vector)
