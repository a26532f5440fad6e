import random
from collections import defaultdict

import pytest
from oracles import python_value, random_recipe

import idxverify as iv

# The remainder of a merge is not largest at the last iteration.
REMAINDER = iv.Domain([3, 16]).split(1, 5).merge(0, 1).split(0, 3)


def test_the_last_iteration_is_the_guard_of_a_plain_split():
    plan = iv.plan_predicates(iv.Domain(["n"]).split(0, 4))

    same = plan.hoist(1) == iv.parse("iS1 * 4 + 3 < n")
    assert iv.prove(same, ["n >= 1", "0 <= iS1 < ceildiv(n, 4)"]).status == "proved"


def test_the_last_iteration_is_refuted_where_a_remainder_wraps():
    plan = iv.plan_predicates(REMAINDER)

    verdict = plan.check_hoisted(1, "(3*iS5 + 2) // 4 < 3 and (3*iS5 + 2) % 4 * 5 + 4 < 16")

    assert verdict.status == "refuted" and "outside iS1{16}" in str(verdict)
    assert [python_value(plan.hoist(1), {"iS5": k}) for k in range(4)] == [True] + [False] * 3
    assert plan.check_hoisted(1, plan.hoist(1)).status == "proved"


@pytest.mark.parametrize("division", ["floor", "trunc"])
@pytest.mark.parametrize("symbolic", [False, True])
def test_a_derived_guard_admits_only_whole_nests_and_most_of_them(division, symbolic):
    rng, whole, admitted = random.Random(division), 0, 0
    for number in range(25):
        recipe = random_recipe(rng, symbolic, swizzles=not symbolic and number % 4 == 0)
        domain = recipe.build(iv.Domain)
        position = rng.randrange(len(domain.loop))

        guard = iv.plan_predicates(domain, division).hoist(position)

        for nest in recipe.small_nests()[:4]:
            nests = defaultdict(list)
            for point in nest.points():
                outer = tuple((axis, point[axis]) for axis in nest.loop[:position])
                nests[outer].append(not nest.broken(point))
            for outer, live in nests.items():
                holds = python_value(guard, nest.sizes | dict(outer))
                assert holds is not None and (all(live) or not holds), (recipe, position)
                whole, admitted = whole + all(live), admitted + holds
    assert admitted >= 0.85 * whole > 0


def test_a_guard_cannot_use_an_inner_loop():
    with pytest.raises(iv.InputError, match="cannot use iS6"):
        iv.plan_predicates(REMAINDER).check_hoisted(1, "iS6 < 2")


def test_a_guard_that_never_holds_is_said_to_be_idle():
    assert "never holds" in str(iv.plan_predicates(REMAINDER).check_hoisted(1, "iS5 < 0"))


def test_an_inner_loop_of_one_iteration_does_not_leak_into_the_guard():
    plan = iv.plan_predicates(iv.Domain([3]).split(0, 2).swizzle("cyclic_shift", 0, 1).split(0, 2))

    assert not plan.hoist(0)
