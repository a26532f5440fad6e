"""A left inverse of a map, found one term at a time.

At first only the indices are known. A step proves that one more term is a function of the sizes
and of known terms, and the map is one to one once every iterator is known. So a divisor may depend
on the iterators, as the size of Triton's last group does: the group is recovered first.

The guesses are not trusted. What counts is that a step is proved, and names only earlier terms.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from idxverify.arith import Scope
from idxverify.arith.polynomial import Poly
from idxverify.evidence.query import Query
from idxverify.evidence.search import OpenPoint, Search, satisfies
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.expr import (
    ONE,
    ZERO,
    Evaluator,
    Expr,
    Op,
    ceildiv,
    evaluates,
    fold_top,
    mentions,
    postorder,
    select,
    substitute,
    var,
    with_args,
)
from idxverify.expr.ops import REMAINDERS
from idxverify.prover.prove import decide

_SAMPLES = 40
_MOST_STEPS = 64
_MOST_FAILURES = 4  # each may cost a whole budget


@dataclass(frozen=True, eq=False)
class LeftInverse:
    verdict: Verdict  # proved: every step
    formulas: dict[str, Expr]  # each iterator, in terms of the sizes and the steps
    steps: dict[str, Expr]  # each in terms of the sizes, the indices and earlier steps

    def at(self, coordinates: Sequence[Expr]) -> dict[str, Expr]:
        values = {_name(k): value for k, value in enumerate(coordinates)}
        for name, formula in self.steps.items():
            values[name] = substitute(formula, values)
        return {name: substitute(formula, values) for name, formula in self.formulas.items()}


def left_inverse(
    indices: Sequence[Expr], iterators: Collection[str], facts: Sequence[Expr], budget: int
) -> LeftInverse | None:
    """The facts hold at every loop point. Any variable that is not an iterator is a size."""
    recovery = _Recovery(indices, iterators, facts, budget)
    for _ in range(_MOST_STEPS):
        known = {name: recovery.formula(var(name)) for name in iterators}
        formulas = {name: formula for name, formula in known.items() if formula is not None}
        if len(formulas) == len(known):
            return LeftInverse(all_hold("", recovery.proofs), formulas, recovery.steps)
        if not recovery.advance():
            break
    return None


def _name(number: int) -> str:
    return f"#known{number}"


@dataclass(frozen=True, eq=False)
class _Linear:
    """A sum of unknown terms. Their scales and the offset are formulas."""

    scales: dict[Expr, Expr]
    offset: Expr = ZERO

    def plus(self, other: "_Linear") -> "_Linear":
        scales = dict(self.scales)
        for term, scale in other.scales.items():
            scales[term] = fold_top(scales.get(term, ZERO) + scale)
        return _Linear(scales, fold_top(self.offset + other.offset))

    def times(self, factor: Expr) -> "_Linear":
        scales = {term: fold_top(scale * factor) for term, scale in self.scales.items()}
        return _Linear(scales, fold_top(self.offset * factor))


class _Recovery:
    """A formula names only sizes and known terms, the latter by their numbers."""

    def __init__(
        self,
        indices: Sequence[Expr],
        iterators: Collection[str],
        facts: Sequence[Expr],
        budget: int,
    ) -> None:
        self._iterators, self._facts, self._budget = iterators, tuple(facts), budget
        self._scope = Scope(facts)
        points = Search([*facts, evaluates(*indices)]).points(_SAMPLES)
        self._samples = [OpenPoint(point, lambda _: 0) for point in points]
        self._terms: dict[str, Expr] = {}
        self._by_normal_form: dict[Poly, Expr] = {}
        self._formulas: dict[Expr, Expr | None] = {}
        self._rejected: set[Expr] = set()
        self._failures = 0
        self.steps: dict[str, Expr] = {}
        self.proofs: list[Verdict] = []
        for index in indices:
            self._learn(index)

    def _learn(self, term: Expr) -> str:
        name = _name(len(self._terms))
        self._terms[name] = term
        self._by_normal_form.setdefault(self._scope.normal(term), var(name))
        self._formulas = {}
        return name

    def formula(self, term: Expr) -> Expr | None:
        """For a term that is known as it is written, or is made of such terms."""
        formulas = self._formulas
        if term not in formulas:
            named = {known: var(name) for name, known in self._terms.items()}
            for node in postorder(term, done=formulas):
                args = [found for arg in node.args if (found := formulas[arg]) is not None]
                iterator = node.op is Op.VAR and node.name in self._iterators
                built = not iterator and len(args) == len(node.args)
                formulas[node] = with_args(node, args) if built else named.get(node)
        return formulas[term]

    def advance(self) -> bool:
        for term, formula in self._guesses():
            if self.formula(term) is None and self._shown(term, formula):
                self.steps[self._learn(term)] = formula
                return True
        return False

    def _shown(self, term: Expr, formula: Expr) -> bool:
        claim = term == substitute(formula, self._terms)
        if claim in self._rejected or self._failures >= _MOST_FAILURES:
            return False
        assert not mentions(formula, self._iterators)
        self._rejected.add(claim)
        holds = Evaluator(claim)
        if not all(satisfies(holds, point) for point in self._samples):
            return False
        verdict = decide(Query(claim, self._facts), self._scope, budget=self._budget)
        if verdict.status == "proved":
            self.proofs.append(verdict)
        self._failures += verdict.status == "unknown"
        return verdict.status == "proved"

    def _guesses(self) -> Iterator[tuple[Expr, Expr]]:
        """Terms, each with a formula that may give it."""
        yield from self._respelled()
        known = [(term, var(name)) for name, term in self._terms.items()]
        for term, value in known:
            yield from self._digits(term, value)
            if term.op is Op.XOR:
                for mask, other in (term.args, term.args[::-1]):
                    if (formula := self.formula(mask)) is not None:
                        yield other, value ^ formula
        for term, value in known:
            yield from self._dividend(term, value, known)

    def _respelled(self) -> Iterator[tuple[Expr, Expr]]:
        for node in postorder(*self._terms.values()):
            if not node.is_condition and self.formula(node) is None:
                same = self._by_normal_form.get(self._scope.normal(node))
                if same is not None:
                    yield node, same

    def _digits(self, term: Expr, value: Expr) -> Iterator[tuple[Expr, Expr]]:
        """Of the unknown terms of a sum, the one that outweighs the others is a quotient."""
        linear = self._linear(term)
        for part, scale in linear.scales.items():
            for rest in (fold_top(value - linear.offset), value):
                yield part, fold_top(rest // scale)
                yield part, ceildiv(rest, scale)

    def _dividend(
        self, term: Expr, value: Expr, known: Sequence[tuple[Expr, Expr]]
    ) -> Iterator[tuple[Expr, Expr]]:
        """A remainder gives its dividend, once that is confined to a window of the divisor's width.

        The window starts at the known part of the dividend, or where a known quotient puts it.
        """
        if (division := self._division(term, REMAINDERS | {Op.BITAND})) is None:
            return
        dividend, divisor = division
        linear = self._linear(dividend)
        starts = [linear.offset]
        for other, quotient in known:
            if divided := self._division(other, {Op.DIV, Op.TRUNCDIV, Op.UDIV, Op.SHR}):
                shift = fold_top(linear.offset - self._linear(divided[0]).offset)
                starts += [fold_top(quotient * divided[1] + shift), quotient * divisor]
                # The remainder may be written with a part of the dividend, as `i % 4` of `o*8 + i`.
                yield divided[0], quotient * divided[1] + value
        for start in starts:
            yield dividend, start + (value - start) % divisor

    def _division(self, term: Expr, ops: Collection[Op]) -> tuple[Expr, Expr] | None:
        """The dividend, and a formula for the divisor."""
        if term.op not in ops or (amount := self.formula(term.args[1])) is None:
            return None
        return term.args[0], {Op.SHR: ONE << amount, Op.BITAND: amount + 1}.get(term.op, amount)

    def _linear(self, term: Expr) -> _Linear:
        """The term is taken apart even if it is known as a whole."""
        sums: dict[Expr, _Linear] = {}
        for node in postorder(term):
            if node is not term and (formula := self.formula(node)) is not None:
                sums[node] = _Linear({}, formula)
            else:
                sums[node] = self._combined(node, [sums[arg] for arg in node.args])
        return sums[term]

    def _combined(self, node: Expr, args: Sequence[_Linear]) -> _Linear:
        match node.op, args:
            case Op.ADD, [a, b]:
                return a.plus(b)
            case Op.SUB, [a, b]:
                return a.plus(b.times(-ONE))
            case Op.NEG, [a]:
                return a.times(-ONE)
            case Op.MUL, [a, b] if not (a.scales and b.scales):
                return a.times(b.offset) if a.scales else b.times(a.offset)
            case Op.SHL, [a, b] if not b.scales:
                return a.times(ONE << b.offset)
            case Op.SELECT, [test, a, b] if not test.scales:
                taken, other = select(test.offset, 1, 0), select(test.offset, 0, 1)
                return a.times(taken).plus(b.times(other))
            case op, [a, b] if op in REMAINDERS and not b.scales:
                quotient = self._by_normal_form.get(
                    self._scope.normal(node.args[0] // node.args[1])
                )
                if quotient is not None and self.formula(node) is None:
                    return a.plus(_Linear({}, -(quotient * b.offset)))
        return _Linear({node: ONE})
