"""The checker against brute force on random programs, and against faults planted at random."""

import inspect
import textwrap
from collections import Counter

import mutations
import pytest
import random_programs
from schedules import CASES
from workloads import WORKLOADS

from idxverify.check import barriers, execution, races, separation, unwritten

PROGRAMS = range(100)

# In each, a function of the checker and a change to its text that lets a fault through.
BUGS = {
    "turns are never compared": (separation, "unseparated", "if level >=", "if False and level >="),
    "an empty loop's barrier counts": (separation, "_passes", "< 1)", "< -9)"),
    "an untaken barrier counts": (separation, "_passes", "_any(negate(test),", "_any(FALSE,"),
    "blocks are ordered": (races, "_unordered", "if differ(blocks) is not FALSE", "if False"),
    "parallel loops are ordered": (races, "_unordered", '== "parallel"', '== "none"'),
    "a later write will do": (unwritten, "_precedes", "written_at < read_at", "True"),
    "all memory is private": (execution, "on_one_copy", "is_private(buffer, axis)", "True"),
    "branches never part threads": (barriers, "_reached_by_all", "*context.branches, ", "*(), "),
}


# The first seed that shows each, to save searching. Find them again if the generator changes.
SEEDS = dict(zip(BUGS, (352, 78, 283, 23, 0, 5, 2, 58), strict=True))


def test_reports_on_random_programs_agree_with_brute_force():
    outcomes = Counter()
    for seed in PROGRAMS:
        lines, wrong = random_programs.trial(seed)
        assert not wrong, f"seed {seed}: {wrong}"
        outcomes.update(line[1:] for line in lines)

    assert outcomes["right", "proved"] > 400 and outcomes["faulty", "refuted"] > 150
    assert outcomes["right", "unknown"] + outcomes["faulty", "unknown"] < outcomes.total() / 25


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_the_checker_is_found_by_brute_force(bug, monkeypatch):
    module, name, old, new = BUGS[bug]
    function, scope = getattr(module, name), dict(vars(module))
    text = textwrap.dedent(inspect.getsource(function))
    assert text.count(old) == 1
    exec(text.replace(old, new), scope)
    monkeypatch.setattr(function, "__code__", scope[name].__code__)

    assert "falsely proved" in random_programs.trial(SEEDS[bug])[1]


def test_a_fault_that_changes_a_result_never_runs_and_is_mostly_refuted():
    trials = [mutations.trial(seed, (*CASES, *WORKLOADS)) for seed in range(280)]
    harmful = Counter(outcome for _, outcome in trials if outcome != "harmless")

    assert harmful.total() >= 200 and not harmful["ran"]
    assert harmful["refuted"] >= 0.95 * harmful.total()
    assert {kind for kind, outcome in trials if outcome == "refuted"} == mutations.FAULTS.keys()
