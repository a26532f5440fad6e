"""Deciding claims: the normal form, concrete search and Z3, in that order."""

from idxverify.evidence.solver import DEFAULT_BUDGET, solve
from idxverify.prover.prove import decide, find_example, second_opinion

__all__ = ["DEFAULT_BUDGET", "decide", "find_example", "second_opinion", "solve"]
