"""Calling Z3. Each call has its own context, so answers do not depend on what ran before."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from idxverify.errors import InputError
from idxverify.evidence.search import OpenPoint, satisfies
from idxverify.evidence.smtlib import array_symbol, assertions, variable_symbol
from idxverify.expr import Evaluator, Expr, Point

DEFAULT_BUDGET = 1_000_000
# The budget counts Z3's own steps. Wall time is there only for steps that Z3 fails to count.
_BACKSTOP_SECONDS = 10
_STEPS_A_SECOND = 200_000
_POLL_SECONDS = 0.05

Answer = TypeVar("Answer")
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@dataclass(frozen=True)
class Outcome:
    impossible: bool = False
    point: Point | None = None  # replayed
    stopped_by: str = ""


_NO_BUDGET = Outcome(stopped_by="a budget of 0, which leaves Z3 out")


def check_budget(budget: object) -> None:
    if not isinstance(budget, int) or not 0 <= budget < 1 << 32:
        raise InputError(
            f"A budget is a number of steps from 0 to {(1 << 32) - 1}, not {budget!r}."
        )


@contextmanager
def stopping_on(event: threading.Event) -> Iterator[None]:
    """Once the event is set, this thread's calls raise CancelledError. Ctrl-C does not reach it."""
    token = _stop.set(event)
    try:
        yield
    finally:
        _stop.reset(token)


def raise_if_stopped() -> None:
    if (stop := _stop.get()) is not None and stop.is_set():
        raise CancelledError


def solve(conditions: Sequence[Expr], budget: int, lemmas: Sequence[Expr] = ()) -> Outcome:
    """Look for a point where all the conditions hold. The lemmas must follow from them."""
    if budget <= 0:
        return _NO_BUDGET
    return interruptibly(partial(solve_in, conditions=conditions, budget=budget, lemmas=lemmas))


def interruptibly(ask: Callable[[Any], Answer]) -> Answer:
    """Give `ask` a fresh context of Z3's, in a thread: Python handles no signal inside a C call.

    Z3's objects live and die in that thread: their destructors would swallow a KeyboardInterrupt.
    """
    import z3

    answer: Future[Answer] = Future()
    in_use: list[Any] = []
    abandoned = threading.Event()  # so that `ask` goes on to no further question

    def run() -> None:
        if answer.set_running_or_notify_cancel():
            try:
                in_use.append(z3.Context())
                with stopping_on(abandoned):
                    outcome = ask(in_use[0])
                in_use.clear()
                answer.set_result(outcome)
            except BaseException as error:
                answer.set_exception(error)

    try:
        threading.Thread(target=run, name="z3", daemon=True).start()
        while not wait([answer], _POLL_SECONDS).done:
            raise_if_stopped()
    except BaseException:
        answer.cancel()
        abandoned.set()
        while not answer.done():  # Z3 forgets an interrupt that comes before its search begins
            for context in list(in_use):
                with suppress(z3.Z3Exception):
                    context.interrupt()
            wait([answer], _POLL_SECONDS)
        raise
    return answer.result()


def new_solver(context: Any, budget: int) -> Any:
    """The budget is for each check."""
    import z3

    solver = z3.SimpleSolver(ctx=context)
    # Z3's own handler takes Ctrl-C from the whole process, and reports it as it does a timeout.
    solver.set(rlimit=budget, timeout=1000 * _backstop_seconds(budget), ctrl_c=False)
    return solver


def _backstop_seconds(budget: int) -> int:
    return _BACKSTOP_SECONDS + budget // _STEPS_A_SECOND


def solve_in(
    context: Any, conditions: Sequence[Expr], budget: int, lemmas: Sequence[Expr] = ()
) -> Outcome:
    """`solve`, for one who has a context already."""
    if budget <= 0:
        return _NO_BUDGET
    solver = new_solver(context, budget)
    solver.from_string(assertions([*conditions, *lemmas]))
    if (satisfiable := check(solver)) is None:
        return Outcome(stopped_by=why_stopped(solver, budget))
    if not satisfiable:
        return Outcome(impossible=True)
    evaluator, model = Evaluator(*conditions), solver.model()
    try:
        values = {name: _value(model, context, variable_symbol(name)) for name in evaluator.names}
    except ValueError:
        return Outcome(stopped_by="values too large to replay")
    if satisfies(evaluator, point := OpenPoint(values, element_reader(model, context))):
        return Outcome(point=dict(point))
    return Outcome(stopped_by="huge values, or Z3's partial knowledge of bit operations and gcd")


def check(solver: Any) -> bool | None:
    """Whether its assertions can be met, or None if that is not known."""
    import z3

    result = solver.check()
    raise_if_stopped()
    return None if result == z3.unknown else bool(result == z3.sat)


def why_stopped(solver: Any, budget: int) -> str:
    if "incomplete" in solver.reason_unknown():
        return "Z3, which gave up on non-linear arithmetic"
    if solver.statistics().get_key_value("rlimit count") < budget:
        return f"the wall-time backstop of {_backstop_seconds(budget)} s, so this may not repeat"
    return f"the budget of {budget} Z3 steps"


def _value(model: Any, context: Any, symbol: str, *index: int) -> int:
    import z3

    function = z3.Function(symbol, *[z3.IntSort(context)] * (len(index) + 1))
    return int(model.eval(function(*index), model_completion=True).as_long())


def element_reader(model: Any, context: Any) -> Callable[[str], int]:
    def element(name: str) -> int:
        array, _, inside = name[:-1].rpartition("[")
        index = [int(coordinate) for coordinate in inside.split(",")]
        return _value(model, context, array_symbol(array, len(index)), *index)

    return element
