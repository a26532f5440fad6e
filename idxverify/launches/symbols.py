"""Our sizes as PyTorch's symbolic integers, for one run of a launcher, and theirs as ours."""

import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._sympy import functions

from idxverify.errors import InputError
from idxverify.expr import (
    Expr,
    Op,
    disjunction,
    fold,
    postorder,
    substitute,
    var,
    variables,
)
from idxverify.expr.sympy_bridge import from_sympy
from idxverify.launches.cases import Case

MULTIPROCESSORS, _MOST_MULTIPROCESSORS = "multiprocessors", 256
_LARGEST_POWER = 48
_IN_TORCH: dict[Op, Callable[..., Any]] = {
    Op.NEG: operator.neg,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.floordiv,
    Op.MOD: operator.mod,
    Op.CEILDIV: lambda a, b: -(-a // b),
    Op.MIN: torch.sym_min,
    Op.MAX: torch.sym_max,
}


class Symbols:
    """PyTorch takes each branch that the case's own point takes, and records it as a guard."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.environment = ShapeEnv(duck_shape=False, specialize_zero_one=False)
        self.powers: dict[str, list[int]] = {}  # the values of each power of two
        self._theirs: dict[str, Any] = {}
        self._ours: dict[str, Expr] = {}
        self._guards_taken = 0

    def in_torch(self, size: Expr) -> Any:
        found: dict[Expr, Any] = {}
        for node in postorder(size):
            if node.op in (Op.CONST, Op.VAR):
                found[node] = node.value if node.op is Op.CONST else self._symbol(node.name)
            elif node.op in _IN_TORCH:
                found[node] = _IN_TORCH[node.op](*map(found.__getitem__, node.args))
            else:
                raise InputError(
                    f"{size} has an operation that PyTorch's sizes lack: {node.op.value}"
                )
        return found[size]

    def _symbol(self, name: str) -> Any:
        if name not in self._theirs:
            value, source = self.case.point[name], ConstantSource(f"size{len(self._theirs)}")
            symbol = self.environment.create_unspecified_symbol(value, source, DimDynamic.DYNAMIC)
            known = self.case.scope.range(var(name))
            if known.low >= 0:
                self.environment.constrain_symbol_range(symbol, min(int(known.low), 2), 1 << 62)
            self._theirs[name] = self.environment.create_symintnode(
                symbol, hint=value, source=source
            )
            self._ours[symbol.name] = var(name)
        return self._theirs[name]

    def of_torch(self, value: Any) -> Expr:
        """For an integer, or PyTorch's symbolic integer or bool."""
        return self._of_sympy(value.node._expr if hasattr(value, "node") else sympy.Integer(value))

    def _of_sympy(self, expr: Any) -> Expr:
        read, _ = from_sympy(_with_exact_quotients(expr))
        if unknown := [name for name in variables(read) if name not in self._ours]:
            raise InputError(f"a size depends on the data in a tensor ({unknown[0]})")
        return fold(substitute(read, self._ours))

    def take_guards(self) -> None:
        guards = self.environment.guards
        for guard in guards[self._guards_taken :]:
            self.case.take(self._of_sympy(guard.expr))
        self._guards_taken = len(guards)

    def multiprocessors(self) -> Any:
        if MULTIPROCESSORS not in self._theirs:
            count = var(MULTIPROCESSORS)
            limits = [count >= 1, count <= _MOST_MULTIPROCESSORS]
            self.case.define(MULTIPROCESSORS, self.case.point[MULTIPROCESSORS], limits)
        return self._symbol(MULTIPROCESSORS)

    def next_power_of_2(self, count: Any) -> Any:
        """A size of its own, so that one run stands for each power."""
        size = self.of_torch(count)
        if size.op is Op.CONST:
            return 1 << (size.value - 1).bit_length() if size.value > 0 else 0
        self.take_guards()
        if not self.case.decide(size >= 1):
            return 0
        if not self.case.decide(size <= 1 << _LARGEST_POWER):
            raise InputError(f"{size} may pass 2**{_LARGEST_POWER}")
        power, reach = var(f"next_power_of_2({size})"), self.case.scope.range(size)
        if power.name not in self.powers:
            values = (1 << k for k in range(_LARGEST_POWER + 1))
            self.powers[power.name] = [x for x in values if reach.low <= x < 2 * reach.high]
            is_one = disjunction(power == value for value in self.powers[power.name])
            value = 1 << (count.node.hint - 1).bit_length()
            self.case.define(power.name, value, [power >= size, power < 2 * size, is_one])
        return self._symbol(power.name)


def _with_exact_quotients(expr: Any) -> Any:
    """As they are for sizes, which are far below 2**53."""

    def is_rounded_quotient(node: Any) -> bool:
        is_rounded = isinstance(node, functions.CeilToInt | functions.FloorToInt)
        return is_rounded and isinstance(node.args[0], functions.IntTrueDiv)

    def exactly(node: Any) -> Any:
        a, b = node.args[0].args
        is_up = isinstance(node, functions.CeilToInt)
        return -functions.FloorDiv(-a, b, evaluate=False) if is_up else functions.FloorDiv(a, b)

    # PyTorch makes a Mod only of operands that are not negative.
    expr = expr.replace(functions.Mod, lambda *args: functions.PythonMod(*args, evaluate=False))
    return expr.replace(is_rounded_quotient, exactly)
