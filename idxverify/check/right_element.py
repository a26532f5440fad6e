"""That each output element is what the specification says: same inputs, same operations.

A buffer's hint says which tensor it holds. Each store is compared with that tensor's definition,
as far down as the loads, and a load may then be taken for the element that it asks for. Terms of a
total may be joined in any order.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from idxverify.check import bounds, exactly_once, on_chip
from idxverify.check.context import Context
from idxverify.check.obligation import Obligation, unmet
from idxverify.check.survey import Survey
from idxverify.check.totals import term_of
from idxverify.evidence.verdict import Verdict
from idxverify.expr import TRUE, Expr, conjunction, conjuncts, flatten, negate, var, within
from idxverify.ir import Buffer, Compute, Constant, Gather, IndexValue, Load, Store, Value
from idxverify.ir.definitions import (
    Computed,
    Counted,
    Definition,
    Gathered,
    Given,
    Index,
    JoinedParts,
    Moved,
    Operand,
    Uniform,
)
from idxverify.ir.hints import Element, StoreHint
from idxverify.ir.nodes import choice


def obligations(survey: Survey) -> Iterator[Obligation]:
    if survey.program.specification:
        statement = "each output element is computed as the fusion defines it"
        yield Obligation(statement, partial(_steps, survey), ("value",))


def _steps(survey: Survey) -> Iterator[Verdict]:
    program, hints = survey.program, survey.program.hints
    held = [hints.stores[b].holds if b in hints.stores else None for b in program.outputs]
    if list(map(id, held)) != list(map(id, program.specification)):
        yield unmet("a hint says that each output holds its tensor")
        return
    for buffer, tensor in zip(program.outputs, program.specification, strict=True):
        yield from _equal(survey.root, buffer.shape, tensor.shape)
    for buffer, hint in hints.stores.items():
        for site, store in survey.stores_to(buffer) if buffer in survey.accesses else ():
            yield from _stores_its_element(survey, site.context, store, hint)
    for source in (bounds, exactly_once, on_chip):
        yield from (each.verdict for each in survey.obligations(source.obligations))


def _stores_its_element(
    survey: Survey, context: Context, store: Store, hint: StoreHint
) -> Iterator[Verdict]:
    tensor = hint.holds
    if tensor is None or len(hint.element) != len(tensor.shape):
        yield unmet(f"a hint says which element {store.buffer.name} gets")
        return
    if store.buffer.dtype != tensor.dtype or store.is_atomic:
        yield unmet(f"{store.buffer.name} has its tensor's type, and plain stores")
    if store.buffer.memory == "global":
        yield context.decide(conjunction(map(within, hint.element, tensor.shape)))
        yield from _equal(context, store.index, [_position(store.buffer, hint.element, tensor)])
    wanted = Operand(tensor, hint.element)
    if hint.reduced is not None:
        if (term := term_of(survey, store, hint)) is None:
            yield unmet(f"{store.buffer.name} runs over the terms of its total")
            return
        wanted = term
    yield from _Comparison(survey).steps(_Pair(store.value, wanted.tensor, wanted.at, context))


def _position(buffer: Buffer, element: Index, tensor: Definition) -> Expr:
    return flatten(element, tensor.shape) if buffer.spacing is None else buffer.position(element)


class _Pair(NamedTuple):
    """A value that should be an element, wherever the context holds."""

    value: Value
    tensor: Definition
    at: Index
    context: Context


class _Comparison:
    def __init__(self, survey: Survey) -> None:
        self._inputs, self._hints = survey.program.inputs, survey.program.hints
        self._pending: list[_Pair] = []

    def steps(self, first: _Pair) -> Iterator[Verdict]:
        seen: set[tuple[object, ...]] = set()
        self._pending.append(first)
        while self._pending:
            pair = self._pending.pop()
            key = (pair.value, pair.tensor, *pair.at, None, *pair.context.facts)
            if key not in seen:
                seen.add(key)
                yield from self._compare(pair)

    def _compare(self, pair: _Pair) -> Iterator[Verdict]:
        value, tensor = pair.value, pair.tensor
        if value.dtype != tensor.dtype:
            yield unmet(f"a value is {tensor.dtype}, not {value.dtype}")
        elif isinstance(value, Load) and self._holds(value.buffer, tensor):
            yield from self._reads_the_element(value, pair)
        elif isinstance(tensor, Moved):
            yield from self._follow_the_move(tensor.sources(pair.at), pair)
        elif isinstance(tensor, Computed) and _applies(value, tensor.function):
            assert isinstance(value, Compute)
            operands = tensor.operands(pair.at)
            if len(operands) != len(value.operands):
                yield unmet(f"{tensor.function} has {len(operands)} operands")
            for argument, operand in zip(value.operands, operands, strict=False):
                self._expect(argument, operand, pair.context, tensor.shape)
        elif isinstance(tensor, Uniform) and type(value) is type(tensor.value):
            yield from _same_scalar(value, tensor.value, pair.context)
        elif isinstance(tensor, Gathered) and isinstance(value, Gather):
            lookup, context = value.lookup, pair.context
            yield from _equal(context, [lookup.extent], [tensor.extent])
            yield from _implied(context, lookup.guard)  # or a bad index might go unreported
            self._expect(lookup.value, tensor.index(pair.at), context)
            source = tensor.source(pair.at, var(lookup.name))
            self._expect(value.element, source, context.looking_up(lookup))
        elif isinstance(tensor, Counted) and isinstance(value, IndexValue):
            yield from _same_scalar(
                value, IndexValue(tensor.value_at(pair.at), value.dtype), pair.context
            )
        elif (parts := _as_choice(value)) and not _is_settled(value, pair.context):
            test, *arms = parts
            for arm, taken in zip(arms, (test, negate(test)), strict=True):
                if not pair.context.shows(negate(taken)):
                    self._pending.append(
                        pair._replace(value=arm, context=pair.context.given(taken))
                    )
        else:
            yield unmet("each value comes from the operation and the operands that define it")

    def _expect(self, value: Value, operand: Operand, context: Context, after: Index = ()) -> None:
        shape = operand.tensor.shape
        if list(map(id, shape)) != list(map(id, after)):
            context = context.reaching([Element(operand.at, shape)])
        self._pending.append(_Pair(value, operand.tensor, operand.at, context))

    def _holds(self, buffer: Buffer, tensor: Definition) -> bool:
        if buffer in self._inputs:
            is_it = isinstance(tensor, Given) and self._inputs.index(buffer) == tensor.number
            return is_it and list(map(id, buffer.shape)) == list(map(id, tensor.shape))
        held = hint.holds if (hint := self._hints.stores.get(buffer)) else None
        return held is tensor or (isinstance(held, JoinedParts) and held.parts.total is tensor)

    def _reads_the_element(self, load: Load, pair: _Pair) -> Iterator[Verdict]:
        context = pair.context
        yield from _implied(context, load.guard)
        if load.buffer.spacing is not None:  # where being in bounds does not keep it out of a gap
            if len(pair.at) != len(load.buffer.shape):
                yield unmet(f"an element of {load.buffer.name} has its shape")
                return
            yield context.decide(conjunction(map(within, pair.at, load.buffer.shape)))
        position = (_position(load.buffer, pair.at, pair.tensor),)
        if load.buffer.memory == "global":
            yield from _equal(context, load.index, pair.at if load.buffer.strided else position)
        elif (read := self._hints.reads.get(load)) is None:
            yield unmet("a hint says which element each read on chip wants")
        else:
            is_flat = self._hints.stores[load.buffer].holds is not pair.tensor
            yield from _equal(context, read.element, position if is_flat else pair.at)

    def _follow_the_move(self, sources: Sequence[Operand], pair: _Pair) -> Iterator[Verdict]:
        value, context = pair.value, pair.context
        for source in sources:
            condition = source.condition
            if context.scope.holds(condition):
                self._expect(value, source, context)
                return
            if context.scope.holds(negate(condition)):
                continue
            if (parts := _as_choice(value)) is not None:
                test, then, otherwise = parts
                same = [*_implied(context, condition, test), *_implied(context, test, condition)]
                if all(step.status == "proved" for step in same):
                    yield from same
                    self._expect(then, source, context.guarded(test))
                    neither = conjunction(dict.fromkeys(map(negate, (test, condition))))
                    value, context = otherwise, context.guarded(neither)
                    continue
            if (never := context.decide(negate(condition))).status == "proved":
                yield never
                continue
            always = context.decide(condition)
            yield from (always,) if always.status == "proved" or parts is None else same
            self._expect(value, source, context)
            return
        yield unmet("some source applies")


def _applies(value: Value, function: str) -> bool:
    return isinstance(value, Compute) and value.function == function


def _is_settled(value: Value, context: Context) -> bool:
    return isinstance(value, Load) and set(conjuncts(value.guard)) <= set(context.facts)


def _as_choice(value: Value) -> tuple[Expr, Value, Value] | None:
    """A load is zero where its guard fails. Where it holds, the load stays as it is."""
    if isinstance(value, Load) and value.guard is not TRUE:
        return value.guard, value, Constant(value.dtype.type(0), value.dtype)
    return choice(value)


def _same_scalar(value: Value, wanted: Value, context: Context) -> Iterator[Verdict]:
    if isinstance(value, IndexValue) and isinstance(wanted, IndexValue):
        if value.expr.is_condition != wanted.expr.is_condition:
            yield unmet(f"a value is {wanted.expr}")
        else:
            yield from _equal(context, [value.expr], [wanted.expr])
    else:
        assert isinstance(value, Constant) and isinstance(wanted, Constant)
        if len({np.asarray(each.value, each.dtype).tobytes() for each in (value, wanted)}) > 1:
            yield unmet(f"a constant is {wanted.value}, not {value.value}")


def _equal(context: Context, found: Sequence[Expr], wanted: Sequence[Expr]) -> Iterator[Verdict]:
    if len(found) != len(wanted):
        yield unmet(f"an index has {len(wanted)} parts")
    yield from (context.decide(a == b) for a, b in zip(found, wanted, strict=False) if a is not b)


def _implied(context: Context, claim: Expr, supposing: Expr = TRUE) -> Iterator[Verdict]:
    known = {*context.facts, *conjuncts(supposing)}
    for part in conjuncts(claim):
        if part not in known:
            yield context.guarded(supposing).decide(part)
