import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
from oracles import box, changed_points, python_value, random_condition, random_expression

import idxverify as iv
from idxverify.expr import defined, evaluate, fold
from idxverify.expr.arrays import evaluate_arrays

POINTS = box(a=(-5, -1, 0, 2, 7), b=(-2, 0, 1, 3), c=(-3, 0, 4))


def random_texts(seed, count=40):
    rng = random.Random(seed)
    return [rng.choice((random_expression, random_condition))(rng, 3) for _ in range(count)]


def test_the_generator_uses_every_operator():
    words = " ".join(random_texts(0, 200)).replace("(", "( ").split()
    infix = "+ - * // % & | ^ << >> < <= > >= == != and or not if"
    calls = "min( max( abs( gcd( ceildiv( truncdiv( truncmod("

    assert set(f"{infix} {calls}".split()) <= set(words)


@pytest.mark.parametrize("seed", range(4))
def test_printed_text_parses_back_to_the_same_expression(seed):
    for text in random_texts(seed, 100):
        expr = iv.parse(text)

        assert iv.parse(str(expr)) is expr, text


@pytest.mark.parametrize("seed", range(3))
def test_evaluation_and_printing_agree_with_python(seed):
    for text in random_texts(seed):
        expr = iv.parse(text)
        printed, safe = str(expr), str(defined(expr))
        for point in POINTS[seed::3]:
            expected = python_value(text, point)

            assert evaluate(expr, point) == expected, (text, point)
            assert python_value(printed, point) == expected, (text, point)
            assert python_value(safe, point) == (expected is not None), (text, point)


def test_array_evaluation_agrees_with_python_wherever_that_is_defined():
    columns = {name: np.array([point[name] for point in POINTS]) for name in "abc"}
    for text in random_texts(7):
        values = np.broadcast_to(evaluate_arrays(iv.parse(text), columns), len(POINTS))

        for point, value in zip(POINTS, values.tolist(), strict=True):
            assert python_value(text, point) in (None, value), (text, point)


def test_folding_changes_no_value():
    for text in random_texts(8, 200):
        assert not changed_points(text, fold(iv.parse(text)), POINTS), text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-7 // 2", -4),
        ("-7 % 2", 1),
        ("7 % -2", -1),
        ("truncdiv(-7, 2)", -3),
        ("truncmod(-7, 2)", -1),
        ("truncmod(7, -2)", 1),
        ("ceildiv(7, 2)", 4),
        ("ceildiv(7, -2)", -3),
        ("gcd(-4, 6)", 2),
        ("-1 >> 70", -1),
        ("(1 << 64) + 1", 2**64 + 1),
        ("1 // z", None),
        ("0 * (1 % z)", None),
        ("1 << z - 1", None),
        ("0 >> z - 1", None),
        ("z != 0 and 1 // z > 0", False),
        ("z == 0 or 1 // z > 0", True),
        ("1 // z > 0 or True", None),
        ("not 1 // z > 0", None),
        ("1 < z < 1 // z", False),
        ("5 if z == 0 else 1 // z", 5),
        ("5 if 1 // z > 0 else 5", None),
        ("(1 // z > 0) == (1 // z > 0)", None),
    ],
)
def test_rounding_and_short_circuits_give_the_known_values(text, value):
    assert evaluate(iv.parse(text), {"z": 0}) == value
    assert python_value(text, {"z": 0}) == value


def test_operators_build_the_same_objects_as_text():
    i, n, lane = iv.symbols("i n threadIdx.x")

    assert (2 * i + lane) // n is iv.parse("(2*i + threadIdx.x) // n")
    assert iv.all_of(0 + i < n, ~(n == 3)) is iv.parse("0 + i < n and not n == 3")
    assert iv.any_of(i < n, "n == 3") is iv.parse("i < n or n == 3")
    assert iv.where(i < n, i, 0) is iv.parse("i if i < n else 0")
    assert iv.maximum(iv.ceildiv(i, n), 1) is iv.parse("max(ceildiv(i, n), 1)")
    assert pickle.loads(pickle.dumps(i % n)) is i % n


@pytest.mark.parametrize("text", ["i", "i < n", "i == i", "offsets[0] > 0", "1 // 0"])
def test_python_cannot_branch_on_an_expression_without_a_value(text):
    with pytest.raises(TypeError, match="all_of"):
        bool(iv.parse(text))


def test_a_chained_comparison_in_python_raises_rather_than_losing_a_side():
    i, n = iv.symbols("i n")

    with pytest.raises(TypeError, match="split a chain"):
        iv.prove(0 <= i < n)


def test_constants_convert_to_python_values():
    assert int(iv.parse("ceildiv(7, 2)")) == 4
    assert bool(iv.parse("2 < 3")) is True
    assert bool(iv.parse("2 > 3")) is False


def test_a_deep_expression_needs_no_deep_stack():
    [expr] = iv.symbols("i")
    for _ in range(3000):
        expr += 1

    assert evaluate(expr, {"i": 1}) == 3001
    assert str(expr).count("+") == 3000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  ", "empty"),
        ("a / b", "write // to round down"),
        ("a = b", "Equality is written =="),
        ("a + (b", "Column 5"),
        ("sqrt(a)", "Unknown function sqrt"),
        ("abs(a, b)", "takes 1 argument, not 2"),
        ("min + 1", "is a function"),
        ("a + 1.5", "not part of the notation"),
        ("2 ** k", "write 1 << k"),
        ("(a < b) + 1", "needs an integer"),
        ("a and b < 1", "needs a condition"),
        ("a < 1 && b < 1", "and"),
    ],
)
def test_bad_text_is_refused_with_its_cause(text, message):
    with pytest.raises(iv.InputError, match=message):
        iv.parse(text)


@pytest.mark.parametrize("name", ["2x", "if", "min", "a..b"])
def test_a_name_that_could_not_be_read_back_is_refused(name):
    with pytest.raises(iv.InputError, match="cannot name a variable"):
        iv.symbols(name)


def test_importing_the_package_loads_no_solver_and_no_cuda():
    code = "import sys, idxverify; print(*{name.split('.')[0] for name in sys.modules})"

    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, text=True
    )

    loaded = set(result.stdout.split())
    assert "idxverify" in loaded
    assert loaded.isdisjoint({"z3", "sympy", "cuda", "cuda_backend"})
