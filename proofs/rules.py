"""The simplifier's rules and the prover's lemmas: the very objects that they use."""

from collections.abc import Iterator, Sequence

from idxverify.expr import Op, defined, parse, rewrite
from idxverify.prover.lemmas import COPRIME_FACTOR_DROPS_OUT, LEMMAS, DivisionLemma
from idxverify.simplifier.rules import RULES, Rule
from proofs import division as laws
from proofs.theorem import Citation, Theorem, theorem


def _monotone(law: Theorem, x: str = "x", *, negative: bool = False) -> list[Citation]:
    if not negative:
        return [law.at(x=x, y="y"), law.at(x="y", y=x)]
    signs = laws.NEGATE_BOTH if law is laws.MONOTONE else laws.TRUNCATED_SIGNS
    a, b = ("-x", "-y") if law is laws.MONOTONE else ("x", "y")
    return [signs.at(), signs.at(x="y"), law.at(x=a, y=b, d="-d"), law.at(x=b, y=a, d="-d")]


# By a part of the name. A rule that matches none must be easy enough for Z3 as it stands.
_HINTS: dict[str, Sequence[Citation | str]] = {
    "remainder-by-the-negative": [
        laws.FROM_REMAINDER.at(d="-d", q="-(x // d) - (0 if x % d == 0 else 1)")
    ],
    "floor-quotients-by-a-negative": _monotone(laws.MONOTONE, negative=True),
    "truncated-quotients-by-a-negative": _monotone(laws.TRUNCATED_MONOTONE, negative=True),
    "floor-quotients": _monotone(laws.MONOTONE),
    "truncated-quotients": _monotone(laws.TRUNCATED_MONOTONE),
    "offset-quotients": [
        laws.FROM_BOUNDS.at(x="x + z*d", q="x // d + z"),
        *_monotone(laws.MONOTONE, "x + z*d"),
    ],
    "lowered-quotients": [
        laws.FROM_BOUNDS.at(x="x - z*d", q="x // d - z"),
        *_monotone(laws.MONOTONE, "x - z*d"),
    ],
    "truncated-quotient-": [laws.TRUNCATED_ORDER.at(), laws.TRUNCATED_ORDER.at(c="c + 1")],
    "residue-of-a-sum": [
        laws.FROM_BOUNDS.at(q="(x + c) // d + (r - c) // d"),
        laws.FROM_BOUNDS.at(x="x + c", q="x // d - (r - c) // d"),
    ],
    "residue-of-a-difference": [
        laws.FROM_BOUNDS.at(q="(x - c) // d + (r + c) // d"),
        laws.FROM_BOUNDS.at(x="x - c", q="x // d - (r + c) // d"),
    ],
    "quotient": [laws.FROM_BOUNDS.at()],
    "remainder-keeps": [
        "d == 0 or g <= 0 or x % g != 0 or d % g != 0 or x % d == g * (x // g - d // g * (x // d))",
        laws.SPACED.at(x="x % d", y="d", a="x // g - d // g * (x // d)", b="d // g"),
        laws.SPACED.at(x="x % d", y="0", a="x // g - d // g * (x // d)", b="0"),
    ],
}


def _hints(name: str) -> Sequence[Citation | str]:
    return next((steps for part, steps in _HINTS.items() if part in name), ())


def rule_theorem(rule: Rule) -> Theorem:
    return theorem(
        rule.name, rule.lhs == rule.rhs, [defined(rule.lhs), rule.when], _hints(rule.name)
    )


def theorems() -> Iterator[Theorem]:
    yield from map(rule_theorem, RULES)
    for lemma in LEMMAS:
        if lemma is COPRIME_FACTOR_DROPS_OUT:
            yield _by_bezout(lemma)
        else:
            yield theorem(lemma.name, lemma.statement, by=_hints(lemma.name))


def _by_bezout(lemma: DivisionLemma) -> Theorem:
    """The gcd is some z*s + d*t, and the statement holds for every such number in its place."""
    combination = parse("z*s + d*t")
    statement = rewrite(lemma.statement, lambda node: combination if node.op is Op.GCD else node)
    quotient = "z*x // d * s + x*t"
    steps: list[Citation | str] = [
        f"d == 0 or z*s + d*t != 1 or z*x % d != 0 or x == d * ({quotient})",
        laws.FROM_REMAINDER.at(q=quotient),
    ]
    return theorem(lemma.name, statement, by=steps)
