import random

import numpy as np
import pytest
from host import run_on_host

import idxverify as iv
from idxverify.api import variants_of
from idxverify.expr import conjuncts
from idxverify.ir import If, statements


def random_padded_domain(rng):
    domain = iv.Domain(["m", rng.choice(["n", 6])])
    for _ in range(6):
        rank, kind = len(domain.loop), rng.random()
        if kind < 0.3 and rank > 1:
            domain = domain.merge(*rng.sample(range(rank), 2))
        elif kind < 0.55:
            domain = domain.resize(rng.randrange(rank), rng.randint(0, 2), rng.randint(0, 2))
        else:
            domain = domain.split(rng.randrange(rank), rng.randint(2, 5), rng.random() < 0.7)
    return domain


@pytest.mark.parametrize("seed", range(10))
def test_the_kept_predicates_visit_every_element_once(seed):
    domain = random_padded_domain(random.Random(seed))
    for m, n in ((1, 1), (7, 5)):
        sizes = {name: value for name, value in (("m", m), ("n", n)) if name in domain.sizes}
        assert (iv.simulate(domain, sizes=sizes) == 1).all()
    assert (run_on_host(domain, sizes=sizes) == 1).all()


def test_sliced_elements_are_never_visited():
    domain = iv.Domain([8]).split(0, 4).resize(1, -1, 0).resize(1, 0, 3)
    np.testing.assert_array_equal(iv.simulate(domain), [0, 1, 1, 1] * 2)


def test_the_kernel_holds_only_the_surviving_predicates():
    domain = iv.Domain([128]).split(0, 4, inner=False).resize(1, 0, 32)
    launch = variants_of(domain).first.program.body
    guards = [s.condition for s in statements(launch) if isinstance(s, If)]
    assert [str(part) for guard in guards for part in conjuncts(guard)] == ["iS3 < 32"]
