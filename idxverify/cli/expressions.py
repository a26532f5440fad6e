"""The expressions among a command's options. In C, a declaration in one holds for all."""

import argparse
from collections.abc import Mapping, Sequence

from idxverify.domain import Domain
from idxverify.errors import InputError
from idxverify.expr import Expr, as_conditions, parse
from idxverify.expr.every import Fact, as_facts
from idxverify.formats.c.plain import OF_INDICES, IndexCode, IndexReader, at_width
from idxverify.formats.c.source import Source
from idxverify.formats.c.types import WIDE_BYTES
from idxverify.formats.c.values import as_truth
from idxverify.plan.axis_names import named_indices


def _reader(
    arguments: argparse.Namespace, facts: Sequence[Expr], indices: Mapping[str, Expr] | None = None
) -> IndexReader:
    options = (getattr(arguments, option, ()) for option in ("assume", "guard", "index"))
    return IndexReader([text for texts in options for text in texts], facts, indices)


def read_conditions(
    texts: Sequence[str],
    arguments: argparse.Namespace,
    facts: Sequence[Expr] = (),
    indices: Mapping[str, Expr] | None = None,
) -> IndexCode:
    """The facts tell where C's types do not matter."""
    if arguments.syntax != "c":
        return IndexCode(as_conditions(texts), ())
    code = _reader(arguments, facts, indices).read(texts)
    return code._replace(exprs=tuple(map(as_truth, code.exprs)))


def read_assumptions(arguments: argparse.Namespace) -> tuple[Expr, ...]:
    return read_conditions(arguments.assume, arguments).exprs


def read_facts(arguments: argparse.Namespace) -> tuple[Fact, ...]:
    """Those on whole arrays too."""
    return read_assumptions(arguments) if arguments.syntax == "c" else as_facts(arguments.assume)


def read_guard(domain: Domain, arguments: argparse.Namespace) -> IndexCode:
    facts = (*domain.assumptions, *domain.loop_ranges)
    return read_conditions(arguments.guard, arguments, facts, named_indices(domain, "trunc"))


def read_index(text: str, arguments: argparse.Namespace, facts: Sequence[Expr]) -> Expr:
    if arguments.syntax != "c":
        return parse(text)
    exprs = _reader(arguments, facts).read([text]).exprs
    if not exprs:
        raise InputError(f"There is no index after the declarations: {text[:80]}")
    return exprs[0]


def read_loosely(texts: Sequence[str], arguments: argparse.Namespace) -> tuple[Expr, ...]:
    """With C's undeclared names as int64_t: enough to find faults in the text, and its names."""
    if arguments.syntax != "c":
        return tuple(fact for fact in as_facts(texts) if isinstance(fact, Expr))
    return tuple(at_width(fact, WIDE_BYTES) for fact in Source(True, texts, OF_INDICES).given)
