"""Arguments, output and exit status."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from cuda_backend import DeviceError
from idxverify.cli import draw
from idxverify.cli.banks import run_banks
from idxverify.cli.batches import is_batch, run_batch
from idxverify.cli.check import run_check
from idxverify.cli.claims import run_prove, run_simplify
from idxverify.cli.common import Result, add_named_integers
from idxverify.cli.functions import run_reshape
from idxverify.cli.run import run_run
from idxverify.errors import InputError
from idxverify.prover import DEFAULT_BUDGET

_EXIT_STATUS = {"proved": 0, "refuted": 1, "error": 2, "unknown": 3}
_INTERRUPTED, _CUT_SHORT = 130, 141  # as a shell reports SIGINT and SIGPIPE
_MOST_JOBS = 1024


def _extents(text: str) -> list[int]:
    try:
        return [int(part) for part in re.split("[,x]", text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write 128 or 32,8, not {text}") from None


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _axis(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else text


def _jobs(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= _MOST_JOBS:
        raise argparse.ArgumentTypeError(f"write a number from 1 to {_MOST_JOBS}, not {text}")
    return int(text)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\n{self.format_usage().rstrip()}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="idxverify",
        description="Prove index arithmetic for every dynamic shape.",
        epilog="Exit status: 0 proved, 1 refuted, 2 bad input, 3 unknown.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], Result], purpose: str
    ) -> Callable[..., object]:
        sub = commands.add_parser(name, help=purpose, description=purpose)
        sub.set_defaults(run=run)
        sub.add_argument("--assume", action="append", default=[], metavar="FACT", help="repeatable")
        sub.add_argument(
            "--syntax", choices=("python", "c"), default="python", help="of expressions"
        )
        sub.add_argument("--json", action="store_true", help="print each result as a JSON object")
        return sub.add_argument

    prove = command("prove", run_prove, "decide a claim for all integers")
    subject = commands.choices["prove"].add_mutually_exclusive_group(required=True).add_argument
    subject("claim", nargs="?", help="such as '(i*n + j) // n == i'")
    subject("--file", dest="claims", metavar="FILE", help="JSON lines, or - for standard input")
    prove("--fits", metavar="TYPE", help="instead, that nothing overflows: as in int32, or c")
    checker = commands.choices["prove"].add_mutually_exclusive_group().add_argument
    checker("--z3-alone", action="store_true", help="give Z3's own verdict, as a second opinion")
    checker("--audit", action="store_true", help="have Z3 check each step of the proof")
    prove("--smtlib", action="store_true", help="print the query as SMT-LIB")
    simplify = command("simplify", run_simplify, "find a cheaper form of an expression")
    simplify("expression", help="such as '(i*n + j) %% n'")
    check = command("check", run_check, "plan a dump's predicates, or check a program")
    check(
        "files",
        nargs="+",
        metavar="file",
        help="an nvFuser dump, TVMScript or Inductor's output code, or - for standard input",
    )
    check("--facts", metavar="FILE", help="for Inductor's code, PyTorch's guards, one a line")
    check("--guard", action="append", default=[], metavar="EXPR", help="judge your own; repeatable")
    check("--hoist", type=_axis, metavar="LOOP", help="one guard for this loop and those inside it")
    check(
        "--all",
        action="store_true",
        help="also overflow, races, barriers, grids and unwritten memory",
    )
    check("--outputs", type=_names, metavar="A,B", help="with --all, the parameters to be filled")
    reshape = command("reshape", run_reshape, "decide whether each function is a reshape")
    reshape("file", help="TVMScript, or - for standard input")
    run = command("run", run_run, "compile and run a kernel that counts visits to each element")
    run("file", help="an nvFuser dump, or - for standard input")
    banks = command("banks", run_banks, "find the bank conflicts of accesses to shared memory")
    banks("index", nargs="+", help="in elements, such as 'threadIdx.x * 32 + threadIdx.y'")
    banks("--block", type=_extents, required=True, metavar="X[,Y[,Z]]", help="the block's shape")
    banks("--bytes", type=int, default=4, metavar="N", help="of an element; 4 by default")
    banks("--vector", type=int, default=1, metavar="N", help="elements in each access")
    add_named_integers(banks, "--loop", "repeatable")
    banks("--guard", action="append", default=[], metavar="EXPR", help="repeatable")
    banks("--tile", type=int, metavar="N", help="choose a swizzle for a tile of so many elements")
    draw.add_arguments(command("draw", draw.run_draw, "save a picture of a tensor or of banks"))
    for add in (check, run):
        add("--tensor", metavar="NAME", help="only this tensor")
    for add in (prove, check):
        add(
            "--jobs", type=_jobs, default=1, metavar="N", help="processes for a batch; 1 by default"
        )
    for add in (prove, check, reshape):
        add("--budget", type=int, default=DEFAULT_BUDGET, metavar="STEPS", help="for each Z3 call")
    add_named_integers(run, "--size", "repeatable")
    run("--simulate", action="store_true", help="run on the CPU even if there is a GPU")
    run("--source", action="store_true", help="print the CUDA source")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        arguments = _parser().parse_args(argv)
        if is_batch(arguments):
            return _run_batch(arguments)
        result = arguments.run(arguments)
        print(json.dumps(result.data) if arguments.json else result.text, flush=True)
    except (InputError, DeviceError) as error:
        if "--json" in argv:
            print(json.dumps({"status": "error", "error": str(error)}))
        print(f"idxverify: {error}", file=sys.stderr)
        return _EXIT_STATUS["error"]
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        _discard_output()
    return _EXIT_STATUS[result.status]


def _run_batch(arguments: argparse.Namespace) -> int:
    try:
        return _EXIT_STATUS[run_batch(arguments)]
    except BrokenPipeError:  # the rest is undecided, so no verdict is the batch's
        _discard_output()
        return _CUT_SHORT


def _discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
