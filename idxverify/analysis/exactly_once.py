"""That the stores to a buffer write each of its elements exactly once.

A solver cannot find this proof, so it goes through the stores' hint, a domain. A domain's live
points map one to one onto the elements that they reach (proofs/ has a theorem for each transform).
It remains to check that the stores run at just those points, one each, and write those elements.
"""

import itertools
from collections.abc import Iterator, Sequence

from idxverify.analysis.context import Context, Site
from idxverify.analysis.coverage import coverage
from idxverify.domain import Domain
from idxverify.evidence.verdict import Verdict
from idxverify.expr import conjunction, disjunction, flatten, negate
from idxverify.ir import Buffer, Store


def check_exactly_once(buffer: Buffer, root: Context, sites: Sequence[Site]) -> Iterator[Verdict]:
    stores = [
        (s, s.access) for s in sites if isinstance(s.access, Store) and s.access.buffer is buffer
    ]
    if not stores:
        yield Verdict("refuted", "", "finding no store", counterexample={})
        return
    domain = stores[0][1].hint
    if domain is None or not all(_runs_over(site, store, domain) for site, store in stores):
        yield Verdict("unknown", "", "stores whose loops are not those of one hinted domain")
        return
    extents = [axis.extent for axis in domain.logical]
    yield root.decide(conjunction(a == b for a, b in zip(extents, buffer.shape, strict=True)))
    position = flatten([domain.indices[axis] for axis in domain.logical], extents)
    for site, store in stores:
        extent = {loop.name: loop.extent for loop in site.context.loops}
        yield root.decide(conjunction(extent[axis.name] == axis.extent for axis in domain.loop))
        yield (
            site.context.decide(store.index[0] == position)
            if site.obstacle is None
            else site.obstacle
        )
    paths = [conjunction(site.context.branches) for site, _ in stores]
    loops = root.given(*domain.loop_ranges)
    for one, other in itertools.combinations(paths, 2):
        yield loops.decide(negate(conjunction([one, other])))
    live = loops.given(*(b.condition for b in reversed(domain.bounds) if b.axis not in domain.loop))
    yield live.decide(disjunction(paths))
    if not all(store.accumulate for _, store in stores):  # a count may stay at zero
        yield coverage(domain)


def _runs_over(site: Site, store: Store, domain: Domain) -> bool:
    names = sorted(loop.name for loop in site.context.loops)
    same_loops = names == sorted(axis.name for axis in domain.loop)
    same_rank = len(domain.logical) == len(store.buffer.shape) and not store.buffer.strided
    return store.hint is domain and same_loops and same_rank
