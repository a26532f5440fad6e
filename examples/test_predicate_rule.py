"""A rule that knows of splits but not of resizes. Under pytest it fails, and shows the gap."""

from hypothesis import given, settings

from idxverify.strategies import domains
from idxverify.testing import assert_predicates


@settings(deadline=None)
@given(domains(transforms=["split", "resize"]))
def test_guarding_the_logical_axes_and_the_inputs_of_splits_is_enough(domain):
    split = [step.inputs[0] for step in domain.transforms if step.label == "split"]
    assert_predicates(domain, [f"0 <= {a.name} < {a.extent}" for a in (*domain.logical, *split)])
