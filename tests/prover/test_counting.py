"""Maps with no sum of splits: an inverse found term by term, and onto by counting."""

import itertools
from collections import Counter

import pytest
from oracles import box, python_value

import idxverify as iv
from idxverify.evidence.query import Query
from idxverify.prover.counting import enough_points
from idxverify.prover.residues import decide_by_residues

POSITIVE = [f"{size} >= 1" for size in "MNG"]
SIZES = box(M=(1, 2, 3, 5, 9), N=(1, 2, 3), G=(1, 2, 4))
ORDERS = {
    "tutorial": ["{first} + {rest} % {size}", "{rest} // {size}"],
    "older tutorial": ["{first} + {pid} % {size}", "{rest} // {size}"],
    "subtracted": ["{first} + {pid} % {size}", "({pid} - {first}*{N}) // {size}"],
    "snake": [
        "{first} + {rest} % {size}",
        "{rest} // {size} if {group} % 2 == 0 else {N} - 1 - {rest} // {size}",
    ],
    "upside down": ["{first} + {size} - 1 - {rest} % {size}", "{rest} // {size}"],
}


def grouped(order="tutorial", size="min({M} - {first}, {G})", pid="p", **sizes):
    names = {"M": "M", "N": "N", "G": "G", "pid": pid} | sizes
    names["group"] = "({pid} // ({G}*{N}))".format(**names)
    names["rest"] = "({pid} % ({N}*{G}))".format(**names)
    names["first"] = "({group}*{G})".format(**names)
    names["size"] = f"({size})".format(**names)
    return [index.format(**names) for index in ORDERS[order]]


def visits(indices, iterators, sizes, guard="0 == 0"):
    loops = itertools.product(*(range(python_value(n, sizes)) for n in iterators.values()))
    points = (sizes | dict(zip(iterators, at, strict=True)) for at in loops)
    return [
        (point, tuple(python_value(index, point) for index in indices))
        for point in points
        if python_value(guard, point)
    ]


def is_bijection(indices, iterators, shape, sizes, guard="0 == 0"):
    elements = itertools.product(*(range(python_value(n, sizes)) for n in shape))
    images = (image for _, image in visits(indices, iterators, sizes, guard))
    return Counter(images) == Counter(elements)


def check_bijection(indices, iterators, shape, guard="0 == 0"):
    mapping = iv.IterMap(indices, iterators, guard, POSITIVE)

    verdict = mapping.bijective(shape)

    assert verdict.status == "proved"
    inverse = mapping.inverse([f"y{k}" for k in range(len(shape))])
    for sizes in SIZES[::4]:
        assert is_bijection(indices, iterators, shape, sizes, guard)
        for point, image in visits(indices, iterators, sizes, guard)[-3:]:
            values = sizes | {f"y{k}": y for k, y in enumerate(image)}
            assert all(python_value(back, values) == point[i] for i, back in inverse.items())
    return verdict


@pytest.mark.parametrize("group", ["4", "G"])
@pytest.mark.parametrize("order", ORDERS)
def test_a_grouped_order_is_a_bijection(order, group):
    check_bijection(grouped(order, G=group), {"p": "M*N"}, ["M", "N"])


@pytest.mark.parametrize("order", ["tutorial", "older tutorial"])
def test_the_audit_confirms_a_grid_of_tiles(order):
    rows, columns = "ceildiv(M, 2)", "ceildiv(N, 2)"
    indices = grouped(order, M=rows, N=columns)

    verdict = check_bijection(indices, {"p": f"{rows}*{columns}"}, [rows, columns])

    assert "counting" in verdict.method
    assert iv.audit(verdict).status == "proved"


def test_c_division_makes_no_difference():
    first = "truncdiv(p, G*N)*G"
    size = f"(M - {first} if M - {first} < G else G)"
    indices = [f"{first} + truncmod(p, {size})", f"truncdiv(truncmod(p, G*N), {size})"]

    check_bijection(indices, {"p": "M*N"}, ["M", "N"])


def test_the_program_id_may_be_fused_split_or_batched():
    check_bijection(grouped("older tutorial", pid="(i*N + j)"), {"i": "M", "j": "N"}, ["M", "N"])
    split = {"i": 4, "o": "ceildiv(M*N, 4)"}
    check_bijection(grouped(pid="(o*4 + i)"), split, ["M", "N"], "o*4 + i < M*N")
    batched = ["p // (M*N)", *grouped(pid="(p % (M*N))")]
    check_bijection(batched, {"p": "2*M*N"}, [2, "M", "N"])


@pytest.mark.parametrize("middle", ["(o*8 + i) // 4 % N", "(o*8 + i) % (4*N) // 4"])
def test_a_low_digit_may_have_left_its_fused_index(middle):
    indices = ["(o*8 + i) // (4*N)", middle, "i % 4"]
    loops = {"o": "ceildiv(M*N*4, 8)", "i": 8}

    check_bijection(indices, loops, ["M", "N", 4], "o*8 + i < M*N*4")


def test_a_guard_that_counting_cannot_use_leaves_the_inverse():
    check_bijection(["i", "(i + j) % N"], {"i": "M + 1", "j": "N"}, ["M", "N"], "i < M")
    check_bijection(
        ["i", "(i + j) % (N + 1)"], {"i": "M", "j": "N + 1"}, ["M", "N"], "(i + j) % (N + 1) < N"
    )


def test_the_indices_may_be_flattened_again():
    row, column = grouped()

    check_bijection([f"({row})*N + {column}"], {"p": "M*N"}, ["M*N"])


@pytest.mark.parametrize(
    "indices",
    [
        ["p // N", "(p // N + p % N) % N"],
        ["(p % M + p // M * G) % M", "p // M"],
        ["p // N", "N - 1 - p % N if p // N % 2 == 1 else p % N"],
    ],
)
def test_diagonal_and_snake_orders_are_bijections(indices):
    check_bijection(indices, {"p": "M*N"}, ["M", "N"])


@pytest.mark.parametrize(
    ("indices", "programs"),
    [
        (grouped(size="{G}"), "M*N"),
        (grouped("older tutorial", size="{G}", G="8"), "M*N"),
        (grouped(size="min({M}, {G})"), "M*N"),
        (grouped(size="max(1, min({M} - {first}, {G} - 1))"), "M*N"),
        ([grouped()[0], "p % (G*N) // G"], "M*N"),
        ([grouped()[0], "p % N"], "M*N"),
        (grouped(), "max(M*N - 1, 1)"),
        (grouped(), "M*N + 1"),
    ],
)
def test_a_planted_bug_is_refuted_at_sizes_where_it_shows(indices, programs):
    verdict = iv.IterMap(indices, {"p": programs}, assume=POSITIVE).bijective(["M", "N"])

    assert verdict.status == "refuted"
    sizes = {size: verdict.counterexample[size] for size in "MNG"}
    assert not is_bijection(indices, {"p": programs}, ["M", "N"], sizes)


@pytest.mark.parametrize(
    ("indices", "guard"),
    [
        (grouped(), "p != 1000"),  # too few points
        ([grouped()[0], f"{grouped()[1]} % 1000"], ()),  # not one to one
        ([grouped()[0], f"{grouped()[1]} + N // 1000"], ()),  # not within the shape
    ],
)
def test_counting_needs_each_of_its_premises_at_every_size(indices, guard):
    mapping = iv.IterMap(indices, {"p": "M*N"}, guard, POSITIVE, budget=20_000)

    assert mapping.surjective(["M", "N"]).status != "proved"


def test_two_negative_extents_do_not_make_a_count():
    loops = {"i": iv.parse("-n"), "j": iv.parse("-n")}

    count = enough_points(loops, iv.parse("0 == 0"), iv.parse("n*n"), [iv.parse("n > 0")], 0)

    assert count.proof is None


@pytest.mark.parametrize(("end", "expected"), [("n", "proved"), ("n - n % 4 // 3", "refuted")])
def test_each_residue_is_a_case(end, expected):
    """Programs dealt out to four chiplets, of which the first n % 4 get one more."""
    claim = f"p % 4 * (n // 4) + min(p % 4, n % 4) + p // 4 < {end}"

    verdict = decide_by_residues(Query(iv.parse(claim), (iv.parse("0 <= p < n"),)), 100_000)

    holds = all(python_value(claim, {"p": p, "n": n}) for n in range(20) for p in range(n))
    assert verdict.status == expected and holds == (expected == "proved")
    assert holds or not python_value(claim, verdict.counterexample)
    assert iv.audit(verdict).status == expected
