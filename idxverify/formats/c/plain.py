"""C text as a plain expression, for callers that have no use for the widths of undeclared names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from idxverify.arith import Scope, follows
from idxverify.arith.interval import INF
from idxverify.errors import InputError
from idxverify.expr import TRUE, Expr, Op, defined, rewrite, substitute, var, variables
from idxverify.expr.machine import IntType, without_wraps
from idxverify.formats.c.builtins import launch_facts
from idxverify.formats.c.read import Declarations, Licence, Reading
from idxverify.formats.c.source import Source, when_reached
from idxverify.formats.c.text import read_text
from idxverify.formats.c.types import (
    NARROW_BYTES,
    WIDE_BYTES,
    at_widths,
    measured_by,
    name_of,
    widths_in,
)

OF_INDICES = Licence(exact_shifts=True, integer_fmax=True)
_MODEST = 64  # how far past its least value a size must be able to go without a wrap
_CASES = 8


def at_width(root: Expr, size: int) -> Expr:
    """With every undeclared name of this many bytes."""
    widths = widths_in(root)
    return at_widths(root, dict.fromkeys(widths, size)) if widths else root


def without_needless_choices(root: Expr) -> Expr:
    def step(node: Expr) -> Expr:
        alike = node.op is Op.SELECT and node.args[1] is node.args[2]
        return node.args[1] if alike and defined(node.args[0]) is TRUE else node

    return rewrite(root, step)


def parse_c(text: str) -> Expr:
    """With undeclared names as int64_t, wherever no int64_t operation overflows."""
    source = Source(text, licence=Licence(exact_shifts=True))
    scope = Scope(source.facts)
    wide = at_width(source.subject, WIDE_BYTES)
    return without_wraps(wide, lambda value, type: scope.holds(type.fits(value)))


def parse_extent(text: str) -> Expr:
    """As a scheduler prints one: its numbers are sizes, which are positive and do not wrap."""
    read = read_text(text)
    value = Reading(read, Declarations([read]), replace(OF_INDICES, positive_ceildiv=True)).value
    return without_wraps(at_width(value.expr, WIDE_BYTES), lambda _, type: type.bits >= 32)


class IndexCode(NamedTuple):
    exprs: tuple[Expr, ...]
    requires: tuple[str, ...]


class IndexReader:
    """Reads guards, indices and assumptions for a check that takes sizes to be unbounded.

    What only huge sizes can wrap is taken to fit. `indices` gives names in terms of the facts'.
    """

    def __init__(
        self,
        declaring: Sequence[str],
        facts: Sequence[Expr] = (),
        indices: Mapping[str, Expr] | None = None,
    ) -> None:
        self._names = Declarations(map(read_text, declaring))
        self._facts, self._indices = facts, indices or {}

    def read(self, texts: Sequence[str]) -> IndexCode:
        trees = (text for text in map(read_text, texts) if text.tree is not None)
        readings = [Reading(text, self._names, OF_INDICES) for text in trees]
        exprs = [reading.value.expr for reading in readings]
        unbound = set(variables(*exprs)).difference(self._indices, variables(*self._facts))
        scope = Scope([*self._facts, *launch_facts(unbound)])
        for step in (step for reading in readings for step in reading.steps):
            allowed = at_width(when_reached(step, step.outcome.allowed), NARROW_BYTES)
            if not follows(scope, substitute(allowed, self._indices), _CASES):
                raise InputError(f"It may be that {step.text} {step.outcome.fault}.")
        requires: dict[str, None] = {}

        def needless(value: Expr, type: IntType) -> bool:
            index = substitute(value, self._indices)
            if scope.holds(type.fits(index)):
                return True
            if type.bits >= 32 and _only_huge_sizes_wrap(index, type, scope):
                requires[f"{value} fits {name_of(type)}."] = None
                return True
            return False

        plain = tuple(without_needless_choices(without_wraps(expr, needless)) for expr in exprs)
        if widths := widths_in(*plain):
            name = measured_by(widths[0])
            raise InputError(
                f"The meaning of this C depends on whether {name} is int or int64_t: a value that "
                f"may be negative meets an unsigned one. Cast it to int, or declare `int {name};`."
            )
        return IndexCode(plain, tuple(requires))


def _only_huge_sizes_wrap(index: Expr, type: IntType, scope: Scope) -> bool:
    if not type.signed and not scope.holds(index >= 0):
        return False
    bounds = []
    for size in map(var, variables(index)):
        low, high = scope.range(size)
        if high == INF:
            bounds.append(size <= max(low, 0) + _MODEST)
        if low == -INF:
            bounds.append(size >= min(high, 0) - _MODEST)
    modest = scope.assuming(*bounds)
    return not modest.facts.impossible and modest.holds(type.fits(index))
