import random

import numpy as np
import pytest
from host import run_on_host
from workloads import WORKLOADS, assert_same, random_array

import idxverify as iv

X = iv.tensor("x", ["m", "n"], "float32")
Y = -X
PLAIN = iv.Schedule(iv.Fusion([X], [Y]))


def random_schedule(fusion, rng):
    schedule, [output] = iv.Schedule(fusion), fusion.outputs
    for _ in range(rng.randint(1, 4)):
        rank = len(schedule.domain(output).loop)
        if rank > 1 and rng.random() < 0.5:
            schedule = schedule.merge(output, *rng.sample(range(rank), 2))
        else:
            schedule = schedule.split(
                output, rng.randrange(rank), rng.choice([2, 3, 4]), rng.random() < 0.7
            )
    rank = len(schedule.domain(output).loop)
    schedule = schedule.reorder(output, rng.sample(range(rank), rank))
    return schedule.parallelize(
        output, rng.randrange(rank), rng.choice(["blockIdx.x", "blockIdx.y"])
    )


@pytest.mark.parametrize(
    "name", ["split then pad", "trim", "transpose", "roll", "outer sum", "join"]
)
@pytest.mark.parametrize("seed", range(2))
def test_any_schedule_gives_the_same_result(name, seed):
    workload = WORKLOADS[name]
    schedule = random_schedule(workload.fusion(), random.Random(f"{name} {seed}"))
    for arrays in map(workload.arrays, range(3)):
        assert_same(iv.simulate(schedule, *arrays), workload.function(np, *arrays))
    assert_same(run_on_host(schedule, *arrays), workload.function(np, *arrays))


def test_a_step_leaves_the_old_schedule_as_it_was():
    split = PLAIN.split(Y, 1, 4)
    assert [len(schedule.domain(Y).loop) for schedule in (PLAIN, split)] == [2, 3]


def test_rows_of_odd_length_vectorize_where_they_happen_to_be_aligned():
    schedule = PLAIN.split(Y, 1, 4).parallelize(Y, 2, "vectorize")
    array = random_array([5, 11], "float32")
    assert_same(run_on_host(schedule, array), -array)


def test_a_validated_tail_refuses_sizes_that_the_width_does_not_divide():
    schedule = PLAIN.split(Y, 1, 4).parallelize(Y, 2, "vectorize", tail="validate")
    array = random_array([3, 8], "float32")
    assert_same(iv.simulate(schedule, array), -array)
    with pytest.raises(iv.InputError, match=r"width 4 must divide the extent n.*n = 6"):
        iv.simulate(schedule, array[:, :6])


def test_a_symbolic_factor_is_given_at_the_call():
    schedule = PLAIN.split(Y, 1, "threads").parallelize(Y, 2, "threadIdx.x")
    array = random_array([2, 9], "float32")
    assert_same(iv.simulate(schedule, array, sizes={"threads": 4}), -array)
    with pytest.raises(iv.InputError, match="1024 threads"):
        iv.simulate(schedule, array, sizes={"threads": 2000})
    with pytest.raises(iv.InputError, match="do not tell threads"):
        iv.simulate(schedule, array)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: PLAIN.split(Y, 0, 0), "at least 1"),
        (lambda: PLAIN.split(Y, 2, 4), "No loop axis 2"),
        (lambda: PLAIN.split(-X, 0, 4), "not a tensor of this schedule"),
        (lambda: PLAIN.parallelize(Y, 0, "warp"), "Choose from"),
        (lambda: PLAIN.parallelize(Y, 1, "vectorize"), "not a constant"),
        (lambda: PLAIN.split(Y, 1, 3).parallelize(Y, 2, "vectorize"), "power of two"),
        (lambda: PLAIN.split(Y, 1, 2048).parallelize(Y, 2, "threadIdx.x"), "2048 threads"),
        (lambda: PLAIN.parallelize(Y, 0, "blockIdx.x").parallelize(Y, 1, "blockIdx.x"), "already"),
        (lambda: PLAIN.parallelize(Y, 0, "blockIdx.x").split(Y, 0, 2), "parallelize last"),
        (lambda: PLAIN.split(Y, 0, 4).parallelize(Y, 1, "vectorize"), "innermost"),
        (
            lambda: PLAIN.split(Y, 0, 4).reorder(Y, [0, 2, 1]).parallelize(Y, 2, "vectorize"),
            "neighbouring",
        ),
    ],
)
def test_an_illegal_schedule_says_why(build, message):
    with pytest.raises(iv.ScheduleError, match=message):
        iv.simulate(build(), np.ones((4, 4), "f4"))
