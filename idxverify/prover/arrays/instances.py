"""What a fact on a whole array says of the elements that a claim reads."""

import itertools
from collections.abc import Iterator, Sequence

from idxverify.evidence.proof import where_defined
from idxverify.expr import Expr, Op, fold, mentions, postorder
from idxverify.expr.every import Every

_ROUNDS = 2  # the second is for elements that the first brings in, as A[I[t]]
_MOST_INSTANCES = 100  # of a fact in a round


def elements(roots: Sequence[Expr], facts: Sequence[Every] = ()) -> list[Expr]:
    """Those that the roots read, and those that the facts name outright."""
    found = [node for node in postorder(*roots) if node.op is Op.LOAD]
    for fact in facts:
        bound = {span.name for span in fact.spans}
        loads = (node for node in postorder(*fact.parts) if node.op is Op.LOAD)
        found += [load for load in loads if not mentions(load, bound)]
    return list(dict.fromkeys(found))


def instances(facts: Sequence[Every], roots: Sequence[Expr]) -> list[Expr]:
    """Each is defined everywhere, so that assuming it excludes no point at which a root is not."""
    found: dict[Expr, None] = {}
    read = elements(roots, facts)
    for _ in range(_ROUNDS):
        for fact in facts:
            choices = _choices(fact, read)
            for values in itertools.islice(choices, _MOST_INSTANCES):
                found[where_defined(fold(fact.instance(values)))] = None
        nested = (load for load in elements(list(found)) if any(map(_reads_memory, load.args)))
        read = list(dict.fromkeys([*read, *nested]))
    return list(found)


def _reads_memory(index: Expr) -> bool:
    return bool(elements([index]))


def _choices(fact: Every, read: Sequence[Expr]) -> Iterator[Sequence[Expr]]:
    """For several variables, first those of an element that is written just as the fact's is."""
    names = [span.name for span in fact.spans]
    pairs = itertools.product(elements(fact.parts), read) if len(names) > 1 else ()
    bindings = (_matched(pattern, load, names) for pattern, load in pairs)
    if whole := [[each[name] for name in names] for each in bindings if len(each) == len(names)]:
        return iter(whole)
    return itertools.product(*(_candidates(fact, name, read) for name in names))


def _matched(pattern: Expr, load: Expr, names: Sequence[str]) -> dict[str, Expr]:
    """Values of these variables that turn the pattern into the load. Empty if there are none."""
    bound: dict[str, Expr] = {}
    pending = [(pattern, load)]
    while pending:
        a, b = pending.pop()
        if a.op is Op.VAR and a.name in names:
            if bound.setdefault(a.name, b) is not b:
                return {}
        elif (a.op, a.name, a.value, len(a.args)) == (b.op, b.name, b.value, len(b.args)):
            pending += zip(a.args, b.args, strict=True)
        else:
            return {}
    return bound


def _candidates(fact: Every, name: str, read: Sequence[Expr]) -> list[Expr]:
    """Values that make one of the fact's elements one that is read. Failing that, any index."""
    matches = [
        fold(load.args[axis] - offset)
        for pattern in elements(fact.parts)
        for axis, offset in offsets(pattern, name, fact)
        for load in read
        if (load.name, len(load.args)) == (pattern.name, len(pattern.args))
    ]
    indices = (part for load in read for part in postorder(*load.args) if not part.is_condition)
    return list(dict.fromkeys(matches or indices))


def offsets(pattern: Expr, name: str, fact: Every) -> Iterator[tuple[int, Expr | int]]:
    """Each axis on which the index is the variable plus something else, and that something."""
    bound = {span.name for span in fact.spans}
    for axis, index in enumerate(pattern.args):
        if index.op is Op.VAR and index.name == name:
            yield axis, 0
        elif index.op in (Op.ADD, Op.SUB):
            for mine, other in (index.args, index.args[::-1])[: 2 if index.op is Op.ADD else 1]:
                if mine.op is Op.VAR and mine.name == name and not mentions(other, bound):
                    yield axis, other if index.op is Op.ADD else -other
