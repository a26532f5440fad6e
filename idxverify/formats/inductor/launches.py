"""A kernel's launch by the wrapper, with given block sizes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from idxverify import limits
from idxverify.expr import ONE, Expr, ceildiv, fold
from idxverify.formats.inductor.source import Kernel
from idxverify.formats.inductor.wrapper import Run, Storage, View
from idxverify.formats.triton.kernels import KernelLaunch
from idxverify.formats.triton.storage import flat_buffer, pointer_into, type_in_torch
from idxverify.formats.triton.types import Type, type_in_signature
from idxverify.formats.triton.values import Floats, Integer, NotModelledError, Step
from idxverify.ir import Buffer

# Inductor tunes each among the powers of two up to this.
LARGEST_BLOCKS = {
    "XBLOCK": 4096,
    "YBLOCK": 1024,
    "ZBLOCK": 1024,
    "R0_BLOCK": 65536,
    "R1_BLOCK": 32768,
}
_AXES = {"Grid1D": "x", "Grid2D": "xy", "Grid2DWithYZOverflow": "xy", "Grid3D": "xyz"}


@dataclass(frozen=True, eq=False)
class InductorLaunch:
    kernel: Kernel
    run: Run

    @property
    def blocks(self) -> list[str]:
        return [name for name in self._parameters if name in LARGEST_BLOCKS]

    @property
    def spills_into_z(self) -> bool:
        return self.kernel.grid_type == "Grid2DWithYZOverflow"

    @property
    def _parameters(self) -> list[str]:
        return [parameter.arg for parameter in self.kernel.function.node.args.args]

    def _passed(self) -> dict[str, Expr | View | None]:
        names = [name for name in self._parameters if name not in LARGEST_BLOCKS]
        if len(names) != len(self.run.arguments):
            raise NotModelledError(
                f"line {self.run.line} does not pass each of the kernel's arguments"
            )
        return dict(zip(names, self.run.arguments, strict=True))

    def counts(self) -> dict[str, Expr]:
        """The elements along each axis of the grid, by the name of its block size."""
        if self.kernel.grid_type not in _AXES:
            raise NotModelledError(f"the grid on line {self.run.line} is a {self.kernel.grid_type}")
        found = {}
        for axis in _AXES[self.kernel.grid_type]:
            if not isinstance(count := self._passed().get(f"{axis}numel"), Expr):
                raise NotModelledError(
                    f"line {self.run.line} passes an {axis}numel that is unknown"
                )
            found[f"{axis.upper()}BLOCK"] = count
        return found

    def grid(self, blocks: Mapping[str, Expr]) -> tuple[Expr, Expr, Expr]:
        extents = [fold(ceildiv(n, blocks.get(name, ONE))) for name, n in self.counts().items()]
        x, y, z = (*extents, ONE, ONE)[:3]
        if self.spills_into_z:
            z = fold(ceildiv(y, limits.GRID["blockIdx.y"]))
            y = fold(ceildiv(y, z))
        return x, y, z

    def with_blocks(self, blocks: Mapping[str, Expr]) -> KernelLaunch:
        buffers: dict[Storage, Buffer] = {}
        arguments = {name: self._argument(name, x, buffers) for name, x in self._passed().items()}
        function, grid = self.kernel.function, self.grid(blocks)
        return KernelLaunch(function, arguments | dict(blocks), grid, checks_assertions=True)

    def _argument(
        self, name: str, value: Expr | View | None, buffers: dict[Storage, Buffer]
    ) -> Any:
        declared = str(self.kernel.signature.get(name, "constexpr"))
        type = type_in_signature(declared.lstrip("*"))
        if isinstance(value, View) and declared.startswith("*") and type is not None:
            return _pointer(name, value, type, buffers)
        if type is not None and type.is_float and not declared.startswith("*"):
            return Floats(type, ())
        if isinstance(value, Expr) and declared == "constexpr":
            return value
        if isinstance(value, Expr) and type is not None and not declared.startswith("*"):
            passing = Step(value, type.machine, f"the argument {name}", self.run.line)
            return Integer(type, (), value, steps=(passing,))
        raise NotModelledError(
            f"the wrapper does not tell what line {self.run.line} passes as {name}"
        )


def _pointer(name: str, view: View, element: Type, buffers: dict[Storage, Buffer]) -> Any:
    storage = view.storage
    allocated = element if storage.dtype is None else type_in_torch(storage.dtype)
    if allocated is None or max(allocated.bits, 8) != max(element.bits, 8):
        raise NotModelledError(f"{name} points to elements of another size than were allocated")
    buffer = buffers.setdefault(storage, flat_buffer(name, element, storage.size))
    return pointer_into(buffer, element, view.offset)
