"""Putting a verdict's proof before the auditor, and wording what it finds."""

from dataclasses import replace
from functools import partial

from idxverify.auditor import Finding, check_proof
from idxverify.errors import InputError
from idxverify.evidence.solver import DEFAULT_BUDGET, check_budget, interruptibly
from idxverify.evidence.verdict import Verdict
from idxverify.prover.prove import recorded


def audit(verdict: Verdict, *, budget: int = DEFAULT_BUDGET) -> Verdict:
    """Have Z3 alone check a proof, step by step. A refuted audit names the step that is false.

    A verdict that is not proved has no proof to check, and comes back as it is.
    """
    check_budget(budget)
    if not isinstance(verdict, Verdict):
        raise InputError(f"audit takes a Verdict, not {type(verdict).__name__}.")
    if verdict.status != "proved":
        return verdict
    if not verdict.queries:
        raise InputError(f"This verdict has no steps to audit: it was reached by {verdict.method}.")
    steps, undecided = 0, None
    for query in dict.fromkeys(verdict.queries):
        _, proof = recorded(query, budget)
        finding = interruptibly(partial(check_proof, query, proof, budget=budget))
        steps += finding.steps
        if finding.point is not None:
            return _fault(verdict, finding)
        if not finding.confirmed and undecided is None:
            undecided = _doubt(verdict, finding, budget)
    if undecided is not None:
        return undecided
    counted = "1 step" if steps == 1 else f"{steps} steps"
    return replace(verdict, method=f"Z3 alone, which checked {counted}")


def _fault(verdict: Verdict, finding: Finding) -> Verdict:
    assert finding.step is not None and finding.point is not None
    return Verdict(
        "refuted",
        f"step {finding.number} of the proof: {finding.step.claim}",
        "the audit",
        finding.step.assumptions,
        dict(sorted(finding.point.items())),
        (f"so this is not proved, and the fault is idxverify's: {verdict.statement}",),
        queries=(finding.step,),
    )


def _doubt(verdict: Verdict, finding: Finding, budget: int) -> Verdict:
    assert finding.step is not None
    detail = f"Z3 neither confirms nor refutes step {finding.number}: {finding.step.claim}"
    method = f"the audit's budget of {budget} Z3 steps"
    return replace(verdict, status="unknown", method=method, details=(detail,))
