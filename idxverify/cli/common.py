"""What the commands share: their result, and reading their input."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TextIO

from idxverify import limits
from idxverify.cli.expressions import read_assumptions
from idxverify.domain import Domain
from idxverify.errors import InputError
from idxverify.evidence.verdict import Status, Verdict
from idxverify.formats.nvfuser.read import read_tensors

WORST_FIRST = ("error", "refuted", "unknown", "proved")


class Result(NamedTuple):
    status: Status | Literal["error"]
    text: str
    data: dict[str, Any]
    brief: str = ""  # for a batch, where the text is too long for one line

    @staticmethod
    def of(verdict: Verdict) -> "Result":
        return Result(verdict.status, str(verdict), verdict.to_dict())

    @staticmethod
    def of_error(error: InputError) -> "Result":
        return Result("error", f"ERROR: {error}", {"status": "error", "error": str(error)})


def gathered(kind: str, results: dict[str, Result]) -> Result:
    status = min((result.status for result in results.values()), key=WORST_FIRST.index)
    text = "\n\n".join(f"{name}: {result.text}" for name, result in results.items())
    data = {"status": status, kind: {name: result.data for name, result in results.items()}}
    parts = (f"{name}: {result.brief or result.text}" for name, result in results.items())
    return Result(status, text, data, f"{status.upper()}: {' | '.join(parts)}")


def add_named_integers(add: Callable[..., object], option: str, purpose: str) -> None:
    add(option, action="append", default=[], type=_named_integer, metavar="NAME=N", help=purpose)


def _named_integer(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), int(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write NAME=INTEGER, not {text}") from None


def read_text(path: str) -> str:
    with opened(path) as file:
        return file.read(limits.FILE_CHARACTERS + 1)


@contextmanager
def opened(path: str, errors: str = "strict") -> Iterator[TextIO]:
    try:
        source = sys.stdin.fileno() if path == "-" else path
        with open(source, encoding="utf-8-sig", errors=errors, closefd=path != "-") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_domains(text: str, arguments: argparse.Namespace) -> dict[str, Domain]:
    domains = read_tensors(text, read_assumptions(arguments), arguments.tensor)
    if arguments.tensor is None:
        return domains
    if arguments.tensor not in domains:
        raise InputError(f"No tensor {arguments.tensor}. The dump has {', '.join(domains)}.")
    return {arguments.tensor: domains[arguments.tensor]}


def on_one_line(text: str) -> str:
    return "; ".join(filter(None, map(str.strip, text.splitlines())))


def indented(text: object) -> str:
    return "\n".join(f"  {line}" for line in str(text).splitlines())
