"""Axes, and the bounds on their indices."""

from dataclasses import dataclass
from typing import Literal

from idxverify.expr import Expr, Point, var

Side = Literal["lower", "upper"]
SIDES: tuple[Side, Side] = ("lower", "upper")


@dataclass(frozen=True, eq=False, repr=False)
class Axis:
    """A dimension of a loop nest or a tensor. In expressions, its name stands for its index."""

    name: str
    extent: Expr

    @property
    def index(self) -> Expr:
        """The variable that stands for its index."""
        return var(self.name)

    def __repr__(self) -> str:
        return f"{self.name}{{{self.extent}}}"


# One side of one axis. Its margin is how far inside that side the index lies: the index itself for
# the lower side, and extent - 1 - index for the upper. The bound holds where the margin is >= 0.
Edge = tuple[Axis, Side]


def opposite(side: Side) -> Side:
    return "upper" if side == "lower" else "lower"


def margin_of(edge: Edge) -> Expr:
    axis, side = edge
    return axis.index if side == "lower" else axis.extent - 1 - axis.index


def bound_on(side: Side, index: Expr, extent: Expr) -> Expr:
    return index >= 0 if side == "lower" else index < extent


@dataclass(frozen=True, eq=False, repr=False)
class Bound:
    """`index >= 0` or `index < extent` for one axis, written in the loop indices.

    In a plan, a dropped bound has its `reason`. A kept one has a `witness`: sizes and a loop point
    at which it alone fails among the kept bounds, or None if that could not be decided.
    """

    axis: Axis
    side: Side
    condition: Expr
    witness: Point | None = None
    reason: str = ""

    @property
    def edge(self) -> Edge:
        """The axis and the side, as a pair."""
        return self.axis, self.side

    @property
    def name(self) -> str:
        """Such as "iS0 upper". `Plan.verdict` and `given=` take it."""
        return f"{self.axis.name} {self.side}"

    def __repr__(self) -> str:
        return f"<{self.name}: {self.condition}>"
