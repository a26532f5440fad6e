import dataclasses

import pytest
from differential import trial

import idxverify as iv

SEEDS = range(300)


def test_random_expressions_keep_their_value_and_get_sound_verdicts():
    assert {trial(seed) for seed in SEEDS} <= {"proved", "refuted", "unknown"}


def truncating_simplify(text, assume):
    return str(iv.simplify(text, assume)).replace("ceildiv", "truncdiv")


def credulous_prove(claim, assume, budget):
    return dataclasses.replace(iv.prove(claim, assume, budget=budget), status="proved")


@pytest.mark.parametrize(
    ("planted", "found"),
    [
        ({"simplify": truncating_simplify}, "changed value"),
        ({"prove": credulous_prove}, "wrong verdict"),
    ],
)
def test_a_planted_bug_is_found(planted, found):
    assert any(trial(seed, **planted).startswith(found) for seed in SEEDS)
