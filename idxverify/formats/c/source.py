"""Texts that are read together, and what C's types add to what they say."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from idxverify.evidence.proof import where_defined
from idxverify.expr import (
    TRUE,
    Expr,
    ExprLike,
    Op,
    apply,
    as_expr,
    conjunction,
    disjunction,
    negate,
    postorder,
    variables,
)
from idxverify.expr.machine import INT32, INT64
from idxverify.formats.c.builtins import BUILT_INS, launch_facts
from idxverify.formats.c.read import STRICT, Declarations, Licence, Reading, Step
from idxverify.formats.c.text import Text, read_text
from idxverify.formats.c.types import NARROW_BYTES, WIDE_BYTES, at_widths, is_width, widths_in
from idxverify.formats.c.values import as_truth


def when_reached(step: Step, condition: Expr) -> Expr:
    return condition if step.reached is TRUE else apply(Op.OR, negate(step.reached), condition)


def operations_are_allowed(steps: Iterable[Step]) -> list[Expr]:
    return [when_reached(s, s.outcome.allowed) for s in steps if s.outcome.allowed is not TRUE]


class Source:
    """A subject and its assumptions. A declaration in any of them holds for all."""

    def __init__(
        self, subject: ExprLike, assume: Sequence[ExprLike] = (), licence: Licence = STRICT
    ) -> None:
        first, *others = parts = [_text_or_expr(part) for part in (subject, *assume)]
        self.names = Declarations(part for part in parts if isinstance(part, Text))
        self.reading = Reading(first, self.names, licence) if isinstance(first, Text) else None
        self.subject = self.reading.value.expr if self.reading else as_expr(subject)
        self._licence = licence
        self.steps = self.reading.steps if self.reading else []
        self.given = tuple(
            self._fact(part) for part in others if isinstance(part, Expr) or part.tree is not None
        )
        self._roots = (self.subject, *self.given, *(step.outcome.exact for step in self.steps))

    def _fact(self, part: Text | Expr) -> Expr:
        """Its signed arithmetic is exact: `m * n < 3000000000` must not tell that m * n fits."""
        if isinstance(part, Expr):
            return as_truth(part)
        reading = Reading(part, self.names, self._licence)
        return conjunction([*operations_are_allowed(reading.steps), reading.value.truth])

    @cached_property
    def _leaves(self) -> list[Expr]:
        leaves = (node for node in postorder(*self._roots) if node.op in (Op.VAR, Op.LOAD))
        return [leaf for leaf in leaves if not is_width(leaf) and leaf.name not in BUILT_INS]

    @cached_property
    def facts(self) -> tuple[Expr, ...]:
        """The assumptions, the limits of a launch, and the ranges of declared types."""
        types = ((leaf, self.names.type_of(leaf)) for leaf in self._leaves)
        ranges = (where_defined(type.narrow.fits(leaf)) for leaf, type in types if not type.widths)
        return (*self.given, *launch_facts(variables(*self._roots)), *ranges)

    def open_widths(self, *claims: Expr) -> list[Expr]:
        """Those on which the meaning of the claims or of the assumptions depends."""
        return widths_in(*claims, *self.given)

    def type_facts(self, open_widths: Sequence[Expr]) -> list[Expr]:
        """The ranges of undeclared names. A width that is not open is 8, which allows the most."""
        narrow = {width: [width == NARROW_BYTES] for width in open_widths}
        facts = []
        for leaf in self._leaves:
            for width in self.names.type_of(leaf).widths:
                facts.append(where_defined(INT64.fits(leaf)))
                if width in narrow:
                    narrow[width].append(where_defined(INT32.fits(leaf)))
        choices = (disjunction([w == WIDE_BYTES, conjunction(narrow[w])]) for w in open_widths)
        return [*facts, *choices]

    def facts_at(self, sizes: Mapping[Expr, int]) -> list[Expr]:
        """What more is known once these widths are settled."""
        narrow = {width for width, size in sizes.items() if size == NARROW_BYTES}
        leaves = (x for x in self._leaves if narrow.intersection(self.names.type_of(x).widths))
        allowed = (at_widths(fact, sizes) for fact in operations_are_allowed(self.steps))
        return [*map(where_defined, [*map(INT32.fits, leaves), *allowed]), *self.no_overflow(sizes)]

    def no_overflow(self, sizes: Mapping[Expr, int]) -> list[Expr]:
        """That no signed operation of the subject overflows, with these widths settled.

        None of this excludes a point at which the subject divides by zero.
        """
        facts = []
        for step in self.steps:
            for in_range in () if step.outcome.wraps else step.outcome.in_range:
                if (fact := at_widths(when_reached(step, in_range), sizes)) is not TRUE:
                    facts.append(where_defined(fact))
        return list(dict.fromkeys(facts))

    def machine_facts(self, open_widths: Sequence[Expr]) -> tuple[Expr, ...]:
        """All that holds in a run of the subject in which nothing overflows."""
        every = widths_in(*(fact for step in self.steps for fact in step.outcome.in_range))
        wide = dict.fromkeys(set(every).difference(open_widths), WIDE_BYTES)
        return (*self.facts, *self.type_facts(open_widths), *self.no_overflow(wide))


def _text_or_expr(part: ExprLike) -> Text | Expr:
    return read_text(part) if isinstance(part, str) else as_expr(part)
