"""Reading C and CUDA integer expressions, as they stand in generated kernels.

Signed values are unbounded here, as everywhere: overflow is a question of its own. Unsigned
arithmetic wraps in ways that depend on types that the text does not give, so it is refused, except
that CUDA's built-in variables are read as signed. `unsigned_operands` tells where that can matter.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from idxverify.errors import InputError
from idxverify.expr import (
    Expr,
    Op,
    apply,
    const,
    load,
    negate,
    postorder,
    rewrite,
    select,
    substitute,
    var,
    variables,
)
from idxverify.expr.parse import at_column, call_function, one_line, symbol

_OPERATORS = {op.value: op for op in Op} | {
    "/": Op.TRUNCDIV,
    "%": Op.TRUNCMOD,
    "&&": Op.AND,
    "||": Op.OR,
}
BUILT_IN = re.compile(r"(threadIdx|blockIdx|blockDim|gridDim)\.[xyz]")
_TO_INT = "#int"  # wraps what is cast to int, until the whole is read
_UNCAST = "#"  # ends the name of a built-in variable until a cast makes it signed
_SEES_SIGNS = {Op.LT, Op.LE, Op.GT, Op.GE, Op.TRUNCDIV, Op.TRUNCMOD, Op.SHR, Op.MIN, Op.MAX, Op.ABS}
_ALIASES = {"fmin": "min", "fmax": "max", "llabs": "abs", "labs": "abs"}
_LITERAL = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9]\d*)(l{0,2})(u?)(l{0,2})", re.IGNORECASE)
# A cast to one of these keeps the value if it fits. The narrow ones are there to wrap, so they do.
_NARROW = {"char": 8, "int8_t": 8, "short": 16, "int16_t": 16}
_UNSIGNED = (
    "Unsigned arithmetic wraps, which is not modelled. Use signed values, or write the % out."
)


def _as_int(expr: Expr) -> Expr:
    return select(expr, 1, 0) if expr.is_condition else expr


def as_truth(expr: Expr) -> Expr:
    return expr if expr.is_condition else expr != 0


def _signed(expr: Expr) -> Expr:
    uncast = [name for name in variables(expr) if name.endswith(_UNCAST)]
    return substitute(expr, {name: var(name[:-1]) for name in uncast}) if uncast else expr


def _placed(build: Callable[..., Expr]) -> Callable[[Any, list[Any]], Expr]:
    """Give an error the column of the rule's first token."""

    def method(self: Any, children: list[Any]) -> Expr:
        try:
            return build(self, *children)
        except InputError as error:
            token = next(child for child in children if isinstance(child, str))
            raise _FaultError(str(error), getattr(token, "column", 1) - 1) from None

    return method


class _FaultError(Exception):
    pass


class _Builder:
    """Lark calls one method for each rule of c.lark, as it parses."""

    def __init__(self, positive_ceildiv: bool) -> None:
        self._positive_ceildiv = positive_ceildiv

    @_placed
    def number(self, token: str) -> Expr:
        match = _LITERAL.fullmatch(token.replace("'", ""))
        if match is None or len(token) > 1300:
            raise InputError(f"{token[:40]} is not an integer literal.")
        digits, is_long = match[1], match[2] or match[4]
        value = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
        # Outside decimal, a literal that fills its type to the top bit is unsigned.
        fills = value.bit_length() in ((64,) if is_long else (32, 64))
        if match[3] or (digits[0] == "0" and fills):
            raise InputError(f"{token} is unsigned. {_UNSIGNED}")
        return const(value)

    @_placed
    def name(self, token: str) -> Expr:
        if BUILT_IN.fullmatch(token):
            return var(token + _UNCAST)
        return const(token == "true") if token in ("true", "false") else symbol(str(token))

    @_placed
    def element(self, array: str, *index: Expr) -> Expr:
        if len(index) == 1 and index[0].op is Op.CONST and array.endswith("size"):
            tensor = array.rpartition(".")[0]
            if array in (f"{tensor}.size", f"{tensor}.logical_size") and index[0].value >= 0:
                return symbol(f"{tensor}.size{index[0].value}")
        return load(str(array), *map(_as_int, index))

    @_placed
    def binary(self, left: Expr, token: str, right: Expr) -> Expr:
        op = _OPERATORS[str(token)]
        if op in (Op.AND, Op.OR):
            return apply(op, as_truth(left), as_truth(right))
        if op in (Op.EQ, Op.NE) and left.is_condition and right.is_condition:
            return apply(op, left, right)
        return apply(op, _as_int(left), _as_int(right))

    def prefix(self, children: list[str]) -> str:
        return children[0]

    @_placed
    def prefixed(self, token: str, operand: Expr) -> Expr:
        if token == "!":
            return negate(as_truth(operand))
        value = _as_int(operand)
        if token == "-":
            return const(-value.value) if value.op is Op.CONST else -value
        return ~value if token == "~" else value

    def choose(self, children: list[Expr]) -> Expr:
        test, *branches = children
        if not all(branch.is_condition for branch in branches):
            branches = list(map(_as_int, branches))
        return select(as_truth(test), *branches)

    @_placed
    def cast(self, token: str, operand: Expr) -> Expr:
        words, operand = set(re.findall(r"\w+", token)), _signed(operand)
        if "bool" in words:
            return as_truth(operand)
        if words & {"float", "double"}:
            raise InputError("Floating point is not supported: index arithmetic is on integers.")
        if any(word.startswith("u") or word == "size_t" for word in words):
            raise InputError(_UNSIGNED)
        for bits in (_NARROW[word] for word in words if word in _NARROW):
            return (_as_int(operand) + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
        value = _as_int(operand)
        narrows = words & {"int", "int32_t", "signed"} and "long" not in words
        plain = value.op is Op.CONST and value.value.bit_length() < 32
        return (
            load(_TO_INT, value)
            if narrows and not (plain or BUILT_IN.fullmatch(value.name))
            else value
        )

    @_placed
    def call(self, token: str, *args: Expr) -> Expr:
        function = token.rpartition("::")[2]
        if function == "where" and len(args) == 3:
            return self.choose(list(args))
        values = list(map(_as_int, args))
        if function == "__to_index" and len(values) == 1:
            return _signed(values[0])
        if function == "ceilDiv" and len(values) == 2:
            a, b = values
            if self._positive_ceildiv:
                return apply(Op.CEILDIV, a, b)
            return apply(Op.TRUNCDIV, a + b - 1, b)
        return call_function(_ALIASES.get(function, function), values)


@cache
def _parser(positive_ceildiv: bool) -> Any:
    from lark import Lark

    builder: Any = _Builder(positive_ceildiv)
    return Lark.open_from_package(
        __name__, "c.lark", start="ternary", parser="lalr", transformer=builder
    )


def parse_c(text: str, *, positive_ceildiv: bool = False) -> Expr:
    """`ceilDiv(a, b)` is `(a + b - 1) / b`, as kernels define it, unless known to get positives."""
    return _unmarked(_parse(text, positive_ceildiv))


def _unmarked(expr: Expr) -> Expr:
    return rewrite(_signed(expr), lambda node: node.args[0] if node.name == _TO_INT else node)


def cast_to_int(text: str) -> Iterator[Expr]:
    """The operands of casts to 32 bits, which are read as keeping their values."""
    return (_unmarked(node) for node in postorder(_parse(text, False)) if node.name == _TO_INT)


def unsigned_operands(text: str) -> Iterator[Expr]:
    """Operands that C may convert to unsigned, of operations in which a sign matters.

    An integer that stands as the whole text counts too.
    """
    unsigned: set[Expr] = set()
    for node in postorder(root := _parse(text, False)):
        meets = node.name.endswith(_UNCAST) or not unsigned.isdisjoint(node.args)
        if meets and not node.is_condition:
            unsigned.add(node)
        if meets and node.op in _SEES_SIGNS:
            yield from map(_unmarked, node.args)
    yield from [_unmarked(root)] * (root in unsigned)


def _parse(text: str, positive_ceildiv: bool) -> Expr:
    from lark import UnexpectedInput

    line = one_line(re.sub(r"/\*.*?\*/", " ", text, flags=re.DOTALL)).rstrip("; ")
    if not line:
        raise InputError("The expression is empty.")
    if found := re.search(r"//|\+\+|--|\b(and|or|not|if)\b", line):
        remedy = 'For Python\'s notation, leave out syntax="c" or --syntax c.'
        raise at_column(f"{found[0]} has no place in a C expression. {remedy}", line, found.start())
    try:
        expr: Expr = _parser(positive_ceildiv).parse(line)
    except _FaultError as fault:
        raise at_column(fault.args[0], line, fault.args[1]) from None
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        if ended:
            raise at_column("The C expression ends too soon.", line, len(line)) from None
        raise at_column("This is not a C integer expression.", line, error.column - 1) from None
    return expr
