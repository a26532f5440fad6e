import pickle
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import find, given, settings
from oracles import box, changed_points
from random_fusions import judge
from schedules import CASES, inlined_broadcast
from workloads import WORKLOADS, assert_same

import idxverify as iv
from idxverify.strategies import domains, expressions, schedules
from idxverify.testing import assert_predicates, assert_proved, assert_same_result

EVERY_KIND = ["split", "merge", "resize", "reorder", "swizzle"]


def rebuilt(value):
    return eval(repr(value), {"iv": iv, "np": np})


def logical_guards(domain):
    return [f"0 <= {axis.name} < {axis.extent}" for axis in domain.logical]


@given(expressions() | expressions(conditions=True))
def test_an_expression_survives_printing_pickling_and_simplifying(expr):
    assert iv.parse(str(expr)) is expr and pickle.loads(pickle.dumps(expr)) is expr
    assert not changed_points(expr, iv.simplify(expr), box(i=(-3, 0, 7), j=(-1, 2), n=(1, 4)))


@given(domains(transforms=EVERY_KIND))
def test_a_plan_is_right_and_its_domain_can_be_rebuilt(domain):
    assert_predicates(domain, iv.plan_predicates(domain).kept)
    for twin in (rebuilt(domain), pickle.loads(pickle.dumps(domain))):
        assert (str(twin), repr(twin.bounds)) == (str(domain), repr(domain.bounds))


@given(schedules())
def test_a_schedule_that_is_rebuilt_or_unpickled_fares_the_same_and_is_never_wrong(schedule):
    twins = schedule, rebuilt(schedule), pickle.loads(pickle.dumps(schedule))

    outcomes = {judge(twin, random.Random(0))[0] for twin in twins}

    assert len(outcomes) == 1 and "wrong" not in outcomes


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_repr_of_a_fusion_builds_it(name):
    workload, arrays = WORKLOADS[name], WORKLOADS[name].arrays(0)

    result = iv.simulate(iv.Schedule(rebuilt(workload.fusion())), *arrays)

    assert_same(result, workload.function(np, *arrays))


def test_guarding_only_the_logical_axes_is_refuted_by_a_small_domain():
    def is_refuted(domain):
        return iv.check_predicates(domain, logical_guards(domain)).status == "refuted"

    smallest = find(domains(), is_refuted, settings=settings(max_examples=300))

    assert len(smallest.transforms) <= 3


def test_the_example_finds_the_missing_predicate_on_a_resize():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "test_predicate_rule.py"))
    [test] = (value for name, value in example.items() if name.startswith("test_"))

    with pytest.raises(AssertionError, match=r"(?s)to mend it.*\.resize\("):
        test()


def test_a_failure_carries_lines_that_reproduce_it(capsys):
    domain = iv.Domain([128]).split(0, 4, inner=False).resize(1, 0, 32)
    failures = {
        "visited twice": lambda: assert_predicates(domain, logical_guards(domain)),
        "at i = 1": lambda: assert_proved("i // 2 * 2 == i", "i >= 0"),
    }
    for finding, failing in failures.items():
        with pytest.raises(AssertionError, match=finding) as failure:
            failing()
        exec(str(failure.value).partition("To reproduce:")[2], {})

        assert finding in capsys.readouterr().out


def test_a_result_that_differs_is_caught(monkeypatch):
    assert_same_result(schedule := inlined_broadcast())
    assert_same_result(CASES["mean across blocks"][0], {"m": 9})

    def off_by_one(target, *arrays, sizes):
        return iv.simulate(target, *arrays, sizes=sizes) + (target is schedule)

    monkeypatch.setattr("idxverify.testing.simulate", off_by_one)
    with pytest.raises(AssertionError, match=r"(?s)Output 0 has .* at \(0, 0\).*\.inline\("):
        assert_same_result(schedule)


def test_an_unknown_kind_is_refused():
    with pytest.raises(iv.InputError, match="some of"):
        domains(transforms=["tile"])


def test_the_sizes_for_a_comparison_keep_to_a_gpus_limits():
    x = iv.tensor("x", ["m", "m", "m"], "float32")
    y = iv.pad(iv.reshape(x, [-1, x.shape[2]]), [(0, 0), (0, 1)])
    schedule = iv.Schedule(iv.Fusion([x], [y])).merge(y, 0, 1).parallelize(y, 0, "threadIdx.x")

    assert_same_result(schedule)
    with pytest.raises(iv.InputError, match="1024"):
        assert_same_result(schedule, {"m": 10})
