"""Cutting the text that nvFuser prints into tensors and their statements."""

import bisect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn

from idxverify import limits
from idxverify.errors import InputError

# Possessive, so that a damaged list of axes fails at once and does not backtrack.
_AXIS = r"[a-z?][A-Za-z.]*+\d\w*+\{[^{}]*+\}(?:rf|_p|_c)*+"
_AXES = rf"(?:{_AXIS}(?: ?, ?{_AXIS})*)?"
_HEADER = rf"(?P<tensor>T\d+)(?:_\w+)?\[ ?(?P<header>0|{_AXES}) ?\]"
_DOMAIN = r"(?P<domain>root|rfactor|logical|allocation|alternate loop|leaf|loop) domain ?:"
_TRANSFORM = (
    r"(?P<transform>Outer split|Split|Merge|Resize|Partition|Combine|Swizzle1D|\w+\(2D\)) ?:"
)
_KEYWORD = re.compile(rf"\b(?:{_HEADER}|{_DOMAIN}|{_TRANSFORM})")
_SUFFIXES = re.compile(
    r"(?: ?(?:\w+_pos\([ \d]*\)|compute_with\([^()]*\)|\(DeviceMesh[{}\d ]*\)))* ?"
)
_PASTED_PREFIX = re.compile(r"^(?:\s|//+|>|/\*+|\*+/?|#|```\w*|\+(?=\s*//))*")
_OFFSETS = r"(?: ?, start offset: (?P<start>[^,]+), stop offset: (?P<stop>\S+))?"
_AMOUNT, _PAIR = r"[^{}]+?", rf"{_AXIS} ?, ?{_AXIS}"
_BODIES = {
    "Split": rf"(?P<inputs>{_AXIS}) by factor (?P<first>{_AMOUNT}) "
    rf"-> (?P<outputs>{_PAIR}){_OFFSETS}",
    "Merge": rf"(?P<inputs>{_AXIS} and {_AXIS}) -> (?P<outputs>{_AXIS})",
    "Resize": rf"(?P<inputs>{_AXIS}) by (?P<first>{_AMOUNT}) and (?P<second>{_AMOUNT}) "
    rf"-> (?P<outputs>{_AXIS})",
    "(2D)": rf"(?P<inputs>{_PAIR}) -> (?P<outputs>{_PAIR})",
}
_BODIES["Outer split"] = _BODIES["Split"]


@dataclass(frozen=True)
class PrintedAxis:
    name: str
    number: int  # what identifies it: its kind and binding may print differently from line to line
    extent: str
    in_reshape: bool
    line: int


@dataclass(frozen=True)
class PrintedTransform:
    kind: str
    inputs: tuple[PrintedAxis, ...]
    outputs: tuple[PrintedAxis, ...]
    amounts: tuple[str, ...]
    line: int


@dataclass
class PrintedTensor:
    name: str
    line: int
    domains: dict[str, tuple[PrintedAxis, ...]]  # the header's axes are under "header"
    transforms: list[PrintedTransform] = field(default_factory=list)


def fail(line: int, message: str) -> NoReturn:
    raise InputError(f"Line {line}: {message}")


class _Joined:
    """All lines as one, since comment formatters wrap and join statements anywhere."""

    def __init__(self, text: str) -> None:
        if len(text) > limits.FILE_CHARACTERS:
            raise InputError(f"A dump is limited to {limits.FILE_CHARACTERS} characters.")
        self._starts, pieces, length = [], [], 0
        for line in text.removeprefix("\ufeff").splitlines():
            self._starts.append(length)
            if words := _without_prefix(line).replace("**", "").replace("*/", " ").split():
                pieces.append(" ".join(words) + " ")
                length += len(pieces[-1])
        self.text = "".join(pieces)

    def line(self, position: int) -> int:
        return bisect.bisect_right(self._starts, position)

    def axes(self, text: str, position: int) -> tuple[PrintedAxis, ...]:
        found = []
        for axis in re.finditer(_AXIS, text):
            name, extent, flags = re.split(r"[{}]", axis[0])
            line = self.line(position + axis.start())
            if not name[-1].isdigit():
                fail(line, f"{name} is a ragged axis, which is not supported.")
            number = int(name[len(name.rstrip("0123456789")) :][:18])
            found.append(PrintedAxis(name, number, extent.strip(), "rf" in flags, line))
        return tuple(found)


def _without_prefix(line: str) -> str:
    """Comment and quote marks go, but a wrapped extent may go on with `*` or `>`."""
    rest = _PASTED_PREFIX.sub("", line)
    prefix = line[: len(line) - len(rest)].split()
    continues = (
        prefix and prefix[-1] in ("*", ">") and re.match(r"[(\d]|\w[\w.]*(\[\d+\])? ?\)", rest)
    )
    return f"{prefix[-1]} {rest}" if continues else rest


def printed_tensors(text: str) -> Iterator[PrintedTensor]:
    joined = _Joined(text)
    keywords = list(_KEYWORD.finditer(joined.text))
    tensor = None
    for keyword, following in zip(keywords, [*keywords[1:], None], strict=False):
        line = joined.line(keyword.start())
        body = joined.text[keyword.end() : following.start() if following else None]
        if keyword["tensor"]:
            # Headers also stand among the inputs and in the math. A domain follows a real one.
            if following and following["domain"] and _SUFFIXES.fullmatch(body):
                if tensor:
                    yield tensor
                header = joined.axes(keyword["header"], keyword.start("header"))
                tensor = PrintedTensor(keyword["tensor"], line, {"header": header})
        elif tensor is None:
            fail(line, f"'{keyword[0]}' belongs to no tensor. Include the T1_l[...] line above it.")
        elif keyword["domain"]:
            listed = re.match(rf" ?\( ?{_AXES} ?\)", body)
            if listed is None:
                fail(line, f"Cannot read the axes of the {keyword['domain']} domain: {body[:80]}")
            if keyword["domain"] in tensor.domains:
                fail(
                    line, f"{tensor.name} has two {keyword['domain']} domains. Is a header missing?"
                )
            tensor.domains[keyword["domain"]] = joined.axes(listed[0], keyword.end())
        else:
            tensor.transforms.append(_transform(joined, keyword, body))
    if tensor:
        yield tensor


def _transform(joined: _Joined, keyword: re.Match[str], body: str) -> PrintedTransform:
    kind, line = keyword["transform"], joined.line(keyword.start())
    pattern = _BODIES.get(kind[-4:] if kind.endswith("(2D)") else kind)
    if pattern is None:
        fail(line, f"The transform {kind} is not supported.")
    match = re.match(f" ?{pattern}", body)
    if match is None:
        fail(line, f"Cannot read this {kind}: {body[:120].strip()}")
    parts = match.groupdict()
    inputs, outputs = (
        joined.axes(parts[side], keyword.end() + match.start(side))
        for side in ("inputs", "outputs")
    )
    amounts = tuple(parts[name] for name in ("first", "second", "start", "stop") if parts.get(name))
    return PrintedTransform(kind, inputs, outputs, amounts, line)
