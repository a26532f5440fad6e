import itertools
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster
from oracles import random_assumptions, random_condition

import idxverify as iv
from idxverify.batch import prove_many

BUDGET = 20_000


def mixed_items():
    rng = random.Random(0)
    i, n = iv.symbols("i n")
    return [
        "x // 4 * 4 <= x",
        (i % n < n, [n > 0]),
        "x +* 1",
        (i < n, (fact for fact in [i <= n])),
        lambda: "does not pickle",
        ("x > 0", ["x > 1", "x < 1"]),
        ("x > 0", [], "too many"),
        ("a[i] < n", "i >= 0"),
        ("x * x % 4 != 2", "x > 0"),
        *((random_condition(rng, 1), random_assumptions(rng)[0]) for _ in range(30)),
    ]


def answers(executor=None):
    results = prove_many(mixed_items(), executor=executor, budget=BUDGET)
    return [type(r) if isinstance(r, iv.InputError) else r.to_dict() for r in results]


@pytest.fixture(scope="module")
def alone():
    return answers()


def test_a_bad_item_gives_its_error_and_the_others_go_on(alone):
    bad = iv.InputError
    statuses = [answer if answer is bad else answer["status"] for answer in alone[:8]]

    assert statuses == ["proved", "proved", bad, "refuted", bad, bad, bad, "refuted"]
    assert alone[8]["method"].startswith("Z3")


def test_threads_give_the_same_answers(alone):
    with ThreadPoolExecutor(3) as pool:
        assert answers(pool) == alone


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_give_the_same_answers(alone, method):
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        assert answers(pool) == alone


def test_dask_gives_the_same_answers(alone):
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    # Without an address of its own, the scheduler's health page listens on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", scheduler_kwargs=scheduler, **options) as cluster,
        Client(cluster) as client,
    ):
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
        assert answers(client.get_executor()) == alone
        with pytest.raises(iv.InputError, match="get_executor"):
            prove_many([], executor=client)


def test_an_endless_input_is_read_only_so_far_ahead():
    numbers = itertools.count()
    with ThreadPoolExecutor(2) as pool:
        results = prove_many((f"x + {k} >= x" for k in numbers), executor=pool)
        first = [str(verdict.statement) for verdict in itertools.islice(results, 50)]
        results.close()

    assert first == [f"x + {k} >= x" for k in range(50)]
    assert next(numbers) <= 50 + 128 * 16


def test_without_an_executor_nothing_is_read_ahead():
    claims = iter(["x == x", "y == y"])

    assert next(prove_many(claims)).status == "proved"
    assert list(claims) == ["y == y"]


def test_the_budget_and_the_syntax_reach_the_workers():
    claims = ["-7 / 2 == -3", ("x*x*x + y*y*y != z*z*z", "x > 0 && y > 0")]
    with ThreadPoolExecutor(1) as pool:
        truncated, hard = prove_many(claims, executor=pool, budget=0, syntax="c")

    assert truncated.status == "proved"
    assert "budget of 0" in hard.method


@pytest.mark.parametrize(
    ("claims", "options", "message"),
    [
        ("x > 0", {}, "call prove"),
        (iv.parse("x > 0"), {}, "call prove"),
        ([], {"budget": -1}, "A budget"),
        ([], {"syntax": "rust"}, "syntax is"),
        ([], {"executor": 4}, "Executor"),
    ],
)
def test_a_bad_call_raises_at_once(claims, options, message):
    with pytest.raises(iv.InputError, match=message):
        prove_many(claims, **options)
