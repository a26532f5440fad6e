"""Cutting the text that nvFuser prints into tensors and their statements."""

import bisect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn

from idxverify import limits
from idxverify.errors import InputError
from idxverify.formats.pasted import without_log_marks

# Possessive, so that a damaged list of axes fails at once and does not backtrack.
_AXIS = r"[a-z?][A-Za-z.]*+\d\w*+\{[^{}]*+\}(?:rf|_p|_c)*+"
_BINDING = r"[a-z?]((?:thread|block)Idx\.[xyz])\d"
_AXES = rf"(?:{_AXIS}(?: ?, ?{_AXIS})*)?"
_MEMORY_AND_TYPE = r"_[\w:]++(?:<[\w:<>, *]{1,80}>)?\*?"  # as in _l_std::complex<float>
_HEADER = rf"(?P<tensor>T\d+)(?:{_MEMORY_AND_TYPE})?\[ ?(?P<header>0|{_AXES}) ?\]"
_DOMAIN = r"(?P<domain>root|rfactor|logical|allocation|alternate loop|leaf|loop) domain ?:"
_TRANSFORM = r"(?P<transform>Outer split|Split|Merge|Resize|Partition|Combine|\w+\(2D\)) ?:"
_KEYWORD = re.compile(rf"\b(?:{_HEADER}|{_DOMAIN}|{_TRANSFORM})")
_CONTIGUITY = re.compile(r" ?contiguity ?:((?: ?[tfn]\b)*+)")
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

# Text that no keyword accounts for may be prose or a log. These are the signs that it is not.
_NAME = r"\b(?P<name>[A-Z]\w*+(?: [a-z]++)?)"
_OTHER_TRANSFORMS = (
    re.compile(r"\b(?P<name>Swizzle1D) ?[(:]"),
    re.compile(rf"{_NAME} ?(?:\([^(){{}}]*+\) ?:?|[(:]) ?{_AXIS}.{{0,400}}?-> ?{_AXIS}"),
    re.compile(rf"\}}\w*+ ?= ?{_NAME} ?\( ?{_AXIS}"),
)
_OTHER_DOMAIN = re.compile(rf"\b(?P<name>\w++) domain ?: ?\( ?{_AXIS}")
_TENSOR_OR_AXIS = re.compile(r"\bT\d++[_\[]|\b[a-z?][A-Za-z.]*+\d\w*+\{")


@dataclass(frozen=True)
class PrintedAxis:
    name: str
    number: int  # what identifies it: its kind and binding may print differently from line to line
    extent: str
    in_reshape: bool
    is_padded: bool  # to a multiple of a warp
    line: int

    @property
    def is_broadcast(self) -> bool:
        return self.name[0] == "b"

    @property
    def binding(self) -> str:
        """The thread or block index that runs over it, such as threadIdx.x, or nothing."""
        return match[1] if (match := re.match(_BINDING, self.name)) else ""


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
    contiguity: tuple[str, int] | None = None  # its flags, and their line

    def axes(self) -> Iterator[PrintedAxis]:
        """Every printing of an axis in its block."""
        for axes in self.domains.values():
            yield from axes
        for transform in self.transforms:
            yield from (*transform.inputs, *transform.outputs)


@dataclass(frozen=True)
class PrintedDump:
    tensors: list[PrintedTensor]
    bound_axes: list[PrintedAxis]  # from all of the text: a tensor may be in the math alone


def fail(line: int, message: str) -> NoReturn:
    raise InputError(f"Line {line}: {message}")


class _Joined:
    """All lines as one, since comment formatters wrap and join statements anywhere."""

    def __init__(self, text: str) -> None:
        if len(text) > limits.FILE_CHARACTERS:
            raise InputError(f"A dump is limited to {limits.FILE_CHARACTERS} characters.")
        self._starts, pieces, length = [], [], 0
        for line in without_log_marks(text.removeprefix("\ufeff")).splitlines():
            self._starts.append(length)
            if words := _without_prefix(line).replace("**", "").replace("*/", " ").split():
                pieces.append(" ".join(words) + " ")
                length += len(pieces[-1])
        self.text = "".join(pieces)

    def line(self, position: int) -> int:
        return bisect.bisect_right(self._starts, position)

    def quote(self, position: int) -> str:
        """The start of the line that holds the position."""
        line = self.line(position)
        end = self._starts[line] if line < len(self._starts) else None
        return self.text[self._starts[line - 1] : end][:120].strip()

    def axes(self, text: str, position: int) -> tuple[PrintedAxis, ...]:
        found = []
        for axis in re.finditer(_AXIS, text):
            name, extent, flags = re.split(r"[{}]", axis[0])
            line = self.line(position + axis.start())
            if not name[-1].isdigit():
                fail(line, f"{name} is a ragged axis, which is not supported.")
            number = int(name[len(name.rstrip("0123456789")) :][:18])
            in_reshape, is_padded = "rf" in flags, "_p" in flags
            found.append(PrintedAxis(name, number, extent.strip(), in_reshape, is_padded, line))
        return tuple(found)


def _without_prefix(line: str) -> str:
    """Comment and quote marks go, but a wrapped extent may go on with `*` or `>`."""
    rest = _PASTED_PREFIX.sub("", line)
    prefix = line[: len(line) - len(rest)].split()
    continues = (
        prefix and prefix[-1] in ("*", ">") and re.match(r"[(\d]|\w[\w.]*(\[\d+\])? ?\)", rest)
    )
    return f"{prefix[-1]} {rest}" if continues else rest


def printed_dump(text: str) -> PrintedDump:
    joined = _Joined(text)
    return PrintedDump(_tensors(joined), list(_bound_axes(joined)))


def _bound_axes(joined: _Joined) -> Iterator[PrintedAxis]:
    for match in re.finditer(rf"(?={_BINDING}){_AXIS}", joined.text):
        yield from joined.axes(match[0], match.start())


def _tensors(joined: _Joined) -> list[PrintedTensor]:
    """A statement is a tensor's only if every axis since that tensor's header has been read."""
    keywords = list(_KEYWORD.finditer(joined.text))
    starts = [*(keyword.start() for keyword in keywords), len(joined.text)]
    tensors: list[PrintedTensor] = []
    unread = _unread(joined, 0, starts[0])
    for keyword, following, end in zip(keywords, [*keywords[1:], None], starts[1:], strict=False):
        line, body = joined.line(keyword.start()), joined.text[keyword.end() : end]
        if keyword["tensor"]:
            # Headers also stand among the inputs and in the math. A domain follows a real one.
            if following and following["domain"] and _SUFFIXES.fullmatch(body):
                header = joined.axes(keyword["header"], keyword.start("header"))
                tensors.append(PrintedTensor(keyword["tensor"], line, {"header": header}))
                unread = None
            else:
                _refuse_other_statements(joined, keyword.end(), end)
                unread = keyword.start()
            continue
        if unread is not None:
            fail(
                joined.line(unread),
                f"Cannot read '{joined.quote(unread)}' as a header with a domain under it, or as "
                f"a transform. So '{keyword[0]}' on line {line} belongs to no tensor.",
            )
        if not tensors:
            fail(line, f"'{keyword[0]}' belongs to no tensor. Include the T1_l[...] line above it.")
        add = _add_domain if keyword["domain"] else _add_transform
        read = keyword.end() + add(tensors[-1], joined, keyword, body)
        if flags := _CONTIGUITY.match(joined.text, read, end):
            tensors[-1].contiguity = flags[1].replace(" ", ""), joined.line(flags.end() - 1)
        unread = _unread(joined, read, end)
    return tensors


def _unread(joined: _Joined, start: int, end: int) -> int | None:
    """Where the text between two statements names a tensor or an axis, if it does."""
    _refuse_other_statements(joined, start, end)
    found = list(_TENSOR_OR_AXIS.finditer(joined.text, start, end))
    headers = [match for match in found if match[0][0] == "T"]
    return (headers or found)[-1].start() if found else None


def _refuse_other_statements(joined: _Joined, start: int, end: int) -> None:
    for pattern in _OTHER_TRANSFORMS:
        if match := pattern.search(joined.text, start, end):
            line = joined.line(match.start("name"))
            fail(line, f"The transform {match['name']} is not supported.")
    if match := _OTHER_DOMAIN.search(joined.text, start, end):
        fail(joined.line(match.start()), f"The {match['name']} domain is not supported.")


def _add_domain(tensor: PrintedTensor, joined: _Joined, keyword: re.Match[str], body: str) -> int:
    """Returns how much of the body it read."""
    name, line = keyword["domain"], joined.line(keyword.start())
    listed = re.match(rf" ?\( ?{_AXES} ?\)", body)
    if listed is None:
        fail(line, f"Cannot read the axes of the {name} domain: {body[:80]}")
    if name in tensor.domains:
        fail(line, f"{tensor.name} has two {name} domains. Is a header missing?")
    tensor.domains[name] = joined.axes(listed[0], keyword.end())
    return listed.end()


def _add_transform(
    tensor: PrintedTensor, joined: _Joined, keyword: re.Match[str], body: str
) -> int:
    """Returns how much of the body it read."""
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
    tensor.transforms.append(PrintedTransform(kind, inputs, outputs, amounts, line))
    return match.end()
