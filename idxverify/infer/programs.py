"""Checking a whole program that brings no hints."""

from collections.abc import Iterable
from dataclasses import replace

from idxverify.check.checker import Checker
from idxverify.check.survey import Survey
from idxverify.errors import InputError
from idxverify.evidence.solver import check_budget
from idxverify.expr import Conditions, Expr, Op, postorder, var, variables
from idxverify.expr.every import Every, Fact, as_fact
from idxverify.expr.parse import listed
from idxverify.expr.walk import reads_memory
from idxverify.infer.hints import with_hints
from idxverify.infer.report import Report, report_on
from idxverify.ir import Buffer, Load, Program, stores_in
from idxverify.ir.program import CAST_FITS, assumed
from idxverify.prover import DEFAULT_BUDGET, find_example
from idxverify.prover.arrays import array_example

Assumptions = Conditions | Iterable[Fact]


def check_program(
    program: Program,
    assume: Assumptions = (),
    *,
    outputs: Iterable[str] | None = None,
    budget: int = DEFAULT_BUDGET,
) -> Report:
    """Check bounds, overflow, division, races, barriers, grid limits and unwritten memory.

    `outputs` names the parameters that it must fill. By default they are those that it writes
    before it reads them, at places that no data decides.
    """
    program = assuming(program, assume, budget, typed=True)
    if not program.is_lowered:
        named = _likely_outputs(program) if outputs is None else _parameters(program, outputs)
        requires = tuple(need for need in program.requires if need != CAST_FITS)
        program = replace(program, outputs=named, requires=requires)
    if not program.hints.stores:
        program = with_hints(program)
    return report_on(program, Checker(program, budget).obligations(program), budget)


def assuming(program: object, assume: Assumptions, budget: int, *, typed: bool = False) -> Program:
    """If `typed`, each size is within its machine type too."""
    check_budget(budget)
    if not isinstance(program, Program):
        hint = " Pick one, as in functions['main']." if isinstance(program, dict) else ""
        raise InputError(f"Expected a function, not {type(program).__name__}.{hint}")
    facts = tuple(map(as_fact, listed(assume)))
    for fact in facts:
        _check_names(program, fact)
    plain = [fact for fact in facts if isinstance(fact, Expr)]
    if typed:
        plain += [type.fits(var(name)) for name, type in program.size_types.items()]
    on_arrays = (*program.array_facts, *(fact for fact in facts if isinstance(fact, Every)))
    program = replace(
        program, requirements=(*program.requirements, *assumed(plain)), array_facts=on_arrays
    )
    known = program.assumptions
    example = array_example(known, on_arrays, budget) if on_arrays else find_example(known, budget)
    if example.stopped_by:
        raise InputError(f"Found no sizes of {program.name} that meet the assumptions.")
    return program


def names_in(fact: Fact) -> tuple[list[str], list[Expr]]:
    """The sizes that it names, and the elements of arrays."""
    parts = fact.parts if isinstance(fact, Every) else [fact]
    sizes = fact.free_variables if isinstance(fact, Every) else variables(fact)
    return sizes, [node for node in postorder(*parts) if node.op is Op.LOAD]


def _check_names(program: Program, fact: Fact) -> None:
    sizes, elements = names_in(fact)
    if unknown := [name for name in sizes if name not in program.sizes]:
        raise InputError(
            f"An assumption names {unknown[0]}, but the sizes of {program.name} are "
            f"{list(program.sizes)}."
        )
    written = {store.buffer for store in stores_in(program.body)}
    ranks = {
        b.name: len(b.shape) for b in program.inputs if b not in written and b.dtype.kind in "iub"
    }
    if wrong := [x for x in elements if ranks.get(x.name) != len(x.args) or program.is_lowered]:
        raise InputError(
            f"An assumption names {wrong[0]}, which is no element of an integer parameter that "
            f"{program.name} only reads."
        )


def _parameters(program: Program, names: Iterable[str]) -> tuple[Buffer, ...]:
    known = {buffer.name: buffer for buffer in program.parameters}
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InputError(f"outputs is a list of names, such as [{names!r}].")
    names = list(names)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{program.name} has no parameter {unknown[0]}. It has {list(known)}.")
    return tuple(dict.fromkeys(known[name] for name in names))


def _likely_outputs(program: Program) -> tuple[Buffer, ...]:
    survey, found = Survey(program, budget=0), []
    for buffer in program.parameters:
        if not survey.stores_to(buffer):
            continue
        first, sites = survey.accesses[buffer][0].statement, survey.accesses[buffer]
        is_updated = any(isinstance(x.access, Load) and x.statement is first for x in sites)
        if not is_updated and not depends_on_data(survey, buffer):
            found.append(buffer)
    return tuple(found)


def depends_on_data(survey: Survey, buffer: Buffer) -> bool:
    """Whether data decides which of its elements are written."""
    places = (
        x
        for site, store in survey.stores_to(buffer)
        for x in (*store.index, *site.context.facts[len(survey.root.facts) :])
    )
    return any(map(reads_memory, places))
