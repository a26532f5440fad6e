"""The IR of a kernel as it is read, and the place that the reader has reached."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.expr import (
    ONE,
    TRUE,
    Expr,
    Op,
    fold,
    load,
    mentions,
    postorder,
    var,
)
from idxverify.formats.triton.types import BOOL, Type
from idxverify.formats.triton.values import Integer, Needs, NotModelledError, Shape, Step, lane
from idxverify.ir import Body, Buffer, Fits, For, If, Statement
from idxverify.ir.program import data_test
from idxverify.ir.rewriting import expressions, nested

_MOST_AXES = 6
_LONGEST_QUOTE = 70
_MOST_FACTORS = 16


class Contents(NamedTuple):
    """What the integers in a buffer may be, if the user gave it."""

    low: Expr | None = None
    stop: Expr | None = None

    def kept_in_range(self, element: Expr) -> Expr:
        """The same within the range, and never outside it."""
        if self.low is None or self.stop is None:
            return element
        return fold(self.low + (element - self.low) % (self.stop - self.low))


@dataclass
class Notes:
    """What a report needs beside the program."""

    steps: dict[int, list[Step]] = field(default_factory=dict)  # that may wrap, by a Fits' line
    guesses: dict[str, str] = field(default_factory=dict)  # what each made-up array stands for
    doubts: dict[int, str] = field(default_factory=dict)  # lines that depend on one of those
    trusted: dict[str, None] = field(default_factory=dict)  # the kernel's promises to its compiler


class IsOneError(Exception):
    """In this case of the sizes an argument is 1, so the kernel must be read with a constant."""


class Builder:
    def __init__(
        self,
        sizes: Scope,
        decide: Callable[[Expr], bool],
        grid: Sequence[Expr],
        contents: Mapping[Buffer, Contents],
    ) -> None:
        """`decide` settles a condition on the sizes. `contents` has buffers that do not change."""
        self.decide, self.grid, self.contents = decide, grid, contents
        self.programs = [var(f"program.{axis}") for axis in range(len(grid))]
        counters = (*self.programs, *map(lane, range(_MOST_AXES)))
        self.scope = sizes.assuming(*(counter >= 0 for counter in counters))
        self.notes = Notes()
        self.line, self.node = 0, ast.AST()
        self.checks_assertions = False
        self.assertions: list[Integer] = []
        self.ones, self.may_be_one = set[Expr](), set[Expr]()  # among the arguments
        self._degrees: dict[Expr, int] = {}
        self._position = [
            x for x, extent in zip(self.programs, grid, strict=True) if extent is not ONE
        ]
        self._around: list[Expr] = []
        self._body: list[Statement] = []
        self._required: set[object] = set()
        self._tests = 0
        self._expected: set[str] = set()

    @property
    def depth(self) -> int:
        return len(self._position)

    def step(self, expr: Expr, type: Type) -> Step:
        text = " ".join(ast.unparse(self.node).split())
        short = text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
        return Step(expr, type.machine, short, self.line)

    def tell_from_constants(self, *operands: Integer) -> None:
        """For an operation that treats constants otherwise, since an argument of 1 is one."""
        nodes = postorder(*(operand.expr for operand in operands))
        if any(operand.shape for operand in operands) or any(
            "." in x.name for x in nodes if x.op is Op.VAR
        ):
            return
        for argument in (x for x in nodes if x in self.may_be_one and x.op is not Op.CONST):
            if self.decide(argument == 1):
                raise IsOneError(argument)

    def refuse_huge(self, expr: Expr) -> None:
        """Since the text may be anyone's."""
        for node in postorder(expr, done=self._degrees):
            degrees = [self._degrees[arg] for arg in node.args] or [int(node.op is Op.VAR)]
            self._degrees[node] = sum(degrees) if node.op is Op.MUL else max(degrees)
        if self._degrees[expr] > _MOST_FACTORS:
            raise NotModelledError(f"an integer is a product of over {_MOST_FACTORS} unknowns")

    def guess(self, type: Type, shape: Shape, what: str) -> Integer:
        """Integers that are not modelled: any at all, anew in each program, iteration and lane."""
        name = f"unknown.{len(self.notes.guesses)}"
        self.notes.guesses[name] = f"{what} on line {self.line}"
        value = load(name, 0, *self._place(shape))
        return Integer(type, shape, value != 0 if type == BOOL else type.machine.wrap(value))

    def take_as_data(self, assertion: Expr) -> None:
        """A kernel that checks an integer expects any that passes, so a fault with one is real."""
        self._expected.update(node.name for node in postorder(assertion) if node.op is Op.LOAD)

    def test_of_floats(self, shape: Shape) -> Integer:
        self._tests += 1
        return Integer(BOOL, shape, data_test(self._tests, *self._place(shape)))

    def _place(self, shape: Shape) -> list[Expr]:
        return [*self._position, *(lane(k) for k, n in enumerate(shape[::-1]) if n is not ONE)]

    @contextmanager
    def block(self, header: Expr, counter: Expr | None = None) -> Iterator[list[Statement]]:
        """Collects the body of a branch or, with a counter, of a loop. The caller emits it."""
        saved = self._body, self._required, self.scope, self._position, self._around
        assertions = list(self.assertions)
        self._body, self._required, self._around = [], set(self._required), [*self._around, header]
        if counter is not None:
            self.scope = self.scope.assuming(counter >= 0)
            self._position = [*self._position, counter]
        try:
            yield self._body
        finally:
            self._body, self._required, self.scope, self._position, self._around = saved
            self.assertions = assertions

    @contextmanager
    def rehearsal(self, counter: Expr) -> Iterator[None]:
        """For reading a loop's body only to see what it does to variables."""
        notes = self.notes
        self.notes = Notes(guesses=notes.guesses)
        with self.block(TRUE, counter):
            yield
        self.notes = notes

    def emit(self, statement: Statement) -> None:
        self._body.append(statement)

    def require(self, needs: Needs, shape: Shape = (), when: Expr = TRUE) -> None:
        """In each lane where `when` holds."""
        for need, steps in needs.items():
            if any((need, where, *shape) in self._required for where in (TRUE, when)):
                continue
            self._required.add((need, when, *shape))
            self.notes.steps.setdefault(steps[-1].line, []).extend(steps)
            self.in_lanes(Fits(need.expr, need.type, need.when, steps[-1].line), shape, when)

    def in_lanes(self, statement: Statement, shape: Shape, when: Expr = TRUE) -> None:
        """A program is one thread here, which takes its lanes in turn."""
        body: Body = (statement if when is TRUE else If(when, (statement,), (), statement.line),)
        used = expressions(body)
        loops = [
            For(lane(axis).name, extent, (), line=statement.line)
            for axis, extent in enumerate(shape[::-1])
            if any(mentions(expr, [lane(axis).name]) for expr in used)
        ]
        self._body += nested(loops[::-1], body)
        for node in postorder(*self._around, *used):
            if node.op is Op.LOAD and node.name in self.notes.guesses.keys() - self._expected:
                self.notes.doubts.setdefault(statement.line, self.notes.guesses[node.name])
