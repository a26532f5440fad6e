"""What the library raises. Each message names the cause and, where there is one, the remedy."""

from concurrent.futures import Executor


class InputError(ValueError):
    """The caller's text, expression, sizes or arrays cannot be used as given."""


class ScheduleError(InputError):
    """A schedule is illegal, or its kernel cannot be proved safe."""


def check_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor is a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )
