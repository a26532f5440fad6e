"""Where TVM's meaning is less kind than Python's, or kinder than it looks."""

import textwrap

import pytest

import idxverify as iv

SIGNATURE = 'X: T.Buffer((6,), "int32"), K: T.Buffer((6,), "int8"), Y: T.Buffer((256,)), d: T.int32'


def read(body, before="", signature=SIGNATURE):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return iv.read_tvmscript(f"{before}\n@T.prim_func\ndef f({signature}):\n{lines}\n")["f"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("if d < 0 or d > 5 or X[d] > 0:\n    Y[0] = 0", "refuted"),
        ("if T.And(T.And(0 <= d, d < 6), X[d] > 0):\n    Y[0] = 0", "refuted"),
        ("if 0 < d < 12 // d:\n    Y[0] = 0", "refuted"),
        ("if 0 <= d and d < 6:\n    if X[d] > 0:\n        Y[0] = 0", "proved"),
        ("Y[T.Select(d > 0, 12 // d, 0)] = 0", "refuted"),
        ("Y[T.if_then_else(d > 0, 12 // d, 0)] = 0", "proved"),
        ("if T.likely(not (d < 0 or d > 5 or Y[0] > 0.5)):\n    X[d] = 0", "proved"),
        ("Y[T.int32(K[1]) + 128] = 0", "proved"),
        ("Y[T.int32(K[1]) + 127] = 0", "refuted"),
        ("V = T.Buffer((16, 16), data=Y.data)\nV[0, 16] = 0", "refuted"),
        ("V = T.Buffer((16, 16), data=Y.data)\nV[1, 0] = 0", "proved"),
        ("T.assume(0 <= d and d < 6)\nX[d] = 0", "proved"),
        ("T.assume(0 <= d and d < 7)\nX[d] = 0", "refuted"),
        ('p = T.allocate([4], "float32", "local")\nV = T.Buffer((5,), data=p)\nV[3] = 0', "proved"),
        (
            'with T.allocate([4], "float32") as p:\n    V = T.Buffer((5,), data=p)\n    V[4] = 0',
            "refuted",
        ),
        ('with T.attr(0, "pragma_unroll_explicit", 1):\n    X[6] = 0', "refuted"),
    ],
)
def test_bounds_are_judged_as_tvm_would_run_the_code(body, status):
    assert iv.check_bounds(read(body)).status == status


@pytest.mark.parametrize("span", ["(3, 5)", "[3, 5]", "T.Range(3, 5)"])
def test_a_blocks_init_runs_at_the_start_of_its_axis(span):
    body = f"""
        for r in range(3, 5):
            with T.block("sum"):
                vr = T.axis.reduce({span}, r)
                with T.init():
                    X[vr + OFFSET] = 0
    """

    assert iv.check_bounds(read(body, "OFFSET = 2")).status == "proved"
    assert iv.check_bounds(read(body, "OFFSET = 3")).status == "refuted"


@pytest.mark.parametrize(
    "before",
    [
        "def other():\n    W = 2",
        "if fast:\n    W = 2",
        "W = 2\nfrom sizes import W",
        "class C:\n    W = 2",
    ],
)
def test_a_constant_that_the_function_may_not_see_is_a_size(before):
    assert iv.check_bounds(read("X[W] = 0", before)).status == "refuted"


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("Y[0] = T.atan2(Y[1], x2=Y[256])", "by position"),
        ("k = T.meta_var(X[d])", "in a meta_var"),
        ("d = T.int32()", "declared twice"),
        ("m = T.int64()\nm = T.int64()", "declared twice"),
        ("for i in range(4):\n    T.assume(i < d)", "outside every loop"),
        ('T.attr(0, "thread_extent", 4)', "not supported"),
    ],
)
def test_what_would_be_misread_is_refused(body, says):
    with pytest.raises(iv.InputError, match=says):
        read(body)


@pytest.mark.parametrize(("kind", "status"), [("int64", "proved"), ("int32", "refuted")])
def test_a_name_does_not_hide_a_conversion_from_a_reshape(kind, status):
    body = f"for i in range(4):\n    u = T.{kind}(P[i])\n    w = u\n    Q[i] = w"
    signature = 'P: T.Buffer((4,), "int64"), Q: T.Buffer((4,), "int64")'

    assert iv.detect_reshape(read(body, signature=signature)).status == status


@pytest.mark.parametrize(
    "body",
    [
        "T.evaluate(X[LAST] + 1)",
        "T.ret(X[LAST])",
        "return X[LAST]",
        "with T.LetStmt(LAST) as k:\n    X[k] = 0",
        "k = T.Bind(LAST)\nX[k] = 0",
        "k = T.meta_var(LAST)\nX[k] = 0",
        "X[X.shape[0] + LAST - 6] = X.shape[-1]",
        "for i in T.grid(*K.shape):\n    X[i + LAST - 5] = 0",
        'T.attr("default", "device_id", 0)\nX[LAST] = 0',
    ],
)
def test_an_access_is_seen_through_each_way_of_naming_or_using_it(body):
    assert iv.check_bounds(read(body, "LAST = 5")).status == "proved"
    assert iv.check_bounds(read(body, "LAST = 6")).status == "refuted"


def test_a_return_that_may_skip_statements_is_refused():
    with pytest.raises(iv.InputError, match=r"Line 5: T\.ret"):
        read("if d < 0:\n    T.ret(0)\nX[d] = 0")


def test_a_buffer_on_a_pointer_is_a_parameter_under_a_condition():
    body, signature = "A = T.decl_buffer((4,), data=p)\nA[3] = 0", 'p: T.handle("float32")'

    verdict = iv.check_bounds(read(body, signature=signature))

    assert (verdict.status, verdict.requires) == ("proved", ("p points to all of A",))
    with pytest.raises(iv.InputError, match="Line 6"):
        read(f"{body}\nB = T.decl_buffer((4,), data=p)", signature=signature)
