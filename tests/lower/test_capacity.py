"""What lowering lets into shared memory is what the compiler lets in."""

import numpy as np
import pytest
from schedules import assert_close
from workloads import random_array

import cuda_backend
import idxverify as iv
from idxverify import limits


def summed_row(length, threads, dtype="float32"):
    x = iv.tensor("x", [length], dtype)
    y = iv.sum(row := -x, 0)
    s = iv.Schedule(iv.Fusion([x], [y])).store(row, "shared")
    for tensor in (row, y):
        s = s.split(tensor, 0, threads).parallelize(tensor, 1, "threadIdx.x")
    return s


def odd_rows(length):
    x, z = iv.tensor("x", [length], "int8"), iv.tensor("z", [49152 - length], "int8")
    y = iv.concat([iv.flip(a := -x), iv.flip(b := -z)])
    return iv.Schedule(iv.Fusion([x, z], [y])).store(a, "shared").store(b, "shared")


# One warp joins by shuffles alone. Of 6 threads each leaves a total, and those take 32 bytes.
FITTING = [(12288, 32), (12160, 128), (12276, 6)]
TOO_LARGE = [summed_row(12288, 256), summed_row(12288, 6), summed_row(6144, 64, "float64")]


@pytest.mark.parametrize("schedule", [*TOO_LARGE, odd_rows(24577)], ids=range(4))
def test_a_schedule_that_the_compiler_would_refuse_is_refused_first(schedule, monkeypatch):
    with pytest.raises(iv.ScheduleError, match="past 49152"):
        cuda_backend.compile(schedule, arch="sm_90")

    monkeypatch.setattr(limits, "SHARED_BYTES", 1 << 20)
    with pytest.raises(cuda_backend.DeviceError, match="too much shared"):
        assert cuda_backend.compile(schedule, arch="sm_90").cubin


def test_the_refusal_names_the_reductions_share():
    with pytest.raises(iv.ScheduleError, match=r"49184 bytes.*across threads take 32 of them"):
        cuda_backend.compile(summed_row(12288, 256), arch="sm_90")


@pytest.mark.parametrize(("length", "threads"), FITTING)
def test_a_row_that_just_fits_compiles(length, threads):
    kernel = cuda_backend.compile(summed_row(length, threads), arch="sm_90")

    assert kernel.cubin.startswith(b"\x7fELF")


@pytest.mark.gpu
@pytest.mark.parametrize(("length", "threads"), FITTING)
def test_a_row_that_just_fits_is_summed(length, threads):
    row = np.round(random_array([length], "float32"))

    assert_close(cuda_backend.compile(summed_row(length, threads))(row), -row.sum())
