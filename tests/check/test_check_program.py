"""`check_program` on functions that bring no hints: each obligation, met and broken."""

import json
import textwrap

import pytest
from planting import without_hints
from suite_cases import SUITE

import idxverify as iv
from idxverify.api import variants_of
from idxverify.cli.main import main

VECTORS = 'X: T.Buffer(("n",)), Y: T.Buffer(("n",))'
TILE = "X: T.Buffer((64,)), Y: T.Buffer((64,))"
SYNC = 'T.tvm_storage_sync("shared")'


def script(signature, body):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    for short, axis in (
        ("blocks(", "blockIdx.x"),
        ("threads(", "threadIdx.x"),
        ("rows(", "blockIdx.y"),
    ):
        lines = lines.replace(short, f'T.thread_binding(thread="{axis}", start=')
    return f"@T.prim_func\ndef f({signature}):\n{lines}\n".replace("sync()", SYNC)


def check(signature, body, *assume, **options):
    return iv.check_program(iv.read_tvmscript(script(signature, body))["f"], assume, **options)


SPLIT = """
for b in blocks({blocks}):
    for t in threads(128):
        if b * 128 + t < {end}:
            Y[b * {step} + t] = X[b * 128 + t]
"""
REVERSAL = """
for t in threads(64):
    S = T.alloc_buffer((64,), scope="{scope}")
    S[t] = X[t]
    {between}
    Y[t] = S[63 - t]
"""
TREE = """
S = T.alloc_buffer((64,), scope="shared")
for t in threads(64):
    S[t] = X[t]
    for k in range(6):
        {between}
        if t < 32 >> k:
            S[t] = S[t] + S[t + (32 >> k)]
    sync()
    Y[t] = S[0]
"""
MATMUL = """
S = T.alloc_buffer((16, 16), scope="shared")
R = T.alloc_buffer((1,), scope="local")
for i in rows(256):
    for j in blocks(256):
        for t in threads(256):
            R[0] = 0
            for k in range(256):
                S[t // 16, t % 16] = A[i * 16 + t // 16, k * 16 + t % 16]
                sync()
                for q in range(16):
                    R[0] = R[0] + S[t // 16, q] * A[k * 16 + q, j * 16 + t % 16]
                {after}
            {guard}C[i * 16 + t // 16, j * 16 + t % 16] = R[0]
"""
MATRICES = "A: T.Buffer((4096, 4096)), C: T.Buffer((4096, 4096))"
TWO_PASSES = """
G = T.alloc_buffer((n,))
for b in blocks({first}):
    G[b] = X[b]
for b in blocks(n):
    Y[b] = G[n - 1 - b]
"""
SMALL = "n <= 100000"
ROUNDED_UP = {"blocks": "(n + 127) // 128", "end": "n", "step": 128}

# A signature, a body, assumptions, and the kinds of its faults.
CASES = {
    "a guarded split": (VECTORS, SPLIT.format(**ROUNDED_UP), [SMALL], set()),
    "a guard one too wide": (
        VECTORS,
        SPLIT.format(**ROUNDED_UP | {"end": "n + 1"}),
        [SMALL],
        {"bounds"},
    ),
    "a lost tail": (
        VECTORS,
        SPLIT.format(**ROUNDED_UP | {"blocks": "n // 128"}),
        [SMALL, "n >= 128"],
        {"unwritten"},
    ),
    "blocks that overlap": (
        VECTORS,
        SPLIT.format(**ROUNDED_UP | {"step": 127}),
        [SMALL],
        {"race", "unwritten"},
    ),
    "rounding up the largest int32": (VECTORS, SPLIT.format(**ROUNDED_UP), [], {"overflow"}),
    "too many rows": (VECTORS, "for b in rows(n):\n    Y[b] = X[b]", [SMALL], {"grid"}),
    "too many threads": (VECTORS, "for t in threads(n):\n    Y[t] = X[t]", ["n <= 1025"], {"grid"}),
    "a divisor of zero": (
        VECTORS,
        "for i in range(n):\n    Y[i] = X[i % (n - 1)]",
        [],
        {"division"},
    ),
    "a barrier": (TILE, REVERSAL.format(scope="shared", between="sync()"), [], set()),
    "no barrier": (
        TILE,
        REVERSAL.format(scope="shared", between="pass"),
        [],
        {"race", "unwritten"},
    ),
    "another thread's registers": (
        TILE,
        REVERSAL.format(scope="local", between="sync()"),
        [],
        {"unwritten"},
    ),
    "a barrier for some": (
        TILE,
        REVERSAL.format(scope="shared", between="if t < 32: sync()"),
        [],
        {"barrier", "race", "unwritten"},
    ),
    "a barrier for all": (
        TILE,
        REVERSAL.format(scope="shared", between="if t < 64: sync()"),
        [],
        set(),
    ),
    "a tree": (TILE, TREE.format(between="sync()"), [], set()),
    "a tree with one barrier": (TILE, TREE.format(between="if k == 0: sync()"), [], {"race"}),
    "a large product": (MATRICES, MATMUL.format(after="sync()", guard=""), [], set()),
    "a tile reused too soon": (MATRICES, MATMUL.format(after="pass", guard=""), [], {"race"}),
    "one block idle": (
        MATRICES,
        MATMUL.format(after="sync()", guard="if i + j < 510: "),
        [],
        {"unwritten"},
    ),
    "two kernels": (VECTORS, TWO_PASSES.format(first="n"), [], set()),
    "a first kernel too short": (
        VECTORS,
        TWO_PASSES.format(first="n - 1"),
        ["n > 1"],
        {"unwritten"},
    ),
    "an empty grid": (VECTORS, "for b in blocks(n - 1):\n    Y[b] = Y[b] + 1", [], {"grid"}),
    "an undefined extent": (VECTORS, "S = T.alloc_buffer((8 // (n - 1),))", [], {"division"}),
    "three axes fused": (
        'Y: T.Buffer(("a", "b", "c"))',
        "for p in T.parallel(a * b * c):\n    Y[p // (b * c), p % (b * c) // c, p % c] = 0",
        ["a * b * c < 10**9"],
        set(),
    ),
    "a flat view": (
        "Y: T.Buffer((8, 8))",
        "V = T.Buffer((64,), data=Y.data)\nfor t in threads(64):\n    V[t] = 0",
        [],
        set(),
    ),
    "a scalar from the host": (TILE, "s = X[0]\nfor t in threads(64):\n    Y[t] = s", [], set()),
    "one test made twice": (
        TILE,
        """
        for i in range(64):
            S = T.alloc_buffer((1,))
            if X[i] > 0.5:
                S[0] = X[i]
            Y[i] = T.if_then_else(X[i] > 0.5, S[0], 0.0)
        """,
        [],
        set(),
    ),
    "a parallel sum": (VECTORS, "for i in T.parallel(n):\n    Y[0] = Y[0] + X[i]", [], {"race"}),
    "a serial sum": (VECTORS, "for i in range(n):\n    Y[0] = Y[0] + X[i]", [], set()),
    "a name for data": (VECTORS, "for i in T.parallel(n):\n    v = X[i]\n    Y[i] = v", [], set()),
    "a test that reads a neighbour": (
        VECTORS,
        "for i in T.parallel(n - 1):\n    if Y[i + 1] > 0.0:\n        Y[i] = 0",
        [],
        {"race"},
    ),
    "a store that all threads make": (
        TILE,
        "for b in blocks(1):\n    X[0] = X[0] + 1\n    for t in threads(64):\n        Y[t] = 0",
        [],
        {"race"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_program_is_proved_or_has_just_its_faults(name):
    signature, body, assume, kinds = CASES[name]

    report = check(signature, body, *assume)

    assert {fault.kind for fault in report.faults} == kinds, report
    assert report.status == ("refuted" if kinds else "proved"), report
    assert [tuple(launch) for launch in report.launches] == [("f", report.status)]


def test_a_fault_has_its_line_and_the_smallest_sizes():
    [fault] = check(*CASES["a guard one too wide"][:2], SMALL, outputs=[]).faults[:1]

    assert (fault.kernel, fault.line, fault.counterexample) == ("f", 6, {"n": 1, "b": 0, "t": 1})


SCATTER = (f'{VECTORS}, K: T.Buffer(("n",), "int32")', "for b in blocks(n):\n    Y[K[b]] = X[b]")
IN_RANGE = "all(0 <= K[u] < n for u in range(n))"


def test_a_scatter_races_unless_its_indices_differ():
    [fault] = check(*SCATTER, IN_RANGE).faults

    assert fault.kind == "race" and fault.counterexample["K[0]"] == fault.counterexample["K[1]"]
    assert check(*SCATTER, IN_RANGE, "all(K[u] != K[v] for u in range(n) for v in range(u))")


def test_outputs_can_be_named():
    half = (VECTORS, "for i in range(n // 2):\n    Y[i] = X[i]")

    assert check(*half).status == "refuted" and check(*half, outputs=[])
    assert "X[0] can be read before" in str(check(*half, outputs=["X"]))


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('for t in threads(64):\n    T.tvm_storage_sync("warp")', "'warp'"),
        ('for v in T.thread_binding(64, thread="vthread.x"):\n    Y[v] = 0', "vthread.x"),
    ],
)
def test_what_is_not_modelled_is_unknown_by_name_and_line(body, named):
    report = check(TILE, body)

    assert report.status == "unknown" and named in str(report) and "line 4" in str(report)


OWN_FLAG = """
for b in blocks(1):
    F = T.alloc_buffer((1,), scope="{scope}")
    for t in threads(64):
        if t < {writers}:
            F[0] = X[t]
    sync()
    {head}if F[0] > 0.5: sync()
"""


@pytest.mark.parametrize(
    ("signature", "body"),
    [
        (TILE, OWN_FLAG.format(scope="local", writers=64, head="")),
        (TILE, OWN_FLAG.format(scope="shared", writers=1, head="for t in threads(64):\n        ")),
        ('Y: T.Buffer((1,), scope="local")', "for t in threads(64):\n    Y[0] = t"),
        (
            TILE,
            "for b in blocks(1):\n    for t in threads(9): pass\n    for t in threads(8): sync()",
        ),
    ],
)
def test_what_a_run_cannot_settle_is_neither_proved_nor_refuted(signature, body):
    assert check(signature, body).status == "unknown"


def test_a_parameter_that_is_not_taken_for_an_output_is_named():
    assert "set by the caller: Y" in str(check(*CASES["a serial sum"][:2]))


@pytest.mark.parametrize(
    ("assume", "options", "message"),
    [
        (["k > 0"], {}, "names k"),
        (["all(Y[u] > 0 for u in range(n))"], {}, "no element of an integer parameter"),
        (["n > 2**40"], {}, "No values meet"),
        ([], {"outputs": "Y"}, "a list of names"),
        ([], {"outputs": ["Z"]}, "no parameter Z"),
    ],
)
def test_bad_arguments_are_named(assume, options, message):
    with pytest.raises(iv.InputError, match=message):
        check(*SCATTER, *assume, **options)


@pytest.mark.parametrize("name", ["rope", "pad2d_odd", "transpose", "column_sum", "rms_norm"])
def test_our_own_kernels_are_proved_without_their_hints(name):
    program = variants_of(SUITE[name].fusion()).first.program

    assert iv.check_program(without_hints(program))


def test_the_command_reports_each_function(tmp_path, capsys):
    racing, unreadable = script(*CASES["a parallel sum"][:2]), script(TILE, "while True: pass")
    (path := tmp_path / "two.py").write_text(racing + unreadable.replace("def f", "def g"))

    status = main(["check", str(path), "--all", "--json"])

    functions = json.loads(capsys.readouterr().out)["functions"]
    assert (status, functions["g"]["status"]) == (2, "error")
    assert [(x["kind"], x["line"]) for x in functions["f"]["faults"]] == [("race", 4)]


@pytest.mark.parametrize(("columns", "status"), [(8, "proved"), (7, "refuted")])
def test_a_writer_is_found_past_a_swizzle_of_any_number_of_rows(columns, status):
    body = f"""
        B = T.alloc_buffer((n, 8), "float32")
        for i, j in T.grid(n, {columns}):
            B[i, T.bitwise_xor(j, i % 8)] = X[i]
        for k in range(n * 8):
            Y[k] = B[k // 8, T.bitwise_xor(k % 8, k // 8 % 8)]
    """

    report = check('X: T.Buffer(("n",)), Y: T.Buffer(("n * 8",))', body, "n <= 2**20")

    assert report.status == status
