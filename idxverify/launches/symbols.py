"""Our sizes as PyTorch's symbolic integers, for one run of a launcher, and theirs as ours."""

import inspect
import operator
import re
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._sympy import functions

from idxverify.errors import InputError
from idxverify.expr import (
    ONE,
    Expr,
    Op,
    conjunction,
    const,
    disjunction,
    evaluate,
    fold,
    postorder,
    rewrite,
    substitute,
    var,
    variables,
)
from idxverify.expr.sympy_bridge import from_sympy
from idxverify.formats.triton.constants import power_of_two_from
from idxverify.launches.arguments import MULTIPROCESSORS
from idxverify.launches.cases import Case
from idxverify.launches.findings import ITEM

_MOST_MULTIPROCESSORS = 256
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

    def __init__(self, case: Case, pins_powers: bool = False) -> None:
        self.case, self._pins_powers = case, pins_powers
        self.environment = ShapeEnv(duck_shape=False, specialize_zero_one=False)
        self.powers: set[Expr] = set()  # the sizes that stand for a power of two
        self._theirs: dict[str, Any] = {}
        self._ours: dict[str, Expr] = {}
        self._guards_taken = self._items_read = 0
        self._given = case.scope
        self._read: dict[Any, Expr] = {}
        self._caches: list[Any] = []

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
        known = self.case.scope.range(var(name))
        if known.low == known.high:
            return self.case.point[name]
        if name not in self._theirs:
            value, source = self.case.point[name], ConstantSource(f"size{len(self._theirs)}")
            symbol = self.environment.create_unspecified_symbol(value, source, DimDynamic.DYNAMIC)
            if known.low >= 0:
                self.environment.constrain_symbol_range(symbol, min(int(known.low), 2), 1 << 62)
            self._theirs[name] = self.environment.create_symintnode(
                symbol, hint=value, source=source
            )
            self._ours[symbol.name] = var(name)
        return self._theirs[name]

    def of_torch(self, value: Any) -> Expr:
        """For an integer, or PyTorch's symbolic integer or bool."""
        if not hasattr(value, "node"):
            return const(operator.index(value))
        if (theirs := value.node._expr) not in self._read:
            self._read[theirs] = self._of_sympy(theirs)
        return self._read[theirs]

    def _of_sympy(self, expr: Any) -> Expr:
        read, _ = from_sympy(_with_exact_quotients(expr))
        if any(name not in self._ours for name in variables(read)):
            raise InputError("a size depends on a tensor's data, or was cached in an earlier run")
        return fold(rewrite(substitute(read, self._ours), self._without_idle_maximum))

    def _without_idle_maximum(self, node: Expr) -> Expr:
        """PyTorch has max(1, n) in its strides, in case a tensor is empty."""
        is_idle = node.op is Op.MAX and node.args[0] is ONE
        return node.args[1] if is_idle and self._given.holds(node.args[1] >= 1) else node

    def take_guards(self) -> None:
        guards = self.environment.guards
        for guard in guards[self._guards_taken :]:
            self.case.take(self._of_sympy(guard.expr))
        self._guards_taken = len(guards)

    def multiprocessors(self) -> Any:
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            if hasattr(caller := frame.f_globals.get(frame.f_code.co_name), "cache_clear"):
                self._caches.append(caller)
        count = var(MULTIPROCESSORS)
        limits = [count >= 1, count <= _MOST_MULTIPROCESSORS]
        self.case.define(count.name, self.case.point[count.name], limits)
        return self._symbol(count.name)

    def clear_caches(self) -> None:
        """Libraries cache the count of multiprocessors, and ours must not outlive the run."""
        for cached in self._caches:
            cached.cache_clear()

    def from_data(self, low: Expr, stop: Expr) -> Any:
        """An integer in this range, which the launcher reads from a tensor."""
        self.take_guards()
        self._items_read += 1
        item, point = var(f"{ITEM}{self._items_read}"), self.case.point
        limits = [item >= low, item < stop]
        is_inside = all(evaluate(limit, point) for limit in limits)
        self.case.define(
            item.name, point[item.name] if is_inside else evaluate(low, point) or 0, limits
        )
        return self._symbol(item.name)

    def next_power_of_2(self, count: Any) -> Any:
        """Unless it is pinned, a size of its own, so that one run stands for each power."""
        if (size := self.of_torch(count)).op is Op.CONST:
            return power_of_two_from(size.value)
        self.take_guards()
        if not self.case.decide(size >= 1):
            return 0
        if not self.case.decide(size <= 1 << _LARGEST_POWER):
            raise InputError(f"{size} may pass 2**{_LARGEST_POWER}")
        value, power = power_of_two_from(count.node.hint), var(f"next_power_of_2({size})")
        if self._pins_powers:
            self.case.take(conjunction([size <= value, size > value // 2]))
            return value
        if power not in self.powers:
            self.powers.add(power)
            reach, powers = self.case.scope.range(size), (1 << k for k in range(_LARGEST_POWER + 1))
            is_one = disjunction(power == x for x in powers if reach.low <= x < 2 * reach.high)
            self.case.define(power.name, value, [power >= size, power < 2 * size, is_one])
        return self._symbol(power.name)

    def bit_length(self, count: Any) -> int:
        """Each length becomes a case, where PyTorch would make one of each value."""
        self.take_guards()
        size, length = abs(self.of_torch(count)), int(count.node.hint).bit_length()
        self.case.take(conjunction([size < 1 << length, size >= (1 << length) // 2]))
        return length

    def in_our_names(self, message: str) -> str:
        return re.sub(r"\w+", lambda word: str(self._ours.get(word[0], word[0])), message)


class PlainSizes(Symbols):
    """The case's own point, as ints."""

    def _symbol(self, name: str) -> Any:
        return self.case.point[name]

    def from_data(self, low: Expr, stop: Expr) -> Any:
        self._items_read += 1
        return self._symbol(f"{ITEM}{self._items_read}")


def _with_exact_quotients(expr: Any) -> Any:
    """As they are for sizes, which are far below 2**53."""

    def is_rounded_quotient(node: Any) -> bool:
        is_rounded = isinstance(node, functions.CeilToInt | functions.FloorToInt)
        return is_rounded and isinstance(node.args[0], functions.IntTrueDiv)

    def exactly(node: Any) -> Any:
        a, b = node.args[0].args
        is_up = isinstance(node, functions.CeilToInt)
        return -functions.FloorDiv(-a, b, evaluate=False) if is_up else functions.FloorDiv(a, b)

    def compares_quotient(node: Any) -> bool:
        if not (
            getattr(node, "is_Relational", False) and isinstance(node.lhs, functions.IntTrueDiv)
        ):
            return False
        return bool(
            node.rhs.is_Number and float(node.rhs).is_integer() and node.lhs.args[1].is_positive
        )

    def multiplied_out(node: Any) -> Any:
        a, b = node.lhs.args
        return node.func(a, int(node.rhs) * b)

    expr = expr.replace(compares_quotient, multiplied_out)
    # PyTorch makes a Mod only of operands that are not negative.
    expr = expr.replace(functions.Mod, lambda *args: functions.PythonMod(*args, evaluate=False))
    return expr.replace(is_rounded_quotient, exactly)
