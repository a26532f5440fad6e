"""Finding what a false claim lacks. Samples only suggest a condition, which is then proved."""

from idxverify.prover.side_conditions.infer import (
    conditions_on,
    find_side_conditions,
    side_conditions,
)

__all__ = ["conditions_on", "find_side_conditions", "side_conditions"]
