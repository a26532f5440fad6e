import random

import pytest
import sympy
from oracles import box, python_value, random_condition, random_expression

import idxverify as iv

POINTS = box(a=(-5, 0, 3), b=(-2, 1, 4), c=(0, 2))
x, y = sympy.symbols("x y", integer=True)


def pytorchs(name):
    """PyTorch's functions are known by their names, so these stand in for them."""
    return type(name, (sympy.Function,), {})


@pytest.mark.parametrize("seed", range(60))
def test_a_round_trip_keeps_the_value(seed):
    rng = random.Random(seed)
    text = random_expression(rng, 2) if seed % 4 else random_condition(rng, 1)
    everywhere = all(python_value(text, point) is not None for point in POINTS)
    text = text if everywhere else "a % 3 - b // 2"
    back, facts = iv.from_sympy(iv.to_sympy(text))
    assert facts == ()
    assert [python_value(back, p) for p in POINTS] == [python_value(text, p) for p in POINTS]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (pytorchs("FloorDiv")(x, y), "x // y"),
        (pytorchs("CleanDiv")(x, 4), "x // 4"),
        (pytorchs("CeilDiv")(x, y), "ceildiv(x, y)"),
        (pytorchs("ModularIndexing")(abs(x), 4, y), "abs(x) // 4 % y"),
        (pytorchs("PythonMod")(x, y), "x % y"),
        (pytorchs("Identity")(x + 1), "x + 1"),
        (pytorchs("BitwiseFn_bitwise_and")(x, 7), "x & 7"),
        (2**y, "1 << y"),
        (sympy.floor(x / 2 + y / 3), "(3*x + 2*y) // 6"),
        (sympy.ceiling(x / y), "ceildiv(x, y)"),
        (x / 2 < y, "x < 2*y"),
        (sympy.Piecewise((x, x > y), (0, x > 0), (y, True)), "x if x > y else 0 if x > 0 else y"),
    ],
)
def test_sympys_and_pytorchs_functions_convert(theirs, ours):
    assert iv.prove(iv.from_sympy(theirs)[0] == iv.parse(ours), "y > 0").status == "proved"


def test_a_symbols_sign_travels_both_ways():
    n, k = sympy.Symbol("n", positive=True, integer=True), sympy.Symbol("k", nonnegative=True)
    expr, facts = iv.from_sympy(n + k >= sympy.Max(x, 1) - abs(x))
    assert list(map(str, facts)) == ["k >= 0", "n > 0"]
    assert iv.prove(expr, facts).status == "proved"
    assert iv.to_sympy("n", assume="n >= 1") == n


@pytest.mark.parametrize(
    ("theirs", "message"),
    [
        (x / 2, "floor"),
        (sympy.sin(x), "no meaning"),
        (x + sympy.Symbol("x"), "Two different"),
        (x * 0.5, "no meaning"),
        ("x + 1", "Expected a sympy expression"),
    ],
)
def test_what_is_not_an_integer_is_refused(theirs, message):
    with pytest.raises(iv.InputError, match=message):
        iv.from_sympy(theirs)


@pytest.mark.parametrize("text", ["6 % 4 * x % 5", "x % n * y % 5", "1 if x < 7 % 4 else 0"])
def test_a_converted_remainder_keeps_its_value_under_substitution(text):
    converted, point = iv.to_sympy(text), {"x": 6, "n": 4, "y": 2}
    for symbol in sorted(converted.free_symbols, key=str, reverse=True):
        converted = converted.subs(symbol, point[symbol.name]).doit()

    assert converted == python_value(text, point)


def test_sympys_own_functions_are_exact_at_any_size_and_sign():
    assert str(iv.from_sympy(sympy.floor(x / 49) + sympy.Mod(x, y))[0]) == "x % y + x // 49"


def test_assuming_something_of_a_power_does_not_make_its_exponent_natural():
    small, _ = iv.from_sympy(2**x < 2)
    large, _ = iv.from_sympy(2**x >= 1)

    assert iv.prove("x >= 0", [small]).counterexample["x"] == -1
    assert iv.prove(large, [small]).counterexample["x"] == -1
    assert iv.prove("x == 0", [small, "x >= 0"]).status == "proved"
