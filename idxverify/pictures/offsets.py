"""A CuTe layout as a table of its offsets."""

from collections import Counter

from idxverify.errors import InputError
from idxverify.expr import Evaluator, Op, fold, product, var, variables
from idxverify.formats.cute.layout import Layout
from idxverify.formats.cute.text import leaves
from idxverify.pictures.canvas import MARKED, MOST_CELLS, PLAIN, Canvas, Picture, check_count
from idxverify.pictures.grid import Cell, draw_grid


def draw_offsets(layout: Layout) -> Picture:
    """The first mode runs down, and the others across."""
    index = var("index")
    if variables(*layout._parts) or layout.size.op is not Op.CONST:
        raise InputError(f"Only a layout of numbers can be drawn, and not {layout}.")
    size = layout.size.value
    check_count(size, MOST_CELLS, "cells", "Draw one tile of it.")
    first = layout.shape[0] if isinstance(layout.shape, tuple) else layout.shape
    rows, offset_at = fold(product(leaves(first))).value, Evaluator(layout(index))
    order = [row + rows * column for row in range(rows) for column in range(size // rows)]
    offsets = [offset_at({"index": at})[0] for at in order]
    uses = Counter(offsets)
    cells = [
        Cell(
            str(x),
            "shared" if uses[x] > 1 else "offset",
            MARKED if uses[x] > 1 else PLAIN,
            f"index {at}",
        )
        for at, x in zip(order, offsets, strict=True)
    ]
    canvas = Canvas(f"The offsets of {layout}")
    canvas.caption(str(layout))
    draw_grid(canvas, cells, list(map(str, range(rows))), list(map(str, range(size // rows))))
    if len(uses) < size:
        canvas.legend([(MARKED, "", "an offset that several coordinates share")])
    return canvas.picture()
