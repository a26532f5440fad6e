"""Whole programs: a launch for each output of a schedule, or one to count a domain's visits."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from idxverify.analysis.context import Context
from idxverify.domain import Axis, Domain, Split
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import TRUE, Op, fold, product, variables
from idxverify.fusion import Tensor
from idxverify.fusion.fusion import input_name
from idxverify.ir import THREAD_AXES, Buffer, Constant, For, Program, Requirement, Value
from idxverify.lower.nest import Nest
from idxverify.lower.values import ValueLowering
from idxverify.lower.variants import Variants
from idxverify.prover import find_example
from idxverify.schedule import Schedule
from idxverify.schedule.schedule import MOST_THREADS

_LARGEST_EXTENT = {
    "blockIdx.x": 2**31 - 1,
    "blockIdx.y": 65535,
    "blockIdx.z": 65535,
    "threadIdx.z": 64,
}


def lower_schedule(schedule: Schedule) -> Variants:
    return Variants(*(partial(_program, schedule, strided=strided) for strided in (False, True)))


def _program(schedule: Schedule, *, strided: bool) -> Program:
    fusion = schedule.fusion
    inputs = {x: Buffer(input_name(x), x.dtype, x.shape, strided) for x in fusion.inputs}
    outputs = [Buffer(f"out{k}", y.dtype, y.shape) for k, y in enumerate(fusion.outputs)]
    domains = [schedule.domain(y) for y in fusion.outputs]
    bindings = {axis: schedule.binding(axis).kind for domain in domains for axis in domain.loop}
    needs = {need.condition: need for need in schedule.requirements}
    for domain in domains:
        for need in (*_needs_of(domain, bindings), *_validations(schedule, domain)):
            needs.setdefault(need.condition, need)
    try:
        find_example(list(needs))
    except InputError as error:
        raise ScheduleError(
            f"No sizes suit this schedule and a GPU's launch limits. {error}"
        ) from None
    root = Context.of(list(needs))

    def value(output: Tensor, domain: Domain, context: Context, lanes: For | None) -> Value:
        index = tuple(domain.indices[axis] for axis in domain.logical)
        return ValueLowering(inputs, context, lanes).element(output, index)

    launches = tuple(
        Nest(domain, buffer, partial(value, output, domain)).build(bindings, root)
        for output, domain, buffer in zip(fusion.outputs, domains, outputs, strict=True)
    )
    sizes = tuple(variables(*fusion.size_expressions, *needs))
    return Program(tuple(inputs.values()), tuple(outputs), sizes, launches, tuple(needs.values()))


def _needs_of(domain: Domain, bindings: Mapping[Axis, str]) -> Iterator[Requirement]:
    needs = [Requirement(fact, "The loop nest must be well formed") for fact in domain.assumptions]
    for axis in domain.loop:
        if limit := _LARGEST_EXTENT.get(kind := bindings.get(axis, "serial")):
            needs.append(Requirement(axis.extent <= limit, f"{kind} cannot go past {limit}"))
    threads = product(axis.extent for axis in domain.loop if bindings.get(axis) in THREAD_AXES)
    needs.append(Requirement(threads <= MOST_THREADS, f"A block holds {MOST_THREADS} threads"))
    return (need for need in needs if fold(need.condition) is not TRUE)


def _validations(schedule: Schedule, domain: Domain) -> Iterator[Requirement]:
    for split in (transform for transform in domain.transforms if isinstance(transform, Split)):
        whole, _, lanes = split.tiling
        if schedule.binding(lanes) == ("vectorize", "validate"):
            reason = f"The vector width {lanes.extent} must divide the extent {whole.extent}"
            yield Requirement(whole.extent % lanes.extent == 0, reason)


def lower_domain(domain: Domain) -> Variants:
    """A kernel whose one output counts the visits to each logical element."""
    bindings = dict.fromkeys(domain.loop[:1], "blockIdx.x")
    for axis in domain.loop[1:][-1:]:
        if axis.extent.op is Op.CONST and axis.extent.value <= MOST_THREADS:
            bindings[axis] = "threadIdx.x"
    needs = tuple(_needs_of(domain, bindings))
    visits = Buffer("visits", np.dtype("int32"), tuple(axis.extent for axis in domain.logical))
    nest = Nest(domain, visits, lambda *_: Constant(np.int32(1), visits.dtype), accumulate=True)
    launch = nest.build(bindings, Context.of([need.condition for need in needs]))
    return Variants(lambda: Program((), (visits,), domain.sizes, (launch,), needs))
