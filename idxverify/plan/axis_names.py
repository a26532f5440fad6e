"""An author's conditions, which may name any axis, in terms of the loop indices."""

import re
from collections.abc import Iterable
from typing import Literal

from idxverify.domain import Bound, Domain, truncating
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


def visit_under(domain: Domain, guard: Expr, division: Division) -> Evaluator:
    """At a loop point: whether the guard admits it, then the coordinates of its element."""
    element = [domain.indices[axis] for axis in domain.logical]
    if division == "trunc":
        element = [truncating(index, domain.loop) for index in element]
    return Evaluator(guard, *element)
