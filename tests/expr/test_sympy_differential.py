"""The bridge against PyTorch itself: its evaluation, and what it prints to Python, C++ and Triton.

Triton's text runs on a model of its scalars, since Triton itself needs a GPU.
"""

import math
import operator
import os
import random
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import sympy
from oracles import box, python_value, random_expression

import idxverify as iv
from idxverify.expr import evaluate

torch = pytest.importorskip("torch")
functions = pytest.importorskip("torch.utils._sympy.functions")
printers = pytest.importorskip("torch.utils._sympy.printers")

CASES = int(os.environ.get("SYMPY_CASES", "60"))
x, y = sympy.symbols("x y", integer=True)
n = sympy.Symbol("n", integer=True, positive=True)
SMALL = [*range(-7, 8), 31, 41, 49, 82, 98]
LARGE = [2**21 - 1, 2**24 + 1, -(2**24) - 3, 2**31 - 1, 2**53 + 1]


def random_function(rng, depth):
    if depth == 0:
        return rng.choice([x, y, n, x + n, y - 1])
    f = functions
    a = random_function(rng, depth - 1)
    b = rng.choice([y, n, *map(sympy.Integer, (2, 3, 4, 41, 49, -3))])
    c = random_function(rng, rng.randrange(depth))
    rounding = rng.choice([f.FloorToInt, f.CeilToInt, f.TruncToInt])
    relation = rng.choice([sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge, sympy.Eq, sympy.Ne])
    binary = [f.FloorDiv, f.CleanDiv, f.CeilDiv, f.Mod, f.PythonMod, f.Min, f.Max]
    makers = [
        *(lambda function=function: function(a, b) for function in binary),
        lambda: f.ModularIndexing(a, b, rng.choice([4, 5, n, y])),
        lambda: f.BitwiseFn_bitwise_and(a, b),
        lambda: f.Identity(sympy.Mod(a, b, evaluate=False)),
        lambda: f.Identity(rng.choice([sympy.floor, sympy.ceiling])(a / rng.choice([2, 49]) + c)),
        lambda: rounding(f.IntTrueDiv(a, b)),
        lambda: rounding(f.FloatTrueDiv(f.ToFloat(a), f.ToFloat(b))),
        lambda: rounding(f.ToFloat(a)),
        lambda: f.Where(relation(f.IntTrueDiv(a, b), c), 1, 0),
        lambda: f.PowByNatural(2, f.Min(n, 31)),
        lambda: a - c,
    ]
    return rng.choice(makers)()


def random_case(rng):
    """An expression of PyTorch's, our reading of it, and points at which we say it has a value."""
    while True:
        try:
            theirs = functions.Identity(random_function(rng, rng.choice([1, 2, 2])))
            ours, _ = iv.from_sympy(theirs)
        except (ArithmeticError, AssertionError, ValueError, iv.InputError):
            continue
        points = [
            {"x": rng.choice(SMALL + LARGE), "y": rng.choice(SMALL), "n": abs(rng.choice(SMALL))}
            for _ in range(12)
        ]
        return theirs, ours, [point for point in points if point["n"] and point["y"]]


@pytest.fixture(scope="module")
def cases():
    return [random_case(random.Random(seed)) for seed in range(CASES)]


def allows(ours, point, value):
    """Whether some values of the unknown elements give this one."""
    if evaluate(ours, defaultdict(int, point)) == value:
        return True
    at = [f"{name} == {number}" for name, number in point.items()]
    return iv.prove(ours != int(value), at).status == "refuted"


def check(cases, run):
    """`run` gives a back end's value, or None where it has none."""
    results = [
        (theirs, ours, point, value)
        for theirs, ours, points in cases
        for point in points
        if (value := run(theirs, point)) is not None
    ]
    assert len(results) > 5 * len(cases)
    assert [
        (t, point, value) for t, ours, point, value in results if not allows(ours, point, value)
    ] == []


def substituted(theirs, point):
    values = {symbol: sympy.Integer(point[symbol.name]) for symbol in theirs.free_symbols}
    return theirs.expand(identity=True, mul=False).xreplace(values).doit()


def test_evaluation_gives_a_value_that_we_allow(cases):
    def run(theirs, point):
        try:
            return int(substituted(theirs, point))
        except (AssertionError, ZeroDivisionError):  # Mod rejects negative operands
            return None

    check(cases, run)


def test_python_gives_a_value_that_we_allow(cases):
    from torch._inductor.codegen.common import PythonPrinter

    names = {"math": math, "torch": torch, "Where": lambda c, a, b: a if c else b}
    check(cases, lambda theirs, point: eval(PythonPrinter().doprint(theirs), names, dict(point)))


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_cpp_gives_a_value_that_we_allow(cases, tmp_path):
    from torch._inductor.codegen.cpp_utils import cexpr

    calls = [(theirs, point) for theirs, _, points in cases for point in points]
    numbers = {theirs: number for number, (theirs, _, _) in enumerate(cases)}
    source = [
        "#include <algorithm>\n#include <cstdio>\n#include <c10/util/generic_math.h>",
        # Its div_mod wants operands of one type, and `1 << k` is an int.
        "namespace c10 { long div_mod(int a, long b) { return div_mod<long>(a, b); } }",
        *(
            f"long f{i}(long x, long y, long n) {{ return {cexpr(t)}; }}"
            for t, i in numbers.items()
        ),
        "int main() {",
        *(f'printf("%ld ", f{numbers[t]}({p["x"]}, {p["y"]}, {p["n"]}));' for t, p in calls),
        "}",
    ]
    (tmp_path / "cases.cpp").write_text("\n".join(source))
    include = Path(torch.__file__).parent / "include"
    subprocess.run(["g++", "-std=c++20", f"-I{include}", "cases.cpp"], cwd=tmp_path, check=True)
    values = iter(subprocess.check_output(tmp_path / "a.out").split())
    check(cases, lambda *_: int(next(values)))


class Scalar:
    """A Triton scalar: an int, a float32 or a float64."""

    def __init__(self, value):
        self.value = value.value if isinstance(value, Scalar) else value

    def to(self, kind):
        return Scalar(kind(self.value))


def _truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _divided(a, b):
    if isinstance(a, np.float64):
        return a / b
    return np.float32(a) * (np.float32(1) / np.float32(b))  # through a reciprocal, as div.full is


def _promoting(function, reflected):
    def method(self, other):
        a, b = (Scalar(v).value for v in ((other, self) if reflected else (self, other)))
        if isinstance(a, np.float64) or isinstance(b, np.float64):
            a, b = np.float64(a), np.float64(b)
        elif not (isinstance(a, int) and isinstance(b, int)):
            a, b = np.float32(a), np.float32(b)
        result = function(a, b)
        return Scalar(int(result) if isinstance(result, np.bool_) else result)

    return method


_USUAL = ("add", "sub", "mul", "and_", "lt", "le", "gt", "ge", "eq", "ne")
for _name, _function in {
    **{name.strip("_"): getattr(operator, name) for name in _USUAL},
    "floordiv": _truncated,
    "mod": lambda a, b: a - b * _truncated(a, b),
    "truediv": _divided,
}.items():
    setattr(Scalar, f"__{_name}__", _promoting(_function, False))
    setattr(Scalar, f"__r{_name}__", _promoting(_function, True))


def _lifted(function):
    return lambda *args: Scalar(function(*(Scalar(arg).value for arg in args)))


TRITON = {
    "tl": SimpleNamespace(
        int64=int,
        float64=np.float64,
        full=lambda _, value, kind: Scalar(kind(value)),
        where=_lifted(lambda c, a, b: a if c else b),
    ),
    "tl_math": SimpleNamespace(abs=_lifted(abs)),
    "libdevice": SimpleNamespace(
        **{name: _lifted(getattr(np, name)) for name in ("floor", "ceil", "trunc")},
        pow=_lifted(lambda a, b: int(a**b)),
    ),
    "triton_helpers": SimpleNamespace(
        div_floor_integer=_lifted(operator.floordiv), remainder_integer=_lifted(operator.mod)
    ),
}


def test_triton_gives_a_value_that_we_allow(cases):
    from torch._inductor.codegen.triton import texpr
    from torch._inductor.virtualized import V

    def run(theirs, point):
        scalars = {name: Scalar(value) for name, value in point.items()}
        return int(Scalar(eval(texpr(theirs), TRITON, scalars)).value)

    kernel, graph = SimpleNamespace(index_dtype="tl.int64"), SimpleNamespace(current_device=None)
    with V.set_kernel_handler(kernel), V.set_graph_handler(graph):
        check(cases, run)


POINTS = box(a=(-7, -1, 0, 5), b=(-3, 1, 4), c=(-2, 1, 2))


@pytest.mark.parametrize("seed", range(CASES))
def test_what_is_written_for_pytorch_keeps_its_value(seed):
    rng = random.Random(seed)
    text = random_expression(rng, 2)
    assume = rng.choice(["True", "b > 0", "a >= 0 and c > 0", "b < 0 and c < 0"])
    points = [point for point in POINTS if python_value(assume, point)]
    if any(python_value(text, point) is None for point in points):
        text = "ceildiv(a, c) + truncmod(a, b)"
    theirs = iv.to_sympy(text, assume, torch=True)

    assert not theirs.has(sympy.floor, sympy.ceiling, sympy.Mod)
    assert [substituted(theirs, p) for p in points] == [python_value(text, p) for p in points]


@pytest.mark.parametrize(
    ("text", "assume", "point"),
    [
        ("ceildiv(a, 2)", "a > 0", {"a": 2**53 + 1}),
        ("truncdiv(a, 49)", "True", {"a": -49}),
        ("a >> 1", "True", {"a": 2**54 + 2}),
        ("a // -49", "True", {"a": -49}),
        ("a // 2 // -2", "True", {"a": 1}),
        ("(b - 1) % b", "b < 0", {"b": -3}),
        ("b * (a // 2) // (b * c)", "b < 0 and c < 0", {"a": 1, "b": -1, "c": -2}),
    ],
)
def test_what_is_written_for_pytorch_prints_as_the_same_integer(text, assume, point):
    printed = printers.PythonPrinter().doprint(iv.to_sympy(text, assume, torch=True))

    assert eval(printed, {"math": math}, point) == python_value(text, point)
