"""The expressions of a statement: indices and conditions, and data as values of the IR."""

import ast
from collections.abc import Sequence

import numpy as np

from idxverify.errors import InputError
from idxverify.expr import (
    TRUE,
    Expr,
    conjunction,
    disjunction,
    fold_top,
    load,
    negate,
    select,
    var,
)
from idxverify.expr.parse import PlacedError
from idxverify.formats.tvm.integers import (
    LIMITS,
    MATH,
    DataError,
    IntegerReader,
    after_evaluating,
    can_fail,
    operands_of,
)
from idxverify.formats.tvm.machine_types import Integer, only_when
from idxverify.formats.tvm.names import Names
from idxverify.formats.tvm.syntax import as_cast, intrinsic, refuse, shape_owner
from idxverify.ir import Buffer, Compute, Constant, IndexValue, Load, Value, values
from idxverify.ir.program import data_test

OPAQUE = np.dtype(object)


class ValueReader:
    """Data stays opaque: all that matters is which elements are read, and whether it is a copy.

    What must fit is left pending for the statement, under the `guard` that it is computed under.
    """

    def __init__(self, names: Names) -> None:
        self._names, self._integers = names, IntegerReader(names)
        self._tests: dict[object, int] = {}

    def index(self, node: ast.expr) -> Integer:
        found = self._number(node)
        self._names.pending += found.fits
        return found

    def annotation(self, node: ast.expr) -> Integer:
        """An integer that describes the code, and is never computed."""
        reads, requires = dict(self._names.index_reads), dict(self._names.requires)
        try:
            return self._number(node)
        finally:
            self._names.index_reads, self._names.requires = reads, requires

    def integer(self, node: ast.expr, guard: Expr = TRUE) -> Integer | None:
        """None if it is other data."""
        reads = dict(self._names.index_reads)
        try:
            found = self._integers.read(node)
        except DataError:
            self._names.index_reads = reads
            return None
        self._names.pending += only_when(guard, found.fits)
        return found

    def macro(self, node: ast.expr) -> Integer:
        """An integer that is computed wherever its name is used."""
        found = self._integers.read(node)
        if can_fail(found.expr):
            refuse(node, "is not supported in a meta_var, since it reads memory or divides")
        return found

    def is_copy(self, node: ast.expr) -> bool:
        """Whether it is an element, with no conversion on the way."""
        inner = node
        while cast := as_cast(inner):
            inner = cast[1]
        return isinstance(inner, ast.Subscript | ast.Name) and isinstance(self.value(node), Load)

    def place(self, node: ast.Subscript, guard: Expr = TRUE) -> tuple[Buffer, tuple[Expr, ...]]:
        view = self._names.view(node.value)
        coordinates = list(map(self._number, operands_of(node)))
        try:
            index, fits = view.access(coordinates)
        except InputError as error:
            raise PlacedError(str(error), node) from None
        self._names.pending += only_when(guard, fits)
        return view.buffer, index

    def condition(self, node: ast.expr, guard: Expr = TRUE) -> Expr:
        match node, intrinsic(node):
            case (ast.BoolOp(ast.And(), parts), _) | (ast.Call(_, [*parts], []), "And"):
                tests = [self.condition(part, guard) for part in parts]
                return after_evaluating(tests[1:], conjunction(tests))
            case (ast.BoolOp(ast.Or(), parts), _) | (ast.Call(_, [*parts], []), "Or"):
                tests = [self.condition(part, guard) for part in parts]
                return after_evaluating(tests[1:], disjunction(tests))
            case (ast.UnaryOp(ast.Not(), test), _) | (ast.Call(_, [test], []), "Not"):
                return negate(self.condition(test, guard))
            case ast.Call(_, [test], []), "likely":
                return self.condition(test, guard)
        if (found := self.integer(node, guard)) is not None:
            return found.expr if found.expr.is_condition else found.expr != 0
        return self._test_of_data(node, guard)

    def value(self, node: ast.expr, guard: Expr = TRUE) -> Value:
        name = intrinsic(node) if isinstance(node, ast.Call) else ""
        if isinstance(node, ast.Call):
            unread = (keyword for keyword in node.keywords if keyword.arg != "dtype")
            if (keyword := next(unread, None)) is not None:
                refuse(keyword, "is not supported: pass the operand by position")
        if isinstance(node, ast.Subscript) and shape_owner(node.value):
            return IndexValue(self._number(node).expr, OPAQUE)
        if isinstance(node, ast.Subscript):
            return Load(*self.place(node, guard), guard)
        if isinstance(node, ast.Constant) or name in LIMITS:
            return Constant(None, OPAQUE)
        if isinstance(node, ast.Name):
            return self._scalar(node)
        if cast := as_cast(node):
            return self._cast(cast[0], self.value(cast[1], guard))
        operands = operands_of(node)
        is_choice = name in ("if_then_else", "Select") or isinstance(node, ast.IfExp)
        if is_choice and len(operands) == 3:
            return self._choice(operands, guard, lazy=name != "Select")
        is_math = MATH.fullmatch(name) or isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare)
        if is_math and operands:
            return Compute("math", tuple(self.value(arg, guard) for arg in operands), OPAQUE)
        if isinstance(node, ast.BoolOp):
            return IndexValue(conjunction([guard, self.condition(node, guard)]), OPAQUE)
        return refuse(node)

    def _number(self, node: ast.expr) -> Integer:
        found = self._integers.read(node)
        return refuse(node, "is a condition, not an integer") if found.expr.is_condition else found

    def _scalar(self, node: ast.Name) -> Value:
        if isinstance(known := self._names.bound.get(node.id), Value):
            return known
        found = self._integers.read(node)
        element = self._names.elements.get(found.expr) if found in self._names.copies else None
        return element or IndexValue(found.expr, OPAQUE)

    def _cast(self, to: ast.expr, operand: Value) -> Value:
        if isinstance(to, ast.Constant):
            is_same = operand.dtype.name == to.value
        else:
            is_same = operand.dtype == self._names.dtype(to)
        return operand if is_same else Compute("astype", (operand,), OPAQUE)

    def _choice(self, operands: Sequence[ast.expr], guard: Expr, *, lazy: bool) -> Value:
        test = self.condition(operands[0], guard)
        then, otherwise = (
            self.value(arm, conjunction([guard, taken]) if lazy else guard)
            for arm, taken in zip(operands[1:], (test, negate(test)), strict=True)
        )
        reached = IndexValue(conjunction([guard, test]), np.dtype(bool))
        dtype = then.dtype if then.dtype == otherwise.dtype else OPAQUE
        return Compute("where", (reached, then, otherwise), dtype)

    def _test_of_data(self, node: ast.expr, guard: Expr) -> Expr:
        """It can go either way. If what it reads can change, it can do so in each iteration."""
        earlier = self._names.take_fits()
        # The guard stands above the test, and is none of what its outcome depends on.
        tested = self.value(node)
        self._names.pending = [*earlier, *only_when(guard, self._names.take_fits())]
        depends_on = reads(tested)
        names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        key: object = (ast.dump(node), *map(self._names.bound.get, names))
        if any(isinstance(v, Load) and v.buffer in self._names.changing for v in values(tested)):
            depends_on += [var(loop.name) for loop in self._names.loops]
            key = object()
        return data_test(self._tests.setdefault(key, len(self._tests) + 1), *depends_on)


def reads(value: Value) -> list[Expr]:
    """Integers whose evaluation reads what the value does."""
    found = []
    for part in values(value):
        if isinstance(part, Load):
            found.append(fold_top(select(part.guard, load(part.buffer.name, *part.index), 0)))
        elif isinstance(part, IndexValue):
            found.append(select(part.expr, 1, 0) if part.expr.is_condition else part.expr)
    return found
