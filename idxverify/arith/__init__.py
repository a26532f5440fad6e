"""Reasoning without a solver: ranges, normal forms and elimination."""

from idxverify.arith.deduce import follows
from idxverify.arith.interval import EVERYTHING, INF, Interval
from idxverify.arith.scope import Scope

__all__ = ["EVERYTHING", "INF", "Interval", "Scope", "follows"]
