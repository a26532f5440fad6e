"""Axes, the transforms between them, and domains."""

from idxverify.domain.axis import SIDES, Axis, Bound, Edge, Side, bound_on, opposite
from idxverify.domain.domain import Domain, truncating
from idxverify.domain.swizzles import SWIZZLES, Swizzle
from idxverify.domain.transforms import Lemma, Merge, Resize, Split, Transform

__all__ = [
    "SIDES",
    "SWIZZLES",
    "Axis",
    "Bound",
    "Domain",
    "Edge",
    "Lemma",
    "Merge",
    "Resize",
    "Side",
    "Split",
    "Swizzle",
    "Transform",
    "bound_on",
    "opposite",
    "truncating",
]  # fmt: skip
