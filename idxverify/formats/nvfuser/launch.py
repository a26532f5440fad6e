"""A loop that is bound to threads or blocks runs over its whole launch dimension."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.domain import Axis, Domain, Launch
from idxverify.domain.launch import dimension_size_name
from idxverify.expr import Expr, Op, apply, conjuncts, const, defined, fold, var, variables
from idxverify.formats.nvfuser.text import PrintedAxis, PrintedTensor, fail
from idxverify.ir import WARP


class _Dimension(NamedTuple):
    size: Expr
    facts: list[Expr]  # what that size rests on


class LaunchDimensions:
    """Each is as large as the largest extent that is bound to it anywhere in the dump."""

    def __init__(
        self,
        bound: Sequence[PrintedAxis],
        extent_of: Callable[[PrintedAxis], Expr],
        domains: Collection[Domain],
    ) -> None:
        extents: dict[str, dict[Expr, None]] = {}
        for axis in bound:
            extents.setdefault(axis.binding, {})[extent_of(axis)] = None
        self._padded = {axis.binding for axis in bound if axis.is_padded}
        self._extent_of = extent_of
        self._facts = list(dict.fromkeys(f for domain in domains for f in domain.assumptions))
        self._sizes = set(variables(*map(extent_of, bound), *self._facts))
        self._chosen = {b for b in extents if var(dimension_size_name(b)) in extents[b]}
        # Compared once for the dump, since doing so for each tensor takes minutes on a large one.
        known = Scope(_shared_facts(self._facts, domains))
        self._largest = {binding: _largest(extents[binding], known) for binding in extents}

    def launched(self, tensor: PrintedTensor, domain: Domain) -> Domain:
        """The domain with each bound loop as long as its dimension."""
        sizes: dict[Axis, Expr] = {}
        facts = list(domain.assumptions)
        for position, printed in _bound_loops(tensor).items():
            axis = domain.loop[position]
            dimension = self._dimension(axis, printed, domain)
            facts += dimension.facts
            if dimension.size is not axis.extent:
                sizes[axis] = dimension.size
        return _with_idle_threads(domain, sizes, facts)

    def _dimension(self, axis: Axis, printed: PrintedAxis, domain: Domain) -> _Dimension:
        known, own = Scope(domain.assumptions), self._extent_of(printed)
        extents, is_padded = self._largest[printed.binding], printed.binding in self._padded
        others = [e for e in extents if e is not own and not known.holds(e <= axis.extent)]
        facts = self._facts_on(others, domain)
        named = var(dimension_size_name(printed.binding))
        if printed.binding in self._chosen:  # by the launch, which has to hold every extent
            facts += [named >= extent for extent in (axis.extent, *others) if extent is not named]
            return _Dimension(named, [*facts, named % WARP == 0] if is_padded else facts)
        known = Scope([*domain.assumptions, *facts])
        if not any(known.holds(axis.extent <= other) for other in others):
            others.insert(0, axis.extent)
        size = functools.reduce(lambda a, b: apply(Op.MAX, a, b), others)
        if is_padded and not known.holds(size % WARP == 0):
            size = fold(apply(Op.CEILDIV, size, const(WARP)) * WARP)
        return _Dimension(size, [*facts, named == size] if named.name in self._sizes else facts)

    def _facts_on(self, extents: Sequence[Expr], domain: Domain) -> list[Expr]:
        """What the dump says of the sizes that other tensors' extents bring into this domain."""
        new = set(variables(*extents)) - set(domain.sizes)
        allowed = new.union(domain.sizes)
        facts = [f for f in self._facts if new & set(variables(f)) and allowed >= set(variables(f))]
        known = Scope([*domain.assumptions, *facts])
        needs = (need for e in extents for need in (*conjuncts(fold(defined(e))), e >= 1))
        return [*facts, *(need for need in needs if not known.holds(need))]


def _shared_facts(facts: Sequence[Expr], domains: Collection[Domain]) -> list[Expr]:
    """Those that every tensor has, and that sizes start at 1."""
    positive = {var(name) >= 1 for name in variables(*facts)}
    stated = [set(domain.assumptions) for domain in domains]
    return [fact for fact in facts if fact in positive or all(fact in own for own in stated)]


def _largest(extents: Iterable[Expr], known: Scope) -> list[Expr]:
    """Without those that another is known to reach."""
    kept: list[Expr] = []
    for extent in extents:
        if not any(known.holds(extent <= other) for other in kept):
            kept = [*(other for other in kept if not known.holds(other <= extent)), extent]
    return kept


def _bound_loops(tensor: PrintedTensor) -> dict[int, PrintedAxis]:
    """By position, each as some line of the block prints it with its binding."""
    shown = {axis.number: axis for axis in tensor.axes() if axis.binding}
    loops = {
        k: shown[a.number] for k, a in enumerate(tensor.domains["header"]) if a.number in shown
    }
    owners: dict[str, PrintedAxis] = {}
    for axis in sorted(loops.values(), key=lambda axis: axis.is_broadcast):
        owner = owners.setdefault(axis.binding, axis)
        # Two such loops would move together. A broadcast just leaves the dimension to the other.
        if owner is not axis and not axis.is_broadcast:
            fail(
                tensor.line,
                f"{tensor.name} binds both {owner.name} and {axis.name} to {axis.binding}, "
                "which is not supported. Bind one of them to another dimension.",
            )
    return {position: axis for position, axis in loops.items() if owners[axis.binding] is axis}


def _with_idle_threads(domain: Domain, sizes: Mapping[Axis, Expr], facts: list[Expr]) -> Domain:
    """The loop keeps its printed name. NAME.active is its part that has the printed extent."""
    active = {axis: Axis(f"{axis.name}.active", axis.extent) for axis in sizes}
    whole = {axis: Axis(axis.name, size) for axis, size in sizes.items()}

    def renamed(axes: Sequence[Axis]) -> list[Axis]:
        return [active.get(axis, axis) for axis in axes]

    steps = [step.between(renamed(step.near), renamed(step.far)) for step in domain.transforms]
    steps += [Launch((active[axis],), (whole[axis],), size) for axis, size in sizes.items()]
    loop = [whole.get(axis, axis) for axis in domain.loop]
    return Domain._of(renamed(domain.logical), loop, steps, facts)
