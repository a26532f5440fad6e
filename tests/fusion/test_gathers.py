"""Indices that are data: whatever they hold, no read leaves its array."""

import re
from dataclasses import replace

import numpy as np
import pytest
from host import run_on_host
from planting import planted
from workloads import assert_same

import cuda_backend
import idxverify as iv
from idxverify.api import variants_of
from idxverify.expr import FALSE
from idxverify.ir import Load, Lookup, loads_in

TABLE, IDS = iv.tensor("table", ["m", "4*n"], "float32"), iv.tensor("ids", ["k"], "int64")
ROWS = iv.Fusion([TABLE, IDS], [iv.take(TABLE, IDS, axis=0)])
COLUMNS = iv.Fusion([TABLE, IDS], [iv.take(TABLE, IDS, axis=1)])
ARRAY = np.arange(12, dtype="float32").reshape(3, 4)


@pytest.mark.parametrize("index", [3, -4, 2**32, -(2**63), 2**63 - 1])
def test_an_index_out_of_range_is_an_error(index):
    with pytest.raises(iv.InputError, match=f"index {index} .* axis of 3"):
        iv.simulate(ROWS, ARRAY, np.array([0, index]))
    with pytest.raises(IndexError):
        run_on_host(ROWS, ARRAY, np.array([0, index]))


def test_an_index_that_a_border_hides_is_no_error():
    fusion, ids = (
        iv.Fusion([TABLE, IDS], [iv.pad(iv.take(TABLE, IDS - 7, axis=0), 1)]),
        np.array([9, 7]),
    )

    for run in (iv.simulate, run_on_host):
        assert_same(run(fusion, ARRAY, ids), np.pad(ARRAY[ids - 7], 1))


def test_whole_rows_are_read_wide_and_every_variant_is_proved():
    program = variants_of(ROWS).first.program

    assert all(load.wide for load in loads_in(program.body) if load.buffer.name == "table")
    assert all(variant.report for variant in cuda_backend.compile(ROWS, arch="sm_90").variants)


def from_table(bug):
    return lambda load: bug(load) if load.buffer.name == "table" else load


@pytest.mark.parametrize(
    ("fusion", "kind", "bug", "words"),
    [
        (ROWS, Lookup, lambda x: replace(x, extent=x.extent + 1), "table is in bounds"),
        (ROWS, Lookup, lambda x: replace(x, guard=FALSE), "as the fusion defines"),
        (ROWS, Load, lambda x: replace(x, index=(x.index[0] * 0,)), "as the fusion defines"),
        (COLUMNS, Load, from_table(lambda x: replace(x, wide=True)), "valid launch|contiguous and"),
    ],
)
def test_a_planted_bug_is_not_proved(fusion, kind, bug, words):
    report = iv.check_program(planted(variants_of(fusion).first.program, kind, bug))

    doubts = [verdict.statement for verdict in report.obligations if verdict.status != "proved"]
    assert re.search(words, " ".join(doubts))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: iv.take(TABLE, TABLE), "integer indices"),
        (lambda: iv.take(TABLE, [0]), "symbolic tensors"),
        (lambda: iv.take_along_axis(TABLE, IDS), "differ in rank"),
        (lambda: iv.take(TABLE, IDS, axis=2), "out of bounds"),
    ],
)
def test_a_bad_gather_says_why(build, message):
    with pytest.raises(iv.InputError, match=message):
        build()


@pytest.mark.gpu
def test_on_a_gpu_the_error_comes_at_once_or_when_it_is_asked_for():
    torch, kernel = pytest.importorskip("torch"), cuda_backend.compile(ROWS)
    table, good, bad = (torch.tensor(x, device="cuda") for x in (ARRAY, [2, -3], [0, 2**40]))

    with pytest.raises(iv.InputError, match="out of range"):
        kernel(ARRAY, np.array([3]))
    kernel(table, bad)
    with pytest.raises(iv.InputError, match="out of range"):
        kernel.check_indices()
    kernel(table, bad)
    torch.cuda.synchronize()
    with pytest.raises(iv.InputError, match="out of range"):
        kernel(table, good)
    assert torch.equal(kernel(table, good), table[good])
    kernel.check_indices()
