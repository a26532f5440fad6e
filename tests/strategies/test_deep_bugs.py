"""Bugs that each need three particular transforms in a row, which `domains()` must come upon."""

import pytest
from hypothesis import Phase, given, seed, settings

from idxverify.expr import Op
from idxverify.strategies import domains


def kind_of(step):
    name = type(step).__name__.lower()
    if name != "split":
        return name
    extent = step.inputs[0].extent
    divides = step.factor.value == 1 or (
        extent.op is Op.CONST and not extent.value % step.factor.value
    )
    return "even split" if divides else "uneven split"


def has_chain(domain, kinds):
    """Each takes an axis that the one before it has made."""
    ends = [step for step in domain.transforms if kind_of(step) == kinds[0]]
    for kind in kinds[1:]:
        made = {axis for step in ends for axis in step.outputs}
        ends = [x for x in domain.transforms if kind_of(x) == kind and made.intersection(x.inputs)]
    return bool(ends)


BUGS = [
    ("uneven split", "merge", "uneven split"),
    ("uneven split", "resize", "merge"),
    ("merge", "uneven split", "resize"),
    ("resize", "uneven split", "uneven split"),
    ("merge", "resize", "uneven split"),
]


def failure(kinds, number, phases):
    found = []

    @seed(number)
    @settings(max_examples=100, phases=phases, derandomize=False)
    @given(domains())
    def rule_holds(domain):
        if has_chain(domain, kinds):
            found.append(domain)
            raise AssertionError

    with pytest.raises(AssertionError):
        rule_holds()
    return found[-1]


@pytest.mark.parametrize("kinds", BUGS, ids=", ".join)
def test_a_bug_is_found_within_a_hundred_examples_at_each_of_ten_seeds(kinds):
    assert all(has_chain(failure(kinds, number, [Phase.generate]), kinds) for number in range(10))


def test_it_shrinks_to_little_more_than_its_three_transforms():
    assert len(failure(BUGS[0], 0, [Phase.generate, Phase.shrink]).transforms) <= 4
