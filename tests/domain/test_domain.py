import random

import pytest
from oracles import Nest, Recipe, python_value, random_recipe

import idxverify as iv
from idxverify.expr import evaluate


def extents(axes):
    return [int(axis.extent) for axis in axes]


def test_each_step_gives_the_known_extents_and_leaves_its_source_alone():
    domain = iv.Domain([7, 3])

    assert extents(domain.split(0, 4).loop) == [2, 4, 3]
    assert extents(domain.split(0, 4, inner=False).loop) == [4, 2, 3]
    assert extents(domain.merge(0, 1).loop) == [21]
    assert extents(domain.resize(-1, 2, -1).loop) == [7, 4]
    assert extents(domain.reorder(["iS1", "iS0"]).loop) == [3, 7]
    assert extents(domain.loop) == [7, 3]
    assert domain.transforms == ()


def test_the_inverse_swaps_logical_and_loop_axes_and_undoes_itself():
    domain = iv.Domain(["n", 3]).merge(0, 1).resize(0, 1, 0).split(0, 4)

    assert (domain.inverse().logical, domain.inverse().loop) == (domain.loop, domain.logical)
    assert repr(domain.inverse().inverse().bounds) == repr(domain.bounds)


def test_the_oracle_walks_a_nest_as_one_would_by_hand():
    nest = Nest(Recipe((2, 2), (("merge", 0, 1), ("resize", 0, 1, 0))))

    assert [nest.element(p) for p in nest.points()] == [(-1, 1), (0, 0), (0, 1), (1, 0), (1, 1)]
    assert nest.element({"iS3": 0}, "trunc") == (0, -1)
    assert nest.broken({"iS3": 0}) == {("iS0", "lower"), ("iS2", "lower")}


@pytest.mark.parametrize("symbolic", [False, True])
def test_extents_indices_and_bounds_agree_with_brute_force(symbolic):
    rng = random.Random(1)
    for _ in range(40):
        recipe = random_recipe(rng, symbolic)
        domain, nest = recipe.build(iv.Domain), rng.choice(recipe.small_nests())
        indices = {axis.name: str(index) for axis, index in domain.indices.items()}
        bounds = {(b.axis.name, b.side): str(b.condition) for b in domain.bounds}

        assert [axis.name for axis in domain.loop] == nest.loop, recipe
        assert {a.name: python_value(a.extent, nest.sizes) for a in domain.axes} == nest.extent
        assert all(python_value(fact, nest.sizes) for fact in domain.assumptions), recipe
        assert sorted(bounds) == sorted(nest.edges)
        for point in nest.points():
            failing = {edge for edge, text in bounds.items() if not python_value(text, point)}

            assert {a: python_value(i, point) for a, i in indices.items()} == nest.indices(point)
            assert failing == nest.broken(point), (recipe, point)


def test_the_inverse_leads_from_each_element_back_to_its_live_point():
    rng = random.Random(2)
    for _ in range(30):
        recipe = random_recipe(rng, symbolic=False)
        backward, nest = recipe.build(iv.Domain).inverse(), Nest(recipe)
        for point in (point for point in nest.points() if not nest.broken(point)):
            element = dict(zip(nest.logical, nest.element(point), strict=True))

            home = {a.name: evaluate(backward.indices[a], element) for a in backward.logical}

            assert home == point, recipe


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: iv.Domain(8), "list of extents"),
        (lambda: iv.Domain("n"), "list of extents"),
        (lambda: iv.Domain([0]), "start at 1"),
        (lambda: iv.Domain([2.5]), "Expected an Expr"),
        (lambda: iv.Domain(["n < 4"]), "is a condition"),
        (lambda: iv.Domain(["iS0"]), "Rename the size"),
        (lambda: iv.Domain([8]).split(0, 0), "factor must be at least 1"),
        (lambda: iv.Domain([8]).split(1, 2), "No loop axis 1"),
        (lambda: iv.Domain([8]).split(0, 2).split("iS0", 2), "The loop axes are"),
        (lambda: iv.Domain([8, 2]).merge(1, -1), "with itself"),
        (lambda: iv.Domain([8]).resize(0, -4, -4), "start at 1"),
        (lambda: iv.Domain([8, 2]).reorder([0, 0]), "must name each"),
    ],
)
def test_an_illegal_domain_is_refused_with_its_cause(build, message):
    with pytest.raises(iv.InputError, match=message):
        build()
