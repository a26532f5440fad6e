"""The laws of floor, ceiling and truncating division, and the other steps of the normal form.

The code that takes a step names it, as "theorem unnest".
"""

from proofs.theorem import theorem

ROW_MAJOR = theorem(
    "row-major-is-one-to-one",
    "i == k and j == l",
    given=["0 <= j < n", "0 <= l < n", "i * n + j == k * n + l"],
)
FROM_BOUNDS = theorem("quotient-from-bounds", "x // d == q", given=["q*d <= x < q*d + d"])
FROM_REMAINDER = theorem(
    "quotient-from-remainder",
    "x // d == q",
    given=["0 <= x - q*d < d or d < x - q*d <= 0"],
)
NEGATE_BOTH = theorem(
    "negate-both-operands",
    "-x // -d == x // d and -x % -d == -(x % d)",
    given=["d != 0"],
    by=[FROM_REMAINDER.at(x="-x", d="-d", q="x // d")],
)
PULL = theorem(
    "multiples-leave-a-quotient",
    "(x*d + y) // d == x + y // d",
    given=["d != 0"],
    by=[FROM_REMAINDER.at(x="x*d + y", q="x + y // d")],
)
CANCEL = theorem(
    "cancel-a-factor",
    "(g*x) // (g*d) == x // d",
    given=["g != 0", "d != 0"],
    by=[
        "0 <= g*(x % d) < g*d or g*d < g*(x % d) <= 0",
        FROM_REMAINDER.at(x="g*x", d="g*d", q="x // d"),
    ],
)
NESTED = theorem(
    "nested-quotients",
    "x // a // d == x // (a*d)",
    given=["a > 0", "d > 0"],
    by=["0 <= a * (x // a % d) <= a*d - a", FROM_BOUNDS.at(d="a*d", q="x // a // d")],
)
NEGATED = theorem(
    "negated-quotient",
    "-(x // d) == (d - 1 - x) // d",
    given=["d > 0"],
    by=[FROM_BOUNDS.at(x="d - 1 - x", q="-(x // d)")],
)
SIGN = theorem("quotient-sign", "(x // d >= 0) == (x >= 0)", given=["d > 0"])
ORDER = theorem("quotient-order", "(x // d >= c) == (x >= c*d)", given=["d > 0"])
MONOTONE = theorem(
    "quotients-are-monotone",
    "x // d <= y // d",
    given=["d > 0", "x <= y"],
    by=[ORDER.at(x="y", c="x // d")],
)
CEILING = theorem(
    "ceiling-by-negating",
    "ceildiv(x, d) == -(-x // d)",
    given=["d != 0"],
    by=[FROM_REMAINDER.at(x="-x", q="-ceildiv(x, d)")],
)
TRUNCATED_RANGE = theorem(
    "truncated-remainder-range",
    "x == d * truncdiv(x, d) + truncmod(x, d) and abs(truncmod(x, d)) < abs(d) "
    "and (truncmod(x, d) == 0 or (truncmod(x, d) < 0) == (x < 0))",
    given=["d != 0"],
)
TRUNCATED_UNIQUE = theorem(
    "truncated-from-remainder",
    "truncdiv(x, d) == q",
    given=["abs(x - q*d) < abs(d)", "x == q*d or (x - q*d < 0) == (x < 0)"],
    by=[FROM_REMAINDER.at(), FROM_REMAINDER.at(q="q - 1")],
)
TRUNCATED_SIGNS = theorem(
    "truncated-signs",
    "truncdiv(-x, d) == -truncdiv(x, d) and truncdiv(x, -d) == -truncdiv(x, d)",
    given=["d != 0"],
    by=[
        TRUNCATED_RANGE.at(),
        TRUNCATED_UNIQUE.at(x="-x", q="-truncdiv(x, d)"),
        TRUNCATED_UNIQUE.at(d="-d", q="-truncdiv(x, d)"),
    ],
)
TRUNCATED_ORDER = theorem(
    "truncated-order",
    "(truncdiv(x, d) >= c) == (x >= c*d if c > 0 else x > c*d - d)",
    given=["d > 0"],
    by=[ORDER.at(), ORDER.at(c="c - 1"), SIGN.at()],
)
TRUNCATED_MONOTONE = theorem(
    "truncated-quotients-are-monotone",
    "truncdiv(x, d) <= truncdiv(y, d)",
    given=["d > 0", "x <= y"],
    by=[TRUNCATED_ORDER.at(c="truncdiv(x, d)"), TRUNCATED_ORDER.at(x="y", c="truncdiv(x, d)")],
)
MULTIPLE = theorem(
    "a-multiple-divides-exactly",
    "x % d == 0 and x // d == q",
    given=["d != 0", "x == q*d"],
    by=[FROM_REMAINDER.at()],
)
SPACED = theorem(
    "multiples-are-spaced",
    "x == y or abs(x - y) >= g",
    given=["g > 0", "x == g*a", "y == g*b"],
    by=["a <= b or g*a >= g*b + g", "b <= a or g*b >= g*a + g"],
)

# g is gcd(a, b) exactly when it is >= 0, divides both, and is an integer combination of them.
_IS_GCD = ["g >= 0", "a == g*p", "b == g*q", "g == a*s + b*t"]

_FLOOR = [
    ROW_MAJOR,
    FROM_BOUNDS,
    FROM_REMAINDER,
    theorem(
        "remainder-range",
        "x == d * (x // d) + x % d and (0 <= x % d < d if d > 0 else d < x % d <= 0)",
        given=["d != 0"],
    ),
    NEGATE_BOTH,
    PULL,
    CANCEL,
    NESTED,
    NEGATED,
    SIGN,
    ORDER,
    MONOTONE,
    MULTIPLE,
    SPACED,
    theorem(
        "unnest",
        "(y // a + z) // d == (z*a + y) // (a*d)",
        given=["a > 0", "d > 0"],
        by=[PULL.at(x="z", d="a"), NESTED.at(x="z*a + y")],
    ),
    theorem(
        "coarse-and-fine",
        "(a*g + b) // (g*e) == (a + b // g) // e",
        given=["g > 0", "e > 0"],
        by=[PULL.at(x="a", d="g", y="b"), NESTED.at(x="a*g + b", a="g", d="e")],
    ),
    theorem(
        "digits-of-a-remainder",
        "x % (m*n) == x % m + x // m % n * m",
        given=["m > 0", "n > 0"],
        by=[NESTED.at(a="m", d="n")],
    ),
    theorem("halves-add-up", "(x + 1) // 2 == x - x // 2"),
    theorem("two-values", "f[u] == f[k] + (u - k) * (f[k + 1] - f[k])", given=["k <= u <= k + 1"]),
    theorem(
        "quotient-magnitude",
        "abs(x // d) <= abs(x) and abs(truncdiv(x, d)) <= abs(x)",
        given=["d != 0"],
    ),
    theorem(
        "a-larger-divisor-gives-a-smaller-quotient",
        "x // e <= x // d if x >= 0 else x // d <= x // e",
        given=["0 < d <= e"],
        by=[ORDER.at(c="x // e"), ORDER.at(d="e", c="x // d"), SIGN.at(), SIGN.at(d="e")],
    ),
]
_CEILING = [
    CEILING,
    theorem(
        "ceiling-by-adding",
        "ceildiv(x, d) == (x + d - 1) // d",
        given=["d > 0"],
        by=[FROM_BOUNDS.at(x="x + d - 1", q="ceildiv(x, d)")],
    ),
    theorem("ceiling-covers", "x <= ceildiv(x, d) * d < x + d", given=["d > 0"]),
    theorem(
        "nested-ceilings",
        "ceildiv(ceildiv(x, a), d) == ceildiv(x, a*d)",
        given=["a > 0", "d > 0"],
        by=[
            CEILING.at(d="a"),
            CEILING.at(x="ceildiv(x, a)"),
            CEILING.at(d="a*d"),
            NESTED.at(x="-x"),
        ],
    ),
]
_TRUNCATED = [
    TRUNCATED_RANGE,
    TRUNCATED_UNIQUE,
    TRUNCATED_SIGNS,
    TRUNCATED_ORDER,
    TRUNCATED_MONOTONE,
    theorem("truncated-exact", "truncdiv(x*d, d) == x", ["d != 0"], [MULTIPLE.at(x="x*d", q="x")]),
    theorem("truncated-small", "truncdiv(x, d) == 0", ["-d < x < d"], [TRUNCATED_UNIQUE.at(q=0)]),
    theorem(
        "truncated-cancel",
        "truncdiv(g*x, g*d) == truncdiv(x, d)",
        given=["g != 0", "d != 0"],
        by=[
            CANCEL.at(),
            "(g*x) % (g*d) == g * (x % d)",
            "x == 0 or ((g*x < 0) == (g*d < 0)) == ((x < 0) == (d < 0))",
        ],
    ),
    theorem(
        "truncated-unnest",
        "truncdiv(truncdiv(x, a), d) == truncdiv(x, a*d)",
        given=["a != 0", "d != 0"],
        by=[
            TRUNCATED_RANGE.at(d="a"),
            TRUNCATED_RANGE.at(x="truncdiv(x, a)"),
            "truncdiv(x, a) == 0 or (a * truncdiv(x, a) < 0) == (x < 0)",
            "abs(a * truncmod(truncdiv(x, a), d)) <= abs(a*d) - abs(a)",
            "truncmod(truncdiv(x, a), d) == 0 or (a * truncmod(truncdiv(x, a), d) < 0) == (x < 0)",
            "x - truncdiv(truncdiv(x, a), d) * (a*d) "
            "== a * truncmod(truncdiv(x, a), d) + truncmod(x, a)",
            TRUNCATED_UNIQUE.at(d="a*d", q="truncdiv(truncdiv(x, a), d)"),
        ],
    ),
]
_OTHERS = [
    theorem(
        "elimination-step",
        "goal >= 0",
        given=["fact >= 0", "size > 0", "times >= 0", "goal*size - times*fact + size - 1 >= 0"],
    ),
    theorem(
        "choices-shift",
        "min(a + s, b + s) == min(a, b) + s and max(a + s, b + s) == max(a, b) + s "
        "and (a + s if c >= 0 else b + s) == (a if c >= 0 else b) + s",
    ),
    theorem("steps-add-up", "b - a >= k*(n + 1)", given=["c - a >= k*n", "b - c >= k"]),
    theorem("gcd-is-at-most", "g <= a", given=[*_IS_GCD, "a > 0"]),
    theorem(
        "gcd-scales",
        "k*g >= 0 and k*a == k*g*p and k*b == k*g*q and k*g == k*a*s + k*b*t",
        given=[*_IS_GCD, "k >= 0"],
    ),
    theorem(
        "gcd-is-unique",
        "g == h",
        given=["g >= 0", "h >= 0", "g == h*u", "h == g*v"],
        by=["g == 0 or g >= h", "h == 0 or h >= g"],
    ),
    theorem("or-and-xor-from-and", "x | y == x + y - (x & y) and x ^ y == x + y - 2*(x & y)"),
    theorem(
        "bitwise-bounds",
        "0 <= x & y <= x <= x | y and 0 <= x ^ y <= x + y",
        given=["x >= 0", "y >= 0"],
    ),
    # Z3 has no induction over widths, so these three stand at a few widths.
    theorem("disjoint-bits", "x & (y * 8) == 0", given=["0 <= x < 8"]),
    theorem("complement-mask", "x & -11 == x - (x & 10) and x & -16 == x - (x & 15)"),
    theorem("run-of-ones", "x & 28 == x // 4 * 4 - x // 32 * 32 and x & 7 == x - x // 8 * 8"),
]
THEOREMS = [*_FLOOR, *_CEILING, *_TRUNCATED, *_OTHERS]
