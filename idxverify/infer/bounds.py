"""Whether each access of a function stays within its buffer: two of the checker's obligations."""

from dataclasses import replace

from idxverify.check.bounds import in_bounds
from idxverify.check.division import is_defined
from idxverify.check.survey import Survey
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.infer.programs import Assumptions, assuming
from idxverify.infer.ragged import find_ragged, with_offsets_in_range
from idxverify.ir import Program
from idxverify.prover import DEFAULT_BUDGET


def check_bounds(
    function: Program, assume: Assumptions = (), *, budget: int = DEFAULT_BUDGET
) -> Verdict:
    """Decide whether every index that is reached is defined and within its buffer."""
    function = assuming(function, assume, budget)
    verdict = _all_in_bounds(function, budget)
    if verdict.status != "proved" and (ragged := find_ragged(function)):
        return _all_in_bounds(with_offsets_in_range(function, ragged), budget)
    return verdict


def _all_in_bounds(function: Program, budget: int) -> Verdict:
    sites = Survey(function, budget).sites
    steps = (step for site in sites for check in (is_defined, in_bounds) for step in check(site))
    verdict = all_hold(f"every access of {function.name} is in bounds", steps)
    return replace(
        verdict,
        assumptions=function.assumptions,
        array_facts=function.array_facts,
        requires=function.requires,
    )
