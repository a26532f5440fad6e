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

    `line` is that of the text it was read from, or 0. The last three are for Triton kernels:
    `memory` is the bytes that the launch's tensors then take, and with `safe_when` assumed too,
    the kernel is proved.
    """

    kind: Kind
    kernel: str
    line: int
    counterexample: Point
    message: str
    file: str = ""
    memory: int | None = None
    safe_when: str = ""

    def __repr__(self) -> str:
        line = f", line {self.line}" if self.line else ""
        line += f" of {self.file}" if self.file else ""
        at = f", at {show_point(self.counterexample)}" if self.counterexample else ""
        return f"{self.kind} in {self.kernel}{line}{at}: {self.message}"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
