"""PyTorch's functions mean what its back ends make of them. These tests need no PyTorch."""

import math

import numpy as np
import pytest
import sympy

import idxverify as iv

x, y = sympy.symbols("x y", integer=True)
n, m = sympy.symbols("n m", integer=True, positive=True)
k = sympy.Symbol("k", integer=True, nonnegative=True)


def stand_in(name, **declared):
    return type(name, (sympy.Function,), declared)


FloorDiv, CeilDiv, PythonMod = map(stand_in, ["FloorDiv", "CeilDiv", "PythonMod"])
IntTrueDiv, FloatTrueDiv, ToFloat = map(stand_in, ["IntTrueDiv", "FloatTrueDiv", "ToFloat"])
FloorToInt, CeilToInt, TruncToInt = map(stand_in, ["FloorToInt", "CeilToInt", "TruncToInt"])
PowByNatural, LShift, RShift = map(stand_in, ["PowByNatural", "LShift", "RShift"])
ModularIndexing, Where, Identity = map(stand_in, ["ModularIndexing", "Where", "Identity"])
Mod = stand_in("Mod", is_integer=True, is_nonnegative=True)
BitwiseAnd = stand_in("BitwiseFn_bitwise_and")


def status(theirs, claim, *assume):
    """Of a claim in which {} stands for the converted expression."""
    ours, facts = iv.from_sympy(theirs)
    return iv.prove(claim.replace("{}", f"({ours})"), [*facts, *assume]).status


def can_be(theirs, value, **point):
    at = [f"{name} == {number}" for name, number in point.items()]
    return status(theirs, f"{{}} != {value}", *at) == "refuted"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (Mod(k, n), "k % n"),
        (Mod(n - 1, 4), "(-1 + n) % 4"),
        (ModularIndexing(k, 4, n), "k // 4 % n"),
        (ModularIndexing(k, 1, n), "k % n"),
        (FloorDiv(x, y), "x // y"),
        (PythonMod(x, y), "x % y"),
        (FloorDiv(Mod(k, n), m), "k % n // m"),
        (FloorDiv(sympy.Mod(k, n), m), "k % n // m"),
    ],
)
def test_where_the_back_ends_agree_the_expression_is_plain(theirs, ours):
    assert str(iv.from_sympy(theirs)[0]) == ours


@pytest.mark.parametrize(
    ("theirs", "point", "values"),
    [
        (ModularIndexing(x, 1, 4), {"x": -1}, {3, -1}),
        (ModularIndexing(x, 2, 4), {"x": -1}, {3, -1, 0}),
        (ModularIndexing(x, 1, y), {"x": 1, "y": -4}, {-3, 1}),
        (ModularIndexing(x, 2, 4), {"x": -8}, {0}),
        (Identity(sympy.Mod(x, 3)), {"x": -1}, {2, -1}),
        (CeilDiv(x, y), {"x": 4, "y": -2}, {-1}),
        (FloorToInt(IntTrueDiv(x, y)), {"x": 4, "y": 2}, {2, 1}),
        (CeilToInt(IntTrueDiv(x, y)), {"x": 3, "y": 3}, {1, 2}),
        (TruncToInt(IntTrueDiv(x, y)), {"x": -6, "y": 3}, {-2, -1}),
        (TruncToInt(IntTrueDiv(x, y)), {"x": -7, "y": 3}, {-2}),
        (CeilToInt(IntTrueDiv(x, y)), {"x": 0, "y": 3}, {0}),
    ],
)
def test_these_are_all_the_values_that_a_function_may_take(theirs, point, values):
    assert {value for value in range(-4, 5) if can_be(theirs, value, **point)} == values


@pytest.mark.parametrize(
    ("theirs", "point", "value"),
    [
        (Mod(x, 3), {"x": -1}, -1),
        (Mod(x, y), {"x": 1, "y": -3}, 1),
        (PythonMod(Mod(x, 3), 5), {"x": -1}, -1),
        (PowByNatural(2, k), {"k": 31}, -(2**31)),
        (LShift(1, k), {"k": 31}, -(2**31)),
        (RShift(1, k), {"k": 31}, -1),
        (TruncToInt(ToFloat(n)), {"n": 2**53 + 1}, 2**53),
        (ToFloat(n), {"n": 2**53 + 1}, 2**53),
        (FloorToInt(n), {"n": 2**53 + 1}, 2**53),
        (CeilToInt(IntTrueDiv(n, 2)), {"n": 2**24 + 1}, math.ceil(np.float32(2**24 + 1) / 2)),
        (CeilToInt(FloatTrueDiv(ToFloat(n), 2.0)), {"n": 2**53 + 1}, math.ceil((2**53 + 1) / 2)),
        (Identity(sympy.floor(n / 49)), {"n": 49}, math.floor(1 / 49 * 49)),
        (Where(IntTrueDiv(n, 2) > m, 1, 0), {"n": 2**24 + 1, "m": 2**23}, 0),
        (Where(sympy.Eq(IntTrueDiv(n, 2), m), 1, 0), {"n": 2**25, "m": 2**24 + 1}, 1),
    ],
)
def test_what_one_back_end_computes_is_not_proved_away(theirs, point, value):
    assert can_be(theirs, value, **point)


def test_triton_truncates_a_floor_division_of_what_only_claims_not_to_be_negative():
    assert can_be(FloorDiv(Mod(x, 3), 2) * 2 - Mod(x, 3), 1, x=-1)


@pytest.mark.parametrize(
    ("theirs", "claim", "assume"),
    [
        (Mod(x, y), "{} == x % y", "x >= 0 and y > 0"),
        (ModularIndexing(x, 4, y), "{} == x // 4 % y", "x >= 0 and y > 0"),
        (ModularIndexing(x, 2, 4), "-4 < {} < 4", "True"),
        (PowByNatural(2, k), "{} == 1 << k", "k <= 30"),
        (CeilToInt(FloatTrueDiv(ToFloat(n), ToFloat(m))), "{} == ceildiv(n, m)", "n < 2**53"),
        (TruncToInt(FloatTrueDiv(ToFloat(x), 3.0)), "{} == truncdiv(x, 3)", "abs(x) < 2**53"),
        (CeilToInt(IntTrueDiv(n, 128)), "{} == ceildiv(n, 128)", "n < 2**24"),
        (CeilToInt(IntTrueDiv(n, 4)), "1 <= {} <= n", "True"),
        (CeilToInt(IntTrueDiv(n, m)), "{} * m >= n", "n < 2**21"),
        (Identity(sympy.floor((n + 1) / 2)), "{} == (n + 1) // 2", "n < 2**23"),
        (IntTrueDiv(n, 2) < m, "{} == (n < 2*m)", "n < 2**24 and m < 2**24"),
        (sympy.Lt(m, ToFloat(n)), "{} == (m < n)", "n < 2**53 and m < 2**53"),
    ],
)
def test_what_every_back_end_agrees_on_is_proved(theirs, claim, assume):
    assert status(theirs, claim, assume) == "proved"


@pytest.mark.parametrize(
    ("guard", "claim"),
    [
        (sympy.Eq(Mod(x, 3), 0), "x >= 0"),
        (CeilToInt(IntTrueDiv(x, 4)) > 1, "x < 2**53"),
        (PowByNatural(2, k) > 1, "k <= 30"),
        (PowByNatural(2, x) < 2, "x >= 0"),
    ],
)
def test_assuming_a_guard_does_not_confine_it_to_where_the_back_ends_agree(guard, claim):
    ours, facts = iv.from_sympy(guard)
    assert iv.prove(claim, [ours, *facts]).status == "refuted"


@pytest.mark.parametrize(
    "quotient", [IntTrueDiv(n, m), FloatTrueDiv(ToFloat(n), ToFloat(m))], ids=str
)
def test_a_float_quotient_times_its_divisor_is_not_the_dividend(quotient):
    assert math.floor(2 / 49 * 49) == 1
    with pytest.raises(iv.InputError, match=r"floating point.*FloorDiv"):
        iv.from_sympy(sympy.Eq(FloorToInt(quotient * m), n))


@pytest.mark.parametrize(
    ("theirs", "message"),
    [
        (IntTrueDiv(n, m), "floor"),
        (FloorToInt(FloatTrueDiv(n, m)), "ToFloat"),
        (FloorToInt(ToFloat(n) + 1), "floating point"),
        (FloorToInt(FloatTrueDiv(IntTrueDiv(n, m), 2.0)), "floating point"),
        (IntTrueDiv(n, 3) < IntTrueDiv(m, 3), "floating point"),
        (FloorToInt(n / m), "FloorDiv"),
        (stand_in("RoundToInt")(n), "RoundToInt has no meaning"),
        (FloorToInt(sympy.Symbol("z", real=True)), "float"),
        (sympy.Symbol("zf0", real=True) > 0, "float"),
        (Where(sympy.Eq(BitwiseAnd(x, 2), 0), n, m), "Identity"),
    ],
)
def test_what_is_not_modelled_is_refused_with_a_remedy(theirs, message):
    with pytest.raises(iv.InputError, match=message):
        iv.from_sympy(theirs)
