"""The theorems that idxverify relies on. `python -m proofs` checks them with Z3 alone."""

from proofs import codegen, division, rules, transforms
from proofs.theorem import Theorem, check


def theorems() -> list[Theorem]:
    """Every theorem, each after those that it cites."""
    return [*division.THEOREMS, *rules.theorems(), *codegen.THEOREMS, *transforms.theorems()]


__all__ = ["Theorem", "check", "theorems"]
