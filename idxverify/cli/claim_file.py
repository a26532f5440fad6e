"""Reading claims from JSON lines."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from idxverify import limits
from idxverify.cli.common import opened
from idxverify.errors import InputError
from idxverify.formats.pasted import is_fence

_EXAMPLE = '{"claim": "i % n < n", "assume": ["n > 0"]}'
_MARK = "\ufeff"  # of byte order; files that are joined keep theirs


class Line(NamedTuple):
    number: int
    text: str


def read_lines(path: str) -> Iterator[Line]:
    """Each line that is not blank, as soon as it arrives. A bad byte spoils only its own line."""
    with opened(path, errors="surrogateescape") as file:
        for number, text in enumerate(iter(lambda: file.readline(limits.FILE_CHARACTERS), ""), 1):
            rest = text
            while len(rest) == limits.FILE_CHARACTERS and not rest.endswith("\n"):
                rest = file.readline(limits.FILE_CHARACTERS)
            if len(text) >= limits.FILE_CHARACTERS or _says_something(text.removeprefix(_MARK)):
                yield Line(number, text)


def _says_something(line: str) -> bool:
    return bool(line.strip()) and not is_fence(line)


def read_record(text: str) -> dict[str, Any]:
    if len(text) >= limits.FILE_CHARACTERS:
        raise InputError(f"The line is past the limit of {limits.FILE_CHARACTERS} characters.")
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise InputError("The line is not UTF-8 text. Save the file as UTF-8.")
    try:
        record = json.loads(text.removeprefix(_MARK).rstrip())
    except json.JSONDecodeError as error:
        raise InputError(
            f"Not JSON at column {error.colno}: {error.msg}. "
            f"Write one object a line, as in {_EXAMPLE}."
        ) from None
    except (ValueError, RecursionError):
        raise InputError("The line's JSON nests too deeply, or has too long a number.") from None
    if not isinstance(record, dict):
        raise InputError(f"The line is not a JSON object. Write one a line, as in {_EXAMPLE}.")
    return record


def id_of(record: dict[str, Any]) -> Any:
    try:
        json.dumps(record.get("id"), allow_nan=False)
    except ValueError:
        raise InputError('"id" holds NaN or an infinity, which JSON cannot give back.') from None
    return record.get("id")


def claim_of(record: dict[str, Any]) -> tuple[str, list[str]]:
    claim, assume = record.get("claim"), record.get("assume")
    if not isinstance(claim, str):
        raise InputError(f'The line needs a "claim" that is a string, as in {_EXAMPLE}.')
    facts = [] if assume is None else assume if isinstance(assume, list) else [assume]
    if not all(isinstance(fact, str) for fact in facts):
        raise InputError(f'"assume" is a string or a list of strings, as in {_EXAMPLE}.')
    return claim, facts
