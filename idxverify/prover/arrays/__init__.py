"""Claims under facts on whole arrays: proved from instances, and refuted on short arrays."""

from idxverify.prover.arrays.decide import array_example, judge_with_arrays
from idxverify.prover.arrays.instances import instances

__all__ = ["array_example", "instances", "judge_with_arrays"]
