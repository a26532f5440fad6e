import random

import pytest
import z3
from oracles import box, python_value
from random_claims import Terms

import idxverify as iv
from idxverify.evidence import bitvectors
from idxverify.evidence.bit_solver import solve_bits_in

POWER_OF_TWO = ["0 < n <= 2**31", "n & (n - 1) == 0"]


def swizzled(x):
    return f"({x} ^ (({x} >> 3) & 0x70))"


def layout(x, columns):
    return (
        "(" + " ^ ".join(f"({x} >> {k} & 1) * {column}" for k, column in enumerate(columns)) + ")"
    )


def invertible_columns(bits, rng):
    columns = [1 << k for k in range(bits)]
    for _ in range(3 * bits):
        into, other = rng.sample(range(bits), 2)
        columns[into] ^= columns[other]
    return columns


@pytest.mark.parametrize(
    ("claim", "assume"),
    [
        (f"{swizzled(swizzled('x'))} == x", []),
        (f"{swizzled('x')} != {swizzled('y')}", ["x != y"]),
        (f"0 <= {swizzled('x')} < 1024 * tiles", ["0 <= x < 1024 * tiles"]),
        (f"{swizzled('(t * 1024 + i)')} == t * 1024 + {swizzled('i')}", ["0 <= i < 1024"]),
        ("(r ^ c) % 8 != (s ^ c) % 8", ["0 <= r < s < 8"]),
        ("x & ((1 << k) - 1) == x % (1 << k)", ["0 <= k <= 16"]),
        ("((x ^ x >> 3 & 7) >> 3) * (3 if y > 0 else 2) == (x >> 3) * (3 if y > 0 else 2)", []),
        ("x & (n - 1) == x % n", [*POWER_OF_TWO, "x >= 0"]),
        ("(x * n + (x ^ y)) // n == x", [*POWER_OF_TWO, "0 <= x < n", "0 <= y < n"]),
        ("x ^ y != x ^ (y + 1) % n", ["1 < n <= 2**31", "0 <= x < n", "0 <= y < n"]),
    ],
)
def test_swizzles_are_proved_within_any_number_of_tiles_and_audited(claim, assume):
    assert iv.audit(iv.prove(claim, assume)).status == "proved"


def test_a_linear_layout_is_one_to_one_just_when_its_matrix_is_invertible():
    columns = invertible_columns(12, random.Random(0))
    singular = [*columns[:-1], columns[0] ^ columns[3] ^ columns[7]]
    facts = ["0 <= x < 4096", "0 <= y < 4096", "x != y"]

    for matrix, status in ((columns, "proved"), (singular, "refuted")):
        assert iv.prove(f"{layout('x', matrix)} != {layout('y', matrix)}", facts).status == status


def test_a_size_is_not_taken_for_a_power_of_two_by_its_looks():
    facts = ["0 < n <= 64", "n & (n - 2) == 0", "0 <= x < n", "0 <= y < n"]
    conditions = tuple(map(iv.parse, [*facts, "n == 1 or n & 1 == 1 or n == 2"]))

    assert not solve_bits_in(z3.Context(), conditions, 100_000).impossible
    assert solve_bits_in(z3.Context(), (iv.parse("n & (n + 1) == 0 and 2 < n < 9"),), 100_000).point


def wrongly_impossible(seed, context):
    """At one point, pinned in a way that states a range or in one that does not."""
    rng = random.Random(seed)
    terms = Terms(rng)
    text = f"({terms.bits(1)}) {rng.choice('+-&|^')} ({terms.integer(2)})"
    point = rng.choice(box(a=(-9, -1, 5, 2**33 + 3, -(2**35)), b=range(-3, 6), c=range(-2, 4)))
    if "<< a" in text or (value := python_value(text, point)) is None:
        return False
    pins = [
        rng.choice(
            (
                f"{name} + 0 == {at}",
                f"{min(at, -4)} <= {name} <= {max(at, 9)} and {name} + 0 == {at}",
            )
        )
        for name, at in point.items()
    ]
    conditions = tuple(map(iv.parse, [*pins, f"({text}) == {value}"]))
    return solve_bits_in(context, conditions, 200_000).impossible


def test_the_encoding_in_bits_allows_the_value_that_python_computes():
    context = z3.Context()

    assert [seed for seed in range(200) if wrongly_impossible(seed, context)] == []


def test_an_encoding_that_forgets_the_high_bits_is_caught(monkeypatch):
    def forgetful(self, op, value, mask):
        return self._low_parts(op, value, mask)

    monkeypatch.setattr(bitvectors._BitEncoder, "_masked", forgetful)
    context = z3.Context()

    assert any(wrongly_impossible(seed, context) for seed in range(200))
