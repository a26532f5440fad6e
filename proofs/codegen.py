"""What the checker and the emitted code rely on."""

from proofs.theorem import theorem

# In divide_by, half is 2**(bits - 1), power is 2**shift, and m is the host's multiplier.
_MULTIPLIER = ["0 <= x < half", "1 <= d <= power", "m == ceildiv(half * power, d)"]

THEOREMS = [
    theorem(
        "row-major-in-bounds",
        "0 <= i * n + j < m * n",
        given=["0 <= i < m", "0 <= j < n"],
    ),
    theorem(
        "multiply-high-divides",
        "x * m // (half * power) == x // d",
        given=_MULTIPLIER,
        by=[
            "0 <= m * d - half * power < d",
            "x * (m * d - half * power) < half * power",
            "d * (x * m) >= d * (x // d * (half * power))",
            "x * m >= x // d * (half * power)",
            "(x + 1) * (half * power) <= (x // d + 1) * d * (half * power)",
            "d * (x * m) < d * ((x // d + 1) * (half * power))",
            "x * m < (x // d + 1) * (half * power)",
        ],
    ),
    theorem(
        "multiplier-fits",
        "m < 2 * half",
        given=[*_MULTIPLIER, "power < 2 * d", "d <= half"],
        by=["half * power <= 2 * half * d - d", "(m - 1) * d < half * power"],
    ),
    theorem(
        "unsigned-comparison",
        "(0 <= x < n) == ((x + 2 * half if x < 0 else x) < max(n, 0))",
        given=["-half <= x < half", "n < half"],
    ),
    theorem(
        "c-division-is-floor-on-naturals",
        "truncdiv(x, d) == x // d and truncmod(x, d) == x % d",
        given=["x >= 0", "d >= 1"],
    ),
    theorem(
        "floor-from-c-division",
        "x // d == truncdiv(x, d) - (1 if truncmod(x, d) != 0 and (x < 0) != (d < 0) else 0)",
        given=["d != 0"],
    ),
    theorem(
        "floor-remainder-from-c-remainder",
        "x % d == truncmod(x, d) + (d if truncmod(x, d) != 0 and (x < 0) != (d < 0) else 0)",
        given=["d != 0"],
    ),
    theorem(
        "ceiling-from-c-division",
        "ceildiv(x, d) "
        "== truncdiv(x, d) + (1 if truncmod(x, d) != 0 and (x < 0) == (d < 0) else 0)",
        given=["d != 0"],
    ),
]
