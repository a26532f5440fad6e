"""A kernel's variants: special sizes, contiguous or strided inputs, 32 or 64-bit indices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

from idxverify.check.checker import Checker
from idxverify.check.gate import LOCK, Candidate, admit
from idxverify.check.overflow import fitting
from idxverify.check.wide_accesses import layouts_needed
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import FALSE, TRUE, Expr, Point, conjunction, evaluate, fold
from idxverify.infer.report import Report, report_on
from idxverify.ir import Program, Requirement, loads_in
from idxverify.ir.calls import InputLayout, Layout
from idxverify.ir.program import Signature
from idxverify.prover import DEFAULT_BUDGET, find_example
from idxverify.sharing import sharing

# Told of a program that is likely to be chosen, once it is proved.
Notice = Callable[[Program], None]


class Variant(Candidate):
    @cached_property
    def report(self) -> Report:
        with LOCK:
            return report_on(self.program, self.obligations, DEFAULT_BUDGET)

    def objection(self) -> str:
        """A fault, if one is seen, says more than a step that fails."""
        doubts = (verdict for verdict in self.report.obligations if verdict.status != "proved")
        return str(min(doubts, key=lambda verdict: verdict.status != "refuted"))


@dataclass(frozen=True, eq=False)
class Way:
    """One way to lower a kernel. With a condition it is a shortcut, and is left out if it fails."""

    lower: Callable[[], Program]
    when: Expr | None = None
    layout: InputLayout = "strided"
    spares: Sequence["Way"] = ()  # tried next if it fails, since its own kind would fail alike

    def may_suit(self, layouts: Sequence[Layout], sizes: Point) -> bool:
        """This only saves lowering it in vain. The gate decides what runs."""
        is_laid_out = {
            "contiguous": all(layout.is_contiguous for layout in layouts),
            "pitched": all(layout.has_contiguous_rows for layout in layouts),
            "strided": True,
        }[self.layout]
        return is_laid_out and (self.when is None or bool(evaluate(self.when, sizes)))


class Variants:
    """In order of preference, each lowered on first use. The last has no condition."""

    def __init__(
        self, signature: Signature, ways: Sequence[Way], shown: Sequence[Way] = ()
    ) -> None:
        self.signature, self._ways, self._shown = signature, ways, shown or ways
        self._lowered: dict[Way, list[Variant]] = {}

    @property
    def first(self) -> Variant:
        """The one that stands for the kernel."""
        return next(self._variants(self._shown))

    def needs_before(self, chosen: Variant) -> tuple[str, ...]:
        """Of the variants that are preferred to it."""
        needs = []
        for way in self._ways:
            if way in self._lowered:
                if (
                    any(chosen in self._lowered.get(spare, ()) for spare in way.spares)
                    and not self._lowered[way]
                ):
                    break
                earlier = list(takewhile(lambda x: x is not chosen, self._lowered[way]))
                needs += [str(variant.program.condition) for variant in earlier]
                if len(earlier) < len(self._lowered[way]):
                    break
            else:
                needs.append(f"{way.layout} inputs{'' if way.when is None else f' and {way.when}'}")
        return tuple(needs)

    def __iter__(self) -> Iterator[Variant]:
        return self._variants(self._ways)

    def choose(
        self, layouts: Sequence[Layout], given: Point, before_proof: Notice | None = None
    ) -> tuple[Variant, Point]:
        """The first proved variant that accepts the call, and the call's sizes."""

        def suited_to(sizes: Point) -> Iterator[Variant]:
            return self._variants(self._ways, lambda x: x.may_suit(layouts, sizes), before_proof)

        return admit(self.signature, suited_to, layouts, given)

    def _variants(
        self,
        ways: Sequence[Way],
        suits: Callable[[Way], bool] | None = None,
        before_proof: Notice | None = None,
    ) -> Iterator[Variant]:
        pending, seen = list(reversed(ways)), set[Way]()
        while pending:
            if (way := pending.pop()) in seen or not (suits or self._is_possible)(way):
                continue
            seen.add(way)
            with LOCK, sharing():
                if way not in self._lowered:
                    self._lowered[way] = self._lower(way, before_proof)
            pending += () if self._lowered[way] else reversed(way.spares)
            for variant in self._lowered[way]:
                yield variant
                if variant.program.condition is TRUE:
                    return

    def _is_possible(self, way: Way) -> bool:
        if way.when is None or way in self._lowered:
            return True
        try:
            with LOCK:
                find_example([*(need.condition for need in self.signature.requirements), way.when])
        except InputError:  # which is how it says that no values meet them
            return False
        return True

    def _lower(self, way: Way, before_proof: Notice | None) -> list[Variant]:
        try:
            program = way.lower()
        except ScheduleError:
            if way.when is None:
                raise
            return []  # the schedule does not suit this fusion
        if before_proof is not None:
            before_proof(replace(program, index_type="int32"))
        checker = Checker(program)
        if way.when is None:
            return [Variant(each, checker) for each in _by_index_type(checker)]
        return self._shortcut(checker)

    def _shortcut(self, checker: Checker) -> list[Variant]:
        """In 32 bits only. What it needs beyond the signature becomes its condition."""
        program = _by_index_type(checker)[0]
        given = {requirement.condition for requirement in self.signature.requirements}
        extra = [fact for fact in program.assumptions if fact not in given]
        variant = Variant(
            replace(program, condition=conjunction([*extra, program.condition])), checker
        )
        return [variant] if variant.unproved is None else []


def _by_index_type(checker: Checker) -> list[Program]:
    program, largest, found = checker.survey.program, checker.survey.largest_integer, []
    loads = (load for load in loads_in(program.body) if load.buffer in program.inputs)
    layouts = conjunction(dict.fromkeys(need for load in loads for need in layouts_needed(load)))
    is_small = fitting(largest, "int32")
    if fold(is_small) is TRUE:
        return [replace(program, index_type="int32", condition=layouts)]
    if fold(is_small) is not FALSE:
        found.append(
            replace(program, index_type="int32", condition=conjunction([layouts, is_small]))
        )
    limit = Requirement(fitting(largest, "int64"), "Indices must fit 64 bits")
    return [
        *found,
        replace(program, requirements=(*program.requirements, limit), condition=layouts),
    ]
