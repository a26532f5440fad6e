"""Index expressions as sums of splits of their iterators, and the inverse that this form gives.

Nothing here is trusted. Whoever uses a form or an inverse proves that it is right.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from idxverify.arith.scope import Scope
from idxverify.expr import ONE, ZERO, Expr, Op, fold, fold_top, postorder, var, with_args, within
from idxverify.simplifier.simplify import Simplifier

_QUOTIENTS = (Op.DIV, Op.TRUNCDIV, Op.UDIV, Op.SHR)
_REMAINDERS = (Op.MOD, Op.TRUNCMOD, Op.UMOD, Op.BITAND)


@dataclass(frozen=True, eq=False)
class IterSplit:
    """`source // lower % extent * scale`. The source is an iterator, or several fused in a sum."""

    source: Expr | IterSum
    lower: Expr = ONE
    extent: Expr | None = None  # None where nothing is cut off the top
    scale: Expr = ONE

    @property
    def whole(self) -> Expr:
        return self.source if isinstance(self.source, Expr) else self.source.expr

    @property
    def digit(self) -> Expr:
        above = fold_top(self.whole // self.lower)
        return above if self.extent is None else fold_top(above % self.extent)

    def __repr__(self) -> str:
        return str(fold_top(self.digit * self.scale))


@dataclass(frozen=True, eq=False)
class IterSum:
    splits: tuple[IterSplit, ...]
    offset: Expr = ZERO

    @property
    def expr(self) -> Expr:
        terms = [fold_top(split.digit * split.scale) for split in self.splits]
        total = ZERO
        for term in (*terms, self.offset):
            total = fold_top(total + term)
        return total

    def __repr__(self) -> str:
        return str(self.expr)


class NotIterMapError(Exception):
    """Its argument is the subexpression that is no sum of splits."""


class IterForms:
    """The scope must know the iterators' ranges, and any guard."""

    def __init__(self, iterators: Mapping[str, Expr], scope: Scope) -> None:
        self._iterators, self._scope = iterators, scope
        self._simplify = Simplifier(scope)
        self._forms: dict[Expr, IterSum] = {}

    def detect(self, index: Expr) -> IterSum:
        forms = self._forms
        for node in postorder(index, done=forms):
            args = [forms[arg] for arg in node.args]
            if node.op is Op.VAR and node.name in self._iterators:
                single = self._scope.holds(self._iterators[node.name] == 1)
                forms[node] = IterSum(() if single else (IterSplit(node),))
            elif not any(arg.splits for arg in args):
                forms[node] = IterSum((), self._size(node, args))
            else:
                forms[node] = self._merged(self._combine(node, args))
        return forms[index]

    def _size(self, node: Expr, args: Sequence[IterSum]) -> Expr:
        return self._simplify(with_args(node, [arg.offset for arg in args]))

    def _combine(self, node: Expr, args: Sequence[IterSum]) -> IterSum:
        a, b = args[0], args[-1]
        match node.op:
            case Op.ADD:
                return self._sum(a, b)
            case Op.SUB:
                return self._sum(a, self._scaled(b, -ONE))
            case Op.NEG:
                return self._scaled(a, -ONE)
            case Op.MUL if not (a.splits and b.splits):
                return self._scaled(a, b.offset) if a.splits else self._scaled(b, a.offset)
            case Op.SHL if not b.splits:
                return self._scaled(a, ONE << b.offset)
            case op if op in (*_QUOTIENTS, *_REMAINDERS) and not b.splits:
                amount = {Op.SHR: ONE << b.offset, Op.BITAND: b.offset + 1}.get(op, b.offset)
                divisor = self._simplify(amount)
                floor = node.args[0] // divisor if op in _QUOTIENTS else node.args[0] % divisor
                if self._scope.holds(divisor >= 1) and self._scope.holds(node == floor):
                    return self._divided(a, divisor)[op in _REMAINDERS]
        raise NotIterMapError(node)

    def _sum(self, a: IterSum, b: IterSum) -> IterSum:
        return IterSum((*a.splits, *b.splits), self._simplify(a.offset + b.offset))

    def _scaled(self, form: IterSum, factor: Expr) -> IterSum:
        splits = (replace(s, scale=self._simplify(s.scale * factor)) for s in form.splits)
        return IterSum(tuple(splits), self._simplify(form.offset * factor))

    def _equal(self, a: Expr, b: Expr) -> bool:
        return self._scope.normal(a) == self._scope.normal(b)

    def _ratio(self, multiple: Expr, factor: Expr) -> Expr | None:
        if not self._scope.holds(multiple % factor == 0):
            return None
        return self._simplify(multiple // factor)

    def _by_stride(self, form: IterSum, stride: Expr) -> tuple[IterSum, IterSum]:
        """(coarse, fine), with form = stride * coarse + fine."""
        ratios = [self._ratio(split.scale, stride) for split in form.splits]
        pairs = list(zip(form.splits, ratios, strict=True))
        coarse = tuple(replace(split, scale=ratio) for split, ratio in pairs if ratio is not None)
        fine = tuple(split for split, ratio in pairs if ratio is None)
        offset = self._ratio(form.offset, stride)
        if offset is None:
            return IterSum(coarse), IterSum(fine, form.offset)
        return IterSum(coarse, offset), IterSum(fine)

    def _divided(self, form: IterSum, divisor: Expr) -> tuple[IterSum, IterSum]:
        """The quotient and the remainder."""
        whole, rest = self._by_stride(form, divisor)
        if self._scope.holds(within(rest.expr, divisor)):
            return whole, rest
        if not rest.splits:
            carry, left = (
                self._simplify(e) for e in (rest.offset // divisor, rest.offset % divisor)
            )
            return self._sum(whole, IterSum((), carry)), IterSum((), left)
        for stride in self._largest_first(split.scale for split in rest.splits):
            step = None if stride is ONE else self._ratio(divisor, stride)
            if step is not None and self._scope.holds(stride >= 2):
                coarse, fine = self._by_stride(rest, stride)
                if self._scope.holds(within(fine.expr, stride)):
                    quotient, remainder = self._divided(coarse, step)
                    return self._sum(whole, quotient), self._sum(
                        self._scaled(remainder, stride), fine
                    )
        split = IterSplit(rest)
        if len(rest.splits) == 1 and rest.offset is ZERO and rest.splits[0].scale is ONE:
            [only] = rest.splits
            split = (
                only
                if only.extent is None or self._ratio(only.extent, divisor) is not None
                else split
            )
        extent = None if split.extent is None else self._ratio(split.extent, divisor)
        upper = replace(split, lower=self._simplify(split.lower * divisor), extent=extent)
        lower = replace(split, extent=divisor)
        return self._sum(whole, IterSum((upper,))), IterSum((lower,))

    def _largest_first(self, sizes: Iterable[Expr]) -> list[Expr]:
        distinct = list(dict.fromkeys(sizes))
        exceeded = {a: sum(self._scope.holds(abs(a) >= abs(b)) for b in distinct) for a in distinct}
        return sorted(distinct, key=lambda size: -exceeded[size])

    def _merged(self, form: IterSum) -> IterSum:
        """Join neighbouring splits of one source, and open up a source that is no longer split."""
        splits = [split for split in form.splits if split.scale is not ZERO]
        for k, split in enumerate(splits):
            others = splits[:k] + splits[k + 1 :]
            if isinstance(split.source, IterSum) and split.lower is ONE and split.extent is None:
                opened = self._scaled(split.source, split.scale)
                return self._merged(self._sum(IterSum(tuple(others), form.offset), opened))
            for other in others:
                if (joined := self._joined(split, other)) is not None:
                    rest = (third for third in others if third is not other)
                    return self._merged(IterSum((joined, *rest), form.offset))
        return IterSum(tuple(splits), form.offset)

    def _joined(self, low: IterSplit, high: IterSplit) -> IterSplit | None:
        if not self._equal(low.whole, high.whole):
            return None
        if self._equal(low.digit, high.digit):
            return replace(low, scale=self._simplify(low.scale + high.scale))
        width = low.extent
        if width is None or not self._equal(high.lower, low.lower * width):
            return None
        if not self._equal(high.scale, low.scale * width):
            return None
        return replace(
            low, extent=None if high.extent is None else self._simplify(high.extent * width)
        )

    def largest(self, form: IterSum) -> Expr:
        """A value that it does not pass, if no guard is in the way."""
        rising = (s for s in form.splits if not self._scope.holds(s.scale <= 0))
        return self._simplify(sum((s.scale * self._top(s) for s in rising), form.offset))

    def _top(self, split: IterSplit) -> Expr:
        if split.extent is not None:
            return split.extent - 1
        source = split.source
        top = self._iterators[source.name] - 1 if isinstance(source, Expr) else self.largest(source)
        return top // split.lower

    def inverse(self, forms: Sequence[IterSum], values: Sequence[Expr]) -> dict[str, Expr]:
        """Read each value as a mixed-radix number, and put the sources together from the digits.

        A digit that no value holds is 0, which suits a map that is onto but not one to one.
        """
        digits = [
            pair
            for form, value in zip(forms, values, strict=True)
            for pair in self._digits(form, value)
        ]
        while fused := [split for split, _ in digits if isinstance(split.source, IterSum)]:
            outermost = max(fused, key=lambda split: _depth(split.source))
            source, whole = outermost.source, outermost.whole
            assert isinstance(source, IterSum)
            own = [
                pair for pair in digits if pair[0] in fused and self._equal(pair[0].whole, whole)
            ]
            digits = [pair for pair in digits if not any(pair is mine for mine in own)]
            digits += self._digits(source, self._assembled(own) + self._below(source, own, digits))
        return {
            name: fold(self._assembled([pair for pair in digits if pair[0].source is var(name)]))
            for name in self._iterators
        }

    def _below(
        self,
        source: IterSum,
        own: Sequence[tuple[IterSplit, Expr]],
        others: Sequence[tuple[IterSplit, Expr]],
    ) -> Expr:
        """What lies below a fused source's own digits, from digits of its parts.

        `(o*256 + i) % 128` has become `i % 128`, which no longer names the sum.
        """
        if any(split.lower is ONE for split, _ in own):
            return ZERO
        lowest = self._largest_first(split.lower for split, _ in own)[-1]
        remainder = self._divided(source, lowest)[1]
        total = remainder.offset
        for split in remainder.splits:
            part = self._assembled([p for p in others if self._equal(p[0].whole, split.whole)])
            total += replace(split, source=part).digit * split.scale
        return total

    def _digits(self, form: IterSum, value: Expr) -> Iterator[tuple[IterSplit, Expr]]:
        falling = [split for split in form.splits if self._scope.holds(split.scale <= 0)]
        rest = value - sum((split.scale * self._top(split) for split in falling), form.offset)
        order = self._largest_first(split.scale for split in form.splits)
        rank = {scale: position for position, scale in enumerate(order)}
        for split in sorted(form.splits, key=lambda split: rank[split.scale]):
            stride = self._simplify(-split.scale) if split in falling else split.scale
            digit, rest = rest // stride, rest % stride
            yield split, self._top(split) - digit if split in falling else digit

    def _assembled(self, digits: Sequence[tuple[IterSplit, Expr]]) -> Expr:
        """Where splits overlap, the wider one speaks."""

        def covers(wide: IterSplit, narrow: IterSplit) -> bool:
            if wide.extent is None or narrow.extent is None:
                return wide.extent is None and self._ratio(narrow.lower, wide.lower) is not None
            top = self._ratio(wide.lower * wide.extent, narrow.lower * narrow.extent)
            return top is not None and self._ratio(narrow.lower, wide.lower) is not None

        kept: list[tuple[IterSplit, Expr]] = []
        for split, digit in digits:
            if not any(covers(other, split) for other, _ in kept):
                kept = [*(pair for pair in kept if not covers(split, pair[0])), (split, digit)]
        return sum((digit * split.lower for split, digit in kept), ZERO)


def _depth(source: Expr | IterSum) -> int:
    return 0 if isinstance(source, Expr) else 1 + max(_depth(s.source) for s in source.splits)
