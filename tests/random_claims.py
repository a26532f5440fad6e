"""Random claims that reach the prover's corners, as text that Python can evaluate too."""

from functools import cache

from oracles import NAMES, box, python_value

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
DIVISIONS = ("{} // {}", "{} // {}", "{} % {}", "{} % {}", "ceildiv({}, {})")
DIVISIONS += ("truncdiv({}, {})", "truncmod({}, {})")
SMALL = box(a=range(-7, 10), b=range(-4, 6), c=range(-3, 5))
HUGE = [sign * (2**bits + step) for sign in (1, -1) for bits in (31, 32, 64) for step in (-1, 0, 1)]
FACTS = (
    *("a >= 0", "a >= 0", "b >= 1", "b >= 1", "c >= 1", "b >= 0", "c >= 0", "a <= 0", "b < 0"),
    *("0 <= a < b", "0 <= c < b", "0 <= a < b * c", "a <= b", "a + c < b", "2 * a <= 3 * b"),
    *("a % 2 == 0", "a == b + 1", "a == 2 * c", "c != 0", "b * c != 0", "b != c", "a * b <= 6"),
    *("a < 0 or b > 2", "c == 0 or a // c > 1", "c > 0 and a % c == 0", "a // b >= 1"),
    *("b * c >= 3", "min(a, b) >= c", "a // 4 <= c", "not (b > 0 and a % b == 1)"),
)
RANGES = ("0 <= {} < 4", "0 <= {} < 2", "1 <= {} <= 4", "-3 <= {} <= 3", "-3 <= {} < 0", "1 <= {}")


@cache
def _where(fact):
    return frozenset(k for k, point in enumerate(SMALL) if python_value(fact, point))


def random_facts(rng):
    """Facts on a, b and c, and the small points that meet them, of which there are some."""
    while True:
        facts = rng.sample(FACTS, rng.choice((0, 1, 1, 2, 2, 3)))
        facts += [rng.choice(RANGES).format(name) for name in NAMES if rng.random() < 0.4]
        if met := _where("True").intersection(*map(_where, facts)):
            return facts, [SMALL[k] for k in sorted(met)]


def points_for(text, facts, small, rng):
    """Small points, which have zeros and negatives, and huge ones where no shift would explode."""
    points = rng.sample(small, min(len(small), 40))
    for _ in range(0 if "<<" in text else 8):
        grown = rng.sample(NAMES, rng.randint(1, 2))
        point = rng.choice(small) | {name: rng.choice(HUGE) for name in grown}
        if all(python_value(fact, point) for fact in facts):
            points.append(point)
    return points


class Terms:
    """Terms come back often, since the prover's rules fire only where parts are alike."""

    def __init__(self, rng):
        self.rng, self.made = rng, []

    def integer(self, depth):
        rng = self.rng
        if self.made and rng.random() < 0.15:
            return rng.choice(self.made)
        if depth <= 0 or rng.random() < 0.1:
            return rng.choice(NAMES) if rng.random() < 0.75 else str(rng.randint(-4, 8))
        kinds = (self.sum, self.division, self.index, self.guarded, self.choice, self.bits)
        [kind] = rng.choices(kinds, (5, 5, 3, 2, 3, 1))
        self.made.append(f"({kind(depth - 1)})")
        return self.made[-1]

    def divisor(self):
        """Most can be zero or negative, unless the facts say otherwise."""
        constants = ("2", "2", "3", "4", "4", "6", "8", "-1", "-2", "-3")
        symbolic = ("b", "b", "b", "c", "c", "(b * c)", "(2 * b)", "(b - c)", "(b % 3)", "(-b)")
        return self.rng.choice(self.rng.choice((constants, symbolic)))

    def sum(self, depth):
        rng, x = self.rng, self.integer(depth)
        if rng.random() < 0.35:
            return f"{x} * {rng.choice((self.divisor(), self.integer(depth)))}"
        return f"{x} {rng.choice('+-')} {self.integer(depth)}"

    def division(self, depth, by=None):
        if by is None:
            by = self.divisor() if self.rng.random() < 0.85 else self.integer(depth)
        return self.rng.choice(DIVISIONS).format(self.integer(depth), by)

    def index(self, depth):
        """A flat index or a tile's number, divided again by a stride or a multiple of it."""
        rng, stride = self.rng, self.divisor()
        scaled = f"{self.integer(depth)} {rng.choice(('*', '*', '//'))} {stride}"
        flat = f"({scaled} {rng.choice('++-')} {self.integer(depth)})"
        by = rng.choice((stride, f"({stride} * {self.divisor()})", self.divisor()))
        return rng.choice(DIVISIONS).format(flat, by)

    def guard(self, divisor):
        """Most keep the divisor from zero."""
        return f"{divisor} {self.rng.choice(('> 0', '> 0', '!= 0', '< 0', '> 1', '>= 0'))}"

    def guarded(self, depth):
        rng, by = self.rng, self.rng.choice(("b", "c", "(b - c)", "(b % 3)", "(a * c)"))
        inner = self.division(depth, by)
        if rng.random() < 0.6:
            inner = f"{rng.choice(('min', 'max'))}({inner}, {self.integer(0)})"
        return f"{inner} if {self.guard(by)} else {self.integer(depth)}"

    def choice(self, depth):
        kind = self.rng.choice(("min({}, {})", "max({}, {})", "abs({})", "-{}", "if", "if"))
        x, y = self.integer(depth), self.integer(depth)
        return f"{x} if {self.condition(depth)} else {y}" if kind == "if" else kind.format(x, y)

    def bits(self, depth):
        rng, x = self.rng, self.integer(depth)
        kind = rng.choice(("&", "&", "|", "^", "^", "<<", ">>", "gcd"))
        if kind in ("<<", ">>"):  # a leaf, so that nested shifts cannot make enormous numbers
            return f"{x} {kind} {rng.choice((*NAMES, '0', '1', '2', '3'))}"
        y = rng.choice((self.integer(depth), str(rng.choice((1, 2, 3, 4, 5, 6, 7, 12, -2, -4)))))
        return f"gcd({x}, {y})" if kind == "gcd" else f"{x} {kind} {y}"

    def condition(self, depth):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.55:
            return f"({self.integer(depth)} {rng.choice(COMPARISONS)} {self.integer(depth - 1)})"
        if rng.random() < 0.3:
            by = self.divisor()
            test = f"{self.division(depth - 1, by)} {rng.choice(COMPARISONS)} {self.integer(0)}"
            return rng.choice(("({} and {})", "(not {} or {})")).format(self.guard(by), test)
        p, q = self.condition(depth - 1), self.condition(depth - 1)
        kind = rng.choice(("and", "and", "or", "or", "==", "!=", "not", "if"))
        if kind == "if":
            return f"({p} if {self.condition(0)} else {q})"
        return f"(not {p})" if kind == "not" else f"({p} {kind} {q})"


def borderline_claim(text, points, rng, against=(*NAMES, "b * c", "-b")):
    """A bound that is tight at the points, or one too tight, so that any slip gets it wrong."""
    values = [(point, python_value(text, point)) for point in points]
    values = [(point, value) for point, value in values if value is not None]
    others = ["0", *rng.sample(against, 2)]
    for other, sign in rng.sample([(other, sign) for other in others for sign in (1, -1)], 6):
        gaps = [sign * (value - python_value(other, point)) for point, value in values]
        if (largest := max(gaps, default=0)) < 2**20:  # it may be bounded on this side
            break
    gap = sign * (largest - (rng.random() < 0.3))
    bound = gap if other == "0" else f"{other} + {gap}"
    if rng.random() < 0.1:
        return f"{text} != {bound} + {sign}"
    return f"{text} {'<=' if sign > 0 else '>='} {bound}"


SIZE_FACTS = ("b % 2 == 0", "(c - 1) % 2 != 0", "c <= b", "b >= 2", "b // (b // 2) == 2")
RADICES = ("b", "c", "2", "4", "(b + 1)", "((b + 1) // 2)", "(2 * b)")
SPANS = ("b * c", "2 * b * c", "(b + 1) * c", "4 * b", "(b + 1) // 2 * c", "8")
LAST = ("0", "b", "c", "b * c", "2 * b * c", "(b + 1) * c", "4 * b", "2 * b", "b // 2", "b + c")


def random_access(rng):
    """As a kernel makes one: facts, the small points that meet them, and an offset."""
    div, mod = rng.choice((("({} // {})", "({} % {})"), ("truncdiv({}, {})", "truncmod({}, {})")))
    inner, outer = rng.choices(RADICES, k=2)
    low, rest = mod.format("a", inner), div.format("a", inner)
    digits = [low, rest, "a", mod.format(rest, outer), div.format("a", f"({inner} * {outer})")]
    digits += [div.format(low, 2), f"abs({low} - 1)", f"min({low}, c - 1)", f"max({rest} - 1, 0)"]
    keeps_low = f"{low} {rng.choice(('<=', '<=', '<', '>'))} c"
    digits.append(f"({low} * (1 if {keeps_low} else 0) + c * (1 if c < {low} else 0))")
    strides = ("1", "1", "2", "-1", inner, outer, f"{inner} * {outer}")
    terms = [f"{rng.choice(strides)} * {digit}" for digit in rng.sample(digits, rng.randint(1, 2))]
    masks = [
        f"{rng.choice((1, 2))} * {digit} {rng.choice(('<', '>='))} {rng.choice(('2', 'b', 'c'))}"
        for digit in digits[:4]
    ]
    while True:
        span = rng.choice((*SPANS, f"{inner} * {outer}", f"{inner} * {outer}"))
        facts = [
            "b >= 1",
            "c >= 1",
            f"0 <= a < {span}",
            *rng.sample((*SIZE_FACTS, *masks), rng.randint(0, 2)),
        ]
        if met := _where("True").intersection(*map(_where, facts)):
            return facts, [SMALL[k] for k in sorted(met)], f"({' + '.join(terms)})"
