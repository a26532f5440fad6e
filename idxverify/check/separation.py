"""When no barrier may stand between two executions in one block.

All threads of a block pass the same barriers, so that depends only on the two places in the
program's order. Each condition here is necessary, and exact if a loop's turns are alike.
"""

from collections.abc import Iterator, Mapping, Sequence

from idxverify.check.execution import Execution, equal, loops_down_to, shared_depth
from idxverify.expr import (
    FALSE,
    TRUE,
    ZERO,
    Expr,
    conjunction,
    disjunction,
    fold_top,
    negate,
    substitute,
)
from idxverify.ir import PARALLEL_AXES, Barrier, For, If, Statement
from idxverify.ir.nodes import has_barrier


def unseparated(a: Execution, b: Execution) -> Iterator[Expr]:
    """Cases, of which one holds wherever no barrier stands between two executions of one grid."""
    assert a.grid is not None
    depth, same_turn = shared_depth(a.site, b.site), list[Expr]()
    for level, loop in loops_down_to(a.site, depth):
        if level >= a.grid.depth and loop.is_ordered and has_barrier(loop.body):
            for first, second in ((a, b), (b, a)):
                yield _all(*same_turn, _across_turns(first, second, level, loop))
            same_turn += equal(a.point, b.point, [loop.name])
    yield _all(*same_turn, _within_a_turn(a, b, depth))


def _within_a_turn(a: Execution, b: Execution, depth: int) -> Expr:
    first, second = sorted((a, b), key=lambda each: each.site.context.path[depth][1])
    (body, start), (other_body, stop) = (x.site.context.path[depth] for x in (first, second))
    if body is not other_body or start == stop:  # two arms of a branch, or one statement
        return TRUE
    between = _passes(body[start + 1 : stop], first)
    return _all(_to_the_end(first, depth + 1), between, _from_the_start(second, depth + 1))


def _across_turns(first: Execution, second: Execution, level: int, loop: For) -> Expr:
    earlier, later = first.point[loop.name], second.point[loop.name]
    start, stop = (x.site.context.path[level + 1][1] for x in (first, second))
    return _all(
        earlier < later,
        _to_the_end(first, level + 2),
        _passes(loop.body[start + 1 :], first),
        _any(later == earlier + 1, _passes(loop.body, second, {loop.name: earlier + 1})),
        _passes(loop.body[:stop], second),
        _from_the_start(second, level + 2),
    )


def _to_the_end(execution: Execution, depth: int) -> Expr:
    """That it meets no barrier in what is left of the bodies from this depth in."""
    path, parts = execution.site.context.path, []
    for level in reversed(range(depth, len(path))):
        body, position = path[level]
        parts.append(_passes(body[position + 1 :], execution))
        if (loop := _ordered_loop(execution, level - 1)) is not None:
            following = execution.point[loop.name] + 1
            is_last = following >= execution.at(loop.extent)
            parts.append(_any(is_last, _passes(body, execution, {loop.name: following})))
    return _all(*parts)


def _from_the_start(execution: Execution, depth: int) -> Expr:
    """That it has met no barrier in the bodies from this depth in."""
    path, parts = execution.site.context.path, []
    for level in range(depth, len(path)):
        body, position = path[level]
        if (loop := _ordered_loop(execution, level - 1)) is not None:
            turn = execution.point[loop.name]
            parts.append(_any(turn == 0, _passes(body, execution, {loop.name: turn - 1})))
        parts.append(_passes(body[:position], execution))
    return _all(*parts)


def _ordered_loop(execution: Execution, level: int) -> For | None:
    body, position = execution.site.context.path[level]
    return loop if isinstance(loop := body[position], For) and loop.is_ordered else None


def _passes(
    body: Sequence[Statement], by: Execution, changed: Mapping[str, Expr] | None = None
) -> Expr:
    """That the execution's thread runs these statements and meets no barrier."""
    changed = changed or {}
    point, parts = {**by.point, **changed}, []
    for statement in (statement for statement in body if has_barrier([statement])):
        match statement:
            case Barrier():
                return FALSE
            case If():
                test = substitute(statement.condition, point)
                parts.append(_any(negate(test), _passes(statement.then, by, changed)))
                parts.append(_any(test, _passes(statement.otherwise, by, changed)))
            case For(name, _, inner, binding) if binding in PARALLEL_AXES:
                parts.append(_passes(inner, by, {**changed, name: by.thread[binding]}))
            case For(name, extent, inner):
                is_empty = fold_top(substitute(extent, point) < 1)
                parts.append(_any(is_empty, _passes(inner, by, {**changed, name: ZERO})))
    return _all(*parts)


def _all(*conditions: Expr) -> Expr:
    return FALSE if any(part is FALSE for part in conditions) else conjunction(conditions)


def _any(*conditions: Expr) -> Expr:
    return TRUE if any(part is TRUE for part in conditions) else disjunction(conditions)
