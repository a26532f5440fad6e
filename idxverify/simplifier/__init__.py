"""Finding cheaper forms of expressions, and sums of splits."""

from idxverify.simplifier.simplify import Simplifier

__all__ = ["Simplifier"]
