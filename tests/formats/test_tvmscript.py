import textwrap

import pytest

import idxverify as iv

HEAD = """\
@T.prim_func
def main(a: T.handle, b: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n, T.int64(6)), "float32")
    B = T.match_buffer(b, (n * 6,), "float32")
"""
PLAIN = "for i, j in T.grid(n, 6):\n    B[i * 6 + j] = A[i, j]"
RAGGED = """\
@T.prim_func
def main(A: T.Buffer(("r", 6)), at: T.Buffer(("s + 1",), "int32"), B: T.Buffer(("r", 2, 3))):
    for q in T.thread_binding(s, thread="blockIdx.x"):
        for t in range(at[q], at[q + 1]):
            for h, f in T.grid(2, 3):
                B[t, h, f] = A[t, h * 3 + f]
"""


def script(body):
    return HEAD + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"


def main(text):
    return iv.read_tvmscript(text)["main"]


RESHAPES = {
    "blocks with a guard": """
        for o in T.thread_binding((n * 6 + 31) // 32, thread="blockIdx.x"):
            for t in T.thread_binding(32, "threadIdx.x"):
                with T.sblock("B"):
                    v = T.axis.spatial(n * 6, o * 32 + t)
                    T.where(o * 32 + t < n * 6)
                    T.reads(A[v // 6, v % 6])
                    B[v] = A[T.floordiv(v, 6), T.truncmod(T.Cast("int64", v), 6)]""",
    "a main loop and a tail": """
        for o, t in T.grid(n * 6 // 4, 4):
            k = o * 4 + t
            B[k] = A[k // 6, k % 6]
        for k in range(n * 6 // 4 * 4, n * 6):
            B[k] = A[k // 6, k % 6]""",
    "transposed scratch": """
        C = T.alloc_buffer((6, n))
        for i, j in T.grid(n, 6):
            C[j, i] = A[i, j]
        for k in range(n * 6):
            B[k] = C[k % 6, k // 6]""",
    "a shared tile in each block": """
        C = T.alloc_buffer((6,), scope="shared")
        for i in T.thread_binding(n, thread="blockIdx.x"):
            for j in range(6):
                C[j] = A[i, j]
            for j in range(6):
                B[i * 6 + j] = C[j]""",
    "a scalar on the way": """
        for i, j in T.grid(n, 6):
            x: T.float32 = A[i, j]
            B[i * 6 + j] = T.if_then_else(j < 6, x, T.float32(0))""",
    "cleared first": f"for k in range(n * 6):\n    B[k] = T.float32(0)\n{PLAIN}",
    "a view": "V = A.view(n * 6)\nfor k in range(n * 6):\n    B[k] = V[k]",
    "flattened by the compiler": """
        A_1 = T.Buffer((n * 6,), data=A.data)
        bx = T.launch_thread("blockIdx.x", n)
        with T.launch_thread("threadIdx.x", 6) as tx:
            B[bx * 6 + tx] = A_1[bx * 6 + tx]""",
}
OTHERS = {
    "overwritten afterwards": f"{PLAIN}\nB[0] = A[0, 1]",
    "scratch read too early": """
        C = T.alloc_buffer((n * 6,))
        for k in range(n * 6):
            B[k] = C[k]
            C[k] = A[k // 6, k % 6]""",
    "scratch that is reused": """
        C = T.alloc_buffer((6,))
        for i, j in T.grid(n, 6):
            C[j] = A[i, j]
        for i, j in T.grid(n, 6):
            B[i * 6 + j] = C[j]""",
    "scratch of a narrower type": """
        C = T.alloc_buffer((n, 6), "float16")
        for i, j in T.grid(n, 6):
            C[i, j] = A[i, j]
        for i, j in T.grid(n, 6):
            B[i * 6 + j] = C[i, j]""",
    "a test of the data": """
        for i, j in T.grid(n, 6):
            if A[i, j] > T.float32(0):
                B[i * 6 + j] = A[i, j]""",
    "an index that wraps": PLAIN.replace("A[i, j]", 'A[T.Cast("uint16", i), j]'),
    "an accumulation": PLAIN.replace("] = ", "] += "),
    "scratch that lasts one iteration": """
        for k in range(n * 6 + 1):
            C = T.alloc_buffer((n * 6,))
            if k < n * 6:
                C[k] = A[k // 6, k % 6]
            if k > 0:
                B[k - 1] = C[k - 1]""",
    "two loops over one thread axis": """
        for i in range(n):
            for a in T.thread_binding(2, thread="threadIdx.x"):
                for b in T.thread_binding(2, thread="threadIdx.x"):
                    for c in range(2):
                        if a * 4 + b * 2 + c < 6:
                            B[i * 6 + a * 4 + b * 2 + c] = A[i, a * 4 + b * 2 + c]""",
    "a step of two": "for k in range(0, n * 6, 2):\n    B[k] = A[k // 6, k % 6]",
}


@pytest.mark.parametrize("name", RESHAPES)
def test_a_reshape_is_proved_however_it_is_scheduled(name):
    assert iv.detect_reshape(main(script(RESHAPES[name]))).status == "proved"


@pytest.mark.parametrize("name", OTHERS)
def test_what_only_resembles_a_reshape_is_refuted(name):
    assert iv.detect_reshape(main(script(OTHERS[name]))).status == "refuted"


def test_a_tile_that_blocks_share_is_not_proved():
    racing = RESHAPES["a shared tile in each block"].replace(', scope="shared"', "")

    verdict = iv.detect_reshape(main(script(racing)))

    assert verdict.status == "unknown" and "a race on C" in str(verdict)


@pytest.mark.parametrize(
    ("before", "after", "index"),
    [
        (
            "n, 32, 128",
            "1, n, 32, 128",
            "((d // 128 + c) // 32 + a*n + b) % n, (d // 128 + c) % 32, d % 128",
        ),
        ("1, n", "n,", "0, a % n"),
        ("n, 4096", "1, n, 4096", "(c // 4096 + a*n + b) % n, c % 4096"),
        (
            "1, n, 4096",
            "1, n, 32, 128",
            "0, ((c*128 + d) // 4096 + a*n + b) % n, (c*128 + d) % 4096",
        ),
        ("1, n, 32, 128", "1, n, 4096", "0, (c // 4096 + a*n + b) % n, c % 4096 // 128, c % 128"),
    ],
)
def test_dynamic_reshapes_are_proved_by_the_iter_map_check_alone(before, after, index, monkeypatch):
    monkeypatch.setattr("z3.Context", None)
    loops = ", ".join("abcd"[: len(after.strip(",").split(","))])
    text = f"""
        @T.prim_func
        def main(A: T.Buffer(({before})), B: T.Buffer(({after}))):
            for {loops} in T.grid({after}):
                B[{loops}] = A[{index}]"""

    verdict = iv.detect_reshape(main(text))

    assert (verdict.status, verdict.method) == ("proved", "the iter-map check; the normal form")


def test_a_ragged_reshape_shows_the_conditions_on_its_offsets_first():
    for verdict in (iv.detect_reshape(main(RAGGED)), iv.check_bounds(main(RAGGED))):
        assert verdict.status == "proved" and str(verdict).startswith("REQUIRES")
        assert verdict.requires == ("at[0] == 0", "at never falls", "at[s] == r")


@pytest.mark.parametrize(
    ("old", "new"), [("h * 3 + f", "f * 2 + h"), ("A[t, ", "A[t - at[q], "), ("(s, ", "(s - 1, ")]
)
def test_a_ragged_near_miss_is_not_proved(old, new):
    assert iv.detect_reshape(main(RAGGED.replace(old, new))).status != "proved"


@pytest.mark.parametrize(
    ("value", "status"),
    [
        ("T.if_then_else(0 < j, A[i, j - 1], T.float32(0))", "proved"),
        ("T.Select(0 < j, A[i, j - 1], T.float32(0))", "refuted"),
        ("T.exp(A[i, j + 1])", "refuted"),
        ("T.if_then_else(A[i, 6] * 0 > 0.5, 1.0, 0.0)", "refuted"),
        ("A[i, 5 // j]", "refuted"),
        ("T.if_then_else(A[i + 1, j] > 0.5, 1.0, 0.0)", "refuted"),
        ("T.if_then_else(0 < i and A[i - 1, j] > 0.5, 1.0, 0.0)", "refuted"),
    ],
)
def test_each_access_that_can_be_reached_is_checked(value, status):
    verdict = iv.check_bounds(main(script(PLAIN.replace("A[i, j]", value))))

    assert verdict.status == status and ("line 7" in str(verdict)) == (status == "refuted")


def test_an_index_from_memory_is_checked_both_as_an_access_and_as_an_index():
    gather = """
        @T.prim_func
        def main(A: T.Buffer((8,)), at: T.Buffer((4,), "int32"), B: T.Buffer((4,))):
            for i in range(4):
                B[i] = A[INDEX]"""
    indices = ("at[i] % 8", "at[i]", "at[i + 1] % 8")

    verdicts = [iv.check_bounds(main(gather.replace("INDEX", index))) for index in indices]

    assert [verdict.status for verdict in verdicts] == ["proved", "refuted", "refuted"]


@pytest.mark.parametrize(
    "pasted",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("    ", "\t"),
        lambda text: "# a note\n" + textwrap.indent(text, "      "),
        lambda text: f"```python\n{text}```\n",
        lambda text: text.replace("    ", "\xa0" * 4),
        lambda text: "@I.ir_module\nclass Module:\n" + textwrap.indent(text, "    "),
        lambda text: text.replace("def main(", "def main[n](").replace("    n = T.int64()\n", ""),
        lambda text: "SIX = 6\n" + text.replace("T.int64(6)", "SIX"),
    ],
)
def test_the_way_a_script_was_pasted_does_not_matter(pasted):
    function = main(pasted(script(PLAIN)))

    assert repr(function) == "<function main(A: float32[n, 6], B: float32[n * 6])>"
    assert iv.detect_reshape(function).status == "proved"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("while n > 0:\n    pass", "Line 6: while n > 0 is not supported"),
        ('T.call_extern("f", B.data)', "Line 6: T.call_extern.* is not supported"),
        ("B[0] = T.address_of(A[0, 0])", "Line 6: T.address_of"),
        ("B[0:4] = A[0, 0:4]", "Line 6: 0:4"),
        ("B[k] = A[0, 0]", "Line 6: k is not defined"),
        ("B[0] = A[0]", "Line 6: A has 2 axes, not 1"),
        ("k = 0\nk = 1", "Line 7: k is assigned twice"),
        ('B[T.Cast("uint8", n) * T.uint8(2)] = A[0, 0]', "Line 6: Arithmetic in an unsigned"),
        ("B[0] = = 1", "Line 6: this is not Python"),
        ('C = T.alloc_buffer((1,), "int32")\nC[0] = 9\nB[C[0]] = A[0, 0]', "Line 8: C.0. is not"),
    ],
)
def test_an_unsupported_construct_is_named_with_its_line(body, message):
    with pytest.raises(iv.InputError, match=message):
        iv.read_tvmscript(script(body))


def test_the_text_is_never_executed(tmp_path):
    mark = tmp_path / "ran"

    functions = iv.read_tvmscript(f"open({str(mark)!r}, 'w')\n{script(PLAIN)}")

    assert list(functions) == ["main"] and not mark.exists()


@pytest.mark.parametrize(("column", "status"), [("j", "proved"), ("5 - j", "unknown")])
def test_local_scratch_serves_only_the_thread_that_wrote_it(column, status):
    body = f"""
        C = T.alloc_local((6,))
        for i in range(n):
            for j in T.thread_binding(6, thread="threadIdx.x"):
                C[j] = A[i, j]
            for j in T.thread_binding(6, thread="threadIdx.x"):
                B[i * 6 + {column}] = C[{column}]"""

    assert iv.detect_reshape(main(script(body))).status == status
