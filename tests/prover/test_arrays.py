import itertools
import json
import random

import pytest

import idxverify as iv
from idxverify.cli import main
from idxverify.prover.arrays import distance

GATHER = ["all(0 <= I[u] < m for u in range(k))", "0 <= t < k"]
OFFSETS = ["all(P[u] <= P[u + 1] for u in range(b))", "P[0] == 0", "P[b] == n", "0 <= s < b"]


@pytest.mark.parametrize(
    ("claim", "assume"),
    [
        ("I[t] < m", GATHER),
        ("0 <= I[t] * d + j < m * d", [*GATHER, "0 <= j < d"]),
        ("J[I[t]] >= 0", [*GATHER, "all(J[v] >= 0 for v in range(m))"]),
        ("0 <= P[s] + j < n", [*OFFSETS, "0 <= j < P[s + 1] - P[s]"]),
        ("P[s + 1] <= P[r]", [*OFFSETS, "s < r < b"]),
        ("P[b] - P[0] >= b", ["all(P[u - 1] < P[u] for u in range(1, b + 1))", "b >= 0"]),
        ("P[s] <= s * L", ["all(0 <= P[u + 1] - P[u] <= L for u in range(b))", *OFFSETS[1:]]),
        (
            "T[i, j] < p",
            ["all(T[u, v] < p for u in range(b) for v in range(c))", "0 <= i < b", "0 <= j < c"],
        ),
        ("I[2 * t] < m", ["all(I[u] < m for u in range(2 * k) if u % 2 == 0)", "0 <= t < k"]),
        ("I[t] < m", ["all(0 <= I[u] < m for u in range(4096))", "0 <= t < 4096"]),
        ("all(v < 6 for u in range(3) if u != 0 for v in range(6 // u))", []),
        (
            "T[i * c + j] < p",
            [
                "all(T[u * c + v] < p for u in range(b) for v in range(c))",
                "0 <= i < b",
                "0 <= j < c",
            ],
        ),
        (
            "P[s] >= 0",
            [
                "all(P[u + 1] == P[u] + L[u] for u in range(b))",
                "all(L[u] >= 0 for u in range(b))",
                *OFFSETS[1:],
            ],
        ),
        ("all(P[u] <= n for u in range(b))", OFFSETS),
    ],
)
def test_what_follows_from_a_fact_on_an_array_is_proved_and_audited(claim, assume):
    assert iv.audit(iv.prove(claim, assume)).status == "proved"


def test_a_counterexample_holds_whole_small_arrays():
    verdict = iv.prove("P[s] < n", [*OFFSETS, "b >= 2"])
    point = verdict.counterexample
    offsets = [point[f"P[{u}]"] for u in range(point["b"] + 1)]

    assert offsets == sorted(offsets) and offsets[point["s"]] == offsets[-1] == point["n"]
    assert len(point) == len(offsets) + 3 == 6
    assert OFFSETS[0] in str(verdict) and OFFSETS[0] in verdict.to_dict()["assumptions"]


def test_a_read_past_a_long_array_is_refuted():
    point = iv.prove("I[t + 1] < m", [*GATHER, "k == 500"]).counterexample

    assert point["t"] == 499 and point["I[500]"] >= point["m"]
    assert all(0 <= point[f"I[{u}]"] < point["m"] for u in range(500))


def test_a_fact_says_nothing_past_its_range_nor_of_a_zero_divisor():
    assert iv.prove("I[t + 1] < m", GATHER).status == "refuted"
    assert iv.prove("I[t // d] < m", [*GATHER, "d >= 0"]).counterexample["d"] == 0


def test_overflow_and_simplification_use_facts_on_arrays():
    assert iv.prove_fits("I[t] * 64", "int32", [*GATHER, "m < 2**20", "k < 99"]).status == "proved"
    assert iv.prove_fits("I[t] * 64", "int32", [*GATHER, "m < 2**30", "k < 99"]).status == "refuted"
    assert str(iv.simplify("I[t] % m", GATHER)) == "I[t]"


@pytest.mark.parametrize(
    ("fact", "says"),
    [
        ("all(I[u] > 0 for u in I)", "range"),
        ("all(I[u] > 0 for u in range(u))", "two meanings"),
        ("k > 0 and all(I[u] > 0 for u in range(k))", "whole assumption"),
        ("all(I[u] for u in range(k))", "condition"),
        ("all(0 < I[u] < 1 for u in range(3))", "No values"),
    ],
)
def test_a_fact_that_cannot_be_used_is_refused(fact, says):
    with pytest.raises(iv.InputError, match=says):
        iv.prove("x == x", [fact])


def test_the_command_takes_facts_on_arrays(capsys):
    assert (
        main(["prove", "I[t] < m - 1", "--assume", GATHER[0], "--assume", GATHER[1], "--json"]) == 1
    )
    assert json.loads(capsys.readouterr().out)["counterexample"] == {
        "I[0]": 0,
        "k": 1,
        "m": 1,
        "t": 0,
    }


def is_sound(seed):
    """Against every array of four small elements."""
    rng = random.Random(seed)

    def element(*indices):
        return f"P[{rng.choice(indices)}]"

    def order():
        return rng.choice(("<=", "<", ">=", "!="))

    body = f"P[u] {order()} {rng.choice(('P[u + 1]', 'P[u + 1]', 'P[u + 1] - 1', 'u'))}"
    facts = [
        f"all({body} for u in range({rng.choice(('b', '1, b', 'b - 1'))}))",
        "0 <= s <= t <= b <= 3",
    ]
    slack = rng.choice(("0", "0", "s - t", "-1"))
    claim = f"{element('s', '0')} {order()} {element('t', 'b')} + {slack}"
    verdict = iv.prove(claim, facts)

    def holds(text, values):
        return eval(text, {"all": all, "range": range, "__builtins__": {}} | values)

    if (point := verdict.counterexample) is not None:
        values = point | {"P": [point.get(f"P[{u}]", 0) for u in range(5)]}
        return all(holds(fact, values) for fact in facts) and not holds(claim, values)
    every = (
        {"s": s, "t": t, "b": b, "P": array}
        for s, t, b in itertools.combinations_with_replacement(range(4), 3)
        for array in itertools.product(range(3), repeat=4)
    )
    return verdict.status == "proved" and all(holds(claim, v) for v in every if holds(facts[0], v))


def test_random_claims_on_arrays_are_decided_as_brute_force_has_them():
    assert [seed for seed in range(40) if not is_sound(seed)] == []


def test_a_step_that_is_taken_on_trust_is_caught(monkeypatch):
    monkeypatch.setattr(distance, "decide", lambda query, budget: iv.Verdict("proved", "", ""))

    assert not all(map(is_sound, range(40)))
