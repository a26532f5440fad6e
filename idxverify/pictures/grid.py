"""A grid of labelled cells."""

from collections.abc import Sequence
from typing import NamedTuple

from idxverify.pictures.canvas import LINE, MUTED, Canvas, Style, width_of


class Cell(NamedTuple):
    text: str
    kind: str
    style: Style
    tip: str


def draw_grid(
    canvas: Canvas, cells: Sequence[Cell], rows: Sequence[str], columns: Sequence[str]
) -> None:
    """Row by row, under all that is drawn so far. `rows` and `columns` are their labels."""
    left, top = width_of(*rows) + 8, canvas.bottom + 2
    width, height = max(width_of(*columns, *(cell.text for cell in cells)) + 6, 20), 20
    for k, label in enumerate(columns):
        canvas.text(left + k * (width + 2) + width / 2, top, label, MUTED, "middle")
    for k, label in enumerate(rows):
        canvas.text(left - 8, top + LINE + k * (height + 2) + 1, label, MUTED, "end")
    for k, cell in enumerate(cells):
        row, column = divmod(k, len(columns))
        corner = left + column * (width + 2), top + LINE + row * (height + 2)
        canvas.box(corner, (width, height), cell.style, cell.text, kind=cell.kind, tip=cell.tip)
