"""Axes, the transforms between them, and domains."""

from idxverify.domain.allocation import Allocation
from idxverify.domain.axis import SIDES, Axis, Bound, Edge, Side, bound_on, opposite
from idxverify.domain.domain import Domain, side_by_side, truncating
from idxverify.domain.launch import Launch
from idxverify.domain.swizzles import SWIZZLES, AnySwizzle, Cute, Swizzle
from idxverify.domain.transforms import Lemma, Merge, Resize, Split, Transform

__all__ = [
    "SIDES",
    "SWIZZLES",
    "Allocation",
    "AnySwizzle",
    "Axis",
    "Bound",
    "Cute",
    "Domain",
    "Edge",
    "Launch",
    "Lemma",
    "Merge",
    "Resize",
    "Side",
    "Split",
    "Swizzle",
    "Transform",
    "bound_on",
    "opposite",
    "side_by_side",
    "truncating",
]  # fmt: skip
