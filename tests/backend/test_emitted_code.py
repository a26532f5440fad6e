"""The CUDA text, compiled by NVRTC and, to run it without a GPU, by the host's C++ compiler."""

import random
import re

import numpy as np
import pytest
from extremes import EXTREMES, visits_of_identical_blocks
from host import run_on_host, run_program
from suite_cases import as_a_slice
from workloads import WORKLOADS, assert_same, every_operation, random_array

import cuda_backend
import idxverify as iv
from cuda_backend.indices import division_constants
from idxverify.api import variants_of
from idxverify.ir.calls import solve_sizes
from idxverify.simulator.running import layout_of


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_text_compiles_and_gives_what_numpy_gives(name):
    workload = WORKLOADS[name]
    fusion = workload.fusion()
    assert cuda_backend.compile(fusion, arch="sm_90").cubin.startswith(b"\x7fELF")
    for arrays in map(workload.arrays, range(5)):
        assert_same(run_on_host(fusion, *arrays), workload.function(np, *arrays))


@pytest.mark.parametrize("name", ["pad all round", "mask"])
def test_every_general_variant_is_proved_and_right(name):
    workload = WORKLOADS[name]
    arrays, every = workload.arrays(1, sizes=(5, 7)), variants_of(workload.fusion())
    variants = [variant for variant in every if not variant.program.inputs[0].pitched][-4:]
    assert [v.program.index_type for v in variants] == ["int32", "int64"] * 2
    assert str(variants[-1].program.condition) == "True"
    for variant in variants:
        sizes = solve_sizes(variant.program, [layout_of(array) for array in arrays], {})
        assert variant.report.status == "proved"
        assert_same(run_program(variant.program, arrays, sizes), workload.function(np, *arrays))


def test_the_host_run_catches_a_planted_bug():
    workload = WORKLOADS["transpose"]
    arrays = workload.arrays(0, sizes=(5,))
    variant, sizes = variants_of(workload.fusion()).choose([layout_of(a) for a in arrays], {})
    got = run_program(
        variant.program, arrays, sizes, lambda text: text.replace("= x0_[", "= x0_[0 * ")
    )
    assert not np.array_equal(got, workload.function(np, *arrays))


@pytest.mark.parametrize("name", WORKLOADS)
def test_slices_give_what_numpy_gives(name):
    workload = WORKLOADS[name]
    arrays = [as_a_slice(x) if x.ndim else x for x in workload.arrays(0, sizes=(8,))]

    assert_same(run_on_host(workload.fusion(), *arrays), workload.function(np, *arrays))


@pytest.mark.parametrize("shift", [3, -3])
def test_a_slice_is_rolled_within_each_row(shift):
    x, view = iv.tensor("x", ["m", "n"], "float32"), random_array([5, 40], "float32")[:, :32]

    assert_same(run_on_host(iv.Fusion([x], [iv.roll(x, shift, 1)]), view), np.roll(view, shift, 1))


def test_strided_and_misaligned_arrays_give_the_right_result():
    x = iv.tensor("x", ["m", "n"], "float32")
    fusion, base = iv.Fusion([x], [-x]), random_array([9, 12], "float32")
    misaligned = base.reshape(-1)[1:97].reshape(8, 12)
    for view in (base.T, base[::-2, 3:], misaligned, np.broadcast_to(base[0], (4, 12))):
        assert_same(run_on_host(fusion, view), -view)
        assert_same(iv.simulate(fusion, view), -view)


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "float16", "bfloat16", "int64", "int8", "uint8", "bool"]
)
def test_every_operation_matches_numpy_on_awkward_values(dtype):
    fusion, arrays, wanted = every_operation(dtype)
    assert cuda_backend.compile(fusion, arch="sm_90").cubin.startswith(b"\x7fELF")
    for got, (want, tolerance) in zip(run_on_host(fusion, *arrays), wanted, strict=True):
        assert_same(got, want, tolerance)


@pytest.mark.parametrize("name", EXTREMES)
def test_index_arithmetic_holds_at_its_extremes(name):
    fusion, arrays, expected = EXTREMES[name]()
    assert cuda_backend.compile(fusion, arch="sm_90").cubin
    assert_same(run_on_host(fusion, *arrays), expected)


def test_a_domains_kernel_counts_repeated_visits():
    domain, edit, expected = visits_of_identical_blocks()
    assert_same(run_program(variants_of(domain).first.program, [], {}, edit), expected)


@pytest.mark.parametrize("bits", [32, 64])
def test_the_hosts_constants_divide_exactly(bits):
    rng, top = random.Random(0), 2 ** (bits - 1) - 1
    divisors = [*range(1, 70), top, *(2**k + e for k in range(2, bits - 1) for e in (-1, 0, 1))]
    for d in divisors:
        multiplier, shift = division_constants(d, bits)
        assert multiplier < 2**bits
        for x in (0, d - 1, d, top, top // d * d, top // d * d - 1, rng.randint(0, top)):
            assert (2 * x * multiplier >> bits) >> shift == x // d


def test_an_aligned_copy_loads_wide_and_divides_by_no_size():
    source = cuda_backend.compile(WORKLOADS["rotate halves"].fusion(), arch="sm_90").source
    assert "*(const Vector<bfloat16, 8>*)&x0_" in source
    assert "divide_by(" in source
    assert "floor_div" not in source


def test_names_from_users_stay_text():
    x = iv.tensor('x"); } /* é', ["int", "blockDim.x"], "float32")
    twin = iv.tensor("x", ["int", "blockDim.x"], "float32")
    fusion, array = iv.Fusion([x, twin], [x - 2 * twin]), random_array([3, 5], "float32")
    assert cuda_backend.compile(fusion, arch="sm_90").cubin
    assert_same(run_on_host(fusion, array, array), -array)


def test_a_cubin_is_cached_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("IDXVERIFY_CACHE", str(tmp_path))
    fusion = WORKLOADS["scalar"].fusion()
    cubin = cuda_backend.compile(fusion, arch="sm_90").cubin
    assert any(path.is_file() and cubin in path.read_bytes() for path in tmp_path.rglob("*"))
    assert cuda_backend.compile(fusion, arch="sm_90").cubin == cubin


@pytest.mark.skipif(cuda_backend.gpu_available(), reason="there is a GPU")
def test_a_missing_driver_points_to_the_simulator():
    fusion = WORKLOADS["scale by a size"].fusion()
    with pytest.raises(cuda_backend.DeviceError, match=r"idxverify\.simulate"):
        cuda_backend.compile(fusion)
    with pytest.raises(cuda_backend.DeviceError, match=r"idxverify\.simulate"):
        cuda_backend.compile(fusion, arch="sm_90")(np.ones(3, "f4"))


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[::-1], lambda _: b""]
)
def test_a_damaged_cache_entry_is_rebuilt(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("IDXVERIFY_CACHE", str(tmp_path))
    fusion = WORKLOADS["scalar"].fusion()
    cubin = cuda_backend.compile(fusion, arch="sm_90").cubin
    [entry] = (
        path for path in tmp_path.rglob("*") if path.is_file() and cubin in path.read_bytes()
    )
    entry.write_bytes(damage(entry.read_bytes()))

    assert cuda_backend.compile(fusion, arch="sm_90").cubin == cubin
    assert cubin in entry.read_bytes()


def folder_for_the_entry(entry):
    entry.unlink()
    (entry / "inside").mkdir(parents=True)


def file_for_its_folder(entry):
    entry.unlink()
    entry.parent.rmdir()
    entry.parent.write_text("not a folder")


def link_to_itself(entry):
    entry.unlink()
    entry.symlink_to(entry)


@pytest.mark.parametrize("damage", [folder_for_the_entry, file_for_its_folder, link_to_itself])
def test_a_cache_entry_that_cannot_be_read_is_compiled_anew(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("IDXVERIFY_CACHE", str(tmp_path))
    fusion = WORKLOADS["scalar"].fusion()
    cubin = cuda_backend.compile(fusion, arch="sm_90").cubin
    [entry] = (
        path for path in tmp_path.rglob("*") if path.is_file() and cubin in path.read_bytes()
    )
    damage(entry)

    assert cuda_backend.compile(fusion, arch="sm_90").cubin == cubin


def test_no_register_that_is_set_under_a_guard_to_a_plain_value_starts_unset():
    x = iv.tensor("x", ["m", "n"], "float32")
    scaled = iv.pad(x / iv.sqrt(iv.sum(x * x, axis=1, keepdims=True)), [(0, 0), (3, 0)])[:, :-3]
    texts = [
        cuda_backend.compile(iv.Fusion([x], [y]), arch="sm_90").source
        for y in (scaled, x / iv.sqrt(iv.sum(x * x, axis=1, keepdims=True)))
    ]

    assert "starts[Count] = {}" in texts[0]
    assert re.search(r"float divide_\w+\[1\] = \{\};", texts[1])
    assert re.search(r"float x_\w+\[\d+\];", texts[1])
