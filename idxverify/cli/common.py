"""What the commands share: their result, and reading their input."""

import argparse
import sys
from typing import Any, NamedTuple

from idxverify import limits
from idxverify.domain import Domain
from idxverify.errors import InputError
from idxverify.evidence.verdict import Status
from idxverify.formats.nvfuser import read_nvfuser


class Result(NamedTuple):
    status: Status
    text: str
    data: dict[str, Any]


def read_text(path: str) -> str:
    try:
        with open(
            sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig", closefd=path != "-"
        ) as file:
            return file.read(limits.FILE_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_domains(text: str, arguments: argparse.Namespace) -> dict[str, Domain]:
    domains = read_nvfuser(text, assume=arguments.assume)
    if arguments.tensor is None:
        return domains
    if arguments.tensor not in domains:
        raise InputError(f"No tensor {arguments.tensor}. The dump has {', '.join(domains)}.")
    return {arguments.tensor: domains[arguments.tensor]}


def indented(text: object) -> str:
    return "\n".join(f"  {line}" for line in str(text).splitlines())
