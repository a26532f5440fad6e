"""C text as a plain expression, for callers that have no use for the widths of undeclared names."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.arith.interval import INF
from idxverify.errors import InputError
from idxverify.expr import TRUE, Expr, Op, defined, rewrite, substitute, variables
from idxverify.expr.machine import INT64, IntType, without_wraps
from idxverify.formats.c.builtins import launch_facts
from idxverify.formats.c.read import Declarations, Reading
from idxverify.formats.c.source import Source
from idxverify.formats.c.text import read_text
from idxverify.formats.c.types import WIDE_BYTES, at_widths, measured_by, name_of, widths_in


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
    source = Source(text)
    scope = Scope(source.facts)

    def needless(value: Expr, type: IntType) -> bool:
        return (type == INT64 and value.op is Op.SHL) or scope.holds(type.fits(value))

    return without_wraps(at_width(source.subject, WIDE_BYTES), needless)


def parse_extent(text: str) -> Expr:
    """As a scheduler prints one: its numbers are sizes, which are positive and do not wrap."""
    read = read_text(text)
    value = Reading(read, Declarations([read]), positive_ceildiv=True).value
    return without_wraps(at_width(value.expr, WIDE_BYTES), lambda _, type: type.bits >= 32)


class IndexCode(NamedTuple):
    exprs: tuple[Expr, ...]
    requires: tuple[str, ...]


def parse_index_code(
    texts: Sequence[str], facts: Sequence[Expr] = (), indices: Mapping[str, Expr] | None = None
) -> IndexCode:
    """Guards, indices or assumptions, for a check that takes sizes to be unbounded.

    What only huge sizes can wrap is taken to fit. `indices` gives names in terms of the facts'.
    """
    read = list(map(read_text, texts))
    names = Declarations(read)
    exprs = [Reading(text, names).value.expr for text in read if text.tree is not None]
    unbound = set(variables(*exprs)).difference(indices or (), variables(*facts))
    scope = Scope([*facts, *launch_facts(unbound)])
    requires: dict[str, None] = {}

    def needless(value: Expr, type: IntType) -> bool:
        index = substitute(value, indices or {})
        if scope.holds(type.fits(index)):
            return True
        low, high = scope.range(index)
        from_below = scope.holds(index >= type.low) or (type.signed and low == -INF)
        if type.bits < 32 or not from_below or type.high < high < INF:
            return False
        requires[f"{value} fits {name_of(type)}."] = None
        return True

    plain = tuple(without_needless_choices(without_wraps(expr, needless)) for expr in exprs)
    if widths := widths_in(*plain):
        name = measured_by(widths[0])
        raise InputError(
            f"The meaning of this C depends on whether {name} is int or int64_t: a value that may "
            f"be negative meets an unsigned one. Cast that to int, or declare `int {name};` first."
        )
    return IndexCode(plain, tuple(requires))
