"""Running a function at one shape, on where its values come from instead of on values."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from idxverify.expr import Evaluator, Expr, Point
from idxverify.ir.nodes import (
    Allocate,
    Buffer,
    For,
    If,
    Load,
    Statement,
    Store,
    Value,
    choice,
)
from idxverify.ir.program import Program

# An origin is a row-major position in the source, or one of these.
UNWRITTEN, COMPUTED, ELSEWHERE = -1, -2, -3


class CannotRunError(Exception):
    """It needs data, leaves a buffer, or takes too many steps."""


class Run:
    def __init__(self, function: Program, source: Buffer | None, sizes: Point, steps: int) -> None:
        self.steps_left = steps
        self._reuses = self._is_parallel = False
        self._function, self._source, self._point = function, source, dict(sizes)
        self._evaluator = cache(Evaluator)
        self._held: defaultdict[Buffer, dict[int, int]] = defaultdict(dict)
        self._execute(function.body)

    @property
    def may_race(self) -> bool:
        """Whether another order of the parallel iterations might end otherwise."""
        return self._reuses and self._is_parallel

    def origin(self, buffer: Buffer, position: int) -> int:
        first = ELSEWHERE if buffer in self._function.parameters else UNWRITTEN
        return self._held[buffer].get(position, position if buffer is self._source else first)

    def wrote(self, buffer: Buffer, position: int) -> bool:
        return position in self._held[buffer]

    def count(self, buffer: Buffer) -> int:
        return math.prod(map(self._value, buffer.shape))

    def _value(self, expr: Expr) -> int:
        try:
            value: int | None = self._evaluator(expr)(self._point)[0]
        except KeyError:
            raise CannotRunError from None
        if value is None:
            raise CannotRunError
        return value

    def _execute(self, body: Sequence[Statement]) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise CannotRunError
        for statement in body:
            match statement:
                case For():
                    self._is_parallel |= not statement.is_ordered
                    for index in range(self._value(statement.extent)):
                        self._point[statement.name] = index
                        self._execute(statement.body)
                case If():
                    taken = self._value(statement.condition)
                    self._execute(statement.then if taken else statement.otherwise)
                case Store():
                    held, position = self._held[statement.buffer], self._position(statement)
                    origin = self._origin_of(statement.value)
                    self._reuses |= held.get(position, origin) != origin
                    held[position] = origin
                case Allocate():
                    self._held[statement.buffer].clear()

    def _position(self, access: Load | Store) -> int:
        position = 0
        for index, extent in zip(access.index, access.buffer.index_extents, strict=True):
            if not 0 <= (at := self._value(index)) < (size := self._value(extent)):
                raise CannotRunError
            position = position * size + at
        return position

    def _origin_of(self, value: Value) -> int:
        while parts := choice(value):
            value = parts[1] if self._value(parts[0]) else parts[2]
        if not isinstance(value, Load) or not self._value(value.guard):
            return COMPUTED
        self._reuses |= value.buffer is not self._source
        return self.origin(value.buffer, self._position(value))
