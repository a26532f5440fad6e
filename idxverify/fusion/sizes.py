"""Working out an operation's result shape, and what that needs of the sizes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from idxverify.arith import Scope, follows
from idxverify.errors import InputError
from idxverify.expr import Expr, ExprLike, as_integer, conjuncts, defined, negate
from idxverify.ir import Requirement
from idxverify.simplifier import Simplifier

if TYPE_CHECKING:
    from idxverify.fusion.tensor import Tensor

_CASES = 8


class Sizes:
    """Starts from the operands' requirements. What it cannot prove, it leaves to the launcher."""

    def __init__(self, operands: Iterable[Tensor]) -> None:
        inherited = (requirement for operand in operands for requirement in operand.requirements)
        self._required = {requirement.condition: requirement for requirement in inherited}
        self._scope: Scope | None = None

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return tuple(self._required.values())

    @property
    def scope(self) -> Scope:
        self._scope = self._scope or Scope(self._required)
        return self._scope

    def equal(self, a: Expr, b: Expr) -> bool:
        return a is b or self.scope.holds(a == b)

    def simplify(self, size: ExprLike) -> Expr:
        expr = as_integer(size)
        for condition in conjuncts(defined(expr)):
            self.require(condition, f"{expr} must be defined")
        return Simplifier(self.scope)(expr) if expr.args else expr

    def require(self, condition: Expr, reason: str) -> None:
        for part in (*conjuncts(defined(condition)), *conjuncts(condition)):
            if part in self._required or follows(self.scope, part, _CASES):
                continue
            if follows(self.scope, negate(part), _CASES):
                raise InputError(f"{reason}: that needs {part}, which never holds.")
            self._required[part] = Requirement(part, reason)
            self._scope = None
