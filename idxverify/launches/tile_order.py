"""A grid whose programs take their tiles in a shuffled order, as one that takes them in turn.

A matrix product groups its programs for the cache's sake. If that order is proved to give each tile
to one program, the two grids make the same accesses, and the plain one is far easier to prove.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from idxverify.arith import Scope
from idxverify.evidence.query import Query
from idxverify.expr import (
    Expr,
    Op,
    apply,
    conjunction,
    mentions,
    postorder,
    product,
    rewrite,
    var,
    variables,
    with_args,
    within,
)
from idxverify.ir import BLOCK_AXES, Body, Fits, For, If, Statement, stores_in
from idxverify.ir.rewriting import expressions, map_expressions, nested
from idxverify.prover import decide
from idxverify.prover.iter_map import IterMap

_FLOORED = {Op.TRUNCDIV: Op.DIV, Op.TRUNCMOD: Op.MOD}
_DIVISIONS = (*_FLOORED, *_FLOORED.values())
_Extents = tuple[tuple[str, Expr], ...]

_ANY_SIZES = Scope([])
_TILES = var("tile.0"), var("tile.1")


def in_plain_order(body: Body, facts: Sequence[Expr], budget: int) -> Body | None:
    """None unless its stores show such an order."""
    grid = []
    while len(body) == 1 and isinstance(loop := body[0], For) and loop.binding in BLOCK_AXES:
        grid.append(loop)
        body = loop.body
    sizes, programs = set(variables(*facts)), [loop.name for loop in grid]
    indices = (at for store in stores_in(body) for at in store.index)
    tiles = list(dict.fromkeys(x for at in indices for x in _shuffled(at, programs, sizes)))
    shuffling = [loop for loop in grid if any(mentions(x, [loop.name]) for x in tiles)]
    if len(tiles) != 2 or (counts := _counts(tiles, shuffling, facts, budget)) is None:
        return None
    names, gone = dict(zip(tiles, _TILES, strict=True)), [loop.name for loop in shuffling]

    def by_tile(expr: Expr) -> Expr:
        return _replaced(expr, names.get)

    def is_on_the_way(statement: Statement) -> bool:
        return isinstance(statement, Fits) and mentions(by_tile(statement.expr), gone)

    on_tiles = map_expressions(_only(body, lambda x: not is_on_the_way(x)), by_tile)
    if not set(gone).isdisjoint(variables(*expressions(on_tiles))):
        return None
    loops = [loop for loop in grid if loop.name not in gone]
    loops += [For(tile.name, count, ()) for tile, count in zip(_TILES, counts, strict=True)]
    unordered = [replace(loop, binding="parallel") for loop in loops]
    return (*nested(grid, _only(body, is_on_the_way)), *nested(unordered, on_tiles))


def _shuffled(index: Expr, programs: Sequence[str], sizes: set[str]) -> Iterator[Expr]:
    """Its largest unscaled parts that depend on the program alone, through a varying divisor."""
    nodes = postorder(index)
    if not any(x.op in _DIVISIONS and mentions(x.args[1], programs) for x in nodes):
        return
    is_scaled = index.op is Op.MUL and not all(mentions(x, programs) for x in index.args)
    if set(variables(index)) <= {*programs, *sizes} and not is_scaled:
        yield index
    else:
        yield from (tile for arg in index.args for tile in _shuffled(arg, programs, sizes))


def _counts(
    tiles: Sequence[Expr], loops: Sequence[For], facts: Sequence[Expr], budget: int
) -> tuple[Expr, ...] | None:
    """Of the tiles along each axis. Each quotient of sizes gets a name, so one proof serves all."""
    scope, programs = Scope(facts), [loop.name for loop in loops]
    by_form: dict[object, Expr] = {}
    meanings: dict[Expr, Expr] = {}

    def named(node: Expr) -> Expr | None:
        if node.op is not Op.DIV or mentions(node, programs) or not scope.holds(node >= 1):
            return None
        name = by_form.setdefault(_ANY_SIZES.normal(node), var(f"count.{len(by_form)}"))
        meanings.setdefault(name, node)
        return name

    indices = tuple(_replaced(tile, named) for tile in tiles)
    counts = (*meanings, *meanings)[:2]  # a square has one name for both
    # The launcher may have simplified the grid's size, by what it has seen of the sizes.
    if len(loops) == 1 and scope.holds(loops[0].extent == product(meanings[x] for x in counts)):
        extents: _Extents = ((loops[0].name, product(counts)),)
    else:
        extents = tuple((loop.name, _replaced(loop.extent, named)) for loop in loops)
    shape = _matched_shape(indices, extents, tuple(meanings), budget)
    return shape and tuple(meanings[count] for count in shape)


@lru_cache(maxsize=32)
def _matched_shape(
    indices: tuple[Expr, ...],
    extents: _Extents,
    counts: tuple[Expr, ...],
    budget: int,
) -> tuple[Expr, ...] | None:
    positive = [count >= 1 for count in counts]
    inside = (*positive, *(within(var(name), extent) for name, extent in extents))
    if not set(variables(*indices, *inside)) <= {*dict(extents), *variables(*counts)}:
        return None

    def floored(node: Expr) -> Expr:
        if node.op not in _FLOORED:
            return node
        is_natural = Query(conjunction([node.args[0] >= 0, node.args[1] >= 1]), inside)
        is_proved = decide(is_natural, budget=budget).status == "proved"
        return apply(_FLOORED[node.op], *node.args) if is_proved else node

    plain = [rewrite(index, floored) for index in indices]
    mapping = IterMap(
        plain, {var(name): extent for name, extent in extents}, assume=positive, budget=budget
    )
    shapes = itertools.permutations((*counts, *counts)[:2], 2)
    return next((x for x in shapes if mapping.bijective(x).status == "proved"), None)


def _replaced(expr: Expr, new: Callable[[Expr], Expr | None]) -> Expr:
    """From the outside in, so that a part is replaced whole."""
    found: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in found:
            whole = new(node)
            found[node] = with_args(node, list(map(visit, node.args))) if whole is None else whole
        return found[node]

    return visit(expr)


def _only(body: Body, is_kept: Callable[[Statement], bool]) -> Body:
    """Those statements, with the loops and branches around them."""
    kept: list[Statement] = []
    for statement in body:
        if isinstance(statement, For):
            inner = _only(statement.body, is_kept)
            kept += [replace(statement, body=inner)] if inner else []
        elif isinstance(statement, If):
            then, otherwise = (_only(arm, is_kept) for arm in (statement.then, statement.otherwise))
            kept += (
                [replace(statement, then=then, otherwise=otherwise)] if then or otherwise else []
            )
        elif is_kept(statement):
            kept.append(statement)
    return tuple(kept)
