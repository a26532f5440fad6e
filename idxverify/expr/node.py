"""The interned expression DAG. Building a node checks types and rewrites nothing."""

from __future__ import annotations

import numbers
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from idxverify import display, limits
from idxverify.errors import InputError
from idxverify.expr.ops import COMPARISONS, CONNECTIVES, Op


def _binary(op: Op, *, reflected: bool = False) -> Callable[[Expr, Expr | int], Expr]:
    def method(self: Expr, other: Any) -> Any:
        if not isinstance(other, Expr | numbers.Integral):
            if isinstance(other, str | float) and op in COMPARISONS:
                raise InputError(f"Cannot compare {self} with {other!r}: use an Expr or an int.")
            return NotImplemented
        return apply(op, other, self) if reflected else apply(op, self, other)

    return method


class Expr:
    """An integer expression or a condition. Make one with `parse`, `symbols` and operators.

    Two expressions with the same structure are the same object.
    """

    __slots__ = ("__weakref__", "args", "is_condition", "name", "op", "value")
    __array_ufunc__ = None  # so that a NumPy integer on the left defers to the operators below

    op: Op
    args: tuple[Expr, ...]
    name: str  # of a variable, or of the array that a load reads
    value: int  # of a constant or a truth value
    is_condition: bool

    __add__, __radd__ = _binary(Op.ADD), _binary(Op.ADD, reflected=True)
    __sub__, __rsub__ = _binary(Op.SUB), _binary(Op.SUB, reflected=True)
    __mul__, __rmul__ = _binary(Op.MUL), _binary(Op.MUL, reflected=True)
    __floordiv__, __rfloordiv__ = _binary(Op.DIV), _binary(Op.DIV, reflected=True)
    __mod__, __rmod__ = _binary(Op.MOD), _binary(Op.MOD, reflected=True)
    __and__, __rand__ = _binary(Op.BITAND), _binary(Op.BITAND, reflected=True)
    __or__, __ror__ = _binary(Op.BITOR), _binary(Op.BITOR, reflected=True)
    __xor__, __rxor__ = _binary(Op.XOR), _binary(Op.XOR, reflected=True)
    __lshift__, __rlshift__ = _binary(Op.SHL), _binary(Op.SHL, reflected=True)
    __rshift__, __rrshift__ = _binary(Op.SHR), _binary(Op.SHR, reflected=True)
    __lt__, __le__ = _binary(Op.LT), _binary(Op.LE)
    __gt__, __ge__ = _binary(Op.GT), _binary(Op.GE)
    __eq__ = _binary(Op.EQ)  # type: ignore[assignment]
    __ne__ = _binary(Op.NE)  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Expr:
        return apply(Op.NEG, self)

    def __abs__(self) -> Expr:
        return apply(Op.ABS, self)

    def __invert__(self) -> Expr:
        return apply(Op.NOT, self) if self.is_condition else -1 - self

    def __bool__(self) -> bool:
        value = self._closed_value()
        if value is None:
            raise TypeError(
                f"{self} is symbolic, so Python cannot branch on it. Write all_of, any_of, where "
                "and ~ for and, or, if and not, split a chain such as 0 <= i < n, or call prove."
            )
        return bool(value)

    def __int__(self) -> int:
        value = self._closed_value()
        if value is None:
            raise TypeError(f"{self} is not a constant.")
        return int(value)

    def _closed_value(self) -> int | None:
        from idxverify.expr.evaluate import closed_value

        return closed_value(self)

    def __repr__(self) -> str:
        from idxverify.expr.printing import to_text

        return to_text(self)

    def _repr_latex_(self) -> str | None:
        return display.latex(self)

    def __reduce__(self) -> tuple[Callable[..., Expr], tuple[Any, ...]]:
        """As a flat list, so that depth costs no stack."""
        from idxverify.expr.walk import postorder

        slots = {node: slot for slot, node in enumerate(postorder(self))}
        rows = [(n.op, [slots[a] for a in n.args], n.name, n.value, n.is_condition) for n in slots]
        return _from_rows, (rows,)


_nodes: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()
_lock = threading.Lock()


def _intern(op: Op, args: tuple[Expr, ...], name: str, value: int, is_condition: bool) -> Expr:
    key = (op, name, value, *map(id, args))
    if (node := _nodes.get(key)) is not None:
        return node
    node = Expr()
    node.op, node.args, node.name, node.value = op, args, name, value
    node.is_condition = is_condition
    with _lock:
        return _nodes.setdefault(key, node)


def _from_rows(rows: Iterable[tuple[Op, list[int], str, int, bool]]) -> Expr:
    nodes: list[Expr] = []
    for op, slots, name, value, is_condition in rows:
        nodes.append(_intern(op, tuple(nodes[slot] for slot in slots), name, value, is_condition))
    return nodes[-1]


TRUE = _intern(Op.TRUTH, (), "", True, True)
FALSE = _intern(Op.TRUTH, (), "", False, True)


def const(value: int) -> Expr:
    if isinstance(value, bool):
        return TRUE if value else FALSE
    value = int(value)
    if value.bit_length() > limits.CONSTANT_BITS:
        raise InputError(f"A constant is past the limit of {limits.CONSTANT_BITS} bits.")
    return _intern(Op.CONST, (), "", value, False)


ZERO, ONE = const(0), const(1)


def var(name: str) -> Expr:
    return _intern(Op.VAR, (), name, 0, False)


def lift(operand: Expr | int) -> Expr:
    return operand if isinstance(operand, Expr) else const(operand)


def load(array: str, *index: Expr | int) -> Expr:
    """An element of an integer array about which nothing is known but what is assumed."""
    args = tuple(map(lift, index))
    _expect(Op.LOAD, args, conditions=False)
    return _intern(Op.LOAD, args, array, 0, False)


def apply(op: Op, *operands: Any) -> Expr:
    args = tuple([arg if type(arg) is Expr else const(arg) for arg in operands])
    if op is Op.SELECT:
        _expect(op, args[:1], conditions=True)
        _expect(op, args[2:], conditions=args[1].is_condition)
        return _intern(op, args, "", 0, args[1].is_condition)
    logical = op in CONNECTIVES or (op in (Op.EQ, Op.NE) and args[0].is_condition)
    _expect(op, args, conditions=logical)
    return _intern(op, args, "", 0, logical or op in COMPARISONS)


def _expect(op: Op, args: tuple[Expr, ...], *, conditions: bool) -> None:
    for arg in args:
        if arg.is_condition is conditions:
            continue
        if conditions:
            raise InputError(f"'{op.value}' needs a condition, not {arg}. Compare it: ... != 0.")
        raise InputError(
            f"'{op.value}' needs an integer, but {arg} is a condition. Join conditions with "
            "and/or (all_of/any_of in Python), or write (1 if ... else 0)."
        )


def with_args(node: Expr, args: Iterable[Expr]) -> Expr:
    """The same operation on other operands."""
    if node.op is Op.LOAD:
        return load(node.name, *args)
    return apply(node.op, *args) if node.args else node


def conjunction(conditions: Iterable[Expr]) -> Expr:
    parts = [condition for condition in conditions if condition is not TRUE]
    return reduce(lambda a, b: apply(Op.AND, a, b), parts) if parts else TRUE


def disjunction(conditions: Iterable[Expr]) -> Expr:
    parts = [condition for condition in conditions if condition is not FALSE]
    return reduce(lambda a, b: apply(Op.OR, a, b), parts) if parts else FALSE


def select(condition: Expr, then: Expr | int, otherwise: Expr | int) -> Expr:
    return apply(Op.SELECT, condition, then, otherwise)


def within(index: Expr, extent: Expr | int) -> Expr:
    return apply(Op.AND, index >= 0, index < extent)
