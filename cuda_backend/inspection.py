"""What a call of a jitted function would run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cuda_backend import driver
from cuda_backend.builds import Builds
from cuda_backend.host_arrays import layout_on_a_gpu
from cuda_backend.jit_calls import Specialization
from cuda_backend.nvrtc import check_arch, resources_of
from idxverify.evidence.verdict import show_point
from idxverify.expr import Expr, Point
from idxverify.fusion import Fusion
from idxverify.infer.report import Report

_WITH_NO_GPU = "sm_90"


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    fusion: Fusion
    sizes: Point
    condition: Expr  # under which the variant is proved, and which these arguments meet
    passed_over: tuple[str, ...]  # what each variant that is preferred would have needed
    source: str
    report: Report
    registers: int  # for each thread
    shared_bytes: int  # for each block
    is_in_place: bool  # whether it writes its updates straight over its inputs
    _builds: Builds

    def build_all(self) -> list[bytes]:
        return [self._builds.variant(lowered).cubin for lowered in self._builds.lowered]

    def __repr__(self) -> str:
        lines = [
            f"for {', '.join(map(str, self.fusion.inputs))}",
            f"at {show_point(self.sizes)}",
            *(f"passed over: a variant for {need}" for need in self.passed_over),
            f"chosen, and {self.report.status}: the variant for {self.condition}",
            f"{self.registers} registers, {self.shared_bytes} bytes of shared memory",
        ]
        return "\n".join([*lines, *(["in place"] if self.is_in_place else [])])


def inspect_call(
    specialization: Specialization, sizes: Point, arrays: Sequence[Any], arch: str | None
) -> Inspection:
    check_arch(arch := arch or (driver.architecture(0) if driver.gpu_available() else _WITH_NO_GPU))
    layouts = list(map(layout_on_a_gpu, arrays))
    variant = specialization.variant(layouts, sizes, arch, not isinstance(arrays[0], np.ndarray))
    assert variant.cubin
    return Inspection(
        specialization.traced.fusion,
        sizes,
        variant.condition,
        specialization.lowered.needs_before(variant._lowered),
        variant.source,
        variant.report,
        *resources_of(variant.source, arch),
        bool(variant._passing.in_place),
        specialization.builds_for(arch),
    )
