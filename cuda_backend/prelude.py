"""The helper definitions that a kernel's text calls."""

import re
from functools import cache
from importlib import resources


@cache
def _paragraphs() -> dict[str, str]:
    text = resources.files(__package__).joinpath("prelude.cuh").read_text(encoding="utf-8")
    named = (paragraph.strip().split("\n", 1) for paragraph in text.split("\n\n")[1:])
    return {title.removeprefix("// "): definition for title, definition in named}


def prelude_for(code: str) -> list[str]:
    """A paragraph calls only earlier ones, so one pass from the end finds all that are needed."""
    needed: list[str] = []
    used = set(re.findall(r"\w+", code))
    for name, definition in reversed(_paragraphs().items()):
        if name in used:
            needed.insert(0, definition)
            used.update(re.findall(r"\w+", definition))
    return needed
