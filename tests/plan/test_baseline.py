import random

import pytest
from oracles import Nest, Recipe, box, edges_of, python_value, random_recipe

import idxverify as iv

PAD = """
T3_l_float[iS21{4}, iS23{64}]
 logical domain : (iS20{128})
  Outer split: iS20{128} by factor 4 -> iS21{4}, iS22{32}
  Resize: iS22{32} by 0 and 32 -> iS23{64}
 loop domain : (iS21{4}, iS23{64})
"""
PAD_TWICE = """
T3_l_float[iS21{4}, iS24{34}]
 logical domain : (iS20{128})
  Outer split: iS20{128} by factor 4 -> iS21{4}, iS22{32}
  Resize: iS22{32} by 0 and 1 -> iS23{33}
  Resize: iS23{33} by 1 and 0 -> iS24{34}
 loop domain : (iS21{4}, iS24{34})
"""
SLICE_AND_PAD = """
T3_l_float[iS21{4}, iS24{32}]
 logical domain : (iS20{128})
  Outer split: iS20{128} by factor 4 -> iS21{4}, iS22{32}
  Resize: iS22{32} by -16 and 0 -> iS23{16}
  Resize: iS23{16} by 0 and 16 -> iS24{32}
 loop domain : (iS21{4}, iS24{32})
"""


@pytest.mark.parametrize(
    ("dump", "needed", "by_the_rules", "lanes", "coverage"),
    [
        (PAD, 1, 4, range(32), "proved"),
        (PAD_TWICE, 2, 6, range(1, 33), "proved"),
        (SLICE_AND_PAD, 1, 4, range(16), "refuted"),
    ],
    ids=["pad", "pad twice", "slice and pad"],
)
def test_split_then_pad_needs_fewer_comparisons_than_the_rules_ask_for(
    dump, needed, by_the_rules, lanes, coverage
):
    domain = iv.read_nvfuser(dump)["T3"]

    plan, baseline = iv.plan_predicates(domain), iv.baseline_predicates(domain)

    assert (len(plan.kept), len(baseline.bounds)) == (needed, by_the_rules)
    assert (baseline.verdict.status, plan.coverage.status) == ("proved", coverage)
    guard, inner = iv.all_of(plan.conditions), domain.loop[1]
    admitted = [j for j in range(int(inner.extent)) if python_value(guard, {inner.name: j})]
    assert admitted == list(lanes)


def test_guarding_only_the_logical_axis_of_a_padded_split_repeats_elements():
    verdict = iv.check_predicates(iv.read_nvfuser(PAD)["T3"], "0 <= iS20 < 128")

    assert "visited twice" in str(verdict)


def test_comparisons_that_always_hold_are_marked_trivial():
    baseline = iv.baseline_predicates(iv.read_nvfuser(PAD)["T3"])

    assert edges_of(baseline.trivial) == {("iS20", "lower"), ("iS22", "lower")}


@pytest.mark.parametrize(
    ("recipe", "faults"),
    [
        (Recipe((2,), (("resize", 0, 0, -1), ("split", 0, 2))), ["sliced away"]),
        (
            Recipe((3,), (("split", 0, 2), ("resize", 1, 0, -1), ("split", 1, 3))),
            ["sliced away", "visited twice"],
        ),
    ],
)
def test_the_rules_go_wrong_on_a_ragged_split_of_a_slice(recipe, faults):
    domain = recipe.build(iv.Domain)

    baseline = iv.baseline_predicates(domain)

    assert baseline.verdict.status == "refuted"
    assert any(fault in str(baseline.verdict) for fault in faults)
    assert not Nest(recipe).is_right([bound.condition for bound in baseline.bounds])
    assert Nest(recipe).is_right(iv.plan_predicates(domain).conditions)


def test_the_rules_are_right_without_slices_and_their_verdict_is_always_true():
    rng, without_slices = random.Random(6), 0
    for _ in range(80):
        recipe = random_recipe(rng, symbolic=False)

        baseline = iv.baseline_predicates(recipe.build(iv.Domain))

        right = Nest(recipe).is_right([bound.condition for bound in baseline.bounds])
        assert baseline.verdict.status == ("proved" if right else "refuted"), recipe
        slices = any(step[0] == "resize" and min(step[2:]) < 0 for step in recipe.steps)
        if not slices and not recipe.inverse:
            assert right, recipe
            without_slices += 1
    assert without_slices >= 20


def test_nvfuser_does_not_guard_the_input_of_a_resize_and_so_repeats_elements():
    baseline = iv.baseline_predicates(iv.read_nvfuser(PAD)["T3"], rules="nvfuser")

    assert edges_of(baseline.bounds) == {("iS20", "lower"), ("iS20", "upper")}
    assert "visited twice" in str(baseline.verdict)


def flattened_then_split(rows, columns, split, factor):
    """A reshape's output that loops over its root axes, with one of those split."""
    root = [f"iS1{{{rows}}}rf", f"iS2{{{columns}}}rf"]
    flat = f"iS3{{{rows * columns}}}rf"
    parts = f"iS4{{{-(-(rows, columns)[split] // factor)}}}, iS5{{{factor}}}"
    loops = f"{root[0]}, {parts}" if split else f"{parts}, {root[1]}"
    return iv.read_nvfuser(f"""
        T1_l_float[{loops}]
         root domain : ({", ".join(root)})
          Merge: {root[0]} and {root[1]} -> {flat}
         logical domain : ({flat})
          Split: {root[split]} by factor {factor} -> {parts}
         loop domain : ({loops})
    """)["T1"]


@pytest.mark.parametrize(
    ("split", "factor", "more"),
    [(1, 4, {("iS2", "upper")}), (1, 3, set()), (0, 4, set())],
    ids=["inner, ragged", "inner, divisible", "outer, caught by the logical guard"],
)
def test_nvfuser_guards_a_ragged_split_whose_overflow_a_merge_would_hide(split, factor, more):
    domain = flattened_then_split(5, 6, split, factor)
    theirs, proposed = (iv.baseline_predicates(domain, rules) for rules in ("nvfuser", "proposed"))

    def visits(baseline):
        guard = iv.all_of(bound.condition for bound in baseline.bounds)
        points = box(**{axis.name: range(int(axis.extent)) for axis in domain.loop})
        element = domain.indices[domain.logical[0]]
        return [python_value(element, point) for point in points if python_value(guard, point)]

    assert edges_of(theirs.bounds) == edges_of(proposed.bounds) | more
    assert (visits(theirs), theirs.verdict.status) == (list(range(30)), "proved")
    assert (visits(proposed) == list(range(30))) == (not more)
    assert proposed.verdict.status == ("refuted" if more else "proved")


def test_unknown_rules_are_refused():
    with pytest.raises(iv.InputError, match='"proposed" or "nvfuser", not \'tvm\''):
        iv.baseline_predicates(iv.Domain([4]), rules="tvm")
