"""What other compilers print, against its value in plain integers, and against sympy itself."""

import math
import random
from fractions import Fraction

import pytest
import sympy
from oracles import box

import idxverify as iv
from idxverify.cli.main import main
from idxverify.expr import evaluate

POINTS = box(a=range(-7, 8), b=(-3, -1, 2, 5))
SPELLINGS = {
    "FloorDiv(a, b) + PythonMod(a, b)": lambda a, b: a // b + a % b,
    "T.floordiv(a, b) + T.Div(a, b) + 9 * T.Mod(a, b)": lambda a, b: (
        a // b + int(a / b) + 9 * math.fmod(a, b)
    ),
    "T.if_then_else(a < b, T.Cast('int64', a), T.int32(3)) + T.min(a, b)": lambda a, b: (
        (a if a < b else 3) + min(a, b)
    ),
    "tl.cdiv(a, 4) + 9 * triton.cdiv(a, 4)": lambda a, b: int((a + 3) / 4) + 9 * math.ceil(a / 4),
    "ceiling(a / b / (2 / 3) - 1 / 2)": lambda a, b: math.ceil(
        Fraction(3 * a, 2 * b) - Fraction(1, 2)
    ),
    "-a floordiv 2 + a * 3 ceildiv 4 mod 3": lambda a, b: -a // 2 + math.ceil(a * 3 / 4) % 3,
    "```a - 1```": lambda a, b: a - 1,
    "```python\n-a * 3 % 4\n```": lambda a, b: -a * 3 % 4,
    "(3a) mod 4 + 3*(b mod 4)": lambda a, b: 3 * a % 4 + 3 * (b % 4),
    "floor((1 + 3a)/4) - 2b": lambda a, b: (1 + 3 * a) // 4 - 2 * b,
    "`floormod((a: int32*2), b: int64);`": lambda a, b: a * 2 % b,
    "Eq(a, b) | (Ne(a, 0) & (a \u2264 \u22122))": lambda a, b: a == b or a <= -2,
}


@pytest.mark.parametrize("text", SPELLINGS)
def test_a_spelling_has_its_compilers_value(text):
    expr = iv.parse(text)

    assert [evaluate(expr, point) for point in POINTS] == [SPELLINGS[text](**x) for x in POINTS]


def random_sympy(rng, depth):
    if not depth:
        return rng.choice([*sympy.symbols("a b", integer=True), sympy.Integer(rng.randint(1, 5))])
    x, y, small = random_sympy(rng, depth - 1), random_sympy(rng, depth - 1), rng.randint(2, 5)
    made = (x + y, x - y, x * y, sympy.Mod(x, small), sympy.floor(x / small + y / 3))
    return rng.choice((*made, sympy.ceiling(x / small), sympy.Abs(x), sympy.Max(x, y)))


def test_what_sympy_prints_has_its_value():
    for seed in range(40):
        theirs = random_sympy(random.Random(seed), 2)
        ours = iv.parse(str(theirs))
        for point in POINTS[::11]:
            values = {symbol: point[symbol.name] for symbol in theirs.free_symbols}
            assert evaluate(ours, point) == theirs.subs(values), theirs


def test_a_guard_names_the_sizes_of_tensors():
    guard = iv.parse("L['x'].size()[1] == L['self'].weights[0].stride(0)")

    assert str(guard) == "x.size_1 == self.weights.item_0.stride_0"
    assert iv.prove("L['x']['y'] == L['x'].y").status == "refuted"


def test_modular_indexing_may_truncate_as_it_does_in_a_kernel():
    assert iv.prove("ModularIndexing(x, 1, 4) >= 0").status == "refuted"
    assert iv.prove("ModularIndexing(x, 2, 3) == x // 2 % 3", "x >= 0").status == "proved"


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        ("a / b", "// to round down, or truncdiv"),
        ("mod(a, b)", "floormod or truncmod"),
        ("a + 8i64", r"8 for TVM's constant, or 8\*i64"),
        ("T.Cast('int32', a)", "may wrap"),
        ("T.uint32(0) - T.uint32(1) < 0", "may wrap"),
        ("3i mod 4", "as MLIR means it"),
        ("-i mod 4", "as MLIR means it"),
        ("i mod 2n", "brackets round the product"),
        ("floor(i/2n)", "brackets round the product"),
        ("tl.max(x, 0)", "may reduce over an axis"),
        ("FloorToInt(IntTrueDiv(a, 3))", "floating point"),
        ("math.floor(a / 3)", "floating point"),
        ("a @ b", "not part of the notation"),
    ],
)
def test_an_ambiguous_spelling_names_the_choice(text, choice):
    with pytest.raises(iv.InputError, match=choice):
        iv.parse(text)


DUMP = """T1_l[iS1{( ceilDiv(i0, 4) )}, iS2{4}]
 logical domain : (iS0{i0})
  Split: iS0{i0} by factor 4 -> iS1{( ceilDiv(i0, 4) )}, iS2{4}
 loop domain : (iS1{( ceilDiv(i0, 4) )}, iS2{4})
"""
SCRIPT = "@T.prim_func\ndef f(A: T.Buffer((4,))):\n    A[4] = 0\n"
SAFE, OVERRUN = SCRIPT.replace("A[4]", "A[3]"), "    A[4] = 0\n"
FILES = {
    "code after the fence": (f"Look:\n```python\n{SAFE}```\n{OVERRUN}", [], 1),
    "a fence opened twice": (f"```python\n{SAFE}```python\n{OVERRUN}```\n", [], 1),
    "ranks and colours": (
        "".join(f"[rank0]: \x1b[1m{x}\x1b[0m\n" for x in DUMP.splitlines()),
        [],
        0,
    ),
    "a broken neighbour": (DUMP + "T2_l[iS9{3}]\n root domain : (iS8{6})\n", ["--tensor", "T1"], 0),
    "prose": (f"It doesn't work:\n```python\n{SCRIPT}```\nWhy's that?", [], 1),
    "code outside the fence too": (f'"""\n```\nx\n```\n"""\n{SCRIPT}', [], 1),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_as_it_is_pasted(name, tmp_path):
    text, options, status = FILES[name]
    (path := tmp_path / "pasted.txt").write_text(text, "utf-8")

    assert main(["check", str(path), *options]) == status


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["prove", "} else if (c10::div_floor_integer(w, 2L) * 2 <= w) {"], 0),
        (["prove", "c10::div_floor_integer(w, 2) == w / 2"], 1),
        (["banks", "tile[threadIdx.x * N]", "--block", "32", "--assume", "N == 33"], 0),
        (["banks", "tile[threadIdx.x * N]", "--block", "32", "--assume", "N == 32"], 1),
    ],
)
def test_c_is_read_as_it_is_pasted(words, status):
    assert main([*words, "--syntax", "c"]) == status
