"""Simplifying C text, and printing C."""

import itertools
from collections.abc import Iterator

from idxverify.arith import Scope, follows
from idxverify.evidence.query import Query
from idxverify.expr import Expr, defined, postorder
from idxverify.expr.machine import INT128, IntType, without_wraps
from idxverify.expr.walk import check_nesting
from idxverify.formats.c.plain import at_width, without_needless_choices
from idxverify.formats.c.source import Source
from idxverify.formats.c.types import NARROW_BYTES, WIDE_BYTES, at_widths, widths_in
from idxverify.formats.c.write import Writer
from idxverify.prover import find_example
from idxverify.simplifier import Simplifier
from idxverify.simplifier.c_division import with_c_division
from idxverify.simplifier.cost import Costs

_SIZES = (NARROW_BYTES, WIDE_BYTES)
_MOST_WIDTHS = 6
_CASES = 4


def _usable_facts(source: Source) -> list[Expr]:
    """Assumptions that no values are known to meet go unused, since anything might follow."""
    check_nesting(source.subject, *source.facts)
    if find_example(source.facts).point is None:
        return []
    return [*source.facts, *source.type_facts(())]


def write_c(source: Source, expr: Expr) -> str:
    """`expr` is the source's subject, or stands where that is evaluated without overflow."""
    facts = [*_usable_facts(source), defined(source.subject)]
    return Writer(source, facts).text(expr)


def simplify_c(source: Source) -> Expr:
    """The cheapest form found that overflows nowhere but where the text does."""
    root, facts = source.subject, _usable_facts(source)
    scope = Scope(facts).assuming(defined(root))
    if scope.facts.impossible:
        return root

    def needless(value: Expr, type: IntType) -> bool:
        return scope.holds(type.fits(value))

    plain = without_needless_choices(without_wraps(root, needless))
    forms = [with_c_division(form, scope) for form in _simpler(source, plain, scope)]
    for form in sorted(filter(_has_small_constants, forms), key=Costs()):
        writer = Writer(source, [*facts, defined(root)])
        writer.text(form)
        if Costs()(form) <= Costs()(plain) and not writer.may_overflow:
            return form
    return plain


def _has_small_constants(form: Expr) -> bool:
    return all(abs(node.value) <= INT128.high for node in postorder(form))


def _simpler(source: Source, root: Expr, scope: Scope) -> Iterator[Expr]:
    if not (widths := widths_in(root)):
        yield Simplifier(scope)(root)
    elif len(widths) <= _MOST_WIDTHS:
        # The form for one choice of types is a guess for all of them.
        guesses = [Simplifier(scope)(at_width(root, size)) for size in _SIZES]
        for sizes in itertools.product(_SIZES, repeat=len(widths)):
            chosen = dict(zip(widths, sizes, strict=True))
            typed, value = scope.assuming(*source.facts_at(chosen)), at_widths(root, chosen)
            guesses = [
                guess
                for guess in dict.fromkeys(guesses)
                if follows(typed, Query(guess == value, ()).goal, _CASES)
            ]
            if not guesses:
                return
        yield from guesses
