"""Finding what a false claim lacks. Samples only suggest a condition, which is then proved."""

from idxverify.prover.side_conditions.infer import find_side_conditions, side_conditions

__all__ = ["find_side_conditions", "side_conditions"]
