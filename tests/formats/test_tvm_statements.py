"""What the reader states about barriers, scratch, loops and tests of data."""

import textwrap

import pytest

import idxverify as iv
from idxverify.expr import Op, postorder, variables
from idxverify.ir import Allocate, Barrier, For, If, Store, statements

SIGNATURE = 'A: T.Buffer((8,)), B: T.Buffer((8,)), I: T.Buffer((8,), "int32"), d: T.int32'


def read(body):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return iv.read_tvmscript(f"@T.prim_func\ndef f({SIGNATURE}):\n{lines}\n")["f"]


def every(kind, function):
    return [each for each in statements(function.body) if isinstance(each, kind)]


@pytest.mark.parametrize(
    ("call", "scope"),
    [
        ('T.tvm_storage_sync("shared")', "block"),
        ('T.evaluate(T.tvm_storage_sync("shared.dyn", dtype="int32"))', "block"),
        ('T.tvm_storage_sync("shared", T.bool(False), -1)', "block"),
        ('T.tvm_storage_sync("warp")', "warp"),
        ('T.tvm_storage_sync("global", True, d)', "global"),
    ],
)
def test_a_storage_sync_is_a_barrier_of_its_scope(call, scope):
    [barrier] = read(call).body

    assert (type(barrier), barrier.scope, barrier.line) == (Barrier, scope, 3)


def test_each_scratch_buffer_is_allocated_once_where_it_is_declared():
    function = read("""
        C = T.alloc_buffer((8,))
        for i in range(8):
            x = A[i]
            with T.allocate([4], "float32", "local") as p:
                B[i] = x
    """)

    [loop], allocations = every(For, function), every(Allocate, function)

    assert [(each.buffer, each.line) for each in allocations] == list(
        zip(function.scratch, (3, 5, 6), strict=True)
    )
    assert [type(each) for each in loop.body] == [Allocate, Store, Allocate, Store]


def test_every_loop_has_its_binding_and_its_line():
    function = read("""
        b = T.launch_thread("blockIdx.x", 2)
        for i, j in T.grid(2, 2):
            for t in T.thread_binding(2, thread="threadIdx.x"):
                for v in T.vectorized(2):
                    B[0] = 0
    """)

    assert [(loop.binding, loop.line) for loop in every(For, function)] == [
        ("blockIdx.x", 3),
        ("serial", 4),
        ("serial", 4),
        ("threadIdx.x", 5),
        ("parallel", 6),
    ]


@pytest.mark.parametrize(
    ("before", "test", "depends_on"),
    [
        ("pass", "A[0] > 0", set()),
        ("pass", "A[j] > d", {"j", "d"}),
        ("pass", "B[0] > 0", {"i", "j"}),
        ("V = A.view(2, 4)\nV[0, 0] = 0", "A[0] > 0", {"i", "j"}),
        ("V = T.Buffer((2, 4), data=B.data)", "V[0, 0] > 0", {"i", "j"}),
        ('V = T.decl_buffer((8,), "int32", I.data)\nV[0] = 0', "I[0] > 0", {"i", "j"}),
        ("V = I.view(8)\nW = I.view(8)\nV[0] = 0", "W[0] > 0", {"i", "j"}),
        ("C = T.alloc_local((1,))", "C[0] > 0", {"i", "j"}),
    ],
)
def test_a_test_of_data_depends_on_the_loops_only_if_its_data_can_change(before, test, depends_on):
    function = read(f"{before}\nfor i, j in T.grid(2, 2):\n    if {test}:\n        B[1] = 0")

    [branch] = every(If, function)

    assert set(variables(branch.condition)) == depends_on


def test_a_test_of_data_shows_each_element_that_it_reads():
    [branch] = read("if A[0] + B[I[1]] > 0:\n    pass").body

    loads = [str(node) for node in postorder(branch.condition) if node.op is Op.LOAD]

    assert {"A[0]", "I[1]", "B[I[1]]"} <= set(loads)


def test_an_index_cannot_come_from_a_buffer_that_is_written_through_another_view():
    with pytest.raises(iv.InputError, match="the function writes"):
        read("V = I.view(2, 4)\nB[I[0]] = 0\nV[0, 0] = 9")


@pytest.mark.parametrize("declaration", ["Buffer", "decl_buffer", "alloc_buffer"])
def test_a_write_through_a_later_view_counts_for_an_earlier_test(declaration):
    function = read(f"""
        for i in range(2):
            if A[0] > 0:
                V = T.{declaration}((8,), data=A.data)
                V[0] = 0
    """)

    assert variables(every(If, function)[0].condition) == ["i"]
