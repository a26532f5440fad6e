"""CUDA's built-in variables, and the limits that every launch keeps."""

from collections.abc import Container, Iterator

from idxverify.expr import Expr, product, var
from idxverify.limits import THREADS

_DIMENSIONS = {
    "blockDim": ("threadIdx", {"x": THREADS, "y": THREADS, "z": 64}),
    "gridDim": ("blockIdx", {"x": 2**31 - 1, "y": 65535, "z": 65535}),
}
BUILT_INS = frozenset(
    f"{name}.{axis}"
    for size, (index, _) in _DIMENSIONS.items()
    for name in (size, index)
    for axis in "xyz"
)


def launch_facts(names: Container[str]) -> Iterator[Expr]:
    """What holds of those built-in variables that are named."""
    for size_name, (index_name, limits) in _DIMENSIONS.items():
        for axis, limit in limits.items():
            index, size = var(f"{index_name}.{axis}"), var(f"{size_name}.{axis}")
            if size.name in names:
                yield from (size >= 1, size <= limit)
            if index.name in names:
                yield from (index >= 0, index < (size if size.name in names else limit))
    sides = []
    for axis in "xyz":
        if f"blockDim.{axis}" in names:
            sides.append(var(f"blockDim.{axis}"))
        elif f"threadIdx.{axis}" in names:
            sides.append(var(f"threadIdx.{axis}") + 1)
    if len(sides) > 1:
        yield product(sides) <= THREADS
