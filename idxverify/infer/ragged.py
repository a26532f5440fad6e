"""Loops over the rows of a ragged tensor: for each sequence, from one offset to the next."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from idxverify.arith import Scope
from idxverify.expr import (
    ONE,
    ZERO,
    Expr,
    Point,
    conjunction,
    evaluate,
    flatten,
    load,
    mentions,
    product,
    substitute,
    var,
    variables,
)
from idxverify.ir import (
    Evaluate,
    Fits,
    For,
    If,
    Launch,
    Load,
    Statement,
    Store,
    loads_in,
    statements,
    stores_in,
)
from idxverify.ir.program import Program
from idxverify.ir.rewriting import expressions, map_expressions, replace_statements
from idxverify.simplifier import Simplifier


@dataclass(frozen=True, eq=False)
class Ragged:
    sequences: For
    tokens: For
    offsets: str
    rows: Expr

    @property
    def requires(self) -> tuple[str, ...]:
        end = load(self.offsets, self.sequences.extent)
        return f"{self.offsets}[0] == 0", f"{self.offsets} never falls", f"{end} == {self.rows}"

    def example(self, sizes: Point) -> Point:
        """Offsets that put every row in the first sequence. The later ones equal the second."""
        return {f"{self.offsets}[0]": 0, f"{self.offsets}[1]": evaluate(self.rows, sizes)}


def find_ragged(function: Program) -> list[Ragged]:
    """Loops that go through all of an array of offsets, and agree on its row count."""
    scope = Scope(function.assumptions)
    found = list(_candidates(function, scope))
    return [
        ragged
        for ragged in found
        if all(
            scope.holds(other.rows == ragged.rows)
            for other in found
            if other.offsets == ragged.offsets
        )
    ]


def _candidates(function: Program, scope: Scope) -> Iterator[Ragged]:
    arrays = [b for b in function.parameters if len(b.shape) == 1 and b.dtype.kind == "i"]
    for outer in (s for s in statements(function.body) if isinstance(s, For)):
        sequence = var(outer.name)
        inners = [s for s in statements(outer.body) if isinstance(s, For)]
        for array, inner in itertools.product(arrays, inners):
            length = load(array.name, sequence + 1) - load(array.name, sequence)
            whole = scope.holds(array.shape[0] == outer.extent + 1)
            if whole and scope.holds(inner.extent == length) and not scope.holds(outer.extent < 1):
                rows = _row_count(_by_row(outer, inner, array.name), function)
                yield from [Ragged(outer, inner, array.name, rows)] if rows is not None else []


def _by_row(sequences: For, tokens: For, offsets: str) -> For:
    """The inner loop with its variable counting rows from the start of the tensor."""
    within_sequence = {tokens.name: var(tokens.name) - load(offsets, var(sequences.name))}
    simplify = Simplifier(Scope())

    def rewritten(expr: Expr) -> Expr:
        return (
            simplify(substitute(expr, within_sequence)) if mentions(expr, within_sequence) else expr
        )

    return replace(tokens, body=map_expressions(_working(tokens.body), rewritten))


def _working(body: Sequence[Statement]) -> tuple[Statement, ...]:
    """Without what is there only to have its expression evaluated."""
    idle = (s for s in statements(body) if _is_idle(s))
    return replace_statements(body, dict.fromkeys(idle, ()))


def _is_idle(statement: Statement) -> bool:
    if isinstance(statement, If):
        return not statement.then and not statement.otherwise
    return isinstance(statement, Evaluate | Fits)


def _row_count(by_row: For, function: Program) -> Expr | None:
    simplify = Simplifier(Scope(function.assumptions))
    accesses: list[Load | Store] = [*stores_in(by_row.body), *loads_in(by_row.body)]
    for access in accesses:
        for index, extent in zip(access.index, access.buffer.index_extents, strict=True):
            if index is var(by_row.name):
                return extent
        position = flatten(access.index, access.buffer.index_extents)
        first, second = (substitute(position, {by_row.name: row}) for row in (ZERO, ONE))
        stride = simplify(second - first)
        plain = set(variables(stride)) <= set(function.sizes)
        if plain and Scope(function.assumptions).holds(stride >= 1):
            return simplify(product(access.buffer.shape) // stride)
    return None


def with_offsets_in_range(function: Program, found: Sequence[Ragged]) -> Program:
    """Each ragged loop under what the conditions on its offsets imply for one sequence."""
    guarded: dict[Statement, tuple[Statement, ...]] = {}
    for ragged in found:
        sequence = var(ragged.sequences.name)
        start, end = load(ragged.offsets, sequence), load(ragged.offsets, sequence + 1)
        first, last = (load(ragged.offsets, k) for k in (0, ragged.sequences.extent))
        ends = [first == 0, last == ragged.rows]
        in_range = conjunction([*ends, start >= 0, start <= end, end <= ragged.rows])
        guarded[ragged.tokens] = (If(in_range, (ragged.tokens,), line=ragged.tokens.line),)
    return _requiring(function, found, replace_statements(function.body, guarded))


def over_rows(function: Program) -> tuple[Program, list[Ragged]]:
    """With one loop over all rows for each pair of loops that uses nothing but the row."""
    found = find_ragged(function)
    joined: dict[Statement, tuple[Statement, ...]] = {}
    for ragged in found:
        by_row = replace(
            _by_row(ragged.sequences, ragged.tokens, ragged.offsets), extent=ragged.rows
        )
        if not ragged.sequences.is_ordered:
            by_row = replace(by_row, binding="parallel")
        body = _working(replace_statements(ragged.sequences.body, {ragged.tokens: (by_row,)}))
        all_by_row = len(stores_in(body)) == len(stores_in(by_row.body))
        if all_by_row and ragged.sequences.name not in variables(*expressions(body)):
            joined[ragged.sequences] = body
    found = [ragged for ragged in found if ragged.sequences in joined]
    return _requiring(function, found, replace_statements(function.body, joined)), found


def _requiring(function: Program, found: Sequence[Ragged], body: Sequence[Statement]) -> Program:
    requires = (*function.requires, *(need for ragged in found for need in ragged.requires))
    return replace(
        function,
        launches=(Launch(function.name, tuple(body)),),
        requires=tuple(dict.fromkeys(requires)),
    )
