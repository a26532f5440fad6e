"""Making new loop IR from old."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import cast

from idxverify.expr import Expr
from idxverify.ir.nodes import (
    Body,
    Compute,
    Evaluate,
    Fits,
    For,
    Gather,
    If,
    IndexValue,
    Load,
    Lookup,
    Statement,
    Store,
    Value,
    values,
)


def nested(loops: Sequence[For], body: Body) -> Body:
    """The body within these loops, the first outermost. Their own bodies are dropped."""
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def replace_statements(body: Sequence[Statement], new: Mapping[Statement, Body]) -> Body:
    found: list[Statement] = []
    for statement in body:
        if statement in new:
            found += new[statement]
        elif isinstance(statement, For):
            found.append(replace(statement, body=replace_statements(statement.body, new)))
        elif isinstance(statement, If):
            then, otherwise = (
                replace_statements(arm, new) for arm in (statement.then, statement.otherwise)
            )
            found.append(replace(statement, then=then, otherwise=otherwise))
        else:
            found.append(statement)
    return tuple(found)


def map_expressions(body: Sequence[Statement], change: Callable[[Expr], Expr]) -> Body:
    def mapped(statement: Statement) -> Statement:
        match statement:
            case For():
                inner = map_expressions(statement.body, change)
                return replace(statement, extent=change(statement.extent), body=inner)
            case If():
                return replace(
                    statement,
                    condition=change(statement.condition),
                    then=map_expressions(statement.then, change),
                    otherwise=map_expressions(statement.otherwise, change),
                )
            case Store():
                index = tuple(map(change, statement.index))
                return replace(statement, index=index, value=_map_value(statement.value, change))
            case Evaluate():
                return replace(statement, expr=change(statement.expr))
            case Fits():
                return replace(statement, expr=change(statement.expr), when=change(statement.when))
        return statement

    return tuple(map(mapped, body))


def _map_value(root: Value, change: Callable[[Expr], Expr]) -> Value:
    new: dict[Value, Value] = {}
    for value in values(root):
        match value:
            case Load():
                index = tuple(map(change, value.index))
                new[value] = replace(value, index=index, guard=change(value.guard))
            case IndexValue():
                new[value] = replace(value, expr=change(value.expr))
            case Compute():
                new[value] = replace(value, operands=tuple(new[arg] for arg in value.operands))
            case Lookup():
                extent, guard = change(value.extent), change(value.guard)
                new[value] = Lookup(value.name, new[value.value], extent, guard)
            case Gather():
                new[value] = Gather(cast(Lookup, new[value.lookup]), new[value.element])
            case _:
                new[value] = value
    return new[root]


def expressions(body: Sequence[Statement]) -> list[Expr]:
    found: dict[Expr, Expr] = {}
    map_expressions(body, lambda expr: found.setdefault(expr, expr))
    return list(found)
