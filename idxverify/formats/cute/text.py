"""Reading `Sw<3,3,3> o _0 o (_8,(_4,n)):(_64,(_1,_4))`."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from idxverify.domain import Cute
from idxverify.errors import InputError
from idxverify.expr import ONE, ZERO, Expr, as_integer, fold
from idxverify.expr.parse import one_line

Nest: TypeAlias = Expr | tuple["Nest", ...]

_DEEPEST = 16
_SWIZZLE = re.compile(r"(?:Swizzle|Sw|S) ?< ?(-?\d{1,9}) ?, ?(-?\d{1,9}) ?, ?(-?\d{1,9}) ?>")
_POINTER = re.compile(r"smem_ptr\[(8|16|32|64|128)b\]\((?:unset|0x([0-9a-fA-F]{1,16}))\)")


class Printed(NamedTuple):
    shape: Nest
    stride: Nest
    swizzle: Cute | None
    offset: Expr


def read_layout(text: str) -> Printed:
    if not isinstance(text, str):
        raise InputError(f'A layout is CuTe\'s text, such as "(6,2):(8,2)", not {text!r}.')
    line = re.sub(r"(?<!\w)_(?=-?\d+\b)", "", one_line(text).strip("`; "))
    *outer, plain = line.split(" o ")
    shapes = _split(plain, ":")
    if len(shapes) > 2 or len(outer) > 2:
        raise InputError(
            f"Expected shape:stride, after at most a swizzle and an offset: {line[:80]}"
        )
    shape = _nest(shapes[0], 0)
    stride = _like(shape, _nest(shapes[1], 0)) if len(shapes) == 2 else _compact(shape, ONE)[0]
    return Printed(shape, stride, *(_swizzle(*outer) if outer else (None, ZERO)))


def leaves(nest: Nest) -> Iterator[Expr]:
    if isinstance(nest, Expr):
        yield nest
    else:
        yield from (leaf for part in nest for leaf in leaves(part))


def in_text(nest: Nest) -> str:
    return str(nest) if isinstance(nest, Expr) else f"({','.join(map(in_text, nest))})"


def _swizzle(text: str, offset: str = "0") -> tuple[Cute, Expr]:
    """Before a pointer, it acts on addresses in bytes."""
    if (match := _SWIZZLE.fullmatch(text.strip())) is None:
        raise InputError(f"Only a swizzle such as Sw<3,3,3> can be composed, not {text[:80]}.")
    bits, base, shift = map(int, match.groups())
    if pointer := _POINTER.fullmatch(offset.strip()):
        period = 1 << min(max(bits + base + abs(shift), 0), 64)
        if bits and int(pointer[2] or "0", 16) % period:
            raise InputError(
                f"The address 0x{pointer[2]} starts within the swizzle's pattern. Give a layout "
                "with an offset from an aligned address instead."
            )
        return Cute(bits, base - (int(pointer[1]) // 8).bit_length() + 1, shift), ZERO
    return Cute(bits, base, shift), fold(as_integer(offset))


def _split(text: str, separator: str) -> list[str]:
    """Outside all brackets."""
    parts, depth, start = [], 0, 0
    for position, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            return [text]
        if character == separator and not depth:
            parts.append(text[start:position])
            start = position + 1
    return [*parts, text[start:]]


def _nest(text: str, depth: int) -> Nest:
    if depth > _DEEPEST:
        raise InputError(f"A layout's brackets are limited to {_DEEPEST} deep.")
    if "?" in text or "@" in text:
        raise InputError(
            "Give each dynamic extent or stride a name for its ?, and no basis with @."
        )
    text = text.strip()
    is_bracketed = text[:1] + text[-1:] == "()" and len(_split(f"{text[1:-1]};", ";")) == 2
    if is_bracketed:
        return tuple(_nest(part, depth + 1) for part in _split(text[1:-1], ","))
    return fold(as_integer(text))


def _like(shape: Nest, stride: Nest) -> Nest:
    """Brackets around one expression may only group it."""
    if isinstance(shape, Expr) and len(only := list(leaves(stride))) == 1:
        return only[0]
    if isinstance(shape, tuple):
        parts = stride if isinstance(stride, tuple) else (stride,)
        if len(parts) == len(shape):
            return tuple(map(_like, shape, parts))
    raise InputError(f"The stride {in_text(stride)} does not nest as the shape {in_text(shape)}.")


def _compact(shape: Nest, step: Expr) -> tuple[Nest, Expr]:
    """The first mode is the fastest. Also, the step past them all."""
    if isinstance(shape, Expr):
        return step, fold(step * shape)
    strides = []
    for mode in shape:
        stride, step = _compact(mode, step)
        strides.append(stride)
    return tuple(strides), step
