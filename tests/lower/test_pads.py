"""A product of padded sizes has 2**rank terms. The work of a proof must not follow it."""

from dataclasses import replace

import numpy as np
import pytest
from pads import stencil
from planting import planted

import idxverify as iv
from idxverify.api import variants_of
from idxverify.arith import Scope, follows
from idxverify.arith.polynomial import Poly
from idxverify.check.context import Context
from idxverify.check.sites import sites_of
from idxverify.expr import conjunction, conjuncts, product, var, within
from idxverify.ir import Load


def padded(rank):
    x = iv.tensor("x", [f"rank{rank}_{k}" for k in range(rank)], "float32")
    return iv.Fusion([x], [iv.pad(x, 1)])


def terms_multiplied(fusion, monkeypatch):
    counts, multiply = [], Poly.__mul__

    def counting(a, b):
        counts.append(len(a.terms) * (len(b.terms) if isinstance(b, Poly) else 1))
        return multiply(a, b)

    with monkeypatch.context() as patch:
        patch.setattr(Poly, "__mul__", counting)
        assert variants_of(fusion).first.report.status == "proved"
    return sum(counts)


def test_work_does_not_double_with_each_padded_axis(monkeypatch):
    four, eight = (terms_multiplied(padded(rank), monkeypatch) for rank in (4, 8))

    assert 0 < eight < 2**4 * four


def test_a_pad_on_six_axes_matches_numpy():
    x = np.arange(24, dtype="float32").reshape(2, 1, 3, 1, 2, 2) + 1

    assert np.array_equal(iv.simulate(padded(6), x), np.pad(x, 1))


def test_a_guard_that_forgets_one_of_six_axes_is_refuted():
    def forgetting(load):
        return replace(load, guard=conjunction(conjuncts(load.guard)[2:]))

    without_a_tail = next(iter(variants_of(padded(6))))
    program = planted(without_a_tail.program, Load, forgetting)
    every = sites_of(program, Context.of(program.assumptions))
    [site] = (site for site in every if isinstance(site.access, Load))

    in_bounds = within(site.access.index[0], product(site.access.buffer.shape))

    assert site.context.decide(in_bounds).status == "refuted"


@pytest.mark.parametrize(("lanes", "status"), [(4, "proved"), (5, "refuted")])
def test_a_long_fact_gives_a_goal_that_is_much_like_it(lanes, status):
    first, lane, total = var("first"), var("lane"), product(var(f"n{k}") + 2 for k in range(6))
    facts = [first + 3 < total, lane < lanes]

    verdict = iv.prove(first + lane < total, facts)

    assert follows(Scope(facts), first + lane < total) == (status == "proved")
    assert iv.audit(verdict).status == status


def test_a_narrowed_scope_knows_its_condition_and_leaves_the_outer_alone():
    i, n = var("i"), var("n")
    outer = Scope([i >= 0, n >= 1])
    row = outer.normal(i // n)

    inner = outer.narrowed(i // n < 3)

    assert inner.normal(i // n) == row
    assert inner.holds(i < 3 * n)
    assert not inner.holds(i < 2 * n)
    assert not outer.holds(i < 3 * n)


def test_a_padded_stencil_is_proved_for_any_strides():
    array = np.asfortranarray(np.random.default_rng(0).integers(9, size=(3, 4, 5)).astype("f4"))
    wide = np.pad(array, 1)
    starts = (at for at in np.ndindex(3, 3, 3) if at.count(1) != 1)

    result = iv.simulate(stencil("n"), array)

    assert np.array_equal(result, sum(wide[a : a + 3, b : b + 4, c : c + 5] for a, b, c in starts))
