"""Every obligation of a program, from its loop IR alone."""

from dataclasses import fields, replace

from idxverify.check import (
    barriers,
    bounds,
    division,
    exactly_once,
    grid,
    on_chip,
    overflow,
    pipelines,
    races,
    right_element,
    structure,
    unwritten,
    wide_accesses,
)
from idxverify.check.obligation import Obligation
from idxverify.check.survey import Source, Survey
from idxverify.evidence.search import satisfies
from idxverify.expr import Evaluator, Expr, conjuncts, variables
from idxverify.ir import Program, Requirement
from idxverify.prover import DEFAULT_BUDGET

# These hold for every variant of a program, whatever its index type and condition.
SOURCES: tuple[Source, ...] = (
    bounds.obligations,
    exactly_once.obligations,
    on_chip.obligations,
    races.obligations,
    unwritten.obligations,
    barriers.obligations,
    division.obligations,
    wide_accesses.obligations,
    grid.obligations,
    right_element.obligations,
)
_VARYING = ("index_type", "condition", "requirements")


class Checker:
    """Checks a program's loop nests once, for variants that differ in index type and condition."""

    def __init__(self, program: Program, budget: int = DEFAULT_BUDGET) -> None:
        self.survey, self._budget = Survey(program, budget), budget

    def obligations(self, variant: Program) -> list[Obligation]:
        survey = self.survey
        if not _is_variant_of(variant, survey.program):
            return Checker(variant, self._budget).obligations(variant)
        [valid] = survey.obligations(structure.obligations)
        if not valid.is_proved:  # every other proof rests on it
            return [valid]
        shared = list(survey.obligations(pipelines.obligations))
        if not all(each.is_proved for each in shared):  # as it does on these
            return [valid, *shared]
        shared += [each for source in SOURCES for each in survey.obligations(source)]
        if (narrower := self._narrowed(variant, shared)) is not None:
            return Checker(narrower, self._budget).obligations(narrower)
        widths = overflow.obligations(survey, variant)
        return [valid, *shared, *widths, *wide_accesses.layout_obligations(survey, variant)]

    def _narrowed(self, variant: Program, obligations: list[Obligation]) -> Program | None:
        """The variant assuming its condition, if a step fails at sizes that it never gets."""
        known = set(self.survey.program.assumptions)
        if not (more := [fact for fact in facts_on_sizes(variant) if fact not in known]):
            return None
        failed = next((each for each in obligations if not each.is_proved), None)
        point = None if failed is None else failed.verdict.counterexample
        if point is None or satisfies(Evaluator(*more), dict.fromkeys(variant.sizes, 1) | point):
            return None
        needs = (Requirement(fact, "The variant's condition") for fact in more)
        return replace(variant, requirements=(*variant.requirements, *needs))


def facts_on_sizes(variant: Program) -> list[Expr]:
    """What holds of the sizes whenever the variant runs."""
    parts = (*variant.assumptions, *conjuncts(variant.condition))
    return [part for part in parts if set(variables(part)) <= set(variant.sizes)]


def _is_variant_of(variant: Program, program: Program) -> bool:
    names = (field.name for field in fields(Program) if field.name not in _VARYING)
    same = all(getattr(variant, name) is getattr(program, name) for name in names)
    on_sizes = set(variables(*variant.assumptions)) <= set(variant.sizes)
    return variant is program or (
        same and on_sizes and set(program.assumptions) <= set(variant.assumptions)
    )
