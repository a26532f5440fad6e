"""C's widths, signs and conversions, in proofs and in what is printed."""

import json
import shutil

import pytest
from c_differential import compare

import idxverify as iv
from idxverify.cli import main
from idxverify.formats.c import values

ROWS = ["0 <= row && row < 70000", "0 <= col && col < 40000"]
needs_gcc = pytest.mark.skipif(shutil.which("g++") is None, reason="needs g++")


def prove(claim, assume=()):
    return iv.prove(claim, assume, syntax="c")


def fits(text, assume=(), dtype="c"):
    return iv.prove_fits(text, dtype, assume, syntax="c")


@pytest.mark.parametrize(
    ("claim", "assume", "point"),
    [
        ("threadIdx.x - 1 < 32", "threadIdx.x < 32", {"threadIdx.x": 0}),
        ("(long)(blockIdx.y - 1) == (long)blockIdx.y - 1", [], {"blockIdx.y": 0}),
        ("(int)n == n", "n >= 0", {"n": 2**31}),
        ("size_t n; n - 1 < n", [], {"n": 0}),
        ("n - 1 < n", "unsigned n", {"n": 0}),
        ("i < blockDim.x", "i < 0", {"blockDim.x": 1, "i": -1, "sizeof.i": 4}),
        ("i + threadIdx.x >= 0", "i >= -1", {"i": -1, "sizeof.i": 8, "threadIdx.x": 0}),
        ("(1 << k) > 0", "k >= 0 && k < 32", {"k": 31}),
        ("(1u << k) != 0", "k >= 0", {"k": 32}),
        ("x / y + 1 > x / y || x + 1u == 0", "int x, y", {"x": 0, "y": 0}),
        ("where(b != 0, a / b, 0) == (b != 0 ? a / b : 0)", "int a, b", {"a": 0, "b": 0}),
        ("size_t T0.size[2]; T0.size[0] - 1 < T0.size[0]", [], {"T0.size0": 0}),
        ("uint8_t *A; A[i / n] < 256", "i == 0", {"i": 0, "n": 0}),
    ],
)
def test_what_c_makes_false_is_refuted(claim, assume, point):
    assert prove(claim, assume).counterexample == point


@pytest.mark.parametrize(
    ("claim", "assume"),
    [
        ("(int)threadIdx.x - 1 < 32", "threadIdx.x < 32"),
        ("threadIdx.y < blockDim.y && blockIdx.z < gridDim.z && gridDim.z < 65536", []),
        ("(int)threadIdx.x < 64", "blockDim.x == 64"),
        ("i + nvfuser_zero == i", []),
        ("(unsigned)i < 8u", "i >= 0 && i < 8"),
        ("(int64_t)i == i", []),
        ("int a, b; a * b <= 2147483647", []),
        ("(i * 32 + threadIdx.x) % 32 == threadIdx.x", ["i >= 0", "threadIdx.x < 32"]),
        ("const uint8_t* A; A[i] < 256", []),
        ("a < b == b > a", []),
        ("int n; n <= INT_MAX && threadIdx.x % warpSize < 32", []),
        ("threadIdx.x * threadIdx.y < 1024", []),
    ],
)
def test_what_holds_for_every_choice_of_types_is_proved_and_passes_the_audit(claim, assume):
    assert iv.audit(prove(claim, assume)).status == "proved"


def test_a_product_that_is_widened_too_late_is_refuted_and_the_wrap_is_named():
    facts = ["blockIdx.x < 100000", "w == 65536"]
    verdict = prove("blockIdx.x * w == (int64_t)blockIdx.x * w", facts)

    assert verdict.counterexample == {"blockIdx.x": 65536, "sizeof.w": 4, "w": 65536}
    assert "blockIdx.x * w wraps from 4294967296 to 0" in str(verdict)
    assert prove("blockIdx.x * w == (int64_t)blockIdx.x * w", [*facts, "long w"]).status == "proved"


def test_fits_c_tells_a_cast_before_a_product_from_one_after_it():
    late = fits("(int64_t)(row * 40000) + col", ROWS)

    assert late.status == "refuted" and "row * 40000 is 2147520000" in str(late)
    assert iv.audit(fits("(int64_t)row * 40000 + col", ROWS)).status == "proved"
    assert fits("row * 40000 + col", [*ROWS, "int64_t row"]).status == "proved"


def test_fits_c_looks_only_at_what_is_reached_and_at_signed_operations():
    assert fits("i < 100 && i > 0 ? i * i : 0").status == "proved"
    assert fits("blockIdx.x * blockDim.x").status == "proved"
    assert fits("int a, b; a % b", "b != 0").counterexample == {"a": -(2**31), "b": -1}
    assert "divides by zero" in str(fits("threadIdx.x / threadIdx.y"))
    assert "width" in str(fits("1u << threadIdx.x"))


def test_an_assumption_does_not_tell_that_its_own_product_fits():
    assert fits("int m, n; m * n", ["m > 0 && n > 0", "m * n < 3000000000"]).status == "refuted"


def test_a_named_type_is_asked_of_each_result_before_and_after_it_wraps():
    assert fits("threadIdx.x - 1", dtype="int32").counterexample == {"threadIdx.x": 0}
    assert fits("threadIdx.x - 1", dtype="uint32").counterexample == {"threadIdx.x": 0}
    assert fits("threadIdx.x * 4 + 1", dtype="int16").status == "proved"


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("0 <= i < n", "&&"),
        ("a == b == c", "&&"),
        ("n < 1 << 40", "1LL << 40"),
        ("18446744073709551615 > 0", "ULL"),
        ("int i; long i; i > 0", "two types"),
        ("int i = 3; i > 0", "assume it"),
        ("unsigned i;", "no expression"),
        ("(long char)i > 0", "not an integer type"),
        ("float x; x > 0", "Floating point"),
        ("fmax(1, 0) / 2 == 0", "floating point"),
        ("int A[8]; sizeof(A) == 32", "sizeof"),
        ("sizeof((long)x) == 8", "sizeof"),
        ("i * sizeof(half) % 4 == 0", "sizeof"),
    ],
)
def test_what_would_be_misread_is_refused(text, says):
    with pytest.raises(iv.InputError, match=says):
        prove(text)


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("(int64_t)a * b", "(int64_t)a * b"),
        ("((int)threadIdx.x - 4) / 2", "((int)threadIdx.x - 4) / 2"),
        ("(threadIdx.x - 4) / 2", "(threadIdx.x - 4) / 2"),
        ("A[i][j]", "A[i][j]"),
        ("(int)total", "(int)total"),
        ("(int8_t)(a * a)", "(int8_t)((uint32_t)a * (uint32_t)a)"),
        ("(int64_t)(1ULL << 63)", "(-9223372036854775807 - 1)"),
    ],
)
def test_printing_keeps_the_casts_that_matter(text, printed):
    assert iv.to_c(iv.parse(text, syntax="c")) == printed


def test_printing_makes_no_shift_that_c_leaves_undefined():
    assert iv.to_c("x >> n", "0 <= n < 100") == "n < 64 ? (int64_t)x >> n : (x < 0 ? -1 : 0)"
    assert iv.to_c("x >> n", "0 <= n < 32") == "x >> n"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--guard", "unsigned i0; iS0 <= i0 - 1"], 0),
        (["--guard", "unsigned i0, iS0; iS0 < i0 && i0 + -1 >= i0"], 1),
        (["--assume", "unsigned i0, iS0;", "--guard", "iS0 - i0 < 0"], 1),
        (["--assume", "unsigned i0;", "--guard", "iS0 - i0 < 0"], 2),
    ],
)
def test_a_guard_wraps_where_small_sizes_wrap_it(options, status, tmp_path):
    dump = tmp_path / "dump.txt"
    dump.write_text(
        "T0_l_float[iS1{( ceilDiv(i0, 4) )}, iS2{4}]\n logical domain : (iS0{i0})\n"
        "  Split: iS0{i0} by factor 4 -> iS1{( ceilDiv(i0, 4) )}, iS2{4}\n"
        " loop domain : (iS1{( ceilDiv(i0, 4) )}, iS2{4})\n"
    )

    assert main(["check", str(dump), "--syntax", "c", *options]) == status


def test_printing_widens_only_what_is_not_known_to_fit_an_int():
    assert iv.to_c("i * 32 + j", ["0 <= i < 1000", "0 <= j < 32"]) == "i * 32 + j"
    assert iv.to_c("i * 32 + j") == "(int64_t)i * 32 + j"
    assert iv.to_c("i * 32 + j", syntax="c") == "i * 32 + j"  # C's own overflow is not ours


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        (["(i * 32 + threadIdx.x) % 32", "--assume", "i >= 0"], "threadIdx.x % 32"),
        (["(threadIdx.x - 4) / 2 + 2"], "(threadIdx.x - 4) / 2 + 2"),
        (["(i + threadIdx.x) / 2"], "(i + threadIdx.x) / 2"),
        (["x / a / b", "--assume", "x >= 0 && a > 0 && b > 0"], "x / a / b"),  # a * b may overflow
    ],
)
def test_the_command_simplifies_for_both_widths(arguments, result, capsys):
    main(["simplify", *arguments, "--syntax", "c", "--json"])

    assert json.loads(capsys.readouterr().out)["result"] == result


def test_banks_wraps_an_unsigned_index_and_asks_for_a_type_where_it_matters(capsys):
    options = ["--block", "32", "--loop", "k=4", "--syntax", "c"]

    assert main(["banks", "(threadIdx.x - 1) % 32 + (k << 5)", *options]) == 0
    assert main(["banks", "(threadIdx.x - k) % 32", *options]) == 2
    assert "int k;" in capsys.readouterr().err
    assert main(["banks", "int k; (threadIdx.x - k) % 32", *options]) == 0


@needs_gcc
def test_random_expressions_agree_with_gcc_when_read_printed_and_simplified():
    counts, faults = compare(range(300))

    assert faults == [] and counts["defined"] > counts["undefined"] > 0


@needs_gcc
def test_gcc_finds_a_reader_that_forgets_a_conversion(monkeypatch):
    monkeypatch.setattr(values, "_converted", lambda expr, sources, target: expr)

    assert compare(range(60))[1]
