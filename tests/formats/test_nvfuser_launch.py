"""Threads past an axis's extent run too. The oracle here is a plain loop over a launch."""

import pickle
import random

import pytest
from oracles import box, python_value

import idxverify as iv
from idxverify.cli import main


def tiled(number, size, factor, outer="S", inner="threadIdx.x", flags=""):
    """T<number>, whose axis <number>0 is split into <number>1 and <number>2."""
    whole = f"iS{number}0{{{size}}}"
    loops = (
        f"i{outer}{number}1{{( ceilDiv({size}, {factor}) )}}, i{inner}{number}2{{{factor}}}{flags}"
    )
    return (
        f"T{number}_l_float[{loops}]\n logical domain : ({whole})\n"
        f"  Split: {whole} by factor {factor} -> {loops}\n loop domain : ({loops})\n"
    )


def visits(domain, conditions, sizes, factor, launch):
    """The elements that a `tiled` tensor takes, when its loops have the extents `launch`."""
    outer, inner = (axis.name.replace(".", "_") for axis in domain.loop)
    guard = str(iv.all_of(conditions)).replace(".", "_")
    points = box(**{outer: range(launch[0]), inner: range(launch[1])})
    return [p[outer] * factor + p[inner] for p in points if python_value(guard, p | sizes)]


def loop_extents(domain, sizes=()):
    return [python_value(axis.extent, sizes) for axis in domain.loop]


FOUR_AND_SIX = tiled(1, "i0", 4) + tiled(2, "i0", 6)
IN_BOUNDS = "iS11 * 4 + threadIdx.x < i0"


def test_the_smaller_of_two_extents_on_one_dimension_needs_a_guard():
    small, large = iv.read_nvfuser(FOUR_AND_SIX).values()

    verdict = iv.check_predicates(small, IN_BOUNDS)

    assert verdict.counterexample == {"i0": 5, "iS11": 0, "ithreadIdx.x12": 4}
    assert "element [4] is visited twice" in str(verdict)
    assert iv.check_predicates(small, [IN_BOUNDS, "threadIdx.x < 4"]).status == "proved"
    assert iv.check_predicates(large, "iS21 * 6 + threadIdx.x < i0").status == "proved"


def test_plans_and_rules_take_each_element_once_in_a_whole_launch():
    rng = random.Random(0)
    for _ in range(25):
        shapes = [(rng.choice(["i0", "i1", "7"]), rng.choice(["2", "5", "i2"])) for _ in range(3)]
        flags = rng.choice(["", "", "_p"])
        dump = "".join(
            tiled(k + 1, size, factor, "blockIdx.y", flags=flags * (k == 2))
            for k, (size, factor) in enumerate(shapes)
        )
        domain = iv.read_nvfuser(dump)["T1"]
        plan, rules = iv.plan_predicates(domain), iv.baseline_predicates(domain, rules="nvfuser")

        assert (plan.status, rules.verdict.status) == ("proved", "proved"), dump
        for sizes in box(i0=(1, 9), i1=(3, 20), i2=(1, 3, 33)):
            values = [[python_value(text, sizes) for text in shape] for shape in shapes]
            blocks = max(-(-size // factor) for size, factor in values)
            threads = max(factor for _, factor in values)
            threads += -threads % 32 if flags else 0
            size, factor = values[0]
            assert loop_extents(domain, sizes) == [blocks, threads], dump
            for conditions in (plan.conditions, [bound.condition for bound in rules.bounds]):
                seen = visits(domain, conditions, sizes, factor, (blocks, threads))
                assert seen == list(range(size)), (dump, sizes)


@pytest.mark.parametrize(
    ("dump", "threads"),
    [
        (tiled(1, 40, 20, flags="_p"), 32),
        (tiled(1, 64, 32, flags="_p"), 32),
        (tiled(1, 40, 20) + tiled(2, 40, 33, flags="_p"), 64),
        (tiled(1, 40, 20) + tiled(2, 40, 33, inner="threadIdx.y", flags="_p"), 20),
        (tiled(1, 40, 20) + tiled(2, 40, 40, inner="blockIdx.x"), 20),
        ("T2_l[ithreadIdx.x5{24}] = T1_l[iS4{24}];\n" + tiled(1, 40, 20), 24),
        (tiled(1, 40, 20) + "T2_l[rthreadIdx.x5{24}]\n root domain : (rS5{24})", 24),
    ],
    ids=["padded", "whole warp", "padded elsewhere", "y", "blocks", "in the math", "in a header"],
)
def test_a_dimension_is_the_largest_extent_bound_to_it_and_then_padded(dump, threads):
    assert loop_extents(iv.read_nvfuser(dump)["T1"]) == [2, threads]


def test_a_binding_counts_though_only_the_header_shows_it():
    dump = "T3_l[ithreadIdx.x5{4}]\n root domain : (iS5{4})\n" + tiled(2, 6, 6)

    assert loop_extents(iv.read_nvfuser(dump)["T3"]) == [6]


def test_an_assumption_on_another_tensors_size_can_spare_the_guard():
    dump = tiled(1, "i0", 4) + tiled(2, "i0", "i5")
    free, small = (iv.read_nvfuser(dump, assume)["T1"] for assume in ([], "i5 <= 4"))

    assert iv.check_predicates(free, IN_BOUNDS).counterexample["i5"] == 5
    assert iv.check_predicates(small, IN_BOUNDS).status == "proved"


def test_a_dimension_that_the_launch_chooses_holds_every_extent():
    four, chosen = iv.read_nvfuser(tiled(1, "i0", 4) + tiled(2, "i0", "blockDim.x")).values()

    assert iv.check_predicates(four, IN_BOUNDS).counterexample["blockDim.x"] == 5
    assert iv.check_predicates(four, [IN_BOUNDS, "threadIdx.x < 4"]).status == "proved"
    assert [bound.name for bound in iv.plan_predicates(chosen).kept] == ["iS20 upper"]


@pytest.mark.parametrize("beside", ["", tiled(3, "i0", "blockDim.x", inner="S")])
def test_block_dim_in_a_guard_is_the_size_of_the_launch(beside):
    small, large, *_ = iv.read_nvfuser(FOUR_AND_SIX + beside).values()

    assert iv.check_predicates(small, [IN_BOUNDS, "threadIdx.x < blockDim.x"]).status == "refuted"
    assert iv.check_predicates(large, "iS21 * blockDim.x + threadIdx.x < i0").status == "proved"


def test_a_hoisted_guard_keeps_idle_threads_out():
    domain = iv.read_nvfuser(tiled(1, 16, 4, "threadIdx.x", "S") + tiled(2, 6, 6))["T1"]
    plan = iv.plan_predicates(domain)

    assert visits(domain, plan.hoist("iS12"), {}, 4, (6, 4)) == list(range(16))
    assert visits(domain, plan.hoist("ithreadIdx.x11"), {}, 4, (6, 4)) == []
    assert plan.check_hoisted(1, "threadIdx.x < 4").status == "proved"
    assert plan.check_hoisted(1, "threadIdx.x < 5").counterexample["ithreadIdx.x11"] == 4


def test_two_loops_of_a_tensor_on_one_dimension_are_refused():
    with pytest.raises(iv.InputError, match=r"binds both ithreadIdx.x11 and ithreadIdx.x12"):
        iv.read_nvfuser(tiled(1, 16, 4, outer="threadIdx.x"))


def test_a_broadcast_leaves_a_shared_dimension_to_the_other_loop():
    axes = "bthreadIdx.x1{1}, ithreadIdx.x2{4}"
    domain = iv.read_nvfuser(f"T1_l[{axes}]\n root domain : ({axes})\n" + tiled(2, 6, 6))["T1"]

    assert loop_extents(domain) == [1, 6]
    assert iv.check_predicates(domain, "threadIdx.x < 4").status == "proved"


def test_a_domain_with_idle_threads_is_simulated_and_pickled():
    domain = pickle.loads(pickle.dumps(iv.read_nvfuser(FOUR_AND_SIX)["T1"]))

    assert loop_extents(domain, {"i0": 9}) == [3, 6]
    assert iv.simulate(domain, sizes={"i0": 9}).tolist() == [1] * 9


def test_one_chosen_tensor_still_sees_the_bindings_of_the_others(tmp_path, capsys):
    (path := tmp_path / "dump.txt").write_text(FOUR_AND_SIX)
    check = ["check", str(path), "--tensor", "T1", "--syntax", "c"]

    assert main([*check, "--guard", IN_BOUNDS]) == 1
    assert main([*check, "--guard", f"{IN_BOUNDS} && threadIdx.x < 4"]) == 0
    assert main(check) == 0
    assert "if (ithreadIdx.x12 < 4 && " in capsys.readouterr().out
