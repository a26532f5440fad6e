import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from oracles import verdict_is_sound
from random_claims import Terms, borderline_claim, points_for, random_facts

import idxverify as iv
from idxverify.arith import Scope

UNRELATED = [f"{k} <= x{k} < y{k}" for k in range(20)]
OTHER_LOOPS = [f"0 <= k{k} < n" for k in range(20)]


def test_a_context_proves_simplifies_and_never_changes():
    context = iv.Context(["0 <= j < n", *UNRELATED])
    narrower = context.assuming("j < 4")

    assert context.prove("(i*n + j) // n == i").status == "proved"
    assert str(context.simplify("(i*n + j) % n")) == "j"
    assert (context.prove("j < 4").status, narrower.prove("j < 4").status) == ("refuted", "proved")
    assert len(narrower.facts) == len(context.facts) + 1


def test_a_counterexample_meets_the_unrelated_facts_too():
    facts = ["0 <= j < n", *UNRELATED]

    assert verdict_is_sound(iv.Context(facts).prove("j < n - 1"), "j < n - 1", facts, [])
    assert verdict_is_sound(iv.prove("j < n - 1", facts), "j < n - 1", facts, [])


def test_facts_that_nothing_meets_are_an_error_though_no_claim_names_them():
    with pytest.raises(iv.InputError, match="No values"):
        iv.Context(UNRELATED).assuming("y3 < 2")
    for claim in ("j == j", "j > 0"):
        with pytest.raises(iv.InputError, match="No values"):
            iv.prove(claim, [*UNRELATED, "y3 < 2"])


@pytest.mark.parametrize("others", [UNRELATED, OTHER_LOOPS])
def test_a_claim_pays_only_for_the_facts_that_bear_on_it_and_only_once(others, monkeypatch):
    context, digested = iv.Context(["0 <= j < n", *others]), []
    add = Scope._add
    monkeypatch.setattr(Scope, "_add", lambda self, fact: add(self, digested.append(fact) or fact))

    for claim in ("(i*n + j) // n == i", "(i*n + j) % n == j"):
        assert context.prove(claim).status == "proved"

    assert list(map(str, digested)) == ["0 <= j", "j < n"]


def test_a_fact_that_is_linked_through_others_is_used():
    chain = [f"x{k} < x{k + 1}" for k in range(12)]

    assert iv.Context([*chain, *OTHER_LOOPS]).prove("x0 + 12 <= x12").status == "proved"


def test_answers_are_sound_and_do_not_depend_on_order_threads_or_pickling():
    rng = random.Random(3)
    facts, small = random_facts(rng)
    texts = [Terms(rng).integer(2) for _ in range(25)]
    points = points_for(" ".join(texts), facts, small, rng)
    claims = [borderline_claim(text, points, rng) for text in texts]
    context = iv.Context([*facts, *UNRELATED], budget=20_000)

    verdicts = list(map(context.prove, claims))
    with ThreadPoolExecutor(3) as pool:
        again = list(pool.map(pickle.loads(pickle.dumps(context)).prove, reversed(claims)))

    assert list(map(str, verdicts)) == list(map(str, reversed(again)))
    assert all(verdict_is_sound(v, c, facts, points) for v, c in zip(verdicts, claims, strict=True))
