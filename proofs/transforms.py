"""The transforms' own index maps and lemmas, run on symbols."""

from collections import Counter
from collections.abc import Iterator

from idxverify.domain import Axis, Cute, Domain, Launch, Lemma
from idxverify.domain.axis import margin_of
from idxverify.domain.swizzles import BitSwizzle
from idxverify.expr import Expr, conjunction, lift, var, within
from proofs.division import ROW_MAJOR
from proofs.theorem import Citation, Theorem, theorem

HOLES = theorem(
    "a-splits-holes",
    "-n % f == ceildiv(n, f) * f - n",
    given=["f >= 1"],
    by=[
        ROW_MAJOR.at(i="-n // f", j="-n % f", k="-ceildiv(n, f)", l="ceildiv(n, f) * f - n", n="f")
    ],
)


def _one_of_each() -> Iterator[tuple[str, Domain]]:
    bound = Domain(["n"], "threads >= n")
    forward = {
        "split": Domain(["n"]).split(0, "f"),
        "outer-split": Domain(["n"]).split(0, "f", inner=False),
        "merge": Domain(["m", "n"]).merge(0, 1),
        "resize": Domain(["n"]).resize(0, "left", "right"),
        "launch": bound._then(Launch(bound.loop, (), var("threads"))),
        "zshape": Domain(["m", "n"]).swizzle("zshape", 0, 1),
        "cyclic-shift": Domain(["m", "n"]).swizzle("cyclic_shift", 0, 1),
        **{f"xor-{rows}": Domain([rows, "n"]).swizzle("xor", 0, 1) for rows in (2, 3, 8, 32)},
        "xor-of-sizes": Domain(["m", "n"], "0 <= m <= 16 and 0 <= n <= 48").swizzle("xor", 0, 1),
        **{
            f"cute-{cute.bits}-{cute.base}-{cute.shift}": Domain(["n"]).swizzle(cute, 0)
            for cute in (*(Cute.tma(row) for row in (32, 64, 128)), Cute(2, 0, -2))
        },
    }
    for name, domain in forward.items():
        yield name, domain
        yield f"backward-{name}", domain.inverse()


def theorems() -> Iterator[Theorem]:
    yield HOLES
    for name, domain in _one_of_each():
        [transform] = domain.transforms
        sizes = domain.assumptions
        mapped = [axis.index == domain.indices[axis] for axis in domain.logical]
        positive = conjunction(axis.extent >= 1 for axis in domain.axes)
        yield theorem(f"{name}-keeps-extents-positive", positive, sizes)
        sizes = (*sizes, positive)
        yield theorem(f"{name}-relation", conjunction(transform.relation()), [*sizes, *mapped])
        if isinstance(transform, BitSwizzle):
            yield from _undoes_itself(name, transform.cute)
        else:
            yield theorem(f"{name}-is-one-to-one", _comes_back(domain), [*sizes, *_live(domain)])
        numbers: Counter[str] = Counter()
        for lemma in transform.lemmas():
            stem = f"{name}-{lemma.conclusion[1]}-margin"
            numbers[stem] += 1
            yield _margin_theorem(f"{stem}-{numbers[stem]}", lemma, [*sizes, *transform.relation()])


def _undoes_itself(name: str, cute: Cute) -> Iterator[Theorem]:
    """Z3 needs the offset digit by digit, and what the swizzle does to each."""
    a, b, radix = var("a"), var("b"), 1 << cute.bits
    unit, key = cute.span // radix, 1 << cute.base + max(cute.shift, 0)
    kept = [
        b % unit == a % unit,
        b // cute.span == a // cute.span,
        b // key % radix == a // key % radix,
    ]
    changed = b // unit % radix == a // unit % radix ^ a // key % radix
    yield (digits := theorem(f"{name}-digits", conjunction([*kept, changed]), [b == cute(a)], kept))
    twice = theorem(
        f"{name}-xor-twice", "d ^ k ^ k == d", [f"0 <= d < {radix}", f"0 <= k < {radix}"]
    )
    yield twice
    back, c = [b == cute(a), var("c") == cute(b)], var("c")
    hints: list[Citation | Expr] = [
        digits.at(),
        digits.at(a=b, b=c),
        twice.at(d=a // unit % radix, k=a // key % radix),
        c // unit % radix == a // unit % radix,
    ]
    yield theorem(f"{name}-is-one-to-one", c == a, back, hints)


def _live(domain: Domain) -> list[Expr]:
    return [within(domain.indices[axis], axis.extent) for axis in domain.axes]


def _comes_back(domain: Domain) -> Expr:
    element: dict[Axis, Expr] = {axis: domain.indices[axis] for axis in domain.logical}
    home = domain.walk_to_loop(element, lambda size: size)
    return conjunction(home[axis] == axis.index for axis in domain.loop)


def _margin_theorem(name: str, lemma: Lemma, facts: list[Expr]) -> Theorem:
    least = [var(f"least{k}") for k in range(len(lemma.premises))]
    premises = [margin_of(edge) >= m for edge, m in zip(lemma.premises, least, strict=True)]
    guards = [margin_of(edge) >= 0 for edge in lemma.guards]
    claim = margin_of(lemma.conclusion) >= lift(lemma.formula(*least, *lemma.sizes))
    return theorem(name, claim, [*facts, *premises, *guards], [HOLES.at()] * ("split" in name))
