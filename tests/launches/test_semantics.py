"""Where Triton or a launcher does not do what one would guess. None of these may be proved."""

import pytest

torch, triton = map(pytest.importorskip, ("torch", "triton"))

import triton_kernels as kernels  # noqa: E402
from triton_differential import load  # noqa: E402

import idxverify as iv  # noqa: E402

MODULE = """
import torch
import triton
import triton.language as tl

@triton.jit
def kernel(x, ids, n, N: tl.constexpr, IS_LONG: tl.constexpr):
    {}

def launcher(x, ids):
    n = len(ids)
    kernel[(1,)](x, ids, n, n, n > 16)
"""
# The kernel's statements, the length of x, the type of ids, and what is assumed.
KERNELS = {
    "an argument of 1 rounds down": ("tl.load(x + (n - 2) // 2)", "n", "int32", "n <= 9"),
    "an argument of 1 does not widen": (
        "tl.load(x + (tl.maximum(tl.load(ids), 0) * n + 1))",
        2**20,
        "int16",
        "n <= 9",
    ),
    "a downward loop counts up": (
        "for i in range(n, 0, -1024): tl.load(x + i - 1)",
        "n",
        "int32",
        "n < 2**31",
    ),
    "a running total widens": (
        "tl.load(x + tl.cumsum(tl.load(ids + 0 * tl.arange(0, 4))))",
        256,
        "uint8",
        "n <= 9",
    ),
    "a minimum does not widen": (
        "tl.load(x + tl.minimum(tl.maximum(tl.load(ids), 0), 100) * 2)",
        256,
        "int8",
        "n <= 9",
    ),
    "a flag can be True": ("if IS_LONG is True: tl.load(x + n)", "n", "int32", "n <= 99"),
    "a static loop rounds down": (
        "for i in tl.static_range(N): tl.load(x + (i - 1) // 2)",
        "n",
        "int32",
        "n <= 8",
    ),
    "a negated bool is 1": (
        "tl.load(x + (n - 1) + (-(n > 0)).to(tl.int32))",
        "n",
        "int32",
        "n > 1",
    ),
    "an unsigned constant": ("tl.load(x + 2**31 - 2**31)", "n", "int32", "n <= 9"),
    "halves divide in floats": (
        "half = tl.load(x); tl.static_assert((half / half).dtype == tl.float32); tl.load(x + n)",
        "n",
        "int32",
        "n <= 9",
    ),
    "it never compiles": ("tl.static_assert(False)", "n", "int32", "n <= 9"),
    "an atomic on a descriptor": (
        "tl.make_tensor_descriptor(x, [n + 64], [1], [16]).atomic_add([n], tl.load(x) > 0)",
        "n",
        "int32",
        "n <= 9",
    ),
}
V, IDS = iv.tensor("v", ["n"], "float32"), iv.tensor("ids", [4], "int64", values=(0, "n"))


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_means_what_triton_makes_of_it(name, tmp_path):
    statements, length, dtype, assumed = KERNELS[name]
    launcher = load(MODULE.format(statements), tmp_path / "kernel.py")
    arguments = [iv.tensor("x", [length], "float16"), iv.tensor("ids", ["n"], dtype)]

    assert not iv.check_triton(launcher, arguments, assumed)


def test_a_mask_on_floats_from_integers_is_no_false_alarm(tmp_path):
    statements = "i = tl.arange(0, 64); tl.load(x + i, mask=i < n / 2)"
    launcher = load(MODULE.format(statements), tmp_path / "kernel.py")

    assert not iv.check_triton(launcher, [V, iv.tensor("ids", ["n"], "int32")], "n < 99").faults


def copy_of_changed_indices(v, ids):
    kernels.fill_in_blocks(ids)
    kernels.gather(v, ids.clone())


def by_type(v, ids):
    kernels.fill_in_blocks(v, masked=not (len(v) > 20 and isinstance(len(v), int)))


def by_table(v, ids):
    try:
        masked = {20: False}[len(v)]
    except Exception:
        masked = True
    kernels.fill_in_blocks(v, masked)


def by_text(v, ids):
    kernels.fill_in_blocks(v, masked=str(len(v)) != "20")


def small_blocks_only(configurations, arguments, **_):
    return configurations[:1] if arguments["n"] % 64 else configurations


pruned_fill = triton.autotune(
    [triton.Config({"BLOCK": size}) for size in (1, 64)],
    key=[],
    prune_configs_by={"early_config_prune": small_blocks_only},
)(kernels.fill)


def choice_kept_for_other_sizes(v, ids):
    pruned_fill[lambda meta: (triton.cdiv(len(v), meta["BLOCK"]),)](v, len(v), MASKED=False)


@torch.library.custom_op("idxverify_tests::fill", mutates_args=["v"])
def custom_fill(v: torch.Tensor) -> None:
    kernels.fill_in_blocks(v)


custom_fill.register_kernel("cuda", lambda v: kernels.fill_in_blocks(v, masked=False))


@pytest.mark.parametrize(
    "launcher",
    [
        copy_of_changed_indices,
        by_type,
        by_table,
        by_text,
        choice_kept_for_other_sizes,
        lambda v, ids: custom_fill(v),
    ],
)
def test_a_launcher_means_what_it_does_on_a_gpu(launcher):
    assert not iv.check_triton(launcher, [V, IDS], "n <= 24")
