"""Files that hold other Python, and several functions."""

import textwrap

import pytest

import idxverify as iv
from idxverify.formats.tvm.script import read_each


def function(name="main", body="A[3] = 0", indent=0, signature="A: T.Buffer((4,))"):
    text = f"@T.prim_func\ndef {name}({signature}):\n    {body}\n"
    return textwrap.indent(text, "    " * indent)


@pytest.mark.parametrize("body", ["T.call_extern('f')", "A[0] = = 1"])
def test_an_unread_function_stops_no_other_and_is_not_hidden(body):
    text = function("bad", body) + function("good")

    functions = iv.read_tvmscript(text)

    assert list(read_each(text)) == ["bad", "good"]
    assert (list(functions), list(functions.unread)) == (["good"], ["bad"])
    with pytest.raises(iv.InputError, match="Line 3"):
        functions["bad"]
    with pytest.raises(KeyError):
        functions["absent"]


def test_if_no_function_can_be_read_the_first_error_is_raised():
    with pytest.raises(iv.InputError, match="Line 3: x is not defined"):
        iv.read_tvmscript(function("f", "A[x] = 0") + function("g", "A[y] = 0"))


def test_functions_that_share_a_name_are_told_apart():
    module = "    @I.ir_module\n    class {}:\n" + function(indent=2)
    text = "def test_x():\n" + module.format("Before") + module.format("After")

    keys = list(read_each(text + function("only") + function("twice") * 2))

    assert keys == ["test_x.Before.main", "test_x.After.main", "only", "twice:16", "twice:19"]


@pytest.mark.parametrize(
    "before",
    [
        "import pytest\n@pytest.mark.skip\n",
        "@R.function\ndef relax(x: R.Tensor(('n',))):\n    return x\n",
        "type Shape = tuple[int, ...]\n",
        "def first[U: (int, str), *V](x: U) -> U:\n    return x\n",
        'if f"{names["a"]}":\n    pass\nelif f"{names["b"]}":\n    pass\n',
        'print(\n    f"{", ".join(names)}"\n)\n',
    ],
)
def test_the_python_round_a_function_is_not_judged(before):
    assert iv.check_bounds(iv.read_tvmscript(before + function())["main"]).status == "proved"


def test_a_statement_that_cannot_be_parsed_may_change_a_constant():
    text = 'W = 3\nW = len(f"{names["a"]}")\n' + function(body="A[W] = 0")

    assert iv.check_bounds(iv.read_tvmscript(text)["main"]).status == "refuted"


def copy(source, target):
    signature = f"A: T.Buffer((4,), {source}), B: T.Buffer((4,), {target})"
    text = function(body="for i in range(4): B[i] = A[i]", signature=signature)
    return iv.read_tvmscript(text)["main"]


def test_a_type_from_outside_equals_only_itself():
    assert iv.detect_reshape(copy("kind", "kind")).status == "proved"
    assert iv.detect_reshape(copy("kind", "other")).status != "proved"
    assert iv.detect_reshape(copy("kind", "'float32'")).status != "proved"


def test_a_type_from_outside_is_no_index():
    with pytest.raises(iv.InputError, match="A holds kind, not integers"):
        iv.read_tvmscript(function(body="A[A[0]] = 0", signature="A: T.Buffer((4,), kind)"))
