"""Printing an expression as C that has its value, with the casts that this takes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from idxverify.arith import Scope
from idxverify.errors import InputError
from idxverify.expr import ZERO, Expr, Op, apply, fold_top, rewrite, select, topological
from idxverify.expr.machine import INT32, INT64, INT128, UINT64, IntType, as_wrap
from idxverify.expr.ops import SHIFTS
from idxverify.expr.printing import ATOM, UNARY, Printed, c_node, operand, shortened
from idxverify.formats.c.source import Source
from idxverify.formats.c.types import (
    NARROW_BYTES,
    CType,
    common_type,
    is_width,
    measured_by,
    name_of,
)
from idxverify.simplifier.c_division import with_c_division

_KEEPS_LOW_BITS = {Op.NEG, Op.ADD, Op.SUB, Op.MUL, Op.SHL}
_CAN_GROW = {*_KEEPS_LOW_BITS, Op.ABS, Op.GCD}


class _Code(NamedTuple):
    printed: Printed
    type: CType

    def cast(self, target: IntType) -> "_Code":
        if self.type.narrow == target and not self.type.widths:
            return self
        text = f"({name_of(target)}){operand(self.printed, UNARY)}"
        return _Code((text, UNARY), CType(target).promoted())


class _Wanted(NamedTuple):
    """A node's exact value or, under a wrap, any number that has its low bits in a type."""

    node: Expr
    modulo: IntType | None = None


class Writer:
    """Each operation is done in the first type that is shown to hold it, or else in int64_t."""

    def __init__(self, source: Source, facts: Sequence[Expr]) -> None:
        self._source, self._facts = source, facts
        self._scopes: dict[frozenset[Expr], Scope] = {}
        self.may_overflow = False  # whether some value was taken to fit int64_t

    def text(self, root: Expr) -> str:
        root = rewrite(with_c_division(root, self._scope(())), self._within_64_bits)
        done: dict[_Wanted, _Code] = {}
        for wanted in topological([_Wanted(root)], _operands):
            printed, type = self._code(wanted, [done[part] for part in _operands(wanted)])
            done[wanted] = _Code(shortened(printed), type)
        return done[_Wanted(root)].printed[0]

    def _within_64_bits(self, node: Expr) -> Expr:
        """C has no shift by 64 or more. It would leave a sign, or nothing."""
        if node.op not in SHIFTS or self._scope(()).holds(node.args[1] < 64):
            return node
        left = select(node.args[0] < 0, -1, 0) if node.op is Op.SHR else ZERO
        return fold_top(select(fold_top(node.args[1] < 64), node, left))

    def _code(self, wanted: _Wanted, operands: list[_Code]) -> _Code:
        node, modulo = wanted
        if wrap := as_wrap(node):
            return operands[0].cast(wrap[1])
        if modulo is not None:
            return self._low_bits(node, modulo, operands)
        if node.op is Op.CONST:
            return _constant(node.value)
        if is_width(node):
            return _Code((f"sizeof({measured_by(node)})", ATOM), CType(UINT64))
        if node.op in (Op.VAR, Op.LOAD):
            return _joined(node, operands, self._source.names.type_of(node).promoted())
        if not node.args or node.args[-1].is_condition:
            return _joined(node, operands, CType(INT32))
        return self._exact(node, operands)

    def _low_bits(self, node: Expr, modulo: IntType, operands: list[_Code]) -> _Code:
        """Unsigned arithmetic wraps by itself."""
        if node.op is Op.SHL:
            short = self._scope(()).holds(node.args[1] < modulo.bits)
            shifted = operands[0].cast(modulo if short or modulo.bits > 64 else UINT64)
            return _joined(node, [shifted, operands[1]], shifted.type)
        for position in range(len(operands)):
            type = common_type(code.type for code in operands)
            if type.narrow.signed or type.narrow.bits < modulo.bits or type.widths:
                operands[position] = operands[position].cast(modulo)
        return _joined(node, operands, common_type(code.type for code in operands))

    def _exact(self, node: Expr, operands: list[_Code]) -> _Code:
        places = [0] if node.op in SHIFTS else range(node.op is Op.SELECT, len(operands))
        converted = {place: (node.args[place], operands[place].type) for place in places}
        natural = common_type(type for _, type in converted.values())
        type = self._type_for(node, list(converted.values()), natural)
        if type is not natural:
            # A cast of one operand is enough, unless another's type would win over it.
            stronger = [
                p for p in places if common_type([operands[p].type, type]).narrow != type.narrow
            ]
            for place in stronger or places[:1]:
                operands[place] = operands[place].cast(type.narrow)
            type = common_type(operands[place].type for place in places)
        if node.op in (Op.MIN, Op.MAX, Op.GCD) and not type.widths:  # overloads take one width
            bits = type.narrow.bits
            operands = [c if c.type.narrow.bits == bits else c.cast(type.narrow) for c in operands]
        if node.op is Op.ABS and not type.narrow.signed and not type.widths:
            return operands[0]
        return _joined(node, operands, CType(INT32) if node.is_condition else type)

    def _type_for(self, node: Expr, operands: list[tuple[Expr, CType]], natural: CType) -> CType:
        if self._holds(node, operands, natural):
            return natural
        for target in (INT32, INT64, UINT64):
            keeps_width = target.bits >= natural.narrow.bits
            widths = natural.widths if target == INT32 else ()
            if keeps_width and not widths and self._holds(node, operands, CType(target)):
                return CType(target)
        self.may_overflow = True
        if all(self._fits(value, type, CType(INT64)) for value, type in operands):
            return natural if natural.narrow == INT64 else CType(INT64)
        return CType(INT128)

    def _holds(self, node: Expr, operands: list[tuple[Expr, CType]], target: CType) -> bool:
        """Whether the operands keep their values in the type, and the result is in it too."""
        if not all(self._fits(value, type, target) for value, type in operands):
            return False
        if node.op in SHIFTS and not self._scope(()).holds(node.args[1] < target.narrow.bits):
            return False
        return all(self._fits(value, None, target) for value in self._computed(node, target))

    def _computed(self, node: Expr, target: CType) -> Iterator[Expr]:
        """What can pass the range of the operands."""
        if node.op in _CAN_GROW:
            yield node
        elif node.op is Op.CEILDIV:
            yield node.args[0] + node.args[1]
        elif node.op in (Op.TRUNCDIV, Op.TRUNCMOD) and (target.narrow.signed or target.widths):
            scope, (dividend, divisor) = self._scope(()), node.args
            if not scope.holds(divisor != -1) and not scope.holds(dividend >= 0):
                yield apply(Op.TRUNCDIV, dividend, divisor)

    def _fits(self, value: Expr, own: CType | None, target: CType) -> bool:
        """`own` is the type that the value has already, if any."""
        if own is not None:
            can_be_wider = own.widths and not target.widths
            if target.narrow.includes(INT64 if can_be_wider else own.narrow):
                return True
        if own is None and target.widths and not self._scope(()).holds(INT64.fits(value)):
            return False
        return self._scope(target.widths).holds(target.narrow.fits(value))

    def _scope(self, narrow: Sequence[Expr]) -> Scope:
        """What is known where these widths are 4."""
        if (key := frozenset(narrow)) not in self._scopes:
            typed = self._source.facts_at(dict.fromkeys(narrow, NARROW_BYTES))
            self._scopes[key] = Scope([*self._facts, *typed])
        return self._scopes[key]


def _operands(wanted: _Wanted) -> list[_Wanted]:
    node, modulo = wanted
    if (wrap := as_wrap(node)) is not None:
        return [_low_bits_of(wrap[0], IntType(max(wrap[1].bits, 32), signed=False))]
    if modulo is None:
        return list(map(_Wanted, node.args))
    if node.op is Op.SHL:
        return [_low_bits_of(node.args[0], modulo), _Wanted(node.args[1])]
    return [_low_bits_of(arg, modulo) for arg in node.args]


def _low_bits_of(node: Expr, modulo: IntType) -> _Wanted:
    if node.op is Op.CONST and not INT64.low <= node.value <= UINT64.high:
        return _Wanted(modulo.wrap(node))
    return _Wanted(node, modulo if node.op in _KEEPS_LOW_BITS and not as_wrap(node) else None)


def _joined(node: Expr, operands: Sequence[_Code], type: CType) -> _Code:
    return _Code(c_node(node, [code.printed for code in operands]), type)


def _constant(value: int) -> _Code:
    if abs(value) <= INT64.high:
        type = INT32 if abs(value) <= INT32.high else INT64
        return _Code((str(value), UNARY if value < 0 else ATOM), CType(type))
    if value == INT64.low:
        return _Code((f"({value + 1} - 1)", ATOM), CType(INT64))
    if 0 < value <= UINT64.high:
        return _Code((f"{value}ULL", ATOM), CType(UINT64))
    if abs(value) > INT128.high:
        raise InputError(f"No type of C holds {value}.")
    high, low = divmod(value, 1 << 64)
    return _Code((f"(((__int128){high} << 64) + {low}ULL)", ATOM), CType(INT128))
