"""Sizes past which input is refused. docs/limits.md lists them for users."""

EXPRESSION_CHARACTERS = 1_000_000
FILE_CHARACTERS = 20_000_000
CONSTANT_BITS = 4096
SHIFT = 4096
TRANSFORMS = 500
SIMULATED_POINTS = 1 << 26
