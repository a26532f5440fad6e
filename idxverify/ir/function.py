"""Someone else's loop nests, to be judged but not run."""

from collections.abc import Sequence
from dataclasses import dataclass

from idxverify.expr import TRUE, Expr, fold, var, variables
from idxverify.ir.nodes import Buffer, Statement


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """Unlike a kernel's, its expressions short-circuit and may read integer buffers.

    No buffer that an index reads is written. A loop runs in order if it is "serial" or "unroll".
    """

    name: str
    parameters: tuple[Buffer, ...]
    scratch: tuple[Buffer, ...]
    body: tuple[Statement, ...]
    sizes: tuple[str, ...]
    assumptions: tuple[Expr, ...]
    requires: tuple[str, ...] = ()  # what its reading rests on

    def __repr__(self) -> str:
        buffers = ", ".join(f"{b.name}: {b.dtype}{list(b.shape)}" for b in self.parameters)
        return f"<function {self.name}({buffers})>"


def shape_facts(extents: Sequence[Expr]) -> tuple[Expr, ...]:
    """No extent is below 1, and no size in one is negative."""
    facts = [extent >= 1 for extent in extents]
    facts += [var(name) >= 0 for name in variables(*extents) if var(name) not in set(extents)]
    return tuple(fact for fact in dict.fromkeys(facts) if fold(fact) is not TRUE)
