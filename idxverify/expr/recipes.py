"""The code that built a domain, a tensor or a schedule, kept so that its repr can give it back."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from idxverify.expr.node import Expr
from idxverify.expr.ops import Op
from idxverify.expr.walk import topological

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Recorded:
    """Its recipe is pieces of code: text, expressions, and tensors, which get names."""

    _recipe: tuple[Any, ...] = ()
    _gets_a_name = False


def call(function: str, *args: Any, **options: Any) -> tuple[Any, ...]:
    parts = [list(_pieces(arg)) for arg in args]
    parts += [[f"{name}=", *_pieces(value)] for name, value in options.items()]
    return (f"{function}(", *_joined(parts), ")")


def recorded(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a public function, or for a method that returns the next of its own kind."""

    @wraps(function)
    def recording(*args: Any, **options: Any) -> Any:
        args = tuple(list(arg) if isinstance(arg, Iterator) else arg for arg in args)
        options = {name: list(x) if isinstance(x, Iterator) else x for name, x in options.items()}
        result = function(*args, **options)
        if isinstance(result, Recorded) and not any(result is arg for arg in args):
            if "." not in function.__qualname__:
                result._recipe = call(f"iv.{function.__name__}", *args, **options)
            elif before := args[0]._recipe:
                result._recipe = (*before, *call(f".{function.__name__}", *args[1:], **options))
        return result

    return recording


def spelled(result: Result, template: str, *operands: Any) -> Result:
    """Record an operator, with a {} for each operand."""
    if isinstance(result, Recorded) and not any(result is operand for operand in operands):
        first, *rest = template.split("{}")
        pairs = zip(operands, rest, strict=True)
        result._recipe = (first, *(p for value, text in pairs for p in (*_pieces(value), text)))
    return result


def _joined(parts: Iterable[list[Any]]) -> list[Any]:
    return [piece for part in parts for piece in (", ", *part)][1:]


def _pieces(value: Any) -> Iterable[Any]:
    match value:
        case Recorded():
            return (value,) if value._gets_a_name else value._recipe
        case Expr():
            return (repr(value.value),) if value.op in (Op.CONST, Op.TRUTH) else (value,)
        case slice():
            return call("slice", value.start, value.stop, value.step)
        case np.generic():
            return (f"np.dtype({value.dtype.name!r})", *call(".type", value.item()))
        case type() if is_dataclass(value):  # a transform
            own = value.__module__.startswith("idxverify.")
            return (f"iv.{value.__name__}" if own else value.__name__,)
        case np.dtype() | type():
            return (repr(np.dtype(value).name),)
        case float() if not math.isfinite(value):
            return (f"float('{value}')",)
        case tuple():
            return ("(", *_joined(list(_pieces(item)) for item in value), ",)" if value else ")")
        case Iterable() if not isinstance(value, str | Mapping):
            return ("[", *_joined(list(_pieces(item)) for item in value), "]")
    return (f"iv.{value!r}" if is_dataclass(value) else repr(value),)


def code_of(root: Recorded) -> str:
    """One Python expression, given `import idxverify as iv` and, for NumPy's scalars, `np`."""
    *steps, _ = topological([root], lambda x: [p for p in x._recipe if isinstance(p, Recorded)])
    names = {step: f"t{number}" for number, step in enumerate(steps)}

    def text(piece: Any) -> str:
        if isinstance(piece, Expr):
            return f"iv.parse({str(piece)!r})"
        return piece if isinstance(piece, str) else names[piece]

    *named, last = ("".join(map(text, step._recipe)) for step in (*steps, root))
    lines = [f"    {name} := {code}," for name, code in zip(names.values(), named, strict=True)]
    return "\n".join(["(", *lines, f"    {last},", ")[-1]"]) if lines else last
