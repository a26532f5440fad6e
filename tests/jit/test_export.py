"""An exported kernel, built by the host's C++ compiler or by nvcc, and called from C++."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import cuda_backend
import idxverify as iv
from cuda_backend import jit
from idxverify.ir.calls import Layout

HERE = Path(__file__).parent
X, WEIGHT = np.ones((3, 8), "float32"), np.ones(8, "float32")
SHAPES = [(300, 8, 8), (5, 7, 7), (5, 64, 68), (3, 2049, 2051)]  # with the distance between rows


@jit
def scale(x, weight, eps):
    return x * ((1 + eps) / x.shape[1]) * weight


@jit
def norm(x, weight, eps):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def built(folder, compiler, norms=False):
    sources = [folder / "layer.cu", HERE / "exported_main.cpp"]
    options = ["-std=c++17", "-w", f"-I{folder}", f"-DNORMS={int(norms)}", "-o", folder / "main"]
    subprocess.run([*compiler, *options, *sources], check=True)

    def outcome(*shape):
        command = [folder / "main", *map(str, shape)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    return outcome


def variants_taken(function):
    specialization, _ = function._specialized((X, WEIGHT, 0.25))
    calls = (
        [Layout("float32", (m, n), (pitch, 1), 0), Layout("float32", (n,), (1,), 0)]
        for m, n, pitch in SHAPES
    )
    return {specialization.variant(layouts, {}, "sm_90", False) for layouts in calls}


ON_THE_HOST = [os.environ.get("CXX", "c++"), f"-I{HERE}", "-x", "c++"]


def test_the_launcher_chooses_a_variant_that_suits_and_refuses_other_sizes(tmp_path):
    scale.export(tmp_path / "layer", X, WEIGHT, 0.5)
    outcome = built(tmp_path, ON_THE_HOST)

    assert len(variants_taken(scale)) >= 3
    assert [outcome(*shape) for shape in SHAPES] == ["right"] * len(SHAPES)
    assert outcome(0, 8, 8) == "refused"


def test_a_launcher_that_ignored_the_strides_would_be_seen(tmp_path):
    scale.export(tmp_path / "layer", X, WEIGHT, 0.5)
    source = tmp_path / "layer.cu"
    source.write_text(source.read_text().replace("contiguous = 0;", ";"))

    assert built(tmp_path, ON_THE_HOST)(5, 64, 68) == "wrong"


@pytest.mark.gpu
def test_nvcc_builds_a_norm_that_is_right_on_the_gpu(tmp_path):
    norm.export(tmp_path / "layer", X, WEIGHT, 0.5)
    outcome = built(tmp_path, ["nvcc", "--fmad=false", "-arch=native"], norms=True)

    assert len(variants_taken(norm)) == len(SHAPES)
    assert [outcome(*shape) for shape in SHAPES] == ["right"] * len(SHAPES)


def test_a_kernel_is_exported_too_and_a_bad_path_is_an_error(tmp_path):
    x = iv.tensor("x */ \n", ["n"], "float32")
    kernel = cuda_backend.compile(iv.Fusion([x], [iv.sum(x)]), arch="sm_90")

    kernel.export(tmp_path / "total")

    subprocess.run(
        [*ON_THE_HOST, "-std=c++17", "-w", "-fsyntax-only", tmp_path / "total.cu"], check=True
    )
    names = dict.fromkeys(["my-kernel", "double", "main"], "free in C")
    for path, message in ({"no such/folder": "Cannot write"} | names).items():
        with pytest.raises(iv.InputError, match=message):
            kernel.export(tmp_path / path)


def test_a_launcher_checks_what_an_xor_swizzle_needs_of_symbolic_sizes(tmp_path):
    domain = iv.Domain(["m", "n"]).swizzle("xor", 0, 1)

    cuda_backend.compile(domain, "sm_90").export(tmp_path / "visits")

    assert "= common_bits(" in (tmp_path / "visits.cu").read_text()
