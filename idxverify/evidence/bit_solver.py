"""Putting a query on bits to Z3. A shift count, or a power of two, is tried at each value."""

from collections.abc import Iterator, Sequence
from typing import Any

from idxverify.evidence.bitvectors import BitQuery, bit_query
from idxverify.evidence.search import OpenPoint, satisfies
from idxverify.evidence.solver import Outcome, check, element_reader, new_solver, why_stopped
from idxverify.evidence.stated_ranges import stated_ranges
from idxverify.expr import (
    Evaluator,
    Expr,
    Op,
    Point,
    conjuncts,
    const,
    fold,
    mentions,
    postorder,
    substitute,
    var,
    variables,
)
from idxverify.expr.ops import BITWISE, DIVISIONS, SHIFTS

_MOST_CASES = 65


def last_try_budget(budget: int) -> int:
    """A step on bits is far cheaper than one on integers, and a dense layout takes many."""
    return min(32 * budget, (1 << 32) - 1)


def has_bit_operations(conditions: Sequence[Expr]) -> bool:
    return any(node.op in BITWISE for node in postorder(*conditions))


def is_linear(conditions: Sequence[Expr]) -> bool:
    """Where variables multiply or divide each other, more steps on bits seldom help."""
    nodes = postorder(*conditions)
    products = (node.args for node in nodes if node.op is Op.MUL)
    divisors = (node.args[1] for node in nodes if node.op in DIVISIONS)
    return not any(all(map(variables, pair)) for pair in products) and not variables(*divisors)


def solve_bits_in(context: Any, conditions: Sequence[Expr], budget: int) -> Outcome:
    """Like `solve_in`. The budget is for each case."""
    whole = Evaluator(*conditions)
    for case, pinned in _cases(conditions):
        rough, exact = (bit_query(case, exact=exact) for exact in (False, True))
        if rough is None or exact is None:
            return Outcome(stopped_by="values too wide for bit-vectors")
        outcome = _solve_case(context, rough, whole, pinned, budget)
        if outcome.stopped_by and exact != rough:
            outcome = _solve_case(context, exact, whole, pinned, budget)
        if not outcome.impossible:
            return outcome
    return Outcome(impossible=True)


def _solve_case(
    context: Any, query: BitQuery, whole: Evaluator, pinned: Point, budget: int
) -> Outcome:
    solver = new_solver(context, budget)
    solver.from_string(query.text)
    if (satisfiable := check(solver)) is None:
        return Outcome(stopped_by=why_stopped(solver, budget))
    if not satisfiable:
        return Outcome(impossible=True)
    values = dict.fromkeys(whole.names, 0) | pinned | _read(solver.model(), context, query)
    point = OpenPoint(values, element_reader(solver.model(), context))
    if satisfies(whole, point):
        return Outcome(point=dict(point))
    return Outcome(stopped_by="Z3's partial knowledge of bit operations and gcd")


def _cases(conditions: Sequence[Expr]) -> Iterator[tuple[Sequence[Expr], Point]]:
    """If all are impossible, so are the conditions."""
    parts = [part for condition in conditions for part in conjuncts(condition)]
    ranges = stated_ranges(conditions)
    counts = variables(*(node.args[1] for node in postorder(*parts) if node.op in SHIFTS))
    if len(counts) == 1 and (ends := ranges.get(counts[0])) and ends[1] - ends[0] < _MOST_CASES:
        for value in range(ends[0], ends[1] + 1):
            yield _at(parts, counts[0], value)
        return
    sizes = (name for name in map(_power_of_two_in, parts) if name in ranges)
    name = next((n for n in sizes if n and ranges[n][1].bit_length() <= _MOST_CASES), None)
    if name is None:
        yield conditions, {}
        return
    values = [0, *(1 << k for k in range(ranges[name][1].bit_length()))]
    for value in values:
        yield _at(parts, name, value)
    size = var(name)
    others = set(variables(*parts)) - {name}
    on_it_alone = [part for part in parts if not mentions(part, others)]
    bounds = size >= ranges[name][0], size <= ranges[name][1]
    yield [*on_it_alone, *bounds, *(size != value for value in values)], {}


def _at(parts: Sequence[Expr], name: str, value: int) -> tuple[Sequence[Expr], Point]:
    return [fold(substitute(part, {name: const(value)})) for part in parts], {name: value}


def _power_of_two_in(condition: Expr) -> str | None:
    """The one variable of an equality such as n & (n - 1) == 0, or n & -n == n."""
    names = variables(condition)
    masks = (side for side in condition.args if side.op is Op.BITAND)
    by_itself = any(all(map(variables, mask.args)) for mask in masks)
    return names[0] if condition.op is Op.EQ and len(names) == 1 and by_itself else None


def _read(model: Any, context: Any, query: BitQuery) -> Point:
    import z3

    point = {}
    for name, variable in query.variables.items():
        low = model.eval(z3.BitVec(variable.low, variable.bits, context), model_completion=True)
        point[name] = low.as_signed_long() if variable.signed else low.as_long()
        if variable.high is not None:
            high = model.eval(z3.Int(variable.high, context), model_completion=True)
            point[name] += high.as_long() << variable.bits
    return point
