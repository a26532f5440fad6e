"""Calling Z3. Each call has its own context, so answers do not depend on what ran before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from idxverify.errors import InputError
from idxverify.evidence.search import OpenPoint, satisfies
from idxverify.evidence.smtlib import array_symbol, assertions, variable_symbol
from idxverify.expr import Evaluator, Expr, Point

DEFAULT_BUDGET = 1_000_000
# The budget counts Z3's own steps. Wall time is there only for steps that Z3 fails to count.
_BACKSTOP_SECONDS = 10
_STEPS_A_SECOND = 200_000


@dataclass(frozen=True)
class Outcome:
    impossible: bool = False
    point: Point | None = None  # replayed
    stopped_by: str = ""


def check_budget(budget: object) -> None:
    if not isinstance(budget, int) or not 0 <= budget < 1 << 32:
        raise InputError(
            f"A budget is a number of steps from 0 to {(1 << 32) - 1}, not {budget!r}."
        )


def solve(conditions: Sequence[Expr], budget: int, lemmas: Sequence[Expr] = ()) -> Outcome:
    """Look for a point where all the conditions hold. The lemmas must follow from them."""
    if budget <= 0:
        return Outcome(stopped_by="a budget of 0, which leaves Z3 out")
    import z3

    context = z3.Context()
    solver = z3.SimpleSolver(ctx=context)
    seconds = _BACKSTOP_SECONDS + budget // _STEPS_A_SECOND
    solver.set(rlimit=budget, timeout=1000 * seconds)
    solver.from_string(assertions([*conditions, *lemmas]))
    result = solver.check()
    if result == z3.unsat:
        return Outcome(impossible=True)
    if result == z3.sat:
        evaluator = Evaluator(*conditions)
        try:
            point = _read_model(solver.model(), context, evaluator.names)
        except ValueError:
            return Outcome(stopped_by="values too large to replay")
        if satisfies(evaluator, point):
            return Outcome(point=dict(point))
        return Outcome(
            stopped_by="huge values, or Z3's partial knowledge of bit operations and gcd"
        )
    reason = solver.reason_unknown()
    if "keyboard" in reason:
        raise KeyboardInterrupt
    if "incomplete" in reason:
        return Outcome(stopped_by="Z3, which gave up on non-linear arithmetic")
    if solver.statistics().get_key_value("rlimit count") < budget:
        return Outcome(stopped_by=f"the wall-time backstop of {seconds} s, so this may not repeat")
    return Outcome(stopped_by=f"the budget of {budget} Z3 steps")


def _read_model(model: Any, context: Any, names: Sequence[str]) -> Point:
    import z3

    def value(symbol: str, *index: int) -> int:
        function = z3.Function(symbol, *[z3.IntSort(context)] * (len(index) + 1))
        return int(model.eval(function(*index), model_completion=True).as_long())

    def element(name: str) -> int:
        array, _, inside = name[:-1].rpartition("[")
        index = [int(coordinate) for coordinate in inside.split(",")]
        return value(array_symbol(array, len(index)), *index)

    return OpenPoint({name: value(variable_symbol(name)) for name in names}, element)
