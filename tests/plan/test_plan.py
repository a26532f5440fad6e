import random
from collections import Counter

import pytest
from oracles import Nest, Recipe, edges_of, python_value, random_recipe

import idxverify as iv

MERGE_THEN_PAD = Recipe((2, 2), (("merge", 0, 1), ("resize", 0, 1, 0)))


def kept(domain, division="floor"):
    return edges_of(iv.plan_predicates(domain, division).kept)


@pytest.mark.parametrize("division", ["floor", "trunc"])
@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("swizzles", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_plans_of_random_domains_are_exact_and_irredundant(division, symbolic, swizzles, seed):
    rng, witnesses = random.Random(seed), 0
    for _ in range(30):
        recipe = random_recipe(rng, symbolic, most_steps=6, swizzles=swizzles)
        try:
            domain = recipe.build(iv.Domain)
        except iv.ScheduleError as error:
            assert "needs a constant extent" in str(error)
            continue

        plan = iv.plan_predicates(domain, division)

        edges, guard = edges_of(plan.kept), str(iv.all_of(plan.conditions))
        assert len(plan.kept) + len(plan.dropped) == len(domain.bounds)
        assert edges | edges_of(plan.dropped) == edges_of(domain.bounds)
        assert all(bound.reason for bound in plan.dropped)
        nests = recipe.small_nests()
        for nest in rng.sample(nests, min(len(nests), 6)):
            assert nest.is_exact(edges, division), (recipe, nest.sizes)
            assert all(python_value(guard, p) == (not nest.broken(p)) for p in nest.points())
        assert plan.status == "proved", recipe
        for bound in plan.kept:
            point = bound.witness
            nest = Nest(recipe, {name: point[name] for name in recipe.sizes})

            assert nest.legal and all(0 <= point[a] < nest.extent[a] for a in nest.loop), recipe
            assert nest.broken(point, division) & edges == edges_of([bound]), (recipe, point)
            witnesses += 1
    assert witnesses >= 15


def test_the_oracle_catches_a_missing_bound_and_a_spare_one():
    recipe = Recipe((7,), (("split", 0, 4), ("split", 1, 3)))
    nest, edges = Nest(recipe), kept(recipe.build(iv.Domain))

    assert edges == {("iS0", "upper"), ("iS2", "upper")}
    assert nest.is_exact(edges) and nest.is_irredundant(edges)
    assert not nest.is_exact(edges - {("iS2", "upper")})
    assert not nest.is_irredundant(edges | {("iS0", "lower")})


def test_a_guard_that_is_exact_with_floor_division_can_fail_in_c():
    # In C, -1 becomes (0, -1), which passes a guard on the outer axis.
    nest, outer = Nest(MERGE_THEN_PAD), {("iS0", "lower")}

    assert nest.is_exact(outer, "floor")
    assert not nest.is_exact(outer, "trunc")
    assert nest.is_exact(kept(MERGE_THEN_PAD.build(iv.Domain), "trunc"), "trunc")


def test_a_split_needs_a_guard_unless_it_is_known_to_divide():
    assert kept(iv.Domain(["n"]).split(0, 4)) == {("iS0", "upper")}
    assert kept(iv.Domain(["8*n"]).split(0, 4)) == set()
    assert kept(iv.Domain(["n"], assume="n % 4 == 0").split(0, 4)) == set()
    assert kept(iv.Domain(["n*f"]).split(0, "f")) == set()


def test_a_width_of_unknown_sign_is_guarded():
    assert kept(iv.Domain(["n"]).resize(0, "p", 0)) == {("iS0", "lower")}
    assert kept(iv.Domain(["n"], assume="p <= 0").resize(0, "p", 0)) == set()


def test_a_domain_with_no_live_point_still_has_an_exact_plan():
    recipe = Recipe((2,), (("resize", 0, 3, -3),))

    plan = iv.plan_predicates(recipe.build(iv.Domain))

    assert not Nest(recipe).live_elements()
    assert Nest(recipe).is_exact(edges_of(plan.kept))
    assert plan.coverage.status == "refuted"


def test_a_plan_made_without_the_solver_is_still_exact():
    rng = random.Random(5)
    for _ in range(15):
        recipe = random_recipe(rng, symbolic=True, most_steps=7)

        plan = iv.plan_predicates(recipe.build(iv.Domain), budget=0)

        assert all(nest.is_exact(edges_of(plan.kept)) for nest in recipe.small_nests(60)), recipe


def test_the_other_bounds_imply_a_dropped_bound_and_not_a_kept_one():
    plan = iv.plan_predicates(iv.Domain(["n"]).split(0, 4).resize(1, 1, 1))

    assert {plan.verdict(bound).status for bound in plan.dropped} == {"proved"}
    assert {plan.verdict(bound).status for bound in plan.kept} == {"refuted"}
    assert str(plan).startswith("keep 3 of 8 bounds")


@pytest.mark.parametrize("symbolic", [False, True])
def test_coverage_of_random_domains_agrees_with_brute_force(symbolic):
    rng, statuses = random.Random(3), Counter()
    for _ in range(40):
        recipe = random_recipe(rng, symbolic)

        verdict = iv.plan_predicates(recipe.build(iv.Domain)).coverage

        if verdict.status == "proved":
            assert not any(nest.lost_elements() for nest in recipe.small_nests(60)), recipe
        else:
            assert verdict.status == "refuted", recipe
            point = verdict.counterexample
            nest = Nest(recipe, {name: point[name] for name in recipe.sizes})
            assert nest.legal
            assert tuple(point[axis] for axis in nest.logical) in nest.lost_elements(), recipe
        statuses[verdict.status] += 1
    assert min(statuses["proved"], statuses["refuted"]) >= 8


def test_a_slice_loses_elements_unless_it_takes_only_padding():
    lossy = Recipe((4,), (("resize", 0, 1, 0), ("resize", 0, -2, 0)))
    lossless = Recipe((4,), (("resize", 0, 2, 0), ("resize", 0, -2, 0)))

    assert Nest(lossy).lost_elements() == {(0,)}
    assert "element [0] is sliced away" in str(iv.plan_predicates(lossy.build(iv.Domain)).coverage)
    assert iv.plan_predicates(lossless.build(iv.Domain)).coverage.status == "proved"


def test_a_forward_resize_needs_guards_where_it_slices_and_none_where_it_pads():
    padded = iv.Domain(["n"]).resize(0, 1, 2).inverse()
    sliced = iv.Domain(["n"]).resize(0, -1, -2).inverse()

    assert kept(padded) == set()
    assert iv.plan_predicates(padded).coverage.status == "refuted"
    assert kept(sliced) == {("iS1", "lower"), ("iS1", "upper")}
    assert iv.plan_predicates(sliced).coverage.status == "proved"


def test_contradictory_assumptions_give_an_error_and_no_plan():
    with pytest.raises(iv.InputError, match="No values meet"):
        iv.plan_predicates(iv.Domain(["n"], assume="n < 1").split(0, 4))


def test_bad_arguments_are_refused_with_their_cause():
    with pytest.raises(iv.InputError, match="Expected a Domain, not dict"):
        iv.plan_predicates({"T1": iv.Domain([4])})
    with pytest.raises(iv.InputError, match='"floor" or "trunc"'):
        iv.plan_predicates(iv.Domain([4]), division="c")


@pytest.mark.parametrize("assume", [(), ("n > 2**70",)])
def test_huge_sizes_and_widths_do_not_stop_the_search_for_witnesses(assume):
    plan = iv.plan_predicates(iv.Domain(["n"], assume).split(0, "f").resize(1, "l", "r"))

    assert (plan.status, len(plan.kept)) == ("proved", 3)
