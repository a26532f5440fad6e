"""What must fit which machine type. The types are those that TVM 0.27 was seen to use."""

import itertools
import operator
import random
import textwrap
from typing import TypeVar

import pytest

import idxverify as iv
from idxverify.expr import TRUE, evaluate
from idxverify.ir import Fits, If, Store, statements
from idxverify.ir.program import CAST_FITS

SCALARS = "i: T.int32, j: T.int32, k: T.int32, p: T.int64, q: T.int64"
SIZES = "m: T.int32, n: T.int32, M: T.int64, N: T.int64"
SIGNATURE = f'Y: T.Buffer((8,)), I: T.Buffer((8,), "int32"), {SCALARS}, {SIZES}'


def script(body, signature=SIGNATURE, before=""):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"{before}\n@T.prim_func(s_tir=True)\ndef f({signature}):\n{lines}\n"


def read(*parts, **named):
    return iv.read_tvmscript(script(*parts, **named))["f"]


def all_fits(function):
    return [each for each in statements(function.body) if isinstance(each, Fits)]


def shown(function):
    return "; ".join(
        f"{each.expr}: {each.type.bits}" + ("" if each.when is TRUE else f" if {each.when}")
        for each in all_fits(function)
    )


def access(options, index):
    return script(
        f"A = T.match_buffer(a, {options})\nA[{index}] = 1.0", f"a: T.handle, {SCALARS}, {SIZES}"
    )


@pytest.mark.parametrize(
    ("index", "fits"),
    [
        ("i * j + p", "i * j: 32; i * j + p: 64"),
        ("p * i * j", "p * i: 64; p * i * j: 64"),
        ("i + 1", "i + 1: 32"),
        ("i + T.int64(1)", "i + 1: 64"),
        ("i + 2147483648", "i + 2147483648: 64"),
        ("i * j - i * j", "i * j: 32; i * j - i * j: 32"),
        ("i * 1 + 0", ""),
        ("65536 * 65536 // 65536", ""),
        ("T.int32(65536) * 65536", "4294967296: 32"),
        ("T.int64(i * j) * k", "i * j: 32; i * j * k: 64"),
        ("T.int32(p) + 1", "p: 32; p + 1: 32"),
        ("-i", "-i: 32"),
        ("~i", ""),
        ("T.abs(p)", "abs(p): 64"),
        ("i << 3", "i << 3: 32"),
        ("1 << i", "i: 5; 1 << i: 32"),
        ("p >> i", "i: 6"),
        ("i // 4 % 3", ""),
        ("i % j", "i // j: 32"),
        ("T.truncdiv(p, -1)", "truncdiv(p, -1): 64"),
        ("T.ceildiv(i, 4)", "i + 3: 32"),
        ("T.ceildiv(i, j)", "i + j: 32; i + j - 1: 32; (i + j - 1) // j: 32"),
        ("I[i + 1] * 2", "i + 1: 32; I[i + 1] * 2: 32"),
        ("T.min(i, p) * j", "min(i, p) * j: 64"),
        ("T.Select(i < 9, i + 1, 0)", "i + 1: 32"),
        ("T.if_then_else(i < 9, i + 1, p * 2)", "i + 1: 32 if i < 9; p * 2: 64 if i >= 9"),
    ],
)
def test_each_operation_of_an_index_must_fit_its_own_type(index, fits):
    assert shown(read(f"Y[{index}] = 0")) == fits


@pytest.mark.parametrize(
    ("body", "fits"),
    [
        ("Y[0] = i * j + I[0]", ""),
        ("Y[0] = Y[i * j] if k > 0 else 0", "i * j: 32 if k > 0"),
        ("Y[0] = (1 if Y[i * j] > 0.5 else 2) if k > 0 else 0", "i * j: 32 if k > 0"),
        ("if k > 0 and i * j > 0:\n    Y[0] = 0", "i * j: 32"),
        ("x = i * j\nY[x] = Y[x]", "i * j: 32"),
        ("x: T.int64 = i\nY[x * j] = 0", "i * j: 64"),
        ("x = T.meta_var(i * j)\nY[0] = Y[x] if k > 0 else 0", "i * j: 32 if k > 0"),
        ("T.assume(i * j < 9)", ""),
        ("for x in range(i):\n    Y[x * 2] = 0", "x * 2: 32"),
        ("for x in T.grid(p):\n    Y[x * 2] = 0", "x * 2: 64"),
        ("for x in range(4294967296):\n    Y[x * 2] = 0", "x * 2: 64"),
        ("for x in range(T.int64(0), i):\n    Y[x * 2] = 0", "x * 2: 64"),
        ("for x in range(i, j):\n    Y[x] = 0", "j - i: 32"),
        ("for x in range(i, p):\n    Y[x] = 0", "p - i: 64"),
        ("for x in range(0, j, 3):\n    Y[x] = 0", "j + 2: 32"),
        ('x = T.launch_thread("blockIdx.x", p)\nY[x * 2] = 0', "x * 2: 64"),
        ('x = T.env_thread("blockIdx.x")\nT.launch_thread(x, p)\nY[x * 2] = 0', "p: 32; x * 2: 32"),
        ("C = T.alloc_buffer((m + 1, n))", "m + 1: 32; (m + 1) * n: 32"),
        ("V = Y.view(m, n)\nV[i, j] = 0", "i * n: 32; i * n + j: 32"),
    ],
)
def test_statements_compute_in_the_types_of_their_parts(body, fits):
    assert shown(read(body)) == fits


@pytest.mark.parametrize(
    ("axis", "fits"),
    [
        ("p, q", "q * 2: 64"),
        ("i, j", "j * 2: 64"),
        ("p, j", "j * 2: 32"),
        ("i, q", "q: 32; q * 2: 64"),
    ],
)
def test_an_axis_has_the_narrower_of_its_two_types(axis, fits):
    body = f'with T.sblock("b"):\n    v = T.axis.spatial({axis})\n    Y[v * T.int64(2)] = 0'

    assert shown(read(body)) == fits


@pytest.mark.parametrize(
    ("options", "index", "fits"),
    [
        ("(m, n)", "i, j", "i * n: 32; i * n + j: 32"),
        ("(M, n)", "i, j", "i * n: 64; i * n + j: 64"),
        ("(m, N)", "i, j", "i * N: 64; i * N + j: 64"),
        ("(m, n)", "i, q", "i * n: 32; i * n + q: 64"),
        ("(m, n)", "p, j", "p * n: 64; p * n + j: 64"),
        ("(m, n, N)", "i, 0, 0", "i * n: 32; i * n * N: 64"),
        ("(m * 2,)", "i", "m * 2: 32"),
        ("(M, N), strides=(m, 1)", "i, j", "i * m: 32; i * m + j: 32"),
        ("(m, n), strides=(M, 1)", "i, j", "i * M: 64; i * M + j: 64"),
        ('(m,), strides=("s",)', "i", "i * s: 32"),
        ('(M,), strides=("s",)', "i", "i * s: 64"),
        ("(m,), elem_offset=k", "i", "i + k: 32"),
        ("(m,), offset_factor=1", "i", "i + A_elem_offset: 32"),
    ],
)
def test_an_offset_widens_only_from_the_step_that_meets_an_int64(options, index, fits):
    assert shown(iv.read_tvmscript(access(options, index))["f"]) == fits


DECLARATIONS = [
    ("", 'A: T.Buffer(("n",))', "", 32),
    ("", 'A: T.Buffer(("n * 2",)), n: T.int64', "", 64),
    ("", "a: T.handle", "n = T.int32()\nA = T.match_buffer(a, (n,))", 32),
    ("", "a: T.handle", "n = T.int64()\nA = T.match_buffer(a, (n,))", 64),
    ("", "a: T.handle", 'n = T.var("int64")\nA = T.match_buffer(a, (n,))', 64),
    ('n = TypeVar("n")', "A: T.Buffer((n,))", "", 64),
    ('n = TypeVar("n")', 'A: T.Buffer(("n * 2",))', "", 64),
    ("n = T.int64()", "A: T.Buffer((n,))", "", 64),
    ('n = te.var("n")', "A: T.Buffer((n,))", "", 32),
    ('n = te.var("n", dtype="int64")', "A: T.Buffer((n,))", "", 64),
    ('n = tirx.Var("n", "int64")', "A: T.Buffer((n,))", "", 64),
    ("n = len('four')", "A: T.Buffer((n,))", "", 32),
]
OVER_N = "for x in range(n):\n    A[x] = 1.0"


@pytest.mark.parametrize(("before", "signature", "body", "bits"), DECLARATIONS)
def test_a_size_has_the_type_of_its_declaration(before, signature, body, bits):
    assert read(f"{body}\n{OVER_N}", signature, before).size_types["n"].bits == bits


def test_an_outer_size_has_the_type_that_the_nearest_scope_gives_it():
    function = textwrap.indent(script(OVER_N, "A: T.Buffer((n,))"), "    ")
    generic = function.replace("def f(", "def f[n](")
    text = f'n = TypeVar("n")\ndef a():{function}\ndef b(n):{function}\ndef c(n):{generic}'

    bits = {name: f.size_types["n"].bits for name, f in iv.read_tvmscript(text).items()}

    assert bits == {"a.f": 64, "b.f": 32, "c.f": 64}


def test_what_must_fit_stands_just_before_its_statement_and_under_the_blocks_guard():
    function = read("""
        with T.sblock("b"):
            v = T.axis.spatial(8, i * j)
            T.where(i + 1 < 4)
            Y[v + 1] = 0
    """)

    for_guard, guard = function.body

    assert (str(for_guard.expr), for_guard.line, type(guard)) == ("i + 1", 6, If)
    assert [(type(s), s.line) for s in guard.then] == [(Fits, 5), (Fits, 7), (Store, 7)]


def test_a_cast_to_int32_stays_among_the_conditions():
    assert read("Y[T.int32(p)] = 0").requires == (CAST_FITS,)


@pytest.mark.parametrize(
    "body",
    [
        "for x in range(T.uint32(i)):\n    Y[x - 1] = 0",
        "Y[T.min(T.int8(i), T.uint32(j))] = 0",
    ],
)
def test_a_wrap_that_is_not_written_out_is_refused(body):
    with pytest.raises(iv.InputError, match="unsigned or narrow"):
        read(body)


# The rest compares with TVM itself.


@pytest.fixture(scope="module")
def tvm():
    return pytest.importorskip("tvm")


def in_tvm(tvm, text):
    from tvm import te, tirx
    from tvm.script import tirx as builder

    before, _, function = text.partition("\n@")
    names = {"T": builder, "te": te, "tirx": tirx, "TypeVar": TypeVar}
    exec(before, names)
    return tvm.script.from_source("@" + function, names)


def only(root, kind):
    from tvm_ffi import structural_walk

    found = []
    structural_walk(root, lambda node: found.append(node) if isinstance(node, kind) else None)
    [node] = found
    return node


ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "LShift": operator.lshift,
    "Min": min,
    "Max": max,
    "LT": operator.lt,
    "GE": operator.ge,
}


def run(node, point):
    """The value of one of TVM's expressions, or an OverflowError."""
    kind = type(node).__name__
    if kind in ARITHMETIC:
        value = ARITHMETIC[kind](run(node.a, point), run(node.b, point))
    elif kind == "Var":
        value = point[node.name]
    elif kind == "IntImm":
        value = node.value
    elif kind == "Cast":
        value = run(node.value, point)
    elif kind == "Select":
        arms = run(node.false_value, point), run(node.true_value, point)
        value = arms[run(node.condition, point)]
    else:
        assert node.op.name.endswith("if_then_else")
        value = run(node.args[1 if run(node.args[0], point) else 2], point)
    bits = {"int32": 32, "int64": 64}.get(str(node.ty))
    if bits and not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise OverflowError
    return value


def overflows_in_tvm(node, point):
    try:
        run(node, point)
    except OverflowError:
        return True
    return False


def overflows_here(function, point):
    return any(
        evaluate(each.when, point) and not evaluate(each.type.fits(each.expr), point)
        for each in all_fits(function)
    )


FORMS = (
    *("({a} + {b})", "({a} - {b})", "({a} * {b})", "({a} * {c})", "({c} - {a})", "(-{a})"),
    *("({a} << 5)", "({a} // k)", "T.ceildiv({a}, k)", "T.min({a}, {b})", "T.max({a}, {c})"),
    *("T.abs({a})", 'T.Cast("int32", {a})', 'T.Cast("int64", {a})'),
    "T.if_then_else(i < j, {a}, {b})",
)
CONSTANTS = ("3", "65536", "T.int64(7)", "T.int32(9)", "2147483648", "(256 * 256)")


def random_index(rng, depth):
    if not depth:
        return rng.choice("iijjpq")
    a, b = (random_index(rng, rng.randrange(depth)) for _ in "ab")
    return rng.choice(FORMS).format(a=a, b=b, c=rng.choice(CONSTANTS))


def random_value(rng, bits):
    edge = 1 << bits - 1
    size = 1 << rng.randrange(bits - 1)
    return rng.choice([-edge, edge - 1, -1, rng.randint(1, size), rng.randint(1, size), -size])


def test_an_index_overflows_here_just_where_it_does_in_tvm(tvm):
    rng, outcomes = random.Random(0), set()
    for _ in range(200):
        text = script(f"Y[{random_index(rng, 4)}] = 1.0")
        theirs = only(in_tvm(tvm, text).body, tvm.tirx.BufferStore).indices[0]
        ours = iv.read_tvmscript(text)["f"]
        for _ in range(30):
            point = {name: random_value(rng, 64 if name in "pq" else 32) for name in "ijkpq"}
            outcomes.add(outcome := overflows_in_tvm(theirs, point))
            assert overflows_here(ours, point) == outcome, (text, point)
    assert outcomes == {False, True}


@pytest.mark.parametrize("strides", ["", ", strides=(n, m, 1)", ", strides=(N, m, n)"])
def test_an_offset_that_overflows_in_tvm_overflows_here(tvm, strides):
    rng = random.Random(0)
    for shape in itertools.product("mM", "nN", "mM"):
        for index in itertools.product("ip", "jq", "kp"):
            text = access(f"({', '.join(shape)}){strides}", ", ".join(index))
            flat = tvm.tirx.transform.FlattenBuffer()(tvm.IRModule({"f": in_tvm(tvm, text)}))
            theirs = only(flat["f"].body, tvm.tirx.BufferStore).indices[0]
            ours = iv.read_tvmscript(text)["f"]
            assert str(theirs.ty) == f"int{all_fits(ours)[-1].type.bits}", text
            for _ in range(30):
                point = {name: 1 << rng.randrange(24) for name in "ijkpqmnMN"}
                assert overflows_here(ours, point) >= overflows_in_tvm(theirs, point), (text, point)


@pytest.mark.parametrize(("before", "signature", "body", "bits"), DECLARATIONS)
def test_tvm_gives_a_size_the_same_type(tvm, before, signature, body, bits):
    function = in_tvm(tvm, script(f"{body}\n{OVER_N}", signature, before))

    assert str(only(function.body, tvm.tirx.For).loop_var.ty) == f"int{bits}"
