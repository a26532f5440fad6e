"""Bank conflicts of accesses to shared memory, and the swizzle that has the fewest."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from idxverify import limits
from idxverify.domain import Cute
from idxverify.errors import InputError
from idxverify.evidence.verdict import show_point
from idxverify.expr import (
    Conditions,
    ExprLike,
    Point,
    as_conditions,
    as_integer,
    conjunction,
    const,
    substitute,
    var,
    variables,
    within,
)
from idxverify.expr.arrays import evaluate_arrays
from idxverify.expr.parse import listed
from idxverify.expr.walk import reads_memory
from idxverify.ir import THREAD_AXES, VECTOR_BYTES, WARP
from idxverify.prover.overflow import decide_fits
from idxverify.simulator.points import Array

BANKS, WORD_BYTES = 32, 4
_IDLE = -1


@dataclass(frozen=True, repr=False)
class Conflict:
    """The worst phase of an access. `ways` is 1 if it has no conflict, and 0 if it never runs."""

    ways: int
    bank: int = 0
    threads: tuple[tuple[int, ...], ...] = ()  # one (x, y, z) for each word in that bank
    iteration: Point | None = None

    def __repr__(self) -> str:
        if self.ways < 2:
            return "no conflict" if self.ways else "no access"
        when = f" at {show_point(self.iteration)}" if self.iteration else ""
        threads = ", ".join(map(str, self.threads[:4]))
        if self.ways > 4:
            threads += ", ..."
        return f"{self.ways} ways in bank {self.bank}{when}, between threads {threads}"


class SharedAccess:
    """An access to shared memory by a block of threads, to be checked for bank conflicts.

    Each thread touches `vector` elements from `index` on, where the guard holds. The index may
    use threadIdx, blockDim and the loops, which are a dict from name to extent.
    """

    def __init__(
        self,
        index: ExprLike,
        element_bytes: int,
        block: int | Sequence[int],
        loops: Mapping[str, int] | None = None,
        guard: Conditions = (),
        vector: int = 1,
    ) -> None:
        if not isinstance(loops, Mapping | None):
            raise InputError('The loops are a dict from a name to its extent, as {"k": 4}.')
        self.element_bytes, self.vector = as_counts([element_bytes, vector], "An access's size")
        extents, loops = as_counts(listed(block), "A block's extent"), loops or {}
        self._block = (*extents, *[1] * (len(THREAD_AXES) - len(extents)))
        self._loops = dict(zip(loops, as_counts(loops.values(), "An extent"), strict=True))
        if self.element_bytes * self.vector not in (1, 2, 4, 8, VECTOR_BYTES):
            raise InputError(f"An access is 1, 2, 4, 8 or 16 bytes, not {element_bytes * vector}.")
        if not 1 <= len(extents) <= len(THREAD_AXES) or math.prod(extents) > limits.THREADS:
            raise InputError(
                f"A block has one to three extents and {limits.THREADS} threads at most."
            )
        if math.prod((*self._block, *self._loops.values())) > limits.BANK_POINTS:
            raise InputError(f"Threads times iterations are limited to {limits.BANK_POINTS}.")
        sizes = {f"blockDim.{k}": const(n) for k, n in zip("xyz", self._block, strict=True)}
        self._index = substitute(as_integer(index), sizes)
        self._guard = substitute(conjunction(as_conditions(guard)), sizes)
        self._check_expressions()

    def _check_expressions(self) -> None:
        extents = self._loops | dict(zip(THREAD_AXES, self._block, strict=True))
        reached = conjunction([self._guard, self._index == self._index])
        unbound = (name for name in variables(reached) if name not in extents)
        if (name := next(unbound, None)) is not None:
            raise InputError(
                f"{name} is not a thread index or a loop. Give it an extent or a value."
            )
        if reads_memory(reached):
            raise InputError("An address that depends on data cannot be judged.")
        ranges = tuple(within(var(name), extent) for name, extent in extents.items())
        if (fits := decide_fits(reached, "int64", ranges, budget=0)).counterexample is not None:
            raise InputError(f"At {show_point(fits.counterexample)}, {fits.details[0]}.")

    @cached_property
    def offsets(self) -> Array:
        """The offsets in elements, by iteration and thread. Idle threads fill the last warp."""
        shape = (*self._loops.values(), *reversed(self._block))
        names = (*self._loops, *reversed(THREAD_AXES))
        columns = dict(zip(names, np.indices(shape, sparse=True), strict=True))
        index, active = (
            np.broadcast_to(evaluate_arrays(expr, columns), shape).reshape(
                -1, math.prod(self._block)
            )
            for expr in (self._index, self._guard)
        )
        if (wrong := active & ((index < 0) | (index % self.vector != 0))).any():
            raise InputError(
                f"The index {self._index} can be {index[wrong][0]}, but must be a multiple of "
                f"{self.vector} from 0 up."
            )
        spare = -index.shape[1] % WARP
        return np.pad(np.where(active, index, _IDLE), ((0, 0), (0, spare)), constant_values=_IDLE)

    def conflict(self, swizzle: Cute | None = None) -> Conflict:
        """The worst conflict in any warp, phase and iteration, once the offsets are swizzled."""
        words = self._words(swizzle)
        load = _words_in_each_bank(words)
        phase, bank = map(int, np.unravel_index(load.argmax(), load.shape))
        if not load[phase, bank]:
            return Conflict(0)
        iteration, first = divmod(phase * words.shape[1], self.offsets.shape[1])
        lanes = {int(word): k for k, word in reversed(list(enumerate(words[phase])))}
        rivals = sorted(k for word, k in lanes.items() if word != _IDLE and word % BANKS == bank)
        threads = tuple(_digits(first + k, self._block[::-1])[::-1] for k in rivals)
        point = dict(zip(self._loops, _digits(iteration, list(self._loops.values())), strict=True))
        return Conflict(len(rivals), bank, threads, point)

    def wavefronts(self, swizzle: Cute | None = None) -> int:
        """The ways of every phase added up: the passes through the banks that one block takes."""
        return int(_words_in_each_bank(self._words(swizzle)).max(axis=1).sum())

    def _words(self, swizzle: Cute | None) -> Array:
        """A row for each phase. An aligned access's first word speaks for its others."""
        offsets = self.offsets if swizzle is None else swizzle(self.offsets)
        words = np.where(self.offsets == _IDLE, _IDLE, offsets * self.element_bytes // WORD_BYTES)
        return words.reshape(
            -1, min(WARP, BANKS * WORD_BYTES // (self.element_bytes * self.vector))
        )


def as_counts(values: Iterable[Any], what: str) -> list[int]:
    for value in (values := list(values)):
        if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < 1:
            raise InputError(f"{what} is an integer from 1 up, not {value!r}.")
    return list(map(int, values))


def _digits(number: int, radices: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(number, radices)))


def _words_in_each_bank(words: Array) -> Array:
    ordered = np.sort(words, axis=1)
    distinct = np.diff(ordered, axis=1, prepend=_IDLE) != 0
    cells = np.arange(len(words))[:, None] * BANKS + ordered % BANKS
    return np.bincount(cells[distinct], minlength=len(words) * BANKS).reshape(-1, BANKS)


@dataclass(frozen=True, repr=False)
class SwizzleChoice:
    """`swizzle` is None if no swizzle beats the plain layout."""

    swizzle: Cute | None
    conflicts: tuple[Conflict, ...]  # of each access, under that choice
    searched: int

    @property
    def ways(self) -> int:
        return max(conflict.ways for conflict in self.conflicts)

    def __repr__(self) -> str:
        layout = self.swizzle or "the plain layout"
        if self.ways < 2:
            return f"{layout} has no conflict"
        return (
            f"none of {self.searched} layouts is free of conflicts; {layout} has {self.ways} ways"
        )


def choose_swizzle(elements: int, accesses: Sequence[SharedAccess]) -> SwizzleChoice:
    """The `Cute` swizzle of a tile's offsets with the fewest conflicts that keeps vectors whole."""
    [elements], accesses = as_counts([elements], "A tile's size"), listed(accesses)
    if not accesses or not all(isinstance(access, SharedAccess) for access in accesses):
        raise InputError("choose_swizzle takes a list of one SharedAccess or more.")
    if len({access.element_bytes for access in accesses}) > 1:
        raise InputError("The accesses to one tile have one element size. Use `vector` to widen.")
    for last in (int(access.offsets.max()) + access.vector - 1 for access in accesses):
        if last >= elements:
            raise InputError(f"An access reaches offset {last}, outside a tile of {elements}.")
    costs: dict[Cute | None, tuple[int, int]] = {}
    for layout in (None, *_swizzles(elements, accesses)):
        ways = [_words_in_each_bank(access._words(layout)).max(axis=1) for access in accesses]
        costs[layout] = max(int(w.max()) for w in ways), sum(int(w.sum()) for w in ways)
        if costs[layout][0] < 2:
            break
    best = min(costs, key=costs.__getitem__)
    return SwizzleChoice(best, tuple(access.conflict(best) for access in accesses), len(costs))


def _swizzles(elements: int, accesses: Sequence[SharedAccess]) -> Iterator[Cute]:
    """Those that change bits within a row of banks, above any vector's."""
    size, top = accesses[0].element_bytes, min((elements - 1).bit_length(), 20)
    kept = max(max(access.vector for access in accesses), WORD_BYTES // size).bit_length() - 1
    row = (BANKS * WORD_BYTES // size).bit_length() - 1
    for bits in range(row - kept, 0, -1):
        for base in range(kept, row - bits + 1):
            shifts = range(bits, top - base)
            yield from (c for c in (Cute(bits, base, s) for s in shifts) if elements % c.span == 0)
