"""Reading a C expression: its value, and each operation on the way to it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from idxverify.errors import InputError
from idxverify.expr import (
    ONE,
    TRUE,
    ZERO,
    Expr,
    Op,
    apply,
    conjunction,
    const,
    load,
    negate,
    topological,
    var,
)
from idxverify.expr.machine import INT32, INT64, UINT32, UINT64
from idxverify.expr.parse import FUNCTIONS, call_function, symbol
from idxverify.formats.c import values
from idxverify.formats.c.builtins import BUILT_INS
from idxverify.formats.c.text import Text
from idxverify.formats.c.types import INDEX_TYPE, CType, literal, type_named, undeclared_type
from idxverify.formats.c.values import Outcome, Value
from idxverify.ir import WARP

_OPERATORS = {op.value: op for op in Op} | {
    "/": Op.TRUNCDIV,
    "%": Op.TRUNCMOD,
    "&&": Op.AND,
    "||": Op.OR,
}
_CONSTANTS = {
    "true": Value.of(const(True)),
    "false": Value.of(const(False)),
    "nvfuser_zero": Value.of(ZERO),
    "warpSize": Value.of(const(WARP)),
}
_LIMITED = {"INT": INT32, "INT32": INT32, "UINT": UINT32, "UINT32": UINT32, "SIZE": UINT64}
_LIMITED |= {"INT64": INT64, "LONG": INT64, "LLONG": INT64, "UINT64": UINT64}
_CONSTANTS |= {f"{name}_MAX": Value.of(const(t.high), t) for name, t in _LIMITED.items()}
_CONSTANTS |= {f"{name}_MIN": Value.of(const(t.low), t) for name, t in _LIMITED.items() if t.signed}
# These take their arguments as 64-bit numbers, whatever type they had.
_WIDE_FUNCTIONS = {"fmin": "min", "fmax": "max", "llabs": "abs", "labs": "abs"}


@dataclass(frozen=True, eq=False)
class Step:
    text: str
    reached: Expr
    outcome: Outcome


@dataclass(frozen=True)
class Licence:
    """Where a reading may depart from C, since the text speaks of unbounded sizes."""

    exact_shifts: bool = False  # << on int64_t is a product, like any other
    integer_fmax: bool = False  # as in nvFuser's IR, where fmin and fmax take integers
    positive_ceildiv: bool = False  # its operands are known to be positive


STRICT = Licence()


class Declarations:
    """The types of names. One that has none is int or int64_t."""

    def __init__(self, texts: Iterable[Text] = ()) -> None:
        self.types: dict[str, CType] = dict.fromkeys(BUILT_INS, CType(UINT32))
        for name, type in (pair for text in texts for pair in text.declarations):
            known = self.types.setdefault(name, type)
            if (known.narrow, len(known.widths)) != (type.narrow, len(type.widths)):
                whose = "CUDA declares it unsigned" if name in BUILT_INS else "keep one"
                raise InputError(f"{name} is declared with two types: {whose}.")

    def rename(self, old: str, new: str) -> None:
        if old in self.types:
            self.types.setdefault(new, self.types[old])

    def type_of(self, leaf: Expr) -> CType:
        return self.types.get(leaf.name) or undeclared_type(leaf)


class Reading:
    def __init__(self, text: Text, names: Declarations, licence: Licence = STRICT) -> None:
        if text.tree is None:
            raise InputError(f"There is no expression after the declarations: {text.line[:80]}")
        self.text = text.part(text.tree)
        self._text, self._names, self._licence = text, names, licence
        self._values: dict[int, Value] = {}
        self._outcomes: dict[int, list[Outcome]] = {}
        trees = {id(tree): tree for tree in text.tree.iter_subtrees()}
        order = topological([id(text.tree)], lambda key: map(id, _subtrees(trees[key])))
        for key in order:
            self._read(trees[key])
        self.value = self._values[id(text.tree)]
        self.steps = self._steps([trees[key] for key in order])

    def _read(self, tree: Any) -> None:
        self._tree = tree
        outcomes = self._outcomes.setdefault(id(tree), [])
        operands = [self._values.get(id(child), child) for child in tree.children]
        try:
            value = getattr(self, f"_{tree.data}")(*operands)
        except InputError as error:
            tokens = (child.start_pos for child in tree.children if hasattr(child, "start_pos"))
            raise self._text.error(str(error), next(tokens, tree.meta.start_pos)) from None
        self._values[id(tree)] = value
        if isinstance(value, Value) and not outcomes and not value.expr.is_condition:
            outcomes.append(Outcome(value, value.expr))

    def _steps(self, innermost_first: list[Any]) -> list[Step]:
        reached = {id(self._text.tree): TRUE}
        for tree in reversed(innermost_first):
            for child, gate in zip(_subtrees(tree), self._gates(tree), strict=False):
                reached[id(child)] = conjunction([reached[id(tree)], gate])
        return [
            Step(self._text.part(tree), reached[id(tree)], outcome)
            for tree in innermost_first
            if tree.data != "bracketed"
            for outcome in self._outcomes[id(tree)]
        ]

    def _gates(self, tree: Any) -> Iterator[Expr]:
        """For each operand in turn, the condition under which it is evaluated."""
        yield TRUE
        if tree.data in ("logical", "choose"):
            first = self._values[id(tree.children[0])].truth
            yield negate(first) if tree.children[1] == "||" else first
            yield negate(first)
        while True:
            yield TRUE

    def _noted(self, outcome: Outcome) -> Value:
        self._outcomes[id(self._tree)].append(outcome)
        return outcome.value

    def _leaf(self, leaf: Expr) -> Value:
        return Value.of(leaf, self._names.type_of(leaf).promoted())

    # One method for each rule of the grammar.

    def _number(self, token: str) -> Value:
        value, type = literal(token)
        return Value.of(const(value), type)

    def _name(self, token: str) -> Value:
        return _CONSTANTS[token] if token in _CONSTANTS else self._leaf(symbol(str(token)))

    def _element(self, array: str, *index: Value) -> Value:
        tensor, _, member = array.rpartition(".")
        first, *others = (coordinate.integer.expr for coordinate in index)
        is_size = tensor and member in ("size", "logical_size") and not others
        if is_size and first.op is Op.CONST and first.value >= 0:
            self._names.rename(str(array), name := f"{tensor}.size{first.value}")
            return self._leaf(symbol(name))
        return self._leaf(load(str(array), first, *others))

    def _index_width(self, _: str) -> Value:
        return Value.of(INDEX_TYPE.widths[0], UINT64)

    def _bracketed(self, inner: Value) -> Value:
        return inner

    def _logical(self, left: Value, token: str, right: Value) -> Value:
        return Value.of(apply(_OPERATORS[token], left.truth, right.truth))

    def _comparison(self, left: Value, token: str, right: Value) -> Value:
        chained = any(operand.data == "comparison" for operand in _subtrees(self._tree))
        of_conditions = token in ("==", "!=") and left.expr.is_condition and right.expr.is_condition
        if chained and not of_conditions:
            raise InputError(
                "C does not chain comparisons: it would compare the first one's 0 or 1. "
                "Write a < b && b < c, or add brackets if that is what you mean."
            )
        return values.compare(_OPERATORS[token], left, right)

    def _binary(self, left: Value, token: str, right: Value) -> Value:
        return self._arithmetic(_OPERATORS[token], left, right)

    def _arithmetic(self, op: Op, *operands: Value) -> Value:
        return self._noted(values.arithmetic(op, *operands))

    def _shifted(self, left: Value, token: str, right: Value) -> Value:
        exact = self._licence.exact_shifts
        return self._noted(values.shift(_OPERATORS[token], left, right, exact_int64=exact))

    def _prefix(self, token: str) -> str:
        return token

    def _prefixed(self, token: str, operand: Value) -> Value:
        if token == "!":
            return Value.of(negate(operand.truth))
        if token == "-":
            return self._arithmetic(Op.NEG, operand)
        return values.complement(operand) if token == "~" else operand.integer

    def _choose(self, test: Value, then: Value, otherwise: Value) -> Value:
        return values.choose(test, then, otherwise)

    def _cast(self, token: str, operand: Value) -> Value:
        return values.cast(operand, type_named(token))

    def _call(self, token: str, *args: Value) -> Value:
        function = token.rpartition("::")[2]
        match function, args:
            case "where", [test, then, otherwise]:
                return self._noted(values.eager_choice(test, then, otherwise))
            case "div_floor_integer", [a, b]:
                return self._arithmetic(Op.DIV, a, b)
            case "__to_index", [operand]:
                return values.cast(operand, INDEX_TYPE)
            case "sizeof", [operand]:
                return self._sizeof(operand)
            case "ceilDiv", [a, b] if self._licence.positive_ceildiv:
                return self._arithmetic(Op.CEILDIV, a, b)
            case "fmin" | "fmax", _ if not self._licence.integer_fmax:
                raise InputError(f"{function} is floating point. Write {function[1:]}.")
            case "ceilDiv", [a, b]:  # as kernels define it
                top = self._arithmetic(Op.SUB, self._arithmetic(Op.ADD, a, b), Value.of(ONE))
                return self._arithmetic(Op.TRUNCDIV, top, b)
        if function in _WIDE_FUNCTIONS:
            function = _WIDE_FUNCTIONS[function]
            args = tuple(values.cast(arg, CType(INT64)) for arg in args)
        call_function(function, [var("x")] * len(args))  # refuses what is unknown or miscounted
        op = FUNCTIONS[function]
        if len(args) == 1:
            return self._arithmetic(op, *args)
        return reduce(lambda a, b: self._arithmetic(op, a, b), args)

    def _sizeof(self, operand: Value) -> Value:
        """What `to_c` prints, and no more."""
        leaf, [written] = operand.expr, _subtrees(self._tree)
        plain = written.data in ("name", "element") and all(i.op is Op.CONST for i in leaf.args)
        # A name that stands nowhere else may well be a type's.
        elsewhere = re.sub(r"sizeof ?\([^()]*\)", "", self._text.line)
        is_variable = leaf.name in re.findall(r"[\w.]+", elsewhere)
        if not (plain and is_variable) or leaf.name in self._names.types:
            raise InputError(
                "sizeof is read only of an undeclared variable of the expression. Write the number."
            )
        return Value.of(undeclared_type(leaf).widths[0], UINT64)


def _subtrees(tree: Any) -> list[Any]:
    return [child for child in tree.children if not isinstance(child, str)]
