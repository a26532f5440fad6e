"""Hypothesis strategies. Values shrink to small ones, whose repr is the code that builds them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from hypothesis import strategies as st

from idxverify.domain import Domain
from idxverify.errors import InputError
from idxverify.expr import Expr, symbols
from idxverify.fusion import Fusion
from idxverify.schedule import Schedule
from idxverify.strategies import programs, shapes
from idxverify.strategies.choices import Choices

__all__ = ["domains", "expressions", "fusions", "schedules"]

Made = TypeVar("Made")
_DEEPEST = 64


def expressions(
    *, depth: int = 3, names: str = "i j n", conditions: bool = False
) -> st.SearchStrategy[Expr]:
    """Integer expressions or, with `conditions`, conditions. They may divide by zero."""
    variables = symbols(names)
    _check_depth(depth, 8)
    return _from(lambda choose: shapes.make_expression(choose, depth, variables, conditions))


def domains(
    *,
    depth: int = 12,
    transforms: Sequence[str] = ("split", "merge", "resize", "reorder"),
    symbolic: bool = True,
) -> st.SearchStrategy[Domain]:
    """Domains of up to `depth` steps. Unless `symbolic`, every extent is a constant."""
    _check_depth(depth, _DEEPEST)
    _check_kinds(transforms, shapes.TRANSFORM_KINDS)
    return _from(lambda choose: shapes.make_domain(choose, depth, transforms, symbolic))


def fusions(
    *, depth: int = 5, operations: Sequence[str] = programs.OPERATION_KINDS, symbolic: bool = True
) -> st.SearchStrategy[Fusion]:
    """Fusions on float32 with one output, of up to `depth` operations of these kinds."""
    _check_depth(depth, _DEEPEST)
    _check_kinds(operations, programs.OPERATION_KINDS)
    return _from(lambda choose: programs.make_fusion(choose, depth, operations, symbolic))


def schedules(
    *,
    depth: int = 4,
    transforms: Sequence[str] = ("split", "merge", "reorder"),
    operations: Sequence[str] = programs.OPERATION_KINDS,
    symbolic: bool = True,
) -> st.SearchStrategy[Schedule]:
    """Schedules of such fusions, with bindings, buffers and inlining. Some cannot be lowered."""
    _check_kinds(transforms, [kind for kind in shapes.TRANSFORM_KINDS if kind != "resize"])
    return fusions(depth=depth, operations=operations, symbolic=symbolic).flatmap(
        lambda fusion: _from(lambda c: programs.make_schedule(c, fusion, depth, transforms))
    )


def _from(make: Callable[[Choices], Made]) -> st.SearchStrategy[Made]:
    @st.composite
    def values(draw: st.DrawFn) -> Made:
        return make(Choices(lambda count: draw(st.integers(0, count - 1))))

    return values()


def _check_depth(depth: int, most: int) -> None:
    if not isinstance(depth, int) or not 1 <= depth <= most:
        raise InputError(f"depth is an integer from 1 to {most}, not {depth!r}.")


def _check_kinds(given: Sequence[str], known: Sequence[str]) -> None:
    if not isinstance(given, list | tuple) or not given or any(k not in known for k in given):
        raise InputError(f"Expected a list of some of {list(known)}, not {given!r}.")
