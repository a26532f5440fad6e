"""C's integer types: their names, the types of literals, and the usual conversions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from idxverify.errors import InputError
from idxverify.expr import (
    TRUE,
    ZERO,
    Expr,
    Op,
    const,
    defined,
    disjunction,
    fold_top,
    load,
    postorder,
    rewrite,
    var,
)
from idxverify.expr.machine import INT32, INT64, INT128, UINT32, UINT64, IntType

BOOL = IntType(1, signed=False)
NARROW_BYTES, WIDE_BYTES = 4, 8
_SIZEOF = "sizeof."
_INDEX_TYPES = ("nvfuser_index_t", "index_t")
_NAMED = {
    **{f"int{bits}_t": IntType(bits, signed=True) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}_t": IntType(bits, signed=False) for bits in (8, 16, 32, 64)},
    "bool": BOOL,
    "uint": UINT32,
    "size_t": UINT64,
    "ssize_t": INT64,
    "ptrdiff_t": INT64,
}
# By what is left of the sorted words, without signed and unsigned.
_BITS = {"": 32, "int": 32, "char": 8, "short": 16, "int short": 16, "__int128": 128}
_BITS |= dict.fromkeys(("long", "int long", "long long", "int long long"), 64)
TYPE_WORDS = frozenset(
    {*_NAMED, *_BITS, *_INDEX_TYPES, "const", "signed", "unsigned", "float", "double"} - {""}
)
_LITERAL = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9]\d*)(u?l{0,2}|l{1,2}u)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class CType:
    """`narrow`, unless one of the `widths` is 8: then int64_t.

    The text does not say whether an undeclared `i` is int or int64_t. So its size in bytes is a
    variable, `sizeof.i`, and one expression stands for every choice.
    """

    narrow: IntType
    widths: tuple[Expr, ...] = ()

    @property
    def is_wide(self) -> Expr:
        return disjunction(width == WIDE_BYTES for width in self.widths)

    def promoted(self) -> "CType":
        return CType(INT32) if self.narrow.bits < 32 else self


def common_type(types: Iterable[CType]) -> CType:
    """Of promoted types: the widest, and unsigned if one of that width is."""
    types = list(types)
    narrow = max((type.narrow for type in types), key=lambda type: (type.bits, not type.signed))
    widths = dict.fromkeys(width for type in types for width in type.widths)
    return CType(narrow, tuple(widths) if narrow.bits < 64 else ())


def undeclared_type(leaf: Expr) -> CType:
    """Of a variable, or of an array's element."""
    name = _SIZEOF + leaf.name
    return CType(INT32, (load(name, *[ZERO] * len(leaf.args)) if leaf.args else var(name),))


INDEX_TYPE = undeclared_type(var(_INDEX_TYPES[0]))


def is_width(node: Expr) -> bool:
    return node.name.startswith(_SIZEOF)


def widths_in(*roots: Expr) -> list[Expr]:
    return list(filter(is_width, postorder(*roots)))


def measured_by(width: Expr) -> str:
    """The operand of this sizeof, in C."""
    return width.name.removeprefix(_SIZEOF) + "[0]" * len(width.args)


def at_widths(root: Expr, sizes: Mapping[Expr, int]) -> Expr:
    """With these widths settled, and the choices that they decide made."""

    def step(node: Expr) -> Expr:
        if node in sizes:
            return const(sizes[node])
        if node.op is Op.OR and node.args[1] is TRUE and defined(node.args[0]) is TRUE:
            return TRUE
        return fold_top(node) if node.op in _CHOICES and _has_a_settled_operand(node) else node

    return rewrite(root, step)


_CHOICES = {Op.EQ, Op.AND, Op.OR, Op.NOT, Op.SELECT}


def _has_a_settled_operand(node: Expr) -> bool:
    if node.op is Op.EQ:
        return all(arg.op is Op.CONST for arg in node.args)
    return any(arg.op is Op.TRUTH for arg in node.args)


def type_named(text: str) -> CType:
    words = sorted(_without(re.findall(r"\w+", text), "const", "std", "static_cast"))
    if "float" in words or "double" in words:
        raise InputError("Floating point is not supported: index arithmetic is on integers.")
    if (name := " ".join(words)) in _INDEX_TYPES:
        return INDEX_TYPE
    if name in _NAMED:
        return CType(_NAMED[name])
    size = _without(words, "signed", "unsigned")
    if not words or len(words) - len(size) > 1 or " ".join(size) not in _BITS:
        raise InputError(f"{text.strip('() ')} is not an integer type.")
    return CType(IntType(_BITS[" ".join(size)], signed="unsigned" not in words))


def _without(words: Iterable[str], *unwanted: str) -> list[str]:
    return [word for word in words if word not in unwanted]


def name_of(type: IntType) -> str:
    special = {INT32: "int", INT128: "__int128", IntType(128, signed=False): "unsigned __int128"}
    return special.get(type, f"{'int' if type.signed else 'uint'}{type.bits}_t")


def literal(token: str) -> tuple[int, IntType]:
    """Its type is the first that can hold it. Only a decimal one skips the unsigned types."""
    match = _LITERAL.fullmatch(token.replace("'", "")) if len(token) < 200 else None
    if match is None:
        raise InputError(f"{token[:40]} is not an integer literal.")
    digits, suffix = match[1], match[2].lower()
    value = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
    for type in (INT64, UINT64) if "l" in suffix else (INT32, UINT32, INT64, UINT64):
        allowed = "u" not in suffix if type.signed else "u" in suffix or digits[0] == "0"
        if allowed and value <= type.high:
            return value, type
    remedy = " End it in ULL." if value <= UINT64.high else ""
    raise InputError(f"{token[:40]} is too large for its type.{remedy}")
