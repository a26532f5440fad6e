"""Proving a program safe from its loop IR alone. Hints are used only once verified."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from idxverify.check.context import Context, Site, sites
from idxverify.check.exactly_once import check_exactly_once, unmet
from idxverify.check.index_width import check_widths, largest_integer
from idxverify.check.on_chip import OnChip, barriers_are_uniform
from idxverify.check.replay import Replay, Subject
from idxverify.evidence.search import satisfies
from idxverify.evidence.verdict import Status, Verdict, all_hold, show_point, worst
from idxverify.expr import (
    TRUE,
    ZERO,
    Evaluator,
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
    Buffer,
    Combine,
    For,
    Load,
    Program,
    Requirement,
    Store,
    parallel_extents,
)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A verdict on each obligation of a kernel. It is true only if all of them are proved."""

    obligations: tuple[Verdict, ...]

    @property
    def status(self) -> Status:
        return worst(*(verdict.status for verdict in self.obligations))

    def __bool__(self) -> bool:
        return self.status == "proved"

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
        self._launches = [list(sites(launch.body, self._root)) for launch in program.launches]
        self._sites = [site for launch in self._launches for site in launch]
        self._replay = Replay(program)

    @cached_property
    def largest_integer(self) -> Expr:
        return largest_integer(self._root, self._sites)

    def report(self, variant: Program) -> Report:
        checked = self._program
        parts = ("parameters", "outputs", "scratch", "sizes", "launches")
        same = all(getattr(variant, part) is getattr(checked, part) for part in parts)
        if not (same and set(checked.assumptions) <= set(variant.assumptions)):
            return check_program(variant)
        if self._launch_is_valid.status != "proved":  # every other proof rests on it
            return Report((self._launch_is_valid,))
        if (narrower := self._narrowed(variant)) is not None:
            return check_program(narrower)
        widths = check_widths(variant, self._root, self._sites, self.largest_integer)
        return Report(
            (
                self._launch_is_valid,
                *self._shared_obligations,
                _directly(f"every index fits {variant.index_type}", widths),
                _directly(
                    "the launcher checks each layout that is relied on", self._layouts(variant)
                ),
            )
        )

    def _narrowed(self, variant: Program) -> Program | None:
        """The variant assuming its condition, if a fault was found at sizes that it never gets."""
        found = [v.counterexample for v in self._shared_obligations if v.counterexample is not None]
        if not found:
            return None
        known, sizes = {TRUE, *self._program.assumptions}, set(variant.sizes)
        parts = (*variant.assumptions, *conjuncts(variant.condition))
        more = [part for part in parts if part not in known and set(variables(part)) <= sizes]
        if all(satisfies(Evaluator(*more), point) for point in found):
            return None
        needs = (Requirement(part, "The variant's condition") for part in more)
        return replace(variant, requirements=(*variant.requirements, *needs))

    @cached_property
    def _launch_is_valid(self) -> Verdict:
        return all_hold("the loops form a valid launch", self._structure())

    @cached_property
    def _shared_obligations(self) -> list[Verdict]:
        program, verdicts = self._program, []
        on_chip = [
            OnChip(site, launch)
            for launch in self._launches
            for site in launch
            if isinstance(site.marker, Allocate)
        ]
        written = (*program.outputs, *program.scratch)
        for buffer in (*program.inputs, *written, *(chip.buffer for chip in on_chip)):
            statement = f"every access to {buffer.name} is in bounds"
            verdicts.append(_directly(statement, self._in_bounds(buffer)))
        for buffer in written:
            statement = f"{buffer.name} is written exactly once at each live point"
            once = check_exactly_once(buffer, self._root, self._sites)
            verdicts.append(self._by_steps(statement, once, ("not written once", buffer)))
        for chip in on_chip:
            verdicts += self._on_chip(chip)
        if any(isinstance(site.marker, Barrier | Combine) for site in self._sites):
            statement = "all threads of a block reach each barrier"
            uniform = barriers_are_uniform(self._sites)
            verdicts.append(self._by_steps(statement, uniform, ("barrier", None)))
        operands = (verdict for site in self._sites for verdict in _operands(site))
        vectors = (verdict for site in self._sites for verdict in _vector_access(site))
        return [
            *verdicts,
            _directly("every division and shift gets operands that it can take", operands),
            _directly("every wide access is contiguous and aligned", vectors),
        ]

    def _in_bounds(self, buffer: Buffer) -> Iterator[Verdict]:
        for site in self._sites:
            if site.access and site.access.buffer is buffer:
                bounds = map(within, site.access.index, buffer.index_extents)
                yield site.context.decide(conjunction(bounds))

    def _on_chip(self, chip: OnChip) -> Iterator[Verdict]:
        buffer = chip.buffer
        name, reads = f"{buffer.name} ({buffer.holds})", chip.reads_find_their_elements()
        yield self._by_steps(
            f"each read of {name} finds its element", reads, ("unwritten read", buffer)
        )
        if chip.accumulates:  # only its hint says what it should count, so no run can refute this
            counts = chip.counts_each_element_once()
            yield self._by_steps(f"{name} counts each element exactly once", counts, None)
        if buffer.memory == "shared":
            races = chip.has_no_race()
            yield self._by_steps(f"there is no race on {name}", races, ("race", buffer))

    def _by_steps(self, statement: str, steps: Iterable[Verdict], fault: Subject | None) -> Verdict:
        """The steps suffice, but a right program can fail them. Only a run refutes."""
        verdict = all_hold(statement, steps)
        if verdict.status == "proved":
            return verdict
        if fault and (seen := self._replay.find(fault, verdict.counterexample)):
            method = "running it in plain integers"
            return Verdict("refuted", statement, method, (), seen.point, (seen.detail,))
        return _as_unknown(verdict, "a step of the proof that fails, perhaps through a wrong hint")

    def _structure(self) -> Iterator[Verdict]:
        program, readable = self._program, set(self._program.inputs)
        writable = {*program.outputs, *program.scratch}
        for (_, body), launch in zip(program.launches, self._launches, strict=True):
            grid = parallel_extents(body)
            allocated = [s.marker.buffer for s in launch if isinstance(s.marker, Allocate)]
            if len(set(allocated)) < len(allocated) or any(b.memory == "global" for b in allocated):
                yield unmet("each on-chip buffer is allocated in one place")
            if any(buffer.strided for buffer in allocated):
                yield unmet("each on-chip buffer is indexed by position")
            for site in launch:
                allowed = readable if isinstance(site.access, Load) else writable
                if site.access and site.access.buffer not in (*allowed, *allocated):
                    yield unmet("global memory is written in one launch, and read only after it")
                if broken := _unmet_structure(site, grid, program):
                    yield unmet(broken)
            done = {s.access.buffer for s in launch if isinstance(s.access, Store)} & writable
            readable, writable = readable | done, writable - done

    def _layouts(self, variant: Program) -> Iterator[Verdict]:
        stated = conjuncts(variant.condition)
        known = set(stated)
        for site in self._sites:
            if not isinstance(load := site.access, Load) or load.buffer not in variant.inputs:
                continue
            needs = [] if load.buffer.strided else [load.buffer.is_contiguous]
            if load.wide:
                needs.append(load.buffer.is_aligned)
            for need in (need for need in needs if need not in known):
                yield site.context.given(*variant.assumptions, *stated).decide(need)


def check_program(program: Program) -> Report:
    return Checker(program).report(program)


def _directly(statement: str, parts: Iterable[Verdict]) -> Verdict:
    """Each part is needed, so a counterexample to one is a fault of the program."""
    verdict = all_hold(statement, parts)
    return replace(verdict, queries=()) if verdict.status == "unknown" else verdict


def _as_unknown(step: Verdict, method: str) -> Verdict:
    """Its query is left out, or a second opinion on the step would pass for one on the whole."""
    if step.status == "unknown":
        return replace(step, queries=())
    where = [f"that is at {show_point(step.counterexample)}"] if step.counterexample else []
    return Verdict("unknown", step.statement, method, details=(*step.details, *where))


def _unmet_structure(site: Site, grid: dict[str, Expr], program: Program) -> str:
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


def _operands(site: Site) -> Iterator[Verdict]:
    """The range that a multiply-high needs is the sign here together with the index type's."""
    needs, nodes = [], postorder(*site.expressions)
    for node in nodes:
        needs.append(own_precondition(node))
        if node.op in (Op.UDIV, Op.UMOD):
            needs += [node.args[0] >= 0, node.args[1] >= 1]
    yield site.context.decide(conjunction(dict.fromkeys(needs)))
    for distance in (node.args[1] for node in nodes if node.op in SHIFTS):
        if (short := site.context.decide(distance < 31)).status == "proved":
            yield short
        else:  # it is a fault for certain only past the widest type
            yield _as_unknown(short, "a shift that is too long for some index types")
            yield site.context.decide(distance < 64)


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
