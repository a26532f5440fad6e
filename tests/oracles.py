"""Brute-force references. They restate the meaning of things and share no code with idxverify."""

import itertools
import math
import re
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

# Expressions

NAMES = ("a", "b", "c")


def c_divmod(a, b):
    quotient = math.trunc(Fraction(a, b))
    return quotient, a - b * quotient


_FUNCTIONS = {
    "__builtins__": {},
    "min": min,
    "max": max,
    "abs": abs,
    "gcd": math.gcd,
    "ceildiv": lambda a, b: math.ceil(Fraction(a, b)),
    "truncdiv": lambda a, b: c_divmod(a, b)[0],
    "truncmod": lambda a, b: c_divmod(a, b)[1],
}


@cache
def _compiled(text):
    return compile(text, "<notation>", "eval")


def python_value(expr, point):
    """What Python makes of the text. None if it reaches a zero divisor or a negative shift."""
    try:
        return eval(_compiled(str(expr)), _FUNCTIONS, dict(point))
    except (ZeroDivisionError, ValueError):
        return None


def box(**ranges):
    """Every point whose coordinates lie in the given ranges."""
    return [dict(zip(ranges, at, strict=True)) for at in itertools.product(*ranges.values())]


def random_expression(rng, depth, names=NAMES):
    """The text of an integer expression. It may be undefined at some points."""
    if depth <= 0 or rng.random() < 0.1:
        return rng.choice(names) if rng.random() < 0.7 else str(rng.randint(-4, 8))
    x, y = (random_expression(rng, depth - 1, names) for _ in range(2))
    kind = rng.choice(
        ["+", "-", "*", "//", "%"] * 3
        + ["&", "|", "^", "<<", ">>", "neg", "abs", "if"]
        + ["min", "max", "gcd", "ceildiv", "truncdiv", "truncmod"]
    )
    if kind in ("*", "//", "%", "ceildiv", "truncdiv", "truncmod") and rng.random() < 0.6:
        y = str(rng.choice((2, 2, 3, 4, 4, 6, 8, -1, -2, -3)))
    if kind in ("<<", ">>"):  # a leaf, so that nested shifts cannot make enormous numbers
        y = rng.choice((*names, "0", "1", "2", "3"))
    if kind == "neg":
        return f"(-{x})"
    if kind == "abs":
        return f"abs({x})"
    if kind == "if":
        return f"({x} if {random_condition(rng, depth - 1, names)} else {y})"
    return f"{kind}({x}, {y})" if kind.isalpha() else f"({x} {kind} {y})"


def random_condition(rng, depth, names=NAMES):
    """The text of a condition. It may be undefined at some points."""
    if rng.random() < 0.04:
        return rng.choice(("True", "False"))
    if depth <= 0 or rng.random() < 0.5:
        text = random_expression(rng, depth, names)
        for _ in range(rng.choice((1, 1, 1, 2))):
            comparison = rng.choice(("<", "<=", ">", ">=", "==", "!="))
            text += f" {comparison} {random_expression(rng, depth - 1, names)}"
        return f"({text})"
    p, q, r = (random_condition(rng, depth - 1, names) for _ in range(3))
    kind = rng.choice(("and", "and", "or", "or", "==", "!=", "not", "if"))
    return {"not": f"(not {p})", "if": f"({p} if {q} else {r})"}.get(kind, f"({p} {kind} {q})")


def random_assumptions(rng):
    """Assumptions on a, b and c, and the small points that meet them, of which there are some."""
    kinds = (
        *("a >= 0", "b >= 1", "c >= 1", "0 <= a < b", "0 <= b < 4", "0 <= c < 3", "a <= 0"),
        *("b < 0", "a % 2 == 0", "a == b + 1", "c != 0", "a < 0 or b > 2", "a * b <= 6"),
        "c > 0 and a % c == 0",
    )
    small = box(a=range(-4, 7), b=range(-3, 5), c=range(-2, 4))
    while True:
        assumptions = rng.sample(kinds, rng.randint(0, 4))
        together = " and ".join(f"({text})" for text in assumptions) or "True"
        if points := [point for point in small if python_value(together, point)]:
            return assumptions, points


def failing_points(claim, points):
    """Where the claim is false or undefined."""
    text = str(claim)
    return [point for point in points if not python_value(text, point)]


def changed_points(before, after, points):
    """Where `before` has a value and `after` has another, or none."""
    before, after = str(before), str(after)
    return [p for p in points if python_value(before, p) not in (None, python_value(after, p))]


def verdict_is_sound(verdict, claim, assumptions, points):
    """A proof must hold at the points, and a counterexample must replay in Python."""
    if verdict.status == "refuted":
        point = verdict.counterexample
        return all(python_value(a, point) for a in assumptions) and not python_value(claim, point)
    return verdict.status == "unknown" or not failing_points(claim, points)


# Loop nests


@dataclass(frozen=True)
class Recipe:
    """How to build a domain: extents, then (method, *arguments) steps, then maybe `inverse`."""

    extents: tuple
    steps: tuple = ()
    inverse: bool = False

    def build(self, domain_class):
        domain = domain_class(list(self.extents))
        for method, *arguments in self.steps:
            domain = getattr(domain, method)(*arguments)
        return domain.inverse() if self.inverse else domain

    @property
    def sizes(self):
        return sorted(set(re.findall(r"\b[mnfp]\b", repr((self.extents, self.steps)))))

    def small_nests(self, most_points=150):
        """The recipe at each legal choice of small sizes."""
        values = {"m": (1, 2, 3), "n": (1, 2, 5), "f": (1, 2, 3), "p": (-1, 0, 2)}
        nests = (Nest(self, sizes) for sizes in box(**{name: values[name] for name in self.sizes}))
        return [nest for nest in nests if nest.legal and nest.count <= most_points]


def random_recipe(rng, symbolic, most_steps=5, swizzles=False):
    """A recipe that is legal, and small enough to enumerate, at some small sizes."""

    def amount(constants, symbols):
        return rng.choice(symbols if symbolic and rng.random() < 0.4 else constants)

    while True:
        rank = rng.randint(1, 2)
        extents = tuple(amount(range(1, 9), ("m", "n", "2*n", "m + 1")) for _ in range(rank))
        steps = []
        for _ in range(rng.randint(1, most_steps)):
            kind = rng.choice(("split", "split", "resize", "resize", "merge", "merge", "reorder"))
            if swizzles and rank > 1 and rng.random() < 0.4:
                kind = rng.choice(("xor", "zshape", "cyclic_shift"))
                steps.append(("swizzle", kind, *rng.sample(range(rank), 2)))
            elif kind == "merge" and rank > 1:
                steps.append((kind, *rng.sample(range(rank), 2)))
                rank -= 1
            elif kind == "reorder" and rank > 1:
                steps.append((kind, tuple(rng.sample(range(rank), rank))))
            elif kind == "resize":
                widths = [amount((-2, -1, 0, 0, 1, 1, 2), ("p", "f")) for _ in range(2)]
                steps.append((kind, rng.randrange(rank), *widths))
            else:
                factor = amount((1, 2, 2, 3, 3, 4), ("f",))
                steps.append(("split", rng.randrange(rank), factor, rng.random() < 0.7))
                rank += 1
        recipe = Recipe(extents, tuple(steps), inverse=rng.random() < 0.25)
        swizzled = any(step[0] == "swizzle" for step in steps)
        if (bool(recipe.sizes), swizzled) == (symbolic, swizzles) and recipe.small_nests():
            return recipe


def swizzled(kind, x, y, rows, columns, divide=divmod):
    if kind == "zshape":
        return columns - 1 - y if x % 2 else y
    return x ^ y if kind == "xor" else divide(x + y, rows)[1]


class Nest:
    """A recipe at concrete sizes. An edge is (axis name, "lower" or "upper")."""

    def __init__(self, recipe, sizes=()):
        self.sizes, self.extent, self._links, self.legal = dict(sizes), {}, [], True
        first = [self._axis(self._size(extent)) for extent in recipe.extents]
        last = list(first)
        for method, *arguments in recipe.steps:
            getattr(self, f"_{method}")(last, *arguments)
        self.logical, self.loop = (last, first) if recipe.inverse else (first, last)
        if not recipe.inverse:
            self._links.reverse()
        self.legal &= min(self.extent.values()) >= 1
        self.count = math.prod(self.extent[axis] for axis in self.loop)
        self.edges = [(axis, side) for axis in self.extent for side in ("lower", "upper")]

    def _size(self, text):
        return python_value(text, self.sizes)

    def _axis(self, extent):
        name = f"iS{len(self.extent)}"
        self.extent[name] = extent
        return name

    def _split(self, loop, at, factor, inner=True):
        factor = self._size(factor)
        rest = math.ceil(Fraction(self.extent[loop[at]], factor or 1))
        parts = [self._axis(extent) for extent in ((rest, factor) if inner else (factor, rest))]
        self._links.append(("tile", loop[at], *parts))
        loop[at : at + 1] = parts

    def _merge(self, loop, outer, inner):
        whole = self._axis(self.extent[loop[outer]] * self.extent[loop[inner]])
        self._links.append(("tile", whole, loop[outer], loop[inner]))
        loop[min(outer, inner)] = whole
        del loop[max(outer, inner)]

    def _resize(self, loop, at, left, right):
        resized = self._axis(self._size(left) + self.extent[loop[at]] + self._size(right))
        self._links.append(("shift", loop[at], resized, self._size(left)))
        loop[at] = resized

    def _swizzle(self, loop, kind, x, y):
        rows, columns = self.extent[loop[x]], self.extent[loop[y]]
        table = {
            (a, b): swizzled(kind, a, b, rows, columns) for a in range(rows) for b in range(columns)
        }
        self.legal &= {(a, f) for (a, _), f in table.items()} == set(table)
        self.legal &= kind != "cyclic_shift" or rows == columns
        before, (loop[x], loop[y]) = (loop[x], loop[y]), (self._axis(rows), self._axis(columns))
        self._links.append((kind, *before, (loop[x], loop[y])))

    def _reorder(self, loop, permutation):
        loop[:] = [loop[position] for position in permutation]

    def points(self):
        """Each loop point, with the sizes."""
        loops = box(**{axis: range(self.extent[axis]) for axis in self.loop})
        return [self.sizes | point for point in loops]

    def indices(self, point, division="floor"):
        index = {axis: point[axis] for axis in self.loop}
        divide = divmod if division == "floor" else c_divmod
        for kind, x, y, z in self._links:
            if kind == "shift" and x in index:
                index[y] = index[x] + z
            elif kind == "shift":
                index[x] = index[y] - z
            elif kind != "tile":
                backward = x in index
                (a, b), (c, d) = ((x, y), z) if backward else (z, (x, y))
                extents = self.extent[x], self.extent[y]
                row = (
                    index[a] * (extents[0] - 1) if backward and kind == "cyclic_shift" else index[a]
                )
                index[c], index[d] = index[a], swizzled(kind, row, index[b], *extents, divide)
            elif x in index:
                index[y], index[z] = divide(index[x], self.extent[z])
            else:
                index[x] = index[y] * self.extent[z] + index[z]
        return index

    def broken(self, point, division="floor"):
        """The edges that the point is on the wrong side of. A live point has none."""
        index = self.indices(point, division)
        return {
            (axis, "lower" if index[axis] < 0 else "upper")
            for axis, extent in self.extent.items()
            if not 0 <= index[axis] < extent
        }

    def element(self, point, division="floor"):
        index = self.indices(point, division)
        return tuple(index[axis] for axis in self.logical)

    def live_elements(self):
        return Counter(self.element(point) for point in self.points() if not self.broken(point))

    def lost_elements(self):
        every = itertools.product(*(range(self.extent[axis]) for axis in self.logical))
        return set(every) - set(self.live_elements())

    def is_exact(self, edges, division="floor"):
        """Whether guarding these edges admits the live points and no others."""
        return all(
            self.broken(point, division).isdisjoint(edges) == (not self.broken(point))
            for point in self.points()
        )

    def is_irredundant(self, edges, division="floor"):
        return not any(self.is_exact(set(edges) - {edge}, division) for edge in edges)

    def is_right(self, conditions, division="floor"):
        """Whether conditions on the axes' names visit what the live points do, once each."""
        text = " and ".join(f"({condition})" for condition in conditions) or "True"
        admitted = (p for p in self.points() if python_value(text, p | self.indices(p, division)))
        return Counter(self.element(p, division) for p in admitted) == self.live_elements()


def edges_of(bounds):
    return {(bound.axis.name, bound.side) for bound in bounds}
