"""A few points that meet a scope's conditions. What is false at one needs no search for a proof."""

import random
from collections.abc import Sequence
from functools import cached_property

from idxverify.arith.atoms import Atoms
from idxverify.arith.polynomial import Poly
from idxverify.evidence.points import Points
from idxverify.evidence.search import OpenPoint
from idxverify.expr import Expr, Op, Point, evaluate
from idxverify.expr.evaluate import element_name
from idxverify.expr.ops import MEANING, TooLargeError


class Samples:
    """They only ever cut a search short, so no proof depends on them."""

    def __init__(self, points: Points, atoms: Atoms) -> None:
        self._points, self._atoms = points, atoms

    def over(self, atoms: Atoms) -> "Samples":
        return Samples(self._points, atoms)

    def meeting(self, conditions: Sequence[Expr]) -> "Samples":
        """These conditions as well."""
        return Samples(Points(conditions, self._points), self._atoms)

    @cached_property
    def _samples(self) -> list["_Sample"]:
        rng = random.Random(0)
        points = (OpenPoint(point, lambda _: rng.randint(-20, 20)) for point in self._points.found)
        return [_Sample(point, self._atoms) for point in points]

    def refute(self, poly: Poly) -> bool:
        """Whether the polynomial is negative somewhere."""
        try:
            return any(sample.value(poly) < 0 for sample in self._samples)
        except TooLargeError:
            return False


class _Sample(dict[int, int]):
    """The value of each atom at one point."""

    def __init__(self, point: Point, atoms: Atoms) -> None:
        self._point, self._atoms = point, atoms

    def value(self, poly: Poly) -> int:
        total = 0
        for monomial, term in poly.terms.items():
            for atom in monomial:
                term *= self[atom]
            total += term
        return total

    def __missing__(self, number: int) -> int:
        atom = self._atoms[number]
        args = [self.value(arg) for arg in atom.args]
        if atom.name:
            value = self._point[element_name(atom.name, args) if args else atom.name]
        elif atom.condition is not None:
            value = args[0 if evaluate(atom.condition, self._point) else 1]
        elif atom.op is Op.SELECT:
            value = args[0 if args[2] >= 0 else 1]
        elif atom.op is Op.SHL:
            value = MEANING[Op.SHL](1, max(args[0], 0))
        else:
            by_zero = atom.op in (Op.DIV, Op.TRUNCDIV, Op.UMOD) and not args[1]
            value = 0 if by_zero else MEANING[atom.op](*args)
        self[number] = value
        return value
