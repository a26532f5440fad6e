"""Users' names and expressions as text that fits a picture."""

import re
import unicodedata

from idxverify.domain import Axis
from idxverify.expr import Expr, postorder

SHORT, FULL = 36, 400  # characters of a name or an extent: in a box, and under the pointer
_MOST_TERMS = 400
# XML has no way to write these, not even escaped.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def columns_of(text: str) -> int:
    """Its width in a monospaced font."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def is_long(root: Expr) -> bool:
    """Judged without printing it, since sharing can make the text exponentially long."""
    terms: dict[Expr, int] = {}
    for node in postorder(root):
        terms[node] = 1 + sum(terms[arg] for arg in node.args)
        if terms[node] > _MOST_TERMS:
            return True
    return False


def brief(expr: Expr) -> str:
    return "…" if is_long(expr) else str(expr)


def axis_text(axis: Axis, most: int = SHORT) -> str:
    return f"{clipped(axis.name, most)}{{{clipped(brief(axis.extent), most)}}}"
