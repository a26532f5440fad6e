import numpy as np
import pytest

import idxverify as iv


def chain(rank, length=2):
    tensors = [iv.tensor("x", ["m", "n"][-rank:], "float32")]
    for _ in range(length):
        tensors.append(-tensors[-1])
    return iv.Schedule(iv.Fusion(tensors[:1], tensors[-1:])), *tensors[1:]


def rule(schedule):
    """For each tensor, the extent and the factor of its predicated splits; and the validations."""
    checks = iv.split_checks(schedule)
    each = checks.predicated.values()
    return [[f"{s.inputs[0].extent} by {s.factor}" for s in splits] for splits in each], len(
        checks.validated
    )


def ours(schedule):
    return [len(plan.kept) for plan in iv.split_checks(schedule).plans.values()]


def test_only_the_tensor_whose_inner_split_does_not_divide_is_predicated():
    s, a, b = chain(1)
    s = s.split(a, 0, 5).split(a, 1, 3).split(b, 0, 4).split(b, 1, 2)

    assert (rule(s), ours(s)) == (([["5 by 3"], []], 0), [2, 1])


def test_a_split_of_a_tile_is_predicated_where_it_is_made():
    s, _, b = chain(2)
    s = s.split(b, 1, 4).split(b, 0, 2).reorder(b, [0, 2, 1, 3]).propagate(b).split(b, 3, 3)

    assert (rule(s), ours(s)) == (([[], ["4 by 3"]], 0), [2, 3])


def test_unswitching_keeps_the_predicate_on_the_slow_path():
    s, a, b = chain(1)
    s = s.split(b, 0, 5).split(b, 1, 3).propagate(b).parallelize(b, 0, "unswitch").inline(a, -1)

    assert rule(s) == ([["5 by 3"]] * 2, 0)
    assert all((iv.simulate(s, np.arange(n, dtype="f4")) == np.arange(n)).all() for n in (5, 24))


def test_a_merge_passes_the_mark_on():
    s, _, b = chain(2)
    s = s.split(b, 0, 5).merge(b, 1, 2).split(b, 1, 3).propagate(b)

    assert (rule(s), ours(s)) == (([["5 * n by 3"]] * 2, 0), [2, 2])


def test_a_split_that_divides_passes_the_mark_to_its_outer_part():
    s, _, b = chain(1)
    s = s.split(b, 0, 8).split(b, 1, 2).split(b, 1, 3).propagate(b)

    assert (rule(s), ours(s)) == (([["4 by 3"]] * 2, 0), [2, 2])


@pytest.mark.parametrize("length", [1, 3])
def test_a_vectorized_split_is_validated_once_for_its_whole_group(length):
    s, *tensors = chain(1, length)
    s = s.split(tensors[0], 0, 8, inner=False).split(tensors[0], 1, 4).propagate(tensors[0])
    s = s.parallelize(tensors[0], 2, "vectorize", tail="validate").inline_most()

    assert rule(s) == ([[]] * length, 1) and len(iv.split_checks(s).launch_checks) == 1
    # The validation passes at 25, and the last vector still overruns: the logical bound stays.
    assert [[b.name for b in p.kept] for p in iv.split_checks(s).plans.values()] == [
        ["iS0 upper"]
    ] * length
    for n in (32, 25):
        assert (iv.simulate(s, np.ones(n, "f4")) == -1).all()
    with pytest.raises(
        iv.InputError, match=r"width 4 must divide the extent ceildiv\(n, 8\).* n = 8"
    ):
        iv.simulate(s, np.ones(8, "f4"))


def test_the_proof_drops_a_predicate_that_the_rule_keeps():
    x = iv.tensor("x", ["m", "3*n"], "float32")
    s = iv.Schedule(iv.Fusion([x], [y := -x])).split(y, 0, 5).merge(y, 1, 2).split(y, 1, 3)

    assert (len(rule(s)[0][0]), ours(s)) == (1, [1])
