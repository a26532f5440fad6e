"""A transform without theorems is taken at its word for nothing but the index that it computes."""

import numpy as np
import pytest

import idxverify as iv
from idxverify.api import variants_of
from idxverify.domain import SIDES, Lemma, Split, Transform
from idxverify.domain.laws import PROVED_TRANSFORMS
from idxverify.domain.transforms import inside
from idxverify.expr import const
from proofs.transforms import _one_of_each


class Flip(Transform):
    """A correct one. Its lemmas say that it keeps an index within its axis."""

    def output_extents(self):
        return (self.inputs[0].extent,)

    def to_inputs(self, index, size):
        return (size(self.inputs[0].extent) - 1 - index[0],)

    def to_outputs(self, index, size):
        return Flip.to_inputs(self, index, size)

    def lemmas(self):
        for a, b in (self.inputs + self.outputs, self.outputs + self.inputs):
            for side in SIDES:
                yield Lemma((a, side), (), inside, guards=tuple((b, s) for s in SIDES))


class Halve(Flip):
    """Two iterations take each element of the first half."""

    def to_inputs(self, index, size):
        return (index[0] // 2,)

    def to_outputs(self, index, size):
        return (index[0],)


class Shift(Flip):
    """Its maps undo each other, but its lemmas and its relation are false."""

    def to_inputs(self, index, size):
        return (index[0] + 1,)

    def to_outputs(self, index, size):
        return (index[0] - 1,)

    def relation(self):
        return [self.inputs[0].index == self.outputs[0].index]


class Shrink(Flip):
    def output_extents(self):
        return (self.inputs[0].extent - 1,)


class Overlapping(Split):
    def to_inputs(self, index, size):
        return (index[0] + index[1],)


def through(kind, *parameters):
    domain = iv.Domain(["n"])
    return domain._then(kind(domain.loop, (), *parameters))


WRONG_INVERSES = {"own": through(Halve), "subclass": through(Overlapping, const(4))}


def test_the_trusted_transforms_are_those_that_have_theorems():
    assert {type(domain.transforms[0]) for _, domain in _one_of_each()} == PROVED_TRANSFORMS


def test_a_correct_transform_is_proved_and_runs():
    domain = through(Flip).split(0, 4)
    plan = iv.plan_predicates(domain)

    assert len(plan.kept) == 1 and plan.coverage.status == "proved"
    assert iv.check_predicates(domain, plan.kept).status == "proved"
    assert variants_of(domain).first.report.status == "proved"
    np.testing.assert_array_equal(iv.simulate(domain, sizes={"n": 7}), [1] * 7)


@pytest.mark.parametrize("name", WRONG_INVERSES)
def test_a_kernel_through_a_wrong_inverse_is_refuted_and_never_runs(name):
    domain = WRONG_INVERSES[name]

    report = variants_of(domain).first.report

    [once] = (verdict for verdict in report.obligations if "exactly once" in verdict.statement)
    assert once.status == "refuted" and "is written here, and also" in once.details[0]
    with pytest.raises(iv.ScheduleError, match="not proved safe"):
        iv.simulate(domain, sizes={"n": 8})


@pytest.mark.parametrize("name", WRONG_INVERSES)
def test_a_wrong_inverse_proves_neither_coverage_nor_predicates(name):
    plan = iv.plan_predicates(domain := WRONG_INVERSES[name])

    for verdict in (plan.coverage, iv.check_predicates(domain, plan.kept)):
        assert verdict.status == "unknown" and "undo each other" in str(verdict)


def test_a_false_lemma_drops_no_predicate():
    plan = iv.plan_predicates(domain := through(Shift))

    assert [bound.name for bound in plan.kept] == ["iS0 upper"]
    assert plan.coverage.status == "refuted"
    assert iv.check_predicates(domain, []).status == "refuted"
    np.testing.assert_array_equal(iv.simulate(domain, sizes={"n": 3}), [0, 1, 1])


def test_an_extent_that_may_be_zero_is_refused():
    with pytest.raises(iv.InputError, match="may give an extent below 1"):
        iv.plan_predicates(through(Shrink))


def test_c_division_is_refused_only_if_the_transform_divides():
    assert iv.plan_predicates(through(Flip), "trunc").kept == ()
    with pytest.raises(iv.InputError, match="divides an index"):
        iv.plan_predicates(through(Halve), "trunc")
