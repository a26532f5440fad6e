"""Triton's element types, and the type in which it computes an operation on two of them."""

import re
from dataclasses import dataclass

from idxverify.expr.machine import IntType

_NAME = re.compile(r"(u?int|b?float)(1|8|16|32|64)(e\d\w*)?")


@dataclass(frozen=True)
class Type:
    name: str  # as in triton.language

    @property
    def bits(self) -> int:
        match = _NAME.fullmatch(self.name)
        assert match is not None
        return int(match[2])

    @property
    def is_float(self) -> bool:
        return "float" in self.name

    @property
    def machine(self) -> IntType:
        return IntType(self.bits, signed=self.name.startswith("int") and self.bits > 1)


@dataclass(frozen=True)
class PointerType:
    element: Type


BOOL, INT32, UINT32, INT64, UINT64 = map(Type, ("int1", "int32", "uint32", "int64", "uint64"))
FLOAT16, FLOAT32, FLOAT64 = map(Type, ("float16", "float32", "float64"))
LITERAL_TYPES = INT32, UINT32, INT64, UINT64  # a constant takes the first that holds it
ARGUMENT_TYPES = INT32, INT64, UINT64  # and so does an argument of a launch


def type_named(name: str) -> Type | None:
    return Type(name) if _NAME.fullmatch(name) else None


def type_in_signature(name: str) -> Type | None:
    """From the short names, such as "i32", "u8", "bf16" and "fp8e4nv"."""
    if match := re.fullmatch(r"(i|u|fp|bf)(\d\w*)", name):
        kind = {"i": "int", "u": "uint", "fp": "float", "bf": "bfloat"}[match[1]]
        return BOOL if name == "u1" else type_named(kind + match[2])
    return None


def promoted(a: Type, b: Type) -> Type:
    if a == b:
        return a
    if a.is_float or b.is_float:
        for wide in (FLOAT64, FLOAT32, FLOAT16):
            if wide in (a, b):
                return wide
        return FLOAT16 if a.bits == b.bits == 8 else FLOAT32
    if a.bits == b.bits:
        return b if a.machine.signed else a
    return a if a.bits > b.bits else b
