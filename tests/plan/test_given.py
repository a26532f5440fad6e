"""Plans for which something else enforces some bounds, against brute force."""

import random

import pytest
from oracles import Nest, Recipe, edges_of, random_recipe

import idxverify as iv

TWO_SPLITS = Recipe(("n",), (("split", 0, 8), ("split", 1, 3)))


@pytest.mark.parametrize("division", ["floor", "trunc"])
@pytest.mark.parametrize("symbolic", [False, True])
def test_a_plan_keeps_exactly_what_the_given_bounds_leave_open(division, symbolic):
    rng, fewer = random.Random(f"{division} {symbolic}"), 0
    for _ in range(125):
        recipe = random_recipe(rng, symbolic, most_steps=5)
        domain = recipe.build(iv.Domain)
        bounds = [bound for bound in domain.bounds if rng.random() < 0.3]

        plan = iv.plan_predicates(domain, division, given=[bound.name for bound in bounds])

        kept, given = edges_of(plan.kept), edges_of(bounds)
        assert plan.status == "proved" and not kept & given, recipe
        nests = recipe.small_nests()
        for nest in rng.sample(nests, min(len(nests), 4)):
            assert nest.is_exact(kept | given, division), (recipe, given, nest.sizes)
        for bound in plan.kept:
            nest = Nest(recipe, {name: bound.witness[name] for name in recipe.sizes})
            broken = nest.broken(bound.witness, division)
            assert broken & (kept | given) == edges_of([bound]), (recipe, given)
        fewer += len(kept) < len(iv.plan_predicates(domain, division).kept)
    assert fewer >= 20


@pytest.mark.parametrize("given", ["iS0", "iS0 upper", "0 <= iS0 < n", ["iS0 <= n - 1"]])
def test_a_given_bound_is_named_or_written(given):
    plan = iv.plan_predicates(TWO_SPLITS.build(iv.Domain), given=given)

    assert [bound.name for bound in plan.kept] == ["iS2 upper"]
    assert "given iS0 upper" in str(plan)
    assert plan.verdict("iS2 upper").status == "refuted"
    assert not Nest(TWO_SPLITS, {"n": 5}).is_exact(edges_of(plan.kept))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("iS9", "no axis or bound iS9"),
        ("iS0 < n + 1", "is no bound of an axis"),
        (iv.plan_predicates(iv.Domain([11]).split(0, 8)).kept, "belongs to another domain"),
    ],
)
def test_what_is_no_bound_is_refused(given, cause):
    with pytest.raises(iv.InputError, match=cause):
        iv.plan_predicates(TWO_SPLITS.build(iv.Domain), given=given)
