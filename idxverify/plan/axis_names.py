"""An author's conditions, which may name any axis, in terms of the loop indices."""

import re
from collections.abc import Iterable
from typing import Literal

from idxverify.arith import Scope
from idxverify.domain import Axis, Bound, Domain, bound_on, truncating
from idxverify.domain.launch import dimension_size_name
from idxverify.errors import InputError
from idxverify.expr import (
    Evaluator,
    Expr,
    ExprLike,
    Op,
    as_condition,
    conjuncts,
    postorder,
    substitute,
    variables,
)
from idxverify.expr.parse import listed

Division = Literal["floor", "trunc"]
Predicates = ExprLike | Bound | Iterable[ExprLike | Bound]


def named_indices(domain: Domain, division: Division) -> dict[str, Expr]:
    """What each name that a condition may use stands for, sizes aside."""
    indices = {axis.name: index for axis, index in domain.indices.items()}
    # ithreadIdx.x7 also goes by threadIdx.x, and its extent by blockDim.x. Broadcasts come last.
    for axis in sorted(domain.loop, key=lambda axis: axis.name[0] == "b"):
        if bound_to := re.fullmatch(r".((?:thread|block)Idx\.[xyz])\d+", axis.name):
            indices.setdefault(bound_to[1], axis.index)
            indices.setdefault(dimension_size_name(bound_to[1]), axis.extent)
    indices |= {f"i{name[1:]}": index for name, index in indices.items() if name[0] == "?"}
    if division == "trunc":
        indices = {name: truncating(index, domain.loop) for name, index in indices.items()}
    return {name: index for name, index in indices.items() if name not in domain.sizes}


def in_loop_indices(domain: Domain, conditions: Predicates, division: Division) -> list[Expr]:
    """The conditions with each axis's name replaced by its index."""
    indices = named_indices(domain, division)
    written = [c.condition if isinstance(c, Bound) else as_condition(c) for c in listed(conditions)]
    arrays = [node.name for node in postorder(*written) if node.op is Op.LOAD]
    for name in (*variables(*written), *arrays):
        if name in arrays or (name not in indices and name not in domain.sizes):
            raise InputError(
                f"Unknown axis or size {name}. The loop axes are {list(domain.loop)}, the logical "
                f"axes {list(domain.logical)} and the sizes {list(domain.sizes)}."
            )
    return [part for c in written for part in conjuncts(substitute(c, indices))]


def bounds_named(domain: Domain, given: Predicates) -> tuple[Bound, ...]:
    """Each is a Bound, a name such as "iS3 upper", an axis's name for both, or "0 <= iS3 < n"."""
    found: list[Bound] = []
    for each in listed(given):
        name = (
            each.name if isinstance(each, Bound | Axis) else each if isinstance(each, str) else ""
        )
        named = [bound for bound in domain.bounds if name in (bound.name, bound.axis.name)]
        if isinstance(each, Bound | Axis) and not all(_is_same(each, b, domain) for b in named):
            raise InputError(f"The given {name} belongs to another domain.")
        is_a_name = isinstance(each, Bound | Axis) or re.fullmatch(r"[\w.]+( upper| lower)?", name)
        if is_a_name and not named:
            raise InputError(f"There is no axis or bound {name}. The axes are {list(domain.axes)}.")
        found += named or [_bound_of(domain, part) for part in conjuncts(as_condition(each))]
    return tuple(dict.fromkeys(found))


def _is_same(given: Bound | Axis, own: Bound, domain: Domain) -> bool:
    if isinstance(given, Axis):
        return given.extent is own.axis.extent
    forms = (own.condition, truncating(own.condition, domain.loop))
    return any(given.condition is form for form in forms)


def _bound_of(domain: Domain, condition: Expr) -> Bound:
    """By the axis that it names, or else by its form in the loop indices."""
    sizes = Scope(domain.assumptions)
    for bound in domain.bounds:
        stated = bound_on(bound.side, bound.axis.index, bound.axis.extent)
        for form in (x for x in (stated, bound.condition) if _same_indices(x, condition, domain)):
            if sizes.assuming(condition).holds(form) and sizes.assuming(form).holds(condition):
                return bound
    raise InputError(f"{condition} is no bound of an axis, as `0 <= axis` and `axis < extent` are.")


def _same_indices(a: Expr, b: Expr, domain: Domain) -> bool:
    one, other = (set(variables(x)).difference(domain.sizes) for x in (a, b))
    return bool(one) and one == other


def visit_under(domain: Domain, guard: Expr, division: Division) -> Evaluator:
    """At a loop point: whether the guard admits it, then the coordinates of its element."""
    element = [domain.indices[axis] for axis in domain.logical]
    if division == "trunc":
        element = [truncating(index, domain.loop) for index in element]
    return Evaluator(guard, *element)
