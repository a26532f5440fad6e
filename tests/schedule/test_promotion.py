import numpy as np
import pytest
from schedules import assert_close
from workloads import random_array

import cuda_backend
import idxverify as iv
from idxverify.api import variants_of
from idxverify.ir import Allocate, statements


def row_plus_matrix(rows=3, columns=4, *, reorder=False, factor=2, inner=False):
    row, x = iv.tensor("row", [1, columns], "float32"), iv.tensor("x", [rows, columns], "float32")
    y = (t := -row) + x
    s = iv.Schedule(iv.Fusion([row, x], [y])).reorder(y, [1, 0] if reorder else [0, 1])
    return s.merge(y, 0, 1).split(y, 0, factor, inner).propagate(y).inline(t, 1), t, y


def buffer_sizes(schedule):
    launch = variants_of(schedule).first.program.body
    return [int(s.buffer.shape[0]) for s in statements(launch) if isinstance(s, Allocate)]


@pytest.mark.parametrize(
    ("options", "need", "elements"),
    [
        ({"reorder": True}, "unneeded", 2),
        ({}, "required", 6),
        ({"factor": 3, "inner": True}, "reindex", 3),
    ],
)
def test_promotion_is_used_only_where_it_is_needed(options, need, elements):
    s, t, _ = row_plus_matrix(**options)
    row, x = random_array([1, 4], "float32"), random_array([3, 4], "float32")

    loops = iv.promote_loops(s)[t]

    assert (loops.need, buffer_sizes(s)) == (need, [elements])
    assert elements == int(loops.own_allocation if need == "unneeded" else loops.allocation)
    assert ("element [0, " in str(loops.verdict)) == (need != "unneeded")
    assert_close(iv.simulate(s, row, x), x - row)


@pytest.mark.parametrize("factor", [2, 3, 4])
def test_need_agrees_with_the_closed_form(factor):
    for rows, columns in ((2, 5), (3, 4), (3, 6), (4, 7)):
        s, t, _ = row_plus_matrix(rows, columns, reorder=True, factor=factor)

        even = -(-rows * columns // factor) == rows * -(-columns // factor)
        assert iv.promote_loops(s)[t].need == ("unneeded" if even else "required")


@pytest.mark.parametrize(("columns", "need"), [("2*n", "unneeded"), ("n", "required")])
def test_need_is_decided_for_symbolic_sizes(columns, need):
    s, t, _ = row_plus_matrix(3, columns, reorder=True)

    assert iv.promote_loops(s)[t].need == need


def test_each_graph_joins_more_than_the_last():
    s, t, y = row_plus_matrix()
    graphs, own, theirs = iv.id_graphs(s), s.domain(t), s.domain(y)

    def joined(a, b):
        return [graph.maps(a, b) for graph in (graphs.exact, graphs.broadcast, graphs.loop)]

    assert joined(own.logical[1], theirs.logical[1]) == [True, True, True]
    assert joined(own.loop[0], theirs.loop[0]) == [False, True, True]
    assert joined(own.loop[1], theirs.loop[1]) == [False, True, False]
    merged = own.transforms[0].outputs[0]
    assert graphs.almost_exact.maps(merged, own.logical[1]) and not graphs.exact.maps(
        merged, own.logical[1]
    )


def test_the_almost_exact_graph_sees_through_divisible_splits():
    x = iv.tensor("x", [64], "float32")
    y = (t := -x) * 2
    s = iv.Schedule(iv.Fusion([x], [y])).split(t, 0, 4).split(t, 0, 2).split(y, 0, 8)

    assert iv.id_graphs(s).almost_exact.maps(s.domain(t).loop[0], s.domain(y).loop[0])


def test_self_mapping_is_refused_unless_allowed():
    x = iv.tensor("x", [4, 4], "float32")
    s = iv.Schedule(iv.Fusion([x], [x + iv.permute_dims(x)]))

    with pytest.raises(iv.ScheduleError, match="Self-mapping"):
        iv.id_graphs(s)
    assert iv.id_graphs(s, allow_self_mapping=True).exact.maps(*s.domain(x).logical)


def two_broadcasts():
    shapes = [3], [2, 3], [2, 3, 5]
    a, b, c = (iv.tensor(name, shape, "float32") for name, shape in zip("abc", shapes, strict=True))
    y = iv.expand_dims(iv.expand_dims(first := -a, 0) + b, 2) + c
    s = iv.Schedule(iv.Fusion([a, b, c], [y])).merge(y, 0, 1).split(y, 0, 4).merge(y, 0, 2)
    s = s.split(y, 0, 2, inner=False).propagate(y)
    for tensor in s.fusion.tensors[3:-1]:
        s = s.inline(tensor, 1)
    return s, first, [random_array(shape, "float32") for shape in shapes]


def test_a_seed_overrides_what_an_earlier_broadcast_pushed_down():
    s, first, (a, b, c) = two_broadcasts()
    promotion, private = iv.promote_loops(s), s.domain(first).loop[1]

    assert list(map(int, promotion[first].extents)) == [2, 5, 4]
    assert [int(promotion.steps[k][private].extent) for k in (2, 4)] == [1, 5]
    last_step = str(promotion.steps).partition("step 5")[2]
    assert f"T3.{private} -> iS4p{{5}}, new from a split of T7.iS6{{10}}" in last_step
    assert_close(iv.simulate(s, a, b, c), (b - a)[..., None] + c)


def test_the_checker_refutes_the_other_order(monkeypatch):
    monkeypatch.setattr(
        "idxverify.schedule.promotion.preferred", lambda seed, pushed: pushed or seed
    )
    s, first, arrays = two_broadcasts()

    assert list(map(int, iv.promote_loops(s)[first].extents)) == [2, 1, 4]
    with pytest.raises(iv.ScheduleError, match=r"(?s)REFUTED: each read of .* at iS"):
        iv.simulate(s, *arrays)


@pytest.mark.parametrize(
    ("steps", "kept"),
    [
        ([lambda xp, x: xp.pad(x, ((0, 0), (0, 32)))], 1),
        ([lambda xp, x: xp.pad(x, ((0, 0), (0, 1))), lambda xp, x: xp.pad(x, ((0, 0), (1, 0)))], 2),
        ([lambda xp, x: x[:, 16:], lambda xp, x: xp.pad(x, ((0, 0), (0, 16)))], 1),
    ],
)
def test_a_resize_is_propagated_so_that_the_fusion_is_one_loop_nest(steps, kept):
    x, array = iv.tensor("x", [128], "float32"), random_array([128], "float32")
    resized, expected = [iv.reshape(first := -x, (4, 32))], -array.reshape(4, 32)
    for step in steps:
        resized.append(step(iv, resized[-1]))
        expected = step(np, expected)
    s = iv.Schedule(iv.Fusion([x], [-resized[-1]]))
    for tensor in resized[1:]:
        s = s.propagate_resize(tensor)

    s = s.inline_most()

    assert len(iv.plan_predicates(s.domain(first)).kept) == kept
    assert cuda_backend.compile(s, arch="sm_90").source.count("for (") == 2
    assert_close(iv.simulate(s, array), -expected)


def test_illegal_inlining_names_the_tensor_the_axis_and_the_remedy():
    x = iv.tensor("x", [8, 6], "float32")
    total = iv.sum(t := -x, 1, keepdims=True)
    y = t - total
    s = iv.Schedule(iv.Fusion([x], [y]))
    refusals = {
        "negative.* iS0.8. is not the loop .* propagate first": lambda: s.split(y, 0, 2).inline(
            t, 1
        ),
        "iS1.6. is reduced, .* allow is 1": lambda: s.inline(total, 2),
        "iS1.6. is reduced later, and needed again": lambda: s.inline(t, 2),
        "it is an input": lambda: s.inline(x, 1),
        "it has 2 loops": lambda: s.inline(t, 3),
        "only one of .* is reduced": lambda: s.merge(total, 0, 1),
        "Inline last": lambda: s.inline(t, 1).split(t, 0, 2),
        "One loop is bound in two ways": lambda: variants_of(
            s.parallelize(t, 0, "threadIdx.x").parallelize(y, 0, "threadIdx.y").inline(t, 1)
        ),
    }
    for message, step in refusals.items():
        with pytest.raises(iv.ScheduleError, match=message):
            step()


@pytest.mark.parametrize("move", [lambda xp, t: xp.roll(t, 1, 1), lambda xp, t: xp.flip(t, 1)])
def test_inlining_stops_before_an_axis_that_is_also_read_in_another_order(move):
    x, array = iv.tensor("x", [4, 8], "float32"), random_array([4, 8], "float32")
    s = iv.Schedule(iv.Fusion([x], [(t := -x) + move(iv, t)])).inline_most()

    assert_close(iv.simulate(s, array), -array - move(np, array))


def test_a_tensor_that_loops_over_a_slice_cannot_then_go_to_global_memory():
    x = iv.tensor("x", [4, 8], "float32")
    s = iv.Schedule(iv.Fusion([x], [y := (t := -x)[1:] * 2]))

    assert iv.simulate(s.store(t, "global").propagate(y), np.ones((4, 8), "f4")).sum() == -48
    with pytest.raises(iv.ScheduleError, match="Store it in global memory first"):
        s.propagate(y).store(t, "global")
