"""The parts of an expression that are not polynomial.

Every atom is a total function: x // 0 is 0, and a negative shift count counts as 0. Whether an
expression is defined is a separate question, so no step of reasoning has to ask it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from idxverify.arith.interval import EVERYTHING, INF, Interval
from idxverify.arith.polynomial import Poly
from idxverify.expr import Expr, Op


class Atom(NamedTuple):
    op: Op  # SHL stands for 1 << count; MUL for a long product; UMOD for % by a positive
    args: tuple[Poly, ...] = ()
    name: str = ""  # of a variable or an array
    condition: Expr | None = None  # of a SELECT, unless it is that a third argument is >= 0


class Atoms:
    """Numbers atoms as they are met, so the order depends on the query alone."""

    def __init__(self) -> None:
        self._atoms: list[Atom] = []
        self._numbers: dict[tuple[object, ...], int] = {}

    def __getitem__(self, number: int) -> Atom:
        return self._atoms[number]

    def copy(self) -> "Atoms":
        twin = Atoms()
        twin._atoms, twin._numbers = self._atoms.copy(), self._numbers.copy()
        return twin

    def __len__(self) -> int:
        return len(self._atoms)

    def number(self, atom: Atom) -> int:
        key = (atom.op, atom.args, atom.name, id(atom.condition))
        if key not in self._numbers:
            self._numbers[key] = len(self._atoms)
            self._atoms.append(atom)
        return self._numbers[key]

    def inside(self, poly: Poly) -> list[int]:
        """Its atoms and, at any depth, theirs."""
        found = dict.fromkeys(pending := poly.atoms())
        while pending:
            for arg in self[pending.pop()].args:
                fresh = [atom for atom in arg.atoms() if atom not in found]
                found.update(dict.fromkeys(fresh))
                pending += fresh
        return sorted(found)


def range_from_operands(op: Op, args: Sequence[Interval]) -> Interval:
    match op, args:
        case Op.DIV, [x, d]:
            return x // d
        case Op.TRUNCDIV, [x, d] if d.low > 0:
            ends = abs(x) // d
            return Interval(-(-x // d).high if x.low < 0 else ends.low, max(0, (x // d).high))
        case Op.TRUNCDIV, [x, _]:
            return -abs(x) | abs(x)
        case Op.UMOD, [x, d]:
            return Interval(0, min((d - 1).high, x.high if x.low >= 0 else INF))
        case Op.MUL, [a, b]:
            return a * b
        case Op.MIN, [a, b]:
            return Interval(min(a.low, b.low), min(a.high, b.high))
        case Op.MAX, [a, b]:
            return Interval(max(a.low, b.low), max(a.high, b.high))
        case Op.SELECT, [a, b, *_]:
            return a | b
        case Op.ABS, [a]:
            return abs(a)
        case Op.GCD, [a, b]:
            nonzero = [size.high for size in (abs(a), abs(b)) if size.low]
            return Interval(1, min(nonzero)) if nonzero else Interval(0, (abs(a) | abs(b)).high)
        case Op.SHL, [count]:
            low, high = max(count.low, 0), max(count.high, 0)
            return Interval(1 << min(low, 128), 1 << high if high <= 128 else INF)
        case Op.BITAND | Op.BITOR | Op.XOR, [a, b]:
            return _bitwise_range(op, a, b)
    return EVERYTHING


def _bitwise_range(op: Op, a: Interval, b: Interval) -> Interval:
    unsigned = [operand.high for operand in (a, b) if operand.low >= 0]
    if op is Op.BITAND and unsigned:
        return Interval(0, min(unsigned))
    largest = abs(a | b).high
    ones = INF if largest == INF else (1 << largest.bit_length()) - 1
    if len(unsigned) < 2:
        return Interval(-ones - 1, ones)
    return Interval(max(a.low, b.low) if op is Op.BITOR else 0, ones)
