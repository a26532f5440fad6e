"""check_triton on small launchers, each with a fault and without."""

import inspect

import pytest

torch, triton = map(pytest.importorskip, ("torch", "triton"))

import triton_kernels as kernels  # noqa: E402

import idxverify as iv  # noqa: E402
from idxverify.testing import assert_triton_safe  # noqa: E402

X, V = iv.tensor("x", ["m", "n"], "bfloat16"), iv.tensor("v", ["n"], "float32")
LARGE, SMALL = ["m <= 2**20", "n <= 2**16"], ["m <= 1000", "n <= 1000"]
TABLE = iv.tensor("table", ["n"], "float32")
STARTS = iv.tensor("starts", ["m + 1"], "int32", values=(0, "n + 1"))
RISING = "all(starts[u] <= starts[u + 1] for u in range(m))"


def ids(stop):
    return iv.tensor("ids", ["m"], "int64", values=(0, stop))


def with_backward(x):
    kernels.Copy.apply(x.requires_grad_()).sum().backward()


def if_in_range(table, ids):
    assert ids.max() < len(table)
    return kernels.gather(table, ids.to(torch.int32))


def walk(v):
    kernels.walk[(1,)](v, len(v))


def no_program(v):
    out = torch.empty_like(v)
    kernels.fill[(len(v) // 16,)](out, len(v), 16)
    return out


# A launcher, its fault, and the arguments and assumptions with the fault and without.
PAIRS = {
    "a row's offset": (kernels.copy, "overflow", ([X, False], LARGE), ([X, True], LARGE)),
    "no mask": (kernels.fill_in_blocks, "bounds", ([V, False], SMALL[1]), ([V], SMALL[1])),
    "a long grid": (
        kernels.fill_in_blocks,
        "grid",
        ([V, True, 1], "n < 2**21"),
        ([V], "n < 2**21"),
    ),
    "many multiprocessors": (
        kernels.fill_persistently,
        "overflow",
        ([X], LARGE),
        ([X], [*LARGE, "multiprocessors == 1"]),
    ),
    "one configuration": (
        kernels.fill_tuned,
        "bounds",
        ([V], "n <= 999"),
        ([V], ["n <= 999", "n % 16 != 0 or n % 64 == 0"]),
    ),
    "a backward pass": (with_backward, "overflow", ([X], LARGE), ([X], SMALL)),
    "a custom operator": (kernels.custom_copy, "overflow", ([X], LARGE), ([X], SMALL)),
    "an index": (
        kernels.gather,
        "bounds",
        ([TABLE, ids("n + 1")], SMALL),
        ([TABLE, ids("n")], SMALL),
    ),
    "segments": (
        kernels.fill_ragged,
        "race",
        ([V, STARTS], SMALL),
        ([V, STARTS], [*SMALL, RISING]),
    ),
    "a short group": (kernels.fill_grouped, "unwritten", ([X, False], SMALL), ([X], SMALL)),
    "a block pointer": (kernels.copy_by_blocks, "bounds", ([X, (0,)], SMALL), ([X], SMALL)),
    "a loop's last step": (walk, "overflow", ([V], "n < 2**31"), ([V], "n <= 2**31 - 1024")),
    "an empty grid": (no_program, "unwritten", ([V], "n < 16"), ([V], ["n < 99", "n % 16 == 0"])),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_fault_is_refuted_and_its_fix_is_proved(name):
    launcher, kind, faulty, mended = PAIRS[name]

    assert {fault.kind for fault in iv.check_triton(launcher, *faulty).faults} == {kind}
    assert_triton_safe(launcher, *mended)


def test_an_overflow_names_its_product_its_memory_and_when_it_cannot_happen():
    fault = iv.check_triton(kernels.copy, {"x": X, "wide": False}, LARGE).faults[0]

    m, n, row = (fault.counterexample[name] for name in ("m", "n", "program.0"))
    line = inspect.getsource(kernels).splitlines()[fault.line - 1]
    assert (fault.kernel, fault.file) == ("copy_rows", kernels.__file__) and "row * stride" in line
    assert f"`row * stride` is {row * n}" in fault.message and 2**31 <= row * n < 1.01 * 2**31
    assert fault.memory == 2 * 2 * m * n
    assert iv.check_triton(kernels.copy, [X, False], [*LARGE, fault.safe_when])


def test_a_missing_mask_is_safe_for_whole_blocks():
    [fault] = iv.check_triton(kernels.fill_in_blocks, [V, False], "n <= 1000").faults

    assert (fault.counterexample["n"], fault.safe_when) == (1, "n % 16 == 0")


def test_a_fault_names_the_autotuners_configuration():
    [fault] = iv.check_triton(kernels.fill_tuned, [V], "n <= 999").faults

    assert fault.counterexample["BLOCK"] == 64


def test_a_stride_past_32_bits_is_passed_as_64():
    view = iv.tensor("x", ["m", 4], "float32", strides=["n", 1])

    assert iv.check_triton(kernels.copy, [view, False], ["m <= 4", "n >= 2**31"])
    assert iv.check_triton(kernels.copy, [view, False], ["m <= 4", "n < 2**31"]).faults


def test_a_launcher_may_test_its_data_and_copy_its_indices():
    assert_triton_safe(if_in_range, [TABLE, ids("n")], SMALL)


def test_indices_that_pytorch_has_changed_are_not_trusted():
    def shifted(table, ids):
        return kernels.gather(table, ids.add_(1))

    assert iv.check_triton(shifted, [TABLE, ids("n")], SMALL).status == "unknown"


def test_sizes_that_the_launcher_refuses_are_named():
    def whole_blocks(v):
        if len(v) % 16:
            raise ValueError("a multiple of 16 is needed")
        kernels.fill_in_blocks(v, masked=False)

    report = iv.check_triton(whole_blocks, [V], "n <= 1000")

    assert report and "raises ValueError" in report.assumptions[-1]


def only_for_ints(v):
    kernels.fill_in_blocks(v, masked=type(v.shape[0]) is not int)


def after_a_launch(v):
    kernels.fill_in_blocks(v)
    assert type(v.shape[0]) is int
    kernels.fill_in_blocks(v, masked=False)


UNKNOWN = {
    "type(n) is int": only_for_ints,
    "acts differently": after_a_launch,
    "no Triton kernel": lambda v: v + 1,
    "`while` loop": lambda v: kernels.chase[(1,)](v.int()),
    "a sum of integers on line": lambda v: kernels.store_at_a_sum[(1,)](v),
    "on tensors with no data": lambda v: v.sum().item() > 0 and kernels.fill_in_blocks(v),
}


@pytest.mark.parametrize("cause", UNKNOWN)
def test_what_is_not_modelled_is_unknown_by_name(cause):
    report = iv.check_triton(UNKNOWN[cause], [V], "n <= 1000")

    assert report.status == "unknown" and cause in str(report)


def test_an_expanded_tensor_has_the_strides_of_a_real_one():
    def broadcast(v, m):
        return kernels.copy(v.sum().expand(m, 1)), kernels.copy(v.expand(m, -1))

    assert_triton_safe(broadcast, [V, iv.parse("m")], ["m >= 1", *SMALL])


def test_a_real_tensor_is_said_to_stand_for_one_shape():
    assert "ONLY the shapes" in str(iv.check_triton(kernels.copy, [torch.ones(2, 3)]))


def test_a_promise_to_the_compiler_is_listed():
    report = iv.check_triton(lambda v: kernels.promising[(1,)](v), [V])

    assert report and "tl.multiple_of" in report.requires[0]


def test_nothing_stays_patched_or_cached():
    iv.check_triton(kernels.fill_persistently, [X], SMALL)

    assert kernels.multiprocessors.cache_info().currsize == 0
    assert inspect.isbuiltin(len) and triton.next_power_of_2(5) == 8
    assert torch.cuda.is_available.__module__ == "torch.cuda"


def test_the_assertion_fails_with_the_report():
    with pytest.raises(AssertionError, match="Widen an operand"):
        assert_triton_safe(kernels.copy, [X, False], LARGE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ((kernels.fill, [V]), "That is a kernel"),
        ((kernels.copy, X), "a dict by name"),
        ((kernels.copy, [X + X]), "Make each with tensor"),
        ((kernels.copy, [X], "k < 4"), "names k"),
        ((kernels.copy, [X], "n <= 2^32"), "A power is"),
        ((kernels.copy, {"y": X}), "do not suit the launcher"),
        ((kernels.copy, [X], ["n < 4", "n > 4"]), "No values meet"),
        ((kernels.gather, [V, iv.tensor("v", [4], "int32")]), "Two tensors are named v"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(iv.InputError, match=message):
        iv.check_triton(*call)
