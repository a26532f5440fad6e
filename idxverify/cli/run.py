"""`idxverify run`: count a domain's visits to each element, with a real kernel."""

import argparse
import math

import numpy as np

import cuda_backend
from idxverify.api import simulate
from idxverify.cli.common import Result, gathered, indented, read_domains, read_text
from idxverify.domain import Domain
from idxverify.evidence.verdict import Status, show_point
from idxverify.expr import Point
from idxverify.ir.calls import check_size_names
from idxverify.plan.witnesses import Shape
from idxverify.simulator.points import Array, check_size
from idxverify.simulator.small_shapes import pinned, small_shape

_ARCH_WITHOUT_GPU = "sm_90"


def run_run(arguments: argparse.Namespace) -> Result:
    domains = read_domains(read_text(arguments.file), arguments)
    given = dict(arguments.size)
    check_size_names(sorted({name for domain in domains.values() for name in domain.sizes}), given)
    on_gpu = not arguments.simulate and cuda_backend.gpu_available()
    results = {
        name: _run(domain, given, on_gpu, arguments.source) for name, domain in domains.items()
    }
    return gathered("tensors", results)


def _run(domain: Domain, given: Point, on_gpu: bool, with_source: bool) -> Result:
    own = {name: value for name, value in given.items() if name in domain.sizes}
    shape = small_shape(pinned(domain, own), own)
    expected = _reached(shape)
    kernel = cuda_backend.compile(domain, arch=None if on_gpu else _ARCH_WITHOUT_GPU)
    report = kernel.report
    data = {
        "obligations": [verdict.to_dict() for verdict in report.obligations],
        "source": kernel.source,
    }
    lines = [f"kernel {report.status}", indented(report)]
    if with_source:
        lines.append(indented(kernel.source))
    if report.status != "proved":
        return Result(report.status, "\n".join(lines), {"status": report.status, **data})
    try:
        lines.append(f"  compiled with NVRTC to a cubin of {len(kernel.cubin)} bytes")
    except cuda_backend.DeviceError as error:  # as on macOS, where the simulator still serves
        lines.append(f"  not compiled: {error}")
    visits = kernel(sizes=shape.sizes) if on_gpu else simulate(domain, sizes=shape.sizes)
    counts = {"once": visits == 1, "never": visits == 0, "more_than_once": visits > 1}
    tally = {name: int(mask.sum()) for name, mask in counts.items()}
    status: Status = "proved" if np.array_equal(visits, expected) else "refuted"
    place = "on the GPU" if on_gpu else "in the simulator"
    lines += [
        f"  ran {place}{f' at {show_point(shape.sizes)}' if shape.sizes else ''}",
        f"  of {visits.size} elements, {tally['once']} were visited once, "
        f"{tally['more_than_once']} more than once and {tally['never']} never"
        + (f" ({int((~expected).sum())} are sliced away)" if tally["never"] else ""),
    ]
    ran = {"ran_on": "gpu" if on_gpu else "simulator", "sizes": shape.sizes, "visits": tally}
    return Result(status, "\n".join(lines), {"status": status, **ran, **data})


def _reached(shape: Shape) -> Array:
    """Which elements have a live point, found by walking the other way than the kernel does."""
    logical = shape.domain.logical
    extents = [shape.extent[axis] for axis in logical]
    check_size(math.prod(extents))
    start = dict(zip(logical, np.indices(extents, sparse=True), strict=True))
    reached = np.ones(extents, bool)
    for axis, index in shape.domain.walk_to_loop(start, shape.size).items():
        reached &= (index >= 0) & (index < shape.extent[axis])
    return reached
