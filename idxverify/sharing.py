"""Working a result out once, where scheduler, lowering and checker come to the same question."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")
_results: ContextVar[dict[Hashable, Any] | None] = ContextVar("results", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    """For one program, so that its text does not depend on what was compiled before it."""
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def shared(function: Callable[..., Result], *arguments: Hashable) -> Result:
    """The function's result, which must depend on its arguments alone."""
    if (results := _results.get()) is None:
        return function(*arguments)
    if (key := (function, *arguments)) not in results:
        results[key] = function(*arguments)
    result: Result = results[key]
    return result
