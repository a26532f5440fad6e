"""Checking the names and the transforms that a user brings to a domain."""

import keyword
import numbers
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from idxverify.domain.axis import Axis
from idxverify.domain.transforms import Transform
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import Expr, as_integer, fold


def named_twins(
    loops: Sequence[Axis], names: Sequence[str | None], taken: Collection[str]
) -> dict[Axis, Axis]:
    if isinstance(names, str) or not isinstance(names, Sequence) or len(names) != len(loops):
        raise ScheduleError(f"Give a list with a name or None for each of {list(loops)}.")
    changed = {a: name for a, name in zip(loops, names, strict=True) if name not in (None, a.name)}
    used = set(taken).difference(axis.name for axis in changed)
    twins = {}
    for axis, name in changed.items():
        if not isinstance(name, str) or not is_own_name(name):
            raise ScheduleError(f"A loop's name is a word such as 'row', and not {name!r}.")
        if name in used:
            raise ScheduleError(f"{name} names a size or another axis already.")
        used.add(name)
        twins[axis] = Axis(name, axis.extent)
    return twins


def is_own_name(name: str) -> bool:
    """Whether a user may give it: an expression can use it, and no new axis will take it."""
    is_word = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return is_word and not re.fullmatch(r"iS\d+", name)


def drafted(kind: object, inputs: tuple[Axis, ...], parameters: Mapping[str, Any]) -> Transform:
    """Without outputs as yet."""
    if not isinstance(kind, type) or not issubclass(kind, Transform):
        raise InputError(f"apply takes a subclass of Transform itself, not {kind!r}.")
    if not inputs or len(set(inputs)) < len(inputs):
        raise ScheduleError(f"{kind.__name__} takes one or more different loops, not {inputs}.")
    known = [each.name for each in fields(kind)[len(fields(Transform)) :]]
    if unknown := [name for name in parameters if name not in known]:
        raise InputError(
            f"{kind.__name__} has no parameter {unknown[0]}, only {known}. To give it parameters, "
            "list them as fields under @dataclass(frozen=True)."
        )
    given: dict[str, Any] = {name: _as_parameter(value) for name, value in parameters.items()}
    return kind(inputs, (), **given)


def _as_parameter(value: Any) -> Any:
    is_size = isinstance(value, numbers.Integral | str | Expr) and not isinstance(value, bool)
    return fold(as_integer(value)) if is_size else value


@contextmanager
def own_code(kind: object) -> Iterator[None]:
    """A user's methods first run on expressions, which is where most mistakes in them show."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"{getattr(kind, '__name__', kind)} cannot be applied to these loops: {error}. Its "
            "extents and maps each return a tuple, with one entry for each axis."
        ) from error
