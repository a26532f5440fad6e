"""Sizes past which input is refused. docs/limits.md lists these, and those of single modules."""

EXPRESSION_CHARACTERS = 1_000_000
FILE_CHARACTERS = 20_000_000
CONSTANT_BITS = 4096
SHIFT = 4096
EXPONENT = 128
EVALUATED_BITS = 12_288
TRANSFORMS = 500
SIMULATED_POINTS = 1 << 26
SHARED_BYTES = 48 << 10
REGISTER_BYTES = 256 << 10
THREADS = 1024
STAGES = 16
BANK_POINTS = 1 << 22
NESTED_DIVISIONS = 64
GRID = {
    "blockIdx.x": 2**31 - 1,
    "blockIdx.y": 65535,
    "blockIdx.z": 65535,
    "threadIdx.x": THREADS,
    "threadIdx.y": THREADS,
    "threadIdx.z": 64,
}
