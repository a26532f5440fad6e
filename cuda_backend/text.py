"""Lines of C, and the names that are in scope in them."""

import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager


class Text:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.variables: ChainMap[object, str] = ChainMap()
        self._identifiers: dict[object, str] = {}
        self._temporaries = 0

    def line(self, code: str) -> None:
        self.lines.append("  " * len(self.variables.maps) + code)

    @contextmanager
    def block(self, opening: str, end: str = "") -> Iterator[None]:
        self.line(f"{opening} {{".lstrip())
        self.variables = self.variables.new_child()
        yield
        self.variables = self.variables.parents
        self.line("}" + end)

    def identifier(self, owner: object, name: str) -> str:
        """A user's name, made safe. No keyword, macro or name of ours ends in an underscore."""
        if owner not in self._identifiers:
            stem = re.sub(r"[^A-Za-z0-9]+", "_", name)[:40].strip("_")
            stem = stem if stem[:1].isalpha() else f"v{stem}"
            taken = set(self._identifiers.values())
            candidates = (f"{stem}{k or ''}_" for k in range(len(taken) + 1))
            self._identifiers[owner] = next(c for c in candidates if c not in taken)
        return self._identifiers[owner]

    def has_identifier(self, owner: object) -> bool:
        return owner in self._identifiers

    def temporary(self) -> str:
        self._temporaries += 1
        return f"t{self._temporaries}"

    def declare(self, owner: object, c_type: str, code: str) -> str:
        self.variables[owner] = name = self.temporary()
        self.line(f"const {c_type} {name} = {code};")
        return name
