"""A whole program in the loop IR, whether it was lowered here or read from someone's text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from idxverify.expr import TRUE, Expr, fold, load, var, variables
from idxverify.expr.every import Every
from idxverify.expr.machine import IntType
from idxverify.ir.definitions import Definition
from idxverify.ir.hints import Hints
from idxverify.ir.nodes import Body, Buffer, lookups_in, stores_in

IndexType: TypeAlias = Literal["int32", "int64"]

# Among `requires`, for the calls that take no notice of `Fits` statements.
CAST_FITS = "what is cast to int32 fits it"

# No buffer can have this name, since it is no identifier.
_OUTCOMES = "outcome.of.test"


class Requirement(NamedTuple):
    """Something that the sizes must meet, and what needs it."""

    condition: Expr
    reason: str


class Signature(NamedTuple):
    """What all variants of one kernel have in common."""

    inputs: tuple[Buffer, ...]
    sizes: tuple[str, ...]
    requirements: tuple[Requirement, ...]
    specification: tuple[Definition, ...]


class Launch(NamedTuple):
    kernel: str
    body: Body


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Program:
    """Loop nests over buffers, as the checker reads them: from TVMScript, Triton or a schedule.

    Its launches run in order, for any sizes that meet the requirements.

    A lowered program computes every index in its `index_type`, may compute each part of an
    expression whatever `and` or `if` stands above it, and has all threads run all of a launch.
    In any other, `Fits` statements give the types, expressions short-circuit and may read integer
    buffers that are never written, and threads start at the outermost loop over them.
    """

    name: str
    parameters: tuple[Buffer, ...]
    sizes: tuple[str, ...]
    launches: tuple[Launch, ...]
    outputs: tuple[Buffer, ...] = ()  # the parameters that it must fill
    scratch: tuple[Buffer, ...] = ()  # buffers of its own, which start unwritten
    requirements: tuple[Requirement, ...] = ()  # a call that breaks one is an error
    array_facts: tuple[Every, ...] = ()  # on the contents of its integer parameters
    requires: tuple[str, ...] = ()  # what its reading rests on, for people to check
    size_types: Mapping[str, IntType] = field(default_factory=dict)
    is_lowered: bool = False
    index_type: IndexType = "int64"
    condition: Expr = TRUE  # a call that breaks this goes to a later variant
    specification: tuple[Definition, ...] = ()  # what each output should hold, if that is known
    hints: Hints = field(default_factory=Hints)

    @property
    def inputs(self) -> tuple[Buffer, ...]:
        """The parameters that are not outputs."""
        return tuple(buffer for buffer in self.parameters if buffer not in self.outputs)

    @property
    def assumptions(self) -> tuple[Expr, ...]:
        """The conditions on its sizes."""
        return tuple(dict.fromkeys(requirement.condition for requirement in self.requirements))

    @property
    def signature(self) -> Signature:
        """What it has in common with the other variants of its kernel."""
        return Signature(self.inputs, self.sizes, self.requirements, self.specification)

    @property
    def body(self) -> Body:
        """The statements of all launches."""
        return tuple(statement for launch in self.launches for statement in launch.body)

    @property
    def gathers(self) -> bool:
        """Whether a lowered program reads at an index that is data."""
        return any(lookups_in(store.value) for store in stores_in(self.body))

    @property
    def buffers(self) -> dict[str, Buffer]:
        """Those that an expression can read."""
        return {buffer.name: buffer for buffer in (*self.parameters, *self.scratch)}

    def __repr__(self) -> str:
        buffers = ", ".join(f"{b.name}: {b.dtype}{list(b.shape)}" for b in self.parameters)
        return f"<function {self.name}({buffers})>"


def assumed(facts: Sequence[Expr]) -> tuple[Requirement, ...]:
    return tuple(Requirement(fact, "The sizes must be as assumed") for fact in facts)


def shape_facts(extents: Sequence[Expr]) -> tuple[Expr, ...]:
    """No extent is below 1, and no size in one is negative."""
    facts = [extent >= 1 for extent in extents]
    facts += [var(name) >= 0 for name in variables(*extents) if var(name) not in set(extents)]
    return tuple(fact for fact in dict.fromkeys(facts) if fold(fact) is not TRUE)


def data_test(number: int, *depends_on: Expr) -> Expr:
    """A test of data. It can go either way, but goes one way for equal operands."""
    return load(_OUTCOMES, number, *depends_on) != 0


def is_outcome(name: str) -> bool:
    """Whether a point holds the outcome of a test of data under this name."""
    return name.partition("[")[0] == _OUTCOMES
