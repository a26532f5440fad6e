"""`idxverify prove --file`, and `idxverify check` on several files: one result a line."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tqdm import tqdm

from idxverify.cli.check import check_text
from idxverify.cli.claim_file import Line, claim_of, id_of, read_lines, read_record
from idxverify.cli.claims import prove_claim
from idxverify.cli.common import WORST_FIRST, Result, on_one_line, read_text
from idxverify.cli.expressions import read_loosely
from idxverify.cli.jobs import run_each
from idxverify.errors import InputError
from idxverify.evidence.solver import check_budget
from idxverify.formats.c.claims import OWN_TYPE
from idxverify.prover.overflow import integer_type

T = TypeVar("T")


class _Row(NamedTuple):
    status: str
    text: str


def is_batch(arguments: argparse.Namespace) -> bool:
    return (
        getattr(arguments, "claims", None) is not None or len(getattr(arguments, "files", ())) > 1
    )


def run_batch(arguments: argparse.Namespace) -> str:
    """Print each result as it comes, and return the worst status."""
    # A fault in an option is reported once, and not on every line.
    check_budget(arguments.budget)
    read_loosely([*arguments.assume, *getattr(arguments, "guard", ())], arguments)
    return _check_files(arguments) if hasattr(arguments, "files") else _prove_file(arguments)


def _prove_file(arguments: argparse.Namespace) -> str:
    path = arguments.claims
    if arguments.smtlib and not arguments.json:
        raise InputError("A script takes many lines, so --smtlib with --file needs --json.")
    if arguments.fits not in (None, OWN_TYPE):
        integer_type(arguments.fits)
    countable = sys.stderr.isatty() and path != "-" and os.path.isfile(path)
    total = sum(1 for _ in read_lines(path)) if countable else None
    status = _stream(partial(_prove_line, arguments), read_lines(path), arguments.jobs, total)
    if status is None:
        raise InputError(f"{'Standard input' if path == '-' else path} has no claims.")
    return status


def _prove_line(arguments: argparse.Namespace, line: Line) -> _Row:
    name = None
    outcome: Result | InputError
    try:
        record = read_record(line.text)
        name = id_of(record)
        claim, facts = claim_of(record)
        outcome = prove_claim(claim, [*arguments.assume, *facts], arguments)
    except InputError as error:
        outcome = error
    shown = name if isinstance(name, str) else json.dumps(name)
    label = f"line {line.number}" if name is None else f"line {line.number} ({shown})"
    return _row(outcome, label, {"line": line.number, "id": name}, arguments.json)


def _check_files(arguments: argparse.Namespace) -> str:
    paths = arguments.files
    if paths.count("-") > 1:
        raise InputError("Standard input can be read only once. Give - once.")
    options = argparse.Namespace(**vars(arguments) | {"files": ()})  # it travels with each file
    jobs = min(arguments.jobs, len(paths))
    return _stream(partial(_check_file, options), _texts(paths), jobs, len(paths)) or "proved"


def _texts(paths: Iterable[str]) -> Iterator[tuple[str, str | InputError]]:
    """Read here, since a worker has neither this process's standard input nor its pipes."""
    for path in paths:
        try:
            yield path, read_text(path)
        except InputError as error:
            yield path, error


def _check_file(arguments: argparse.Namespace, file: tuple[str, str | InputError]) -> _Row:
    path, text = file
    try:
        outcome = text if isinstance(text, InputError) else check_text(text, arguments)
    except InputError as error:
        outcome = error
    return _row(outcome, path, {"file": path}, arguments.json)


def _row(outcome: Result | InputError, label: str, origin: dict[str, Any], as_json: bool) -> _Row:
    result = Result.of_error(outcome) if isinstance(outcome, InputError) else outcome
    data, text = result.data, result.brief or result.text
    return _Row(
        data["status"], json.dumps(origin | data) if as_json else on_one_line(f"{label}: {text}")
    )


def _stream(
    work: Callable[[T], _Row], items: Iterable[T], jobs: int, total: int | None
) -> str | None:
    seen: set[str] = set()
    encoding = sys.stdout.encoding or "utf-8"
    tqdm.monitor_interval = 0  # no thread of its own, since workers may be forked
    with tqdm(total=total, file=sys.stderr, disable=None, leave=False, miniters=1) as bar:
        shares_the_screen = not bar.disable and sys.stdout.isatty()

        def emit(row: _Row) -> None:
            seen.add(row.status)
            if shares_the_screen:
                bar.clear()
            # One write, so that Ctrl-C leaves no half line.
            sys.stdout.write(f"{row.text}\n".encode(encoding, "backslashreplace").decode(encoding))
            sys.stdout.flush()
            if not bar.update() and shares_the_screen:
                bar.refresh()

        run_each(work, items, jobs, emit)
    return min(seen, key=WORST_FIRST.index, default=None)
