"""Running a function at one shape, on where its values come from instead of on values."""

import math
from collections.abc import Sequence
from functools import cache

from idxverify.expr import Evaluator, Expr, Point
from idxverify.ir.function import Function
from idxverify.ir.nodes import Buffer, Compute, For, If, IndexValue, Load, Statement, Store, Value

# An origin is a row-major position in the source, or one of these.
UNWRITTEN, COMPUTED, ELSEWHERE = -1, -2, -3


class CannotRunError(Exception):
    """It needs data, leaves a buffer, or takes too many steps."""


def choice(value: Value) -> tuple[Expr, Value, Value] | None:
    """The parts of a `where` on indices."""
    if isinstance(value, Compute) and value.function == "where":
        test, then, otherwise = value.operands
        if isinstance(test, IndexValue) and test.expr.is_condition:
            return test.expr, then, otherwise
    return None


class Run:
    def __init__(self, function: Function, source: Buffer | None, sizes: Point, steps: int) -> None:
        self.steps_left = steps
        self.order_matters = False  # and is not fixed, as among threads
        self._function, self._source, self._point = function, source, dict(sizes)
        self._evaluator = cache(Evaluator)
        self._held: dict[tuple[Buffer, int], int] = {}
        self._in_parallel = 0
        self._execute(function.body)

    def origin(self, buffer: Buffer, position: int) -> int:
        first = ELSEWHERE if buffer in self._function.parameters else UNWRITTEN
        return self._held.get((buffer, position), position if buffer is self._source else first)

    def wrote(self, buffer: Buffer, position: int) -> bool:
        return (buffer, position) in self._held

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
                    self._in_parallel += not statement.is_ordered
                    for index in range(self._value(statement.extent)):
                        self._point[statement.name] = index
                        self._execute(statement.body)
                    self._in_parallel -= not statement.is_ordered
                case If():
                    taken = self._value(statement.condition)
                    self._execute(statement.then if taken else statement.otherwise)
                case Store():
                    place = statement.buffer, self._position(statement)
                    origin = self._origin_of(statement.value)
                    self.order_matters |= self._held.get(place, origin) != origin
                    self._held[place] = origin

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
        self.order_matters |= bool(self._in_parallel) and value.buffer is not self._source
        return self.origin(value.buffer, self._position(value))
