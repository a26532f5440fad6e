"""Deciding many claims, here or on any executor."""

import threading
import uuid
import weakref
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from itertools import count, islice

from idxverify.api import prove
from idxverify.errors import InputError, check_executor
from idxverify.evidence.solver import DEFAULT_BUDGET, check_budget, stopping_on
from idxverify.evidence.verdict import Verdict
from idxverify.expr import Conditions, Expr, ExprLike, as_expr
from idxverify.expr.parse import listed
from idxverify.formats.syntax import Syntax, is_c

Item = ExprLike | tuple[ExprLike, Conditions]
Answer = Verdict | InputError
_Question = tuple[str | Expr, list[str | Expr]] | InputError

_CHUNKS_IN_FLIGHT = 128
_LARGEST_CHUNK = 16
_CHUNKS_OF_EACH_SIZE = 8  # sizes grow from 1, so that a short batch still reaches every worker

# Set when a batch's reader leaves. An event does not pickle, so a chunk finds it by name.
_abandoned: weakref.WeakValueDictionary[str, threading.Event] = weakref.WeakValueDictionary()


def prove_many(
    claims: Iterable[Item],
    *,
    executor: Executor | None = None,
    budget: int = DEFAULT_BUDGET,
    syntax: Syntax = "python",
) -> Generator[Answer, None, None]:
    """Decide each claim, or (claim, assumptions) pair, and yield the verdicts in order.

    A bad item gives its InputError in place of a verdict. The items are read as they are needed.
    Closing the generator cancels the work that waits; the executor stays the caller's to shut down.
    """
    check_budget(budget)
    is_c(syntax)  # a wrong syntax is the call's fault, not each item's
    if isinstance(claims, str | bytes | Mapping) or not isinstance(claims, Iterable):
        raise InputError(
            f"prove_many takes a list or an iterator of claims, not {type(claims).__name__}. "
            "For one claim, call prove."
        )
    check_executor(executor)
    questions = map(_question, claims)
    if executor is None:
        return (_answer(question, budget, syntax) for question in questions)
    return _spread(questions, executor, budget, syntax)


def _question(item: object) -> _Question:
    """Only text and expressions travel, since one item that cannot pickle would fail its chunk."""
    parts = item if isinstance(item, tuple | list) else (item, ())
    if len(parts) != 2:
        return InputError(
            f"An item is a claim or a (claim, assumptions) pair, but this has length {len(parts)}."
        )
    try:
        claim, *facts = (
            part if isinstance(part, str) else as_expr(part)
            for part in (parts[0], *listed(parts[1]))
        )
    except InputError as error:
        return error
    return claim, facts


def _answer(question: _Question, budget: int, syntax: Syntax) -> Answer:
    if isinstance(question, InputError):
        return question
    try:
        return prove(*question, budget=budget, syntax=syntax)
    except InputError as error:
        return error


class _Chunk:
    """A class and not arguments, which Dask would search for tasks and compare with ==."""

    def __init__(self, batch: str, questions: list[_Question], budget: int, syntax: Syntax) -> None:
        self.batch, self.questions, self.budget, self.syntax = batch, questions, budget, syntax
        self.name = uuid.uuid4().hex  # Dask merges equal tasks, and would cancel them together

    def prove(self) -> list[Answer]:
        stop = _abandoned.get(self.batch) or threading.Event()
        with stopping_on(stop):
            return [
                _answer(q, self.budget, self.syntax) for q in self.questions if not stop.is_set()
            ]


def _spread(
    questions: Iterator[_Question], executor: Executor, budget: int, syntax: Syntax
) -> Generator[Answer, None, None]:
    batch = uuid.uuid4().hex
    stop = _abandoned[batch] = threading.Event()
    pending: deque[Future[list[Answer]]] = deque()
    try:
        for sent in count():
            size = min(1 + sent // _CHUNKS_OF_EACH_SIZE, _LARGEST_CHUNK)
            if chunk := list(islice(questions, size)):
                pending.append(executor.submit(_Chunk(batch, chunk, budget, syntax).prove))
            while pending and (not chunk or len(pending) >= _CHUNKS_IN_FLIGHT or pending[0].done()):
                yield from pending[0].result()
                pending.popleft()
            if not chunk:
                return
    finally:
        stop.set()
        for future in pending:
            # A chunk that a thread has taken must still find the event.
            future.add_done_callback(lambda _: stop.set())
            future.cancel()
