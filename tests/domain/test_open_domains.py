"""Walking and naming a domain, and taking steps of one's own."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from host import run_on_host

import cuda_backend
import idxverify as iv
from idxverify.api import variants_of
from idxverify.expr import evaluate

SIDES = ("lower", "upper")


@dataclass(frozen=True)
class Skew(iv.Transform):
    by: iv.Expr

    def output_extents(self):
        return tuple(axis.extent for axis in self.inputs)

    def to_inputs(self, index, size):
        return index[0], (index[1] + size(self.by + 1) * index[0]) % size(self.inputs[1].extent)

    def to_outputs(self, index, size):
        return index[0], (index[1] - size(self.by + 1) * index[0]) % size(self.inputs[1].extent)


class Spread(iv.Transform):
    """Only every second step is within the axis, as far as the way back goes."""

    def output_extents(self):
        return (2 * self.inputs[0].extent,)

    def to_inputs(self, index, size):
        return (index[0] // 2,)

    def to_outputs(self, index, size):
        return (2 * index[0],)


class Reverse(iv.Transform):
    slack = 0

    def output_extents(self):
        return (self.inputs[0].extent + 2,)

    def to_inputs(self, index, size):
        return (size(self.inputs[0].extent) - index[0],)

    to_outputs = to_inputs

    def lemmas(self):
        for side, other in itertools.permutations(SIDES):
            conclusion, premise = (self.inputs[0], side), (self.outputs[0], other)
            yield iv.Lemma(conclusion, (premise,), lambda least: least - 1 + self.slack)


class Boastful(Reverse):
    slack = 1


class Empty(Reverse):
    def output_extents(self):
        return (self.inputs[0].extent - 1,)


class Branching(Reverse):
    def to_inputs(self, index, size):
        return (index[0] if index[0] > 1 else 1 - index[0],)


class WithoutSize(Reverse):
    def to_inputs(self, index, size):
        return (self.inputs[0].extent - index[0],)


class OneBareLemma(Reverse):
    def lemmas(self):
        return next(super().lemmas())


class DividesByASize(Reverse):
    def to_inputs(self, index, size):
        n = size(self.inputs[0].extent)
        return (n - index[0] + index[0] // (n // 4) - index[0] // (n // 4),)


class DividesByTheIndex(Reverse):
    def to_inputs(self, index, size):
        return (size(self.inputs[0].extent) - index[0] + 0 % index[0],)


class RoundsDown(iv.Split):
    lemmas = iv.Transform.lemmas

    def output_extents(self):
        return self.inputs[0].extent // 4 + 1, iv.parse("3")


def test_a_walk_leads_from_a_loop_to_its_logical_axis_and_back():
    domain = iv.Domain(["m", "n"]).merge(0, 1).resize(0, 1, 2).split(0, 4)

    split = domain.made_by(domain.loop[0])
    resize = domain.made_by(split.near[0])

    assert isinstance(split, iv.Split) and isinstance(resize, iv.Resize)
    assert isinstance(merge := domain.used_by("iS0"), iv.Merge) and merge.far == resize.near
    assert domain.made_by("iS1") is None and domain.used_by(domain.axis("iS5")) is None
    with pytest.raises(iv.InputError, match="belongs to another domain"):
        domain.made_by(iv.Domain(["m"]).loop[0])


@pytest.mark.parametrize(
    ("kind", "axes", "parameters"), [(Skew, (0, 1), {"by": "k"}), (Reverse, (1,), {})]
)
def test_a_plan_through_a_step_of_ones_own_agrees_with_brute_force(kind, axes, parameters):
    domain = iv.Domain(["m", "n"]).apply(kind, *axes, **parameters).split(1, 3).split(0, 2)
    conditions = iv.plan_predicates(domain).conditions

    for m, n, k in itertools.product((1, 3), (1, 4, 5), (-2, 3)):
        sizes, visited = {"m": m, "n": n, "k": k}, []
        for at in itertools.product(*(range(evaluate(a.extent, sizes)) for a in domain.loop)):
            point = sizes | {axis.name: i for axis, i in zip(domain.loop, at, strict=True)}
            if all(evaluate(condition, point) for condition in conditions):
                visited.append(tuple(evaluate(domain.indices[a], point) for a in domain.logical))
        assert sorted(visited) == list(itertools.product(range(m), range(n)))


def test_a_proved_lemma_is_used_by_the_planner():
    domain = iv.Domain(["n"]).apply(Reverse, 0).resize(0, -1, -1)

    plan = iv.plan_predicates(domain)

    assert not plan.kept and plan.verdict("iS0 upper").method == "follows from the loop ranges"


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Spread, "to_outputs must undo to_inputs, which fails at iS1 = 1"),
        (Boastful, "a lemma says that .* on the lower side of iS0, which fails at"),
        (Empty, "its extents must be at least 1, which fails at n = 1"),
        (Branching, "Branching cannot be applied"),
        (Skew, "Skew cannot be applied to these loops: .*'by'"),
        (WithoutSize, r"through size\(\)"),
        (OneBareLemma, "must yield Lemma objects"),
        (DividesByASize, "must be defined at any index"),
        (DividesByTheIndex, "must be defined at any index"),
        (iv.Merge, "Merge cannot be applied"),
        (int, "a subclass of Transform itself"),
    ],
)
def test_a_planted_bug_is_refused_at_the_first_use(kind, message):
    with pytest.raises(iv.InputError, match=message):
        iv.Domain(["n"]).apply(kind, 0)


@pytest.mark.parametrize("kind", [DividesByASize, DividesByTheIndex])
def test_a_map_that_may_be_undefined_proves_nothing_even_if_it_gets_past_apply(kind):
    plain = iv.Domain(["n"])
    domain = plain._then(kind(plain.loop, ()))

    for use in (iv.plan_predicates, iv.simulate, lambda d: iv.check_predicates(d, [])):
        with pytest.raises(iv.InputError, match="may be undefined"):
            use(domain)


def test_a_step_leaves_elements_out_only_if_it_says_so():
    class Slices(RoundsDown):
        slices = True

    with pytest.raises(iv.ScheduleError, match="each element must have a loop point"):
        iv.Domain(["n"]).apply(RoundsDown, 0, factor=3)
    plan = iv.plan_predicates(iv.Domain(["n"]).apply(Slices, 0, factor=3))
    assert plan.coverage.status == "refuted"


def test_a_schedule_takes_it_and_propagates_it():
    x = iv.tensor("x", ["m", "n"], "float32")
    y = (t := x * 2) + 1
    s = iv.Schedule(iv.Fusion([x], [y])).apply(y, Skew, 0, 1, by="k").split(y, 1, 4).propagate(y)
    s, data = s.inline(t, 2), np.float32(np.arange(15).reshape(3, 5))

    np.testing.assert_array_equal(iv.simulate(s, data, sizes={"k": 2}), data * 2 + 1)
    np.testing.assert_array_equal(run_on_host(s, data, sizes={"k": -3}), data * 2 + 1)
    assert ".apply(t2, Skew, 0, 1, by='k')" in repr(s)


def test_steps_with_other_parameters_are_not_alike():
    steps = (iv.Domain(["m", "n"]).apply(Skew, 0, 1, by=by).transforms[0] for by in (1, 1, 2))

    first, same, other = (step.kind for step in steps)

    assert first == same != other


def test_names_reach_plans_and_guards_in_c():
    domain = iv.Domain(["n"]).name_loops(["item"]).split("item", 8).name_loops(["block", "lane"])

    assert [bound.name for bound in iv.plan_predicates(domain).kept] == ["item upper"]
    right = iv.check_predicates(domain, "block < n / 8 || lane < n % 8", syntax="c")
    assert right.status == "proved"
    wrong = iv.check_predicates(domain, "(block << 3) + lane <= n", syntax="c")
    assert wrong.counterexample == {"n": 1, "block": 0, "lane": 1}


def test_no_condition_in_c_is_dropped():
    conditions = iter(["iS0 < n", iv.parse("iS2 < 1")])

    with pytest.raises(iv.InputError, match="each condition is a string"):
        iv.check_predicates(iv.Domain(["n"]).split(0, 4), conditions, syntax="c")


def test_no_two_buffers_have_one_name():
    x = iv.tensor("x", ["n"], "float32")
    outputs = [(x * 2).named("out1"), x + 1, (x - 1).named("x")]

    program = variants_of(iv.Schedule(iv.Fusion([x], outputs))).first.program

    assert [buffer.name for buffer in program.outputs] == ["out1", "out1_2", "x_2"]


def test_a_guard_is_pasted_with_cudas_own_names():
    domain = iv.Domain(["n"]).split(0, 8).name_loops(["blockIdx.x", "threadIdx.x"])

    guards = (f"blockIdx.x * blockDim.x + threadIdx.x {sign} n" for sign in ("<", "<="))

    statuses = [iv.check_predicates(domain, guard, syntax="c").status for guard in guards]
    assert statuses == ["proved", "refuted"]


def test_names_reach_reports_and_the_cuda_text_as_text():
    x = iv.tensor("x", ["m", "n"], "float32")
    y = ((t := (x * 2).named("twice */ x")) + 1).named("result")
    s = iv.Schedule(iv.Fusion([x], [y])).split(y, 1, 4).parallelize(y, 2, "unroll").propagate(y)
    s = s.inline(t, 2).name_loops(y, ["row", "int", "sweep"])

    kernel = cuda_backend.compile(s, "sm_90")

    assert "every access to result is" in str(kernel.report) and "twice */ x" in str(kernel.report)
    assert "row_" in kernel.source and "*/" not in kernel.source and kernel.cubin
    data = np.float32(np.arange(10).reshape(2, 5))
    np.testing.assert_array_equal(run_on_host(eval(repr(s)), data), data * 2 + 1)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a"], "a name or None for each"),
        (["a", "a"], "names a size or another axis"),
        (["n", None], "names a size or another axis"),
        (["two words", None], "is a word"),
        (["warpSize", None], "is a word"),
        (["min", None], "is a word"),
        (["iS7", None], "is a word"),
    ],
)
def test_a_bad_name_is_refused(names, message):
    with pytest.raises(iv.ScheduleError, match=message):
        iv.Domain(["m", "n"]).name_loops(names)


def test_an_xor_swizzle_of_two_symbolic_sizes_runs_just_where_it_is_a_bijection():
    domain = iv.Domain(["m", "n"]).swizzle("xor", 0, 1).split(1, 3)

    for m, n in itertools.product(range(1, 10), range(1, 17)):
        if all(x ^ y < n for x in range(m) for y in range(n)):
            assert (iv.simulate(domain, sizes={"m": m, "n": n}) == 1).all()
        else:
            with pytest.raises(iv.InputError, match="m <= n & -n"):
                iv.simulate(domain, sizes={"m": m, "n": n})
