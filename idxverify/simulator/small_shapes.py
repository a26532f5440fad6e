"""Choosing the sizes at which a domain is drawn or run."""

import math
from collections.abc import Mapping

from idxverify.domain import Domain
from idxverify.errors import InputError
from idxverify.expr import Point, var
from idxverify.ir.calls import check_size_names, given_sizes
from idxverify.plan.implication import Implications
from idxverify.plan.witnesses import Shape

# Mostly primes, so that splits leave a remainder.
_TELLING_SIZES = (13, 7, 5, 3, 2)
_COMFORTABLE = 256


def pinned(domain: Domain, sizes: Mapping[str, int]) -> Domain:
    """The domain, assuming these sizes."""
    check_size_names(domain.sizes, sizes := given_sizes(sizes))
    facts = [*domain.assumptions, *(var(name) == value for name, value in sizes.items())]
    return Domain._of(domain.logical, domain.loop, domain.transforms, facts)


def cells_in(shape: Shape) -> int:
    """Loop points or elements, whichever are more."""
    sides = shape.domain.loop, shape.domain.logical
    return max(math.prod(shape.extent[axis] for axis in axes) for axes in sides)


def small_shape(domain: Domain, given: Point) -> Shape:
    """The given sizes, which the domain assumes, and small legal values for the others."""
    try:
        witnesses = Implications(domain).witnesses
    except InputError as error:
        raise InputError(f"No shape suits the domain; extents start at 1. {error}") from None
    tries = (witnesses.shape(dict.fromkeys(domain.sizes, n) | given) for n in _TELLING_SIZES)
    shapes = [shape for shape in tries if shape is not None] or witnesses.shapes
    if not shapes:
        raise InputError("The domain's extents are too large to compute.")
    return min(shapes, key=lambda shape: max(cells_in(shape), _COMFORTABLE))
