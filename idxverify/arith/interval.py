"""Interval arithmetic on integers, with open ends."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

INF = math.inf
# An int, or an infinite float. The helpers keep the two apart, since a big int overflows a float.
End = Any


def _add(a: End, b: End) -> End:
    return a if type(a) is float else b if type(b) is float else a + b


def _multiply(a: End, b: End) -> End:
    if type(a) is int and type(b) is int:
        return a * b
    return 0 if not a or not b else INF if (a > 0) == (b > 0) else -INF


def _floor_divide(a: End, positive: End) -> End:
    return a if type(a) is float else -(a < 0) if type(positive) is float else a // positive


class Interval(NamedTuple):
    low: End
    high: End

    @staticmethod
    def of(value: int) -> Interval:
        return Interval(value, value)

    def __add__(self, other: Interval | int) -> Interval:  # type: ignore[override]
        low, high = (other, other) if isinstance(other, int) else other
        return Interval(_add(self.low, low), _add(self.high, high))

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __sub__(self, other: Interval | int) -> Interval:
        return self + -other

    def __mul__(self, other: Interval | int) -> Interval:  # type: ignore[override]
        low, high = (other, other) if isinstance(other, int) else other
        if low >= 0 and self.low >= 0:
            return Interval(_multiply(self.low, low), _multiply(self.high, high))
        corners = [_multiply(a, b) for a in self for b in (low, high)]
        return Interval(min(corners), max(corners))

    def __floordiv__(self, other: Interval | int) -> Interval:
        divisor = Interval.of(other) if isinstance(other, int) else other
        if divisor.high < 0:
            return -self // -divisor
        if divisor.low <= 0:  # the normal form takes x // 0 to be 0
            largest = abs(self).high
            return Interval(0 if min(self.low, divisor.low) >= 0 else -largest, largest)
        return Interval(
            _floor_divide(self.low, divisor.high if self.low >= 0 else divisor.low),
            _floor_divide(self.high, divisor.low if self.high >= 0 else divisor.high),
        )

    def __abs__(self) -> Interval:
        return Interval(max(0, self.low, -self.high), max(-self.low, self.high))

    def __and__(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def __or__(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))


EVERYTHING = Interval(-INF, INF)
