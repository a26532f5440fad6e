"""The ways in which a program can go wrong."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

from idxverify.evidence.verdict import show_point
from idxverify.expr import Point

Kind: TypeAlias = Literal[
    "bounds",
    "overflow",
    "division",
    "race",
    "barrier",
    "grid",
    "unwritten",
    # Only in lowered programs:
    "rewritten",
    "alignment",
    "value",
]


@dataclass(frozen=True, repr=False)
class Fault:
    """Something that a program does at `counterexample`: its sizes, loop indices and data.

    `line` is that of the text it was read from, or 0.
    """

    kind: Kind
    kernel: str
    line: int
    counterexample: Point
    message: str

    def __repr__(self) -> str:
        line = f", line {self.line}" if self.line else ""
        at = f", at {show_point(self.counterexample)}" if self.counterexample else ""
        return f"{self.kind} in {self.kernel}{line}{at}: {self.message}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
