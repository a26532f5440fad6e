"""What the library raises. Each message names the cause and, where there is one, the remedy."""


class InputError(ValueError):
    """The caller's text, expression, sizes or arrays cannot be used as given."""


class ScheduleError(InputError):
    """A schedule is illegal, or its kernel cannot be proved safe."""
