"""A loop that is bound to threads or blocks runs over its whole launch dimension."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.domain import Axis, Domain, Launch
from idxverify.domain.launch import dimension_size_name
from idxverify.expr import Expr, Op, apply, conjuncts, const, defined, fold, var, variables
from idxverify.formats.nvfuser_text import PrintedAxis, PrintedTensor, fail

_WARP = 32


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
        self._extents: dict[str, dict[Expr, None]] = {}
        for axis in bound:
            self._extents.setdefault(axis.binding, {})[extent_of(axis)] = None
        self._padded = {axis.binding for axis in bound if axis.is_padded}
        self._extent_of = extent_of
        self._facts = list(dict.fromkeys(f for domain in domains for f in domain.assumptions))
        extents = (extent for extents in self._extents.values() for extent in extents)
        self._sizes = set(variables(*extents, *self._facts))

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
        extents, is_padded = self._extents[printed.binding], printed.binding in self._padded
        others = [e for e in extents if e is not own and not known.holds(e <= axis.extent)]
        facts = self._facts_on(others, domain)
        named = var(dimension_size_name(printed.binding))
        if named in extents:  # the launch chooses it, and it has to hold every extent
            facts += [named >= extent for extent in (axis.extent, *others) if extent is not named]
            return _Dimension(named, [*facts, named % _WARP == 0] if is_padded else facts)
        size = _largest([axis.extent, *others], Scope([*domain.assumptions, *facts]))
        if is_padded and not known.holds(size % _WARP == 0):
            size = fold(apply(Op.CEILDIV, size, const(_WARP)) * _WARP)
        return _Dimension(size, [*facts, named == size] if named.name in self._sizes else facts)

    def _facts_on(self, extents: Sequence[Expr], domain: Domain) -> list[Expr]:
        """What the dump says of the sizes that other tensors' extents bring into this domain."""
        new = set(variables(*extents)) - set(domain.sizes)
        allowed = new.union(domain.sizes)
        facts = [f for f in self._facts if new & set(variables(f)) and allowed >= set(variables(f))]
        for extent in extents:
            for need in (*conjuncts(fold(defined(extent))), extent >= 1):
                if not Scope([*domain.assumptions, *facts]).holds(need):
                    facts.append(need)
        return facts


def _largest(extents: Sequence[Expr], known: Scope) -> Expr:
    kept: list[Expr] = []
    for extent in extents:
        if not any(known.holds(extent <= other) for other in kept):
            kept = [*(other for other in kept if not known.holds(other <= extent)), extent]
    return functools.reduce(lambda a, b: apply(Op.MAX, a, b), kept)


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
