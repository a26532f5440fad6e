"""An SVG under construction, and the finished picture."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from idxverify.errors import InputError
from idxverify.pictures.text import clipped, columns_of, printable

MOST_BOXES = 256
MOST_CELLS = 8192

INK, MUTED, PAPER = "#1f2328", "#57606a", "#fbfbfa"
LINE = 18  # from one line of text to the next
_FONT, _LETTER, _MARGIN = 12, 7.3, 14


class Style(NamedTuple):
    fill: str
    stroke: str = "#8c959f"
    weight: float = 1
    dashed: bool = False


PLAIN = Style("#ffffff")
BLUE = Style("#d8e9fb", "#6a9bd1")
MARKED = Style("#ffe2b0", "#b35900", 2)


@dataclass(frozen=True, repr=False)
class Picture:
    """`svg` is the picture as text. A notebook shows it."""

    svg: str

    def save(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() != ".svg":
            raise InputError(f"A picture is saved as SVG, so name a .svg file, not {path!r}.")
        try:
            Path(path).write_text(self.svg, "utf-8")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from None

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Picture: {len(self.svg)} characters of SVG; save(path) writes it>"


def check_count(count: int, most: int, what: str, remedy: str) -> None:
    if count > most:
        amount = f"{count:,}" if count < 1 << 64 else "far more"
        raise InputError(f"A picture is limited to {most:,} {what}; this has {amount}. {remedy}")


def width_of(*lines: str) -> float:
    return _LETTER * max(map(columns_of, lines), default=0)


def _add(parent: Element, tag: str, text: str = "", **attributes: str | float) -> Element:
    written = {
        name.rstrip("_").replace("_", "-"): value if isinstance(value, str) else f"{value:g}"
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, written)
    element.text = printable(text)
    return element


class Canvas:
    """Grows to hold what is drawn, at coordinates from 0 up.

    It has no style sheet and no ids, which would leak between the pictures on one page.
    """

    def __init__(self, title: str) -> None:
        self._title, self._body = title, Element("g", transform=f"translate({_MARGIN} {_MARGIN})")
        self.right = self.bottom = 0.0

    def _reach(self, x: float, y: float) -> None:
        self.right, self.bottom = max(self.right, x), max(self.bottom, y)

    def text(self, x: float, y: float, text: str, colour: str = INK, anchor: str = "start") -> None:
        """One line, whose top is at y."""
        _add(self._body, "text", text, x=x, y=y + 13, fill=colour, text_anchor=anchor)
        self._reach(x + width_of(text) * {"start": 1, "middle": 0.5, "end": 0}[anchor], y + LINE)

    def caption(self, text: str, colour: str = INK, gap: float = 0) -> None:
        """A line under all that is drawn so far."""
        self.text(0, self.bottom + gap, clipped(text, 110), colour)

    def box(
        self,
        corner: tuple[float, float],
        size: tuple[float, float],
        style: Style,
        *lines: str,
        kind: str,
        tip: str = "",
        radius: float = 3,
    ) -> None:
        """`kind` becomes its class, and `tip` shows under the pointer."""
        (x, y), (width, height) = corner, size
        group = _add(self._body, "g", class_=kind, text_anchor="middle")
        if tip:
            _add(group, "title", clipped(tip, 1000))
        frame = _add(group, "rect", x=x, y=y, width=width, height=height, rx=radius)
        frame.attrib |= {"fill": style.fill, "stroke": style.stroke}
        frame.attrib |= {"stroke-width": str(style.weight)} if style.weight != 1 else {}
        frame.attrib |= {"stroke-dasharray": "3 2"} if style.dashed else {}
        top = y + (height - LINE * len(lines)) / 2
        for k, line in enumerate(lines):
            _add(group, "text", line, x=x + width / 2, y=top + k * LINE + 13)
        self._reach(x + width, y + height)

    def link(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        """A curve that leaves and arrives vertically."""
        (x0, y0), (x1, y1) = start, end
        middle = (y0 + y1) / 2
        path = f"M{x0:g} {y0:g}C{x0:g} {middle:g} {x1:g} {middle:g} {x1:g} {y1:g}"
        _add(self._body, "path", d=path, fill="none", stroke=MUTED, stroke_width=1.2)
        self._reach(max(x0, x1), max(y0, y1))

    def legend(self, entries: Iterable[tuple[Style, str, str]]) -> None:
        """A row of samples under all that is drawn so far, each with its mark and its meaning."""
        x, y = 0.0, self.bottom + 8
        for style, mark, meaning in entries:
            self.box((x, y), (LINE, LINE), style, mark, kind="legend")
            self.text(x + LINE + 6, y, meaning, MUTED)
            x += LINE + 22 + width_of(meaning)

    def picture(self) -> Picture:
        width, height = (math.ceil(side) + 2 * _MARGIN for side in (self.right, self.bottom))
        root = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", fill=INK)
        root.attrib |= {
            "width": str(width),
            "height": str(height),
            "viewBox": f"0 0 {width} {height}",
            "font-family": "Menlo, Consolas, 'DejaVu Sans Mono', monospace",
            "font-size": str(_FONT),
        }
        _add(root, "title", self._title)
        # Its own paper, since an SVG cannot learn whether the page around it is light or dark.
        _add(root, "rect", width=width, height=height, rx=8, fill=PAPER, stroke="#d0d7de")
        root.append(self._body)
        return Picture(tostring(root, encoding="unicode"))
