"""Facts about division that Z3 does not find, instantiated for a query's own terms."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from idxverify.evidence.proof import Lemma
from idxverify.expr import ONE, ZERO, Expr, Op, lift, parse, postorder
from idxverify.expr.ops import DIVISIONS

_MOST_MULTIPLIERS = 4
_MOST_LEMMAS = 200


@dataclass(frozen=True, eq=False)
class DivisionLemma:
    """True for all integers. proofs/ proves the same object."""

    name: str
    statement: Expr
    products: tuple[tuple[str, str], ...] = ()  # hints for the auditor

    @cached_property
    def _general(self) -> Lemma:
        return Lemma(self.statement, tuple((parse(a), parse(b)) for a, b in self.products))

    def at(self, **values: Expr | int) -> Lemma:
        return self._general.at({name: lift(value) for name, value in values.items()})


MULTIPLES_ARE_ORDERED = DivisionLemma(
    "multiples-are-ordered",
    parse(
        "(d*a + d*b + d*c >= d*k if d >= 0 else d*a + d*b + d*c <= d*k) if a + b + c >= k else "
        "(d*a + d*b + d*c <= d*k - d if d >= 0 else d*a + d*b + d*c >= d*k - d)"
    ),
    (("d", "a + b + c - k"),),
)
GCD_DIVIDES = DivisionLemma(
    "gcd-divides", parse("d == 0 or gcd(x, d) > 0 and x % gcd(x, d) == 0 and d % gcd(x, d) == 0")
)
_REMAINDER_IN_STEPS = "(x // g - d // g * (x // d))"
REMAINDER_KEEPS_A_COMMON_DIVISOR = DivisionLemma(
    "remainder-keeps-a-common-divisor",
    parse(
        "d == 0 or g <= 0 or x % g != 0 or d % g != 0 "
        "or abs(x % d) + g <= abs(d) and (x % d == 0 or abs(x % d) >= g)"
    ),
    (
        ("x // d", "d % g"),
        ("g", _REMAINDER_IN_STEPS),
        ("g", f"d // g - {_REMAINDER_IN_STEPS}"),
    ),
)
REMAINDER_BY_THE_NEGATIVE = DivisionLemma(
    "remainder-by-the-negative",
    parse("d == 0 or x % -d == (0 if x % d == 0 else x % d - d)"),
    (("d", "x // d + x // -d"), ("d", "x // d + x // -d + 1")),
)
COPRIME_FACTOR_DROPS_OUT = DivisionLemma(
    "coprime-factor-drops-out", parse("d == 0 or gcd(z, d) != 1 or z * x % d != 0 or x % d == 0")
)
LEMMAS = (
    MULTIPLES_ARE_ORDERED,
    GCD_DIVIDES,
    REMAINDER_KEEPS_A_COMMON_DIVISOR,
    REMAINDER_BY_THE_NEGATIVE,
    COPRIME_FACTOR_DROPS_OUT,
)


def division_lemmas(conditions: Sequence[Expr]) -> list[list[Lemma]]:
    """Sets to try in turn, the empty one first: lemmas make easy proofs slow."""
    nodes = postorder(*conditions)
    sets: list[list[Lemma]] = [[]]
    for kind in (_about_gcds, _about_multiples):
        if more := list(itertools.islice(kind(nodes), _MOST_LEMMAS - len(sets[-1]))):
            sets.append([*sets[-1], *more])
    return sets


def _about_gcds(nodes: Sequence[Expr]) -> Iterator[Lemma]:
    divisions = [node.args for node in nodes if node.op in DIVISIONS]
    divisors = {_unsigned(divisor) for _, divisor in divisions}
    for gcd in (node for node in nodes if node.op is Op.GCD):
        for x, d in (pair for pair in (gcd.args, gcd.args[::-1]) if _unsigned(pair[1]) in divisors):
            yield GCD_DIVIDES.at(x=x, d=d)
            yield REMAINDER_KEEPS_A_COMMON_DIVISOR.at(x=x, d=d, g=gcd)
            if any(dividend is x and divisor is -d for dividend, divisor in divisions):
                yield REMAINDER_BY_THE_NEGATIVE.at(x=x, d=d)
            if any(node.op is Op.EQ and {*node.args} == {gcd, ONE} for node in nodes):
                for dividend in (dividend for dividend, divisor in divisions if divisor is d):
                    yield COPRIME_FACTOR_DROPS_OUT.at(z=x, x=dividend, d=d)


def _about_multiples(nodes: Sequence[Expr]) -> Iterator[Lemma]:
    """To Z3, each product with a divisor is a new unknown. These tie up to three together."""
    multipliers = _multipliers(nodes)
    for count in (1, 2, 3):
        for divisor, terms in multipliers.items():
            for first, *rest in itertools.combinations(terms[:_MOST_MULTIPLIERS], count):
                for signed in itertools.product(*((term, -term) for term in rest)):
                    b, c = (*signed, ZERO, ZERO)[:2]
                    for k in (-1, 0, 1, 2):
                        yield MULTIPLES_ARE_ORDERED.at(d=divisor, a=first, b=b, c=c, k=k)


def _multipliers(nodes: Sequence[Expr]) -> dict[Expr, list[Expr]]:
    """For each symbolic divisor, its quotients and whatever else it is multiplied by."""
    found: dict[Expr, dict[Expr, None]] = {}
    for node in nodes:
        if node.op in DIVISIONS and node.args[1].op is not Op.CONST:
            found.setdefault(_unsigned(node.args[1]), {})[node.args[0] // node.args[1]] = None
    for node in (node for node in nodes if node.op is Op.MUL):
        for divisor, other in (node.args, node.args[::-1]):
            if divisor in found and other.op is not Op.CONST:
                found[divisor][other] = None
    return {divisor: list(terms) for divisor, terms in found.items()}


def _unsigned(divisor: Expr) -> Expr:
    while divisor.op in (Op.NEG, Op.ABS):
        [divisor] = divisor.args
    return divisor
