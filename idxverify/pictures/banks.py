"""A tile in shared memory, coloured by bank."""

import colorsys
import itertools

from idxverify.banks.accesses import BANKS, WORD_BYTES, as_counts
from idxverify.domain import Cute, Domain
from idxverify.errors import InputError
from idxverify.pictures.canvas import MOST_CELLS, MUTED, Canvas, Picture, Style, check_count
from idxverify.pictures.grid import Cell, draw_grid


def draw_banks(
    rows: int, columns: int, element_bytes: int = 4, swizzle: str | Cute | None = None
) -> Picture:
    """The bank in which each element of a row-major tile starts, once its data is swizzled."""
    rows, columns = as_counts([rows, columns], "A tile's extent")
    [element_bytes] = as_counts([element_bytes], "An element's size")
    if element_bytes not in (1, 2, 4, 8, 16):
        raise InputError(f"An element has 1, 2, 4, 8 or 16 bytes, not {element_bytes}.")
    check_count(rows * columns, MOST_CELLS, "elements", "Draw fewer rows.")
    cells = []
    for k, offset in enumerate(_offsets(rows, columns, swizzle)):
        bank = offset * element_bytes // WORD_BYTES % BANKS
        tip = f"element {list(divmod(k, columns))}: offset {offset}, bank {bank}"
        cells.append(Cell(str(bank), "bank", _style(bank), tip))
    canvas = Canvas("The bank of each element of a tile")
    how = "no swizzle" if swizzle is None else f"swizzled by {swizzle}"
    canvas.caption(f"{rows} x {columns} elements of {element_bytes} B, {how}")
    canvas.caption("the bank in which each starts", MUTED)
    draw_grid(canvas, cells, *(list(map(str, range(count))) for count in (rows, columns)))
    return canvas.picture()


def _offsets(rows: int, columns: int, swizzle: str | Cute | None) -> list[int]:
    """Where each element is stored. The domain refuses a swizzle that is no bijection."""
    tile = Domain([rows, columns])
    if isinstance(swizzle, Cute):
        tile = tile.merge(0, 1).swizzle(swizzle, 0)
    elif swizzle is not None:
        tile = tile.swizzle(swizzle, 0, 1)
    row, column = tile.logical
    extent = {axis.extent: int(axis.extent) for axis in tile.axes}
    points = itertools.product(*(range(extent[axis.extent]) for axis in tile.loop))
    starts = (dict(zip(tile.loop, at, strict=True)) for at in points)
    places = (tile.walk_to_logical(start, extent.__getitem__) for start in starts)
    return [index[row] * columns + index[column] for index in places]


def _style(bank: int) -> Style:
    """Once round the hues, all light enough for dark text. Neighbours differ in lightness too."""
    channels = colorsys.hls_to_rgb(bank / BANKS, 0.86 if bank % 2 else 0.76, 0.75)
    colour = "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
    return Style(colour, colour)
