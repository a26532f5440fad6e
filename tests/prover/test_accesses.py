"""Accesses as compilers generate them: each is proved and audited, and refuted if one tighter."""

import pytest

import idxverify as iv

X = "(pid * 64 + lane)"
LAUNCH = ["pid >= 0", "0 <= lane < 64", "b >= 2", "c >= 2", "h >= 4", "w >= 4"]
GUARDS = ["b * c * h * w <= 2147483647", "h * w != 1", "c * ((h + 1) // 2) > 1"]
HALF_H, HALF_W = "((h - 1) // 2 + 1)", "((w - 1) // 2 + 1)"
COLUMN = f"(truncmod({X}, w + 2) - 1)"

ACCESSES = {
    "heads are moved": (
        f"truncmod({X}, 8) + 8 * truncmod(truncdiv({X}, 8 * h), 4)"
        f" + 32 * truncmod(truncdiv({X}, 8), h) + 32 * h * truncdiv({X}, 32 * h)",
        "32 * h * b",
        [f"{X} < 32 * h * b"],
    ),
    "a stride of two, on sizes that are halved": (
        f"2 * truncmod({X}, {HALF_W}) + 2 * w * truncmod(truncdiv({X}, {HALF_W}), {HALF_H})"
        f" + h * w * truncdiv({X}, {HALF_H} * {HALF_W})",
        "b * h * w",
        [f"{X} < b * {HALF_H} * {HALF_W}"],
    ),
    "a guard says that a size is even": (
        f"1 + 2 * truncmod({X}, w // 2) + w * truncdiv({X}, w // 2)",
        "h * w",
        ["w % (w // 2) == 0", "w // (w // 2) == 2", f"{X} < h * (w // 2)"],
    ),
    "a reflection": (
        f"w - 1 - abs(w - 1 - abs({COLUMN})) + w * truncdiv({X}, w + 2)",
        "h * w",
        [f"{X} < h * (w + 2)"],
    ),
    "a clamp that is spelled with products": (
        f"({X} % (w + 3) * (1 if {X} % (w + 3) <= w - 1 else 0)"
        f" + (w - 1) * (1 if w - 1 < {X} % (w + 3) else 0)) + w * ({X} // (w + 3))",
        "h * w",
        [f"{X} < h * (w + 3)"],
    ),
    "a mask on a digit bounds the whole index": (
        f"{X} + 2 * w",
        "b * h * w",
        [f"truncmod(truncdiv({X}, w), h) < h - 2 and {X} < b * h * w"],
    ),
}


@pytest.mark.parametrize("name", ACCESSES)
def test_an_access_is_proved_without_z3_and_its_last_element_is_reached(name):
    offset, size, mask = ACCESSES[name]
    facts = [*LAUNCH, *GUARDS, *mask]

    verdict = iv.prove(f"0 <= {offset} < {size}", facts, budget=0)

    assert verdict.status == "proved" and iv.audit(verdict).status == "proved"
    assert iv.prove(f"{offset} < {size} - 1", facts).status == "refuted"


@pytest.mark.parametrize(
    ("claim", "assume"),
    [
        ("a % d == 0", ["d > 0", "gcd(z, d) == 1", "a * z % d == 0"]),
        ("(a + y) // -d == a // -d", ["d < 0", "0 <= y < gcd(a, d)"]),
    ],
)
def test_laws_of_the_gcd_are_proved(claim, assume):
    assert iv.prove(claim, assume).status == "proved"
