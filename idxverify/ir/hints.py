"""What lowering or inference tells the checker about a program. None of it is believed unproved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from idxverify.domain import Domain, side_by_side
from idxverify.expr import Expr, var
from idxverify.ir.definitions import Definition, Index
from idxverify.ir.nodes import Buffer, Load, Statement, Store


class Element(NamedTuple):
    coordinates: Index
    shape: Index


@dataclass(frozen=True, eq=False)
class StoreHint:
    """Between them, a buffer's stores run once at each live point of a domain.

    There they write `element` of the tensor that the buffer `holds`. In global memory it goes to
    the position of the domain's logical axes, and on chip to that of the layout's. An accumulator's
    stores also run over `reduced`.
    """

    domain: Domain
    element: Index = ()
    holds: Definition | None = None
    layout: Domain | None = None
    reduced: Domain | None = None

    @cached_property
    def whole(self) -> Domain:
        return self.domain if self.reduced is None else side_by_side(self.domain, self.reduced)


@dataclass(frozen=True, eq=False)
class ReadHint:
    """For a buffer on chip with a `StoreHint`: the element wanted, and the point that wrote it."""

    element: Index
    writer: Mapping[str, Expr]


class Writer(NamedTuple):
    """A store, and a value for each loop around it, at which it may write a given element."""

    store: Store
    point: Mapping[str, Expr]


class InverseHint(NamedTuple):
    """Who writes each element of a buffer, in terms of `digits_of(radices)`.

    Each of the buffer's indices is a number whose digits have these radices.
    """

    radices: tuple[Index, ...]
    writers: tuple[Writer, ...]


def digits_of(radices: Sequence[Index]) -> list[Index]:
    return [
        tuple(var(f"axis{axis}.digit{place}'") for place in range(len(of_axis)))
        for axis, of_axis in enumerate(radices)
    ]


ReadKey: TypeAlias = tuple[object, ...]


def read_key(statement: Statement, load: Load) -> ReadKey:
    """A read within an expression has no lasting `Load` to be known by."""
    return statement, load.buffer, *load.index


@dataclass(frozen=True, eq=False)
class Hints:
    """A trail lists the elements that lead to the one that an access names, each in its shape."""

    stores: dict[Buffer, StoreHint] = field(default_factory=dict)
    reads: dict[Load, ReadHint] = field(default_factory=dict)
    trails: dict[Load | Store, tuple[Element, ...]] = field(default_factory=dict)
    # For buffers with no StoreHint:
    inverses: dict[Buffer, InverseHint] = field(default_factory=dict)
    writers: dict[ReadKey, tuple[Writer, ...]] = field(default_factory=dict)
    # For the emitter: in the first launch, so many threads share a multiprocessor's registers.
    resident_threads: int | None = None
    # And it asks the cache for each of these inputs so many bytes ahead.
    prefetches: dict[Buffer, int] = field(default_factory=dict)
