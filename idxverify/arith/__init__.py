"""Reasoning without a solver: ranges, the polynomial normal form, and simplification."""

from idxverify.arith.deduce import follows
from idxverify.arith.interval import EVERYTHING, INF, Interval
from idxverify.arith.scope import Scope
from idxverify.arith.simplify import Simplifier

__all__ = ["EVERYTHING", "INF", "Interval", "Scope", "Simplifier", "follows"]
