import random
from collections import Counter

import pytest
from oracles import Nest, Recipe, random_recipe

import idxverify as iv

RAGGED = Recipe((7,), (("split", 0, 4),))
PADDED = Recipe((8,), (("split", 0, 4), ("resize", 1, 0, 1)))
SLICED = Recipe((4,), (("resize", 0, 0, -1), ("split", 0, 2)))


def by_name(bound):
    axis = bound.axis
    return f"{axis.name} >= 0" if bound.side == "lower" else f"{axis.name} < {axis.extent}"


def assert_agrees_with_brute_force(verdict, recipe, conditions, division):
    context = recipe, conditions, verdict
    if verdict.status == "refuted":
        nest = Nest(recipe, {name: verdict.counterexample[name] for name in recipe.sizes})
        assert nest.legal and not nest.is_right(conditions, division), context
    elif verdict.status == "proved":
        nests = recipe.small_nests()[::3]
        assert all(nest.is_right(conditions, division) for nest in nests), context
    else:
        assert recipe.sizes, context  # a small static domain can always be enumerated


@pytest.mark.parametrize("division", ["floor", "trunc"])
@pytest.mark.parametrize("symbolic", [False, True])
def test_verdicts_on_random_subsets_of_bounds_agree_with_brute_force(division, symbolic):
    rng, statuses = random.Random(4), Counter()
    for _ in range(40):
        recipe = random_recipe(rng, symbolic, most_steps=4)
        domain, share = recipe.build(iv.Domain), rng.choice((0.2, 0.5, 0.8))
        conditions = [by_name(bound) for bound in domain.bounds if rng.random() < share]

        verdict = iv.check_predicates(domain, conditions, division)

        assert_agrees_with_brute_force(verdict, recipe, conditions, division)
        statuses[verdict.status] += 1
    assert min(statuses["proved"], statuses["refuted"]) >= 8
    assert statuses["unknown"] <= 2


@pytest.mark.parametrize("division", ["floor", "trunc"])
def test_verdicts_on_bounds_that_are_off_by_one_agree_with_brute_force(division):
    rng = random.Random(5)
    for _ in range(40):
        recipe = random_recipe(rng, symbolic=rng.random() < 0.3, most_steps=4)
        domain = recipe.build(iv.Domain)
        conditions = [by_name(bound) for bound in iv.plan_predicates(domain, division).kept]
        conditions = conditions or [by_name(rng.choice(domain.bounds))]
        conditions[rng.randrange(len(conditions))] += rng.choice((" + 1", " - 1"))

        verdict = iv.check_predicates(domain, conditions, division)

        assert_agrees_with_brute_force(verdict, recipe, conditions, division)


@pytest.mark.parametrize(
    ("recipe", "wrong", "fault", "right"),
    [
        (RAGGED, [], "element [7] is out of bounds", ["iS0 < 7"]),
        (PADDED, ["iS0 < 8"], "element [4] is visited twice", ["iS2 < 4"]),
        (RAGGED, ["iS0 < 6"], "element [6] is missed", ["4*iS1 + iS2 != 7"]),
        (SLICED, ["0 <= iS0 < 4"], "element [3] is visited, but is sliced away", ["iS1 < 3"]),
    ],
)
def test_each_kind_of_fault_is_named_with_a_remedy(recipe, wrong, fault, right):
    domain = recipe.build(iv.Domain)

    verdict = iv.check_predicates(domain, wrong)

    assert verdict.status == "refuted" and not Nest(recipe).is_right(wrong)
    assert fault in str(verdict) and "to mend it" in str(verdict)
    assert iv.check_predicates(domain, right).status == "proved" and Nest(recipe).is_right(right)


def test_predicates_may_be_right_without_matching_the_live_points():
    # Element 3 is reached from the padding of the next tile, and not from its own lane.
    recipe = Recipe((7,), (("split", 0, 4), ("resize", 1, 1, 0)))
    conditions = ["iS0 >= 0", "iS2 < 3"]

    assert Nest(recipe).is_right(conditions)
    assert iv.check_predicates(recipe.build(iv.Domain), conditions).status == "proved"


def test_predicates_that_are_right_only_at_small_sizes_are_refuted():
    verdict = iv.check_predicates(iv.Domain(["n"]).split(0, 4), ["iS0 < n", "iS0 < 100000"])

    assert verdict.status == "refuted"
    assert verdict.counterexample["n"] > 100000


def test_a_guard_on_a_quotient_is_right_with_floor_division_and_wrong_in_c():
    domain = iv.Domain([2, 2]).merge(0, 1).resize(0, 1, 0)

    assert iv.check_predicates(domain, "iS0 >= 0").status == "proved"
    assert "[0, -1] is out of bounds" in str(iv.check_predicates(domain, "iS0 >= 0", "trunc"))


@pytest.mark.parametrize("division", ["floor", "trunc"])
def test_a_plan_passes_the_check_and_fails_it_with_any_bound_removed(division):
    domain = iv.Domain(["m", "n"]).merge(0, 1).resize(0, 1, 1).split(0, 4).split(1, 3)
    bounds = iv.plan_predicates(domain, division).kept

    assert iv.check_predicates(domain, bounds, division).status == "proved"
    for removed in bounds:
        rest = [bound for bound in bounds if bound is not removed]
        assert iv.check_predicates(domain, rest, division).status == "refuted"


def test_a_predicate_that_can_divide_by_zero_is_refuted():
    verdict = iv.check_predicates(iv.Domain([4]), "4 // iS0 >= 0")

    assert verdict.counterexample == {"iS0": 0}
    assert "divides by zero" in str(verdict)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [("j < 4", "Unknown axis or size j"), ("t[iS0] < 4", "Unknown axis"), ("iS0", "a condition")],
)
def test_bad_predicates_are_refused_with_their_cause(conditions, message):
    with pytest.raises(iv.InputError, match=message):
        iv.check_predicates(iv.Domain([4]), conditions)


def test_contradictory_assumptions_prove_no_predicates():
    with pytest.raises(iv.InputError, match="No values meet"):
        iv.check_predicates(iv.Domain(["n"], assume="n < 1").split(0, 4), [])
