"""Whether a function copies each element to the same row-major position, and does nothing else."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from idxverify.arith import follows
from idxverify.check.context import Context
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.evidence.search import satisfies
from idxverify.evidence.verdict import Status, Verdict, all_hold
from idxverify.expr import (
    Evaluator,
    Expr,
    Point,
    conjunction,
    disjunction,
    evaluate,
    flatten,
    mentions,
    product,
    substitute,
    var,
    within,
)
from idxverify.infer.bounds import check_bounds
from idxverify.infer.programs import Assumptions, assuming
from idxverify.infer.provenance import Provenance, UntracedError, Write
from idxverify.infer.ragged import over_rows
from idxverify.ir import Buffer, loads_in, stores_in
from idxverify.ir.program import Program
from idxverify.prover.counting import enough_points
from idxverify.prover.recovery import left_inverse
from idxverify.simplifier.iter_form import IterForms, NotIterMapError
from idxverify.simulator.origins import COMPUTED, ELSEWHERE, UNWRITTEN, CannotRunError, Run

_STEPS = 200_000
_SMALL_SHAPES, _LARGEST_SMALL = 64, 5
_ITER_MAP, _FLATTENED = "the iter-map check", "equality of the flattened indices"


def decide_reshape(function: Program, assume: Assumptions, budget: int) -> Verdict:
    function = assuming(function, assume, budget)
    if function.array_facts:
        raise InputError(
            f"A reshape is judged under facts on sizes, not {function.array_facts[0]}."
        )
    stores = stores_in(function.body)
    loaded = {load.buffer for load in loads_in(function.body)}
    written = [b for b in function.parameters if any(store.buffer is b for store in stores)]
    sources: list[Buffer | None]
    sources = [b for b in function.parameters if b in loaded and b not in written]
    if len(written) != 1:
        detail = f"it writes {len(written)} of its buffers, where a reshape writes one"
        point = next(_small_shapes(function), {})
        return _verdict(function, "refuted", "reading the function", point, detail)
    attempts = [
        _Detector(function, source, written[0], budget).verdict() for source in sources or [None]
    ]
    return min(attempts, key=lambda v: ("proved", "unknown", "refuted").index(v.status))


def _verdict(
    function: Program, status: Status, method: str, point: Point | None = None, *details: str
) -> Verdict:
    statement = f"{function.name} is a reshape"
    return Verdict(
        status, statement, method, function.assumptions, point, details, function.requires
    )


def _small_shapes(function: Program) -> Iterator[Point]:
    legal, count = Evaluator(*function.assumptions), len(function.sizes)
    largest = max(1, min(_LARGEST_SMALL, int(4096 ** (1 / max(count, 1)))))
    grid = itertools.islice(itertools.product(range(1, largest + 1), repeat=count), 4096)
    points = (dict(zip(function.sizes, at, strict=True)) for at in sorted(grid, key=sum))
    return itertools.islice((point for point in points if satisfies(legal, point)), _SMALL_SHAPES)


class _Detector:
    def __init__(
        self, function: Program, source: Buffer | None, target: Buffer, budget: int
    ) -> None:
        self._written, self._source, self._target = function, source, target
        self._function, self._ragged = over_rows(function)
        self._budget, self._root = budget, Context.of(function.assumptions, budget)
        self._element = tuple(var(f"element{k}'") for k in range(len(target.index_extents)))
        self._position = flatten(self._element, target.index_extents)
        self._at_element = self._root.given(*map(within, self._element, target.index_extents))
        self._suspects: list[Point] = []

    def verdict(self) -> Verdict:
        if (counts := self._counts()).counterexample is not None:
            return self._refuted(counts.method, counts.counterexample, *counts.details)
        bounds = check_bounds(self._written, budget=self._budget)
        if bounds.status == "refuted":
            return replace(bounds, statement=f"{self._function.name} is a reshape")
        requires = dict.fromkeys([*self._function.requires, *bounds.requires])
        self._function = replace(self._function, requires=tuple(requires))
        verdict = all_hold("", [self._contents(), counts, bounds])
        if verdict.status == "proved":
            proved = _verdict(self._function, "proved", verdict.method)
            return replace(proved, queries=verdict.queries)
        found = self._by_running(verdict.counterexample)
        if found is not None and (found.status == "refuted" or bounds.status == "proved"):
            return found
        if verdict.counterexample is None:
            return _verdict(self._function, "unknown", verdict.method, None, *verdict.details)
        refuted = self._refuted(verdict.method, verdict.counterexample, *verdict.details)
        return replace(refuted, queries=verdict.queries)

    def _refuted(self, method: str, point: Point, *details: str) -> Verdict:
        made_up = {coordinate.name for coordinate in self._element}
        point = {name: value for name, value in point.items() if name not in made_up}
        point = dict.fromkeys(self._function.sizes, 1) | point
        for ragged in self._ragged:
            point = ragged.example(point) | point
        return _verdict(self._function, "refuted", method, point, *details)

    def _counts(self) -> Verdict:
        source, target = self._source or self._target, self._target
        counts = product(source.shape), product(target.shape)
        verdict = self._root.decide(counts[0] == counts[1])
        if verdict.counterexample is None:
            return verdict
        before, after = Evaluator(*counts)(verdict.counterexample)
        detail = f"{source.name} has {before} elements, but {target.name} has {after}"
        return replace(verdict, details=(detail,))

    def _contents(self) -> Verdict:
        """That the target ends up with each element of the source at its own position."""
        provenance = Provenance(self._function, self._source, self._root)
        try:
            end = provenance.writes[-1].order + 1
            origin = provenance.held(self._target, self._element, self._at_element, end)
        except UntracedError:
            return self._store_by_store(provenance)
        if self._simplifies_to_position(origin):
            query = Query(origin == self._position, self._at_element.facts)
            same = Verdict("proved", "", _ITER_MAP, queries=(query,))
            return all_hold("", [same, *provenance.lemmas])
        same = self._at_element.decide(origin == self._position)
        if (point := same.counterexample) is not None:
            fault = self._describe(evaluate(self._position, point), evaluate(origin, point))
            return replace(same, statement="", details=(fault,))
        same = replace(same, statement="", method=f"{_FLATTENED}; {same.method}")
        return all_hold("", [same, *provenance.lemmas])

    def _simplifies_to_position(self, origin: Expr) -> bool:
        """As a sum of splits of the target's coordinates, it is their row-major position."""
        scope, extents = self._at_element.scope, self._target.index_extents
        iterators = {k.name: extent for k, extent in zip(self._element, extents, strict=True)}
        try:
            form = IterForms(iterators, scope).detect(origin).expr
        except NotIterMapError:
            return False
        claim = Query(conjunction([form == self._position, origin == form]), ())
        return follows(scope, claim.goal)

    def _store_by_store(self, provenance: Provenance) -> Verdict:
        """Without an inverse: each store is right wherever it runs, and they reach everything."""
        writes = [write for write in provenance.writes if write.store.buffer is self._target]
        try:
            origins = [provenance.origin(w.store.value, w, w.context) for w in writes]
        except UntracedError as obstacle:
            return Verdict("unknown", "", str(obstacle))
        parts = [w.context.decide(o == w.position) for w, o in zip(writes, origins, strict=True)]
        one_to_one = self._one_to_one(writes[0]) if len(writes) == 1 else None
        if one_to_one is not None and (point := parts[0].counterexample) is not None:
            fault = self._describe(*Evaluator(writes[0].position, origins[0])(point))
            return replace(parts[0], statement="", details=(fault,))
        parts += self._coverage(writes, one_to_one)
        # A later store may mend a wrong one, and a guessed inverse may be wrong.
        self._suspects += [part.counterexample for part in parts if part.counterexample is not None]
        if any(part.status != "proved" for part in parts):
            return Verdict("unknown", "", "finding neither a proof nor a shape that fails")
        return all_hold("", [Verdict("proved", "", _FLATTENED), *parts, *provenance.lemmas])

    def _one_to_one(self, write: Write) -> Verdict | None:
        loops = write.context.loops
        names = [loop.name for loop in loops]
        if inverse := left_inverse(write.store.index, names, write.context.facts, self._budget):
            return inverse.verdict
        twin = {name: var(f"{name}'") for name in names}
        rival = write.context.given(write.hits(loops, twin, write.store.index))
        verdict = rival.decide(conjunction(var(name) == other for name, other in twin.items()))
        return verdict if verdict.status == "proved" else None

    def _coverage(self, writes: list[Write], one_to_one: Verdict | None) -> list[Verdict]:
        loops = writes[0].context.loops
        box = not any(mentions(loop.extent, [other.name for other in loops]) for loop in loops)
        if one_to_one is not None and box:
            # As many distinct elements as the target has, all within it, are all of them.
            extents = {loop.name: loop.extent for loop in loops}
            guard, count = conjunction(writes[0].context.branches), product(self._target.shape)
            enough = enough_points(extents, guard, count, self._root.facts, self._budget)
            if enough.proof is not None:
                return [one_to_one, enough.proof]
            self._suspects += enough.suspects
        hits = (
            write.hits(write.context.loops, at, self._element)
            for write in writes
            for at in (*write.guesses(write.context.loops, self._element), *self._undone(write))
        )
        return [self._at_element.decide(disjunction(hits))]

    def _undone(self, write: Write) -> Iterator[dict[str, Expr]]:
        """A swizzle is often its own inverse."""
        names = [loop.name for loop in write.context.loops]
        if len(names) == len(self._element):
            at = dict(zip(names, self._element, strict=True))
            yield {n: substitute(i, at) for n, i in zip(names, write.store.index, strict=True)}

    def _by_running(self, known_fault: Point | None) -> Verdict | None:
        """The smallest shape that fails; or, with no symbolic size, a proof."""
        names, steps = self._function.sizes, _STEPS
        suspects = ({name: point.get(name, 1) for name in names} for point in self._suspects)
        for sizes in (*_small_shapes(self._function), *suspects):
            if known_fault is not None and sum(sizes.values()) >= sum(
                abs(known_fault.get(name, 1)) for name in names
            ):
                break
            if evaluate(product(self._target.shape), sizes) > steps:
                continue
            try:
                run = Run(self._function, self._source, sizes, steps)
            except CannotRunError:
                return None
            steps, target = run.steps_left, self._target
            for position in range(run.count(target)):
                origin = run.origin(target, position) if run.wrote(target, position) else UNWRITTEN
                if origin != position:
                    return self._refuted("running it", sizes, self._describe(position, origin))
            if not names and not run.may_race and not self._ragged:
                return _verdict(self._function, "proved", "running it")
        return None

    def _describe(self, position: int, origin: int) -> str:
        source = self._source.name if self._source else "the source"
        fault = {
            UNWRITTEN: "is never written, or gets scratch memory that never was",
            COMPUTED: f"is computed, not copied from {source}",
            ELSEWHERE: f"comes from another buffer than {source}",
        }.get(origin, f"comes from position {origin} of {source}")
        return f"row-major position {position} of {self._target.name} {fault}"
