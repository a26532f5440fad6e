"""Placing a graph whose edges run from each row to the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from idxverify.pictures.canvas import LINE, PLAIN, Style, width_of

_GAP = 18


@dataclass(eq=False)
class Node:
    """A box or, with no lines, a place where an edge passes through a row."""

    parents: Sequence[Node]
    lines: Sequence[str] = ()
    kind: str = ""
    style: Style = PLAIN
    tip: str = ""
    x: float = 0  # of its middle

    @property
    def width(self) -> float:
        return width_of(*self.lines) + 18 if self.lines else 0

    @property
    def height(self) -> float:
        return LINE * len(self.lines) + 6 if self.lines else 0

    @property
    def wish(self) -> float:
        return fmean(parent.x for parent in self.parents) if self.parents else 0


def place(rows: Sequence[Sequence[Node]]) -> None:
    """Set each x, from 0 up. The first and last rows keep their order."""
    for row in rows:
        _pack(row if row is rows[-1] else sorted(row, key=lambda node: node.wish))
    nodes = [node for row in rows for node in row]
    left = min((node.x - node.width / 2 for node in nodes), default=0)
    for node in nodes:
        node.x -= left


def _pack(row: Sequence[Node]) -> None:
    """Each as near under its parents as it can be: neighbours that would overlap move as one."""
    offset, edge = {}, 0.0
    for node in row:
        offset[node] = edge + node.width / 2
        edge += node.width + _GAP

    def shift(run: list[Node]) -> float:
        return fmean(node.wish - offset[node] for node in run)

    runs: list[list[Node]] = []
    for node in row:
        runs.append([node])
        while len(runs) > 1 and shift(runs[-2]) > shift(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    for run in runs:
        moved = shift(run)
        for node in run:
            node.x = offset[node] + moved
