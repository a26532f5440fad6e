"""Proving a program safe from its loop IR alone. Hints are used only once verified."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from idxverify.analysis.context import Context, Site, sites
from idxverify.analysis.exactly_once import check_exactly_once, fault
from idxverify.analysis.index_width import check_widths, largest_integer
from idxverify.analysis.on_chip import OnChip, barriers_are_uniform
from idxverify.evidence.verdict import Status, Verdict, all_hold, worst
from idxverify.expr import (
    ZERO,
    Expr,
    Op,
    apply,
    conjunction,
    conjuncts,
    mentions,
    postorder,
    substitute,
    var,
    variables,
    within,
)
from idxverify.expr.ops import SHIFTS
from idxverify.expr.walk import own_precondition
from idxverify.ir import (
    PARALLEL_AXES,
    Allocate,
    Barrier,
    Combine,
    For,
    Load,
    Program,
    Store,
    parallel_extents,
)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A verdict on each obligation of a kernel."""

    obligations: tuple[Verdict, ...]

    @property
    def status(self) -> Status:
        return worst(*(verdict.status for verdict in self.obligations))

    def __repr__(self) -> str:
        return "\n".join(
            f"proved: {verdict.statement}" if verdict.status == "proved" else str(verdict)
            for verdict in self.obligations
        )


class Checker:
    """Checks a program's loop nests once, for variants that differ in index type and condition."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._root = Context.of(program.assumptions)
        self._launches = [list(sites(launch, self._root)) for launch in program.launches]
        self._sites = [site for launch in self._launches for site in launch]

    @cached_property
    def largest_integer(self) -> Expr:
        return largest_integer(self._root, self._sites)

    def report(self, variant: Program) -> Report:
        checked = self._program
        parts = ("launches", "outputs", "scratch")
        same = all(getattr(variant, part) is getattr(checked, part) for part in parts)
        if not (same and set(checked.assumptions) <= set(variant.assumptions)):
            return check_program(variant)
        widths = check_widths(variant, self._root, self._sites, self.largest_integer)
        return Report(
            (
                *self._shared_obligations,
                all_hold(f"every index fits {variant.index_type}", widths),
                all_hold(
                    "the launcher checks each layout that is relied on", self._layouts(variant)
                ),
            )
        )

    @cached_property
    def _shared_obligations(self) -> list[Verdict]:
        program, root = self._program, self._root
        verdicts = [all_hold("the loops form a valid launch", self._structure())]
        on_chip = [
            OnChip(site, launch)
            for launch in self._launches
            for site in launch
            if isinstance(site.marker, Allocate)
        ]
        written = (*program.outputs, *program.scratch)
        for buffer in (*program.inputs, *written, *(chip.buffer for chip in on_chip)):
            accesses = [
                (s.context, s.access) for s in self._sites if s.access and s.access.buffer is buffer
            ]
            in_bounds = (
                context.decide(conjunction(map(within, access.index, buffer.index_extents)))
                for context, access in accesses
            )
            verdicts.append(all_hold(f"every access to {buffer.name} is in bounds", in_bounds))
        for buffer in written:
            once = check_exactly_once(buffer, root, self._sites)
            verdicts.append(
                all_hold(f"{buffer.name} is written exactly once at each live point", once)
            )
        for chip in on_chip:
            name = f"{chip.buffer.name} ({chip.buffer.holds})"
            reads = chip.reads_find_their_elements()
            verdicts.append(all_hold(f"each read of {name} finds its element", reads))
            if chip.accumulates:
                counts = chip.counts_each_element_once()
                verdicts.append(all_hold(f"{name} counts each element exactly once", counts))
            if chip.buffer.memory == "shared":
                verdicts.append(all_hold(f"there is no race on {name}", chip.has_no_race()))
        if any(isinstance(site.marker, Barrier | Combine) for site in self._sites):
            uniform = barriers_are_uniform(self._sites)
            verdicts.append(all_hold("all threads of a block reach each barrier", uniform))
        operands = (site.context.decide(_preconditions(site)) for site in self._sites)
        verdicts.append(
            all_hold("every division and shift gets operands that it can take", operands)
        )
        vectors = (verdict for site in self._sites for verdict in _vector_access(site))
        return [*verdicts, all_hold("every wide access is contiguous and aligned", vectors)]

    def _structure(self) -> Iterator[Verdict]:
        program, readable = self._program, set(self._program.inputs)
        writable = {*program.outputs, *program.scratch}
        for body, launch in zip(program.launches, self._launches, strict=True):
            grid = parallel_extents(body)
            allocated = [s.marker.buffer for s in launch if isinstance(s.marker, Allocate)]
            if len(set(allocated)) < len(allocated) or any(b.memory == "global" for b in allocated):
                yield fault("each on-chip buffer is allocated in one place")
            for site in launch:
                allowed = readable if isinstance(site.access, Load) else writable
                if site.access and site.access.buffer not in (*allowed, *allocated):
                    yield fault("global memory is written in one launch, and read only after it")
                if broken := _structural_fault(site, grid, program):
                    yield fault(broken)
            done = {s.access.buffer for s in launch if isinstance(s.access, Store)} & writable
            readable, writable = readable | done, writable - done

    def _layouts(self, variant: Program) -> Iterator[Verdict]:
        stated = set(conjuncts(variant.condition))
        for load in (site.access for site in self._sites if isinstance(site.access, Load)):
            if (buffer := load.buffer) not in variant.inputs:
                continue
            needs = [buffer.is_contiguous] * (not buffer.strided) + [buffer.is_aligned] * load.wide
            for need in (need for need in needs if need not in stated):
                yield Verdict("refuted", need, "reading the variant's condition", counterexample={})


def check_program(program: Program) -> Report:
    return Checker(program).report(program)


def _structural_fault(site: Site, grid: dict[str, Expr], program: Program) -> str:
    loops, access = site.context.loops, site.access
    names = [*program.sizes, *(loop.name for loop in loops)]
    if len(set(names)) < len(names) or not set(variables(*site.expressions)) <= set(names):
        return "each variable is a size or the index of one loop around it"
    if access is None and site.marker is None:
        return ""
    if access is not None and len(access.index) != len(access.buffer.index_extents):
        return f"{access.buffer.name} gets one index for each of its axes"
    parallel = [loop for loop in loops if loop.binding in PARALLEL_AXES]
    if sorted(loop.binding for loop in parallel) != sorted(grid):
        return "each access lies in exactly one loop over each block and thread axis"
    if any(loop.extent is not grid[loop.binding] for loop in parallel):
        return "loops over one block or thread axis have one extent"
    if any(mentions(loop.extent, names[len(program.sizes) :]) for loop in parallel):
        return "the extent of a block or thread axis depends on the sizes alone"
    vectors = [loop for loop in loops if loop.binding == "vectorize"]
    if not all(_is_vector_loop(loop) for loop in vectors):
        return "a vector loop has a power of two for its extent and holds plain stores only"
    return (
        "a wide load lies in a vector loop"
        if getattr(access, "wide", False) and not vectors
        else ""
    )


def _is_vector_loop(loop: For) -> bool:
    stores = all(
        isinstance(inner, Store) and (inner.buffer.memory == "registers" or not inner.accumulate)
        for inner in loop.body
    )
    return stores and loop.extent.op is Op.CONST and loop.extent.value.bit_count() == 1


def _preconditions(site: Site) -> Expr:
    """The range that a multiply-high needs is the sign here together with the index type's."""
    needs = []
    for node in postorder(*site.expressions):
        needs.append(own_precondition(node))
        if node.op in (Op.UDIV, Op.UMOD):
            needs += [node.args[0] >= 0, node.args[1] >= 1]
        elif node.op in SHIFTS:
            needs.append(node.args[1] < 31)
    return conjunction(dict.fromkeys(needs))


def wide_access(index: Sequence[Expr], lane: For) -> Expr:
    """The lanes touch neighbouring elements, starting at a multiple of their number."""
    first = substitute(index[0], {lane.name: ZERO})
    return apply(Op.AND, index[0] == first + var(lane.name), first % lane.extent == 0)


def _vector_access(site: Site) -> Iterator[Verdict]:
    access, loops = site.access, site.context.loops
    if access is None or not loops or loops[-1].binding != "vectorize":
        return
    in_registers = access.buffer.memory == "registers"
    if not (access.wide if isinstance(access, Load) else not in_registers):
        return
    if (
        in_registers
        or access.buffer.strided
        or mentions(getattr(access, "guard", ZERO), [loops[-1].name])
    ):
        yield Verdict("unknown", "", "registers, strides, or a guard that depends on the lane")
    else:
        yield site.context.decide(wide_access(access.index, loops[-1]))
