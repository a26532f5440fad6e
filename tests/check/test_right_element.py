"""Bugs that stay within the bounds, and that only the specification shows."""

from dataclasses import replace

import numpy as np
import pytest
from planting import line, planted
from schedules import row_sums, sums_across_blocks, tile_transpose
from workloads import WORKLOADS, assert_same

import idxverify as iv
from idxverify.api import variants_of
from idxverify.check.checker import Checker
from idxverify.check.gate import Candidate, admit
from idxverify.expr import TRUE, conjunction, conjuncts
from idxverify.ir import Compute, Constant, IndexValue, Load, Store
from idxverify.ir.calls import solve_sizes
from idxverify.ir.definitions import PartTotals
from idxverify.lower import nest
from idxverify.simulator.reference import evaluate_specification
from idxverify.simulator.running import layout_of

X, Y = (iv.tensor(name, ["m", "n"], "float32") for name in "xy")
RIGHT_ELEMENT = "as the fusion defines it"


def program_of(target):
    return variants_of(target).first.program


def plainly(output):
    return program_of(iv.Schedule(iv.Fusion([X, Y], [output])))


def from_global(bug):
    return lambda load: bug(load) if load.buffer.memory == "global" else load


def mirrored(load):
    return replace(load, index=(load.buffer.index_extents[0] - 1 - load.index[0],))


def halved(load):
    return replace(load, index=(load.index[0] // 2,))


DIFFERENCE, PADDED = plainly(X - Y), plainly(iv.pad(X, 1, constant_values=5))
BUGS = {
    "a read from the other end": (DIFFERENCE, Load, mirrored),
    "the other input": (DIFFERENCE, Load, lambda x: replace(x, buffer=DIFFERENCE.inputs[0])),
    "swapped operands": (DIFFERENCE, Compute, lambda x: replace(x, operands=x.operands[::-1])),
    "another operation": (DIFFERENCE, Compute, lambda x: replace(x, function="add")),
    "another border": (PADDED, Constant, lambda x: replace(x, value=np.float32(-5))),
    "a mask too tight": (
        PADDED,
        Load,
        lambda x: replace(x, guard=conjunction([x.guard, x.index[0] > 0])),
    ),
    "a border that is too thin": (
        PADDED,
        IndexValue,
        lambda x: replace(x, expr=conjunction(conjuncts(x.expr)[1:])),
    ),
    "a tile filled from the wrong place": (
        program_of(tile_transpose("xor")[0]),
        Load,
        from_global(mirrored),
    ),
    "a term read twice": (program_of(row_sums()), Load, from_global(halved)),
    "a part read twice": (
        program_of(sums_across_blocks()),
        Load,
        lambda x: halved(x) if x.buffer.name == "scratch0" else x,
    ),
    "a mean of the wrong count": (
        program_of(sums_across_blocks()),
        IndexValue,
        lambda x: replace(x, expr=x.expr + 1),
    ),
    "a sum that takes the largest": (
        program_of(row_sums(1)),
        Store,
        lambda x: replace(x, accumulate="maximum") if x.accumulate else x,
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_wrong_value_is_refuted(bug):
    right, kind, fault = BUGS[bug]

    report = iv.check_program(planted(right, kind, fault))

    assert line(right, RIGHT_ELEMENT).status == "proved"
    assert [fault.kind for fault in report.faults] == ["value"]


def test_a_hint_that_names_another_tensor_proves_nothing():
    other = plainly(X + Y)

    assert (
        line(replace(other, specification=DIFFERENCE.specification), RIGHT_ELEMENT).status
        == "refuted"
    )


def test_parts_of_another_partition_are_not_joined():
    program = program_of(sums_across_blocks())
    stores = dict(program.hints.stores)
    [(scratch, hint)] = (x for x in stores.items() if x[0].name == "scratch0")
    stores[scratch] = replace(
        hint, holds=PartTotals(hint.holds.total, hint.domain, hint.holds.loops)
    )

    lying = replace(program, hints=replace(program.hints, stores=stores))

    assert line(lying, RIGHT_ELEMENT).status == "unknown"


def test_a_bug_in_lowering_does_not_reach_the_specification(monkeypatch):
    monkeypatch.setattr(nest, "accumulator_type", lambda dtype: dtype)

    with pytest.raises(iv.ScheduleError, match="not proved safe"):
        iv.simulate(row_sums(dtype="float16"), np.ones((2, 3), "float16"))


@pytest.mark.parametrize("change", [{"specification": ()}, {"is_lowered": False}])
def test_the_gate_refuses_a_program_that_skips_the_proof(change):
    program, layouts = (
        replace(DIFFERENCE, condition=TRUE, **change),
        [layout_of(np.ones((2, 2), "f4"))] * 2,
    )

    with pytest.raises(iv.ScheduleError, match="another fusion"):
        admit(DIFFERENCE.signature, lambda _: [Candidate(program, Checker(program))], layouts, {})


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_specification_is_what_numpy_computes(name):
    workload = WORKLOADS[name]
    arrays, signature = (
        workload.arrays(seed=1),
        program_of(iv.Schedule(workload.fusion())).signature,
    )
    sizes = solve_sizes(signature, list(map(layout_of, arrays)), {})

    [result] = evaluate_specification(signature.specification, arrays, sizes)

    assert_same(result, np.asarray(workload.function(np, *arrays)), 1e-2)
